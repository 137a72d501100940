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
mod program;
mod ssa;

pub use program::optimize_module;

use crate::Result;
use crate::context::{Context, Pass};
use crate::facts::Level;
use crate::ir::Function;

/// Every pass over one function that can be asked for by name.
pub const ALL: &[&Pass] = &[&dead_code::PASS, &memory::promote_slots::PASS];

pub fn named(name: &str) -> Option<&'static Pass> {
    ALL.iter().copied().find(|pass| pass.name == name)
}

/// Optimises a function that has not been legalised.
pub fn optimize<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    if context.level == Level::O0 {
        return Ok(());
    }
    context.run(&dead_code::PASS, function)?;
    Ok(())
}

/// Shapes a legal function for selection. It stays legal, and has no unreachable block.
pub fn finish<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    function.remove_unreachable()?;
    context.run(&dead_code::PASS, function)?;
    Ok(())
}
