//! Passes over loops.

mod exit_test;
mod induction;
pub(super) mod licm;
mod linear;
mod nest;
pub(super) mod promote;
pub(super) mod reroll;
pub(super) mod rotate;
pub(super) mod steps;
pub(super) mod strength;
pub(super) mod unroll;
pub(super) mod unswitch;

use super::{memory, simplify};
use crate::Result;
use crate::context::Context;
use crate::facts::Goal;
use crate::ir::Function;

/// Changes the shape of loops, and what they keep in memory. On a wide machine, LLVM has done that.
pub(super) fn restructure<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    // LLVM leaves the loops of its smallest code unrotated.
    let rotates = context.facts.is_narrow() || context.goal(function.symbol) == Goal::Size;
    if rotates && context.run(&rotate::PASS, function)? {
        context.run(&simplify::PASS, function)?;
    }
    if !context.facts.is_narrow() {
        return Ok(());
    }
    if context.run(&unswitch::PASS, function)? | context.run(&memory::merge_loads::PASS, function)? {
        context.run(&simplify::PASS, function)?;
    }
    if context.run(&promote::PASS, function)? | context.run(&unroll::PASS, function)? {
        context.run(&simplify::PASS, function)?;
    }
    memory::optimize(function, context)
}

/// Makes the arithmetic in loops cheaper. Few passes can see through the result, so it comes late.
pub(super) fn reduce<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    let Some(nest) = context.timed(licm::PASS.name, |_| nest::Nest::new(function))? else { return Ok(()) };
    // On a wide machine LLVM has hoisted the loads already.
    context.timed(licm::PASS.name, |context| licm::hoist_all(function, context, &nest, context.facts.is_narrow()))?;
    context.timed(strength::PASS.name, |context| strength::reduce_all(function, context, &nest))?;
    Ok(())
}
