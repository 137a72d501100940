//! Comparing floats, which leaves both operands as they were.
//!
//! Apart from NaNs, floats order as their bits do, and the other way round once either is negative.

use super::{Format, Operation};
use crate::facts::Goal;
use crate::target::avr::runtime::code::{Code, Label, ZERO};

/// The register that takes a comparison's result.
pub(super) const ANSWER: u8 = 26;

/// Goes to `label` if the operand is a NaN. Changes X.
fn if_nan(code: &mut Code, format: Format, index: u8, label: Label) {
    let (low, high) = format.packed(index).split_at(usize::from(format.bytes() - 2));
    code.copy(&[26, 27], high);
    code.immediate("ori", 27, 0x80);
    let started = usize::from(low[0] >= 16);
    if started == 1 {
        code.test("cpi", low[0], 1)
    } else {
        code.plain("sec")
    }
    low[started..].iter().for_each(|&byte| code.read("cpc", byte, ZERO));
    code.immediate("sbci", 26, if format == Format::Single { 0x80 } else { 0xf0 });
    code.immediate("sbci", 27, 0xff);
    code.branch("brcc", label);
}

pub(super) fn compare(code: &mut Code, format: Format, goal: Goal) {
    let (first, second) = (format.packed(0), format.packed(1));
    let (nan, suspect) = (code.label(), code.label());
    let check_both = |code: &mut Code| (0..2).for_each(|index| if_nan(code, format, index, nan));
    let fast = format == Format::Single && goal == Goal::Speed;

    // T is the sign of the answer for a NaN.
    code.entry_of(format.routine(Operation::Greater, goal, code.device));
    code.plain("set");
    code.read("cpse", ZERO, ZERO);
    code.entry_of(format.routine(Operation::Less, goal, code.device));
    code.plain("clt");
    if fast {
        for index in 0..2 {
            code.copy(&[ANSWER], &[format.top(index)]);
            code.unary("com", ANSWER);
            code.unary("lsl", ANSWER);
            code.branch("breq", suspect);
        }
    } else {
        check_both(code);
    }
    let ordered = code.here();
    code.copy(&[ANSWER], &[format.top(0)]);
    code.binary("or", ANSWER, format.top(1));
    let negative = code.ahead("brmi");
    code.compare(first, second);
    let answer = code.here();
    code.immediate("ldi", ANSWER, 0);
    let equal = code.ahead("breq");
    code.binary("sbc", ANSWER, ANSWER);
    code.immediate("ori", ANSWER, 1);
    let done = code.place(equal);
    code.plain("ret");

    // The two zeros are equal.
    code.place(negative);
    code.unary("lsl", ANSWER);
    let not_zeros = fast.then(|| code.ahead("brne"));
    format.mantissa(0).iter().chain(format.mantissa(1)).for_each(|&byte| code.binary("or", ANSWER, byte));
    code.branch("breq", done);
    not_zeros.map(|label| code.place(label));
    code.compare(second, first);
    code.branch("rjmp", answer);

    if fast {
        code.place(suspect);
        check_both(code);
        code.branch("rjmp", ordered);
    }
    code.place(nan);
    code.immediate("ldi", ANSWER, 1);
    code.immediate("bld", ANSWER, 7);
    code.plain("ret");
}

pub(super) fn unordered(code: &mut Code, format: Format) {
    let done = code.label();
    (0..2).for_each(|index| if_nan(code, format, index, done));
    code.place(done);
    code.immediate("ldi", ANSWER, 1);
    code.immediate("sbci", ANSWER, 0);
    code.plain("ret");
}

/// `fmin` and `fmax`, which prefer a number to a NaN and put -0 below +0.
pub(super) fn extreme(code: &mut Code, format: Format, operation: Operation) {
    let minimum = operation == Operation::Minimum;
    format.call(code, if minimum { Operation::Less } else { Operation::Greater });
    if minimum {
        code.read("cp", ANSWER, ZERO)
    } else {
        code.read("cp", ZERO, ANSWER)
    }
    let done = code.ahead("brlt");
    let unequal = code.ahead("brne");
    code.binary(if minimum { "or" } else { "and" }, format.top(0), format.top(1));
    code.plain("ret");
    code.place(unequal);
    if_nan(code, format, 1, done);
    code.copy(format.packed(0), format.packed(1));
    code.place(done);
    code.plain("ret");
}
