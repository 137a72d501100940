//! Float arithmetic that the target lacks: on the sign bit, through a wider format, or by a call.

use super::Target;
use super::library::mode;
use crate::ir::{Expansion, Float, FloatPredicate, Math, Op, Predicate, Type, Value};
use crate::{Result, error};

pub(super) const HALF: Type = Type::Float(Float::Half);
pub(super) const SINGLE: Type = Type::Float(Float::Single);

/// Where a format keeps its fields.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub bits: u32,
    pub fraction_bits: u32,
}

impl Encoding {
    pub fn of(ty: Type) -> Self {
        Self { bits: ty.bits(), fraction_bits: [10, 23, 52, 112][ty.bits().ilog2() as usize - 4] }
    }

    pub fn sign(self) -> u128 {
        1 << (self.bits - 1)
    }

    /// Also the mask of the exponent.
    pub fn infinity(self) -> u128 {
        self.sign() - (1 << self.fraction_bits)
    }

    pub fn bias(self) -> u32 {
        (self.infinity() >> (self.fraction_bits + 1)) as u32
    }

    /// The bits of two to the power of `exponent`, or of infinity if that is too large.
    pub fn power_of_two(self, exponent: u32) -> u128 {
        u128::from(self.bias() + exponent.min(self.bias() + 1)) << self.fraction_bits
    }
}

/// The bits of a float without its sign.
pub(super) fn magnitude(code: &mut Expansion<'_, '_>, float: Value) -> Result<Value> {
    let bits = code.as_int(float)?;
    let mask = code.low_mask(code.ty(bits), code.bits(bits) - 1)?;
    code.binary(Op::And, bits, mask)
}

pub(super) fn convert(code: &mut Expansion<'_, '_>, float: Value, ty: Type) -> Result<Value> {
    if code.ty(float) == ty { Ok(float) } else { code.emit(Op::FConvert, ty, &[float]) }
}

pub(super) fn expand<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &mut Target<'_, 'a>,
    op: Op,
    ty: Type,
    operands: &[Value],
) -> Result<Value> {
    let (left, right) = (operands[0], operands[1.min(operands.len() - 1)]);
    let stem = match op {
        Op::FNeg | Op::FAbs | Op::CopySign => return with_sign(code, op, left, right),
        Op::Math(Math::MulAdd) if target.selects(Op::Math(Math::Fma), ty) => {
            return code.emit(Op::Math(Math::Fma), ty, operands);
        }
        Op::Math(Math::MulAdd) => {
            let product = code.binary(Op::FMul, left, right)?;
            return code.binary(Op::FAdd, product, operands[2]);
        }
        Op::Math(kind @ (Math::LRound | Math::LRint)) => {
            let whole = code.unary(Op::Math(if kind == Math::LRound { Math::Round } else { Math::Rint }), left)?;
            let number = code.emit(Op::FloatToInt { signed: true, saturating: false }, ty, &[whole])?;
            return code.unary(Op::Freeze, number);
        }
        Op::Math(kind @ (Math::Minimum | Math::Maximum | Math::MinimumNum | Math::MaximumNum)) => {
            return extreme(code, kind, left, right);
        }
        _ if ty == HALF => {
            // Twice the precision rounds twice without harm; a fused product needs more.
            let wider = if op == Op::Math(Math::Fma) { Type::Float(Float::Double) } else { SINGLE };
            let mut widened = [left; 3];
            for (wide, &operand) in widened.iter_mut().zip(operands) {
                *wide = if code.ty(operand) == HALF { convert(code, operand, wider)? } else { operand };
            }
            let result = code.emit(op, wider, &widened[..operands.len()])?;
            return convert(code, result, ty);
        }
        Op::FAdd => "add",
        Op::FSub => "sub",
        Op::FMul => "mul",
        Op::FDiv => "div",
        Op::Math(Math::Powi) => {
            let exponent = as_c_int(code, target, right)?;
            return target.compute(code, format_args!("__powi{}2", mode(ty)), ty, &[left, exponent]);
        }
        Op::Math(Math::Ldexp) => {
            let exponent = as_c_int(code, target, right)?;
            return call_c(code, target, "ldexp", &[left, exponent]);
        }
        Op::Math(kind) => return call_c(code, target, c_name(kind), operands),
        Op::FRem => return call_c(code, target, "fmod", operands),
        _ => return Err(error!(code.function.arena(), Internal, "no expansion for {op:?}")),
    };
    target.compute(code, format_args!("__{stem}{}3", mode(ty)), ty, operands)
}

fn call_c<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &mut Target<'_, 'a>,
    stem: &str,
    operands: &[Value],
) -> Result<Value> {
    let ty = code.ty(operands[0]);
    let suffix = target.rules.library.math_suffixes[ty.bits().ilog2() as usize - 5];
    target.compute(code, format_args!("{stem}{suffix}"), ty, operands)
}

/// An exponent beyond the range of `int` acts as the nearest one within it.
fn as_c_int(code: &mut Expansion<'_, '_>, target: &Target<'_, '_>, mut exponent: Value) -> Result<Value> {
    let bits = target.rules.library.int.bits();
    if code.bits(exponent) > bits {
        exponent = code.with(Op::SMin, exponent, (1i64 << (bits - 1)) - 1)?;
        exponent = code.with(Op::SMax, exponent, -1i64 << (bits - 1))?;
    }
    code.resize(exponent, bits, true)
}

fn with_sign(code: &mut Expansion<'_, '_>, op: Op, float: Value, other: Value) -> Result<Value> {
    let ty = code.ty(float);
    let sign = code.bit(ty.as_int(), ty.bits() - 1)?;
    let bits = match op {
        Op::FNeg => {
            let bits = code.as_int(float)?;
            code.binary(Op::Xor, bits, sign)?
        }
        Op::FAbs => magnitude(code, float)?,
        _ => {
            let (size, other) = (magnitude(code, float)?, code.as_int(other)?);
            let sign = code.binary(Op::And, other, sign)?;
            code.binary(Op::Or, size, sign)?
        }
    };
    code.bitcast(bits, ty)
}

/// The least or greatest, with negative zero below positive zero.
fn extreme(code: &mut Expansion<'_, '_>, kind: Math, left: Value, right: Value) -> Result<Value> {
    let least = matches!(kind, Math::Minimum | Math::MinimumNum);
    let (left_bits, right_bits) = (code.as_int(left)?, code.as_int(right)?);
    // As integers, floats are in order unless both are negative, and then in reverse order.
    let ahead = code.compare(if least { Predicate::Slt } else { Predicate::Sgt }, left_bits, right_bits)?;
    let both = code.binary(Op::And, left_bits, right_bits)?;
    let reversed = code.is_negative(both)?;
    let left_wins = code.binary(Op::Xor, ahead, reversed)?;
    let mut result = code.select(left_wins, left, right)?;
    for (operand, other) in [(left, right), (right, left)] {
        let is_nan = code.emit(Op::FCompare(FloatPredicate::UNORDERED), Type::BOOL, &[operand, operand])?;
        result = code.select(is_nan, if let Math::Minimum | Math::Maximum = kind { operand } else { other }, result)?;
    }
    Ok(result)
}

fn c_name(kind: Math) -> &'static str {
    match kind {
        Math::Sqrt => "sqrt",
        Math::Fma | Math::MulAdd => "fma",
        Math::Floor => "floor",
        Math::Ceil => "ceil",
        Math::Trunc => "trunc",
        Math::Rint | Math::NearbyInt | Math::RoundEven | Math::LRint => "rint",
        Math::Round | Math::LRound => "round",
        Math::MinNum | Math::Minimum | Math::MinimumNum => "fmin",
        Math::MaxNum | Math::Maximum | Math::MaximumNum => "fmax",
        Math::Ldexp => "ldexp",
        Math::Pow | Math::Powi => "pow",
        Math::Exp => "exp",
        Math::Exp2 => "exp2",
        Math::Exp10 => "exp10",
        Math::Log => "log",
        Math::Log2 => "log2",
        Math::Log10 => "log10",
        Math::Sin => "sin",
        Math::Cos => "cos",
        Math::Tan => "tan",
        Math::Asin => "asin",
        Math::Acos => "acos",
        Math::Atan => "atan",
        Math::Atan2 => "atan2",
        Math::Sinh => "sinh",
        Math::Cosh => "cosh",
        Math::Tanh => "tanh",
    }
}
