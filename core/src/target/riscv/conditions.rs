//! Selects comparisons, branches and choices. There are no flags, so a branch compares two registers itself.

use super::encode::fits;
use super::table::*;
use super::{Riscv, floats};
use crate::Result;
use crate::ir::{Op, Predicate, Type, Value, sign_extend};
use crate::machine::{Role, Traits, Virtual};
use crate::target::word::select::{Selector, Span, ZERO as ZERO_REGISTER};
use crate::target::word::{Expansion, Instruction, Opcode};

/// A branch instruction and its two registers.
type Test = (Opcode, [Virtual; 2]);

/// One side of a comparison, as a whole register would hold it.
#[derive(Clone, Copy)]
enum Side {
    Register(Virtual),
    Number(i64),
}

impl Riscv {
    /// A comparison as one of whole registers, with any constant on the right.
    fn sides(
        &self,
        selector: &mut Selector<'_, '_>,
        mut predicate: Predicate,
        [mut left, mut right]: [Value; 2],
    ) -> Result<(Predicate, Virtual, Side)> {
        if selector.number(left).is_some() {
            (predicate, left, right) = (predicate.swapped(), right, left);
        }
        let bits = selector.bits(left);
        if let Some(test) = self.test_by_shifting(selector, predicate, left, right)? {
            return Ok((test.0, test.1, Side::Number(0)));
        }
        if let Some(bound) = selector.unwrapped_bound(predicate, left, right) {
            return Ok((predicate, selector.source(left)?, Side::Number(bound)));
        }
        let signed = selector.compared_as(predicate, left, right).unwrap_or(true);
        let side = match selector.number(right) {
            Some(number) => Side::Number(if signed { sign_extend(number, bits) } else { number as i64 }),
            None => Side::Register(selector.extended(right, signed)?),
        };
        Ok((predicate, selector.extended(left, signed)?, side))
    }

    /// A test of some bits, as a comparison with zero of one shift.
    fn test_by_shifting(
        &self,
        selector: &mut Selector<'_, '_>,
        predicate: Predicate,
        left: Value,
        right: Value,
    ) -> Result<Option<(Predicate, Virtual)>> {
        use Predicate::*;
        let (bits, xlen, Some(number)) = (selector.bits(left), self.xlen(), selector.signed_number(right)) else {
            return Ok(None);
        };
        let masked = selector
            .matches_constant(left, Op::And)
            .filter(|&(_, mask)| selector.usages[left].count == 1 && !fits(sign_extend(mask, bits), 12));
        let is_loose = !selector.is_extended(left, true) && bits != 32 && bits != 8;
        let (predicate, source, opcode, amount) = match (predicate, number, masked) {
            (Eq | Ne, 0, Some((source, mask))) if mask.is_power_of_two() => {
                (if predicate == Eq { Sge } else { Slt }, source, SLLI, xlen - 1 - mask.trailing_zeros())
            }
            (Eq | Ne, 0, Some((source, mask))) if mask & mask.wrapping_add(1) == 0 => {
                (predicate, source, SLLI, xlen - mask.trailing_ones())
            }
            (Eq | Ne, 0, Some((source, mask))) if bits >= 32 && mask.count_ones() + mask.trailing_zeros() == bits => {
                (predicate, source, if bits < xlen { SRLIW } else { SRLI }, mask.trailing_zeros())
            }
            (Eq | Ne, 0, _) if is_loose && !selector.is_extended(left, false) && bits > 8 => {
                (predicate, left, SLLI, xlen - bits)
            }
            (Slt, 0, _) | (Sgt, -1, _) if !selector.is_extended(left, true) && bits != 32 => {
                (if predicate == Slt { Slt } else { Sge }, left, SLLI, xlen - bits)
            }
            _ => return Ok(None),
        };
        let source = selector.register(source)?;
        Ok(Some((
            predicate,
            if amount == 0 {
                source
            } else {
                selector.compute(Instruction::new(opcode).plus(amount as i32), &[source])?
            },
        )))
    }

    fn side_register(selector: &mut Selector<'_, '_>, side: Side) -> Result<Virtual> {
        match side {
            Side::Register(register) => Ok(register),
            Side::Number(0) => Ok(ZERO_REGISTER),
            Side::Number(number) => selector.integer(number as u64),
        }
    }

    fn compare_test(
        &self,
        selector: &mut Selector<'_, '_>,
        predicate: Predicate,
        operands: [Value; 2],
    ) -> Result<Test> {
        use Predicate::*;
        let (predicate, left, side) = self.sides(selector, predicate, operands)?;
        let (predicate, side) = match (predicate, side) {
            (Slt, Side::Number(1)) => (Sle, Side::Number(0)),
            (Sge, Side::Number(1)) => (Sgt, Side::Number(0)),
            (Sgt, Side::Number(-1)) => (Sge, Side::Number(0)),
            (Sle, Side::Number(-1)) => (Slt, Side::Number(0)),
            _ => (predicate, side),
        };
        let right = Self::side_register(selector, side)?;
        let opcode = [BEQ, BNE, BLTU, BGEU, BLTU, BGEU, BLT, BGE, BLT, BGE][predicate as usize];
        Ok((opcode, if matches!(predicate, Ugt | Ule | Sgt | Sle) { [right, left] } else { [left, right] }))
    }

    /// A branch that is taken if `condition` holds.
    pub(super) fn test(&self, selector: &mut Selector<'_, '_>, condition: Value) -> Result<Test> {
        let (condition, is_negated) = selector.without_negations(condition);
        let (opcode, registers) = match selector.function.op(condition) {
            Op::Compare(predicate) if selector.retests(condition) => {
                self.compare_test(selector, predicate, selector.function.unpack(condition))?
            }
            Op::FCompare(predicate) if selector.absorbs(condition) && selector.usages[condition].count == 1 => {
                let (register, is_inverted) = floats::compare(selector, condition, predicate)?;
                (if is_inverted { BEQ } else { BNE }, [register, ZERO_REGISTER])
            }
            _ => (BNE, [selector.extended(condition, false)?, ZERO_REGISTER]),
        };
        Ok((if is_negated { self.inverse(Instruction::new(opcode)).opcode } else { opcode }, registers))
    }

    /// A register that holds 0 or 1, and whether it says the opposite of the comparison.
    fn compare(
        &self,
        selector: &mut Selector<'_, '_>,
        predicate: Predicate,
        operands: [Value; 2],
    ) -> Result<(Virtual, bool)> {
        use Predicate::*;
        let (predicate, left, side) = self.sides(selector, predicate, operands)?;
        let (less, less_immediate) = if predicate.is_signed() { (SLT, SLTI) } else { (SLTU, SLTIU) };
        let mut with =
            |opcode, number: i64, source| selector.compute(Instruction::new(opcode).plus(number as i32), &[source]);
        let difference = match (predicate, side) {
            (Eq | Ne, Side::Number(0)) => left,
            (Eq | Ne, Side::Number(number)) if fits(number.wrapping_neg(), 12) => with(ADDI, -number, left)?,
            (Eq | Ne, _) => Self::side_register(selector, side)
                .and_then(|right| selector.compute(Instruction::new(XOR), &[left, right]))?,
            (Slt | Ult | Sge | Uge, Side::Number(number)) if fits(number, 12) => {
                return Ok((with(less_immediate, number, left)?, matches!(predicate, Sge | Uge)));
            }
            (Sle | Ule | Sgt | Ugt, Side::Number(number @ (..-1 | 1..2047))) if fits(number, 12) => {
                return Ok((with(less_immediate, number + 1, left)?, matches!(predicate, Sgt | Ugt)));
            }
            _ => {
                let right = Self::side_register(selector, side)?;
                let sources = if matches!(predicate, Ugt | Ule | Sgt | Sle) { [right, left] } else { [left, right] };
                return Ok((
                    selector.compute(Instruction::new(less), &sources)?,
                    matches!(predicate, Uge | Ule | Sge | Sle),
                ));
            }
        };
        let result = if predicate == Eq {
            selector.compute(Instruction::new(SLTIU).plus(1), &[difference])?
        } else {
            selector.compute(Instruction::new(SLTU), &[ZERO_REGISTER, difference])?
        };
        Ok((result, false))
    }

    pub(super) fn condition(&self, selector: &mut Selector<'_, '_>, value: Value) -> Result {
        let (mut result, is_inverted) = match selector.function.op(value) {
            Op::FCompare(predicate) => floats::compare(selector, value, predicate)?,
            Op::Compare(predicate) => self.compare(selector, predicate, selector.function.unpack(value))?,
            _ => return Err(selector.unselectable(value)),
        };
        if is_inverted {
            result = selector.compute(Instruction::new(XORI).plus(1), &[result])?;
        }
        selector.define(value, result, Span::of(1, false))
    }

    /// Keeps `kept` if the test is taken, and otherwise gives `other`: a branch round a copy.
    fn choose(
        &self,
        selector: &mut Selector<'_, '_>,
        ty: Type,
        (opcode, [left, right]): Test,
        kept: Virtual,
        other: Virtual,
    ) -> Result<Virtual> {
        let (result, kept) = (selector.fresh_for(ty)?, selector.real(kept)?);
        let [kept, other, left, right] = [kept, other, left, right].map(|register| selector.using(register));
        let instruction = Instruction::new(SELECT).with(opcode.0).plus(ty.bytes() as i32);
        selector
            .emit(instruction, Traits::empty(), &[selector.operand(Role::TiedDef, result), kept, other, left, right])
            .map(|()| result)
    }

    pub(super) fn choice(&self, selector: &mut Selector<'_, '_>, value: Value) -> Result {
        let ([condition, first, second], ty) = (selector.function.unpack(value), selector.function.ty(value));
        let mut test = self.test(selector, condition)?;
        // What is overwritten should be the one that nothing else needs.
        let is_spent = |arm: Value| selector.usages[arm].count == 1 && !selector.function.op(arm).is_floating();
        let turns = !is_spent(first) && (is_spent(second) || selector.number(first) == Some(0));
        if turns {
            test.0 = self.inverse(Instruction::new(test.0)).opcode;
        }
        let ([first, second], span) = selector.arms(value, [first, second])?;
        let result = if turns {
            self.choose(selector, ty, test, second, first)?
        } else {
            self.choose(selector, ty, test, first, second)?
        };
        selector.define(value, result, span)
    }

    pub(super) fn extreme(&self, selector: &mut Selector<'_, '_>, value: Value, predicate: Predicate) -> Result {
        let [left, right] = selector.ordered(value);
        let [left, right] = if selector.usages[right].count == 1 && selector.number(right).is_none() {
            [right, left]
        } else {
            [left, right]
        };
        let signed = selector.compared_as(predicate, left, right).unwrap_or(true);
        let (first, second) = (selector.extended(left, signed)?, selector.extended(right, signed)?);
        let sources =
            if matches!(predicate, Predicate::Slt | Predicate::Ult) { [first, second] } else { [second, first] };
        let test = (if predicate.is_signed() { BLT } else { BLTU }, sources);
        let result = self.choose(selector, selector.function.ty(value), test, first, second)?;
        selector.define(
            value,
            result,
            selector.extended_span(left, signed).either(selector.extended_span(right, signed)),
        )
    }
}
