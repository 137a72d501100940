//! What a calling convention needs to know about a function or a call.
//!
//! Parameters, arguments and results appear in a body as the leaves of these shapes, in order.
//! Legalising changes the values and not the signature: a leaf wider than the target's widest
//! integer then appears as several values, lowest first, and a soft float as an integer.

use super::Shape;
use crate::key;

key!(
    /// Equal signatures have equal keys.
    pub Signature
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Extension {
    #[default]
    None,
    Zero,
    Sign,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Passing {
    #[default]
    Direct,
    /// A pointer to memory that the callee gets a copy of: `byval`.
    ByValue { shape: Shape, align_log2: u8 },
    /// A pointer to room for the result: `sret`.
    StructReturn(Shape),
    /// A pointer through which inline assembly reaches this shape: `elementtype`.
    Indirect(Shape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub shape: Shape,
    pub extension: Extension,
    pub passing: Passing,
    /// From `alignstack`; 0 if there is none.
    pub stack_align_log2: u8,
}

impl From<Shape> for Parameter {
    fn from(shape: Shape) -> Self {
        Self { shape, extension: Extension::None, passing: Passing::Direct, stack_align_log2: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Convention {
    /// The platform's. LLVM's `fastcc` and `coldcc` are read as this.
    #[default]
    C,
    /// An AVR interrupt handler that runs with interrupts off.
    AvrSignal,
    /// An AVR interrupt handler that turns interrupts on again.
    AvrInterrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignatureInfo<'a> {
    /// For a variadic call, the extra arguments too.
    pub parameters: &'a [Parameter],
    pub result: Parameter,
    /// For a variadic function or call, how many parameters are fixed.
    pub variadic: Option<u32>,
    pub convention: Convention,
}
