//! What is known about the result of an operation, from what is known about its operands.

use super::Known;
use crate::ir::{Flags, Op, Overflow, truncate};

impl Known {
    /// The result of an operation on one operand. Both it and the result have at most 64 bits.
    pub fn unary(&self, op: Op, flags: Flags, bits: u32) -> Self {
        let any = Self::any(bits);
        let count = |low: u32, high: u32| Self::between(bits, low.into(), high.into());
        let spare = 64 - self.bits;
        match op {
            Op::Bitcast if bits == self.bits => *self,
            Op::Trunc => {
                let (unsigned, signed) = (self.range(false), self.range(true));
                let low = Self { zeros: self.zeros & any.max, ones: self.ones & any.max, ..any };
                let low = low.within(unsigned.0, unsigned.1).signed_within(unsigned.0, unsigned.1);
                low.within(signed.0, signed.1).signed_within(signed.0, signed.1).tightened()
            }
            Op::ZExt => {
                let max = if flags.contains(Flags::SAME_SIGN) { self.max.min(self.mask() >> 1) } else { self.max };
                Self { zeros: any.max & !self.possible(), ones: self.ones, min: self.min, max, ..any }.tightened()
            }
            Op::SExt => {
                let Self { zeros, ones, signed_min, signed_max, .. } = *self;
                Self { zeros, ones, signed_min, signed_max, ..any }.tightened()
            }
            Op::Abs => {
                let (low, high) = self.range(true);
                Self::between(bits, low.max(-high).max(0), high.max(-low))
            }
            Op::CountOnes => count(self.ones.count_ones(), self.possible().count_ones()),
            Op::LeadingZeros => count(self.max.leading_zeros() - spare, self.min.leading_zeros() - spare),
            Op::TrailingZeros if self.min > 0 => count(0, self.ones.trailing_zeros().min(self.unsigned_width() - 1)),
            Op::TrailingZeros => count(self.trailing_zeros(), self.ones.trailing_zeros().min(bits)),
            Op::SwapBytes => Self::with_bits(bits, self.zeros.swap_bytes() >> spare, self.ones.swap_bytes() >> spare),
            Op::ReverseBits => {
                Self::with_bits(bits, self.zeros.reverse_bits() >> spare, self.ones.reverse_bits() >> spare)
            }
            _ => any,
        }
    }

    /// The result of an operation on two operands of the same width, at most 64 bits.
    pub fn binary(&self, op: Op, flags: Flags, other: &Self) -> Self {
        let (bits, any) = (self.bits, Self::any(self.bits));
        let (unsigned, other_unsigned) = (self.range(false), other.range(false));
        let (signed, other_signed) = (self.range(true), other.range(true));
        let saturated = |signed: bool, (low, high): (i128, i128)| {
            let (least, most) = any.range(signed);
            Self::between(bits, low.clamp(least, most), high.clamp(least, most))
        };
        match op {
            Op::Add => self.add(flags, other),
            // `nusw` says nothing about the pointer read as signed.
            Op::PtrAdd => self.add(flags & Flags::NO_UNSIGNED_WRAP, other),
            Op::Sub => self.subtract(flags, other),
            Op::Mul => self.multiply(flags, other),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, other),
            Op::Shl | Op::LShr | Op::AShr => self.shift(op, flags, other),
            Op::UDiv => Self::between(bits, (self.min / other.max.max(1)).into(), (self.max / other.min.max(1)).into()),
            Op::URem if self.max < other.min => *self,
            Op::URem => Self::between(bits, 0, self.max.min(other.max.wrapping_sub(1)).into()),
            Op::SDiv if other.signed_min > 0 => {
                let (near, far) = (other.signed_min, other.signed_max);
                let low = (self.signed_min / near).min(self.signed_min / far);
                Self::between(bits, low.into(), (self.signed_max / near).max(self.signed_max / far).into())
            }
            Op::SDiv => {
                let most = signed.1.max(-signed.0);
                Self::between(bits, if signed.0 >= 0 && other_signed.0 >= 0 { 0 } else { -most }, most)
            }
            Op::SRem => {
                let most = (other_signed.1.max(-other_signed.0) - 1).max(0);
                Self::between(bits, signed.0.clamp(-most, 0), signed.1.clamp(0, most))
            }
            Op::UMulHigh => {
                let high = |left: u64, right: u64| ((u128::from(left) * u128::from(right)) >> bits) as i128;
                Self::between(bits, high(self.min, other.min), high(self.max, other.max))
            }
            Op::SMulHigh => {
                let (low, high) = product(signed, other_signed);
                Self::between(bits, low >> bits, high >> bits)
            }
            Op::UMin => Self { max: self.max.min(other.max), ..self.either(other) }.tightened(),
            Op::UMax => Self { min: self.min.max(other.min), ..self.either(other) }.tightened(),
            Op::SMin => Self { signed_max: self.signed_max.min(other.signed_max), ..self.either(other) }.tightened(),
            Op::SMax => Self { signed_min: self.signed_min.max(other.signed_min), ..self.either(other) }.tightened(),
            Op::UAddSat => saturated(false, sum(unsigned, other_unsigned)),
            Op::USubSat => saturated(false, difference(unsigned, other_unsigned)),
            Op::SAddSat => saturated(true, sum(signed, other_signed)),
            Op::SSubSat => saturated(true, difference(signed, other_signed)),
            Op::Compare(predicate) => Self::truth(self.compare(predicate, other)),
            Op::Overflows(kind) => Self::truth(self.overflows(kind, other)),
            _ => any,
        }
    }

    /// Whether the operation overflows, if that is always the same.
    pub fn overflows(&self, kind: Overflow, other: &Self) -> Option<bool> {
        let signed = matches!(kind, Overflow::SAdd | Overflow::SSub | Overflow::SMul);
        let (left, right) = (self.range(signed), other.range(signed));
        let (low, high) = match kind {
            Overflow::UAdd | Overflow::SAdd => sum(left, right),
            Overflow::USub | Overflow::SSub => difference(left, right),
            Overflow::UMul | Overflow::SMul => product(left, right),
        };
        let (least, most) = Self::any(self.bits).range(signed);
        let always = high < least || most < low;
        (self.bits <= 64 && (always || least <= low && high <= most)).then_some(always)
    }

    /// The upper half of `self` and `low` joined, shifted left by `amount`, from 1 to the width less 1.
    pub(super) fn funnel(&self, low: &Self, amount: u32) -> Self {
        let join = |high: u64, low: u64| high << amount | low >> (self.bits - amount);
        Self::with_bits(self.bits, join(self.zeros, low.zeros), join(self.ones, low.ones))
    }

    fn truth(outcome: Option<bool>) -> Self {
        outcome.map_or(Self::any(1), |holds| Self::exactly(1, holds.into()))
    }

    /// A result whose bits are those of `sample` outside `unknown`, and whose true value, before it
    /// wraps, lies in these ranges.
    #[inline]
    fn arithmetic(&self, flags: Flags, sample: u64, unknown: u64, unsigned: Range, signed: Range) -> Self {
        let any = Self::any(self.bits);
        let limited = |flag: Flags, (low, high): Range, (least, most): Range| {
            if flags.contains(flag) { (low.clamp(least, most), high.clamp(least, most)) } else { (low, high) }
        };
        let unsigned = limited(Flags::NO_UNSIGNED_WRAP, unsigned, any.range(false));
        let signed = limited(Flags::NO_SIGNED_WRAP, signed, any.range(true));
        let known = any.max & !unknown;
        let result = Self { zeros: !sample & known, ones: sample & known, ..any };
        result.within(unsigned.0, unsigned.1).signed_within(signed.0, signed.1).tightened()
    }

    fn add(&self, flags: Flags, other: &Self) -> Self {
        // A carry is known wherever the least and the greatest operands give the same one.
        let (least, most) = (self.ones.wrapping_add(other.ones), self.possible().wrapping_add(other.possible()));
        let unknown = least ^ most | self.unknown() | other.unknown();
        let (unsigned, signed) = (sum(self.range(false), other.range(false)), sum(self.range(true), other.range(true)));
        self.arithmetic(flags, least, unknown, unsigned, signed)
    }

    fn subtract(&self, flags: Flags, other: &Self) -> Self {
        let (least, most) = (self.ones.wrapping_sub(other.possible()), self.possible().wrapping_sub(other.ones));
        let unknown = least ^ most | self.unknown() | other.unknown();
        let unsigned = difference(self.range(false), other.range(false));
        self.arithmetic(flags, least, unknown, unsigned, difference(self.range(true), other.range(true)))
    }

    fn multiply(&self, flags: Flags, other: &Self) -> Self {
        let exact = |left: &Self, right: &Self| left.unknown().trailing_zeros() + right.trailing_zeros();
        let unknown = !truncate(u64::MAX, exact(self, other).min(exact(other, self)));
        let (unsigned, signed) = (product(self.range(false), other.range(false)), self.range(true));
        self.arithmetic(
            flags,
            self.ones.wrapping_mul(other.ones),
            unknown,
            unsigned,
            product(signed, other.range(true)),
        )
    }

    fn bitwise(&self, op: Op, other: &Self) -> Self {
        // Bits that repeat the sign in both operands repeat it in the result.
        let signed_max = (truncate(u64::MAX, self.signed_width().max(other.signed_width())) >> 1) as i64;
        let any = Self { signed_min: !signed_max, signed_max, ..Self::any(self.bits) };
        let total = self.max.saturating_add(other.max).min(any.max);
        let result = match op {
            Op::And => Self {
                zeros: self.zeros | other.zeros,
                ones: self.ones & other.ones,
                max: self.max.min(other.max),
                ..any
            },
            Op::Or => {
                let (min, max) = (self.min.max(other.min), total);
                Self { zeros: self.zeros & other.zeros, ones: self.ones | other.ones, min, max, ..any }
            }
            _ if other.ones == any.max => return other.subtract(Flags::empty(), self),
            _ => {
                let (known, sample) = (any.max & !(self.unknown() | other.unknown()), self.ones ^ other.ones);
                Self { zeros: known & !sample, ones: known & sample, max: total, ..any }
            }
        };
        result.tightened()
    }

    /// The least and the greatest distance of a shift by this amount. Targets wrap or saturate an
    /// amount that is too large, and the bounds hold either way.
    pub fn shift_amounts(&self) -> (u32, u32) {
        let last = u64::from(self.bits - 1);
        match self.max {
            max if max <= last => (self.min as u32, max as u32),
            _ if self.bits.is_power_of_two() => ((self.ones & last) as u32, self.bits),
            _ => (0, self.bits),
        }
    }

    fn shift(&self, op: Op, flags: Flags, amount: &Self) -> Self {
        let (least, most) = amount.shift_amounts();
        let any = Self::any(self.bits);
        if op == Op::Shl {
            let factors = (1 << least, 1 << most);
            let unknown = if least == most { self.unknown() } else { !truncate(u64::MAX, self.trailing_zeros()) };
            let (unsigned, signed) = (product(self.range(false), factors), product(self.range(true), factors));
            return self.arithmetic(flags, self.ones << least, unknown << least, unsigned, signed);
        }
        let moved =
            if least == most { Self { zeros: self.zeros >> least, ones: self.ones >> least, ..any } } else { any };
        let (low, high) = self.range(op == Op::AShr);
        let (low, high) = ((low >> least).min(low >> most), (high >> least).max(high >> most));
        if op == Op::AShr { moved.signed_within(low, high) } else { moved.within(low, high) }.tightened()
    }
}

/// Inclusive bounds that have not wrapped.
type Range = (i128, i128);

fn sum(left: Range, right: Range) -> Range {
    (left.0 + right.0, left.1 + right.1)
}

fn difference(left: Range, right: Range) -> Range {
    (left.0 - right.1, left.1 - right.0)
}

fn product(left: Range, right: Range) -> Range {
    // Far past any type, and far enough from the ends to add to.
    const HUGE: i128 = 3 << 125;
    let times = |left: i128, right: i128| left.saturating_mul(right);
    let corners = [times(left.0, right.0), times(left.0, right.1), times(left.1, right.0), times(left.1, right.1)];
    let (low, high) =
        corners.into_iter().fold((HUGE, -HUGE), |(low, high), corner| (low.min(corner), high.max(corner)));
    if low <= -HUGE || high >= HUGE { (-HUGE, HUGE) } else { (low, high) }
}
