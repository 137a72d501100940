//! Selects arithmetic on singles and doubles, and conversions.

use super::operands::width;
use super::table::*;
use crate::Result;
use crate::ir::{Math, Op, Type, Value};
use crate::machine::Virtual;
use crate::target::word::select::{Selector, Span};
use crate::target::word::{Instruction, Opcode};

fn precise(opcode: Opcode, ty: Type) -> Instruction {
    Instruction::new(opcode).with(if ty.bits() == 64 { DOUBLE } else { 0 })
}

/// The instruction that does `op` on its operands as they are.
pub fn opcode_for(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::FAdd => FADD,
        Op::FSub => FSUB,
        Op::FMul => FMUL,
        Op::FDiv => FDIV,
        Op::FNeg => FNEG,
        Op::FAbs => FABS,
        Op::Math(Math::Sqrt) => FSQRT,
        Op::Math(Math::Floor) => FRINTM,
        Op::Math(Math::Ceil) => FRINTP,
        Op::Math(Math::Trunc) => FRINTZ,
        Op::Math(Math::Rint) => FRINTX,
        Op::Math(Math::NearbyInt) => FRINTI,
        Op::Math(Math::Round) => FRINTA,
        Op::Math(Math::RoundEven) => FRINTN,
        Op::Math(Math::MinNum) => FMINNM,
        Op::Math(Math::MaxNum) => FMAXNM,
        Op::Math(Math::Minimum) => FMIN,
        Op::Math(Math::Maximum) => FMAX,
        _ => return None,
    })
}

pub fn select(selector: &mut Selector<'_, '_>, value: Value) -> Result<(Virtual, Span)> {
    let function = selector.function;
    let (op, ty, first) = (function.op(value), function.ty(value), function.operand(value, 0));
    let source = selector.register(first)?;
    let result = match op {
        Op::FloatToInt { signed, .. } => {
            let convert = precise(if signed { FCVTZS } else { FCVTZU }, function.ty(first)).with(width(ty.bits()));
            return Ok((selector.compute(convert, &[source])?, Span::of(ty.bits(), false)));
        }
        Op::IntToFloat { signed } => selector.compute_float(
            precise(if signed { SCVTF } else { UCVTF }, ty).with(width(selector.bits(first))),
            &[source],
        )?,
        Op::FConvert => selector
            .compute_float(Instruction::new(if ty.bits() == 64 { FCVT_WIDEN } else { FCVT_NARROW }), &[source])?,
        Op::Math(Math::Fma) => {
            let (sources, [negates_product, negates_addend]) = selector.fused(value)?;
            let opcode = [[FMADD, FNMSUB], [FMSUB, FNMADD]][usize::from(negates_product)][usize::from(negates_addend)];
            selector.compute_float(precise(opcode, ty), &sources)?
        }
        _ => {
            let (opcode, count) =
                (opcode_for(op).ok_or_else(|| selector.unselectable(value))?, function.operand_count(value));
            let sources = [source, selector.register(function.operand(value, count - 1))?];
            selector.compute_float(precise(opcode, ty), &sources[..count])?
        }
    };
    Ok((result, Span::FULL))
}
