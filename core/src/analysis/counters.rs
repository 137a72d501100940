//! Bounds on phis that step through a loop.

use super::{Dominators, Known, edge_condition, entry_edge, implied_conditions};
use crate::ir::{Block, Edge, Flags, Function, Op, Predicate, Value, truncate};

/// How many dominators of a latch are searched for the tests that keep a loop going.
const MOST_GUARDS: usize = 6;

/// A phi that gains `step` each time round its loop, or loses it.
#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    phi: Value,
    next: Value,
    pub step: Value,
    subtracts: bool,
    latch: Edge,
}

#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub known: Known,
    /// Whether the loop branches on it each time round.
    pub tested: bool,
}

/// The only edge back to `header`, and its index, if `header` dominates it.
pub(super) fn only_latch(function: &Function<'_>, dominators: &Dominators<'_>, header: Block) -> Option<(usize, Edge)> {
    let edges = function.predecessors(header).iter().copied().enumerate();
    let mut back = edges.filter(|(_, edge)| dominators.position(edge.block) >= dominators.position(header));
    back.next().filter(|(_, edge)| back.next().is_none() && dominators.dominates(header, edge.block))
}

impl Recurrence {
    pub fn of(function: &Function<'_>, phi: Value, (index, latch): (usize, Edge)) -> Option<Self> {
        let next = function.operand(phi, index);
        let op = Some(function.op(next)).filter(|op| matches!(op, Op::Add | Op::Sub | Op::PtrAdd))?;
        let step = match function.unpack(next) {
            [left, right] if left == phi => right,
            [left, right] if right == phi && op == Op::Add => left,
            _ => return None,
        };
        Some(Self { phi, next, step, subtracts: op == Op::Sub, latch })
    }

    fn constant_step(&self, function: &Function<'_>) -> Option<i128> {
        let step = i128::from(function.as_signed(self.step).filter(|&step| step != 0)?);
        Some(if self.subtracts { -step } else { step })
    }

    /// What a constant step, its flags and the loop's tests prove about the phi. `invariant` says
    /// what is known of a value from outside the loop.
    pub fn counter(
        &self,
        function: &Function<'_>,
        dominators: &Dominators<'_>,
        start: &Known,
        invariant: impl Fn(Value) -> Known,
    ) -> Option<Counter> {
        let (step, header) = (self.constant_step(function)?, function.block_of(self.phi));
        let kept = truncate(u64::MAX, step.trailing_zeros());
        let mut known = Known::with_bits(start.bits, start.zeros & kept, start.ones & kept);
        let flags = function.flags(self.next);
        if flags.contains(Flags::NO_SIGNED_WRAP) && function.op(self.next) != Op::PtrAdd {
            known = known.given(if step > 0 { Predicate::Sge } else { Predicate::Sle }, start);
        }
        if flags.contains(Flags::NO_UNSIGNED_WRAP) {
            known = known.given(if self.subtracts { Predicate::Ule } else { Predicate::Uge }, start);
        }

        let mut any_test = false;
        let below_header = core::iter::successors(Some(self.latch.block), |&block| dominators.parent(block))
            .take_while(|&block| block != header)
            .take(MOST_GUARDS);
        let guards = below_header.filter(|&block| function.predecessors(block).len() == 1);
        let guards = guards.filter_map(|block| entry_edge(function, dominators, block)).chain([self.latch]);
        let conditions = guards.filter_map(|edge| edge_condition(function, edge));
        for (test, truth) in conditions.flat_map(|(condition, truth)| implied_conditions(function, condition, truth)) {
            let Op::Compare(predicate) = function.op(test) else { continue };
            let (predicate, [left, right]) =
                (if truth { predicate } else { predicate.inverse() }, function.unpack(test));
            for (predicate, tested, limit) in [(predicate, left, right), (predicate.swapped(), right, left)] {
                let outside = || !dominators.dominates(header, function.block_of(limit));
                if (tested == self.phi || tested == self.next) && outside() {
                    any_test = true;
                    let test = Test { predicate, limit: invariant(limit), after_step: tested == self.next };
                    let bounds = [false, true].into_iter().filter_map(|signed| test.bound(start, step, signed));
                    known = bounds.fold(known, |known, bound| known.refined(&bound));
                }
            }
        }
        Some(Counter { known, tested: any_test })
    }

    /// How often the loop can repeat while the phi stays within `known`.
    pub fn most_repeats(&self, function: &Function<'_>, known: &Known) -> Option<u64> {
        let step = self.constant_step(function)?.unsigned_abs() as u64;
        let span = (known.max - known.min).min(known.signed_max.abs_diff(known.signed_min));
        // A wider span could be left at one end and entered at the other.
        (span.checked_add(step)? <= known.mask()).then(|| span / step)
    }

    /// The phi after at most `repeats` steps.
    pub fn accumulated(&self, start: &Known, step: &Known, repeats: u64) -> Known {
        let repeats = Known::between(start.bits, 0, repeats.into());
        let total = step.binary(Op::Mul, Flags::empty(), &repeats);
        start.binary(if self.subtracts { Op::Sub } else { Op::Add }, Flags::empty(), &total)
    }
}

/// A comparison of a counter that is true whenever its loop repeats.
struct Test {
    predicate: Predicate,
    limit: Known,
    after_step: bool,
}

impl Test {
    fn bound(&self, start: &Known, step: i128, signed: bool) -> Option<Known> {
        use Predicate::*;
        // Counting down is counting up with every number negated.
        let upward = |(low, high): (i128, i128)| if step > 0 { (low, high) } else { (-high, -low) };
        let (first, limit) = (upward(start.range(signed)), upward(self.limit.range(signed)));
        let (stride, ceiling) = (step.abs(), upward(Known::any(start.bits).range(signed)).1);
        let lead = if self.after_step { stride } else { 0 };
        let last_passing = match if step > 0 { self.predicate } else { self.predicate.swapped() } {
            Ne => {
                let fixed = first.0 == first.1 && limit.0 == limit.1;
                let aligned = 1 << start.trailing_zeros().min(self.limit.trailing_zeros());
                let meets = if fixed { (limit.0 - first.0) % stride == 0 } else { aligned % stride == 0 };
                (meets && first.1 + lead <= limit.0).then_some(limit.1 - stride)?
            }
            predicate if predicate.is_signed() != signed => return None,
            Ult | Slt => limit.1 - 1,
            Ule | Sle => limit.1,
            _ => return None,
        };
        let last = first.1.max(last_passing + stride - lead);
        let (low, high) = upward((first.0, last));
        (last + lead <= ceiling).then(|| Known::between(start.bits, low, high))
    }
}
