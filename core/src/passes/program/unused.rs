//! Drops the symbols that the program cannot reach.

use crate::Result;
use crate::analysis::CallGraph;
use crate::context::Context;
use crate::ir::SymbolKind;

/// Returns the call graph of what is left.
pub(super) fn drop_unused<'a>(context: &mut Context<'_, 'a>) -> Result<CallGraph<'a>> {
    let graph = CallGraph::new(context.module)?;
    let mut dropped = 0u32;
    for symbol in context.module.symbols() {
        if !graph.usage(symbol).reachable && !matches!(context.module[symbol].kind, SymbolKind::Absent) {
            context.module.remove(symbol);
            dropped += 1;
        }
    }
    context.statistics.count("drop-unused", "symbols dropped", dropped)?;
    Ok(graph)
}
