//! Passes over the whole program.

mod footprints;
mod heat;
mod inline;
mod splice;
mod unused;

use super::memory::promote_slots;
use crate::Result;
use crate::context::Context;
use crate::facts::Level;
use crate::ir::Function;
use heat::Heat;
use unused::drop_unused;

/// Works on the whole program, before any function is compiled.
pub fn optimize_module(context: &mut Context<'_, '_>) -> Result {
    let mut graph = context.timed("drop-unused", drop_unused)?;
    for &symbol in graph.callees_first() {
        let Some(mut function) = context.module.take_body(symbol) else { continue };
        if context.run(&promote_slots::PASS, &mut function)? {
            tidy(&mut function, context)?;
            function = function.compacted()?;
        }
        context.module.define(function)?;
    }
    let thorough = context.facts.is_narrow() && context.level != Level::O0;
    let heat = (thorough && context.level == Level::O2).then(|| Heat::new(context.module, &graph)).transpose()?;
    if context.timed("inline", |context| inline::run(context, &graph, heat.as_ref()))? {
        graph = context.timed("drop-unused", drop_unused)?;
    }
    if thorough {
        context.timed("footprints", |context| footprints::record(context.module, &graph))?;
    }
    Ok(())
}

/// Folds what a change to a function has exposed, so that its size can be judged.
fn tidy<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    context.run(&promote_slots::PASS, function)?;
    context.run(&super::simplify::PASS, function)?;
    Ok(())
}
