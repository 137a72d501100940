//! Which numbers fit in which instructions, and how to make the others.

use super::table::*;
use crate::ir::truncate;
use crate::machine::Register;
use crate::target::word::{Instruction, Sequence};

/// Whether an add or a subtract can hold `number`.
pub fn is_addend(number: u64) -> bool {
    number < 1 << 12 || number & !(0xfff << 12) == 0
}

fn repeat(element: u64, size: u32) -> u64 {
    element.wrapping_mul(u64::MAX / truncate(u64::MAX, size))
}

/// The encoding of a mask of `bits` bits: a rotated run of ones, repeated.
pub fn encode_mask(mask: u64, bits: u32) -> Option<i32> {
    let mask = repeat(truncate(mask, bits), bits);
    if mask == 0 || mask == u64::MAX {
        return None;
    }
    // Turn it so that a run starts at bit 0. The next run then starts one period later.
    let turn = (mask & !mask.rotate_left(1)).trailing_zeros();
    let turned = mask.rotate_right(turn);
    let ones = turned.trailing_ones();
    let size = ((turned >> ones).trailing_zeros() + ones).min(64);
    let rotation = (size - turn % size) % size;
    let length = (2 * size).wrapping_neg() & 63 | (ones - 1);
    (size.is_power_of_two() && mask.rotate_right(size) == mask)
        .then_some((u32::from(size == 64) << 12 | rotation << 6 | length) as i32)
}

pub fn decode_mask(encoded: i32) -> u64 {
    let (rotation, length) = (encoded as u32 >> 6 & 63, encoded as u32 & 63);
    let size = if encoded >> 12 != 0 { 64 } else { 1 << (!length & 63).max(1).ilog2() };
    repeat(truncate(u64::MAX, length % size + 1), size).rotate_right(rotation)
}

/// The eight-bit encoding of a float with the given bits.
pub fn encode_float(bits: u64, is_double: bool) -> Option<i32> {
    let (width, exponent) = if is_double { (64, 11) } else { (32, 8) };
    let dropped = width - exponent - 5;
    let repeated = truncate(bits >> (dropped + 6), exponent - 2);
    let is_near_one = repeated == 1 << (exponent - 3) || repeated == (1 << (exponent - 3)) - 1;
    (truncate(bits, dropped) == 0 && is_near_one).then_some((bits >> (width - 1) << 7 | bits >> dropped & 0x7f) as i32)
}

pub fn decode_float(encoded: i32) -> f32 {
    let exponent = if encoded & 0x40 != 0 { 0x3e00_0000 } else { 0x4000_0000 };
    f32::from_bits((encoded as u32 & 0x80) << 24 | exponent | (encoded as u32 & 0x3f) << 19)
}

/// Up to four instructions that put `number` in `to`.
pub fn constant(to: Register, number: u64) -> Sequence {
    let (bits, mode) = if number >> 32 == 0 { (32, 0) } else { (64, WIDE) };
    let quarter = |number: u64, index: u32| (number >> (16 * index)) as u16;
    let differing = |start: u64| (0..bits / 16).filter(move |&index| quarter(start, index) != quarter(number, index));
    let moving = |opcode, index: u32, value: u16| {
        Instruction::new(opcode).on([to]).with(mode).plus((index << 16) as i32 | i32::from(value))
    };

    let inverted = differing(u64::MAX).count() < differing(0).count();
    let filler = if inverted { u64::MAX } else { 0 };
    let lowest = differing(filler).next().unwrap_or(0);
    let mut first = moving(if inverted { MOVN } else { MOVZ }, lowest, quarter(number ^ filler, lowest));
    let mut start = filler ^ (number ^ filler) & 0xffff << (16 * lowest);
    if differing(start).next().is_some() {
        // A mask may match more quarters: the number itself, or one with a quarter or a half exchanged.
        let patched = (0..4).flat_map(|index| {
            [0, u64::MAX, number.rotate_left(32)].map(|other| number ^ (number ^ other) & 0xffff << (16 * index))
        });
        for mask in [number, repeat(number & 0xffff_ffff, 32), repeat(number >> 32, 32)].into_iter().chain(patched) {
            if let Some(encoded) =
                encode_mask(mask, bits).filter(|_| differing(mask).count() < differing(start).count())
            {
                (first, start) = (Instruction::new(ORR_MASK).on([to, ZR]).with(mode).plus(encoded), mask);
            }
        }
    }
    [first].into_iter().chain(differing(start).map(|index| moving(MOVK, index, quarter(number, index)))).collect()
}
