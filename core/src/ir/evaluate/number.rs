//! Unsigned integers of a given width that wrap around.
//!
//! A [`Wide`] is a view of words in a [`Scratch`], so that an expression over 4,096-bit numbers takes
//! no more stack than one over bytes.

use core::cell::Cell;
use core::cmp::Ordering;

use crate::ir::truncate;

pub(super) trait Number: Copy {
    fn bits(self) -> u32;
    /// Zero past the end.
    fn word(self, index: usize) -> u64;
    /// Another number of this kind. `word` is called for each word in order, and truncated.
    fn make(self, bits: u32, word: impl FnMut(usize) -> u64) -> Self;
    /// The low and high halves of the product.
    fn multiply(self, other: Self) -> (Self, Self);
    /// The quotient and remainder. `other` is not zero.
    fn divide(self, other: Self) -> (Self, Self);

    #[inline]
    fn word_count(self) -> usize {
        self.bits().div_ceil(64) as usize
    }

    #[inline]
    fn small(self, bits: u32, number: u64) -> Self {
        self.make(bits, |at| if at == 0 { number } else { 0 })
    }

    #[inline]
    fn bit(self, index: u32) -> bool {
        self.word(index as usize / 64) >> (index % 64) & 1 != 0
    }

    #[inline]
    fn is_negative(self) -> bool {
        self.bit(self.bits() - 1)
    }

    #[inline]
    fn is_zero(self) -> bool {
        (0..self.word_count()).all(|at| self.word(at) == 0)
    }

    #[inline]
    fn order(self, other: Self) -> Ordering {
        let mut words = (0..self.word_count()).rev().map(|at| self.word(at).cmp(&other.word(at)));
        words.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    #[inline]
    fn signed_order(self, other: Self) -> Ordering {
        other.is_negative().cmp(&self.is_negative()).then(self.order(other))
    }

    #[inline]
    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        self.make(self.bits(), |at| with(self.word(at), other.word(at)))
    }

    #[inline]
    fn not(self) -> Self {
        self.make(self.bits(), |at| !self.word(at))
    }

    /// `self + other`, or `self - other` if `subtract`.
    #[inline]
    fn sum(self, other: Self, subtract: bool) -> Self {
        let mut carry = subtract;
        self.make(self.bits(), |at| {
            let sum;
            (sum, carry) = self.word(at).carrying_add(if subtract { !other.word(at) } else { other.word(at) }, carry);
            sum
        })
    }

    #[inline]
    fn negated_if(self, negate: bool) -> Self {
        if negate { self.small(self.bits(), 0).sum(self, true) } else { self }
    }

    #[inline]
    fn magnitude(self) -> Self {
        self.negated_if(self.is_negative())
    }

    /// A word of the number extended without end.
    #[inline]
    fn extended_word(self, index: usize, signed: bool) -> u64 {
        let own_bits = self.bits().saturating_sub(64 * index as u32);
        self.word(index) | if signed && self.is_negative() { !truncate(u64::MAX, own_bits) } else { 0 }
    }

    #[inline]
    fn resize(self, bits: u32, signed: bool) -> Self {
        self.make(bits, |at| self.extended_word(at, signed))
    }

    #[inline]
    fn shift_left(self, amount: u32) -> Self {
        let (words, rest) = (amount as usize / 64, amount % 64);
        let word = |at: usize, back: usize| at.checked_sub(back).map_or(0, |at| self.word(at));
        self.make(self.bits(), |at| word(at, words) << rest | word(at, words + 1).unbounded_shr(64 - rest))
    }

    #[inline]
    fn shift_right(self, amount: u32, signed: bool) -> Self {
        let (words, rest) = (amount as usize / 64, amount % 64);
        let word = |at: usize| self.extended_word(at + words, signed);
        self.make(self.bits(), |at| word(at) >> rest | word(at + 1).unbounded_shl(64 - rest))
    }

    /// How many bits are left without the leading zeros.
    #[inline]
    fn significant_bits(self) -> u32 {
        let top = (0..self.word_count()).rev().find(|&at| self.word(at) != 0);
        top.map_or(0, |at| 64 * at as u32 + 64 - self.word(at).leading_zeros())
    }

    #[inline]
    fn trailing_zeros(self) -> u32 {
        let bottom = (0..self.word_count()).find(|&at| self.word(at) != 0);
        bottom.map_or(self.bits(), |at| 64 * at as u32 + self.word(at).trailing_zeros())
    }

    /// Reverses the order of the words, and within each by `reverse`.
    fn reversed(self, reverse: fn(u64) -> u64) -> Self {
        let count = self.word_count();
        let whole = self.make(64 * count as u32, |at| reverse(self.word(count - 1 - at)));
        whole.shift_right(whole.bits() - self.bits(), false).resize(self.bits(), false)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Narrow {
    bits: u32,
    word: u64,
}

impl Narrow {
    #[inline]
    pub fn new(bits: u32, word: u64) -> Self {
        Self { bits, word: truncate(word, bits) }
    }
}

impl Number for Narrow {
    #[inline]
    fn bits(self) -> u32 {
        self.bits
    }

    #[inline]
    fn word(self, index: usize) -> u64 {
        if index == 0 { self.word } else { 0 }
    }

    #[inline]
    fn word_count(self) -> usize {
        1
    }

    #[inline]
    fn make(self, bits: u32, mut word: impl FnMut(usize) -> u64) -> Self {
        Self::new(bits, word(0))
    }

    #[inline]
    fn multiply(self, other: Self) -> (Self, Self) {
        let (low, high) = self.word.carrying_mul(other.word, 0);
        (Self::new(self.bits, low), Self::new(self.bits, low.unbounded_shr(self.bits) | high << (64 - self.bits)))
    }

    #[inline]
    fn divide(self, other: Self) -> (Self, Self) {
        (Self::new(self.bits, self.word / other.word), Self::new(self.bits, self.word % other.word))
    }
}

/// Room for the numbers that one operation makes.
pub(super) struct Scratch<'s>(Cell<&'s [Cell<u64>]>);

impl<'s> Scratch<'s> {
    /// No operation makes more than 20 numbers, counting one of twice the width as two.
    pub fn words_needed(widest_bits: u32) -> usize {
        24 * (widest_bits as usize / 64 + 1)
    }

    pub fn new(room: &'s mut [u64]) -> Self {
        Self(Cell::new(Cell::from_mut(room).as_slice_of_cells()))
    }

    pub fn number(&'s self, bits: u32, mut word: impl FnMut(usize) -> u64) -> Wide<'s> {
        let (words, rest) = self.0.get().split_at(bits.div_ceil(64) as usize);
        self.0.set(rest);
        for (at, cell) in words.iter().enumerate() {
            cell.set(truncate(word(at), bits - 64 * at as u32));
        }
        Wide { scratch: self, bits, words }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Wide<'s> {
    scratch: &'s Scratch<'s>,
    bits: u32,
    words: &'s [Cell<u64>],
}

impl Number for Wide<'_> {
    fn bits(self) -> u32 {
        self.bits
    }

    fn word(self, index: usize) -> u64 {
        self.words.get(index).map_or(0, Cell::get)
    }

    fn make(self, bits: u32, word: impl FnMut(usize) -> u64) -> Self {
        self.scratch.number(bits, word)
    }

    fn multiply(self, other: Self) -> (Self, Self) {
        let product = self.small(128 * self.words.len() as u32, 0);
        for (row, left) in self.words.iter().enumerate() {
            let mut carry = 0;
            for (column, cell) in product.words[row..=row + other.words.len()].iter().enumerate() {
                let sum;
                (sum, carry) = left.get().carrying_mul_add(other.word(column), cell.get(), carry);
                cell.set(sum);
            }
        }
        (product.resize(self.bits, false), product.shift_right(self.bits, false).resize(self.bits, false))
    }

    fn divide(self, other: Self) -> (Self, Self) {
        let (quotient, remainder) = (self.small(self.bits, 0), self.small(self.bits, 0));
        // The remainder is at most the bits of the dividend that it has taken, so it never overflows.
        for index in (0..self.significant_bits()).rev() {
            let mut carry = u64::from(self.bit(index));
            for cell in remainder.words {
                carry = cell.replace(cell.get() << 1 | carry) >> 63;
            }
            if remainder.order(other).is_ge() {
                let mut borrow = false;
                for (cell, divisor) in core::iter::zip(remainder.words, other.words) {
                    let difference;
                    (difference, borrow) = cell.get().borrowing_sub(divisor.get(), borrow);
                    cell.set(difference);
                }
                quotient.words[index as usize / 64].update(|word| word | 1 << (index % 64));
            }
        }
        (quotient, remainder)
    }
}
