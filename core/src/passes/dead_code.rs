//! Removes instructions whose values nothing with an effect needs, cycles of phis included.
//!
//! Leaves the graph alone. Linear in the function.

use crate::Result;
use crate::context::{Context, Pass};
use crate::ir::{Block, Function};
use crate::memory::{BitSet, Vec};

pub const PASS: Pass = Pass { name: "dead-code", run };

fn run<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result<bool> {
    let removed = remove_dead_code(function)?;
    context.statistics.count(PASS.name, "removed", removed)?;
    Ok(removed != 0)
}

/// Returns how many instructions it removed.
pub(crate) fn remove_dead_code(function: &mut Function<'_>) -> Result<u32> {
    let mut live = BitSet::new(function.arena(), function.value_count())?;
    let mut pending = Vec::new(function.arena());
    // Operands mostly have lower numbers than their users, so one sweep downwards finds nearly all.
    for root in function.values().rev() {
        if function.block_of(root) == Block::NONE || !(live.contains(root) || function.op(root).has_effect()) {
            continue;
        }
        live.insert(root);
        let mut next = Some(root);
        while let Some(user) = next {
            for operand in function.operands(user) {
                if live.insert(operand) && operand > root {
                    pending.push(operand)?;
                }
            }
            next = pending.pop();
        }
    }
    let mut removed = 0;
    for value in function.values() {
        if !live.contains(value) && function.block_of(value) != Block::NONE {
            function.remove(value);
            removed += 1;
        }
    }
    Ok(removed)
}
