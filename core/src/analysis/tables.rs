//! What a load from a constant table can give.

use super::Known;
use crate::ir::{Flags, Function, Module, Op, Symbol, Value};

/// How many additions are followed from a load back to its table.
const MOST_STEPS: usize = 4;
const MOST_ENTRIES: u64 = 256;

/// The entries of a constant table that a load may read: those at `first`, and every `stride` bytes on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Column {
    table: Symbol,
    first: u64,
    stride: u64,
    bits: u32,
}

impl Column {
    pub fn read_by(load: Value, function: &Function<'_>, module: &Module<'_>) -> Option<Self> {
        let (mut pointer, mut offset, mut stride) = (function.operand(load, 0), 0i64, 0);
        for _ in 0..MOST_STEPS {
            if function.op(pointer) != Op::PtrAdd {
                break;
            }
            let [base, index] = function.unpack(pointer);
            match function.as_signed(index) {
                Some(bytes) => offset = offset.checked_add(bytes)?,
                None => stride = common_divisor(stride, index_scale(function, index, function.flags(pointer))),
            }
            pointer = base;
        }
        let Op::Address(table, start) = function.op(pointer) else { return None };
        let variable = module[table].variable()?;
        let fixed = variable.constant && !variable.externally_initialized && module.is_definitive(table);
        if !fixed || stride == 0 || module[table].section.is_some() || variable.bytes / stride > MOST_ENTRIES {
            return None;
        }
        let first = offset.checked_add(start.into())?.rem_euclid(stride.try_into().ok()?) as u64;
        Some(Self { table, first, stride, bits: function.ty(load).bits() })
    }

    pub fn known(self, module: &Module<'_>) -> Option<Known> {
        let variable = module[self.table].variable()?;
        let data = variable.data.as_ref().filter(|data| data.references.is_empty())?;
        let (width, any) = (u64::from(self.bits.div_ceil(8)), Known::any(self.bits));
        let byte = |at: u64| usize::try_from(at).ok().and_then(|at| data.bytes.get(at)).copied().unwrap_or(0);
        let entry = |at: u64| (at..at + width).rev().fold(0, |number, at| number << 8 | u64::from(byte(at)));
        let (mut at, last) = (self.first, variable.bytes.checked_sub(width).filter(|&last| self.first <= last)?);
        let mut known = Known::exactly(self.bits, entry(at));
        while last - at >= self.stride {
            at += self.stride;
            known = known.either(&Known::exactly(self.bits, entry(at)));
            if known.unknown() == any.max && known.sign_bits() == 1 {
                return None;
            }
        }
        Some(known)
    }
}

/// A number that divides `index`, which is added to a pointer with `flags`.
pub(crate) fn index_scale(function: &Function<'_>, index: Value, flags: Flags) -> u64 {
    let constant = || function.as_signed(function.operand(index, 1)).filter(|&number| number > 0).map(|n| n as u64);
    let exact = flags.intersects(Flags::IN_BOUNDS) && function.flags(index).contains(Flags::NO_SIGNED_WRAP);
    match function.op(index) {
        Op::Shl => constant().filter(|&amount| amount < 16).map_or(1, |amount| 1 << amount),
        Op::Mul if exact => constant().unwrap_or(1),
        // Only powers of two survive wrapping.
        Op::Mul => constant().map_or(1, |factor| 1 << factor.trailing_zeros()),
        _ => 1,
    }
}

pub(crate) fn common_divisor(mut first: u64, mut second: u64) -> u64 {
    while second != 0 {
        (first, second) = (second, first % second);
    }
    first
}
