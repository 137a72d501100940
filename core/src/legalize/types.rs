//! Divides the values of illegal types into legal parts.
//!
//! A soft float is its bits. An integer is held in the narrowest legal type, or in several of the
//! widest, lowest first. Bits of the top part beyond the value's width are unspecified: the operations
//! that would see them have been widened already, so only extensions and calls clear or set them.
//!
//! Blocks are visited in reverse postorder, so only a phi can use a value that has no parts yet.

use core::slice;

use super::Target;
use super::parts::{self, Parts};
use crate::ir::{Access, Expansion, Extension, Function, Op, Parameter, Signature, SlotInfo, Type, Value};
use crate::memory::{List, Pool, Table, Vec};
use crate::{Result, error};

fn has_wide_leaf(target: &Target<'_, '_>, parameters: &[Parameter]) -> bool {
    target.rules.parts(&target.facts, &target.module.shapes, parameters).any(|part| part.count > 1)
}

fn own_signature(target: &Target<'_, '_>, function: &Function<'_>) -> Option<Signature> {
    Some(target.module[function.symbol].function()?.signature)
}

fn signature_of_result(function: &Function<'_>, result: Value) -> Option<Signature> {
    match function.op(function.operand(result, 0)) {
        Op::Call(signature) | Op::Assembly(_, signature) => Some(signature),
        _ => None,
    }
}

/// Whether the leaves of the call that `result` belongs to are not its parts.
pub(super) fn renumbers(target: &Target<'_, '_>, function: &Function<'_>, result: Value) -> bool {
    signature_of_result(function, result)
        .is_some_and(|signature| has_wide_leaf(target, slice::from_ref(&target.module[signature].result)))
}

pub(super) fn renumbers_parameters(target: &Target<'_, '_>, function: &Function<'_>) -> bool {
    own_signature(target, function).is_some_and(|signature| has_wide_leaf(target, target.module[signature].parameters))
}

pub(super) fn divide<'a>(function: &mut Function<'a>, target: &Target<'_, 'a>) -> Result {
    let arena = function.arena();
    let mut divider = Divider {
        target,
        lists: Table::filled(arena, function.value_count(), List::EMPTY)?,
        pool: Pool::new(arena),
        first_parts: Vec::new(arena),
    };
    divider.renumber_parameters(function)?;
    let mut phis = Vec::new(arena);
    for block in function.reverse_postorder()? {
        let mut cursor = function.first(block);
        while let Some(value) = cursor {
            cursor = function.next(value);
            if function.op(value) == Op::Phi && !target.is_legal(function.ty(value)) {
                phis.push(value)?;
            }
            divider.visit(&mut Expansion::before(function, value), value)?;
        }
    }
    for phi in phis {
        for index in 0..function.operand_count(phi) {
            let incoming = divider.parts_of(function, function.operand(phi, index))?;
            core::iter::zip(&divider.pool[divider.lists[phi]], incoming)
                .try_for_each(|(&part, operand)| function.push_operand(part, operand))?;
        }
    }
    for value in function.values() {
        if matches!(function.op(value), Op::Parameter(_)) && !target.is_legal(function.ty(value)) {
            function.set_op(value, Op::Undefined);
        }
    }
    Ok(())
}

struct Divider<'d, 'a> {
    target: &'d Target<'d, 'a>,
    /// The parts of each instruction of an illegal type.
    lists: Table<'a, Value, List>,
    pool: Pool<'a, Value>,
    /// For each leaf of the parameters or the result in hand, the number of its first part.
    first_parts: Vec<'a, u32>,
}

impl<'a> Divider<'_, 'a> {
    fn divide(&self, ty: Type) -> (Type, u32) {
        self.target.rules.divide(&self.target.facts, ty)
    }

    fn number_leaves(&mut self, parameters: &[Parameter]) -> Result {
        let parts = self.target.rules.parts(&self.target.facts, &self.target.module.shapes, parameters);
        self.first_parts.clear();
        self.first_parts
            .extend(core::iter::zip(0.., parts).filter(|(_, part)| part.index == 0).map(|(number, _)| number))
    }

    fn renumber_parameters(&mut self, function: &mut Function<'a>) -> Result {
        let target = self.target;
        if let Some(signature) = own_signature(target, function).filter(|_| renumbers_parameters(target, function)) {
            self.number_leaves(target.module[signature].parameters)?;
            for value in function.values() {
                if let Op::Parameter(leaf) = function.op(value) {
                    function.set_op(value, Op::Parameter(self.first_parts[leaf as usize]));
                }
            }
            // This also forgets which value has which number.
            function.shrink_to_fit();
        }
        Ok(())
    }

    fn parts_of(&self, function: &mut Function<'a>, value: Value) -> Result<Parts<'a>> {
        let (op, (ty, count)) = (function.op(value), self.divide(function.ty(value)));
        if ty == function.ty(value) {
            return Vec::from_slice(function.arena(), &[value]);
        } else if !op.is_floating() {
            return Vec::from_slice(function.arena(), &self.pool[self.lists[value]]);
        }
        let mut parts = Vec::new(function.arena());
        for index in 0..count {
            let start = index * ty.bits();
            let word = function.words(value).map(|words| words[start as usize / 64]).or(function.as_constant(value));
            parts.push(match (op, word) {
                (_, Some(word)) => function.constant(ty, word >> (start % 64))?,
                (Op::Parameter(first), _) => function.floating(Op::Parameter(first + index), ty)?,
                (Op::Undefined, _) => function.undefined(ty)?,
                _ => return Err(error!(function.arena(), Unsupported, "an address as an integer of this width")),
            })?;
        }
        Ok(parts)
    }

    fn visit(&mut self, code: &mut Expansion<'_, 'a>, value: Value) -> Result {
        let (target, op, ty) = (self.target, code.function.op(value), code.ty(value));
        match op {
            Op::Call(signature) | Op::Assembly(_, signature) => {
                let info = &target.module[signature];
                self.number_leaves(slice::from_ref(&info.result))?;
                return self.pass(code, value, usize::from(matches!(op, Op::Call(_))), info.parameters);
            }
            Op::Return => {
                let Some(signature) = own_signature(target, code.function) else { return Ok(()) };
                return self.pass(code, value, 0, slice::from_ref(&target.module[signature].result));
            }
            Op::Result(leaf) => code.function.set_op(value, Op::Result(self.first_parts[leaf as usize])),
            _ => {}
        }
        if target.is_legal(ty) && self.has_legal_operands(code.function, value) {
            return Ok(());
        }
        let parts = self.build(code, value)?;
        if target.is_legal(ty) && ty != Type::Void {
            code.function.replace(value, parts[0]);
        } else {
            self.lists[value] = self.pool.list(&parts)?;
            code.function.remove(value);
        }
        Ok(())
    }

    fn has_legal_operands(&self, function: &Function<'_>, value: Value) -> bool {
        function.operands(value).all(|operand| self.target.is_legal(function.ty(operand)))
    }

    /// Divides the operands from `first` on, which are the leaves of `parameters`.
    fn pass(&mut self, code: &mut Expansion<'_, 'a>, value: Value, first: usize, parameters: &[Parameter]) -> Result {
        if self.has_legal_operands(code.function, value) {
            return Ok(());
        }
        let shapes = &self.target.module.shapes;
        let extensions = parameters.iter().flat_map(|info| shapes.leaves(info.shape).map(|_| info.extension));
        let mut operands = Vec::collect(code.function.arena(), code.function.operands(value).take(first))?;
        for (index, extension) in core::iter::zip(first.., extensions) {
            let leaf = code.function.operand(value, index);
            let mut parts = self.parts_of(code.function, leaf)?;
            if extension != Extension::None {
                parts::extend_top(code, &mut parts, code.bits(leaf), extension == Extension::Sign)?;
            }
            operands.extend(parts)?;
        }
        code.function.set_operands(value, &operands)
    }

    /// Builds the parts of an instruction that has an illegal type or an illegal operand.
    fn build(&self, code: &mut Expansion<'_, 'a>, value: Value) -> Result<Parts<'a>> {
        let (arena, op, whole) = (code.function.arena(), code.function.op(value), code.ty(value));
        let (ty, count) = self.divide(whole);
        let mut operands = [(); 3].map(|()| Vec::new(arena));
        for index in (0..code.function.operand_count(value)).filter(|_| op != Op::Phi) {
            operands[index] = self.parts_of(code.function, code.function.operand(value, index))?;
        }
        let [first, second, third] = &mut operands;
        let source = || code.function.ty(code.function.operand(value, 0));
        let each = |code: &mut Expansion<'_, 'a>, part: &dyn Fn(&mut Expansion<'_, 'a>, usize) -> Result<Value>| {
            let mut parts = Vec::new(arena);
            (0..count as usize).try_for_each(|index| parts.push(part(code, index)?))?;
            Ok(parts)
        };
        match op {
            Op::Phi => each(code, &|code, _| code.builder().emit(op, ty, &[])),
            Op::Result(leaf) => each(code, &|code, at| code.builder().result(first[0], leaf + at as u32, ty)),
            Op::And | Op::Or | Op::Xor => each(code, &|code, at| code.binary(op, first[at], second[at])),
            Op::Select => each(code, &|code, at| code.select(first[0], second[at], third[at])),
            Op::Freeze => each(code, &|code, at| code.unary(op, first[at])),
            Op::Trunc => each(code, &|code, at| code.resize(first[at], ty.bits(), false)),
            Op::ZExt | Op::SExt => {
                let (bits, signed) = (source().bits(), op == Op::SExt);
                parts::extend_top(code, first, bits, signed)?;
                let top = code.resize(first[first.len() - 1], ty.bits(), signed)?;
                first.pop();
                first.push(top)?;
                if first.len() < count as usize {
                    first.resize(count as usize, if signed { code.sign_mask(top)? } else { code.constant(ty, 0)? })?;
                }
                Ok(first.take())
            }
            Op::Bitcast if first.len() == count as usize => each(code, &|code, at| code.bitcast(first[at], ty)),
            Op::Bitcast => {
                // A float register that is wider than any integer one.
                let access = Access { align_log2: whole.bytes().ilog2() as u8, ..Access::default() };
                let slot = SlotInfo { bytes: whole.bytes().into(), align_log2: access.align_log2 };
                let slot = code.builder().slot(slot, self.target.module.pointer())?;
                parts::store(code, slot, first, access)?;
                each(code, &|code, at| parts::load(code, slot, ty, at, access))
            }
            Op::Load(access) => each(code, &|code, at| parts::load(code, first[0], ty, at, access)),
            Op::Store(access) => parts::store(code, first[0], second, access).map(|()| Vec::new(arena)),
            // Where every argument is packed on the stack, parts lie as separate arguments would.
            Op::VaArg if count == 1 || self.target.facts.register_bits == 8 => {
                each(code, &|code, _| code.builder().emit(op, ty, first))
            }
            Op::VaArg => Err(error!(arena, Unsupported, "`va_arg` of {} bits", whole.bits())),
            Op::Add | Op::Sub => parts::sum(code, op, first, second),
            Op::Mul => parts::product(code, first, second),
            Op::Shl | Op::LShr | Op::AShr => parts::shift(code, self.target, op, first, second[0]),
            Op::Compare(predicate) => Vec::from_slice(arena, &[parts::compare(code, predicate, first, second)?]),
            _ => Err(error!(arena, Internal, "{op:?} is left with an illegal type")),
        }
    }
}
