//! Arithmetic on integers that are held in parts of one type, lowest first.

use super::Target;
use super::arithmetic::shift_by_rest;
use crate::Result;
use crate::ir::{Access, Expansion, Op, Predicate, Type, Value};
use crate::memory::Vec;

pub(super) type Parts<'a> = Vec<'a, Value>;

/// Makes the spare bits above a value of `bits` bits zero, or copies of its sign.
pub(super) fn extend_top(code: &mut Expansion<'_, '_>, parts: &mut [Value], bits: u32, signed: bool) -> Result {
    let (ty, last) = (code.ty(parts[0]), parts.len() - 1);
    let spare = ty.bits() * parts.len() as u32 - bits;
    if spare != 0 && signed {
        let raised = code.with(Op::Shl, parts[last], spare)?;
        parts[last] = code.with(Op::AShr, raised, spare)?;
    } else if spare != 0 {
        let mask = code.low_mask(ty, ty.bits() - spare)?;
        parts[last] = code.binary(Op::And, parts[last], mask)?;
    }
    Ok(())
}

pub(super) fn load(
    code: &mut Expansion<'_, '_>,
    pointer: Value,
    ty: Type,
    index: usize,
    access: Access,
) -> Result<Value> {
    let offset = index as u32 * ty.bytes();
    let address = code.with(Op::PtrAdd, pointer, offset)?;
    code.builder().load(ty, address, access.at_offset(offset.into()))
}

pub(super) fn store(code: &mut Expansion<'_, '_>, pointer: Value, parts: &[Value], access: Access) -> Result {
    core::iter::zip(0.., parts).try_for_each(|(index, &part): (u32, _)| {
        super::memory::store_at(code, pointer, index * code.ty(part).bytes(), part, access)
    })
}

/// Adds or subtracts, and gives the carry or borrow too.
fn with_carry(code: &mut Expansion<'_, '_>, op: Op, left: Value, right: Value) -> Result<(Value, Value)> {
    let result = code.binary(op, left, right)?;
    let carry = if result == left || op == Op::Add && result == right {
        code.constant(Type::BOOL, 0)?
    } else if op == Op::Add {
        code.compare(Predicate::Ult, result, left)?
    } else {
        code.compare(Predicate::Ult, left, right)?
    };
    Ok((result, code.resize(carry, code.bits(left), false)?))
}

/// `left` plus or minus both `right` and `carry`, and how much that carries if it is `wanted`.
fn column(
    code: &mut Expansion<'_, '_>,
    op: Op,
    [left, right, carry]: [Value; 3],
    wanted: bool,
) -> Result<(Value, Value)> {
    if !wanted {
        let partial = code.binary(op, left, right)?;
        return Ok((code.binary(op, partial, carry)?, Value::NONE));
    }
    let (partial, first) = with_carry(code, op, left, right)?;
    let (result, second) = with_carry(code, op, partial, carry)?;
    Ok((result, code.binary(Op::Add, first, second)?))
}

pub(super) fn sum<'a>(code: &mut Expansion<'_, 'a>, op: Op, left: &[Value], right: &[Value]) -> Result<Parts<'a>> {
    let mut result = Vec::from_slice(code.function.arena(), left)?;
    let mut carry = code.constant(code.ty(left[0]), 0)?;
    for index in 0..left.len() {
        (result[index], carry) = column(code, op, [left[index], right[index], carry], index + 1 < left.len())?;
    }
    Ok(result)
}

pub(super) fn product<'a>(code: &mut Expansion<'_, 'a>, left: &[Value], right: &[Value]) -> Result<Parts<'a>> {
    let (arena, count) = (code.function.arena(), left.len());
    if count == 2 && is_sign_extended(code, left) && is_sign_extended(code, right) {
        let low = code.binary(Op::Mul, left[0], right[0])?;
        return Vec::from_slice(arena, &[low, code.binary(Op::SMulHigh, left[0], right[0])?]);
    }
    let zero = code.constant(code.ty(left[0]), 0)?;
    let mut result = Vec::filled(arena, count, zero)?;
    for (row, &factor) in right.iter().enumerate().filter(|(_, factor)| **factor != zero) {
        let mut carry = zero;
        for (index, &other) in core::iter::zip(row..count, left) {
            let low = code.binary(Op::Mul, other, factor)?;
            (result[index], carry) = column(code, Op::Add, [result[index], low, carry], index + 1 < count)?;
            if index + 1 < count {
                let high = code.binary(Op::UMulHigh, other, factor)?;
                carry = code.binary(Op::Add, high, carry)?;
            }
        }
    }
    Ok(result)
}

/// Whether the second of two parts only repeats the sign of the first.
fn is_sign_extended(code: &Expansion<'_, '_>, parts: &[Value]) -> bool {
    let (function, top) = (&*code.function, code.bits(parts[0]) - 1);
    match (function.as_signed(parts[0]), function.as_signed(parts[1])) {
        (Some(low), Some(high)) => low >> top == high,
        _ if function.op(parts[1]) == Op::AShr => {
            let [source, amount] = function.unpack(parts[1]);
            source == parts[0] && function.as_constant(amount) == Some(top.into())
        }
        _ => false,
    }
}

/// Shifts within parts, and then by whole parts, one bit of the amount at a time.
pub(super) fn shift<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &Target<'_, '_>,
    op: Op,
    parts: &mut Parts<'a>,
    amount: Value,
) -> Result<Parts<'a>> {
    let (ty, count) = (code.ty(amount), parts.len());
    let fill = if op == Op::AShr { code.sign_mask(parts[count - 1])? } else { code.constant(ty, 0)? };
    // In this order, bits always move towards the first part.
    if op == Op::Shl {
        parts.reverse();
    }
    let within = code.with(Op::And, amount, ty.bits() - 1)?;
    let (constant, funnel) =
        (code.function.as_constant(within), if op == Op::Shl { Op::FunnelLeft } else { Op::FunnelRight });
    let skipped = code.function.as_constant(amount).map_or(0, |amount| amount / u64::from(ty.bits()));
    for index in (skipped.min(count as u64) as usize..count).filter(|_| constant != Some(0)) {
        let own = parts[index];
        parts[index] = match parts.get(index + 1) {
            None => code.binary(op, own, within)?,
            Some(&next) if constant.is_some() && target.selects(funnel, ty) => {
                code.emit(funnel, ty, &if op == Op::Shl { [own, next, within] } else { [next, own, within] })?
            }
            Some(&next) => {
                let (forward, back) = if op == Op::Shl { (Op::Shl, Op::LShr) } else { (Op::LShr, Op::Shl) };
                let brought = match constant {
                    Some(amount) => code.with(back, next, ty.bits() - amount as u32)?,
                    None => shift_by_rest(code, back, next, within)?,
                };
                let moved = code.binary(forward, own, within)?;
                code.binary(Op::Or, moved, brought)?
            }
        };
    }
    for distance in (0..count.next_power_of_two().ilog2()).map(|power| 1 << power) {
        let moves = code.has_bits(amount, distance as u32 * ty.bits())?;
        for index in 0..count {
            parts[index] = code.select(moves, parts.get(index + distance).copied().unwrap_or(fill), parts[index])?;
        }
    }
    if op == Op::Shl {
        parts.reverse();
    }
    Ok(parts.take())
}

pub(super) fn compare(
    code: &mut Expansion<'_, '_>,
    predicate: Predicate,
    left: &[Value],
    right: &[Value],
) -> Result<Value> {
    if predicate.is_equality() {
        let mut differences = code.constant(code.ty(left[0]), 0)?;
        for (&left, &right) in core::iter::zip(left, right) {
            let difference = code.binary(Op::Xor, left, right)?;
            differences = code.binary(Op::Or, differences, difference)?;
        }
        return code.compare_with(predicate, differences, 0);
    }
    // Low parts of a bound make no difference if nothing lies on their far side.
    let (last, extreme) =
        (left.len() - 1, if let Predicate::Ult | Predicate::Uge = predicate.unsigned() { 0 } else { -1 });
    let first = right[..last].iter().take_while(|&&part| code.function.as_signed(part) == Some(extreme)).count();
    let mut result = Value::NONE;
    for index in first..=last {
        let own =
            code.compare(if index == last { predicate } else { predicate.unsigned() }, left[index], right[index])?;
        result = if index == first {
            own
        } else {
            // The lower parts decide a tie. A select would become a branch on the data.
            let (test, inner, outer) = if predicate.holds(0, 0, 1) {
                (Predicate::Ne, Op::Or, Op::And)
            } else {
                (Predicate::Eq, Op::And, Op::Or)
            };
            let tested = code.compare(test, left[index], right[index])?;
            let lower = code.binary(inner, tested, result)?;
            code.binary(outer, own, lower)?
        };
    }
    Ok(result)
}
