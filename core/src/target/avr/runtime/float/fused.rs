//! The fused multiply-add, which rounds once.
//!
//! The exact product has twice a mantissa's bytes, and with one more below it fills the registers. So the addend waits on
//! the stack at the same width, and is aligned there. This is rare enough to be built for size alone.

use super::arithmetic::{add_exponents, multiply_by_bits};
use super::packing::{normalise_by_bits, stick, stick_carry};
use super::{CLASS, CLASS_ZERO, EXPONENT, Format, GUARD, Operation, SECOND_CLASS, raise_exponent};
use crate::target::avr::runtime::code::{Code, TEMP, ZERO};
use crate::target::avr::runtime::frame::read_stack_pointer;

/// Free bits above both terms: one for a carry and one for the sign of a difference.
const HEADROOM: u8 = 2;

pub(super) fn multiply_add(code: &mut Code, format: Format) {
    let (first, low, high) = (format.mantissa(0), format.mantissa(1), format.mantissa(2));
    let (addend_sign, product_exponent) = (format.top(2), format.second_exponent());
    let wide: heapless::Vec<u8, 15> = [GUARD].iter().chain(low).chain(high).copied().collect();

    // A product that is zero, infinite or a NaN is exact, so a plain sum will do.
    format.call(code, Operation::Split);
    code.binary("or", CLASS, SECOND_CLASS);
    let ordinary = code.ahead("breq");
    format.call(code, Operation::Special);
    code.copy(format.packed(1), format.packed(2));
    format.jump(code, Operation::Add);

    code.place(ordinary);
    add_exponents(code, format);
    code.copy(&product_exponent, &EXPONENT);
    code.push(high);
    multiply_by_bits(code, format, high);
    code.copy(low, first);
    code.pop(first);
    code.copy(&[format.top(0)], &[addend_sign]);
    format.call(code, Operation::Unpack);
    code.test("cpi", CLASS, CLASS_ZERO);
    let not_zero = code.ahead("brne");
    code.copy(&EXPONENT, &product_exponent);
    code.place(not_zero);
    code.test("sbrs", CLASS, 1);
    let finite = code.ahead("rjmp");
    code.test("bst", addend_sign, 7);
    format.jump(code, Operation::Special);

    code.place(finite);
    code.unary("clr", GUARD);
    first.iter().rev().chain(&[ZERO; 8][..=low.len()]).for_each(|&byte| code.push(&[byte]));
    align(code, &wide, product_exponent);

    // With opposite signs, take the product from the addend, and mend the sign if that was the wrong way round.
    let (negate, sum) = (code.label(), code.label());
    code.immediate("bld", TEMP, 7);
    code.binary("eor", TEMP, addend_sign);
    code.branch("brpl", sum);
    code.branch("rcall", negate);
    code.place(sum);
    for (index, &byte) in wide.iter().enumerate() {
        code.pop(&[TEMP]);
        code.binary(if index == 0 { "add" } else { "adc" }, byte, TEMP);
    }
    let positive = code.ahead("brpl");
    code.branch("rcall", negate);
    code.unary("com", addend_sign);
    code.place(positive);

    code.plain("clt");
    code.compare(&wide, &[ZERO; 15]);
    let zero = code.ahead("breq");
    code.test("bst", addend_sign, 7);
    normalise_by_bits(code, &wide);
    code.place(zero);
    code.copy(&[24], &low[low.len() - 1..]);
    stick(code, 24, &wide[..low.len()]);
    code.copy(&[GUARD], &[24]);
    code.copy(first, high);
    format.jump(code, Operation::Pack);

    code.place(negate);
    code.ripple(("com", "com"), &wide);
    wide.iter().for_each(|&byte| code.binary("adc", byte, ZERO));
    code.plain("ret");
}

/// Shifts the product and the stacked addend right until they share the larger exponent, raised by the headroom.
fn align(code: &mut Code, product: &[u8], product_exponent: [u8; 2]) {
    let (product_count, addend_count, byte) = (22, 23, 24);
    let distance = [product_count, addend_count];
    // Past this, nothing but the sticky bit is left.
    let limit = 8 * product.len() as u8;
    code.copy(&distance, &EXPONENT);
    code.subtract(&distance, &product_exponent);
    code.copy(&[byte], &distance[1..]);
    code.if_set(byte, 7, |code| {
        code.copy(&EXPONENT, &product_exponent);
        code.negate(&distance);
    });
    code.test("cpi", distance[0], limit);
    code.read("cpc", distance[1], ZERO);
    let near = code.ahead("brlo");
    code.immediate("ldi", distance[0], limit);
    code.place(near);
    code.immediate("subi", product_count, HEADROOM.wrapping_neg());
    code.immediate("ldi", addend_count, HEADROOM);
    code.if_set(byte, 7, |code| {
        code.copy(&[addend_count], &[product_count]);
        code.immediate("ldi", product_count, HEADROOM);
    });
    raise_exponent(code, HEADROOM.into());

    let top = code.here();
    code.ripple(("lsr", "ror"), product.iter().rev());
    stick_carry(code, GUARD);
    code.repeat(product_count, top);

    let (next_bit, byte_count) = (code.here(), product_count);
    read_stack_pointer(code, 30);
    code.word("adiw", 30, product.len() as u8 + 1);
    code.immediate("ldi", byte_count, product.len() as u8);
    let next_byte = code.here();
    code.instruction(&[byte], format_args!("ld r{byte},-Z"));
    code.unary("ror", byte);
    code.instruction(&[], format_args!("st Z,r{byte}"));
    code.repeat(byte_count, next_byte);
    stick_carry(code, byte);
    code.instruction(&[], format_args!("st Z,r{byte}"));
    code.repeat(addend_count, next_bit);
}
