//! The bits of each value that the program's behaviour depends on.
//!
//! One sweep backwards, then a work list for what flows round loops. A phi that has to be visited
//! again is rounded up to whole bytes, so that happens at most eight times.
//!
//! # Contract
//! A consumer may put anything in the bits that are not demanded, in all values at once. Then:
//! - Each demanded bit comes out as the program defines it, if every operation is done without
//!   regard to its flags. So `nuw`, `nsw`, `exact`, `disjoint` and `nneg` must be dropped from, or
//!   ignored on, an instruction whose operand may have been changed.
//! - [`Knowledge`] still describes the values that the program defines. A known bit may always be
//!   replaced by its constant, but must not be expected in the register unless it is demanded.
//! - A demanded byte that only repeats the sign may be rebuilt from the top bit of any lower byte
//!   that holds the sign: those bits are demanded with it.

use super::{Dominators, Knowledge, Known};
use crate::Result;
use crate::ir::{Function, Op, Value, truncate};
use crate::memory::{BitSet, Table, Vec};

pub struct Demanded<'a>(Table<'a, Value, u64>);

impl<'a> Demanded<'a> {
    pub fn new(function: &Function<'a>, dominators: &Dominators<'_>, knowledge: &Knowledge<'_>) -> Result<Self> {
        let (arena, count) = (function.arena(), function.value_count());
        let mut demanded = Self(Table::filled(arena, count, 0)?);
        let (mut visited, mut pending) = (BitSet::new(arena, count)?, Vec::new(arena));
        for value in dominators.preorder().iter().rev().flat_map(|&block| function.instructions_backward(block)) {
            demanded.visit(function, knowledge, value, &mut visited, &mut pending)?;
        }
        // Later values first, so that a change has reached all of a value's users before it is visited.
        while !pending.is_empty() {
            let mut round = pending.take();
            round.sort_unstable();
            while let Some(value) = round.pop() {
                if function.op(value) == Op::Phi {
                    demanded.0[value] = whole_bytes(demanded.0[value]) & function.ty(value).mask();
                }
                demanded.visit(function, knowledge, value, &mut visited, &mut pending)?;
            }
        }
        Ok(demanded)
    }

    /// 0 for a value that nothing needs. Any other value of more than 64 bits, or newer than the
    /// analysis, has all bits set.
    #[inline]
    pub fn of(&self, value: Value) -> u64 {
        self.0.get(value).copied().unwrap_or(u64::MAX)
    }

    fn visit(
        &mut self,
        function: &Function<'_>,
        knowledge: &Knowledge<'_>,
        user: Value,
        visited: &mut BitSet<'_, Value>,
        pending: &mut Vec<'_, Value>,
    ) -> Result {
        visited.insert(user);
        let wanted = self.0[user];
        if wanted == 0 && !function.op(user).has_effect() {
            return Ok(());
        }
        for (index, operand) in function.operands(user).enumerate() {
            let ty = function.ty(operand);
            let bits = if Known::covers(ty) {
                with_sign(
                    from_operand(function, knowledge, user, index, wanted) & ty.mask(),
                    &knowledge.get(function, operand),
                )
            } else if ty.bits() == 0 {
                u64::MAX
            } else {
                ty.mask()
            };
            if bits & !self.0[operand] != 0 {
                self.0[operand] |= bits;
                if visited.remove(operand) {
                    pending.push(operand)?;
                }
            }
        }
        Ok(())
    }
}

/// The bits of one operand that decide the `wanted` bits of `user`.
fn from_operand(function: &Function<'_>, knowledge: &Knowledge<'_>, user: Value, index: usize, wanted: u64) -> u64 {
    let (op, ty) = (function.op(user), function.ty(user));
    if !Known::covers(ty) {
        return u64::MAX;
    }
    let (bits, known) = (ty.bits(), |index| knowledge.get(function, function.operand(user, index)));
    match op {
        Op::Phi | Op::Xor | Op::Trunc | Op::ZExt | Op::Freeze | Op::Bitcast => wanted,
        Op::Select if index != 0 => wanted,
        Op::Add | Op::Sub | Op::PtrAdd => and_below(wanted),
        Op::Mul if index == 0 => and_below(wanted).unbounded_shr(known(1).trailing_zeros()),
        Op::Mul => and_below(wanted),
        // Where both operands would settle a bit, the right one is kept.
        Op::And if index == 0 => wanted & !known(1).zeros,
        Op::And => wanted & (!known(0).zeros | known(1).zeros),
        Op::Or if index == 0 => wanted & !known(1).ones,
        Op::Or => wanted & (!known(0).ones | known(1).ones),
        Op::SExt => wanted | if wanted > known(0).mask() { known(0).sign() } else { 0 },
        Op::Shl | Op::LShr | Op::AShr if index == 0 => {
            let (least, most) = known(1).shift_amounts();
            let sign = if op == Op::AShr && wanted > ty.mask().unbounded_shr(most) { known(0).sign() } else { 0 };
            match op {
                Op::Shl if least == most => wanted >> least,
                Op::Shl => and_below(wanted >> least),
                _ if least == most => wanted << least | sign,
                _ => {
                    let top = 64 - wanted.leading_zeros() + most;
                    truncate(u64::MAX, top) & !truncate(u64::MAX, wanted.trailing_zeros() + least) | sign
                }
            }
        }
        Op::FunnelLeft | Op::FunnelRight if let (0..2, Some(amount)) = (index, known(2).constant()) => {
            let amount = (amount % u64::from(bits)) as u32;
            let left = if op == Op::FunnelLeft { amount } else { bits - amount };
            if index == 0 { wanted.unbounded_shr(left) } else { wanted.unbounded_shl(bits - left) }
        }
        Op::SwapBytes => wanted.swap_bytes() >> (64 - bits),
        Op::ReverseBits => wanted.reverse_bits() >> (64 - bits),
        _ => u64::MAX,
    }
}

/// `bits` and all lower ones, which carries come from.
fn and_below(bits: u64) -> u64 {
    truncate(u64::MAX, 64 - bits.leading_zeros())
}

fn whole_bytes(bits: u64) -> u64 {
    u64::from_le_bytes(bits.to_le_bytes().map(|byte| if byte == 0 { 0 } else { 0xff }))
}

/// Adds the bits from which demanded copies of the sign could be rebuilt.
#[inline]
fn with_sign(bits: u64, known: &Known) -> u64 {
    const TOP_BITS: u64 = 0x8080_8080_8080_8080;
    if known.is_non_negative() {
        return bits;
    }
    bits | TOP_BITS & and_below(bits) & !truncate(u64::MAX, known.signed_width() - 1)
}
