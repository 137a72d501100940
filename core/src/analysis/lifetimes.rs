//! A rough picture of which values are live where, for passes that weigh registers.
//!
//! A value is taken to live from its block to the last block that uses it, in the order of
//! [`Loops::order`], and on to the end of any loop that uses it without defining it. That is too
//! long where the order passes blocks that lead elsewhere. Linear in the function.

use super::Loops;
use crate::Result;
use crate::ir::{Block, Function, Op, Value};
use crate::memory::{Table, Vec};

/// How many loops around a use are looked at.
const MOST_LOOPS: usize = 8;

pub struct Lifetimes<'a> {
    /// For each value, the position of its last block.
    ends: Table<'a, Value, u32>,
    /// By position, the registers that are live into each block.
    pressures: Vec<'a, u32>,
}

impl<'a> Lifetimes<'a> {
    /// `registers` says how many a value takes.
    pub fn new(function: &Function<'a>, loops: &Loops<'_>, registers: impl Fn(Value) -> u32) -> Result<Self> {
        let mut ends = Table::filled(function.arena(), function.value_count(), 0)?;
        let home = |value: Value| function.block_of(value).some().unwrap_or(Block::ENTRY);
        for &block in loops.order() {
            for user in function.instructions(block) {
                for (index, operand) in function.operands(user).enumerate() {
                    let place = function.reading_block(user, index);
                    let around = core::iter::successors(loops.innermost(place), |&inner| loops.parent(inner));
                    let outermost =
                        around.take(MOST_LOOPS).take_while(|&around| !loops.contains(around, home(operand))).last();
                    let last = outermost.and_then(|around| loops.blocks(around).last());
                    let end = loops.position(last.copied().unwrap_or(place));
                    ends[operand] = ends[operand].max(if end == u32::MAX { 0 } else { end });
                }
            }
        }
        let mut pressures = Vec::filled(function.arena(), loops.order().len() + 1, 0u32)?;
        for (value, &end) in ends.iter().filter(|&(_, &end)| end != 0) {
            let start = loops.position(home(value)).saturating_add((function.op(value) != Op::Phi).into()) as usize;
            if start <= end as usize {
                pressures[start] = pressures[start].wrapping_add(registers(value));
                pressures[end as usize + 1] = pressures[end as usize + 1].wrapping_sub(registers(value));
            }
        }
        (1..pressures.len())
            .for_each(|position| pressures[position] = pressures[position].wrapping_add(pressures[position - 1]));
        Ok(Self { ends, pressures })
    }

    /// Whether `value` is still needed in the block at `position`, or after it.
    pub fn reaches(&self, value: Value, position: u32) -> bool {
        self.ends.get(value).is_some_and(|&end| end >= position)
    }

    /// Records that `value` now lives as long as `other` did.
    pub fn extend(&mut self, value: Value, other: Value) {
        self.ends[value] = self.ends[value].max(self.ends[other]);
    }

    /// The registers that are live into the block at `position`.
    pub fn pressure(&self, position: u32) -> u32 {
        self.pressures[position as usize]
    }
}
