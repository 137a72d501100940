//! What the path to a block says about conditions.

use super::Dominators;
use crate::ir::{Block, Edge, Function, Op, Value};

/// The edge by which control last entered the blocks that `block` dominates, if only one can.
pub fn entry_edge(function: &Function<'_>, dominators: &Dominators<'_>, block: Block) -> Option<Edge> {
    if let [only] = *function.predecessors(block) {
        return Some(only);
    }
    let mut entries = function.predecessors(block).iter().filter(|edge| !dominators.dominates(block, edge.block));
    entries.next().copied().filter(|_| entries.next().is_none())
}

/// The condition of the branch that an edge leaves, and its value on that edge. The edge is seen
/// from its target.
#[inline]
pub fn edge_condition(function: &Function<'_>, edge: Edge) -> Option<(Value, bool)> {
    let branch = function.terminator(edge.block);
    matches!(function.op(branch), Op::Branch(_)).then(|| (function.operand(branch, 0), edge.position == 0))
}

/// A condition of two parts: `first && second`, or `first || second`.
#[derive(Clone, Copy)]
pub struct Junction {
    pub first: Value,
    pub second: Value,
    /// The value of either part that settles the whole: true for `||`.
    pub settled_by: bool,
}

impl Junction {
    /// `condition` is an `i1`.
    pub fn of(function: &Function<'_>, condition: Value) -> Option<Self> {
        let (first, second, settled_by) = match function.op(condition) {
            op @ (Op::And | Op::Or) => (function.operand(condition, 0), function.operand(condition, 1), op == Op::Or),
            Op::Select => {
                let [first, if_true, if_false] = function.unpack(condition);
                match (function.as_constant(if_true), function.as_constant(if_false)) {
                    (Some(1), _) => (first, if_false, true),
                    (_, Some(0)) => (first, if_true, false),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(Self { first, second, settled_by })
    }
}

/// How many conditions one can imply.
const MOST_IMPLIED: usize = 6;

/// The conditions whose values follow when `condition` has the value `truth`, itself first.
pub fn implied_conditions(
    function: &Function<'_>,
    condition: Value,
    truth: bool,
) -> heapless::Vec<(Value, bool), MOST_IMPLIED> {
    let mut implied = heapless::Vec::from_array([(condition, truth)]);
    let mut index = 0;
    while let Some(&(condition, truth)) = implied.get(index) {
        // What does not fit is only knowledge lost.
        let _ = match Junction::of(function, condition) {
            Some(parts) if parts.settled_by != truth => {
                implied.extend_from_slice(&[(parts.first, truth), (parts.second, truth)])
            }
            None if function.op(condition) == Op::Xor
                && function.as_constant(function.operand(condition, 1)) == Some(1) =>
            {
                implied.extend_from_slice(&[(function.operand(condition, 0), !truth)])
            }
            _ => Ok(()),
        };
        index += 1;
    }
    implied
}
