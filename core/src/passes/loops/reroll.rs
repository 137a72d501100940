//! Turns straight code that repeats itself back into a loop.
//!
//! A run is found by its operations alone, and its operands are then checked against its last
//! round. Each must be the same every round, a constant or an address that moves by a fixed step, or
//! a result from a fixed number of rounds back. Old results are kept in phis, or in an array on the
//! stack if there are many. For speed, a run is rolled only if that hardly slows it or it runs once.
//! Volatile stores are left alone, as their timing may matter. The search is capped at a constant
//! for each instruction.
//!
//! ```text
//! s += a[0]; s += a[1]; ... s += a[27]     =>     for (i = 0; i != 28; i++) s += a[i]
//! ```

use core::hash::BuildHasher;

use super::linear::{Atom, Linear};
use super::nest::CollectIn;
use crate::Result;
use crate::analysis::{Dominators, Loops};
use crate::context::{Context, Pass};
use crate::facts::{Facts, Goal};
use crate::ir::{Access, Attributes, Block, Builder, Function, Module, Op, Predicate, SlotInfo, Type, Value};
use crate::memory::{HASHING, Map, Table, Vec};
use crate::passes::cost::Cost;
use crate::passes::dead_code::remove_dead_code;

pub const PASS: Pass = Pass { name: "reroll-loops", run };

const SHORTEST_BLOCK: usize = 8;
/// How many periods are tried at each place.
const MOST_PERIODS: usize = 12;
/// How many rounds at either end of a run may be unlike the others.
const MOST_TRIMMED: usize = 2;
const WORK_PER_INSTRUCTION: usize = 200;
/// More registers of old results than this go to the stack, if they need no more bytes than that.
const MOST_CARRIED_REGISTERS: u32 = 16;
const LARGEST_ARRAY: u64 = 320;
/// For speed, the loop may add one part in this many to the time.
const TOLERANCE: u32 = 16;

/// Where an operand comes from in each round.
#[derive(Clone)]
enum Source {
    Same(Value),
    /// `start` plus `step` for each round.
    Moving {
        start: Linear,
        step: i64,
    },
    /// The result at `position`, so many rounds back, plus an offset.
    Earlier {
        position: usize,
        back: usize,
        offset: i64,
    },
}

/// The results of one position that are needed after their round.
struct History<'a> {
    position: usize,
    /// What stands for the results of the rounds before the first, the latest first.
    before: Vec<'a, Value>,
}

struct Run<'a> {
    start: usize,
    period: usize,
    rounds: usize,
    /// For each operand of each instruction of a round, in order.
    sources: Vec<'a, Source>,
    histories: Vec<'a, History<'a>>,
    gain: u32,
}

fn run<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result<bool> {
    let arena = function.arena();
    let blocks = function
        .blocks()
        .filter(|&block| function.instructions(block).nth(SHORTEST_BLOCK).is_some())
        .collect_in(function)?;
    if blocks.is_empty() || !context.facts.is_narrow() {
        return Ok(false);
    }
    let runs_once = context.module[function.symbol].attributes().contains(Attributes::RUNS_ONCE);
    let loops = runs_once.then(|| Loops::new(function, &Dominators::new(function)?)).transpose()?;
    let mut finder = Finder {
        facts: context.facts,
        goal: Goal::Size,
        items: Vec::new(arena),
        shapes: Vec::new(arena),
        places: Table::filled(arena, function.value_count(), None)?,
        uses: function.use_counts()?,
        work: 0,
    };
    let mut rolled = 0u32;
    for block in blocks {
        let once = loops.as_ref().is_some_and(|loops| loops.depth(block) == 0);
        finder.goal = if once { Goal::Size } else { context.goal(function.symbol) };
        // The last run goes first, so that each split moves only what lies between two runs.
        for run in finder.find(function, block)?.iter().rev() {
            let items = &finder.items[run.start..][..run.period * run.rounds];
            roll(function, context.module, &context.facts, run, items)?;
            rolled += 1;
        }
        finder.items.iter().for_each(|&item| finder.places[item] = None);
    }
    if rolled > 0 {
        // Offsets from results that have gone must go too.
        remove_dead_code(function)?;
    }
    context.statistics.count(PASS.name, "runs rolled", rolled)?;
    Ok(rolled > 0)
}

/// A constant offset is read as part of the operand that uses it.
fn is_offset(function: &Function<'_>, value: Value) -> bool {
    function.op(value) == Op::PtrAdd && function.as_constant(function.operand(value, 1)).is_some()
}

struct Finder<'a> {
    facts: Facts,
    goal: Goal,
    /// The instructions of a block, and a hash of what each does.
    items: Vec<'a, Value>,
    shapes: Vec<'a, u64>,
    places: Table<'a, Value, Option<u32>>,
    uses: Table<'a, Value, u32>,
    work: usize,
}

impl<'a> Finder<'a> {
    fn find(&mut self, function: &Function<'a>, block: Block) -> Result<Vec<'a, Run<'a>>> {
        let arena = function.arena();
        self.items.clear();
        self.shapes.clear();
        for value in function.instructions(block).filter(|&value| !is_offset(function, value)) {
            let op = function.op(value);
            let repeats = match op {
                Op::Load(_) | Op::Call(_) | Op::Result(_) | Op::LifetimeStart | Op::LifetimeEnd => true,
                _ => op.is_pure() || op.access().is_some_and(Access::is_plain),
            };
            let shape =
                (without_alignment(op), function.ty(value), function.operand_count(value), (!repeats).then_some(value));
            self.places[value] = Some(self.items.len() as u32);
            self.items.push(value)?;
            self.shapes.push(HASHING.hash_one(shape))?;
        }
        let count = self.items.len();
        let (mut next_alike, mut latest) = (Vec::filled(arena, count, count)?, Map::new(arena));
        for index in (0..count - 1).rev() {
            next_alike[index] = latest.insert((self.shapes[index], self.shapes[index + 1]), index)?.unwrap_or(count);
        }

        let (mut runs, mut start) = (Vec::new(arena), 0);
        self.work = 0;
        while start < count && self.work < WORK_PER_INSTRUCTION * count {
            let mut best: Option<Run<'a>> = None;
            let repeats = core::iter::successors(Some(next_alike[start]), |&at| next_alike.get(at).copied());
            for period in
                repeats.take(MOST_PERIODS).map(|at| at - start).take_while(|period| start + 2 * period <= count)
            {
                let is_multiple = best
                    .as_ref()
                    .is_some_and(|best| period % best.period == 0 && best.rounds * best.period > 2 * period);
                if let Some(run) = (!is_multiple).then(|| self.longest(function, start, period)).transpose()?.flatten()
                {
                    best = best.filter(|best| best.gain >= run.gain).or(Some(run));
                }
            }
            start = best.as_ref().map_or(start + 1, |run| run.start + run.period * run.rounds);
            runs.extend(best)?;
        }
        Ok(runs)
    }

    fn longest(&mut self, function: &Function<'a>, start: usize, period: usize) -> Result<Option<Run<'a>>> {
        let alike = self.shapes[start..]
            .iter()
            .zip(&self.shapes[start + period..])
            .take_while(|(one, other)| one == other)
            .count();
        self.work += alike / 4;
        let rounds = 1 + alike / period;
        if rounds < 2 || matches!(function.op(self.items[start]), Op::Result(_)) {
            return Ok(None);
        }
        let size: u32 = self.items[start..][..period].iter().map(|&item| self.facts.cost(function, item).size).sum();
        for trimmed in 0..=2 * MOST_TRIMMED {
            for front in trimmed.saturating_sub(MOST_TRIMMED)..=trimmed.min(MOST_TRIMMED) {
                if rounds >= trimmed + 2 && size * (rounds - trimmed - 1) as u32 > 8 {
                    let run = self.check(function, start + front * period, period, rounds - trimmed)?;
                    if run.is_some() {
                        return Ok(run);
                    }
                }
            }
        }
        Ok(None)
    }

    fn check(
        &mut self,
        function: &Function<'a>,
        start: usize,
        period: usize,
        rounds: usize,
    ) -> Result<Option<Run<'a>>> {
        let arena = function.arena();
        let mut run = Run { start, period, rounds, sources: Vec::new(arena), histories: Vec::new(arena), gain: 0 };
        let splits_call =
            self.items.get(start + period * rounds).is_some_and(|&next| matches!(function.op(next), Op::Result(_)));
        if splits_call {
            return Ok(None);
        }
        for position in 0..period {
            let column = (0..rounds).map(|round| self.items[start + round * period + position]);
            let op = without_alignment(function.op(self.items[start + position]));
            if column.clone().any(|item| without_alignment(function.op(item)) != op) {
                return Ok(None);
            }
            for index in 0..function.operand_count(self.items[start + position]) {
                self.work += rounds;
                let Some(source) = self.source(function, &mut run, position, index)? else { return Ok(None) };
                run.sources.push(source)?;
            }
        }
        self.keep_for_later(function, &mut run)?;
        Ok(self.gain(function, &run).map(|gain| Run { gain, ..run }))
    }

    /// The round and position of a value, if it is in the run.
    fn place(&self, run: &Run<'_>, value: Value) -> Option<(usize, usize)> {
        let index = (self.places.get(value).copied().flatten()? as usize).checked_sub(run.start)?;
        (index < run.period * run.rounds).then_some((index / run.period, index % run.period))
    }

    fn source(
        &self,
        function: &Function<'a>,
        run: &mut Run<'a>,
        position: usize,
        index: usize,
    ) -> Result<Option<Source>> {
        let (start, period, rounds) = (run.start, run.period, run.rounds);
        let operand = |round: usize| function.operand(self.items[start + round * period + position], index);
        let (last, offset) = function.without_offsets(operand(rounds - 1));
        if let Some((round, from)) = self.place(run, last) {
            let back = rounds - 1 - round;
            for round in 0..rounds {
                let (base, own_offset) = function.without_offsets(operand(round));
                let fits = match round.checked_sub(back) {
                    Some(source) => self.place(run, base) == Some((source, from)),
                    None if self.place(run, base).is_some() || function.ty(base) != function.ty(last) => false,
                    None => {
                        let before = &mut history(run, from, back)?.before[back - round - 1];
                        *before = before.some().unwrap_or(base);
                        *before == base
                    }
                };
                if !fits || own_offset != offset {
                    return Ok(None);
                }
            }
            return Ok(Some(Source::Earlier { position: from, back, offset }));
        }
        if (0..rounds).all(|round| operand(round) == operand(0)) && !is_offset(function, operand(0)) {
            return Ok(Some(Source::Same(last)));
        }
        let ty = function.ty(last);
        let linear = |round| match function.ty(operand(round)) {
            own if own == ty && (ty.is_pointer() || function.as_constant(operand(round)).is_some() && ty.is_int()) => {
                Some(Linear::of(function, operand(round)))
            }
            _ => None,
        };
        let Some((first, second)) = linear(0).zip(linear(1)) else { return Ok(None) };
        let step = second.constant.wrapping_sub(first.constant);
        let may_vary = match function.op(self.items[start + position]) {
            Op::Add
            | Op::Sub
            | Op::Xor
            | Op::Or
            | Op::And
            | Op::Compare(_)
            | Op::Select
            | Op::PtrAdd
            | Op::Load(_)
            | Op::Store(_) => true,
            Op::Call(_) => index > 0,
            op => op.access().is_some() && index < 2,
        };
        let is_steady = (0..rounds).all(|round| linear(round) == Some(first.offset(step.wrapping_mul(round as i64))));
        Ok((is_steady && (may_vary || step == 0)).then_some(Source::Moving { start: first, step }))
    }

    /// Lengthens the histories to take in the results that are used after the run.
    fn keep_for_later(&mut self, function: &Function<'a>, run: &mut Run<'a>) -> Result {
        let items = &self.items[run.start..][..run.period * run.rounds];
        let mut inside = Vec::filled(function.arena(), items.len(), 0u32)?;
        for operand in items.iter().flat_map(|&item| function.operands(item)) {
            let is_only_use = is_offset(function, operand) && self.uses[operand] == 1;
            if let Some((round, position)) =
                self.place(run, if is_only_use { function.operand(operand, 0) } else { operand })
            {
                inside[round * run.period + position] += 1;
            }
        }
        for (index, _) in items.iter().enumerate().filter(|&(index, &item)| self.uses[item] != inside[index]) {
            let (position, back) = (index % run.period, run.rounds - 1 - index / run.period);
            history(run, position, back)?;
        }
        Ok(())
    }

    fn gain(&self, function: &Function<'a>, run: &Run<'a>) -> Option<u32> {
        let facts = &self.facts;
        let round: Cost = self.items[run.start..][..run.period].iter().map(|&item| facts.cost(function, item)).sum();
        let (mut size, mut time) = (4, 3);
        let mut walkers = heapless::Vec::<_, 6>::new();
        for source in &run.sources {
            if let Source::Moving { start, step } = source
                && *step != 0
                && !walkers.contains(&(&start.terms, step))
            {
                walkers.push((&start.terms, step)).ok()?;
                (size, time) = (size + 3, time + if walkers.len() > 2 { 4 } else { 1 });
            }
        }
        for history in &run.histories {
            let ty = function.ty(self.items[run.start + history.position]);
            let (span, depth) = (facts.span(ty), history.before.len() as u32);
            let copies = span * depth.saturating_sub(1);
            (size, time) = if is_on_stack(facts, ty, run, history) {
                (size + 2 * copies + 8, time + 4 * span)
            } else {
                (size + 2 * copies, time + 2 * copies)
            };
        }
        // Prices are rough, so a close call goes to the code that is there.
        let gain = (round.size * run.rounds as u32).checked_sub(round.size + size)?;
        if gain < round.size + size {
            return None;
        }
        (self.goal == Goal::Size || time * TOLERANCE <= round.time && run.rounds > 2).then_some(gain)
    }
}

fn without_alignment(op: Op) -> Op {
    match op {
        Op::Load(access) if access.is_plain() => Op::Load(Access::default()),
        Op::Store(access) if access.is_plain() => Op::Store(Access::default()),
        Op::Load(access) => Op::Load(Access { align_log2: 0, ..access }),
        _ => op,
    }
}

/// The history of a position, made to reach at least `depth` rounds back.
fn history<'r, 'a>(run: &'r mut Run<'a>, position: usize, depth: usize) -> Result<&'r mut History<'a>> {
    let index = run.histories.binary_search_by_key(&position, |history| history.position);
    if let Err(index) = index {
        run.histories.insert(index, History { position, before: Vec::new(run.sources.arena()) })?;
    }
    let history = &mut run.histories[index.unwrap_or_else(|index| index)];
    history.before.resize(history.before.len().max(depth), Value::NONE)?;
    Ok(history)
}

fn is_on_stack(facts: &Facts, ty: Type, run: &Run<'_>, history: &History<'_>) -> bool {
    let depth = history.before.len();
    facts.span(ty) * depth as u32 > MOST_CARRIED_REGISTERS
        && u64::from(ty.bytes()) * (depth + run.rounds) as u64 <= LARGEST_ARRAY
}

/// How a history is kept.
enum Keeper<'a> {
    /// The latest first.
    Phis(Vec<'a, Value>),
    /// The array, and the address of its oldest element that this round needs.
    Stack(Value, Value),
}

fn roll<'a>(function: &mut Function<'a>, module: &Module<'a>, facts: &Facts, run: &Run<'a>, items: &[Value]) -> Result {
    let (arena, plain, index_type) = (function.arena(), Access::default(), module.pointer().as_int());
    let (front, last) = (function.block_of(items[0]), items[items.len() - 1]);
    let after = function.split_block(function.next(last).unwrap_or(last))?;
    let mut cursor = Some(items[0]);
    let anchor = function.first(after).unwrap_or(Value::NONE);
    while let Some(value) = cursor {
        cursor = function.next(value);
        let base = function.without_offsets(value).0;
        if !is_offset(function, value) {
            function.remove(value);
        } else if !function.op(base).is_floating() && function.block_of(base) == Block::NONE {
            function.place_before(value, anchor);
        }
    }

    let body = function.add_block()?;
    let mut builder = Builder::at_end(function, front);
    builder.location = builder.function.location(items[0]);
    let entry = builder.jump(body)?;
    let zero = builder.constant(index_type, 0)?;
    let round = builder.phi(body, index_type, &[zero])?;
    let mut keepers = Vec::new(arena);
    for history in &run.histories {
        let (ty, depth) = (builder.function.ty(items[history.position]), history.before.len());
        builder.move_before(entry);
        keepers.push(if is_on_stack(facts, ty, run, history) {
            let array = builder.slot(
                SlotInfo { bytes: u64::from(ty.bytes()) * (depth + run.rounds) as u64, align_log2: 0 },
                module.pointer(),
            )?;
            for (index, value) in (0..).zip(history.before.iter().rev()).filter(|(_, value)| **value != Value::NONE) {
                let pointer = builder.offset(array, index * i64::from(ty.bytes()))?;
                builder.store(pointer, *value, plain)?;
            }
            builder.move_to_end(body);
            let distance = builder.binary_constant(Op::Mul, round, ty.bytes().into())?;
            Keeper::Stack(array, builder.binary(Op::PtrAdd, array, distance)?)
        } else {
            let mut phis = Vec::new(arena);
            for value in &history.before {
                let initial = value.some().map_or_else(|| builder.function.undefined(ty), Ok)?;
                phis.push(builder.phi(body, ty, &[initial])?)?;
            }
            Keeper::Phis(phis)
        })?;
    }

    builder.move_to_end(body);
    let (mut made, mut operands, mut sources) = (Vec::new(arena), Vec::new(arena), run.sources.iter());
    let keeper_of = |position| run.histories.binary_search_by_key(&position, |history| history.position).unwrap_or(0);
    for (position, &item) in items[..run.period].iter().enumerate() {
        operands.clear();
        for (index, source) in sources.by_ref().take(builder.function.operand_count(item)).enumerate() {
            let ty = builder.function.ty(builder.function.operand(item, index));
            operands.push(match *source {
                Source::Same(value) => value,
                Source::Moving { ref start, step } => {
                    let sum = start.clone().plus(step, &Linear::atom(Atom::Unsigned(round))).unwrap_or_default();
                    sum.build(&mut builder, ty, |symbol| module.pointer_to(symbol))?
                }
                Source::Earlier { position, back: 0, offset } => builder.offset(made[position], offset)?,
                Source::Earlier { position, back, offset } => {
                    let index = keeper_of(position);
                    let value = match keepers[index] {
                        Keeper::Phis(ref phis) => phis[back - 1],
                        Keeper::Stack(_, oldest) => {
                            let pointer = builder.offset(
                                oldest,
                                ((run.histories[index].before.len() - back) as u32 * ty.bytes()).into(),
                            )?;
                            builder.load(ty, pointer, plain)?
                        }
                    };
                    builder.offset(value, offset)?
                }
            })?;
        }
        let column = items[position..].iter().step_by(run.period);
        let flags = column.fold(builder.function.flags(item), |flags, &item| flags & builder.function.flags(item));
        builder.location = builder.function.location(item);
        made.push(builder.emit_with(
            without_alignment(builder.function.op(item)),
            flags,
            builder.function.ty(item),
            &operands,
        )?)?;
    }

    for (history, keeper) in run.histories.iter().zip(&keepers) {
        let (latest, depth) = (made[history.position], history.before.len());
        let (ty, bytes) = (builder.function.ty(latest), i64::from(builder.function.ty(latest).bytes()));
        builder.move_to_end(body);
        match keeper {
            Keeper::Phis(phis) => {
                let newer = [latest].into_iter().chain(phis.iter().copied());
                phis.iter().zip(newer).try_for_each(|(&phi, newer)| builder.function.push_operand(phi, newer))?;
            }
            Keeper::Stack(_, oldest) => {
                let pointer = builder.offset(*oldest, depth as i64 * bytes)?;
                builder.store(pointer, latest, plain)?;
            }
        }
        builder.move_before(builder.function.first(after).unwrap_or(anchor));
        for (back, &old) in items[history.position..].iter().step_by(run.period).rev().take(depth + 1).enumerate() {
            let new = match keeper {
                _ if back == 0 => latest,
                Keeper::Phis(phis) => phis[back - 1],
                Keeper::Stack(array, _) => {
                    let pointer = builder.offset(*array, (depth + run.rounds - 1 - back) as i64 * bytes)?;
                    builder.load(ty, pointer, plain)?
                }
            };
            builder.function.replace(old, new);
        }
    }
    builder.move_to_end(body);
    let next = builder.binary_constant(Op::Add, round, 1)?;
    builder.function.push_operand(round, next)?;
    let again = builder.compare_constant(Predicate::Ne, next, run.rounds as i64)?;
    builder.branch(again, body, after)?;
    Ok(())
}
