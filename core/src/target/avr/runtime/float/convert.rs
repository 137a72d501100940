//! Conversions between floats and integers, between the two formats, and to whole numbers.

use super::arithmetic::unpack_ordinary;
use super::packing::{stick, stick_carry};
use super::{EXPONENT, Format, GUARD, Operation, raise_exponent};
use crate::target::avr::runtime::code::{Code, ZERO};
use crate::target::avr::runtime::shift::Shifter;
use crate::target::avr::runtime::{Registers, Shift};

/// A fraction above this, as a guard byte, makes `integral` round away from zero. At 0x80 a tie goes to even.
const THRESHOLD: u8 = 30;

fn load_exponent(code: &mut Code, exponent: i16) {
    EXPONENT.into_iter().zip(exponent.to_le_bytes()).for_each(|(register, byte)| code.immediate("ldi", register, byte));
}

fn negate_if_t(code: &mut Code, value: &[u8]) {
    let positive = code.ahead("brtc");
    code.negate(value);
    code.place(positive);
}

pub(super) fn round(code: &mut Code, format: Format, operation: Operation) {
    let threshold = match operation {
        Operation::Round => 0x7f,
        Operation::RoundEven => 0x80,
        _ => 0xff,
    };
    code.immediate("ldi", THRESHOLD, threshold);
    if matches!(operation, Operation::Floor | Operation::Ceiling) {
        code.test(if operation == Operation::Floor { "sbrc" } else { "sbrs" }, 25, 7);
        code.unary("clr", THRESHOLD);
    }
    format.jump(code, Operation::Integral);
}

/// Shifts the fraction out into the guard byte, rounds by it, and packs the integer that is left.
pub(super) fn integral(code: &mut Code, format: Format) {
    let (mantissa, whole) = (format.mantissa(0), format.bias() + i16::from(format.mantissa_bits()) - 1);
    unpack_ordinary(code, format, format);
    raise_exponent(code, -whole);
    let large = code.ahead("brpl");
    format.call(code, Operation::Lower);
    code.test("cpi", THRESHOLD, 0x80);
    code.test("sbrc", mantissa[0], 0);
    let odd_tie = code.ahead("breq");
    let decide = code.here();
    code.read("cp", THRESHOLD, GUARD);
    mantissa.iter().for_each(|&byte| code.binary("adc", byte, ZERO));
    code.unary("clr", GUARD);
    code.place(large);
    raise_exponent(code, whole);
    format.jump(code, Operation::Pack);
    code.place(odd_tie);
    code.unary("dec", THRESHOLD);
    code.branch("rjmp", decide);
}

/// Most integers fit the mantissa, and those need no rounding.
pub(super) fn single_from_int(code: &mut Code) {
    let format = Format::Single;
    let (value, mantissa) = (format.packed(0), format.mantissa(0));
    format.entry(code, Operation::FromUnsigned);
    code.plain("clt");
    code.read("cpse", ZERO, ZERO);
    format.entry(code, Operation::FromInt);
    code.test("bst", 25, 7);
    negate_if_t(code, value);
    code.read("and", 25, 25);
    let narrow = code.ahead("breq");
    hand_to_pack(code, format, value, 31);

    code.place(narrow);
    code.immediate("ldi", 25, 127 + 23);
    code.read("and", 24, 24);
    let found = code.ahead("brne");
    for kept in [2, 1] {
        code.immediate("subi", 25, 8);
        code.binary("or", 24, 23);
        code.copy(&[23], &mantissa[..kept - 1]);
        code.immediate("ldi", mantissa[2 - kept], 0);
        code.branch("brne", found);
    }
    code.unary("clr", 25);
    code.plain("ret");
    code.place(found);
    let normal = code.ahead("brmi");
    let bits = code.here();
    code.unary("dec", 25);
    code.ripple(("lsl", "rol"), mantissa);
    code.branch("brpl", bits);
    code.place(normal);
    code.unary("lsl", 24);
    code.ripple(("lsr", "ror"), &[25, 24]);
    code.immediate("bld", 25, 7);
    code.plain("ret");
}

/// Packs the integer that fills the first operand's registers, whose top bit is worth two to the `weight`.
fn hand_to_pack(code: &mut Code, format: Format, value: &[u8], weight: i16) {
    code.copy(&[GUARD], value);
    code.copy(value, &value[1..]);
    load_exponent(code, format.bias() + weight);
    format.jump(code, Operation::Pack);
}

pub(super) fn from_integer(code: &mut Code, format: Format, operation: Operation) {
    let long = Registers::leading(8).numbers();
    let (low, high) = long.split_at(4);
    let value = if matches!(operation, Operation::FromInt | Operation::FromUnsigned) { high } else { long };
    if matches!(operation, Operation::FromInt | Operation::FromLong) {
        code.test("bst", 25, 7);
        negate_if_t(code, value);
    } else {
        code.plain("clt");
    }
    if format == Format::Double {
        code.clear(&long[..long.len() - value.len()]);
        return hand_to_pack(code, format, long, 8 * value.len() as i16 - 1);
    }
    // Whatever is lost on the way into the low half stays eight places below the last bit that a single keeps.
    let weight = 27;
    code.immediate("ldi", weight, 127 + 31);
    let test = code.ahead("rjmp");
    let top = code.here();
    code.ripple(("lsr", "ror"), long.iter().rev());
    stick_carry(code, low[0]);
    code.unary("inc", weight);
    code.place(test);
    code.compare(high, &[ZERO; 4]);
    code.branch("brne", top);
    code.copy(&[GUARD, 22, 23, 24, EXPONENT[0]], &[18, 19, 20, 21, weight]);
    code.unary("clr", EXPONENT[1]);
    format.jump(code, Operation::Pack);
}

pub(super) fn single_to_int(code: &mut Code) {
    let (value, mantissa, count) = (Format::Single.packed(0), Format::Single.mantissa(0), 26);
    code.test("bst", 25, 7);
    code.ripple(("lsl", "rol"), &[24, 25]);
    code.plain("sec");
    code.unary("ror", 24);
    code.copy(&[count], &[25]);
    code.unary("clr", 25);
    code.immediate("subi", count, 127 + 23);
    let left = code.ahead("brsh");
    code.test("cpi", count, -24i8 as u8);
    let test = code.ahead("brsh");
    code.immediate("ldi", count, -24i8 as u8);
    let bytes = code.here();
    code.copy(mantissa, &value[1..]);
    code.immediate("subi", count, -8i8 as u8);
    let sign = code.ahead("breq");
    code.place(test);
    code.test("cpi", count, -7i8 as u8);
    code.branch("brlo", bytes);
    let bits = code.here();
    code.ripple(("lsr", "ror"), mantissa.iter().rev());
    code.unary("inc", count);
    code.branch("brne", bits);
    let sign = code.place(sign);
    negate_if_t(code, value);
    code.plain("ret");

    let left = code.place(left);
    code.branch("breq", sign);
    code.ripple(("lsl", "rol"), value);
    code.unary("dec", count);
    code.branch("rjmp", left);
}

/// Puts the mantissa at the top of eight bytes and shifts it down. Below one, all of it goes.
pub(super) fn to_long(code: &mut Code, format: Format) {
    let (long, mantissa, count) = (Registers::leading(8).numbers(), format.mantissa(0), 26);
    let (below, top) = long.split_at(long.len() - mantissa.len());
    code.test("bst", 25, 7);
    format.call(code, Operation::Unpack);
    raise_exponent(code, -format.bias());
    code.immediate("ldi", count, 64);
    code.compare(&EXPONENT, &[count, ZERO]);
    let out_of_range = code.ahead("brsh");
    code.binary("sbc", count, EXPONENT[0]);
    code.place(out_of_range);
    code.copy(top, mantissa);
    code.clear(below);
    let shift = code.ahead("rcall");
    negate_if_t(code, long);
    code.plain("ret");
    code.place(shift);
    Shifter { kind: Shift::Right, value: long, amount: count }.looped(code);
}

/// Both formats keep the top of an unpacked mantissa in the same registers.
pub(super) fn from_other(code: &mut Code, format: Format) {
    let source = if format == Format::Single { Format::Double } else { Format::Single };
    let low = &Format::Double.mantissa(0)[..4];
    unpack_ordinary(code, source, format);
    raise_exponent(code, format.bias() - source.bias());
    if format == Format::Single {
        code.copy(&[GUARD], &low[3..]);
        stick(code, GUARD, &low[..3]);
    } else {
        code.clear(low);
    }
    format.jump(code, Operation::Pack);
}
