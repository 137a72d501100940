//! How often each block and edge is likely to run, judged from the code alone.
//!
//! One sweep pushes flow from the entry along the edges. A loop multiplies what enters it by its
//! trip count, and its exits are then scaled so that as much leaves as came in.

use super::{Graph, Loop, Loops};
use crate::Result;
use crate::ir::{Attributes, Block, Chance, Function, Module, Op, Predicate};
use crate::memory::{BitSet, Table, Vec};

/// The trip count of a loop about which nothing is known.
const USUAL_TRIPS: u64 = 8;
/// The chance of a branch that skips most of what the function has left to do.
const EARLY_EXIT: Chance = Chance(24);
/// The shares of a block's flow that edges of each kind get.
const USUAL_WEIGHT: u64 = 7 * 64;
const EXIT_WEIGHT: u64 = 64;
const COLD_WEIGHT: u64 = 1;
/// An exit is scaled for at most this many of the loops that it leaves, to keep the sweep linear.
const MOST_SCALINGS: u8 = 4;

/// What a block's instructions say about how often things run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint {
    /// The chance of the first of two successors, if the program states it.
    pub stated: Chance,
    /// A guess at that chance, used if loops and cold paths say nothing.
    pub guessed: Chance,
    /// The block is hardly ever run.
    pub cold: bool,
}

pub struct Frequencies<'a> {
    /// Each block's frequency, and where those of its successor edges start.
    blocks: Table<'a, Block, (u32, u32)>,
    edges: Vec<'a, u32>,
    cold: BitSet<'a, Block>,
}

/// An edge out of a loop that the sweep is in.
#[derive(Clone, Copy)]
struct Exit {
    edge: usize,
    target: Block,
    scalings: u8,
}

/// A loop that the sweep is in.
#[derive(Clone, Copy)]
struct Open {
    which: Loop,
    entering: u64,
    first_exit: usize,
}

impl<'a> Frequencies<'a> {
    /// The frequency of the entry block.
    pub const ENTRY: u32 = 256;
    /// No frequency is higher, so that a sum of a few products with small costs fits in 64 bits.
    pub const MOST: u32 = 1 << 28;

    /// The frequencies of a function's body.
    pub fn of(function: &Function<'a>, module: &Module<'_>, loops: &Loops<'_>) -> Result<Self> {
        Self::new(function, loops, |block| hint(function, module, block))
    }

    pub fn new(graph: &impl Graph<'a>, loops: &Loops<'_>, hint: impl Fn(Block) -> Hint) -> Result<Self> {
        let (arena, count) = (graph.arena(), graph.block_count());
        let mut flow = Self {
            blocks: Table::filled(arena, count, (0, 0))?,
            edges: Vec::with_capacity(arena, 2 * count)?,
            cold: BitSet::new(arena, count)?,
        };
        let mut hints = Vec::collect(arena, loops.order().iter().map(|&block| hint(block)))?;
        // The longest way from each block to the end, in blocks.
        let mut remaining: Table<'_, Block, u32> = Table::filled(arena, count, 0)?;
        for (&block, hint) in loops.order().iter().zip(&mut hints).rev() {
            let successors = graph.successors(block);
            let own = if loops.is_header(block) { USUAL_TRIPS as u32 } else { 1 };
            remaining[block] = own + successors.iter().map(|edge| remaining[edge.block]).max().unwrap_or(0);
            if let ([first, second], 0) = (successors, loops.depth(block)) {
                let leaves_early =
                    |side: Block, other: Block| remaining[other] >= 3 * remaining[side] + USUAL_TRIPS as u32;
                if leaves_early(first.block, second.block) {
                    hint.guessed = EARLY_EXIT;
                } else if leaves_early(second.block, first.block) {
                    hint.guessed = EARLY_EXIT.inverse();
                }
            }
            if hint.cold || !successors.is_empty() && successors.iter().all(|edge| flow.is_cold(edge.block)) {
                flow.cold.insert(block);
            }
        }

        let (mut open, mut exits) = (Vec::<Open>::new(arena), Vec::new(arena));
        for (&block, &hint) in loops.order().iter().zip(&hints) {
            while let Some(&finished) = open.last().filter(|open| !loops.contains(open.which, block)) {
                open.pop();
                flow.scale_exits(loops, finished, &mut exits);
            }
            let earlier = graph.predecessors(block).iter().filter(|e| loops.position(e.block) < loops.position(block));
            let mut frequency: u64 = earlier.map(|edge| u64::from(flow.edge(edge.block, edge.index()))).sum();
            if block == Block::ENTRY {
                frequency = Self::ENTRY.into();
            } else if let Some(which) = loops.innermost(block).filter(|_| loops.is_header(block)) {
                // However many tests come first, a loop is there to be run.
                if loops.depth(block) == 1 && !flow.is_cold(block) {
                    frequency = frequency.max(u64::from(Self::ENTRY) / 8);
                }
                open.push(Open { which, entering: frequency, first_exit: exits.len() })?;
                frequency *= USUAL_TRIPS;
            }
            flow.blocks[block] = (clamp(frequency), flow.edges.len() as u32);
            flow.distribute(graph, loops, block, hint, &mut exits)?;
        }
        Ok(flow)
    }

    fn distribute(
        &mut self,
        graph: &impl Graph<'a>,
        loops: &Loops<'_>,
        block: Block,
        hint: Hint,
        exits: &mut Vec<'_, Exit>,
    ) -> Result {
        let successors = graph.successors(block);
        let structural = |target: Block| match () {
            () if self.cold.contains(target) => COLD_WEIGHT,
            () if loops.leaves(block, target) => EXIT_WEIGHT,
            () => USUAL_WEIGHT,
        };
        let chance = match successors {
            [_, _] if hint.stated != Chance::UNKNOWN => hint.stated,
            [first, second] if structural(first.block) == structural(second.block) => hint.guessed,
            _ => Chance::UNKNOWN,
        };
        let weight = |index: usize| match (chance, index) {
            (Chance::UNKNOWN, _) => structural(successors[index].block),
            (_, 0) => chance.0.into(),
            _ => chance.inverse().0.into(),
        };
        let (frequency, total) = (u64::from(self.block(block)), (0..successors.len()).map(weight).sum::<u64>());
        for (index, edge) in successors.iter().enumerate() {
            if loops.leaves(block, edge.block) {
                exits.push(Exit { edge: self.edges.len(), target: edge.block, scalings: 0 })?;
            }
            let share = if successors.len() == 1 { frequency } else { frequency * weight(index) / total };
            self.edges.push(clamp(share))?;
        }
        Ok(())
    }

    /// Makes a loop's exits add up to what entered it, and keeps those that leave its parent too.
    fn scale_exits(&mut self, loops: &Loops<'_>, finished: Open, exits: &mut Vec<'_, Exit>) {
        let leaving: u64 = exits[finished.first_exit..].iter().map(|exit| u64::from(self.edges[exit.edge])).sum();
        let entering = u64::from(clamp(finished.entering));
        let mut kept = finished.first_exit;
        for index in finished.first_exit..exits.len() {
            let exit = exits[index];
            self.edges[exit.edge] = clamp(u64::from(self.edges[exit.edge]) * entering / leaving);
            let further = loops.parent(finished.which).is_some_and(|parent| !loops.contains(parent, exit.target));
            if further && exit.scalings < MOST_SCALINGS {
                exits[kept] = Exit { scalings: exit.scalings + 1, ..exit };
                kept += 1;
            }
        }
        exits.truncate(kept);
    }

    /// At least 1 for a reachable block; 0 for any other, and for one added later.
    #[inline]
    pub fn block(&self, block: Block) -> u32 {
        self.blocks.get(block).map_or(0, |entry| entry.0)
    }

    /// The frequency of the edge to the successor at `index` of a reachable block.
    #[inline]
    pub fn edge(&self, from: Block, index: usize) -> u32 {
        self.edges[self.blocks[from].1 as usize + index]
    }

    /// Whether the block leads only to a trap, or to a call that is cold or never returns.
    pub fn is_cold(&self, block: Block) -> bool {
        self.cold.contains(block)
    }
}

fn clamp(frequency: u64) -> u32 {
    frequency.clamp(1, Frequencies::MOST.into()) as u32
}

fn hint(function: &Function<'_>, module: &Module<'_>, block: Block) -> Hint {
    let last = function.terminator(block);
    let calls_cold = || {
        let mut callees = function.instructions(block).filter_map(|value| function.callee(value));
        callees.any(|callee| module[callee].attributes().contains(Attributes::COLD))
    };
    let cold = function.op(last) == Op::Unreachable || calls_cold();
    let Op::Branch(stated) = function.op(last) else { return Hint { cold, ..Hint::default() } };
    // Two numbers are seldom equal. A test of a bit says nothing.
    const SELDOM: Chance = Chance(64);
    let condition = function.operand(last, 0);
    let guessed = match function.op(condition) {
        Op::Compare(_) if function.op(function.operand(condition, 0)) == Op::And => Chance::UNKNOWN,
        Op::Compare(Predicate::Eq) => SELDOM,
        Op::Compare(Predicate::Ne) => SELDOM.inverse(),
        Op::Overflows(_) => Chance(16),
        _ => Chance::UNKNOWN,
    };
    Hint { stated, guessed, cold }
}
