//! A hash map whose growth can fail. It cannot be iterated, so no output depends on hash order.

use core::borrow::Borrow;
use core::hash::{BuildHasherDefault, Hash};

use super::Arena;
use crate::error::{Error, Result};

#[cfg(not(target_pointer_width = "16"))]
pub(crate) type Hasher = rustc_hash::FxHasher;
#[cfg(target_pointer_width = "16")]
pub(crate) type Hasher = hash32::FnvHasher;
/// How everything in the core is hashed.
pub(crate) const HASHING: BuildHasherDefault<Hasher> = BuildHasherDefault::new();

pub struct Map<'a, K, V>(hashbrown::HashMap<K, V, BuildHasherDefault<Hasher>, &'a Arena>);

impl<'a, K: Eq + Hash, V> Map<'a, K, V> {
    pub fn new(arena: &'a Arena) -> Self {
        Self(hashbrown::HashMap::with_hasher_in(HASHING, arena))
    }

    pub fn with_capacity(arena: &'a Arena, capacity: usize) -> Result<Self> {
        let mut map = Self::new(arena);
        map.reserve(capacity)?;
        Ok(map)
    }

    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result {
        self.0.try_reserve(additional).map_err(|_| Error::OutOfMemory)
    }

    /// Returns what `key` had before.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        self.reserve(1)?;
        Ok(self.0.insert(key, value))
    }

    /// The value of `key`, which becomes `default` if it had none.
    #[inline]
    pub fn or_insert(&mut self, key: K, default: V) -> Result<&mut V> {
        self.reserve(1)?;
        Ok(self.0.entry(key).or_insert(default))
    }

    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes time in proportion to the most that the map has held.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
