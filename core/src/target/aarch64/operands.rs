//! The second operand of arithmetic, which can be shifted or extended on its way in.

use super::table::*;
use crate::Result;
use crate::ir::{Op, Value};
use crate::machine::Virtual;
use crate::target::word::select::{Selector, Span, ZERO};
use crate::target::word::{Instruction, Opcode};

/// The mode of an operation on this many bits.
pub fn width(bits: u32) -> u8 {
    if bits > 32 { WIDE } else { 0 }
}

/// What an instruction of that width leaves of `span`.
pub fn written(span: Span, bits: u32) -> Span {
    if bits > 32 { span } else { span.cut(false) }
}

/// A value as another one that is shifted, or extended and then shifted left.
#[derive(Clone, Copy)]
pub struct Modified {
    pub source: Value,
    /// The kind of shift or of extension.
    pub mode: u8,
    pub amount: u32,
    pub is_extended: bool,
}

impl Modified {
    pub fn plain(source: Value) -> Self {
        Self { source, mode: LSL, amount: 0, is_extended: false }
    }

    pub fn shifted(selector: &Selector<'_, '_>, value: Value, may_rotate: bool) -> Option<Self> {
        let (function, bits) = (selector.function, selector.bits(value));
        let op = function.op(value);
        if !matches!(op, Op::Shl | Op::LShr | Op::AShr | Op::FunnelLeft | Op::FunnelRight) || !selector.absorbs(value) {
            return None;
        }
        let source = function.operand(value, 0);
        let amount = selector.number(function.operand(value, function.operand_count(value) - 1))? as u32;
        let rotates = || may_rotate && function.operand(value, 1) == source;
        let (mode, amount) = match op {
            Op::Shl => (LSL, amount),
            Op::LShr if bits >= 32 || selector.is_extended(source, false) => (LSR, amount),
            Op::AShr if bits >= 32 || selector.is_extended(source, true) => (ASR, amount),
            Op::FunnelLeft if rotates() => (ROR, (bits - amount) % bits),
            Op::FunnelRight if rotates() => (ROR, amount),
            _ => return None,
        };
        Some(Self { source, mode, amount, is_extended: false })
    }

    /// Only an extension that would otherwise take an instruction is found.
    pub fn extended(selector: &Selector<'_, '_>, value: Value) -> Option<Self> {
        let (inner, amount) =
            selector.matches_constant(value, Op::Shl).filter(|&(_, amount)| amount <= 4).unwrap_or((value, 0));
        let (source, bits, signed) = match selector.function.op(inner) {
            op @ (Op::ZExt | Op::SExt) if selector.absorbs(inner) => {
                let source = selector.function.operand(inner, 0);
                (source, selector.bits(source), op == Op::SExt)
            }
            _ => selector
                .matches_constant(inner, Op::And)
                .filter(|&(_, mask)| mask & mask.wrapping_add(1) == 0)
                .map(|(source, mask)| (source, mask.count_ones(), false))?,
        };
        let is_free = selector.is_renamed(inner, source) || selector.number(source).is_some();
        let mode = |size: u32| size as u8 | if signed { SIGNED } else { 0 };
        (matches!(bits, 8 | 16 | 32) && !is_free).then(|| Self {
            source,
            mode: mode(bits.ilog2() - 3),
            amount: amount as u32,
            is_extended: true,
        })
    }

    /// The best form for an addition or a comparison, unless that is the plain one.
    pub fn of(selector: &Selector<'_, '_>, value: Value) -> Option<Self> {
        Self::extended(selector, value).or_else(|| Self::shifted(selector, value, false))
    }

    /// The instruction and sources for `left` with this on the right. `opcode` is the shifted form.
    pub fn apply(
        self,
        selector: &mut Selector<'_, '_>,
        opcode: Opcode,
        left: Virtual,
    ) -> Result<(Instruction, [Virtual; 2])> {
        let (opcode, left) =
            if self.is_extended { (with_extension(opcode), selector.real(left)?) } else { (opcode, left) };
        let right = if self.is_extended { selector.register(self.source)? } else { selector.source(self.source)? };
        let mode = if right == ZERO { LSL } else { self.mode };
        Ok((Instruction::new(opcode).with(mode).plus(self.amount as i32), [left, right]))
    }
}
