//! What an expression simplifies to, judged from its operands' definitions alone.
//!
//! A rule gives a value that exists already, or one other expression that is no dearer. So asking
//! adds nothing to the function but constants, and any pass can ask about code that it has not
//! made yet. Constants end up on the right.

use super::Expression;
use crate::Result;
use crate::ir::{Builder, Flags, Function, Module, Op, Type, Value, evaluate, sign_extend, truncate};

/// How many rules are applied to one expression.
const MOST_STEPS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Simplified {
    /// A floating value, an operand, or something that an operand is computed from.
    Value(Value),
    Expression(Expression),
}

/// The simplest form of `expression`, which may be itself.
pub(crate) fn simplify(
    function: &mut Function<'_>,
    module: &Module<'_>,
    mut expression: Expression,
) -> Result<Simplified> {
    for _ in 0..MOST_STEPS {
        expression = match (Rules { function, ty: expression.ty }).step(module, expression) {
            Step::Keep => break,
            Step::Fold => return fold(function, expression),
            Step::Value(value) => return Ok(Simplified::Value(value)),
            Step::Floating(op) => return function.floating(op, expression.ty).map(Simplified::Value),
            Step::Expression(simpler) => simpler,
            Step::WithConstant(mut simpler, index, ty, number) => {
                simpler.operands[index] = function.constant(ty, number)?;
                simpler
            }
        };
    }
    Ok(Simplified::Expression(expression))
}

/// Builds the simplest form of an operation.
pub(crate) fn emit_simplified(
    builder: &mut Builder<'_, '_>,
    module: &Module<'_>,
    expression: Expression,
) -> Result<Value> {
    match simplify(builder.function, module, expression)? {
        Simplified::Value(value) => Ok(value),
        Simplified::Expression(expression) => expression.emit(builder),
    }
}

fn fold(function: &mut Function<'_>, expression: Expression) -> Result<Simplified> {
    Ok(match evaluate::fold(function, expression.op, Flags::empty(), expression.ty, expression.operands())? {
        // Every use must see the same number, in case this was frozen.
        Some(value) if function.op(value) == Op::Undefined => Simplified::Value(function.constant(expression.ty, 0)?),
        Some(value) => Simplified::Value(value),
        None => Simplified::Expression(expression),
    })
}

pub(super) enum Step {
    Keep,
    /// All operands are constants.
    Fold,
    Value(Value),
    Floating(Op),
    Expression(Expression),
    /// An expression whose operand at this index is to be a constant.
    WithConstant(Expression, usize, Type, u64),
}

pub(super) struct Rules<'r, 'a> {
    pub function: &'r Function<'a>,
    /// The type of the result.
    pub ty: Type,
}

impl Rules<'_, '_> {
    fn step(&self, module: &Module<'_>, expression: Expression) -> Step {
        let (function, Expression { op, operands: [first, second, third], .. }) = (self.function, expression);
        let operands = expression.operands();
        if operands.iter().any(|&operand| function.op(operand).is_floating())
            && let Some(step) = self.with_floating_operand(expression)
        {
            return step;
        }
        match (op, operands.len()) {
            (Op::Select, _) => self.select(first, second, third),
            (Op::Compare(predicate), _) => self.compare(predicate, first, second),
            (Op::PtrAdd, _) => self.pointer_add(module, expression),
            (Op::FunnelLeft | Op::FunnelRight, _) => match function.as_constant(third) {
                Some(amount) if amount % u64::from(self.ty.bits()) == 0 => {
                    Step::Value(if op == Op::FunnelLeft { first } else { second })
                }
                _ => Step::Keep,
            },
            (_, 1) => self.unary(op, first),
            (_, 2) if matches!(function.ty(first), Type::Int(..=64)) => match function.as_constant(second) {
                Some(number) => self.with_constant(expression, number),
                None => self.binary(op, first, second),
            },
            _ => Step::Keep,
        }
    }

    /// Folds constants, moves them to the right, and settles what undefined operands are.
    fn with_floating_operand(&self, mut expression: Expression) -> Option<Step> {
        let (function, op) = (self.function, expression.op);
        let is_constant = |value: Value| matches!(function.op(value), Op::Constant(_) | Op::WideConstant(_));
        if let Some(index) = expression.operands().iter().position(|&operand| function.op(operand) == Op::Undefined) {
            return match op {
                Op::Trunc | Op::Bitcast => Some(Step::Floating(Op::Undefined)),
                Op::Select if index != 0 => None,
                _ => Some(Step::WithConstant(expression, index, function.ty(expression.operands[index]), 0)),
            };
        }
        if expression.operands().iter().all(|&operand| is_constant(operand)) {
            return Some(if op == Op::Freeze { Step::Value(expression.operands[0]) } else { Step::Fold });
        }
        expression.op = match op {
            _ if !is_constant(expression.operands[0]) => return None,
            Op::Compare(predicate) => Op::Compare(predicate.swapped()),
            _ if op.is_commutative() => op,
            _ => return None,
        };
        expression.operands.swap(0, 1);
        Some(Step::Expression(expression))
    }

    pub fn number(&self, number: u64) -> Step {
        Step::Floating(Op::constant(number & self.ty.mask()))
    }

    pub fn becomes(&self, op: Op, operands: &[Value]) -> Step {
        Step::Expression(Expression::new(op, self.ty, operands))
    }

    /// `left op number`, with a constant as wide as `left`.
    pub fn becomes_with(&self, op: Op, left: Value, number: u64) -> Step {
        let ty = self.function.ty(left);
        Step::WithConstant(
            Expression::new(op, self.ty, &[left]),
            1,
            if op == Op::PtrAdd { ty.as_int() } else { ty },
            number,
        )
    }

    /// The operands of `value`, if it is an `op` of two.
    #[inline]
    pub fn parts(&self, value: Value, op: Op) -> Option<[Value; 2]> {
        (self.function.op(value) == op).then(|| self.function.unpack(value))
    }

    #[inline]
    pub fn with_number(&self, value: Value, op: Op) -> Option<(Value, u64)> {
        self.function.with_constant(value, op)
    }

    /// The operand of `value` other than `operand`, if it is an `op` of that.
    pub fn other(&self, value: Value, op: Op, operand: Value) -> Option<Value> {
        match self.parts(value, op)? {
            [left, right] if left == operand => Some(right),
            [left, right] if right == operand && op.is_commutative() => Some(left),
            _ => None,
        }
    }

    fn unary(&self, op: Op, operand: Value) -> Step {
        use Op::*;
        let (function, inner) = (self.function, self.function.op(operand));
        if op == Bitcast && function.ty(operand) == self.ty || op == Freeze && inner == Freeze {
            return Step::Value(operand);
        }
        if !matches!(inner, Trunc | ZExt | SExt | Bitcast | SwapBytes | ReverseBits | FNeg | Abs) {
            return Step::Keep;
        }
        let source = function.operand(operand, 0);
        let from = function.ty(source);
        match (op, inner) {
            (Trunc, ZExt | SExt) | (Bitcast, Bitcast) if from == self.ty => Step::Value(source),
            (Trunc, ZExt | SExt) => self.becomes(if from.bits() < self.ty.bits() { inner } else { Trunc }, &[source]),
            (Trunc, Trunc) | (ZExt | SExt, ZExt) | (SExt, SExt) | (Bitcast, Bitcast) => self.becomes(inner, &[source]),
            (SwapBytes, SwapBytes) | (ReverseBits, ReverseBits) | (FNeg, FNeg) => Step::Value(source),
            (Abs, Abs | ZExt) => Step::Value(operand),
            _ => Step::Keep,
        }
    }

    /// An integer operation whose right operand is `number`.
    fn with_constant(&self, expression: Expression, number: u64) -> Step {
        use Op::*;
        let Expression { op, flags, operands: [left, right, _], .. } = expression;
        let (all, bits) = (self.ty.mask(), u64::from(self.ty.bits()));
        let keeping = |step: Step, kept: Flags| match step {
            Step::WithConstant(new, index, ty, number) => {
                Step::WithConstant(Expression { flags: flags & kept, ..new }, index, ty, number)
            }
            other => other,
        };
        let signed_wrap = if sign_extend(number, bits as u32) > 0 { Flags::NO_SIGNED_WRAP } else { Flags::empty() };
        match (op, number) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr | UMax | UAddSat | USubSat | SAddSat | SSubSat, 0) => {
                Step::Value(left)
            }
            (Mul | UDiv | SDiv, 1) => Step::Value(left),
            (Mul | And | UMin | UMulHigh | SMulHigh, 0) | (URem | SRem, 1) => self.number(0),
            (And | UMin, _) if number == all => Step::Value(left),
            (Or | UMax, _) if number == all => Step::Value(right),
            (Shl | LShr | AShr, _) if number >= bits => self.number(0),
            (AShr, _)
                if self.function.op(left) == SExt && self.function.ty(self.function.operand(left, 0)) == Type::BOOL =>
            {
                Step::Value(left)
            }
            (Sub, _) => keeping(self.becomes_with(Add, left, number.wrapping_neg()), signed_wrap),
            (Mul, _) if number == all => {
                Step::WithConstant(Expression::new(Sub, self.ty, &[left, left]), 0, self.ty, 0)
            }
            (Mul, _) if number.is_power_of_two() => {
                keeping(self.becomes_with(Shl, left, number.ilog2().into()), signed_wrap | Flags::NO_UNSIGNED_WRAP)
            }
            (UDiv, _) if number.is_power_of_two() => self.becomes_with(LShr, left, number.ilog2().into()),
            (SDiv, _) if number.is_power_of_two() && flags.contains(Flags::EXACT) && !signed_wrap.is_empty() => {
                self.becomes_with(AShr, left, number.ilog2().into())
            }
            (URem, _) if number.is_power_of_two() => self.becomes_with(And, left, number - 1),
            (Xor, 1) if let Compare(predicate) = self.function.op(left) => {
                self.becomes(Compare(predicate.inverse()), &self.function.unpack::<2>(left))
            }
            _ if self.function.operand_count(left) == 2 && self.function.op(left).is_pure() => {
                self.nested(op, left, number)
            }
            _ => Step::Keep,
        }
    }

    /// `(x inner first) op second`, for two constants.
    fn nested(&self, op: Op, left: Value, second: u64) -> Step {
        use Op::*;
        let inner = self.function.op(left);
        let Some((source, first)) = self.with_number(left, inner) else { return Step::Keep };
        let (all, bits) = (self.ty.mask(), u64::from(self.ty.bits()));
        match (inner, op) {
            (Shl | LShr | AShr, _) if first >= bits => Step::Keep,
            (Add, Add) => self.becomes_with(Add, source, first.wrapping_add(second)),
            (Mul, Mul) => self.becomes_with(Mul, source, first.wrapping_mul(second)),
            (Mul, Shl) => self.becomes_with(Mul, source, first << second),
            (Shl, Mul) => self.becomes_with(Mul, source, second << first),
            (And, And) if first & second == first => Step::Value(left),
            (And, And) => self.becomes_with(And, source, first & second),
            (Or, Or) => self.becomes_with(Or, source, first | second),
            (Xor, Xor) => self.becomes_with(Xor, source, first ^ second),
            (Or | Xor, And) if first & second == 0 => self.becomes_with(And, source, second),
            (Or, And) if first & second == second => self.number(second),
            (And, Or) if first | second == all => self.becomes_with(Or, source, second),
            (Shl, Shl) | (LShr, LShr) => self.becomes_with(op, source, (first + second).min(bits)),
            (AShr, AShr) if first == bits - 1 => Step::Value(left),
            (AShr, AShr) => self.becomes_with(AShr, source, (first + second).min(bits - 1)),
            (Shl, LShr) if first == second => self.becomes_with(And, source, all >> first),
            (LShr | AShr, Shl) if first == second && self.function.flags(left).contains(Flags::EXACT) => {
                Step::Value(source)
            }
            (LShr | AShr, Shl) if first == second => self.becomes_with(And, source, all << first),
            (LShr, And) if all >> first & !second == 0 => Step::Value(left),
            (Shl, And) if all << first & all & !second == 0 => Step::Value(left),
            _ => Step::Keep,
        }
    }

    /// An integer operation whose right operand is not a constant.
    fn binary(&self, op: Op, left: Value, right: Value) -> Step {
        use Op::*;
        let function = self.function;
        match op {
            Sub | Xor | URem | SRem | USubSat | SSubSat if left == right => self.number(0),
            And | Or | UMin | UMax | SMin | SMax if left == right => Step::Value(left),
            Shl | LShr | AShr | UDiv | SDiv | URem | SRem if function.as_constant(left) == Some(0) => Step::Value(left),
            Sub => self.subtract(left, right),
            Add | And | Or | Xor => match self.commutative(op, left, right) {
                Step::Keep => self.commutative(op, right, left),
                step => step,
            },
            _ => Step::Keep,
        }
    }

    fn subtract(&self, left: Value, right: Value) -> Step {
        let function = self.function;
        let as_pointer = |value: Value| (function.op(value) == Op::Bitcast).then(|| function.operand(value, 0));
        if let Some(rest) = self.other(left, Op::Add, right).or_else(|| self.other(right, Op::Sub, left)) {
            return Step::Value(rest);
        }
        if let Some((end, start)) = as_pointer(left).zip(as_pointer(right)) {
            match (function.op(end), function.op(start)) {
                (Op::Address(first, high), Op::Address(second, low)) if first == second => {
                    return self.number((i64::from(high) - i64::from(low)) as u64);
                }
                _ if let Some(distance) = self.other(end, Op::PtrAdd, start) => return Step::Value(distance),
                _ => {}
            }
        }
        match self.parts(right, Op::Sub) {
            Some([zero, negated]) if function.as_constant(zero) == Some(0) => self.becomes(Op::Add, &[left, negated]),
            _ => Step::Keep,
        }
    }

    /// Rules that look into `left`. They are tried with the operands in both orders.
    fn commutative(&self, op: Op, left: Value, right: Value) -> Step {
        use Op::*;
        let (function, inner) = (self.function, self.function.op(left));
        if !matches!(inner, Sub | And | Or | Xor | Shl) {
            return Step::Keep;
        }
        let ([first, second], all) = (function.unpack(left), self.ty.mask());
        match (op, inner) {
            (Add, Sub) if second == right => Step::Value(first),
            (Add, Sub) if function.as_constant(first) == Some(0) => self.becomes(Sub, &[right, second]),
            (Xor, Xor) if let Some(rest) = self.other(left, Xor, right) => Step::Value(rest),
            (And, And) | (Or, Or) if first == right || second == right => Step::Value(left),
            (And, Or) | (Or, And) if first == right || second == right => Step::Value(right),
            (And | Or, Xor) if first == right && function.as_constant(second) == Some(all) => {
                self.number(if op == And { 0 } else { all })
            }
            // Two parts of one number are put together again.
            (Or | Xor | Add, And)
                if let (Some(mask), Some((source, other_mask))) =
                    (function.as_constant(second), self.with_number(right, And))
                    && source == first
                    && (op == Or || mask & other_mask == 0) =>
            {
                self.becomes_with(And, source, mask | other_mask)
            }
            (Or | Xor | Add, Shl)
                if let (Some(up), Some((source, down))) =
                    (function.as_constant(second), self.with_number(right, LShr))
                    && source == first
                    && up != 0
                    && down != 0
                    && up.checked_add(down) == Some(self.ty.bits().into()) =>
            {
                self.becomes(FunnelLeft, &[source, source, second])
            }
            _ => Step::Keep,
        }
    }

    fn pointer_add(&self, module: &Module<'_>, expression: Expression) -> Step {
        let (function, [base, index, _]) = (self.function, expression.operands);
        let Some(bytes) = function.as_signed(index) else { return Step::Keep };
        match function.op(base) {
            _ if bytes == 0 => Step::Value(base),
            // Within the variable, every relocation can encode the offset.
            Op::Address(symbol, offset)
                if let Some(sum) = bytes.checked_add(offset.into()).and_then(|sum| i32::try_from(sum).ok())
                    && module[symbol]
                        .variable()
                        .is_some_and(|variable| (0..=variable.bytes).contains(&(sum as u64))) =>
            {
                Step::Floating(Op::Address(symbol, sum))
            }
            _ if let Some((source, first)) = self.with_number(base, Op::PtrAdd) => {
                let both = expression.flags & function.flags(base);
                let flags = if both.contains(Flags::IN_BOUNDS) { both } else { both & Flags::NO_UNSIGNED_WRAP };
                let sum = truncate(first.wrapping_add(bytes as u64), self.ty.bits());
                Step::WithConstant(
                    Expression { flags, ..Expression::new(Op::PtrAdd, self.ty, &[source]) },
                    1,
                    self.ty.as_int(),
                    sum,
                )
            }
            _ => Step::Keep,
        }
    }
}
