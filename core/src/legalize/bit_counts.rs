//! Counting and reversing bits, one register at a time or, for size, one bit at a time.

use super::Target;
use crate::Result;
use crate::ir::{Expansion, Op, Predicate, Type, Value};

pub(super) fn expand(code: &mut Expansion<'_, '_>, target: &Target<'_, '_>, op: Op, value: Value) -> Result<Value> {
    let (ty, register) = (code.ty(value), target.facts.register_bits);
    let wider = target.wider_selected(op, ty.bits());
    let result = if let Some(wider) = wider.or((!target.is_round(ty)).then(|| target.round_width(ty.bits()))) {
        widened(code, op, value, wider)?
    } else if op == Op::SwapBytes {
        let piece = if target.is_legal(ty) { 8 } else { target.facts.widest_bits() };
        reverse_pieces(code, op, value, piece)?
    } else if target.prefers_loops() && (ty.bits() > 8 || op != Op::ReverseBits) {
        in_loop(code, op, value)?
    } else if ty.bits() > register {
        match op {
            Op::ReverseBits => reverse_pieces(code, op, value, register)?,
            Op::CountOnes => count_pieces(code, value, register)?,
            _ => zeros_of_pieces(code, op, value, register)?,
        }
    } else {
        match op {
            Op::ReverseBits => reverse_register(code, value)?,
            Op::CountOnes => count_register(code, target, value)?,
            Op::TrailingZeros if target.selects(Op::ReverseBits, ty) && target.selects(Op::LeadingZeros, ty) => {
                let reversed = code.unary(Op::ReverseBits, value)?;
                code.unary(Op::LeadingZeros, reversed)?
            }
            _ => zeros_of_register(code, op, value)?,
        }
    };
    code.resize(result, ty.bits(), false)
}

fn widened(code: &mut Expansion<'_, '_>, op: Op, value: Value, wider: u32) -> Result<Value> {
    let bits = code.bits(value);
    let mut wide = code.resize(value, wider, false)?;
    if op == Op::TrailingZeros {
        let stop = code.bit(Type::int(wider), bits)?;
        wide = code.binary(Op::Or, wide, stop)?;
    }
    let result = code.unary(op, wide)?;
    match op {
        Op::LeadingZeros => code.with(Op::Sub, result, wider - bits),
        Op::SwapBytes | Op::ReverseBits => code.with(Op::LShr, result, wider - bits),
        _ => Ok(result),
    }
}

/// A type that holds counts up to `bits`, and is no narrower than `least`.
fn counter(bits: u32, least: u32) -> Type {
    Type::int(least.max(if bits < 256 { 8 } else { 16 }))
}

fn in_loop(code: &mut Expansion<'_, '_>, op: Op, value: Value) -> Result<Value> {
    let (ty, bits) = (code.ty(value), code.bits(value));
    let count = code.constant(counter(bits, 8), if op == Op::CountOnes { 0 } else { bits.into() })?;
    if op == Op::ReverseBits {
        let one = code.constant(ty, 1)?;
        let step = |code: &mut Expansion<'_, '_>, [reversed, rest, count]: [Value; 3]| {
            let odd = code.has_bits(rest, 1)?;
            let reversed = code.binary(Op::Shl, reversed, one)?;
            let [reversed] = code.when(odd, [reversed], |code| Ok([code.binary(Op::Or, reversed, one)?]))?;
            let (rest, count) = (code.binary(Op::LShr, rest, one)?, code.with(Op::Sub, count, 1)?);
            Ok((code.compare_with(Predicate::Ne, count, 0)?, [reversed, rest, count]))
        };
        return Ok(code.repeat([value, value, count], step, |_, variables| Ok(variables))?[0]);
    }
    let [_, count] = code.repeat(
        [value, count],
        |code, variables| Ok((code.compare_with(Predicate::Ne, variables[0], 0)?, variables)),
        |code, [rest, mut count]| {
            if op == Op::CountOnes {
                let odd = code.has_bits(rest, 1)?;
                [count] = code.when(odd, [count], |code| Ok([code.with(Op::Add, count, 1)?]))?;
            } else {
                count = code.with(Op::Sub, count, 1)?;
            }
            Ok([code.with(if op == Op::TrailingZeros { Op::Shl } else { Op::LShr }, rest, 1)?, count])
        },
    )?;
    Ok(count)
}

fn reverse_pieces(code: &mut Expansion<'_, '_>, op: Op, value: Value, piece_bits: u32) -> Result<Value> {
    let (ty, bits) = (code.ty(value), code.bits(value));
    let mut result = code.constant(ty, 0)?;
    for start in (0..bits).step_by(piece_bits as usize) {
        let mut piece = code.extract(value, start, piece_bits)?;
        if op == Op::ReverseBits || piece_bits > 8 {
            piece = code.unary(op, piece)?;
        }
        result = code.insert(result, piece, bits - piece_bits - start)?;
    }
    Ok(result)
}

/// The low half of each field of `2 * width` bits.
fn low_halves(width: u32) -> i64 {
    (u64::MAX / ((1 << width) + 1)) as i64
}

fn reverse_register(code: &mut Expansion<'_, '_>, mut value: Value) -> Result<Value> {
    let ty = code.ty(value);
    if ty.bits() > 8 {
        value = code.unary(Op::SwapBytes, value)?;
    }
    for width in [4, 2, 1] {
        value = if 2 * width == ty.bits() {
            let half = code.constant(ty, width.into())?;
            code.emit(Op::FunnelLeft, ty, &[value, value, half])?
        } else {
            let (low, high) = (code.with(Op::And, value, low_halves(width))?, code.with(Op::LShr, value, width)?);
            let (up, down) = (code.with(Op::Shl, low, width)?, code.with(Op::And, high, low_halves(width))?);
            code.binary(Op::Or, up, down)?
        };
    }
    Ok(value)
}

fn count_pieces(code: &mut Expansion<'_, '_>, value: Value, piece_bits: u32) -> Result<Value> {
    let ty = counter(code.bits(value), piece_bits);
    let mut total = code.constant(ty, 0)?;
    for start in (0..code.bits(value)).step_by(piece_bits as usize) {
        let piece = code.extract(value, start, piece_bits)?;
        let count = code.unary(Op::CountOnes, piece)?;
        let count = code.resize(count, ty.bits(), false)?;
        total = code.binary(Op::Add, total, count)?;
    }
    Ok(total)
}

/// Sums neighbouring fields, of twice the width at each step.
fn count_register(code: &mut Expansion<'_, '_>, target: &Target<'_, '_>, value: Value) -> Result<Value> {
    let bits = code.bits(value);
    let upper = |code: &mut Expansion<'_, '_>, fields, width: u32| {
        let shifted = code.with(Op::LShr, fields, width)?;
        code.with(Op::And, shifted, low_halves(width))
    };
    let add_shifted = |code: &mut Expansion<'_, '_>, fields, width: u32| {
        let shifted = code.with(Op::LShr, fields, width)?;
        code.binary(Op::Add, fields, shifted)
    };
    let odd = upper(code, value, 1)?;
    let pairs = code.binary(Op::Sub, value, odd)?;
    let (low, high) = (code.with(Op::And, pairs, low_halves(2))?, upper(code, pairs, 2)?);
    let nibbles = code.binary(Op::Add, low, high)?;
    let bytes = add_shifted(code, nibbles, 4)?;
    let mut sum = code.with(Op::And, bytes, low_halves(4))?;
    if bits > 16 && target.facts.multiplier {
        let spread = code.with(Op::Mul, sum, (u64::MAX / 255) as i64)?;
        return code.with(Op::LShr, spread, bits - 8);
    }
    for width in [8, 16, 32].into_iter().filter(|&width| width < bits) {
        sum = add_shifted(code, sum, width)?;
    }
    code.with(Op::And, sum, 0xff)
}

/// Finds the first piece that is not zero, or the last, and counts in that one.
fn zeros_of_pieces(code: &mut Expansion<'_, '_>, op: Op, value: Value, piece_bits: u32) -> Result<Value> {
    let bits = code.bits(value);
    let ty = counter(bits, piece_bits);
    let piece_after = |code: &mut Expansion<'_, '_>, skipped: u32| -> Result<_> {
        let start = if op == Op::TrailingZeros { skipped } else { bits - piece_bits - skipped };
        Ok([code.extract(value, start, piece_bits)?, code.constant(ty, skipped.into())?])
    };
    let mut found = piece_after(code, 0)?;
    for skipped in (piece_bits..bits).step_by(piece_bits as usize) {
        let empty = code.compare_with(Predicate::Eq, found[0], 0)?;
        found = code.when(empty, found, |code| piece_after(code, skipped))?;
    }
    let within = code.unary(op, found[0])?;
    let within = code.resize(within, ty.bits(), false)?;
    code.binary(Op::Add, found[1], within)
}

/// A binary search that moves the first set bit to the end that is counted from.
fn zeros_of_register(code: &mut Expansion<'_, '_>, op: Op, mut value: Value) -> Result<Value> {
    let (ty, bits) = (code.ty(value), code.bits(value));
    let (towards, away) = if op == Op::LeadingZeros { (Op::Shl, Op::LShr) } else { (Op::LShr, Op::Shl) };
    let is_clear = |code: &mut Expansion<'_, '_>, value, width: u32| {
        if bits > 8 {
            let end = code.with(away, value, bits - width)?;
            code.compare_with(Predicate::Eq, end, 0)
        } else if op == Op::LeadingZeros {
            code.compare_with(Predicate::Ult, value, 1 << (bits - width))
        } else {
            let end = code.with(Op::And, value, (1 << width) - 1)?;
            code.compare_with(Predicate::Eq, end, 0)
        }
    };
    let mut count = code.constant(ty, 0)?;
    for width in (1..bits.ilog2()).rev().map(|power| 1 << power) {
        let clear = is_clear(code, value, width)?;
        [value, count] = code.when(clear, [value, count], |code| {
            Ok([code.with(towards, value, width)?, code.with(Op::Add, count, width)?])
        })?;
    }
    let clear = is_clear(code, value, 1)?;
    let [count] = code.when(clear, [count], |code| {
        let (count, zero) = (code.with(Op::Add, count, 1)?, code.compare_with(Predicate::Eq, value, 0)?);
        code.when(zero, [count], |code| Ok([code.with(Op::Add, count, 1)?]))
    })?;
    Ok(count)
}
