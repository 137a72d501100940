//! The passes over the IR, and the order in which they run.
//!
//! Input has mostly been through LLVM's optimiser. These passes clean up after reading, inlining
//! and legalising, cope with input that was never optimised, and win what a middle end that
//! assumed a wide machine leaves on a narrow one. They test [`Facts`](crate::facts::Facts), never
//! the architecture.

mod cost;
mod dead_code;
mod duplicate;
mod memory;
mod narrow;
mod program;
mod select_branches;
mod simplify;
mod sink;
mod ssa;
mod thaw;
mod thread_jumps;
mod tidy_graph;

pub use program::optimize_module;

use crate::Result;
use crate::context::{Context, Pass};
use crate::facts::Level;
use crate::ir::Function;

/// Every pass over one function that can be asked for by name.
pub const ALL: &[&Pass] = &[
    &dead_code::PASS,
    &memory::promote_slots::PASS,
    &narrow::PASS,
    &select_branches::PASS,
    &simplify::PASS,
    &simplify::VALUE_NUMBERING,
    &sink::PASS,
    &thaw::PASS,
    &thread_jumps::PASS,
    &tidy_graph::PASS,
];

pub fn named(name: &str) -> Option<&'static Pass> {
    ALL.iter().copied().find(|pass| pass.name == name)
}

/// Optimises a function that has not been legalised.
pub fn optimize<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    if context.level == Level::O0 {
        return Ok(());
    }
    context.run(&simplify::PASS, function)?;
    if context.run(&thread_jumps::PASS, function)? {
        context.run(&thread_jumps::PASS, function)?;
    }
    context.run(&narrow::PASS, function)?;
    Ok(())
}

/// Shapes a legal function for selection. It stays legal, and has no unreachable block.
pub fn finish<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    let optimizing = context.level != Level::O0;
    context.run(&thaw::PASS, function)?;
    if optimizing {
        context.run(&simplify::VALUE_NUMBERING, function)?;
    } else {
        function.remove_unreachable()?;
    }
    let branched = !context.facts.conditional_move && context.run(&select_branches::PASS, function)?;
    if branched && optimizing {
        context.run(&thread_jumps::PASS, function)?;
    }
    context.run(&sink::PASS, function)?;
    if branched {
        context.run(&tidy_graph::PASS, function)?;
    }
    Ok(())
}
