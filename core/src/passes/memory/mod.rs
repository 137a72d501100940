//! Passes that remove loads, stores and stack slots.

pub(super) mod promote_slots;
