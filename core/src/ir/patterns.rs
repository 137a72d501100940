//! Questions about the shape of instructions that many passes ask.

use super::{Edge, Function, Op, Value};

impl Function<'_> {
    /// The left operand and the constant, if `value` is `left op constant`.
    #[inline]
    pub fn with_constant(&self, value: Value, op: Op) -> Option<(Value, u64)> {
        if self.op(value) != op {
            return None;
        }
        let [left, right] = self.unpack(value);
        Some((left, self.as_constant(right)?))
    }

    /// The successor that a branch or switch takes when it tests `tested`, if that is a constant.
    pub fn taken_successor(&self, branch: Value, tested: Value) -> Option<usize> {
        match (self.op(branch), self.op(tested)) {
            (Op::Branch(_), Op::Constant(_)) => Some(usize::from(self.as_constant(tested) == Some(0))),
            (Op::Switch, Op::Constant(_) | Op::WideConstant(_)) => {
                Some(self.operands(branch).skip(1).position(|case| case == tested).map_or(0, |index| index + 1))
            }
            _ => None,
        }
    }

    /// Whether two edges, seen from their sources, lead to one block and give its phis the same values.
    pub fn are_alike(&self, first: Edge, second: Edge) -> bool {
        first.block == second.block
            && self.phis(first.block).all(|phi| self.operand(phi, first.index()) == self.operand(phi, second.index()))
    }
}
