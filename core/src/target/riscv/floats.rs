//! Selects the operations of the F and D extensions.

use super::table::*;
use crate::Result;
use crate::ir::{FloatPredicate, Math, Op, Type, Value};
use crate::machine::Virtual;
use crate::target::word::select::{Selector, Span, ZERO as ZERO_REGISTER};
use crate::target::word::{Instruction, Opcode};

fn precise(opcode: Opcode, ty: Type) -> Instruction {
    Instruction::new(opcode).with(if ty.bits() == 64 { DOUBLE } else { 0 })
}

fn integer_mode(bits: u32, signed: bool) -> u8 {
    (if bits == 64 { LONG } else { 0 }) | if signed { 0 } else { UNSIGNED }
}

/// A register that holds 0 or 1, and whether it says the opposite of the comparison `value`.
pub fn compare(selector: &mut Selector<'_, '_>, value: Value, predicate: FloatPredicate) -> Result<(Virtual, bool)> {
    let [left, right] = selector.function.unpack(value);
    let (ty, a, b) = (selector.function.ty(left), selector.register(left)?, selector.register(right)?);
    let is_inverted = predicate.contains(FloatPredicate::UNORDERED);
    let outcomes = if is_inverted { !predicate } else { predicate };
    let mut test = |opcode, first, second| selector.compute(precise(opcode, ty), &[first, second]);
    let order = if outcomes.contains(FloatPredicate::EQUAL) { FLE } else { FLT };
    let (first, second, join) =
        match (outcomes.contains(FloatPredicate::LESS), outcomes.contains(FloatPredicate::GREATER), order) {
            (false, false, FLT) => return Ok((ZERO_REGISTER, is_inverted)),
            (false, false, _) => return Ok((test(FEQ, a, b)?, is_inverted)),
            (true, false, _) => return Ok((test(order, a, b)?, is_inverted)),
            (false, true, _) => return Ok((test(order, b, a)?, is_inverted)),
            (true, true, FLT) => (test(FLT, a, b)?, test(FLT, b, a)?, OR),
            (true, true, _) if a == b || selector.function.as_constant(right) == Some(0) => {
                return Ok((selector.compute(precise(FEQ, ty), &[a, a])?, is_inverted));
            }
            (true, true, _) => {
                let mut is_number = |float| selector.compute(precise(FEQ, ty), &[float, float]);
                (is_number(a)?, is_number(b)?, AND)
            }
        };
    Ok((selector.compute(Instruction::new(join), &[first, second])?, is_inverted))
}

pub fn select(selector: &mut Selector<'_, '_>, value: Value) -> Result {
    let function = selector.function;
    let (op, ty, first) = (function.op(value), function.ty(value), function.operand(value, 0));
    let (opcode, operands): (_, &[usize]) = match op {
        Op::FAdd => (FADD, &[0, 1]),
        Op::FSub => (FSUB, &[0, 1]),
        Op::FMul => (FMUL, &[0, 1]),
        Op::FDiv => (FDIV, &[0, 1]),
        Op::FNeg => (FSGNJN, &[0, 0]),
        Op::FAbs => (FSGNJX, &[0, 0]),
        Op::CopySign => (FSGNJ, &[0, 1]),
        Op::Math(Math::Sqrt) => (FSQRT, &[0]),
        Op::Math(Math::MinNum | Math::MinimumNum) => (FMIN, &[0, 1]),
        Op::Math(Math::MaxNum | Math::MaximumNum) => (FMAX, &[0, 1]),
        Op::FConvert => (if ty.bits() == 64 { FCVT_D_S } else { FCVT_S_D }, &[0]),
        Op::Math(Math::Fma) => {
            let (sources, [negates_product, negates_addend]) = selector.fused(value)?;
            let opcode = [[FMADD, FMSUB], [FNMSUB, FNMADD]][usize::from(negates_product)][usize::from(negates_addend)];
            let result = selector.compute_float(precise(opcode, ty), &sources)?;
            return selector.define(value, result, Span::FULL);
        }
        Op::FloatToInt { signed, .. } => {
            let (source, convert) = (selector.register(first)?, precise(FCVT_TO_INTEGER, function.ty(first)));
            let result = selector.compute(convert.with(integer_mode(ty.bits(), signed)), &[source])?;
            return selector.define(value, result, Span::of(ty.bits(), true));
        }
        Op::IntToFloat { signed } => {
            let (source, convert) = (selector.source(first)?, precise(FCVT_FROM_INTEGER, ty));
            let result = selector.compute_float(convert.with(integer_mode(selector.bits(first), signed)), &[source])?;
            return selector.define(value, result, Span::FULL);
        }
        Op::FClass(mask) => {
            // LLVM counts the two kinds of NaN first, and the instruction counts them last.
            let (source, mask) = (selector.register(first)?, i32::from(mask >> 2 & 0xff | (mask & 3) << 8));
            let class = selector.compute(precise(FCLASS, function.ty(first)), &[source])?;
            let chosen = selector.compute(Instruction::new(ANDI).plus(mask), &[class])?;
            let result = selector.compute(Instruction::new(SLTU), &[ZERO_REGISTER, chosen])?;
            return selector.define(value, result, Span::of(1, false));
        }
        _ => return Err(selector.unselectable(value)),
    };
    let mut sources = [Virtual::NONE; 2];
    for (source, &index) in sources.iter_mut().zip(operands) {
        *source = selector.register(function.operand(value, index))?;
    }
    let result = selector.compute_float(precise(opcode, ty), &sources[..operands.len()])?;
    selector.define(value, result, Span::FULL)
}
