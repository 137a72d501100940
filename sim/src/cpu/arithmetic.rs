//! The results and flags of the arithmetic instructions. Each function updates `sreg` and returns the result.

use whittle_core::target::avr::isa::flag::{C, H, N, S, V, Z};

const LOGIC: u8 = S | V | N | Z;
const SHIFT: u8 = LOGIC | C;
const SUM: u8 = SHIFT | H;

/// S, V, N, Z and C, indexed by a result with its carry in bit 8 and its overflow in bit 9.
static FLAGS: [u8; 1024] = {
    let mut table = [0; 1024];
    let mut index = 0;
    while index < table.len() {
        let (negative, carry, overflow) = ((index >> 7) as u8 & 1, (index >> 8) as u8 & 1, (index >> 9) as u8);
        let zero = (index as u8 == 0) as u8;
        table[index] = (carry * C) | (zero * Z) | (negative * N) | (overflow * V) | ((negative ^ overflow) * S);
        index += 1;
    }
    table
};

/// `overflow` is in bit 7, where the sign bits that decide it are.
#[inline(always)]
fn flags(result_and_carry: u32, overflow: u32) -> u8 {
    FLAGS[(result_and_carry & 0x1ff | (overflow & 0x80) << 2) as usize]
}

#[inline(always)]
fn half_carry(left: u32, right: u32, result: u32) -> u8 {
    ((left ^ right ^ result) << 1) as u8 & H
}

#[inline(always)]
pub fn add(sreg: &mut u8, left: u8, right: u8, carry: u8) -> u8 {
    let (left, right) = (u32::from(left), u32::from(right));
    let sum = left + right + u32::from(carry);
    *sreg = *sreg & !SUM | flags(sum, (left ^ sum) & (right ^ sum)) | half_carry(left, right, sum);
    sum as u8
}

#[inline(always)]
pub fn subtract(sreg: &mut u8, left: u8, right: u8, borrow: u8) -> u8 {
    let (left, right) = (u32::from(left), u32::from(right));
    let difference = left.wrapping_sub(right + u32::from(borrow));
    let overflow = (left ^ right) & (left ^ difference);
    *sreg = *sreg & !SUM | flags(difference, overflow) | half_carry(left, right, difference);
    difference as u8
}

/// A later byte of a wide subtraction: it takes the borrow, and can only clear Z.
#[inline(always)]
pub fn continue_subtraction(sreg: &mut u8, left: u8, right: u8) -> u8 {
    let before = *sreg;
    let difference = subtract(sreg, left, right, before & C);
    *sreg &= before | !Z;
    difference
}

/// A result that leaves the carries alone.
#[inline(always)]
pub fn logic(sreg: &mut u8, result: u8, overflow: bool) -> u8 {
    *sreg = *sreg & !LOGIC | flags(result.into(), u32::from(overflow) << 7);
    result
}

/// Shifts right, with `top` (0 or 0x80) coming in.
#[inline(always)]
pub fn shift_right(sreg: &mut u8, value: u8, top: u8) -> u8 {
    let result = value >> 1 | top;
    *sreg = *sreg & !SHIFT | flags(u32::from(result) | u32::from(value) << 8, u32::from(top ^ value << 7));
    result
}

/// Adds a small signed constant to a pair.
#[inline(always)]
pub fn add_to_word(sreg: &mut u8, value: u16, addend: i32) -> u16 {
    let sum = (i32::from(value) + addend) as u32;
    let overflow = (u32::from(value) ^ sum) & (addend as u32 ^ sum);
    let low_is_nonzero = u32::from(sum as u8 != 0);
    *sreg = *sreg & !SHIFT | flags(sum >> 8 | low_is_nonzero, overflow >> 8);
    sum as u16
}

/// `shift` is 1 for the fractional multiplies.
#[inline(always)]
pub fn multiply(sreg: &mut u8, left: i32, right: i32, shift: u32) -> u16 {
    let product = (left * right) as u16;
    let result = product << shift;
    *sreg = *sreg & !(Z | C) | (product >> 15) as u8 | if result == 0 { Z } else { 0 };
    result
}
