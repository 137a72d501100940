//! Reads LLVM IR into a [`Module`].
//!
//! ```text
//! text ─────┐   index: the globals' names          unit, symbols, data: the module's symbols
//!           ├─► and where each is defined ───────► body: a function, scalarised and verified
//! bitcode ──┘
//! ```
//!
//! A parser knows syntax only. It first indexes its input, and then hands one global at a time to
//! the layer on the right, which decides what everything means and in what order it is numbered.
//! That is why the text and the bitcode of a module give the same result.

mod body;
mod data;
mod marks;
mod operand;
mod symbols;
mod target;
mod text;
mod unit;

pub use self::target::architecture;
use self::text::Text;
use self::unit::{Class, Scope, Unit};
use crate::ir::{Architecture, Module, Shape, Shapes, Type};
use crate::{Arena, Result, error};

/// How deeply constant expressions may nest. Types and aggregate constants have no such limit.
const MOST_NESTING: u32 = 24;
/// How many scalars one aggregate or vector may hold when it is a value, not in memory.
const MOST_LEAVES: u64 = 1 << 15;

/// Reads and verifies a whole module. `target` supplies or overrides the one that it names.
pub fn read<'a>(arena: &'a Arena, input: &'a [u8], target: Option<Architecture>) -> Result<Module<'a>> {
    let mut module = Module::new(arena, Architecture::Riscv64)?;
    let mut unit = Unit::new(arena, 0, input)?;
    let mut text = Text::index(&mut unit)?;
    target::adopt(&mut module, &unit, target)?;

    let scope = &mut Scope { module: &mut module, unit: &mut unit };
    let order = scope.unit.in_order()?;
    for &global in &order {
        if scope.unit.globals[global].class != Class::List {
            scope.symbol(global)?;
        }
    }
    for &global in &order {
        text.declare(scope, global)?;
    }
    for &global in &order {
        if scope.unit.globals[global].has_body() {
            text.define(scope, global)?;
        }
    }
    while let Some(function) = scope.unit.late_labels.pop() {
        text.define(scope, function)?;
    }
    scope.add_assembly()?;
    symbols::pin_names_in_assembly(&mut module);
    symbols::resolve_aliases(&mut module)?;
    Ok(module)
}

/// The integer type of this width.
fn integer(arena: &Arena, bits: u64) -> Result<Type> {
    match bits {
        0 => Err(error!(arena, Invalid, "an integer needs at least one bit")),
        _ if bits > Type::MOST_BITS.into() => {
            Err(error!(arena, Limit, "the type i{bits} is wider than the limit of {} bits", Type::MOST_BITS))
        }
        _ => Ok(Type::int(bits as u32)),
    }
}

fn address_space(arena: &Arena, number: u64) -> Result<u8> {
    u8::try_from(number).map_err(|_| error!(arena, Unsupported, "the address space {number}"))
}

fn vector(shapes: &mut Shapes<'_>, arena: &Arena, element: Shape, count: u64) -> Result<Shape> {
    match (shapes.as_scalar(element), u32::try_from(count)) {
        (Some(element), Ok(count @ 1..)) => shapes.vector(element, count),
        _ => Err(error!(arena, Invalid, "a vector needs from 1 to 2^32 - 1 integers, pointers or floats")),
    }
}

fn refused_instruction(arena: &Arena, name: impl core::fmt::Display) -> crate::Error {
    let advice = "exceptions and `asm goto` are not compiled; use -fno-exceptions, or panic = \"abort\"";
    error!(arena, Unsupported, "the instruction {name} ({advice})")
}

fn refused_forwarding(arena: &Arena) -> crate::Error {
    error!(arena, Unsupported, "a musttail call that forwards variadic arguments")
}
