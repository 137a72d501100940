//! The operations on floats, rounded to nearest. A float's format is known by its width.

use core::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::integer::signed_limit;
use super::number::Number;
use super::{Failure, MOST_OPERANDS, Outcome};
use crate::ir::{FloatPredicate, Math, Op, sign_extend};

/// Evaluates `$body` with `$format` as the float type of that width.
macro_rules! with_format {
    ($bits:expr, $format:ident => $body:expr) => {
        with_format!($bits, $format, $body, 16 Half, 32 Single, 64 Double, 128 Quad)
    };
    ($bits:expr, $format:ident, $body:expr, $($width:literal $ty:ident),+) => {
        match $bits {
            $($width => { type $format = $ty; $body })+
            _ => return Err(Failure::Unknown),
        }
    };
}

pub(super) fn evaluate<N: Number>(op: Op, bits: u32, operands: [N; MOST_OPERANDS]) -> Outcome<N> {
    let [first, second, _] = operands;
    let result = match op {
        Op::FloatToInt { signed, saturating } => return to_integer(widened(first)?, first, bits, signed, saturating),
        Op::Math(Math::LRound | Math::LRint) => {
            let round = if op == Op::Math(Math::LRound) { Round::NearestTiesToAway } else { Round::NearestTiesToEven };
            let rounded = widened(first)?.round_to_integral(round).value;
            return to_integer(rounded, first, bits, true, false).map_err(|_| Failure::Unknown);
        }
        Op::IntToFloat { signed } => {
            let negative = signed && first.is_negative();
            let magnitude = first.negated_if(negative);
            let dropped = magnitude.significant_bits().saturating_sub(128);
            let kept =
                low_bits(magnitude.shift_right(dropped, false)) | u128::from(magnitude.trailing_zeros() < dropped);
            with_format!(bits, F => F::from_u128(kept).value.scalbn(dropped as i32).to_bits())
                | u128::from(negative) << (bits - 1)
        }
        Op::FConvert => {
            let exact = widened(first)?;
            with_format!(bits, F => FloatConvert::<F>::convert(exact, &mut false).value.to_bits())
        }
        Op::Math(Math::Ldexp) if second.bits() <= 64 => {
            let exponent = sign_extend(second.word(0), second.bits()).clamp(-1 << 20, 1 << 20) as i32;
            with_format!(bits, F => F::from_bits(low_bits(first)).scalbn(exponent).to_bits())
        }
        _ => with_format!(first.bits(), F => arithmetic::<F>(op, operands.map(low_bits))?),
    };
    Ok(from_bits(first, bits, result))
}

fn low_bits<N: Number>(number: N) -> u128 {
    u128::from(number.word(1)) << 64 | u128::from(number.word(0))
}

fn from_bits<N: Number>(like: N, width: u32, bits: u128) -> N {
    like.make(width, |at| bits.unbounded_shr(64 * at as u32) as u64)
}

/// The same value in the widest format.
fn widened<N: Number>(float: N) -> Outcome<Quad> {
    Ok(with_format!(float.bits(), F => F::from_bits(low_bits(float)).convert(&mut false).value))
}

fn to_integer<N: Number>(float: Quad, like: N, bits: u32, signed: bool, saturating: bool) -> Outcome<N> {
    let float = float.round_to_integral(Round::TowardZero).value;
    let (zero, negative) = (like.small(bits, 0), float.is_negative());
    if float.is_zero() || float.is_nan() && saturating {
        return Ok(zero);
    }
    if float.is_finite() && float.ilogb() < bits as i32 && (signed || !negative) {
        let dropped = (float.ilogb() - 127).max(0);
        let kept = float.abs().scalbn(-dropped).to_u128(128).value;
        let result = from_bits(like, bits, kept).shift_left(dropped as u32).negated_if(negative);
        if !signed || result.is_negative() == negative {
            return Ok(result);
        }
    }
    match (saturating, signed) {
        (false, _) => Err(Failure::Poison),
        (true, true) => Ok(signed_limit(like, bits, negative)),
        (true, false) => Ok(if negative { zero } else { zero.not() }),
    }
}

fn arithmetic<F: Float>(op: Op, operands: [u128; MOST_OPERANDS]) -> Outcome<u128> {
    let [left, right, third] = operands.map(F::from_bits);
    let result = match op {
        Op::FAdd => (left + right).value,
        Op::FSub => (left - right).value,
        Op::FMul => (left * right).value,
        Op::FDiv => (left / right).value,
        Op::FRem => left.c_fmod(right).value,
        Op::FNeg => -left,
        Op::FAbs => left.abs(),
        Op::CopySign => left.copy_sign(right),
        Op::FCompare(predicate) => return Ok(predicate.intersects(relation(left, right)).into()),
        Op::FClass(mask) => return Ok((mask >> class(left) & 1).into()),
        Op::Math(Math::Sqrt) => square_root(left)?,
        Op::Math(Math::Fma) => left.mul_add(right, third).value,
        Op::Math(Math::MulAdd) => ((left * right).value + third).value,
        Op::Math(Math::Floor) => left.round_to_integral(Round::TowardNegative).value,
        Op::Math(Math::Ceil) => left.round_to_integral(Round::TowardPositive).value,
        Op::Math(Math::Trunc) => left.round_to_integral(Round::TowardZero).value,
        Op::Math(Math::Round) => left.round_to_integral(Round::NearestTiesToAway).value,
        Op::Math(Math::Rint | Math::NearbyInt | Math::RoundEven) => {
            left.round_to_integral(Round::NearestTiesToEven).value
        }
        Op::Math(Math::MinNum | Math::MaxNum | Math::MinimumNum | Math::MaximumNum) if left.is_nan() => right,
        Op::Math(Math::MinNum | Math::MaxNum | Math::MinimumNum | Math::MaximumNum) if right.is_nan() => left,
        Op::Math(Math::Minimum | Math::MinNum | Math::MinimumNum) => left.minimum(right),
        Op::Math(Math::Maximum | Math::MaxNum | Math::MaximumNum) => left.maximum(right),
        _ => return Err(Failure::Unknown),
    };
    Ok(result.to_bits())
}

fn relation<F: Float>(left: F, right: F) -> FloatPredicate {
    match left.partial_cmp(&right) {
        Some(Ordering::Less) => FloatPredicate::LESS,
        Some(Ordering::Equal) => FloatPredicate::EQUAL,
        Some(Ordering::Greater) => FloatPredicate::GREATER,
        None => FloatPredicate::UNORDERED,
    }
}

/// Which bit of the mask of `llvm.is.fpclass` stands for `float`.
fn class<F: Float>(float: F) -> u32 {
    if float.is_nan() {
        return u32::from(!float.is_signaling());
    }
    let size = u32::from(!float.is_zero()) + u32::from(float.is_normal()) + 2 * u32::from(float.is_infinite());
    if float.is_negative() { 5 - size } else { 6 + size }
}

fn square_root<F: Float>(float: F) -> Outcome<F> {
    if float.is_zero() || float.is_pos_infinity() {
        return Ok(float);
    } else if float.is_nan() || float.is_negative() {
        return Ok(F::NAN);
    } else if F::PRECISION > 60 {
        return Err(Failure::Unknown);
    }
    // Scaled by an even power of two to an integer of about 126 bits, whose root has bits to spare.
    let scale = (126 - float.ilogb()) & !1;
    let whole = F::PRECISION as i32 - 1 - float.ilogb();
    let square = float.scalbn(whole).to_u128(128).value << (scale - whole);
    let root = square.isqrt();
    let exact = Quad::from_u128(root | u128::from(root * root != square)).value;
    let spare = exact.ilogb() + 1 - F::PRECISION as i32;
    let rounded = exact.scalbn(-spare).to_u128_r(128, Round::NearestTiesToEven, &mut false).value;
    Ok(F::from_u128(rounded).value.scalbn(spare - scale / 2))
}
