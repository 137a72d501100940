//! Integer operations in terms of simpler ones.
//!
//! Products and quotients that are too wide for the library become loops whose bodies grow linearly
//! with the width.

use super::Target;
use super::library::{mode, routine_width};
use crate::facts::Goal;
use crate::ir::{Expansion, Function, Op, Overflow, Predicate, Type, Value};
use crate::{Result, error};

/// A product of more parts than this is a loop.
const MOST_FACTOR_PARTS: u32 = 4;

pub(super) fn expand<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &mut Target<'_, 'a>,
    op: Op,
    ty: Type,
    operands: &[Value],
) -> Result<Value> {
    use Op::*;
    let (left, right) = (operands[0], operands[1.min(operands.len() - 1)]);
    let bits = code.bits(left);
    match op {
        Add | Sub => code.binary(Xor, left, right),
        // Selection gives a condition one value for all of its uses.
        Freeze if code.function.op(left) == Undefined => code.constant(ty, 0),
        Freeze => Ok(left),
        Mul if bits == 1 => code.binary(And, left, right),
        Compare(Predicate::Ne) if bits == 1 => code.binary(Xor, left, right),
        Shl | LShr | AShr if target.is_round(ty) => code.function.undefined(ty),
        Shl | LShr | AShr | Compare(_) => widened(code, op, ty, target.round_width(bits), left, right),
        UMin | UMax | SMin | SMax => {
            let predicate = match op {
                UMin => Predicate::Ult,
                UMax => Predicate::Ugt,
                SMin => Predicate::Slt,
                _ => Predicate::Sgt,
            };
            let wins = code.compare(predicate, left, right)?;
            code.select(wins, left, right)
        }
        Abs if target.facts.barrel_shifter && !target.facts.conditional_move => {
            let sign = code.sign_mask(left)?;
            let flipped = code.binary(Xor, left, sign)?;
            code.binary(Sub, flipped, sign)
        }
        Abs => {
            let negative = code.is_negative(left)?;
            code.negate_if(negative, left)
        }
        UAddSat | USubSat | SAddSat | SSubSat => saturating(code, op, left, right),
        Overflows(kind) => overflows(code, target, kind, left, right),
        FunnelLeft | FunnelRight => funnel(code, target, op, [left, right, operands[2]]),
        UMulHigh | SMulHigh => upper_product(code, target, op == SMulHigh, left, right),
        Mul | UDiv | SDiv | URem | SRem => match target.wider_selected(op, bits) {
            Some(wider) => widened(code, op, ty, wider, left, right),
            None if bits > target.rules.library.widest_bits && op == Mul => multiply_in_loop(code, target, left, right),
            None if bits > target.rules.library.widest_bits => divide_in_loop(code, target, op, left, right),
            None if bits < routine_width(bits.max(target.facts.register_bits)) => {
                widened(code, op, ty, routine_width(bits.max(target.facts.register_bits)), left, right)
            }
            None => {
                let stem = match op {
                    Mul => "mul",
                    UDiv => "udiv",
                    SDiv => "div",
                    URem => "umod",
                    _ => "mod",
                };
                target.compute(code, format_args!("__{stem}{}3", mode(ty)), ty, operands)
            }
        },
        _ => Err(error!(code.function.arena(), Internal, "no expansion for {op:?}")),
    }
}

/// The same operation at a greater width.
fn widened(code: &mut Expansion<'_, '_>, op: Op, ty: Type, bits: u32, left: Value, right: Value) -> Result<Value> {
    let signed = matches!(op, Op::SDiv | Op::SRem) || matches!(op, Op::Compare(predicate) if predicate.is_signed());
    let (left, right) = (code.resize(left, bits, signed || op == Op::AShr)?, code.resize(right, bits, signed)?);
    let result = code.emit(op, if let Op::Compare(_) = op { ty } else { Type::int(bits) }, &[left, right])?;
    code.resize(result, ty.bits(), false)
}

fn saturating(code: &mut Expansion<'_, '_>, op: Op, left: Value, right: Value) -> Result<Value> {
    let (ty, adds) = (code.ty(left), matches!(op, Op::UAddSat | Op::SAddSat));
    let wrapped = code.binary(if adds { Op::Add } else { Op::Sub }, left, right)?;
    let kind = match op {
        Op::UAddSat => Overflow::UAdd,
        Op::USubSat => Overflow::USub,
        Op::SAddSat => Overflow::SAdd,
        _ => Overflow::SSub,
    };
    let overflowed = code.emit(Op::Overflows(kind), Type::BOOL, &[left, right])?;
    if let Op::UAddSat | Op::USubSat = op {
        let limit = code.constant(ty, -i64::from(adds))?;
        return code.select(overflowed, limit, wrapped);
    }
    let [result] = code.when(overflowed, [wrapped], |code| {
        let (sign, least) = (code.sign_mask(wrapped)?, code.bit(ty, ty.bits() - 1)?);
        Ok([code.binary(Op::Xor, sign, least)?])
    })?;
    Ok(result)
}

fn overflows(
    code: &mut Expansion<'_, '_>,
    target: &Target<'_, '_>,
    kind: Overflow,
    left: Value,
    right: Value,
) -> Result<Value> {
    let (ty, bits) = (code.ty(left), code.bits(left));
    let double = target.round_width(2 * bits);
    match kind {
        Overflow::UAdd => {
            let sum = code.binary(Op::Add, left, right)?;
            code.compare(Predicate::Ult, sum, left)
        }
        Overflow::USub => code.compare(Predicate::Ult, left, right),
        Overflow::SAdd | Overflow::SSub => {
            // Without overflow, the sign of `right` says on which side of `left` the result lies.
            let adds = kind == Overflow::SAdd;
            let result = code.binary(if adds { Op::Add } else { Op::Sub }, left, right)?;
            let moved = code.compare(if adds { Predicate::Slt } else { Predicate::Sgt }, result, left)?;
            let negative = code.is_negative(right)?;
            code.binary(Op::Xor, moved, negative)
        }
        Overflow::UMul if code.function.as_constant(right).is_some_and(|factor| factor != 0) => {
            let most = code.constant(ty, -1)?;
            let limit = code.binary(Op::UDiv, most, right)?;
            code.compare(Predicate::Ugt, left, limit)
        }
        Overflow::UMul | Overflow::SMul if double <= target.facts.widest_bits() => {
            let signed = kind == Overflow::SMul;
            let (left, right) = (code.resize(left, double, signed)?, code.resize(right, double, signed)?);
            let product = code.binary(Op::Mul, left, right)?;
            let low = code.resize(product, bits, false)?;
            let kept = code.resize(low, double, signed)?;
            code.compare(Predicate::Ne, kept, product)
        }
        Overflow::UMul => {
            let high = code.binary(Op::UMulHigh, left, right)?;
            code.compare_with(Predicate::Ne, high, 0)
        }
        Overflow::SMul => {
            let (low, high) = (code.binary(Op::Mul, left, right)?, code.binary(Op::SMulHigh, left, right)?);
            let sign = code.sign_mask(low)?;
            code.compare(Predicate::Ne, high, sign)
        }
    }
}

fn funnel(code: &mut Expansion<'_, '_>, target: &Target<'_, '_>, op: Op, operands: [Value; 3]) -> Result<Value> {
    let [high, low, amount] = operands;
    let (ty, bits) = (code.ty(high), code.bits(high));
    let (main, forward, other, back) =
        if op == Op::FunnelLeft { (high, Op::Shl, low, Op::LShr) } else { (low, Op::LShr, high, Op::Shl) };
    if bits == 1 {
        return Ok(main);
    }
    let amount =
        if bits.is_power_of_two() { code.with(Op::And, amount, bits - 1) } else { code.with(Op::URem, amount, bits) }?;
    let constant = code.function.words(amount).map(|words| words[0]).or(code.function.as_constant(amount));
    let brought = match constant {
        Some(0) => return Ok(main),
        Some(_) if target.selects(op, ty) => return code.emit(op, ty, &[high, low, amount]),
        Some(amount) => code.with(back, other, bits - amount as u32)?,
        None if high == low && bits.is_power_of_two() => {
            let opposite = code.negate(operands[2])?;
            let rest = code.with(Op::And, opposite, bits - 1)?;
            code.binary(back, other, rest)?
        }
        None => shift_by_rest(code, back, other, amount)?,
    };
    let moved = code.binary(forward, main, amount)?;
    code.binary(Op::Or, moved, brought)
}

/// Shifts by the width less `amount`, in two steps since that may be the whole width.
pub(super) fn shift_by_rest(code: &mut Expansion<'_, '_>, op: Op, value: Value, amount: Value) -> Result<Value> {
    let bits = code.bits(value);
    let most = code.constant(code.ty(value), (bits - 1).into())?;
    let rest =
        if bits.is_power_of_two() { code.binary(Op::Xor, amount, most) } else { code.binary(Op::Sub, most, amount) }?;
    let once = code.with(op, value, 1)?;
    code.binary(op, once, rest)
}

fn upper_product(
    code: &mut Expansion<'_, '_>,
    target: &Target<'_, '_>,
    signed: bool,
    left: Value,
    right: Value,
) -> Result<Value> {
    let (ty, bits) = (code.ty(left), code.bits(left));
    let double = target.round_width(2 * bits);
    if double <= target.facts.widest_bits() || !signed && !target.is_legal(ty) {
        let (left, right) = (code.resize(left, double, signed)?, code.resize(right, double, signed)?);
        let product = code.binary(Op::Mul, left, right)?;
        return code.extract(product, bits, bits);
    }
    if signed {
        let mut high = code.binary(Op::UMulHigh, left, right)?;
        for (factor, other) in [(left, right), (right, left)] {
            let sign = code.sign_mask(factor)?;
            let excess = code.binary(Op::And, sign, other)?;
            high = code.binary(Op::Sub, high, excess)?;
        }
        return Ok(high);
    }
    // No wider type is legal, so the factors are taken in halves, whose products fit.
    let (half, mask) = (bits / 2, code.low_mask(ty, bits / 2)?);
    let halves = |code: &mut Expansion<'_, '_>, whole| -> Result<_> {
        Ok((code.binary(Op::And, whole, mask)?, code.with(Op::LShr, whole, half)?))
    };
    let multiply_add = |code: &mut Expansion<'_, '_>, left, right, addend| {
        let product = code.binary(Op::Mul, left, right)?;
        code.binary(Op::Add, product, addend)
    };
    let ((left_low, left_high), (right_low, right_high)) = (halves(code, left)?, halves(code, right)?);
    let lowest = code.binary(Op::Mul, left_low, right_low)?;
    let carried = code.with(Op::LShr, lowest, half)?;
    let middle = multiply_add(code, left_high, right_low, carried)?;
    let (middle_low, middle_high) = halves(code, middle)?;
    let middle = multiply_add(code, left_low, right_high, middle_low)?;
    let carried = code.with(Op::LShr, middle, half)?;
    let high = multiply_add(code, left_high, right_high, middle_high)?;
    code.binary(Op::Add, high, carried)
}

/// Whether a product of an illegal type is left to be worked out from the products of its parts.
pub(super) fn multiplies_by_parts(target: &Target<'_, '_>, function: &Function<'_>, product: Value) -> bool {
    let (bits, widest) = (function.ty(product).bits(), target.facts.widest_bits());
    let is_one_part = |factor| match (function.op(factor), function.words(factor)) {
        (Op::ZExt, _) => function.ty(function.operand(factor, 0)).bits() <= widest,
        (_, words) => words.is_some_and(|words| words[1..].iter().all(|&word| word == 0)),
    };
    if bits > widest && bits <= target.rules.library.widest_bits {
        return target.selects(Op::Mul, Type::int(widest));
    }
    bits <= MOST_FACTOR_PARTS * widest || function.operands(product).any(is_one_part)
}

/// Adds up the products of `left` and each part of `right`, until no part of that is left.
fn multiply_in_loop(code: &mut Expansion<'_, '_>, target: &Target<'_, '_>, left: Value, right: Value) -> Result<Value> {
    let (ty, step) = (code.ty(left), target.facts.widest_bits());
    let zero = code.constant(ty, 0)?;
    let [product, ..] = code.repeat(
        [zero, left, right],
        |code, [sum, left, right]| {
            let part = code.resize(right, step, false)?;
            let part = code.resize(part, ty.bits(), false)?;
            let row = code.binary(Op::Mul, left, part)?;
            let (sum, right) = (code.binary(Op::Add, sum, row)?, code.with(Op::LShr, right, step)?);
            Ok((code.compare_with(Predicate::Ne, right, 0)?, [sum, left, right]))
        },
        |code, [sum, left, right]| Ok([sum, code.with(Op::Shl, left, step)?, right]),
    )?;
    Ok(product)
}

fn divide_in_loop(
    code: &mut Expansion<'_, '_>,
    target: &Target<'_, '_>,
    op: Op,
    left: Value,
    right: Value,
) -> Result<Value> {
    let (ty, bits) = (code.ty(left), code.bits(left));
    if let Op::SDiv | Op::SRem = op {
        let (dividend, divisor) = (code.unary(Op::Abs, left)?, code.unary(Op::Abs, right)?);
        let magnitude = code.binary(if op == Op::SDiv { Op::UDiv } else { Op::URem }, dividend, divisor)?;
        let signs = if op == Op::SDiv { code.binary(Op::Xor, left, right)? } else { left };
        let negative = code.is_negative(signs)?;
        return code.negate_if(negative, magnitude);
    }
    if !target.is_round(ty) {
        return widened(code, op, ty, target.round_width(bits), left, right);
    }
    let counter = Type::int((bits.ilog2() + 1).next_multiple_of(target.facts.register_bits));
    let mut start = [left, code.constant(counter, bits.into())?];
    if target.goal == Goal::Speed {
        // Leading zero bytes of the dividend take one round each, not eight.
        start = code.repeat(
            start,
            |code, [dividend, count]| {
                let top = code.extract(dividend, bits - 8, 8)?;
                let (empty, more) =
                    (code.compare_with(Predicate::Eq, top, 0)?, code.compare_with(Predicate::Ne, count, 8)?);
                Ok((code.binary(Op::And, empty, more)?, [dividend, count]))
            },
            |code, [dividend, count]| Ok([code.with(Op::Shl, dividend, 8)?, code.with(Op::Sub, count, 8)?]),
        )?;
    }
    // The dividend moves up into the remainder, and the quotient follows it in from below.
    let zero = code.constant(ty, 0)?;
    let [quotient, remainder, _] = code.repeat(
        [start[0], zero, start[1]],
        |code, [dividend, remainder, count]| {
            let one = code.constant(ty, 1)?;
            let remainder = code.emit(Op::FunnelLeft, ty, &[remainder, dividend, one])?;
            let dividend = code.with(Op::Shl, dividend, 1)?;
            let fits = code.compare(Predicate::Uge, remainder, right)?;
            let [dividend, remainder] = code.when(fits, [dividend, remainder], |code| {
                Ok([code.binary(Op::Or, dividend, one)?, code.binary(Op::Sub, remainder, right)?])
            })?;
            let count = code.with(Op::Sub, count, 1)?;
            Ok((code.compare_with(Predicate::Ne, count, 0)?, [dividend, remainder, count]))
        },
        |_, variables| Ok(variables),
    )?;
    Ok(if op == Op::UDiv { quotient } else { remainder })
}
