//! Replaces values that stand in no block, which [`Function::replace`] cannot do.

use crate::Result;
use crate::ir::{Block, Function, Module, Op, Symbol, SymbolKind, Value};
use crate::memory::Table;

/// Makes each instruction that `replacements` covers use the replacements of its operands, all at
/// once. Returns how many operands changed.
pub(super) fn substitute(body: &mut Function<'_>, replacements: &Table<'_, Value, Value>) -> u32 {
    let mut changed = 0;
    for user in replacements.keys() {
        for index in 0..if body.block_of(user) == Block::NONE { 0 } else { body.operand_count(user) } {
            if let Some(new) = replacements.get(body.operand(user, index)).and_then(|new| new.some()) {
                body.set_operand(user, index, new);
                changed += 1;
            }
        }
    }
    changed
}

/// Makes all code and data name the replacement of each symbol that has one.
pub(super) fn redirect(module: &mut Module<'_>, replacements: &Table<'_, Symbol, Symbol>) -> Result {
    let replacement = |symbol: Symbol| replacements.get(symbol).and_then(|new| new.some());
    for symbol in module.symbols() {
        if let SymbolKind::Variable(variable) = &mut module[symbol].kind {
            for reference in variable.data.iter_mut().flat_map(|data| &mut data.references) {
                reference.symbol = replacement(reference.symbol).unwrap_or(reference.symbol);
            }
        }
        let Some(mut body) = module.take_body(symbol) else { continue };
        let mut values = Table::filled(body.arena(), body.value_count(), Value::NONE)?;
        for value in values.keys() {
            if let Op::Address(old, offset) = body.op(value)
                && let Some(new) = replacement(old)
            {
                values[value] = body.floating(Op::Address(new, offset), body.ty(value))?;
            }
        }
        substitute(&mut body, &values);
        module.define(body)?;
    }
    Ok(())
}
