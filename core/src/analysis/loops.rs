//! The nest of natural loops.
//!
//! A loop is a header and the blocks that reach an edge back to it without passing it. A cycle
//! with several entries has no header, so it is no loop: its blocks belong to whatever loop is
//! around it. Inner loops are found first and then stand for all their blocks, so a block is
//! visited once however deep the nest is.

use super::{Dominators, Graph};
use crate::ir::Block;
use crate::memory::{Table, Vec};
use crate::{Result, key};

key!(
    /// An inner loop has a lower number than the loops around it.
    pub Loop
);

#[derive(Clone, Copy)]
struct Record {
    header: Block,
    parent: Loop,
    /// A loop around this one, or itself: the way to the outermost that has been found.
    outer: Loop,
    depth: u32,
    /// Where its blocks start in the order, and how many there are.
    start: u32,
    size: u32,
    /// Where its next block goes while the order is being made.
    cursor: u32,
}

/// An unreachable block, or one added later, is in no loop.
pub struct Loops<'a> {
    loops: Table<'a, Loop, Record>,
    /// Each block's innermost loop and its position in the order.
    places: Table<'a, Block, (Loop, u32)>,
    order: Vec<'a, Block>,
}

impl<'a> Loops<'a> {
    pub fn new(graph: &impl Graph<'a>, dominators: &Dominators<'_>) -> Result<Self> {
        let arena = graph.arena();
        let mut nest = Self {
            loops: Table::new(arena),
            places: Table::filled(arena, graph.block_count(), (Loop::NONE, u32::MAX))?,
            order: Vec::from_slice(arena, dominators.preorder())?,
        };
        let mut pending = Vec::new(arena);
        for &header in dominators.preorder().iter().rev() {
            let sources = graph.predecessors(header).iter().map(|edge| edge.block);
            pending.extend(sources.filter(|&source| dominators.dominates(header, source)))?;
            if !pending.is_empty() {
                nest.gather(graph, dominators, header, &mut pending)?;
            }
        }
        nest.lay_out(dominators.preorder());
        Ok(nest)
    }

    /// Makes the loop of `header`, walking back from the latches in `pending`.
    fn gather(
        &mut self,
        graph: &impl Graph<'a>,
        dominators: &Dominators<'_>,
        header: Block,
        pending: &mut Vec<'_, Block>,
    ) -> Result {
        let new = Loop(self.loops.len() as u32);
        let (parent, outer) = (Loop::NONE, new);
        self.loops.push(Record { header, parent, outer, depth: 1, start: 0, size: 1, cursor: 0 })?;
        self.places[header].0 = new;
        while let Some(mut block) = pending.pop() {
            if let Some(found) = self.innermost(block) {
                let inner = self.outermost_found(found);
                if inner == new {
                    continue;
                }
                (self.loops[inner].parent, self.loops[inner].outer) = (new, new);
                self.loops[new].size += self.loops[inner].size;
                block = self.loops[inner].header;
            } else {
                self.places[block].0 = new;
                self.loops[new].size += 1;
            }
            let sources = graph.predecessors(block).iter().map(|edge| edge.block);
            pending.extend(sources.filter(|&source| dominators.is_reachable(source)))?;
        }
        Ok(())
    }

    fn outermost_found(&mut self, mut current: Loop) -> Loop {
        while self.loops[current].outer != current {
            self.loops[current].outer = self.loops[self.loops[current].outer].outer;
            current = self.loops[current].outer;
        }
        current
    }

    fn lay_out(&mut self, preorder: &[Block]) {
        let mut outside = 0;
        let mut take = |loops: &mut Table<'_, Loop, Record>, from: Loop, size: u32| {
            let cursor = from.some().map_or(&mut outside, |from| &mut loops[from].cursor);
            core::mem::replace(cursor, *cursor + size)
        };
        for &block in preorder {
            let own = self.places[block].0;
            if self.is_header(block) {
                let Record { parent, size, .. } = self.loops[own];
                let start = take(&mut self.loops, parent, size);
                let depth = parent.some().map_or(0, |parent| self.loops[parent].depth) + 1;
                self.loops[own] = Record { start, cursor: start, depth, ..self.loops[own] };
            }
            let position = take(&mut self.loops, own, 1);
            self.places[block].1 = position;
            self.order[position as usize] = block;
        }
    }

    pub fn len(&self) -> usize {
        self.loops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, each before those around it.
    pub fn inner_first(&self) -> impl DoubleEndedIterator<Item = Loop> + Clone + use<> {
        (0..self.loops.len() as u32).map(Loop)
    }

    /// The reachable blocks, each after its predecessors except along edges that close a cycle,
    /// with the blocks of every loop together.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The index of a block in [`Self::order`]; `u32::MAX` if it is not there.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.places.get(block).map_or(u32::MAX, |place| place.1)
    }

    /// A loop's part of [`Self::order`]: its header, then the rest, inner loops included.
    pub fn blocks(&self, of: Loop) -> &[Block] {
        &self.order[self.loops[of].start as usize..][..self.loops[of].size as usize]
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.places.get(block)?.0.some()
    }

    /// How many loops are around a block.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |of| self.loops[of].depth)
    }

    #[inline]
    pub fn header(&self, of: Loop) -> Block {
        self.loops[of].header
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block).is_some_and(|of| self.header(of) == block)
    }

    #[inline]
    pub fn parent(&self, of: Loop) -> Option<Loop> {
        self.loops[of].parent.some()
    }

    /// False for [`Block::NONE`], so a floating value is in no loop.
    #[inline]
    pub fn contains(&self, of: Loop, block: Block) -> bool {
        self.position(block).wrapping_sub(self.loops[of].start) < self.loops[of].size
    }

    /// Whether some loop is around `from` but not around `to`.
    #[inline]
    pub fn leaves(&self, from: Block, to: Block) -> bool {
        self.innermost(from).is_some_and(|of| !self.contains(of, to))
    }
}
