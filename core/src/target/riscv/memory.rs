//! Selects loads, stores, atomics and the addresses of thread-local variables.
//!
//! Orderings map to fences and annotations as the psABI's recommended table has them.

use super::table::*;
use super::{Model, Riscv};
use crate::Result;
use crate::ir::{AtomicOp, Op, Ordering, Symbol, ThreadModel, Value};
use crate::machine::{Operand, Role, Traits};
use crate::target::word::select::{Address, Selector, Span, ZERO as ZERO_REGISTER, fixed};
use crate::target::word::{Instruction, Marks, Opcode, Part, Target, thread_model};

const ALL: i32 = READS | WRITES;

fn fence(selector: &mut Selector<'_, '_>, before: i32, after: i32) -> Result {
    selector.effect(Instruction::new(FENCE).plus(before << 4 | after).marked(Marks::ORDERED), &[])
}

fn annotation(ordering: Ordering) -> u8 {
    match ordering {
        Ordering::Acquire => ACQUIRE,
        Ordering::Release => RELEASE,
        Ordering::AcquireRelease | Ordering::Sequential => ACQUIRE | RELEASE,
        _ => 0,
    }
}

/// The instruction for an atomic operation. A subtraction adds the negated operand.
pub fn atomic_opcode(op: AtomicOp) -> Option<Opcode> {
    Some(match op {
        AtomicOp::Exchange => AMOSWAP,
        AtomicOp::Add | AtomicOp::Sub => AMOADD,
        AtomicOp::And => AMOAND,
        AtomicOp::Or => AMOOR,
        AtomicOp::Xor => AMOXOR,
        AtomicOp::SMax => AMOMAX,
        AtomicOp::SMin => AMOMIN,
        AtomicOp::UMax => AMOMAXU,
        AtomicOp::UMin => AMOMINU,
        _ => return None,
    })
}

impl Riscv {
    pub(super) fn memory(&self, selector: &mut Selector<'_, '_>, value: Value) -> Result {
        let (function, op) = (selector.function, selector.function.op(value));
        match op {
            Op::Load(access) | Op::Store(access) => {
                let is_load = matches!(op, Op::Load(_));
                let address = selector.address(function.operand(value, 0))?;
                let (instruction, data) = selector.access_for(value)?;
                match (is_load, access.ordering) {
                    (true, Ordering::Sequential) => fence(selector, ALL, ALL)?,
                    (false, Ordering::Release | Ordering::Sequential) => fence(selector, ALL, WRITES)?,
                    _ => {}
                }
                selector.access(instruction, data, address)?;
                match (is_load, access.ordering) {
                    (true, Ordering::Acquire | Ordering::Sequential) => fence(selector, READS, ALL),
                    (false, Ordering::Sequential) => fence(selector, ALL, ALL),
                    _ => Ok(()),
                }
            }
            Op::Fence { single_thread: true, .. } => Ok(()),
            Op::Fence { ordering: Ordering::Acquire, .. } => fence(selector, READS, ALL),
            Op::Fence { ordering: Ordering::Release, .. } => fence(selector, ALL, WRITES),
            Op::Fence { ordering: Ordering::AcquireRelease, .. } => selector.effect(Instruction::new(FENCE_TSO), &[]),
            Op::Fence { .. } => fence(selector, ALL, ALL),
            Op::Atomic(_, access) | Op::CompareExchange(access) => self.atomic(selector, value, access.ordering),
            Op::ThreadLocal(symbol) => self.thread_local(selector, value, symbol),
            Op::VaStart => {
                let offset =
                    i64::from(selector.variadic.stack_bytes) - i64::from(selector.out.needs.spilled_argument_bytes);
                let (list, first) = (
                    selector.address(function.operand(value, 0))?,
                    selector.pointer(Address::in_frame(Target::Incoming).plus(offset))?,
                );
                selector.store(list, first, self.description.word_bytes)
            }
            _ => Err(selector.unselectable(value)),
        }
    }

    fn atomic(&self, selector: &mut Selector<'_, '_>, value: Value, ordering: Ordering) -> Result {
        let (function, bits) = (selector.function, selector.bits(value));
        let [pointer, operand] = function.unpack(value);
        let (found, address) = (selector.fresh(0)?, selector.register(pointer)?);
        let instruction = |opcode| {
            Instruction::new(opcode)
                .with(annotation(ordering) | if bits == 64 { LONG } else { 0 })
                .marked(Marks::ORDERED)
        };
        if let Op::Atomic(op, _) = function.op(value) {
            let mut source = selector.source(operand)?;
            if op == AtomicOp::Sub {
                source = selector.compute(Instruction::new(SUB), &[ZERO_REGISTER, source])?;
            }
            let opcode = atomic_opcode(op).ok_or_else(|| selector.unselectable(value))?;
            selector.emit(
                instruction(opcode),
                Traits::EFFECT,
                &[selector.defining(found), selector.using(address), selector.using(source)],
            )?;
        } else {
            let (status, expected, new) =
                (selector.fresh(0)?, selector.extended(operand, true)?, selector.source(function.operand(value, 2))?);
            let [first, second] = [found, status].map(|register| selector.operand(Role::EarlyDef, register));
            let operands = [first, second, selector.using(address), selector.using(expected), selector.using(new)];
            selector.emit(
                instruction(COMPARE_EXCHANGE).plus((ordering == Ordering::Sequential).into()),
                Traits::EFFECT,
                &operands,
            )?;
        }
        selector.define(value, found, Span::of(bits, true))
    }

    fn thread_local(&self, selector: &mut Selector<'_, '_>, value: Value, symbol: Symbol) -> Result {
        let part = |opcode, part| Instruction::new(opcode).to(Target::Symbol(symbol, part));
        let address = match thread_model(selector.module, symbol) {
            ThreadModel::LocalExec => {
                // The linker may drop the first two and rebase the third, so nothing else uses their results.
                let high = selector.compute(part(LUI, Part::ThreadHigh), &[])?;
                let sum = selector.compute(part(ADD, Part::ThreadAdd), &[high, fixed(TP)])?;
                selector.compute(part(ADDI, Part::ThreadLow), &[sum])?
            }
            ThreadModel::InitialExec => {
                let offset = selector.remake(part(Opcode::ADDRESS, Part::InitialHigh), 0, 3)?;
                selector.compute(Instruction::new(ADD), &[offset, fixed(TP)])?
            }
            _ => {
                let (result, routine) = (selector.fresh(0)?, selector.routine(b"__tls_get_addr")?);
                let operands = [Operand::fixed(Role::Def, result, A0), selector.clobber(selector.volatile())];
                selector.emit(
                    part(THREAD_DYNAMIC, Part::DynamicHigh).plus(routine.0 as i32),
                    Traits::empty(),
                    &operands,
                )?;
                result
            }
        };
        selector.define(value, address, Span::FULL)
    }

    pub(super) fn access_at(
        &self,
        selector: &mut Selector<'_, '_>,
        access: Instruction,
        data: Operand,
        symbol: Symbol,
    ) -> Result<bool> {
        let at = |part| Target::Symbol(symbol, part);
        if self.model == Model::Absolute {
            let high = selector.remake(Instruction::new(LUI).to(at(Part::High)).plus(access.immediate), 0, 1)?;
            return selector.emit_access(access.to(at(Part::Low)), &[data, selector.using(high)]).map(|()| true);
        } else if selector.is_in_loop() {
            return Ok(false);
        }
        let temporary = selector.fresh(0)?;
        let operands = [data, selector.operand(Role::EarlyDef, temporary)];
        let has_own = access.is(Marks::LOADS) && data.allowed == self.description.classes[0];
        selector.emit_access(access.to(at(Part::RelativeLow)), &operands[..if has_own { 1 } else { 2 }]).map(|()| true)
    }
}
