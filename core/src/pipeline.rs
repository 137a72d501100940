//! The whole way from a module to its object file.

use crate::analysis::CallGraph;
use crate::context::{Context, Pass};
use crate::facts::{Facts, Level};
use crate::ir::{Architecture, Linkage, Module};
use crate::object::{Object, Sink};
use crate::statistics::Statistics;
use crate::target::aarch64::Aarch64;
use crate::target::riscv::{self, Riscv};
use crate::target::word::{Generator, Isa};
use crate::target::{Backend, Emit, avr};
use crate::{Result, error, legalize, passes};

pub use crate::target::riscv::Image;

/// Compiles `module`, whose bodies are used up, and hands the output to `sink` in order.
pub fn compile<'a>(
    module: &mut Module<'a>,
    level: Level,
    emit: Emit,
    statistics: &mut Statistics<'a>,
    sink: &mut dyn Sink,
) -> Result {
    with_backend(module, emit, |module, backend| {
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

/// Compiles an RV32 module into `memory`, ready to run when that lies at `address`.
///
/// `resolve` gives the address of each symbol that the module uses and does not define, library
/// routines such as `memcpy` and `__divdi3` included. Run `fence.i` before calling the code.
pub fn compile_to_memory<'a>(
    module: &mut Module<'a>,
    level: Level,
    memory: &mut [u8],
    address: u32,
    resolve: &mut dyn FnMut(&[u8]) -> Option<u32>,
) -> Result<Image<'a>> {
    if module.architecture != Some(Architecture::Riscv32) {
        return Err(error!(module.arena(), Unsupported, "compiling to memory for a machine other than riscv32"));
    }
    // Absolute addresses reach everything.
    (module.position_independent, module.code_model) = (false, None);
    let isa = Riscv::new(module, false)?.without_relaxation();
    let mut backend = Generator::new(&isa, module, Emit::Object)?;
    generate(module, level, &mut Statistics::off(module.arena()), &mut backend)?;
    riscv::load(backend.object(module)?, memory, address, resolve)
}

/// Runs every stage up to machine code, which `backend` then holds.
pub fn generate<'a>(
    module: &mut Module<'a>,
    level: Level,
    statistics: &mut Statistics<'a>,
    backend: &mut (impl Backend<'a> + ?Sized),
) -> Result {
    let context = &mut Context { module, facts: backend.facts(level), level, statistics };
    passes::optimize_module(context)?;
    let graph = CallGraph::new(context.module)?;
    backend.begin(context, &graph)?;
    for (done, &symbol) in graph.callees_first().iter().enumerate() {
        (context.statistics.on_progress)(done, graph.callees_first().len());
        let emitted = context.module[symbol].linkage != Linkage::AvailableExternally;
        let Some(mut function) = context.module.take_body(symbol).filter(|_| emitted) else { continue };
        passes::optimize(&mut function, context)
            .and_then(|()| backend.prepare(&mut function))
            .and_then(|()| backend.with_rules(&mut |rules| legalize::run(&mut function, context, rules)))
            .and_then(|()| passes::finish(&mut function, context))
            .and_then(|()| backend.compile(function, context, &graph))
            .map_err(|error| context.arena().locate(error, context.module[symbol].place))?;
    }
    backend.end(context)
}

/// Runs the `chosen` passes over each function, or else all that come before legalising, and
/// verifies what they leave.
pub fn optimize<'a>(
    module: &mut Module<'a>,
    level: Level,
    chosen: Option<&[&Pass]>,
    statistics: &mut Statistics<'a>,
) -> Result {
    let context = &mut Context { facts: facts(module, level)?, module, level, statistics };
    if chosen.is_none() {
        passes::optimize_module(context)?;
    }
    for symbol in context.module.symbols() {
        let Some(mut function) = context.module.take_body(symbol) else { continue };
        match chosen {
            Some(chosen) => chosen.iter().try_for_each(|pass| context.run(pass, &mut function).map(drop))?,
            None => passes::optimize(&mut function, context)?,
        }
        context.module.define(function)?;
    }
    crate::ir::verify::module(context.module, crate::ir::verify::Form::Source)
}

/// What passes should assume about the module's target. Without a back end for it, that is an
/// ordinary machine as wide as its pointers.
pub fn facts(module: &mut Module<'_>, level: Level) -> Result<Facts> {
    match module.architecture {
        Some(_) => with_backend(module, Emit::Object, |_, backend| Ok(backend.facts(level))),
        None => Ok(Facts::word_machine(module.pointer().bits())),
    }
}

fn with_backend<'a, T>(
    module: &mut Module<'a>,
    emit: Emit,
    work: impl FnOnce(&mut Module<'a>, &mut dyn Backend<'a>) -> Result<T>,
) -> Result<T> {
    let isa: &dyn Isa = match module.architecture {
        Some(Architecture::Avr) => return avr::Target::new(module).and_then(|mut backend| work(module, &mut backend)),
        Some(Architecture::Aarch64) => &Aarch64::new(module)?,
        Some(Architecture::Riscv32) => &Riscv::new(module, false)?,
        Some(Architecture::Riscv64) => &Riscv::new(module, true)?,
        None if module.triple.is_empty() => {
            return Err(error!(module.arena(), Invalid, "the input names no target; give one"));
        }
        None => return Err(error!(module.arena(), Unsupported, "the target {}", crate::error::Lossy(module.triple))),
    };
    Generator::new(isa, module, emit).and_then(|mut backend| work(module, &mut backend))
}
