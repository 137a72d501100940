//! The whole way from a module to its object file.

use crate::analysis::CallGraph;
use crate::context::Context;
use crate::facts::{Facts, Level};
use crate::ir::{Architecture, Linkage, Module};
use crate::object::{Object, Sink};
use crate::statistics::Statistics;
use crate::target::{Backend, Emit, avr};
use crate::{Result, error, legalize, passes};

/// Compiles `module`, whose bodies are used up, and hands the output to `sink` in order.
pub fn compile<'a>(
    module: &mut Module<'a>,
    level: Level,
    emit: Emit,
    statistics: &mut Statistics<'a>,
    sink: &mut dyn Sink,
) -> Result {
    with_backend(module, |module, backend| {
        generate(module, level, statistics, backend)?;
        let start = statistics.start();
        backend.write(module, emit, sink)?;
        statistics.finish("write", start)
    })
}

/// Compiles a whole AVR program for [`avr::link`], which supplies the runtime.
pub fn compile_for_link<'a>(
    module: &mut Module<'a>,
    level: Level,
    statistics: &mut Statistics<'a>,
) -> Result<Object<'a>> {
    let mut backend = avr::Target::new(module)?;
    generate(module, level, statistics, &mut backend)?;
    avr::assembly::encode(module, &backend.device, &backend.listings, false)
}

/// Runs every stage up to machine code, which `backend` then holds.
pub fn generate<'a>(
    module: &mut Module<'a>,
    level: Level,
    statistics: &mut Statistics<'a>,
    backend: &mut dyn Backend<'a>,
) -> Result {
    let context = &mut Context { module, facts: backend.facts(level), level, statistics };
    passes::optimize_module(context)?;
    let graph = CallGraph::new(context.module)?;
    backend.begin(context, &graph)?;
    for &symbol in graph.callees_first() {
        let emitted = context.module[symbol].linkage != Linkage::AvailableExternally;
        let Some(mut function) = context.module.take_body(symbol).filter(|_| emitted) else { continue };
        passes::optimize(&mut function, context)
            .and_then(|()| backend.with_rules(&mut |rules| legalize::run(&mut function, context, rules)))
            .and_then(|()| passes::finish(&mut function, context))
            .and_then(|()| backend.compile(function, context, &graph))
            .map_err(|error| context.arena().locate(error, context.module[symbol].place))?;
    }
    backend.end(context)
}

/// What passes should assume about the module's target. Without a back end for it, that is an
/// ordinary machine as wide as its pointers.
pub fn facts(module: &mut Module<'_>, level: Level) -> Result<Facts> {
    match module.architecture {
        Some(_) => with_backend(module, |_, backend| Ok(backend.facts(level))),
        None => Ok(Facts::word_machine(module.pointer().bits())),
    }
}

fn with_backend<'a, T>(
    module: &mut Module<'a>,
    work: impl FnOnce(&mut Module<'a>, &mut dyn Backend<'a>) -> Result<T>,
) -> Result<T> {
    match module.architecture {
        Some(Architecture::Avr) => avr::Target::new(module).and_then(|mut backend| work(module, &mut backend)),
        _ if module.triple.is_empty() => Err(error!(module.arena(), Invalid, "the input names no target; give one")),
        _ => Err(error!(module.arena(), Unsupported, "the target {}", crate::error::Lossy(module.triple))),
    }
}
