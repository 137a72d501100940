//! Finds how each value is used, before anything is selected.
//!
//! A narrow integer may have anything above it in its register. Where a user needs zeros or copies
//! of the sign there, the value's maker can often supply them for nothing, if it is told. One sweep
//! records those wishes, and a work list passes them back through operations that keep extensions.

use super::super::Description;
use crate::Result;
use crate::analysis::Frequencies;
use crate::ir::{Flags, Function, Op, Predicate, Value};
use crate::memory::{Table, Vec};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The frequency of the hottest user that needs it zero-extended, and sign-extended.
    pub wants: [u32; 2],
    /// It stops counting at 255.
    pub count: u8,
    /// Whether something uses it other than as the address of a load or store.
    pub is_operand: bool,
}

impl Usage {
    /// The extension that would serve best, if any is needed.
    pub fn preference(&self) -> Option<bool> {
        (self.wants != [0; 2]).then_some(self.wants[1] >= self.wants[0])
    }
}

/// Whether a comparison of `bits` bits needs its operands extended, and if so best with their sign.
pub fn compared_as(machine: &Description, is_signed: bool, bits: u32) -> Option<bool> {
    (bits < machine.compare_bits).then_some(is_signed || bits == 32 && machine.widens_signed)
}

/// The extension that `user` needs of an operand of `bits` bits.
fn need(machine: &Description, function: &Function<'_>, user: Value, index: usize, bits: u32) -> Option<bool> {
    use Op::*;
    let is_natural = bits == 32 && machine.widens_signed;
    match function.op(user) {
        ZExt => Some(is_natural && function.flags(user).contains(Flags::SAME_SIGN)),
        SExt => Some(bits > 1),
        Compare(Predicate::Slt)
            if !machine.widens_signed && function.as_constant(function.operand(user, 1)) == Some(0) =>
        {
            None
        }
        Compare(predicate) => compared_as(machine, predicate.is_signed(), bits),
        SMin | SMax => compared_as(machine, true, bits),
        UMin | UMax => compared_as(machine, false, bits),
        LShr | AShr if index > 0 => None,
        LShr | UDiv | URem | IntToFloat { signed: false } => (bits < 32).then_some(false),
        AShr | SDiv | SRem | IntToFloat { signed: true } => (bits < 32).then_some(true),
        Switch => Some(is_natural),
        Branch(_) | Select if index == 0 => (machine.compare_bits == machine.word_bits()).then_some(false),
        Call(_) | Return => is_natural.then_some(true),
        _ => None,
    }
}

pub fn survey<'a>(
    machine: &Description,
    function: &Function<'a>,
    frequencies: &Frequencies<'_>,
) -> Result<Table<'a, Value, Usage>> {
    let mut usages = Table::filled(function.arena(), function.value_count(), Usage::default())?;
    let mut pending = Vec::new(function.arena());
    let passes_on = |value: Value| matches!(function.op(value), Op::Phi | Op::And | Op::Or | Op::Xor | Op::Select);
    let wish = |usage: &mut Usage, value: Value, signed: bool, frequency: u32, pending: &mut Vec<'a, _>| {
        let want = &mut usage.wants[usize::from(signed)];
        let is_new = core::mem::replace(want, frequency.max(*want)) == 0;
        if is_new && passes_on(value) { pending.push((value, signed)) } else { Ok(()) }
    };
    for block in function.blocks() {
        let frequency = frequencies.block(block).max(1);
        for user in function.instructions(block) {
            let is_access = matches!(function.op(user), Op::Load(_) | Op::Store(_));
            for (index, operand) in function.operands(user).enumerate() {
                let (usage, ty) = (&mut usages[operand], function.ty(operand));
                usage.count = usage.count.saturating_add(1);
                usage.is_operand |= index > 0 || !is_access;
                if ty.is_int()
                    && ty.bits() < machine.word_bits()
                    && let Some(signed) = need(machine, function, user, index, ty.bits())
                {
                    wish(usage, operand, signed, frequency, &mut pending)?;
                }
            }
        }
    }
    while let Some((value, signed)) = pending.pop() {
        let frequency = usages[value].wants[usize::from(signed)];
        let is_masked = function.op(value) == Op::And
            && function.as_signed(function.operand(value, 1)).is_some_and(|mask| mask >= 0);
        for operand in
            function.operands(value).skip(usize::from(function.op(value) == Op::Select)).filter(|_| !is_masked)
        {
            wish(&mut usages[operand], operand, signed, frequency, &mut pending)?;
        }
    }
    Ok(usages)
}
