//! Turns truth values into tests of flags or of single bits.
//!
//! A condition that only its block's branch uses is evaluated there and never becomes a byte. Any
//! other is a byte that is exactly 0 or 1.

use super::emitter::{Content, Emitter};
use super::{Bytes, Selector};
use crate::Result;
use crate::ir::{Op, Overflow, Predicate, Value};
use crate::machine::{Operand, Role, Traits, Virtual};
use crate::target::avr::assembly::Condition;
use crate::target::avr::isa::Mnemonic::*;
use crate::target::avr::operation::{Immediate, Operation, Test};
use crate::target::avr::registers::{ANY, UPPER};

#[derive(Clone, Copy)]
pub enum Truth {
    Always(bool),
    Flag(Condition),
    Bit { byte: Virtual, bit: u8, set: bool },
}

impl Truth {
    fn unless(self, inverted: bool) -> Self {
        match self {
            _ if !inverted => self,
            Self::Always(holds) => Self::Always(!holds),
            Self::Flag(condition) => Self::Flag(condition.invert()),
            Self::Bit { byte, bit, set } => Self::Bit { byte, bit, set: !set },
        }
    }
}

impl Emitter<'_> {
    fn bit(&self, byte: Virtual, bit: u8) -> Truth {
        match self.content(byte) {
            Content::Number(number) => Truth::Always(number >> bit & 1 != 0),
            _ if self.possible(byte) >> bit & 1 == 0 => Truth::Always(false),
            Content::Masked(whole, _) => self.bit(whole, bit),
            Content::Sign(whole) => self.bit(whole, 7),
            _ if self.flags.carry_of == Some((byte, bit)) => Truth::Flag(Condition::LO),
            _ if self.flags.sign_of == Some(byte) && bit == 7 => Truth::Flag(Condition::MI),
            _ => Truth::Bit { byte, bit, set: true },
        }
    }

    /// Sets the flags as subtracting would.
    fn compare_chain(&mut self, left: &[Virtual], right: &[Virtual]) -> Result {
        if matches!(&self.flags.arithmetic, Some((true, first, second)) if first == left && second == right) {
            return Ok(());
        }
        for (index, (&first, &second)) in left.iter().zip(right).enumerate() {
            let immediate = match self.content(second) {
                Content::Number(number @ 1..) => Some(Immediate::Number(number.into())),
                Content::Address(symbol, offset, modifier) => Some(Immediate::Address(symbol, offset, modifier)),
                _ => None,
            };
            if let Some(immediate) = immediate.filter(|_| index == 0) {
                let first = self.some(first)?;
                self.plain(Cpi, immediate, Traits::empty(), [Operand::using(first, UPPER).leniently()])?;
            } else {
                let operands = [self.source(first)?, self.source(second)?];
                self.plain(if index == 0 { Cp } else { Cpc }, Immediate::NONE, Traits::empty(), operands)?;
            }
        }
        self.flags.arithmetic = Some((true, left.iter().copied().collect(), right.iter().copied().collect()));
        Ok(())
    }

    pub fn equal(&mut self, whole_left: &[Virtual], whole_right: &[Virtual]) -> Result<Truth> {
        let (mut left, mut right) = (Bytes::new(), Bytes::new());
        for (&first, &second) in whole_left.iter().zip(whole_right) {
            let (first, second) = if self.as_number(first).is_some() { (second, first) } else { (first, second) };
            match (self.as_number(first), self.as_number(second)) {
                (_, Some(number)) if number & !self.possible(first) != 0 => return Ok(Truth::Always(false)),
                (Some(known), Some(number)) if known != number => return Ok(Truth::Always(false)),
                (Some(_), _) => {}
                _ if first == second => {}
                _ => {
                    left.extend([first]);
                    right.extend([second]);
                }
            }
        }
        match (&left[..], self.as_numbers(&right)) {
            ([], _) => return Ok(Truth::Always(true)),
            (&[byte], Some(number)) if self.possible(byte).is_power_of_two() => {
                return Ok(self.bit(byte, self.possible(byte).trailing_zeros() as u8).unless(number == 0));
            }
            (_, Some(0)) if self.flags.zero_of == left => return Ok(Truth::Flag(Condition::EQ)),
            _ if self.flags.zero_of == left && right.iter().all(|&byte| self.as_number(byte) == Some(0xff)) => {
                if matches!(&self.flags.arithmetic, Some((true, _, taken)) if self.as_numbers(taken) == Some(1)) {
                    return Ok(Truth::Flag(Condition::LO));
                }
            }
            _ => {}
        }
        // Only the first byte can be compared with an immediate.
        if let Some(index) = right.iter().position(|&byte| !self.is_zero(byte) && self.code.is_constant(byte)) {
            left.swap(0, index);
            right.swap(0, index);
        }
        self.compare_chain(&left, &right)?;
        Ok(Truth::Flag(Condition::EQ))
    }

    fn less(&mut self, mut left: &[Virtual], mut right: &[Virtual], mut signed: bool) -> Result<Truth> {
        while let ([lower_left @ .., first], [lower_right @ .., second]) = (left, right)
            && (first == second || self.is_zero(*first) && self.is_zero(*second))
        {
            (left, right, signed) = (lower_left, lower_right, false);
        }
        if left.is_empty() {
            return Ok(Truth::Always(false));
        }
        let largest = u64::MAX >> (64 - 8 * left.len() as u32 + u32::from(signed));
        match (self.as_numbers(left), self.as_numbers(right)) {
            (Some(first), Some(second)) => {
                let predicate = if signed { Predicate::Slt } else { Predicate::Ult };
                return Ok(Truth::Always(predicate.holds(first, second, 8 * left.len() as u32)));
            }
            (Some(number), None) if number == largest => return Ok(Truth::Always(false)),
            (Some(0), None) if !signed => return Ok(self.equal(right, left)?.unless(true)),
            // Against zero, r1 serves on either side.
            (Some(number @ 1..), None) => {
                let next = self.numbers(number.wrapping_add(1), left.len())?;
                return Ok(self.less(right, &next, signed)?.unless(true));
            }
            (None, Some(0)) if signed => return Ok(self.bit(left[left.len() - 1], 7)),
            (None, Some(0)) => return Ok(Truth::Always(false)),
            _ => {}
        }
        // Nothing is borrowed from low bytes that subtract zero.
        let skipped = right[..right.len() - 1].iter().take_while(|&&byte| self.is_zero(byte)).count();
        let (left, right) = (&left[skipped..], &right[skipped..]);
        if let (&[byte], Some(0x80), false) = (left, self.as_numbers(right), signed) {
            return Ok(self.bit(byte, 7).unless(true));
        }
        self.compare_chain(left, right)?;
        Ok(Truth::Flag(if signed { Condition::LT } else { Condition::LO }))
    }

    /// The same truth in the flags. It is not [`Truth::Always`].
    fn in_flags(&mut self, truth: Truth) -> Result<Condition> {
        let Truth::Bit { byte, bit, set } = truth else {
            return Ok(if let Truth::Flag(condition) = truth { condition } else { Condition::EQ });
        };
        let condition = match bit {
            7 => self.unary(Add, byte).map(|_| Condition::LO)?,
            0 => self.unary(Lsr, byte).map(|_| Condition::LO)?,
            _ => self.immediate(Andi, byte, 1 << bit).map(|_| Condition::NE)?,
        };
        Ok(if set { condition } else { condition.invert() })
    }

    /// 1 or 0.
    pub fn as_byte(&mut self, truth: Truth) -> Result<Virtual> {
        let byte = match truth {
            Truth::Always(holds) => return self.number(holds.into()),
            Truth::Bit { byte, bit: 0, set: true } => return self.mask(byte, 1, 0xff),
            _ => match self.in_flags(truth)? {
                Condition::LO => self.unary(Adc, Virtual::NONE)?,
                Condition::SH => self.borrow().and_then(|borrow| self.unary(Inc, borrow))?,
                condition => {
                    let (result, zero) = (self.fresh()?, self.number(0)?);
                    let operands = [Operand::new(Role::TiedDef, result, ANY), Operand::using(zero, ANY)];
                    self.emit(Operation::Guarded(condition, Inc), Traits::READS_STATE | Traits::SETS_STATE, operands)?;
                    result
                }
            },
        };
        self.note_zeros(byte, 0xfe);
        Ok(byte)
    }

    /// All ones or zero.
    pub fn as_mask(&mut self, truth: Truth) -> Result<Virtual> {
        match truth {
            Truth::Flag(Condition::LO) => self.borrow(),
            Truth::Bit { byte, bit: 7, set: true } => self.sign(byte),
            _ => {
                let byte = self.as_byte(truth)?;
                Ok(self.subtract(&[Virtual::NONE], &[byte])?[0])
            }
        }
    }

    /// Picks byte by byte, in the same time either way.
    pub fn choose(&mut self, truth: Truth, if_true: &[Virtual], if_false: &[Virtual]) -> Result<Bytes> {
        if let Truth::Always(holds) = truth {
            return Ok(if holds { if_true } else { if_false }.iter().copied().collect());
        }
        let condition = self.in_flags(truth)?;
        let pick = |(&wanted, &other): (&Virtual, &Virtual)| {
            if wanted == other {
                return Ok(wanted);
            }
            let result = self.fresh()?;
            let operands = [
                Operand::new(Role::TiedDef, result, ANY),
                Operand::using(self.some(other)?, ANY),
                self.source(wanted)?,
            ];
            self.emit(Operation::Guarded(condition, Mov), Traits::READS_STATE, operands).map(|_| result)
        };
        if_true.iter().zip(if_false).map(pick).collect()
    }

    pub fn branch(&mut self, truth: Truth) -> Result {
        let (test, traits, operand) = match truth {
            Truth::Flag(condition) => (Test::Flag(condition), Traits::READS_STATE, None),
            Truth::Bit { byte, bit, set } => (Test::Bit { bit, set }, Traits::empty(), Some(Operand::using(byte, ANY))),
            // Both edges stay, so that phis keep their arguments. A later pass drops the dead one.
            Truth::Always(holds) => {
                (Test::Bit { bit: 0, set: !holds }, Traits::empty(), Some(self.source(Virtual::NONE)?))
            }
        };
        self.emit(Operation::Branch(test), traits, operand).map(drop)
    }
}

impl Selector<'_, '_> {
    /// Evaluates an `i1` now. Flags hold the answer only until the next instruction that sets them.
    pub(super) fn truth(&mut self, value: Value) -> Result<Truth> {
        if self.plan.is_deferred(value) {
            return self.evaluate(value);
        }
        let byte = self.bytes(value)?[0];
        Ok(self.emitter.bit(byte, 0))
    }

    /// Evaluates a compare, an overflow test or a truncation to `i1`.
    pub(super) fn evaluate(&mut self, value: Value) -> Result<Truth> {
        if let Some(number) = self.knowledge.get(self.function, value).constant() {
            return Ok(Truth::Always(number != 0));
        }
        let mut left = self.operand(value, 0)?;
        let predicate = match self.function.op(value) {
            Op::Compare(predicate) => predicate,
            Op::Overflows(kind) => return self.overflows(kind, &left, value),
            _ => return Ok(self.emitter.bit(left[0], 0)),
        };
        let mut right = self.operand(value, 1)?;
        let known = [0, 1].map(|index| self.knowledge.operand(self.function, value, index));
        if known[0].bits == 1 && predicate.is_signed() {
            // True is -1.
            core::mem::swap(&mut left, &mut right);
        } else {
            // Numbers that extend by their sign are ordered as their narrow forms are, signed or not.
            let narrow = known[0].signed_width().max(known[1].signed_width()).div_ceil(8).max(1) as usize;
            left.truncate(narrow);
            right.truncate(narrow);
        }
        let signed = predicate.is_signed() && !(known[0].is_non_negative() && known[1].is_non_negative());
        let (left, right, inverted) = match predicate.unsigned() {
            Predicate::Eq | Predicate::Ne => {
                return Ok(self.emitter.equal(&left, &right)?.unless(predicate == Predicate::Ne));
            }
            Predicate::Ult => (&left, &right, false),
            Predicate::Uge => (&left, &right, true),
            Predicate::Ugt => (&right, &left, false),
            _ => (&right, &left, true),
        };
        // A sum is less than either of its terms exactly if it carried.
        let carried =
            matches!(&self.emitter.flags.arithmetic, Some((false, first, second)) if first == right || second == right);
        if carried && !signed && self.emitter.flags.sign_of == left.last().copied() && self.last_sum == *left {
            return Ok(Truth::Flag(Condition::LO).unless(inverted));
        }
        Ok(self.emitter.less(left, right, signed)?.unless(inverted))
    }

    fn overflows(&mut self, kind: Overflow, left: &[Virtual], value: Value) -> Result<Truth> {
        let right = self.operand(value, 1)?;
        if matches!(kind, Overflow::USub | Overflow::SSub) {
            self.emitter.compare_chain(left, &right)?;
        } else if !matches!(&self.emitter.flags.arithmetic, Some((false, first, second)) if first == left && *second == right)
        {
            self.emitter.add_exactly(left, &right)?;
        }
        Ok(Truth::Flag(if matches!(kind, Overflow::UAdd | Overflow::USub) { Condition::LO } else { Condition::VS }))
    }
}
