//! Reads the initial values of variables at compile time.

use crate::Result;
use crate::ir::{Data, Function, Module, Op, Symbol, Type, Value};

/// A variable's initial value, if that is certain.
pub(in crate::passes) fn initial_value<'m, 'a>(module: &'m Module<'a>, symbol: Symbol) -> Option<&'m Data<'a>> {
    let variable = module[symbol].variable()?;
    // A section of its own may be another memory, such as an EEPROM, or be patched after linking.
    let certain = module.is_definitive(symbol) && !variable.externally_initialized && module[symbol].section.is_none();
    variable.data.as_ref().filter(|_| certain)
}

/// The constant that a pointer points into, and how far.
pub(super) fn constant_source(function: &Function<'_>, module: &Module<'_>, pointer: Value) -> Option<(Symbol, u64)> {
    let (base, offset) = function.without_offsets(pointer);
    let Op::Address(symbol, start) = function.op(base) else { return None };
    initial_value(module, symbol).filter(|_| module[symbol].variable().is_some_and(|variable| variable.constant))?;
    Some((symbol, offset.checked_add(start.into())?.try_into().ok()?))
}

/// What a load of `ty` gives before the variable is first written, as an operation that stands in
/// no block.
pub(in crate::passes) fn initial_op(module: &Module<'_>, symbol: Symbol, offset: u64, ty: Type) -> Option<Op> {
    let (data, end) = (initial_value(module, symbol)?, offset.checked_add(ty.bytes().into())?);
    if end > module[symbol].variable()?.bytes || ty.bits() > 64 {
        return None;
    }
    let first = data.references.partition_point(|reference| reference.offset + u64::from(reference.bytes) <= offset);
    if let Some(reference) = data.references.get(first).filter(|reference| reference.offset < end) {
        let whole =
            reference.offset == offset && u32::from(reference.bytes) == ty.bytes() && reference.minus == Symbol::NONE;
        let addend = i32::try_from(reference.addend).ok()?;
        return (whole && module.pointer_to(reference.symbol) == ty).then_some(Op::Address(reference.symbol, addend));
    }
    let byte = |at: u64| usize::try_from(at).ok().and_then(|at| data.bytes.get(at)).copied().unwrap_or(0);
    Some(Op::constant((offset..end).rev().fold(0, |number, at| number << 8 | u64::from(byte(at))) & ty.mask()))
}

pub(super) fn read_constant(
    function: &mut Function<'_>,
    module: &Module<'_>,
    symbol: Symbol,
    offset: u64,
    ty: Type,
) -> Result<Option<Value>> {
    initial_op(module, symbol, offset, ty).map(|op| function.floating(op, ty)).transpose()
}
