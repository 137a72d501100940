//! Passes over the whole program.

mod flash;
mod flow;
mod footprints;
mod heat;
mod inline;
mod merge;
mod outline;
mod propagate;
mod signatures;
mod splice;
mod substitute;
mod unused;

use super::loops::reroll;
use super::memory::{self, promote_slots};
use super::simplify;
use crate::Result;
use crate::analysis::CallGraph;
use crate::context::Context;
use crate::facts::Level;
use crate::ir::{Block, Function, Module, Symbol};
use crate::memory::Vec;
use heat::Heat;
use unused::drop_unused;

/// Constants make calls direct and callees small, and inlining these brings out more constants.
const MOST_ROUNDS: u32 = 3;
/// Another round follows one that removed more than one instruction in this many.
const LEAST_PROGRESS: usize = 25;

pub(super) fn optimize_module(context: &mut Context<'_, '_>) -> Result {
    let mut graph = context.timed("drop-unused", drop_unused)?;
    for &symbol in graph.callees_first() {
        let Some(mut function) = context.module.take_body(symbol) else { continue };
        if context.run(&promote_slots::PASS, &mut function)? {
            tidy(&mut function, context)?;
        }
        context.module.define(function)?;
    }
    inline_calls(context, &mut graph, false)?;
    if context.level == Level::O0 {
        return spare_ram(context, &graph);
    }
    if context.facts.is_narrow() {
        for _ in 0..MOST_ROUNDS {
            let before = size(context.module, &graph);
            if specialize(context, &mut graph)? {
                inline_calls(context, &mut graph, false)?;
            }
            if size(context.module, &graph) + before / LEAST_PROGRESS >= before {
                break;
            }
        }
        if context.timed("merge", |context| merge::run(context, &graph))? {
            graph = context.timed("drop-unused", drop_unused)?;
        }
        if context.level == Level::O2 {
            inline_calls(context, &mut graph, true)?;
        }
        for &symbol in graph.callees_first() {
            let Some(mut function) = context.module.take_body(symbol) else { continue };
            if context.optimizes(symbol) {
                context.run(&reroll::PASS, &mut function)?;
            }
            context.module.define(function)?;
        }
        if context.timed("outline-expressions", |context| outline::run(context, &graph))? {
            graph = context.timed("drop-unused", drop_unused)?;
        }
        spare_ram(context, &graph)?;
        context.timed("footprints", |context| footprints::record(context.module, &graph))?;
    }
    Ok(())
}

fn spare_ram<'a>(context: &mut Context<'_, 'a>, graph: &CallGraph<'a>) -> Result {
    if context.facts.constants_in_flash {
        context.timed("constants-in-flash", |context| flash::run(context, graph))
    } else {
        Ok(())
    }
}

fn size(module: &Module<'_>, graph: &CallGraph<'_>) -> usize {
    let bodies = graph.callees_first().iter().filter_map(|&symbol| module.body(symbol));
    bodies.map(|body| body.values().filter(|&value| body.block_of(value) != Block::NONE).count()).sum()
}

fn inline_calls<'a>(context: &mut Context<'_, 'a>, graph: &mut CallGraph<'a>, for_speed: bool) -> Result {
    let heat = for_speed.then(|| context.timed("inline", |context| Heat::new(context.module, graph))).transpose()?;
    if inline::run(context, graph, heat.as_ref())? {
        *graph = context.timed("drop-unused", drop_unused)?;
    }
    Ok(())
}

/// Fits functions and data to the way that they are used. Returns whether anything changed.
fn specialize<'a>(context: &mut Context<'_, 'a>, graph: &mut CallGraph<'a>) -> Result<bool> {
    let propagated = context.timed("propagate", |context| propagate::run(context, graph))?;
    let any = propagated.is_some();
    if any {
        *graph = context.timed("drop-unused", drop_unused)?;
    }
    let mut changed: Vec<Symbol> = context.timed("signatures", |context| signatures::run(context, graph))?;
    changed.extend(propagated.into_iter().flatten())?;
    changed.sort_unstable();
    changed.dedup_by(|first, second| first == second);
    for &symbol in &changed {
        let Some(mut function) = context.module.take_body(symbol) else { continue };
        tidy(&mut function, context)?;
        context.module.define(function)?;
    }
    if !changed.is_empty() {
        *graph = context.timed("drop-unused", drop_unused)?;
    }
    Ok(any || !changed.is_empty())
}

/// Folds what a change to a function has exposed, so that its size can be judged.
fn tidy<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    context.run(&simplify::PASS, function)?;
    if context.run(&promote_slots::PASS, function)? {
        context.run(&simplify::PASS, function)?;
    }
    if context.level != Level::O0 {
        memory::optimize(function, context)?;
    }
    *function = function.compacted()?;
    Ok(())
}
