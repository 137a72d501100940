//! Lowers each switch to compares, bit tests and jump tables.
//!
//! Neighbouring cases with one destination make a cluster. A run of clusters becomes a table or a bit
//! test where that is cheaper than a tree of compares, and is otherwise divided at a wide gap or in the
//! middle. Each test narrows the known bounds, so that later ones can be left out.
//!
//! A switch that remains is a jump table: its operand has a legal type and is at most its last case,
//! its cases rise from near zero, and the gaps between them go to its first successor.

use crate::Result;
use crate::context::{Context, Pass};
use crate::facts::{Facts, Goal};
use crate::ir::{Attributes, Block, Builder, Function, Location, Op, Predicate, Type, Value, truncate};
use crate::memory::{Map, Vec};

pub const LOWER_SWITCH: Pass = Pass { name: "lower-switch", run };

/// Up to this many clusters are tested one after another.
const SHORT_CHAIN: usize = 3;

fn run<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result<bool> {
    let is_switch = |&block: &Block| function.op(function.terminator(block)) == Op::Switch;
    let blocks = Vec::collect(function.arena(), function.blocks().filter(is_switch))?;
    let may_tabulate = !context.module[function.symbol].attributes().contains(Attributes::NO_JUMP_TABLES);
    let (facts, goal) = (context.facts, context.goal(function.symbol));
    let (mut tables, mut bit_tests) = (0u32, 0u32);
    for &block in &blocks {
        let switch = function.terminator(block);
        let (operand, location) = (function.operand(switch, 0), function.location(switch));
        let (default, cases) = take_apart(function, block)?;
        let mut lowering = Lowering {
            function,
            facts,
            goal,
            may_tabulate,
            location,
            operand,
            bias: 0,
            default,
            tables: 0,
            bit_tests: 0,
        };
        lowering.lower(block, &cases)?;
        (tables, bit_tests) = (tables + lowering.tables, bit_tests + lowering.bit_tests);
    }
    context.statistics.count(LOWER_SWITCH.name, "switches", blocks.len() as u32)?;
    context.statistics.count(LOWER_SWITCH.name, "tables", tables)?;
    context.statistics.count(LOWER_SWITCH.name, "bit tests", bit_tests)?;
    Ok(!blocks.is_empty())
}

/// Removes a block's switch. Gives its default, and its other cases, as blocks that have no phis.
fn take_apart<'a>(function: &mut Function<'a>, block: Block) -> Result<(Block, Vec<'a, (Value, Block)>)> {
    let (arena, switch) = (function.arena(), function.terminator(block));
    let (mut landings, mut cases, mut default) = (Map::new(arena), Vec::new(arena), Block::NONE);
    for index in 0..function.successors(block).len() {
        let edge = function.successors(block)[index];
        let agrees = |&&(position, _): &&(usize, Block)| {
            function.phis(edge.block).all(|phi| function.operand(phi, position) == function.operand(phi, edge.index()))
        };
        let landing = match landings.get(&edge.block).filter(agrees) {
            Some(&(_, landing)) => landing,
            None if function.phis(edge.block).next().is_none() => edge.block,
            None => {
                let landing = function.split_edge(block, index)?;
                landings.insert(edge.block, (edge.index(), landing))?;
                landing
            }
        };
        if index == 0 {
            default = landing;
        } else if landing != default {
            cases.push((function.operand(switch, index), landing))?;
        }
    }
    (0..function.successors(block).len()).rev().for_each(|index| function.remove_edge(block, index));
    function.remove(switch);
    Ok((default, cases))
}

/// The keys from `low` to `high`, both included. A key is a case with its bias flipped.
#[derive(Clone, Copy)]
struct Cluster {
    low: u64,
    high: u64,
    target: Block,
}

/// Clusters that are still to be told apart in `block`, where the key is known to be within `bounds`.
struct Task<'c> {
    block: Block,
    clusters: &'c [Cluster],
    bounds: (u64, u64),
}

struct Lowering<'l, 'a> {
    function: &'l mut Function<'a>,
    facts: Facts,
    goal: Goal,
    may_tabulate: bool,
    location: Location,
    operand: Value,
    /// The sign bit if the cases lie closer together as signed numbers, or else zero.
    bias: u64,
    default: Block,
    tables: u32,
    bit_tests: u32,
}

impl<'a> Lowering<'_, 'a> {
    fn at_end(&mut self, block: Block) -> Builder<'_, 'a> {
        let mut builder = Builder::at_end(self.function, block);
        builder.location = self.location;
        builder
    }

    fn ty(&self) -> Type {
        self.function.ty(self.operand)
    }

    /// Whether every key is known to be one of the cases.
    fn is_covered(&self) -> bool {
        self.function.first(self.default).is_some_and(|first| self.function.op(first) == Op::Unreachable)
    }

    fn lower(&mut self, mut block: Block, cases: &[(Value, Block)]) -> Result {
        if self.ty().bits() > 64 {
            for &(case, target) in cases {
                let (operand, next) = (self.operand, self.function.add_block()?);
                let matches = self.at_end(block).compare(Predicate::Eq, operand, case)?;
                self.at_end(block).branch(matches, target, next)?;
                block = next;
            }
            let default = self.default;
            return self.at_end(block).jump(default).map(drop);
        }
        let clusters = self.cluster(cases)?;
        let mut tasks = Vec::new(self.function.arena());
        tasks.push(Task { block, clusters: &clusters, bounds: (0, self.ty().mask()) })?;
        while let Some(mut task) = tasks.pop() {
            if let (true, [first, ..], [.., last]) = (self.is_covered(), task.clusters, task.clusters) {
                task.bounds = (first.low, last.high);
            }
            if let Some(targets) = self.bit_test_targets(task.clusters) {
                self.test_bits(&task, &targets)?;
            } else if self.table_pays(task.clusters) {
                self.tabulate(&task)?;
            } else if task.clusters.len() <= SHORT_CHAIN || self.chain_is_smaller(task.clusters) {
                self.chain(task)?;
            } else {
                tasks.extend(self.halve(&task)?)?;
            }
        }
        Ok(())
    }

    fn cluster(&mut self, cases: &[(Value, Block)]) -> Result<Vec<'a, Cluster>> {
        if self.function.op(self.operand) == Op::ZExt {
            self.operand = self.function.operand(self.operand, 0);
        }
        let (function, mask) = (&*self.function, self.ty().mask());
        let numbers = cases.iter().filter_map(|&(case, target)| Some((function.as_constant(case)?, target)));
        let numbers = numbers.filter(|&(number, _)| number <= mask);
        let span = |bias: u64| {
            let keys = numbers.clone().map(|(number, _)| number ^ bias);
            keys.clone().max().unwrap_or(0) - keys.min().unwrap_or(0)
        };
        let sign = mask - (mask >> 1);
        let bias = if span(sign) < span(0) { sign } else { 0 };
        let singles = numbers.map(|(number, target)| Cluster { low: number ^ bias, high: number ^ bias, target });
        let mut clusters = Vec::collect(function.arena(), singles)?;
        clusters.sort_unstable_by_key(|cluster| cluster.low);
        let covered = self.is_covered();
        clusters.dedup_by(|next, run| {
            let joins = next.target == run.target && (covered || next.low == run.high + 1);
            run.high = if joins { next.high } else { run.high };
            joins
        });
        self.bias = bias;
        Ok(clusters)
    }

    fn registers(&self) -> u64 {
        self.ty().bits().div_ceil(self.facts.register_bits).into()
    }

    fn table_pays(&self, clusters: &[Cluster]) -> bool {
        let ([first, ..], [.., last], true) = (clusters, clusters, self.may_tabulate) else { return false };
        let (gap, count, narrow) = (last.high - first.low, clusters.len() as u64, self.facts.register_bits == 8);
        // What it takes to test every cluster, in instructions.
        let tests = clusters.iter().map(|it| self.registers() + 1 + u64::from(it.low != it.high)).sum::<u64>();
        match self.goal {
            _ if gap >= self.facts.longest_jump_table || gap >= 1 << 12 && gap / 2 > count => false,
            // An indirect jump takes as long as three or four compares and branches.
            Goal::Speed => count >= if narrow { 9 - self.registers().min(4) } else { 5 } && gap < 8 * count,
            Goal::Size if narrow => gap + self.registers() + 10 < tests,
            Goal::Size => gap + 7 < tests * 3 / 4,
        }
    }

    /// A tree spends one compare on each of its forks, which a plain chain does not.
    fn chain_is_smaller(&self, clusters: &[Cluster]) -> bool {
        self.goal == Goal::Size && clusters.len() <= 12
    }

    fn bit_test_targets(&self, clusters: &[Cluster]) -> Option<heapless::Vec<Block, 3>> {
        let span = clusters.last()?.high - clusters.first()?.low;
        if !self.facts.barrel_shifter || span >= self.facts.register_bits.into() {
            return None;
        }
        let mut targets = heapless::Vec::new();
        for cluster in clusters {
            if !targets.contains(&cluster.target) {
                targets.push(cluster.target).ok()?;
            }
        }
        (clusters.len() > 2 * targets.len()).then_some(targets)
    }

    /// Compares the key with another, by an unsigned predicate.
    fn compare(&mut self, block: Block, predicate: Predicate, key: u64) -> Result<Value> {
        let predicate = match predicate {
            Predicate::Ult if self.bias != 0 => Predicate::Slt,
            Predicate::Ule if self.bias != 0 => Predicate::Sle,
            Predicate::Uge if self.bias != 0 => Predicate::Sge,
            _ => predicate,
        };
        let (operand, case) = (self.operand, key ^ self.bias);
        self.at_end(block).compare_constant(predicate, operand, case as i64)
    }

    /// How far the key is above `base`.
    fn above(&mut self, block: Block, base: u64) -> Result<Value> {
        let (operand, case) = (self.operand, base ^ self.bias);
        if case == 0 {
            Ok(operand)
        } else {
            self.at_end(block).binary_constant(Op::Add, operand, case.wrapping_neg() as i64)
        }
    }

    /// Leaves for the default unless the key is within the clusters. Gives the block that goes on, the
    /// base that the key is counted from, and its distance from that as an integer of `bits` bits.
    fn enter(&mut self, task: &Task<'_>, spare: u64, bits: u32) -> Result<(Block, u64, Value)> {
        let (low, high, mut block) = (task.clusters[0].low, task.clusters[task.clusters.len() - 1].high, task.block);
        let base = if low >= self.bias && low - self.bias <= spare { self.bias } else { low };
        let index = self.above(block, base)?;
        if task.bounds.0 < base || task.bounds.1 > high {
            let (default, inside) = (self.default, self.function.add_block()?);
            let within = self.at_end(block).compare_constant(Predicate::Ule, index, (high - base) as i64)?;
            self.at_end(block).branch(within, inside, default)?;
            block = inside;
        }
        Ok((block, base, self.at_end(block).resize(index, Type::int(bits), false)?))
    }

    fn tabulate(&mut self, task: &Task<'_>) -> Result {
        let span = task.clusters[task.clusters.len() - 1].high - task.clusters[0].low;
        let spare = if self.goal == Goal::Speed { 4 } else { 1 };
        let bits = ((span + spare).ilog2() + 1).next_multiple_of(self.facts.register_bits);
        let (block, base, index) = self.enter(task, spare, bits)?;
        let default = self.default;
        let switch = self.at_end(block).terminate(Op::Switch, &[index], &[default])?;
        for cluster in task.clusters {
            for key in cluster.low..=cluster.high {
                let case = self.function.constant(Type::int(bits), key - base)?;
                self.function.push_operand(switch, case)?;
                self.function.add_edge(block, cluster.target)?;
            }
        }
        self.tables += 1;
        Ok(())
    }

    fn test_bits(&mut self, task: &Task<'_>, targets: &[Block]) -> Result {
        let (bits, span) =
            (self.facts.register_bits, task.clusters[task.clusters.len() - 1].high - task.clusters[0].low);
        let (mut block, base, index) = self.enter(task, u64::from(bits) - 1 - span, bits)?;
        for (position, &target) in targets.iter().enumerate() {
            let own = task.clusters.iter().filter(|cluster| cluster.target == target);
            let mask = own.map(|it| truncate(u64::MAX, (it.high - it.low) as u32 + 1) << (it.low - base)).sum();
            let next = if position + 1 == targets.len() { self.default } else { self.function.add_block()? };
            let mut builder = self.at_end(block);
            let mask = builder.constant(Type::int(bits), mask)?;
            let shifted = builder.binary(Op::LShr, mask, index)?;
            let bit = builder.binary_constant(Op::And, shifted, 1)?;
            let set = builder.compare_constant(Predicate::Ne, bit, 0)?;
            builder.branch(set, target, next)?;
            block = next;
        }
        self.bit_tests += 1;
        Ok(())
    }

    fn chain(&mut self, Task { mut block, clusters, mut bounds }: Task<'_>) -> Result {
        let mut otherwise = self.default;
        for (position, &Cluster { low, high, target }) in clusters.iter().enumerate() {
            if self.is_covered() {
                bounds.0 = low;
            }
            let matches = match (low <= bounds.0, high >= bounds.1) {
                (true, true) => {
                    otherwise = target;
                    break;
                }
                _ if low == high => self.compare(block, Predicate::Eq, low)?,
                (true, false) => self.compare(block, Predicate::Ule, high)?,
                (false, true) => self.compare(block, Predicate::Uge, low)?,
                (false, false) => {
                    let index = self.above(block, low)?;
                    self.at_end(block).compare_constant(Predicate::Ule, index, (high - low) as i64)?
                }
            };
            if position + 1 == clusters.len() {
                return self.at_end(block).branch(matches, target, otherwise).map(drop);
            }
            bounds.0 = if low <= bounds.0 { high + 1 } else { bounds.0 };
            let next = self.function.add_block()?;
            self.at_end(block).branch(matches, target, next)?;
            block = next;
        }
        self.at_end(block).jump(otherwise).map(drop)
    }

    /// Divides at a gap that takes up half of the span, which leaves dense runs whole, or else in the
    /// middle. The first can happen only 64 times on the way to any cluster.
    fn halve<'c>(&mut self, task: &Task<'c>) -> Result<[Task<'c>; 2]> {
        let clusters = task.clusters;
        let half_span = (clusters[clusters.len() - 1].high - clusters[0].low) / 2;
        let wide = clusters.windows(2).position(|pair| pair[1].low - pair[0].high > half_span).map(|before| before + 1);
        let frees_table = |&at: &usize| self.table_pays(&clusters[..at]) || self.table_pays(&clusters[at..]);
        let (lower, upper) = clusters.split_at(wide.filter(frees_table).unwrap_or(clusters.len() / 2));
        let (pivot, blocks) = (upper[0].low, [self.function.add_block()?, self.function.add_block()?]);
        let below = self.compare(task.block, Predicate::Ult, pivot)?;
        self.at_end(task.block).branch(below, blocks[0], blocks[1])?;
        Ok([
            Task { block: blocks[0], clusters: lower, bounds: (task.bounds.0, pivot - 1) },
            Task { block: blocks[1], clusters: upper, bounds: (pivot, task.bounds.1) },
        ])
    }
}
