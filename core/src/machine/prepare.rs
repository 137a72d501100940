//! Gives indirect jumps edges that can hold code.
//!
//! The allocator puts copies on edges, but an indirect jump goes straight to a label. So all
//! indirect jumps of a function become one, and each label moves to a block that only that jump
//! enters. That adds paths which the program never takes, so values get phis to stay defined along them.

use crate::Result;
use crate::analysis::Dominators;
use crate::ir::{Block, Builder, Function, Op, Symbol, Type};
use crate::memory::{Table, Vec};
use crate::passes::ssa::Ssa;

pub fn isolate_indirect_jumps(function: &mut Function<'_>) -> Result {
    let arena = function.arena();
    let jumps = function.blocks().filter(|&block| function.op(function.terminator(block)) == Op::IndirectJump);
    let sources = Vec::collect(arena, jumps)?;
    let Some(&first) = sources.first() else { return Ok(()) };

    let (old_blocks, hub) = (function.block_count(), function.add_block()?);
    let mut operands =
        Vec::collect(arena, sources.iter().map(|&source| function.operand(function.terminator(source), 0)))?;
    let pointer = function.ty(function.operand(function.terminator(first), 0));
    let mut builder = Builder::at_end(function, hub);
    let address = builder.phi(hub, pointer, &operands)?;
    builder.emit(Op::IndirectJump, Type::Void, &[address])?;

    let mut source_numbers = Table::filled(arena, old_blocks, None)?;
    sources.iter().enumerate().for_each(|(number, &source)| source_numbers[source] = Some(number));
    let number = |block: Block| source_numbers.get(block).copied().flatten();
    for target in source_numbers.keys() {
        if function.predecessors(target).iter().all(|edge| number(edge.block).is_none()) {
            continue;
        }
        let landing = function.add_block()?;
        function.set_label(landing, function.label(target).unwrap_or(Symbol::NONE));
        function.set_label(target, Symbol::NONE);
        function.add_edge(hub, landing)?;
        for phi in Vec::collect(arena, function.phis(target))? {
            let ty = function.ty(phi);
            operands.fill(function.undefined(ty)?);
            for (edge, operand) in function.predecessors(target).iter().zip(function.operands(phi)) {
                if let Some(number) = number(edge.block) {
                    operands[number] = operand;
                }
            }
            let merged = Builder::at_end(function, hub).phi(hub, ty, &operands)?;
            function.push_operand(phi, merged)?;
        }
        Builder::at_end(function, landing).jump(target)?;
    }
    for &source in &sources {
        (0..function.successors(source).len()).rev().for_each(|index| function.remove_edge(source, index));
        function.rewrite(function.terminator(source), Op::Jump, &[])?;
        function.add_edge(source, hub)?;
    }
    if sources.len() > 1 { restore_dominance(function) } else { Ok(()) }
}

/// Gives each use that its definition no longer dominates the value that reaches it.
fn restore_dominance(function: &mut Function<'_>) -> Result {
    let dominators = Dominators::new(function)?;
    let mut stranded = Vec::new(function.arena());
    for &block in dominators.preorder() {
        for user in function.instructions(block) {
            for (index, value) in function.operands(user).enumerate() {
                let place = function.reading_block(user, index);
                if !function.op(value).is_floating() && !dominators.dominates(function.block_of(value), place) {
                    stranded.push((value, user, index, place))?;
                }
            }
        }
    }
    stranded.sort_unstable();
    let mut ssa = Ssa::new(function, &dominators)?;
    for uses in stranded.chunk_by(|one, other| one.0 == other.0) {
        let value = uses[0].0;
        ssa.start(function.ty(value), [(function.block_of(value), value)])?;
        for &(_, user, index, place) in uses {
            let reaching = ssa.at_end(function, place)?;
            function.set_operand(user, index, reaching);
        }
    }
    Ok(())
}
