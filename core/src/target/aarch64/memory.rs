//! Selects loads, stores, atomics and the addresses of thread-local variables.

use super::expand::{ACQUIRES, RELEASES};
use super::operands::Modified;
use super::table::*;
use crate::Result;
use crate::ir::{AtomicOp, Op, Ordering, Symbol, ThreadModel, Value};
use crate::machine::{Operand, Registers, Role, Traits, Virtual};
use crate::target::word::select::{Selector, Span};
use crate::target::word::{Instruction, Marks, Opcode, Part, Target, thread_model};

/// The instruction that makes an atomic operation's new value.
pub fn atomic_opcode(op: AtomicOp) -> Option<Opcode> {
    Some(match op {
        AtomicOp::Exchange => Opcode::MOVE,
        AtomicOp::Add => ADD,
        AtomicOp::Sub => SUB,
        AtomicOp::And => AND,
        AtomicOp::Or => ORR,
        AtomicOp::Xor => EOR,
        _ => return None,
    })
}

/// A pointer as a base and an index that an access of `1 << size` bytes can add.
fn indexed(selector: &Selector<'_, '_>, pointer: Value, size: u8) -> Option<(Value, Modified)> {
    let is_only_address = !selector.usages[pointer].is_operand && !selector.is_invariant(pointer);
    if selector.function.op(pointer) != Op::PtrAdd || !is_only_address && selector.usages[pointer].count > 1 {
        return None;
    }
    let [base, offset] = selector.function.unpack(pointer);
    let suits = |index: &Modified| {
        (index.amount == 0 || index.amount == size.into())
            && if index.is_extended { index.mode & 3 == UXTW } else { index.mode == LSL }
    };
    let index = Modified::extended(selector, offset)
        .filter(suits)
        .or_else(|| Modified::shifted(selector, offset, false).filter(suits));
    // An addition that can do more of the work than the access can is worth its instruction.
    let is_cheaper = index.is_some() || Modified::of(selector, offset).is_none();
    (selector.number(offset).is_none() && is_cheaper && !selector.is_invariant(pointer))
        .then(|| (base, index.unwrap_or(Modified::plain(offset))))
}

pub fn access(selector: &mut Selector<'_, '_>, value: Value, ordering: Ordering) -> Result {
    let pointer = selector.function.operand(value, 0);
    let (instruction, data) = selector.access_for(value)?;
    let Format::Access { size, .. } = form(instruction.opcode).format else { return Err(selector.unselectable(value)) };
    if ordering > Ordering::Monotonic {
        let (address, is_load) = (selector.register(pointer)?, instruction.is(Marks::LOADS));
        if is_load {
            selector.define(value, data.value, Span::of(8 << size, false))?;
        }
        let ordered = Instruction::new(if is_load { LDAR } else { STLR }).plus(size.into()).marked(instruction.marks);
        return selector.emit_access(ordered, &[data, selector.using(address)]);
    }
    let Some((base, index)) = indexed(selector, pointer, size) else {
        return selector.address(pointer).and_then(|address| selector.access(instruction, data, address));
    };
    let mode = INDEXED | if index.is_extended { index.mode } else { UXTX } | if index.amount > 0 { SCALED } else { 0 };
    let (base, index) = (selector.register(base)?, selector.register(index.source)?);
    selector.emit_access(instruction.with(mode), &[data, selector.using(base), selector.using(index)])
}

pub fn access_symbol(
    selector: &mut Selector<'_, '_>,
    access: Instruction,
    data: Operand,
    symbol: Symbol,
) -> Result<bool> {
    let align_log2 = selector.module[symbol].align_log2.min(12);
    let Format::Access { size, .. } = form(access.opcode).format else { return Ok(false) };
    if align_log2 < size || access.immediate % (1 << size) != 0 {
        return Ok(false);
    }
    // All of an aligned stretch lies in one page.
    let page = Instruction::new(ADRP).to(Target::Symbol(symbol, Part::High)).plus(access.immediate & -1 << align_log2);
    let page = selector.remake(page, 0, 1)?;
    selector.emit_access(access.to(Target::Symbol(symbol, Part::Low)), &[data, selector.using(page)]).map(|()| true)
}

pub fn atomic(selector: &mut Selector<'_, '_>, value: Value, ordering: Ordering) -> Result<(Virtual, Span)> {
    let (function, bits) = (selector.function, selector.bits(value));
    let [pointer, operand] = function.unpack(value);
    let acquires = matches!(ordering, Ordering::Acquire | Ordering::AcquireRelease | Ordering::Sequential);
    let mode = if acquires { ACQUIRES } else { 0 } | if ordering >= Ordering::Release { RELEASES } else { 0 };
    let (found, status, address, size) =
        (selector.fresh(0)?, selector.fresh(0)?, selector.register(pointer)?, bits.ilog2() as i32 - 3);
    let (instruction, third, last) = match function.op(value) {
        Op::Atomic(op, _) => {
            let (opcode, new) = (atomic_opcode(op).ok_or_else(|| selector.unselectable(value))?, selector.fresh(0)?);
            (
                Instruction::new(ATOMIC).plus(4 * i32::from(opcode.0) + size),
                selector.operand(Role::EarlyDef, new),
                operand,
            )
        }
        _ => {
            let expected = if bits < 32 { selector.extended(operand, false)? } else { selector.source(operand)? };
            (Instruction::new(COMPARE_EXCHANGE).plus(size), selector.using(expected), function.operand(value, 2))
        }
    };
    let ([first, second], last) =
        ([found, status].map(|register| selector.operand(Role::EarlyDef, register)), selector.source(last)?);
    selector.flags = None;
    selector.emit(
        instruction.with(mode).marked(Marks::ORDERED),
        Traits::EFFECT,
        &[first, second, third, selector.using(address), selector.using(last)],
    )?;
    Ok((found, Span::of(bits, false)))
}

pub fn thread_local(selector: &mut Selector<'_, '_>, symbol: Symbol) -> Result<Virtual> {
    let part = |opcode, part| Instruction::new(opcode).to(Target::Symbol(symbol, part)).with(WIDE);
    let offset = match thread_model(selector.module, symbol) {
        ThreadModel::LocalExec => {
            let thread = selector.compute(Instruction::new(MRS_THREAD), &[])?;
            let high = selector.compute(part(ADD_IMMEDIATE, Part::ThreadHigh), &[thread])?;
            return selector.compute(part(ADD_IMMEDIATE, Part::ThreadLow), &[high]);
        }
        ThreadModel::InitialExec => selector.remake(part(Opcode::ADDRESS, Part::InitialHigh), 0, 3)?,
        _ => {
            // The resolver keeps every register but its result, the link and the flags.
            let offset = selector.fresh(0)?;
            let operands = [Operand::fixed(Role::Def, offset, X0), selector.clobber(Registers::span(X0.0, X1.0))];
            selector.emit(part(THREAD_DYNAMIC, Part::DynamicHigh), Traits::empty(), &operands).map(|()| offset)?
        }
    };
    let thread = selector.compute(Instruction::new(MRS_THREAD), &[])?;
    selector.compute(Instruction::new(ADD).with(WIDE), &[thread, offset])
}
