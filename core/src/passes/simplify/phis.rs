//! Finds phis that always equal another value.
//!
//! Phis in loops can be equal only because each other is. So a proof assumes what it is to show,
//! and succeeds if it meets nothing but its own assumptions. Each proof has a small budget.

use crate::analysis::Dominators;
use crate::ir::{Function, Op, Value};

const MOST_ASSUMPTIONS: usize = 24;
/// A proof does not follow a phi that is wider than this.
const MOST_OPERANDS: usize = 48;

/// The one value that flows into `phi`, directly or through other phis, if it is available there.
pub(super) fn only_source(function: &Function<'_>, dominators: &Dominators<'_>, phi: Value) -> Option<Value> {
    let block = function.block_of(phi);
    let available = |value: Value| {
        let home = function.block_of(value);
        function.op(value).is_floating() || home != block && dominators.dominates(home, block)
    };
    let mut web = heapless::Vec::<_, MOST_ASSUMPTIONS>::from_array([phi]);
    let (mut source, mut undefined, mut next) = (None, None, 0);
    while let Some(&member) = web.get(next) {
        for operand in function.operands(member) {
            match function.op(operand) {
                _ if Some(operand) == source || web.contains(&operand) => {}
                Op::Undefined => undefined = Some(operand),
                Op::Phi if !available(operand) && function.operand_count(operand) <= MOST_OPERANDS => {
                    web.push(operand).ok()?
                }
                _ if source.is_none() && available(operand) => source = Some(operand),
                _ => return None,
            }
        }
        next += 1;
    }
    // Keeping an instruction's value alive along a path that did not need it only costs a register.
    source
        .filter(|&source| undefined.is_none() || matches!(function.op(source), Op::Constant(_) | Op::Address(..)))
        .or(undefined.filter(|_| source.is_none()))
}

/// Makes `second` mean `first` if the two phis, which stand in one block, are always equal.
pub(super) fn merge_if_equal(function: &mut Function<'_>, first: Value, second: Value) -> bool {
    let mut assumed = heapless::Vec::<_, MOST_ASSUMPTIONS>::from_array([(first, second)]);
    let mut next = 0;
    while let Some(&(one, other)) = assumed.get(next) {
        let op = function.op(one);
        let comparable = match op {
            Op::Phi => {
                function.block_of(one) == function.block_of(other)
                    && (next == 0 || function.operand_count(one) <= MOST_OPERANDS)
            }
            _ => op.is_pure() && op != Op::Freeze,
        };
        if !comparable || op != function.op(other) || function.ty(one) != function.ty(other) {
            return false;
        }
        for pair in function.operands(one).zip(function.operands(other)) {
            if pair.0 != pair.1 && !assumed.contains(&pair) && assumed.push(pair).is_err() {
                return false;
            }
        }
        next += 1;
    }
    for (one, other) in assumed {
        function.set_flags(one, function.flags(one) & function.flags(other));
    }
    function.replace(second, first);
    true
}
