//! Moves the prologue down to the part of a function that needs it.
//!
//! The prologue goes at the start of one block that is in no cycle and dominates every block that
//! needs the frame. The blocks that it dominates are *framed*. An epilogue goes before each return
//! from a framed block, and on each edge from a framed block to one that is not.

use crate::Result;
use crate::analysis::{Dominators, Graph, Loops};
use crate::facts::Goal;
use crate::ir::Block;
use crate::memory::{BitSet, Vec};

pub struct Wrap<'a> {
    /// The block that starts with the prologue.
    pub prologue: Block,
    /// `None` if every block is framed.
    framed: Option<BitSet<'a, Block>>,
}

impl<'a> Wrap<'a> {
    /// The prologue at the entry, and an epilogue at each return.
    pub const WHOLE: Self = Self { prologue: Block::ENTRY, framed: None };

    /// A block `needs` the frame if it calls, reads or writes a saved register, or may touch the
    /// frame, also through a pointer. For [`Goal::Size`] no epilogue is added, given that the edges
    /// into one block share theirs.
    pub fn new(
        graph: &impl Graph<'a>,
        frequency: impl Fn(Block) -> u32,
        needs: impl Fn(Block) -> bool,
        goal: Goal,
    ) -> Result<Self> {
        if needs(Block::ENTRY) {
            return Ok(Self::WHOLE);
        }
        let dominators = Dominators::new(graph)?;
        let needy = dominators.preorder().iter().copied().filter(|&block| needs(block));
        let lowest = needy.reduce(|first, second| dominators.common(first, second));
        let Some(lowest) = lowest.filter(|&block| block != Block::ENTRY) else { return Ok(Self::WHOLE) };

        let cyclic = blocks_in_cycles(graph, &Loops::new(graph, &dominators)?)?;
        let mut above = core::iter::successors(Some(lowest), |&block| dominators.parent(block));
        let prologue = above.find(|&block| !cyclic.contains(block)).unwrap_or(Block::ENTRY);
        if frequency(prologue) >= frequency(Block::ENTRY) {
            return Ok(Self::WHOLE);
        }

        let mut framed = BitSet::new(graph.arena(), graph.block_count())?;
        dominators.subtree(prologue).iter().for_each(|&block| _ = framed.insert(block));
        if goal == Goal::Size {
            let unframed = dominators.preorder().iter().copied().filter(|&block| !framed.contains(block));
            let is_entered = |&block: &Block| graph.predecessors(block).iter().any(|edge| framed.contains(edge.block));
            let returns = unframed.clone().filter(|&block| graph.successors(block).is_empty()).count();
            if unframed.filter(is_entered).count() > returns {
                return Ok(Self::WHOLE);
            }
        }
        Ok(Self { prologue, framed: Some(framed) })
    }

    pub fn is_framed(&self, block: Block) -> bool {
        self.framed.as_ref().is_none_or(|framed| framed.contains(block))
    }

    /// Whether an edge needs an epilogue.
    pub fn leaves(&self, from: Block, to: Block) -> bool {
        self.is_framed(from) && !self.is_framed(to)
    }
}

/// Every block that an edge back in the order spans: cycles with several entries are no loops.
fn blocks_in_cycles<'a>(graph: &impl Graph<'a>, loops: &Loops<'_>) -> Result<BitSet<'a, Block>> {
    let order = loops.order();
    let mut cyclic = BitSet::new(graph.arena(), graph.block_count())?;
    let targets = |block: Block| graph.successors(block).iter().map(|edge| loops.position(edge.block));
    let earliest = Vec::collect(graph.arena(), order.iter().map(|&block| targets(block).min().unwrap_or(u32::MAX)))?;
    let mut reach = u32::MAX;
    for (position, &block) in order.iter().enumerate().rev() {
        reach = reach.min(earliest[position]);
        if reach <= position as u32 {
            cyclic.insert(block);
        }
    }
    Ok(cyclic)
}
