//! Tracks what lies above each narrow integer in its register, so that most extensions cost nothing.

use super::{Derived, Selector, ZERO, usage};
use crate::Result;
use crate::ir::{Flags, Op, Predicate, Value, sign_extend};
use crate::machine::Virtual;

/// How many bits hold all that is in a register, read as an unsigned and as a signed number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub unsigned: u8,
    pub signed: u8,
}

impl Span {
    pub const FULL: Self = Self { unsigned: 64, signed: 64 };
    pub const EMPTY: Self = Self { unsigned: 0, signed: 1 };

    pub fn new(unsigned: u32, signed: u32) -> Self {
        Self { unsigned: unsigned.min(64) as u8, signed: signed.min(unsigned + 1).clamp(1, 64) as u8 }
    }

    pub fn of(bits: u32, signed: bool) -> Self {
        if signed { Self::new(64, bits) } else { Self::new(bits, 64) }
    }

    pub fn of_number(number: u64) -> Self {
        Self::new(64 - number.leading_zeros(), 65 - (number ^ ((number as i64) >> 63) as u64).leading_zeros())
    }

    pub fn bits(self, signed: bool) -> u32 {
        if signed { self.signed } else { self.unsigned }.into()
    }

    /// What holds of a register that is one or the other.
    pub fn either(self, other: Self) -> Self {
        Self { unsigned: self.unsigned.max(other.unsigned), signed: self.signed.max(other.signed) }
    }

    /// What holds of a register that is both.
    pub fn both(self, other: Self) -> Self {
        Self::new(self.unsigned.min(other.unsigned).into(), self.signed.min(other.signed).into())
    }

    /// After an instruction that keeps the low 32 bits and extends them.
    pub fn cut(self, signed: bool) -> Self {
        if self.bits(signed) <= 32 { self } else { Self::of(32, signed) }
    }
}

impl Selector<'_, '_> {
    /// What a register gets for a constant that nobody needs extended.
    pub(super) fn usual_bits(&self, value: Value, number: u64) -> u64 {
        let bits = self.bits(value);
        let is_signed = bits > 1 && (self.machine.widens_signed || self.machine.word_bytes == 4);
        if is_signed { sign_extend(number, bits) as u64 } else { number }
    }

    /// The span of [`Self::source`].
    pub fn span(&self, value: Value) -> Span {
        match self.number(value) {
            Some(number) => Span::of_number(self.usual_bits(value, number)),
            None => self.spans[value],
        }
    }

    /// Whether [`Self::extended`] would cost nothing.
    pub fn is_extended(&self, value: Value, signed: bool) -> bool {
        let bits = self.bits(value);
        self.spans[value].bits(signed) <= bits || bits >= self.machine.word_bits() || self.number(value).is_some()
    }

    /// A register that is filled from `value`. It may be [`ZERO`].
    pub fn extended(&mut self, value: Value, signed: bool) -> Result<Virtual> {
        let bits = self.bits(value);
        match self.number(value) {
            Some(0) => return Ok(ZERO),
            Some(number) => return self.integer(if signed { sign_extend(number, bits) as u64 } else { number }),
            None if self.is_extended(value, signed) => return self.register(value),
            None => {}
        }
        let source = self.register(value)?;
        let (key, defined) = (Derived::Extension(source, bits as u8, signed), self.function.block_of(value));
        self.derive(key, defined, |selector| selector.isa.extend(selector, source, bits, signed))
    }

    /// The span of [`Self::extended`].
    pub fn extended_span(&self, value: Value, signed: bool) -> Span {
        let bits = self.bits(value);
        match self.number(value) {
            Some(number) => Span::of_number(if signed { sign_extend(number, bits) as u64 } else { number }),
            None if self.is_extended(value, signed) => self.spans[value],
            None => Span::of(bits, signed),
        }
    }

    /// Whether to extend the operands of a comparison, and if so with their signs.
    pub fn compared_as(&self, predicate: Predicate, left: Value, right: Value) -> Option<bool> {
        let usual = usage::compared_as(&self.machine, predicate.is_signed(), self.bits(left))?;
        // Extending both by their signs keeps their unsigned order too.
        let cost = |signed| u8::from(!self.is_extended(left, signed)) + u8::from(!self.is_extended(right, signed));
        Some(usual ^ (!predicate.is_signed() && cost(!usual) < cost(usual)))
    }

    /// The span after doing `value`'s operation on whole registers with these spans.
    pub fn infer(&self, value: Value, left: Span, right: Span) -> Span {
        let (bits, flags, wider) = (self.bits(value), self.function.flags(value), left.either(right));
        let [unsigned, signed] = [false, true].map(|signed| wider.bits(signed));
        let amount = || self.number(self.function.operand(value, 1)).map_or(64, |amount| amount.min(64) as u32);
        let grown = match self.function.op(value) {
            Op::And => return Span::new(left.unsigned.min(right.unsigned).into(), signed),
            Op::Or | Op::Xor => return wider,
            Op::Add => Span::new(unsigned + 1, signed + 1),
            Op::Sub => Span::new(64, signed + 1),
            Op::Mul => Span::new(left.bits(false) + right.bits(false), left.bits(true) + right.bits(true)),
            Op::Shl => Span::new(left.bits(false) + amount(), left.bits(true) + amount()),
            _ => return Span::FULL,
        };
        let promised = |flag, span: u32| {
            if flags.contains(flag) && span <= bits && bits < self.machine.word_bits() { bits } else { 64 }
        };
        grown.both(Span::new(promised(Flags::NO_UNSIGNED_WRAP, unsigned), promised(Flags::NO_SIGNED_WRAP, signed)))
    }

    /// The span of a quotient, a remainder or a right shift of a register with the span `left`.
    pub fn infer_smaller(&self, value: Value, left: Span) -> Span {
        let right = self.number(self.function.operand(value, 1));
        let less = |signed, by: u64| left.bits(signed).min(self.machine.word_bits()).saturating_sub(by.min(64) as u32);
        match (self.function.op(value), right) {
            (Op::LShr, _) => Span::of(less(false, right.unwrap_or(0)), false),
            (Op::AShr, _) if left.bits(false) < self.machine.word_bits() => {
                Span::of(less(false, right.unwrap_or(0)), false)
            }
            (Op::AShr, _) => Span::of(less(true, right.unwrap_or(0)), true),
            (Op::UDiv | Op::URem, _) => Span::of(left.bits(false), false),
            _ => Span::of(self.bits(value), true),
        }
    }

    /// Whether a value that may not have been selected yet is likely to come out extended.
    fn comes_extended(&self, value: Value, signed: bool) -> bool {
        use Op::*;
        let op = self.function.op(value);
        if self.values[value] != Virtual::NONE && op != Phi || op.is_floating() {
            return self.is_extended(value, signed);
        }
        let is_natural = self.bits(value) == 32 && signed == self.machine.widens_signed;
        match op {
            Load(_) | Phi | ZExt | Compare(_) | FCompare(_) | Select | And | Or | Xor => true,
            SExt | AShr | SDiv | SRem | SMin | SMax => signed || is_natural,
            LShr | UDiv | URem | UMin | UMax => !signed || is_natural,
            Trunc | Freeze => false,
            Result(_) => is_natural && signed,
            _ => is_natural,
        }
    }

    /// The extension that every edge into `phi` supplies, if that is cheaper than extending it later.
    pub(super) fn phi_extension(&self, phi: Value) -> Option<bool> {
        let usage = self.usages[phi];
        let signed = usage.preference()?;
        let edges = self.function.predecessors(self.function.block_of(phi)).iter().zip(self.function.operands(phi));
        let costly = edges.filter(|&(_, operand)| !self.comes_extended(operand, signed));
        let want = usage.wants[usize::from(signed)];
        let cost: u64 = costly
            .map(|(edge, _)| u64::from(if self.is_small { want } else { self.frequencies.block(edge.block) }))
            .sum();
        (cost <= want.into()).then_some(signed)
    }

    /// Selects a truncation or an extension.
    pub fn resize(&mut self, value: Value) -> Result {
        let (source, op, flags) =
            (self.function.operand(value, 0), self.function.op(value), self.function.flags(value));
        if op == Op::Trunc {
            let bits = self.bits(value);
            let kept = |flag, signed| {
                if bits > 1 && flags.contains(flag) && self.is_extended(source, signed) && self.number(source).is_none()
                {
                    bits
                } else {
                    64
                }
            };
            let promised = Span::new(kept(Flags::NO_UNSIGNED_WRAP, false), kept(Flags::NO_SIGNED_WRAP, true));
            let register = self.register(source)?;
            return self.define(value, register, self.span(source).both(promised));
        }
        let is_positive = op == Op::ZExt && flags.contains(Flags::SAME_SIGN) && self.bits(source) > 1;
        let prefers_sign = self.is_extended(source, true) || self.bits(source) == 32 && self.machine.widens_signed;
        let signed = op == Op::SExt || is_positive && prefers_sign && !self.is_extended(source, false);
        let register = self.extended(source, signed).and_then(|register| self.real(register))?;
        let promised = if is_positive { Span::of(self.bits(source) - 1, false) } else { Span::FULL };
        self.define(value, register, self.extended_span(source, signed).both(promised))
    }
}
