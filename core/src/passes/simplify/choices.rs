//! The rules for comparisons and selects. A comparison with a constant ends up strict.

use super::Expression;
use super::rules::{Rules, Step};
use crate::analysis::Known;
use crate::ir::{Flags, Op, Predicate, Type, Value, sign_extend};

impl Rules<'_, '_> {
    pub fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Step {
        let function = self.function;
        if left == right {
            return self.number(predicate.holds(0, 0, 1).into());
        }
        if let Some(number) = function.as_constant(right) {
            return self.compare_with(predicate, left, number);
        }
        let sources = || [left, right].map(|value| function.operand(value, 0));
        let alike = || function.ty(sources()[0]) == function.ty(sources()[1]);
        match (function.op(left), function.op(right)) {
            (Op::ZExt, Op::ZExt) if alike() => self.becomes(Op::Compare(predicate.unsigned()), &sources()),
            (Op::SExt, Op::SExt) if alike() => self.becomes(Op::Compare(predicate), &sources()),
            (Op::Address(first, one), Op::Address(second, other)) if first == second && predicate.is_equality() => {
                let mask = function.ty(left).mask();
                self.number(predicate.holds(one as u64 & mask, other as u64 & mask, 64).into())
            }
            (Op::PtrAdd, Op::PtrAdd) if predicate.is_equality() && sources()[0] == sources()[1] => {
                self.becomes(Op::Compare(predicate), &[left, right].map(|value| function.operand(value, 1)))
            }
            _ => Step::Keep,
        }
    }

    fn compare_with(&self, predicate: Predicate, left: Value, number: u64) -> Step {
        use Predicate::*;
        let (function, ty) = (self.function, self.function.ty(left));
        let inner = function.op(left);
        let source = || function.operand(left, 0);
        let possible = match inner {
            Op::ZExt | Op::SExt => Known::any(function.ty(source()).bits()).unary(inner, Flags::empty(), ty.bits()),
            _ => Known::any(ty.bits()),
        };
        if let Some(outcome) = possible.compare(predicate, &Known::exactly(ty.bits(), number)) {
            return self.number(outcome.into());
        }
        let test = |predicate, left, number| self.becomes_with(Op::Compare(predicate), left, number);
        match (predicate, inner) {
            (Ule, _) => test(Ult, left, number + 1),
            (Uge, _) => test(Ugt, left, number - 1),
            (Sle, _) => test(Slt, left, number.wrapping_add(1)),
            (Sge, _) => test(Sgt, left, number.wrapping_sub(1)),
            (Ult, _) if number == 1 => test(Eq, left, 0),
            (Ugt, _) if number == 0 => test(Ne, left, 0),
            (Eq | Ne, _) if ty == Type::BOOL => self.truth(left, predicate.holds(1, number, 1)),
            // The outcome is open, so the constant is in the range of the source.
            (_, Op::ZExt) => test(predicate.unsigned(), source(), number),
            (_, Op::SExt) if sign_extend(number, function.ty(source()).bits()) == sign_extend(number, ty.bits()) => {
                test(predicate, source(), number)
            }
            (_, Op::Select) => {
                let [condition, if_true, if_false] = function.unpack(left);
                match [if_true, if_false]
                    .map(|arm| Some(predicate.holds(function.as_constant(arm)?, number, ty.bits())))
                {
                    [Some(first), Some(second)] if first == second => self.number(first.into()),
                    [Some(first), Some(_)] => self.truth(condition, first),
                    _ => Step::Keep,
                }
            }
            _ => Step::Keep,
        }
    }

    /// Whether `condition` is `wanted`.
    fn truth(&self, condition: Value, wanted: bool) -> Step {
        if wanted { Step::Value(condition) } else { self.becomes_with(Op::Xor, condition, 1) }
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Step {
        let function = self.function;
        let on_same = |arm: Value| function.op(arm) == Op::Select && function.operand(arm, 0) == condition;
        let select = |operands: [Value; 3]| Step::Expression(Expression::new(Op::Select, self.ty, &operands));
        match (function.as_constant(condition), function.op(if_true), function.op(if_false)) {
            (Some(0), ..) | (_, Op::Undefined, _) => return Step::Value(if_false),
            (Some(_), ..) | (_, _, Op::Undefined) => return Step::Value(if_true),
            _ if if_true == if_false => return Step::Value(if_true),
            _ if on_same(if_true) => return select([condition, function.operand(if_true, 1), if_false]),
            _ if on_same(if_false) => return select([condition, if_true, function.operand(if_false, 2)]),
            _ => {}
        }
        if let Some((negated, 1)) = self.with_number(condition, Op::Xor) {
            return select([negated, if_false, if_true]);
        }
        if let Op::Compare(predicate @ (Predicate::Eq | Predicate::Ne)) = function.op(condition) {
            // Equal pointers may still reach different objects.
            let tested = function.unpack(condition);
            if self.ty.is_int() && (tested == [if_true, if_false] || tested == [if_false, if_true]) {
                return Step::Value(if predicate == Predicate::Eq { if_false } else { if_true });
            }
        }
        match (function.as_constant(if_true), function.as_constant(if_false)) {
            (Some(number), Some(_)) if self.ty == Type::BOOL => self.truth(condition, number == 1),
            _ => Step::Keep,
        }
    }
}
