//! The rewrites that keep only the demanded bits of a value.

use super::{Narrower, extension};
use crate::Result;
use crate::analysis::{Demanded, Known};
use crate::ir::{Builder, Flags, Op, Type, Value};
use crate::memory::Vec;

impl Narrower<'_, '_> {
    /// Takes back the promises that changed bits of an operand could break.
    pub(super) fn drop_flags(&mut self, instructions: &[Value], demanded: &Demanded<'_>) {
        let function = &mut *self.function;
        for &value in instructions {
            let changeable = |operand: Value| {
                !function.op(operand).is_floating() && demanded.of(operand) != function.ty(operand).mask()
            };
            if !function.flags(value).is_empty()
                && function.op(value).is_pure()
                && function.operands(value).any(changeable)
            {
                function.set_flags(value, Flags::empty());
            }
        }
    }

    /// Returns whether it changed anything.
    pub(super) fn keep_demanded_bits(&mut self, value: Value, demanded: &Demanded<'_>) -> Result<bool> {
        use Op::*;
        let (op, ty, wanted) = (self.function.op(value), self.function.ty(value), demanded.of(value));
        if !matches!(ty, Type::Int(..=64)) || op.has_effect() {
            return Ok(false);
        }
        let known = self.known(value);
        if wanted & known.unknown() == 0 {
            return self.replace_by_constant(value, known.ones);
        }
        let constant = if matches!(op, And | Or | Xor) { self.function.with_constant(value, op) } else { None };
        let highest = 64 - wanted.leading_zeros();
        match (op, constant) {
            (And, Some((source, mask))) if wanted & !mask == 0 => self.replace(value, source),
            (Or | Xor, Some((source, mask))) if wanted & mask == 0 => self.replace(value, source),
            (SExt, _)
                if self.facts.is_narrow() && highest <= self.function.ty(self.function.operand(value, 0)).bits() =>
            {
                self.function.set_op(value, ZExt);
                Ok(true)
            }
            (Add | Sub | Mul | And | Or | Xor | Select | Phi | Shl, _) => {
                let least = if op == Shl { self.operand(value, 1).max.min(64) as u32 + 1 } else { 0 };
                match self.width(&known, highest, least, ty) {
                    Some((narrow, signed)) if op == Phi => self.narrow_phi(value, narrow, signed),
                    Some((narrow, signed)) => self.redo(value, op, narrow, signed),
                    None if op == Phi => self.narrow_partly_undefined(value),
                    None => Ok(false),
                }
            }
            _ => Ok(false),
        }
    }

    /// The smallest type, of at least `least` bits, whose extension is right in the low `demanded`
    /// bits, and whether that extension is signed.
    fn width(&self, known: &Known, demanded: u32, least: u32, ty: Type) -> Option<(Type, bool)> {
        let choices = [(known.unsigned_width().min(demanded), false), (known.signed_width(), true)];
        let fitting =
            choices.into_iter().filter_map(|(bits, signed)| Some((self.smaller(bits.max(least), ty)?, signed)));
        fitting.min_by_key(|choice| choice.0.bits())
    }

    /// Nothing is known about a phi that may be undefined, but that operand may be as narrow as the others.
    fn narrow_partly_undefined(&mut self, phi: Value) -> Result<bool> {
        let function = &*self.function;
        let defined = function.operands(phi).filter(|&operand| function.op(operand) != Op::Undefined);
        if defined.clone().count() == function.operand_count(phi) {
            return Ok(false);
        }
        // Only these have all their bits in place whatever is demanded.
        let width = |operand: Value| match function.op(operand) {
            Op::ZExt => function.ty(function.operand(operand, 0)).bits(),
            Op::Constant(_) => self.known(operand).unsigned_width(),
            _ => function.ty(operand).bits(),
        };
        let ty = self.smaller(defined.map(width).max().unwrap_or(0), function.ty(phi));
        ty.map_or(Ok(false), |ty| self.narrow_phi(phi, ty, false))
    }

    fn narrow_phi(&mut self, phi: Value, ty: Type, signed: bool) -> Result<bool> {
        let block = self.function.block_of(phi);
        let mut operands = Vec::with_capacity(self.function.arena(), self.function.operand_count(phi))?;
        for index in 0..self.function.operand_count(phi) {
            let end = self.function.terminator(self.function.predecessors(block)[index].block);
            operands.push(self.truncated(self.function.operand(phi, index), ty, end)?)?;
        }
        let narrow = Builder::at_end(self.function, block).phi(block, ty, &operands)?;
        self.function.rewrite(phi, extension(signed), &[narrow])?;
        self.function.remove(phi);
        self.function.place_before(phi, self.function.after_phis(block));
        Ok(true)
    }
}
