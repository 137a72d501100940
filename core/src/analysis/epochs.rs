//! Stretches of a function in which some kind of instruction does not run.
//!
//! Such an instruction starts an epoch, and so does a block where different epochs meet. If one
//! point dominates another and both are in one epoch, no such instruction runs between them.

use super::Loops;
use crate::Result;
use crate::ir::{Block, Function, Value};
use crate::memory::{Table, Vec};

/// An epoch is named by the instruction that starts it, or by the terminator of the block that does.
pub struct Epochs<'a>(Table<'a, Block, [Value; 2]>);

impl<'a> Epochs<'a> {
    /// `starts` is not asked about terminators.
    pub fn new(function: &Function<'a>, loops: &Loops<'_>, starts: impl Fn(Value) -> bool) -> Result<Self> {
        let mut epochs = Table::filled(function.arena(), function.block_count(), [Value::NONE; 2])?;
        let mut lasts = Vec::with_capacity(function.arena(), loops.order().len())?;
        let mut disturbed = 0u32;
        for &block in loops.order() {
            let last = function.instructions_backward(block).skip(1).find(|&value| starts(value));
            disturbed += u32::from(last.is_some());
            lasts.push((last, disturbed))?;
        }
        for (index, &block) in loops.order().iter().enumerate() {
            let around = loops.innermost(block).filter(|_| loops.is_header(block));
            let quiet = around.filter(|&around| lasts[index + loops.blocks(around).len() - 1].1 == lasts[index - 1].1);
            let sources = function.predecessors(block).iter().map(|edge| edge.block);
            let outside = sources.filter(|&source| !quiet.is_some_and(|around| loops.contains(around, source)));
            let mut entering = outside.map(|source| epochs[source][1]);
            let common = entering.next().filter(|&first| first != Value::NONE && entering.all(|other| other == first));
            let start = common.unwrap_or(function.terminator(block));
            epochs[block] = [start, lasts[index].0.unwrap_or(start)];
        }
        Ok(Self(epochs))
    }

    pub fn at_start(&self, block: Block) -> Value {
        self.0[block][0]
    }

    pub fn at_end(&self, block: Block) -> Value {
        self.0[block][1]
    }
}
