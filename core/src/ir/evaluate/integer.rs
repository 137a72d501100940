//! The operations on integers and pointers, and the promises that their flags make.

use super::number::Number;
use super::{Failure, MOST_OPERANDS, Outcome};
use crate::ir::{Flags, Op, Overflow, Predicate};

/// `bits` is the width of the result. An operation ignores the operands that it does not have.
pub(super) fn evaluate<N: Number>(op: Op, flags: Flags, bits: u32, operands: [N; MOST_OPERANDS]) -> Outcome<N> {
    let [left, right, third] = operands;
    let count = |number: u32| left.small(bits, number.into());
    let promise = |flag: Flags, broken: &dyn Fn() -> bool| {
        if flags.contains(flag) && broken() { Err(Failure::Poison) } else { Ok(()) }
    };
    let no_wrap = |unsigned: Overflow, signed: Overflow| {
        promise(Flags::NO_UNSIGNED_WRAP, &|| overflows(unsigned, left, right))?;
        promise(Flags::NO_SIGNED_WRAP, &|| overflows(signed, left, right))
    };
    Ok(match op {
        Op::Add => {
            no_wrap(Overflow::UAdd, Overflow::SAdd)?;
            left.sum(right, false)
        }
        Op::Sub => {
            no_wrap(Overflow::USub, Overflow::SSub)?;
            left.sum(right, true)
        }
        Op::Mul => {
            no_wrap(Overflow::UMul, Overflow::SMul)?;
            left.multiply(right).0
        }
        Op::PtrAdd => {
            let carries = || overflows(Overflow::UAdd, left, right);
            promise(Flags::NO_UNSIGNED_WRAP, &carries)?;
            promise(Flags::NO_SIGNED_WRAP, &|| carries() != right.is_negative())?;
            left.sum(right, false)
        }
        Op::UMulHigh => left.multiply(right).1,
        Op::SMulHigh => signed_product(left, right).1,
        Op::UDiv | Op::URem | Op::SDiv | Op::SRem => {
            let (quotient, remainder) = divide(left, right, matches!(op, Op::SDiv | Op::SRem))?;
            promise(Flags::EXACT, &|| !remainder.is_zero())?;
            if matches!(op, Op::UDiv | Op::SDiv) { quotient } else { remainder }
        }
        Op::And => left.combine(right, |left, right| left & right),
        Op::Or => {
            promise(Flags::DISJOINT, &|| !left.combine(right, |left, right| left & right).is_zero())?;
            left.combine(right, |left, right| left | right)
        }
        Op::Xor => left.combine(right, |left, right| left ^ right),
        Op::Shl => {
            let amount = shift_amount(right)?;
            let result = left.shift_left(amount);
            promise(Flags::NO_UNSIGNED_WRAP, &|| result.shift_right(amount, false).order(left).is_ne())?;
            promise(Flags::NO_SIGNED_WRAP, &|| result.shift_right(amount, true).order(left).is_ne())?;
            result
        }
        Op::LShr | Op::AShr => {
            let amount = shift_amount(right)?;
            promise(Flags::EXACT, &|| left.trailing_zeros() < amount)?;
            left.shift_right(amount, op == Op::AShr)
        }
        Op::FunnelLeft | Op::FunnelRight => {
            let amount = third.divide(count(bits)).1.word(0) as u32;
            let up = if op == Op::FunnelLeft { amount } else { bits - amount };
            left.shift_left(up).combine(right.shift_right(bits - up, false), |high, low| high | low)
        }
        Op::UMin => choose(left.order(right).is_le(), left, right),
        Op::UMax => choose(left.order(right).is_ge(), left, right),
        Op::SMin => choose(left.signed_order(right).is_le(), left, right),
        Op::SMax => choose(left.signed_order(right).is_ge(), left, right),
        Op::UAddSat => choose(overflows(Overflow::UAdd, left, right), count(0).not(), left.sum(right, false)),
        Op::USubSat => choose(overflows(Overflow::USub, left, right), count(0), left.sum(right, true)),
        Op::SAddSat | Op::SSubSat => {
            let (subtract, limit) = (op == Op::SSubSat, signed_limit(left, bits, left.is_negative()));
            let kind = if subtract { Overflow::SSub } else { Overflow::SAdd };
            choose(overflows(kind, left, right), limit, left.sum(right, subtract))
        }
        Op::Overflows(kind) => count(overflows(kind, left, right).into()),
        Op::Compare(predicate) => {
            promise(Flags::SAME_SIGN, &|| left.is_negative() != right.is_negative())?;
            count(compare(predicate, left, right).into())
        }
        Op::Select => choose(left.bit(0), right, third),
        Op::Abs => left.magnitude(),
        Op::CountOnes => count((0..left.word_count()).map(|at| left.word(at).count_ones()).sum()),
        Op::LeadingZeros => count(bits - left.significant_bits()),
        Op::TrailingZeros => count(left.trailing_zeros()),
        Op::SwapBytes => left.reversed(u64::swap_bytes),
        Op::ReverseBits => left.reversed(u64::reverse_bits),
        Op::Freeze | Op::Bitcast => left,
        Op::Trunc => {
            let result = left.resize(bits, false);
            promise(Flags::NO_UNSIGNED_WRAP, &|| left.significant_bits() > bits)?;
            promise(Flags::NO_SIGNED_WRAP, &|| result.resize(left.bits(), true).order(left).is_ne())?;
            result
        }
        Op::ZExt | Op::SExt => {
            promise(Flags::SAME_SIGN, &|| left.is_negative())?;
            left.resize(bits, op == Op::SExt)
        }
        #[cfg(not(target_pointer_width = "16"))]
        _ => {
            promise(Flags::SAME_SIGN, &|| matches!(op, Op::IntToFloat { .. }) && left.is_negative())?;
            super::float::evaluate(op, bits, operands)?
        }
        #[cfg(target_pointer_width = "16")]
        _ => return Err(Failure::Unknown),
    })
}

fn choose<N>(condition: bool, if_true: N, if_false: N) -> N {
    if condition { if_true } else { if_false }
}

/// The least signed number of `bits` bits, or else the greatest.
pub(super) fn signed_limit<N: Number>(like: N, bits: u32, least: bool) -> N {
    let sign = like.small(bits, 1).shift_left(bits - 1);
    if least { sign } else { sign.not() }
}

fn shift_amount<N: Number>(amount: N) -> Outcome<u32> {
    let fits = amount.significant_bits() <= 32 && amount.word(0) < amount.bits().into();
    if fits { Ok(amount.word(0) as u32) } else { Err(Failure::Poison) }
}

fn compare<N: Number>(predicate: Predicate, left: N, right: N) -> bool {
    let order = if predicate.is_signed() { left.signed_order(right) } else { left.order(right) };
    predicate.unsigned().holds(order.is_gt().into(), order.is_lt().into(), 1)
}

fn overflows<N: Number>(kind: Overflow, left: N, right: N) -> bool {
    match kind {
        Overflow::UAdd => left.sum(right, false).order(left).is_lt(),
        Overflow::USub => left.order(right).is_lt(),
        Overflow::SAdd | Overflow::SSub => {
            let subtract = kind == Overflow::SSub;
            let grows = (left.is_negative() == right.is_negative()) != subtract;
            grows && left.sum(right, subtract).is_negative() != left.is_negative()
        }
        Overflow::UMul => !left.multiply(right).1.is_zero(),
        Overflow::SMul => {
            let (low, high) = signed_product(left, right);
            low.shift_right(low.bits() - 1, true).order(high).is_ne()
        }
    }
}

fn signed_product<N: Number>(left: N, right: N) -> (N, N) {
    let (low, mut high) = left.multiply(right);
    for (factor, other) in [(left, right), (right, left)] {
        if factor.is_negative() {
            high = high.sum(other, true);
        }
    }
    (low, high)
}

fn divide<N: Number>(left: N, right: N, signed: bool) -> Outcome<(N, N)> {
    if right.is_zero() {
        return Err(Failure::Undefined);
    }
    if !signed {
        return Ok(left.divide(right));
    }
    let (quotient, remainder) = left.magnitude().divide(right.magnitude());
    let negative = left.is_negative() != right.is_negative();
    if quotient.is_negative() && !negative {
        return Err(Failure::Undefined);
    }
    Ok((quotient.negated_if(negative), remainder.negated_if(left.is_negative())))
}
