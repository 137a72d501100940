//! Lets a value die where it is stepped, by deriving its later uses from the stepped value.
//!
//! ```text
//! next = p + 1                    next = p + 1
//! …                         ─►    …
//! q = p + 2                       q = next + 1
//! ```
//!
//! Otherwise both stay live, and a machine whose additions overwrite an operand must copy one. A
//! later use of the value itself becomes a subtraction, if it is rare enough to be worth that, as
//! after a loop. Takes n log n in the uses of stepped values.

use crate::Result;
use crate::analysis::{Dominators, Frequencies, Loops};
use crate::context::{Context, Pass};
use crate::facts::Goal;
use crate::ir::{Block, Builder, Function, Op, Value};
use crate::memory::{BitSet, Vec};

pub const PASS: Pass = Pass { name: "rebase", run };

/// How many steps of one value are considered.
const MOST_STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    of: Value,
    user: Value,
    index: u32,
    /// For a phi, the predecessor.
    block: Block,
}

fn step(function: &Function<'_>, value: Value) -> Option<(Value, i64)> {
    matches!(function.op(value), Op::Add | Op::PtrAdd)
        .then(|| Some((function.operand(value, 0), function.as_signed(function.operand(value, 1))?)))?
}

fn uses_in<'f>(function: &'f Function<'_>, block: Block) -> impl Iterator<Item = Use> + 'f {
    function.instructions(block).flat_map(move |user| {
        function.operands(user).enumerate().map(move |(index, of)| Use {
            of,
            user,
            index: index as u32,
            block: function.reading_block(user, index),
        })
    })
}

fn run<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result<bool> {
    let (arena, count) = (function.arena(), function.value_count());
    let (mut outliving, mut stepped) = (BitSet::new(arena, count)?, BitSet::new(arena, count)?);
    let all_uses = || function.blocks().flat_map(|block| uses_in(function, block));
    for used in all_uses().filter(|used| used.block != function.block_of(used.of) || function.op(used.user) == Op::Phi)
    {
        // A selector folds the offset of an address into its access.
        let folds = used.index == 0 && matches!(function.op(used.user), Op::Load(_) | Op::Store(_));
        if let Some((base, _)) = step(function, used.of).filter(|&(base, _)| !folds && !function.op(base).is_floating())
        {
            outliving.insert(used.of);
            stepped.insert(base);
        }
    }
    let mut uses = Vec::collect(arena, all_uses().filter(|used| stepped.contains(used.of)))?;
    if uses.is_empty() {
        return Ok(false);
    }
    uses.sort_unstable();
    let dominators = Dominators::new(function)?;
    let loops = Loops::new(function, &dominators)?;
    let (frequencies, goal) = (Frequencies::of(function, context.module, &loops)?, context.goal(function.symbol));
    let weight = |block: Block| if goal == Goal::Speed { u64::from(frequencies.block(block)) } else { 1 };

    let mut rebased = 0u32;
    for uses in uses.chunk_by(|first, second| first.of == second.of) {
        let base = uses[0].of;
        let is_later = |used: &&Use, block: Block| used.block != block && dominators.dominates(block, used.block);
        // A test for equality with something that the loop does not change can be made on either.
        let invariant = |value: Value| {
            loops.innermost(function.block_of(base)).is_some_and(|of| !loops.contains(of, function.block_of(value)))
        };
        let shifts_to_next = |used: &Use| {
            let tests = matches!(function.op(used.user), Op::Compare(predicate) if predicate.is_equality());
            tests
                && (function.as_constant(function.operand(used.user, 1)).is_some()
                    || goal == Goal::Speed && invariant(function.operand(used.user, 1)))
                && used.index == 0
        };
        let frees_base = |&next: &Value| {
            let (block, (_, amount)) = (function.block_of(next), step(function, next).unwrap_or((base, 0)));
            let cost = |used: &Use| match step(function, used.user) {
                _ if shifts_to_next(used) => 0,
                Some((_, further))
                    if used.index == 0
                        && (function.op(next) == Op::Add || (further - amount) * amount.signum() >= 0) =>
                {
                    0
                }
                _ => 2 * weight(used.block),
            };
            let settled = |used: &Use| {
                is_later(&used, block)
                    || dominators.dominates(used.block, block)
                        && (used.block != block || function.op(used.user) != Op::Phi)
            };
            loops.innermost(block) == loops.innermost(function.block_of(base))
                && uses.iter().all(settled)
                && uses.iter().filter(|used| is_later(used, block)).map(cost).sum::<u64>() <= weight(block)
        };
        let steps = uses.iter().filter(|used| {
            used.index == 0
                && outliving.contains(used.user)
                && step(function, used.user).is_some_and(|(of, _)| of == base)
        });
        let Some(next) = steps
            .map(|used| used.user)
            .take(MOST_STEPS)
            .filter(frees_base)
            .min_by_key(|&next| dominators.depth(function.block_of(next)))
        else {
            continue;
        };
        let (block, op, amount) =
            (function.block_of(next), function.op(next), step(function, next).map_or(0, |(_, amount)| amount));
        let ends_block = |used: &Use| {
            function.operands(function.terminator(block)).next() == Some(used.user)
                && function.next(used.user) == Some(function.terminator(block))
        };
        let moved = uses.iter().filter(|used| is_later(used, block) || ends_block(used) && shifts_to_next(used));
        for (used, tests) in Vec::collect(arena, moved.map(|used| (used, shifts_to_next(used))))? {
            match step(function, used.user).filter(|_| used.index == 0) {
                _ if tests => {
                    let other = function.operand(used.user, 1);
                    let other = match (function.as_constant(other), loops.innermost(block)) {
                        (None, Some(of)) => {
                            let before = dominators.parent(loops.header(of)).unwrap_or(Block::ENTRY);
                            Builder::before(function, function.terminator(before)).binary_constant(op, other, amount)?
                        }
                        (number, _) => {
                            function.constant(function.ty(other), number.unwrap_or(0).wrapping_add(amount as u64))?
                        }
                    };
                    function.rewrite(used.user, function.op(used.user), &[next, other])?;
                }
                Some((_, further)) => {
                    let rest = function.signed_constant(function.ty(base).as_int(), further.wrapping_sub(amount))?;
                    function.rewrite(used.user, op, &[next, rest])?;
                }
                None => {
                    let anchor =
                        if function.op(used.user) == Op::Phi { function.terminator(used.block) } else { used.user };
                    let back = Builder::before(function, anchor).binary_constant(op, next, amount.wrapping_neg())?;
                    function.set_operand(used.user, used.index as usize, back);
                }
            }
            // The step's value now matters where it may have overflowed.
            function.set_flags(next, crate::ir::Flags::empty());
            rebased += 1;
        }
    }
    context.statistics.count(PASS.name, "uses", rebased)?;
    Ok(rebased > 0)
}
