//! Single precision for speed, on parts with `mul`. Very large and very small operands go to the compact routines.

use super::{Format, Operation};
use crate::facts::Goal;
use crate::target::avr::runtime::code::{Code, TEMP, ZERO};

const FORMAT: Format = Format::Single;

pub(super) fn add(code: &mut Code) {
    code.text(include_str!("add.s"), &[18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 30, 31], 220);
    code.depend_on(FORMAT.routine(Operation::Add, Goal::Size, code.device));
}

pub(super) fn multiply(code: &mut Code) {
    code.text(include_str!("multiply.s"), &[19, 20, 21, 22, 23, 24, 25, 26, 27, 30], 105);
    code.depend_on(FORMAT.routine(Operation::Multiply, Goal::Size, code.device));
}

const DIVISOR: [u8; 3] = [18, 19, 20];
/// Zero, while r1 is not.
const CLEAR: u8 = 21;
/// 2³⁸ over the divisor's mantissa, too small by up to 23 parts in 65,536 and never too large.
const RECIPROCAL: [u8; 2] = [26, 27];
/// A byte of the quotient above a byte of its fraction.
const ESTIMATE: [u8; 2] = [30, 31];
/// An estimate is too small by less than 32, so with a fraction below this its digit is right.
const DOUBTFUL: u8 = 0xe0;

/// Long division with a byte a digit, each guessed by multiplying with a reciprocal.
///
/// The leading one needs no guess, so three digits give the fraction and the bit that rounds it. A quotient of normal
/// numbers is never a tie.
pub(super) fn divide(code: &mut Code) {
    let (unusual, [fraction, digit]) = (code.label(), ESTIMATE);
    for top in [25, 21] {
        code.copy(&[26], &[top]);
        code.unary("lsl", 26);
        code.immediate("subi", 26, 66);
        code.test("cpi", 26, 124);
        code.branch("brsh", unusual);
    }
    // The difference of the packed numbers has the quotient's sign and exponent, and borrows if the mantissa is smaller.
    code.copy(&[26], &[24]);
    code.binary("eor", 26, 20);
    code.subtract(FORMAT.packed(0), FORMAT.packed(1));
    code.immediate("subi", 24, 0x80);
    code.immediate("sbci", 25, 0xc0);
    code.test("bst", 24, 7);
    code.immediate("ori", 20, 0x80);
    code.binary("eor", 26, 24);
    let smaller = code.ahead("brpl");
    code.immediate("andi", 24, 0x7f);
    let ready = code.ahead("rjmp");
    code.place(unusual);
    FORMAT.jump(code, Operation::Divide);
    code.place(smaller);
    code.ripple(("lsl", "rol"), FORMAT.mantissa(0));
    code.add(FORMAT.mantissa(0), &DIVISOR);
    code.place(ready);
    reciprocal(code);

    let mut remainder = [22, 23, 24];
    for _ in 0..2 {
        estimate(code, remainder);
        remainder = take_off_digit(code, remainder);
        code.test("cpi", fraction, DOUBTFUL);
        let certain = code.ahead("brlo");
        // The remainder is within an eighth of the divisor, so the sign of their difference needs no fourth byte.
        code.compare(&remainder, &DIVISOR);
        code.branch("brmi", certain);
        code.subtract(&remainder, &DIVISOR);
        code.unary("inc", digit);
        code.place(certain);
        code.push(&[digit]);
    }
    estimate(code, remainder);
    code.test("cpi", fraction, DOUBTFUL);
    // An odd digit rounds to the same as the next.
    code.test("sbrs", digit, 0);
    let doubtful = code.ahead("brsh");
    let certain = code.here();
    code.unary("clr", ZERO);
    code.copy(&[22], &[digit]);
    code.pop(&[24, 23]);
    code.ripple(("lsr", "ror"), &[24, 23, 22]);
    code.immediate("bld", 24, 7);
    FORMAT.mantissa(0).iter().for_each(|&byte| code.binary("adc", byte, ZERO));
    code.plain("ret");

    code.place(doubtful);
    remainder = take_off_digit(code, remainder);
    code.compare(&remainder, &DIVISOR);
    code.branch("brmi", certain);
    code.unary("inc", digit);
    code.branch("rjmp", certain);
}

/// A parabola gives six bits, and a step of Newton's doubles them.
fn reciprocal(code: &mut Code) {
    let ([low, high], guess) = (ESTIMATE, RECIPROCAL[0]);
    code.unary("clr", CLEAR);
    code.copy(&[low], &DIVISOR[2..]);
    code.unary("lsl", low);
    code.immediate("ldi", guess, 82);
    for coefficient in [205, 252] {
        code.read("mul", low, guess);
        code.immediate("ldi", guess, coefficient);
        code.binary("sub", guess, ZERO);
    }
    // Two minus the divisor times the guess, rounded down.
    code.read("mul", DIVISOR[2], guess);
    code.copy(&ESTIMATE, &[TEMP, ZERO]);
    code.read("mul", DIVISOR[1], guess);
    code.unary("inc", ZERO);
    code.add(&ESTIMATE, &[ZERO, CLEAR]);
    code.ripple(("com", "com"), &ESTIMATE);

    code.read("mul", low, guess);
    code.copy(&[low], &[ZERO]);
    code.read("mul", high, guess);
    code.copy(&RECIPROCAL, &[TEMP, ZERO]);
    code.add(&RECIPROCAL, &[low, CLEAR]);
    code.ripple(("lsl", "rol"), &RECIPROCAL);
}

fn estimate(code: &mut Code, [_, middle, top]: [u8; 3]) {
    code.read("mul", top, RECIPROCAL[1]);
    code.copy(&ESTIMATE, &[TEMP, ZERO]);
    for (left, right) in [(top, RECIPROCAL[0]), (middle, RECIPROCAL[1])] {
        code.read("mul", left, right);
        code.add(&ESTIMATE, &[ZERO, CLEAR]);
    }
    code.ripple(("lsl", "rol"), &ESTIMATE);
}

/// The low three bytes of 256 times the remainder, less the digit times the divisor. The registers change roles.
fn take_off_digit(code: &mut Code, [low, middle, top]: [u8; 3]) -> [u8; 3] {
    let next = [top, low, middle];
    code.unary("clr", top);
    for index in (0..3).rev() {
        code.read("mul", ESTIMATE[1], DIVISOR[index]);
        code.subtract(&next[index..], &[TEMP, ZERO, CLEAR]);
    }
    next
}
