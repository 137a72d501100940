//! Taking floats apart and putting them together.
//!
//! Shifted left by three bits, a double looks like a long single with three more exponent bits above it. That is all the
//! difference between the two formats, and it stays in this file.

use super::{CLASS, CLASS_INFINITE, EXPONENT, Format, GUARD, Operation, SECOND_CLASS, raise_exponent};
use crate::target::avr::runtime::code::{Code, TEMP, ZERO};

const X: [u8; 2] = [26, 27];
const Z: [u8; 2] = [30, 31];

/// `split` unpacks both operands and puts the sign of their product in T. `unpack` does the first alone and leaves T. Both
/// normalise subnormals, and give a zero a mantissa and exponent of 0. `swap` exchanges the operands, through X.
pub(super) fn split(code: &mut Code, format: Format, wanted: Operation) {
    let unpack = code.label();
    format.entry(code, Operation::Swap);
    let swap = code.here();
    exchange(code, format);
    code.plain("ret");

    let second = |code: &mut Code| {
        code.branch("rcall", swap);
        code.branch("rcall", unpack);
        code.copy(&Z, &X);
        code.branch("rcall", swap);
    };
    let unusual = (format == Format::Single).then(|| {
        let unusual = code.here();
        second(code);
        code.branch("rjmp", unpack);
        unusual
    });
    format.entry(code, Operation::Split);
    code.copy(&[TEMP], &[format.top(0)]);
    code.binary("eor", TEMP, format.top(1));
    code.test("bst", TEMP, 7);
    if let Some(unusual) = unusual {
        code.copy(&Z, &[20, 21]);
        code.ripple(("lsl", "rol"), &Z);
        code.branch("breq", unusual);
        code.test("cpi", 31, 0xff);
        code.branch("breq", unusual);
        code.copy(&[21], &[31]);
        code.immediate("ori", 20, 0x80);
        code.clear(&[SECOND_CLASS, 31]);
    } else {
        second(code);
    }
    if wanted == Operation::Unpack {
        code.forget_clobbers();
    }
    format.entry(code, Operation::Unpack);
    code.place(unpack);
    unpack_first(code, format);
}

pub(super) fn exchange(code: &mut Code, format: Format) {
    for (first, second) in format.packed(0).chunks(2).zip(format.packed(1).chunks(2)) {
        code.copy(&X, first);
        code.copy(first, second);
        code.copy(second, &X);
    }
}

fn unpack_first(code: &mut Code, format: Format) {
    let mantissa = format.mantissa(0);
    let [low, high] = EXPONENT;
    code.unary("clr", high);
    if format == Format::Single {
        code.unary("clr", CLASS);
        code.ripple(("lsl", "rol"), &[24, low]);
    } else {
        code.immediate("ldi", CLASS, 3);
        let top = code.here();
        code.ripple(("lsl", "rol"), mantissa.iter().chain(&EXPONENT));
        code.repeat(CLASS, top);
        code.ripple(("lsl", "rol"), &[24, low, high]);
        code.immediate("andi", high, 7);
        code.compare(&EXPONENT, &[ZERO; 2]);
    }
    let tiny = code.ahead("breq");
    code.test("cpi", low, 0xff);
    if format == Format::Double {
        code.immediate("ldi", CLASS, 7);
        code.read("cpc", high, CLASS);
        code.immediate("ldi", CLASS, 0);
    }
    let huge = code.ahead("breq");
    // The compare left the carry set, which is the leading one.
    code.unary("ror", 24);
    code.plain("ret");

    code.place(tiny);
    code.unary("lsr", 24);
    code.compare(mantissa, &[ZERO; 7]);
    let next_class = code.ahead("breq");
    code.unary("inc", low);
    normalise_by_bits(code, mantissa);
    code.plain("ret");

    code.place(huge);
    code.immediate("ldi", CLASS, CLASS_INFINITE);
    code.compare(mantissa, &[ZERO; 7]);
    let done = code.ahead("breq");
    code.place(next_class);
    code.unary("inc", CLASS);
    code.place(done);
    code.plain("ret");
}

/// Shifts `value` left, at least once, until its top bit is set, and lowers the exponent to match.
pub(super) fn normalise_by_bits<'r>(code: &mut Code, value: impl IntoIterator<Item = &'r u8>) {
    let top = code.here();
    raise_exponent(code, -1);
    code.ripple(("lsl", "rol"), value);
    code.branch("brpl", top);
}

/// Sets the guard byte's lowest bit if the carry is set.
pub(super) fn stick_carry(code: &mut Code, guard: u8) {
    let clear = code.ahead("brcc");
    code.immediate("ori", guard, 1);
    code.place(clear);
}

/// Sets the lowest bit of `guard` unless all of `lost` is zero.
pub(super) fn stick(code: &mut Code, guard: u8, lost: &[u8]) {
    code.compare(&[ZERO; 8], lost);
    stick_carry(code, guard);
}

/// Shifts `value` and the guard byte right by minus `count`, which ends as zero.
pub(super) fn shift_right(code: &mut Code, value: &[u8], count: u8) {
    let bytes = code.here();
    code.test("cpi", count, -7i8 as u8);
    let bits = code.ahead("brge");
    code.read("cp", ZERO, GUARD);
    code.copy(&[GUARD], value);
    stick_carry(code, GUARD);
    code.copy(value, &value[1..]);
    code.unary("clr", value[value.len() - 1]);
    code.immediate("subi", count, -8i8 as u8);
    code.branch("rjmp", bytes);

    code.place(bits);
    code.read("and", count, count);
    let done = code.ahead("breq");
    let top = code.here();
    code.ripple(("lsr", "ror"), value.iter().rev().chain(&[GUARD]));
    stick_carry(code, GUARD);
    code.unary("inc", count);
    code.branch("brne", top);
    code.place(done);
}

/// `pack` normalises, rounds and packs the first operand, whatever its exponent and mantissa. `special` gives the value of
/// a class instead. `lower` shifts the mantissa right until a negative exponent is zero.
pub(super) fn pack(code: &mut Code, format: Format) {
    let (mantissa, [low, high]) = (format.mantissa(0), EXPONENT);
    let double = format == Format::Double;
    let zero = code.label();

    format.entry(code, Operation::Lower);
    let lower = code.here();
    let all_out = (format.mantissa_bits() + 8).wrapping_neg();
    code.test("cpi", low, all_out);
    code.immediate("sbci", high, 0xff);
    let near = code.ahead("brge");
    code.immediate("ldi", low, all_out);
    code.place(near);
    code.unary("clr", high);
    shift_right(code, mantissa, low);
    code.plain("ret");

    format.entry(code, Operation::Special);
    code.test("cpi", CLASS, CLASS_INFINITE);
    code.branch("brlo", zero);
    code.immediate("ldi", 24, if double { 0xf8 } else { 0xc0 });
    let nan = code.ahead("brne");
    let infinity = code.here();
    code.immediate("ldi", 24, if double { 0xf0 } else { 0x80 });
    code.place(nan);
    code.immediate("ldi", 25, 0x7f);
    let fill = code.ahead("rjmp");
    let zero = code.place(zero);
    code.clear(&[24, 25]);
    code.place(fill);
    code.clear(&mantissa[..mantissa.len() - 1]);
    code.immediate("bld", 25, 7);
    code.plain("ret");

    let empty_top = code.here();
    code.compare(mantissa.iter().take(mantissa.len() - 1).chain(&[GUARD]), &[ZERO; 7]);
    code.branch("breq", zero);
    code.copy(&mantissa[1..], mantissa);
    code.copy(mantissa, &[GUARD]);
    code.unary("clr", GUARD);
    raise_exponent(code, -8);

    format.entry(code, Operation::Pack);
    code.read("and", 24, 24);
    let normal = code.ahead("brmi");
    code.branch("breq", empty_top);
    normalise_by_bits(code, [GUARD].iter().chain(mantissa));
    code.place(normal);
    // The leading one is added back to the exponent below, unless the number has turned out subnormal.
    raise_exponent(code, -1);
    code.test("sbrc", high, 7);
    code.branch("rcall", lower);
    code.test("cpi", low, 0xfe);
    if double {
        code.immediate("ldi", 30, 7);
    }
    code.read("cpc", high, if double { 30 } else { ZERO });
    code.branch("brsh", infinity);
    let exponent = &EXPONENT[..if double { 2 } else { 1 }];
    code.unary("lsl", 24);
    exponent.iter().for_each(|&byte| code.binary("adc", byte, ZERO));
    code.ripple(("lsr", "ror"), exponent.iter().rev().chain(&[24]));
    if double {
        code.immediate("ldi", 30, 3);
        let top = code.here();
        code.ripple(("lsr", "ror"), EXPONENT.iter().rev().chain(mantissa.iter().rev()).chain(&[GUARD]));
        stick_carry(code, GUARD);
        code.repeat(30, top);
    }
    code.immediate("bld", 25, 7);
    // A carry out of the fraction goes into the exponent, which is right even when that makes an infinity.
    code.test("sbrc", mantissa[0], 0);
    code.immediate("ori", GUARD, 1);
    code.test("cpi", GUARD, 0x81);
    format.packed(0).iter().for_each(|&byte| code.immediate("sbci", byte, 0xff));
    code.plain("ret");
}
