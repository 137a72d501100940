//! Replaces one call with a copy of its callee's body.

use crate::Result;
use crate::ir::{Access, Block, Builder, Flags, Function, Module, Op, Passing, Slot, SlotInfo, Type, Value};
use crate::memory::{BitSet, Table, Vec};

/// Takes time in proportion to the callee and to what follows the call in its block. The callee has
/// no labels. The caller may be left with unreachable blocks.
pub(super) fn splice<'a>(caller: &mut Function<'a>, call: Value, callee: &Function<'a>, module: &Module<'a>) -> Result {
    let arena = caller.arena();
    let mut copy = Copy {
        callee,
        arguments: Vec::collect(arena, caller.operands(call).skip(1))?,
        first_slot: caller.slots.len() as u32,
        values: Table::filled(arena, callee.value_count(), Value::NONE)?,
        blocks: Table::filled(arena, callee.block_count(), Block::NONE)?,
    };
    for &info in callee.slots.values() {
        caller.slots.push(info)?;
    }
    let results = Vec::collect(arena, caller.results(call))?;
    let site = caller.block_of(call);
    let rest = caller.split_block(call)?;
    let order = callee.reverse_postorder()?;

    let mut builder = Builder::before(caller, call);
    builder.move_to_end(site);
    let slots = copy.open_slots(&mut builder, call, module)?;
    let allocates = callee.values().any(|value| matches!(callee.op(value), Op::Alloca { .. }));
    let stack = allocates.then(|| builder.emit(Op::StackSave, module.pointer(), &[])).transpose()?;
    for &block in &order {
        copy.blocks[block] = if block == Block::ENTRY { site } else { caller.add_block()? };
    }
    copy.instructions(caller, call, &order)?;
    let returns = copy.edges(caller, &order, rest)?;

    let mut builder = Builder::before(caller, call);
    for (leaf, result) in results {
        let phi = builder.phi(rest, builder.function.ty(result), &[])?;
        for &exit in &returns {
            let value = copy.value(builder.function, callee.operand(exit, leaf as usize))?;
            builder.function.push_operand(phi, value)?;
        }
        builder.function.replace(result, phi);
    }
    if let Some(stack) = stack {
        builder.emit(Op::StackRestore, Type::Void, &[stack])?;
    }
    for slot in slots {
        builder.emit(Op::LifetimeEnd, Type::Void, &[slot])?;
    }
    caller.remove(call);
    Ok(())
}

struct Copy<'f, 'a> {
    callee: &'f Function<'a>,
    arguments: Vec<'a, Value>,
    first_slot: u32,
    values: Table<'a, Value, Value>,
    blocks: Table<'a, Block, Block>,
}

impl<'a> Copy<'_, 'a> {
    /// Starts the life of each slot that has no markers of its own, so that the copies at different
    /// sites can share room. Arguments passed by value get slots too. Returns their addresses.
    fn open_slots(
        &mut self,
        builder: &mut Builder<'_, 'a>,
        call: Value,
        module: &Module<'a>,
    ) -> Result<Vec<'a, Value>> {
        let callee = self.callee;
        let mut marked = BitSet::new(callee.arena(), callee.slots.len())?;
        for value in callee.blocks().flat_map(|block| callee.instructions(block)) {
            if callee.op(value) == Op::LifetimeStart
                && let Op::SlotAddress(slot) = callee.op(callee.operand(value, 0))
            {
                marked.insert(slot);
            }
        }
        let mut opened = Vec::new(callee.arena());
        for (slot, _) in callee.slots.iter().filter(|&(slot, info)| info.bytes != 0 && !marked.contains(slot)) {
            let address =
                builder.function.floating(Op::SlotAddress(Slot(self.first_slot + slot.0)), module.pointer())?;
            builder.emit(Op::LifetimeStart, Type::Void, &[address])?;
            opened.push(address)?;
        }

        let Op::Call(signature) = builder.function.op(call) else { return Ok(opened) };
        let mut leaf = 0;
        for parameter in module[signature].parameters {
            if let Passing::ByValue { shape, align_log2 } = parameter.passing {
                let (bytes, align_log2) = (module.shapes[shape].bytes, align_log2.max(module.shapes[shape].align_log2));
                let address = builder.slot(SlotInfo { bytes, align_log2 }, module.pointer())?;
                let length = builder.constant(module.pointer().as_int(), bytes)?;
                builder.emit(Op::LifetimeStart, Type::Void, &[address])?;
                builder.emit(Op::MemCopy(Access::default()), Type::Void, &[address, self.arguments[leaf], length])?;
                self.arguments[leaf] = address;
                opened.push(address)?;
            }
            leaf += module.shapes[parameter.shape].leaves as usize;
        }
        Ok(opened)
    }

    fn value(&mut self, caller: &mut Function<'a>, value: Value) -> Result<Value> {
        if self.values[value] == Value::NONE {
            self.values[value] = match self.callee.op(value) {
                Op::Parameter(leaf) => self.arguments[leaf as usize],
                Op::SlotAddress(slot) => {
                    caller.floating(Op::SlotAddress(Slot(self.first_slot + slot.0)), self.callee.ty(value))?
                }
                _ => caller.import(self.callee, value)?,
            };
        }
        Ok(self.values[value])
    }

    /// Copies everything but the operands of phis. Returns become jumps.
    fn instructions(&mut self, caller: &mut Function<'a>, call: Value, order: &[Block]) -> Result {
        let callee = self.callee;
        let mut operands = Vec::new(callee.arena());
        for &block in order {
            for value in callee.instructions(block) {
                let op = if callee.op(value) == Op::Return { Op::Jump } else { callee.op(value) };
                operands.clear();
                for operand in callee.operands(value).filter(|_| !matches!(op, Op::Phi | Op::Jump)) {
                    operands.push(self.value(caller, operand)?)?;
                }
                let new = caller.create(op, callee.ty(value), &operands)?;
                // The callee's arguments may now point to slots of the same frame.
                caller.set_flags(new, callee.flags(value) - Flags::TAIL);
                caller.set_location(new, callee.location(value).some().unwrap_or(caller.location(call)));
                caller.place(new, self.blocks[block], Value::NONE);
                self.values[value] = new;
            }
        }
        Ok(())
    }

    /// Adds the edges and the operands of phis. Returns the callee's returns, in the order of the
    /// predecessors of `rest`.
    fn edges(&mut self, caller: &mut Function<'a>, order: &[Block], rest: Block) -> Result<Vec<'a, Value>> {
        let callee = self.callee;
        let mut returns = Vec::new(callee.arena());
        for &block in order {
            if callee.op(callee.terminator(block)) == Op::Return {
                caller.add_edge(self.blocks[block], rest)?;
                returns.push(callee.terminator(block))?;
            }
            for edge in callee.successors(block) {
                caller.add_edge(self.blocks[block], self.blocks[edge.block])?;
                for phi in callee.phis(edge.block) {
                    let operand = self.value(caller, callee.operand(phi, edge.index()))?;
                    caller.push_operand(self.values[phi], operand)?;
                }
            }
        }
        Ok(returns)
    }
}
