//! What is known about one number: some of its bits, and its range both unsigned and signed.
//!
//! The three views are kept as tight as each other allows, so any of them can be asked. A number
//! of more than 64 bits is never known at all.

use crate::ir::{Predicate, Type, sign_extend, truncate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    pub bits: u32,
    /// The bits that are known to be 0, and to be 1.
    pub zeros: u64,
    pub ones: u64,
    /// Inclusive bounds on the number read as unsigned.
    pub min: u64,
    pub max: u64,
    /// Inclusive bounds on the number read as signed.
    pub signed_min: i64,
    pub signed_max: i64,
}

impl Known {
    /// Any number of `bits` bits.
    #[inline]
    pub const fn any(bits: u32) -> Self {
        let max = truncate(u64::MAX, bits);
        let signed_max = (max >> 1) as i64;
        Self { bits, zeros: 0, ones: 0, min: 0, max, signed_min: !signed_max, signed_max }
    }

    /// `bits` is from 1 to 64, here and in the other constructors.
    #[inline]
    pub const fn exactly(bits: u32, number: u64) -> Self {
        let (ones, signed) = (truncate(number, bits), sign_extend(number, bits));
        Self { bits, zeros: truncate(!ones, bits), ones, min: ones, max: ones, signed_min: signed, signed_max: signed }
    }

    pub fn with_bits(bits: u32, zeros: u64, ones: u64) -> Self {
        Self { zeros: truncate(zeros, bits), ones: truncate(ones, bits), ..Self::any(bits) }.tightened()
    }

    /// The numbers from `low` to `high`, each wrapped to `bits` bits.
    pub fn between(bits: u32, low: i128, high: i128) -> Self {
        Self::any(bits).within(low, high).signed_within(low, high).tightened()
    }

    /// Narrows the unsigned range to `low..=high` wrapped, if that is one piece.
    #[inline]
    pub(super) fn within(mut self, low: i128, high: i128) -> Self {
        if low >> self.bits == high >> self.bits {
            self.min = self.min.max(truncate(low as u64, self.bits));
            self.max = self.max.min(truncate(high as u64, self.bits));
        }
        self
    }

    /// Narrows the signed range to `low..=high` wrapped, if that is one piece.
    #[inline]
    pub(super) fn signed_within(mut self, low: i128, high: i128) -> Self {
        let bias = i128::from(self.sign());
        if (low + bias) >> self.bits == (high + bias) >> self.bits {
            self.signed_min = self.signed_min.max(sign_extend(low as u64, self.bits));
            self.signed_max = self.signed_max.min(sign_extend(high as u64, self.bits));
        }
        self
    }

    /// Whether the analysis says anything about values of this type.
    #[inline]
    pub const fn covers(ty: Type) -> bool {
        matches!(ty, Type::Int(..=64) | Type::Pointer { .. })
    }

    #[inline]
    pub const fn mask(&self) -> u64 {
        truncate(u64::MAX, self.bits)
    }

    #[inline]
    pub(super) const fn sign(&self) -> u64 {
        self.mask() ^ self.mask() >> 1
    }

    /// The bits that may be 1.
    #[inline]
    pub const fn possible(&self) -> u64 {
        !self.zeros & self.mask()
    }

    /// The bits that may be either.
    #[inline]
    pub const fn unknown(&self) -> u64 {
        self.possible() & !self.ones
    }

    #[inline]
    pub fn constant(&self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    /// The byte at `index`, counted from the lowest, if all of it is known. Bits past the width
    /// count as zeros.
    #[inline]
    pub fn byte(&self, index: u32) -> Option<u8> {
        (self.bits <= 64 && (self.unknown() >> (8 * index)) as u8 == 0).then(|| (self.ones >> (8 * index)) as u8)
    }

    #[inline]
    pub const fn is_non_negative(&self) -> bool {
        self.signed_min >= 0
    }

    /// How few low bits give the number back when they are zero-extended.
    #[inline]
    pub const fn unsigned_width(&self) -> u32 {
        if self.bits > 64 { self.bits } else { 64 - self.max.leading_zeros() }
    }

    /// How few low bits give the number back when they are sign-extended.
    #[inline]
    pub const fn signed_width(&self) -> u32 {
        let magnitude = (self.signed_min ^ self.signed_min >> 63) | (self.signed_max ^ self.signed_max >> 63);
        if self.bits > 64 { self.bits } else { 65 - magnitude.leading_zeros() }
    }

    /// How many of the highest bits are equal: at least 1.
    #[inline]
    pub const fn sign_bits(&self) -> u32 {
        self.bits + 1 - self.signed_width()
    }

    /// How many of the lowest bits are known to be 0.
    #[inline]
    pub const fn trailing_zeros(&self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// The bounds in the chosen reading.
    #[inline]
    pub fn range(&self, signed: bool) -> (i128, i128) {
        if signed { (self.signed_min.into(), self.signed_max.into()) } else { (self.min.into(), self.max.into()) }
    }

    /// Whether `number`, zero-extended, is possible.
    pub fn allows(&self, number: u64) -> bool {
        self.includes(&Self::exactly(self.bits, number))
    }

    /// Whether it claims nothing that `other` does not.
    #[inline]
    pub fn includes(&self, other: &Self) -> bool {
        (self.zeros & !other.zeros | self.ones & !other.ones) == 0
            && self.min <= other.min
            && other.max <= self.max
            && self.signed_min <= other.signed_min
            && other.signed_max <= self.signed_max
    }

    /// What holds for a number that is one or the other.
    #[inline]
    pub fn either(&self, other: &Self) -> Self {
        Self {
            bits: self.bits,
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            signed_min: self.signed_min.min(other.signed_min),
            signed_max: self.signed_max.max(other.signed_max),
        }
    }

    /// What holds for a number that is both; `None` if it is plain that none is.
    pub fn both(&self, other: &Self) -> Option<Self> {
        let merged = Self {
            bits: self.bits,
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            signed_min: self.signed_min.max(other.signed_min),
            signed_max: self.signed_max.min(other.signed_max),
        };
        merged.consistent()
    }

    /// As [`Self::both`]. Facts disagree only in code that never runs, where any answer will do.
    pub(super) fn refined(&self, other: &Self) -> Self {
        self.both(other).unwrap_or(*self)
    }

    /// Lets each view learn from the others.
    #[inline]
    pub(super) fn tightened(self) -> Self {
        self.consistent().unwrap_or(Self::any(self.bits))
    }

    #[inline(always)]
    fn consistent(mut self) -> Option<Self> {
        let (mask, sign) = (self.mask(), self.sign());
        let step = self.zeros & !self.zeros.wrapping_add(1);
        let (min, max) = (self.min.max(self.ones), self.max.min(self.possible()));
        // The two ranges meet in up to two pieces: one of numbers that are not negative, one of those that are.
        let lower = (min.max(self.signed_min.max(0) as u64), max.min(self.signed_max as u64 & !self.sign()));
        let lower = (lower.0, lower.1.min(self.possible() & !sign) & !step);
        let upper = (min.max(self.signed_min as u64 & mask), max.min(self.signed_max.min(-1) as u64 & mask) & !step);
        let upper = (upper.0.max(self.ones | sign), upper.1);
        let has_lower = self.signed_max >= 0 && lower.0 <= lower.1;
        let has_upper = self.signed_min < 0 && upper.0 <= upper.1;
        let (first, last) = (if has_lower { lower } else { upper }, if has_upper { upper } else { lower });
        (self.min, self.max) = (first.0, last.1);
        (self.signed_min, self.signed_max) = (sign_extend(last.0, self.bits), sign_extend(first.1, self.bits));
        let shared = mask & !truncate(u64::MAX, 64 - (self.min ^ self.max).leading_zeros());
        self.zeros |= shared & !self.min;
        self.ones |= shared & self.min;
        ((has_lower || has_upper) && self.zeros & self.ones == 0).then_some(self)
    }

    /// The outcome of comparing it with `other`, if that is always the same.
    pub fn compare(&self, predicate: Predicate, other: &Self) -> Option<bool> {
        use Predicate::*;
        if self.bits > 64 {
            return None;
        }
        let ((low, high), (other_low, other_high)) =
            (self.range(predicate.is_signed()), other.range(predicate.is_signed()));
        let decide = |always: bool, never: bool| (always || never).then_some(always);
        let outcome = match predicate {
            Eq | Ne => {
                let apart = high < other_low || other_high < low;
                let signed_apart = self.signed_max < other.signed_min || other.signed_max < self.signed_min;
                let clash = (self.zeros & other.ones | self.ones & other.zeros) != 0;
                decide(low == other_high && high == other_low, apart || signed_apart || clash)
            }
            Ult | Slt | Uge | Sge => decide(high < other_low, low >= other_high),
            Ugt | Sgt | Ule | Sle => decide(low > other_high, high <= other_low),
        };
        outcome.map(|holds| holds != matches!(predicate, Ne | Uge | Sge | Ule | Sle))
    }

    /// What holds once comparing it with `other` has come out true.
    pub fn given(&self, predicate: Predicate, other: &Self) -> Self {
        use Predicate::*;
        let mut new = *self;
        match predicate {
            Eq => return self.refined(other),
            Ne if other.constant().is_some() && self.constant().is_none() => {
                new.min += u64::from(new.min == other.min);
                new.max -= u64::from(new.max == other.min);
                new.signed_min = new.signed_min.saturating_add((new.signed_min == other.signed_min).into());
                new.signed_max = new.signed_max.saturating_sub((new.signed_max == other.signed_min).into());
            }
            Ne => {}
            Ult | Ule => new.max = new.max.min(other.max.saturating_sub((predicate == Ult).into())),
            Ugt | Uge => new.min = new.min.max(other.min.saturating_add((predicate == Ugt).into())),
            Slt | Sle if other.signed_max > Self::any(self.bits).signed_min => {
                new.signed_max = new.signed_max.min(other.signed_max - i64::from(predicate == Slt));
            }
            Sgt | Sge if other.signed_min < Self::any(self.bits).signed_max => {
                new.signed_min = new.signed_min.max(other.signed_min + i64::from(predicate == Sgt));
            }
            Slt | Sle | Sgt | Sge => {}
        }
        new.consistent().unwrap_or(*self)
    }
}
