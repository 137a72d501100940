//! The back ends, side by side.

pub(crate) mod aarch64;
pub mod avr;
pub(crate) mod riscv;
pub(crate) mod word;

use crate::Result;
use crate::analysis::CallGraph;
use crate::context::Context;
use crate::facts::{Facts, Level};
use crate::ir::{Function, Module};
use crate::legalize::Rules;
use crate::object::Sink;

/// The form of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emit {
    /// A relocatable ELF file.
    #[default]
    Object,
    /// Text that assembles to the same code.
    Assembly,
}

/// What the pipeline needs of a target. One is made for each module.
pub trait Backend<'a> {
    fn facts(&self, level: Level) -> Facts;

    /// Spells out what only the target knows, in a function that is about to be legalised.
    fn prepare(&self, _function: &mut Function<'a>) -> Result {
        Ok(())
    }

    /// Lends `work` the description of what selection takes.
    fn with_rules(&self, work: &mut dyn FnMut(&Rules<'_>) -> Result) -> Result;

    /// Looks over the whole program, before any function is compiled.
    fn begin(&mut self, context: &mut Context<'_, 'a>, graph: &CallGraph<'a>) -> Result;

    /// Turns a legal function into machine code, and keeps that. Its callees have come before it,
    /// unless they can call it back.
    fn compile(&mut self, function: Function<'a>, context: &mut Context<'_, 'a>, graph: &CallGraph<'a>) -> Result;

    /// Works on all the machine code at once.
    fn end(&mut self, context: &mut Context<'_, 'a>) -> Result;

    fn write(&mut self, module: &Module<'a>, emit: Emit, sink: &mut dyn Sink) -> Result;
}
