//! The passes that reshape address arithmetic, and how they read an index.

pub(super) mod global_layout;
pub(super) mod global_offsets;
pub(super) mod nary_reassociate;
pub(super) mod split_gep;

use super::simplify::{Expression, emit_simplified};
use crate::Result;
use crate::ir::{Builder, Flags, Function, Module, Op, Type, Value};

/// How a part of an index gets to the width of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Widening {
    /// It is that wide or wider, so only its low bits count, and any arithmetic can be taken apart.
    Truncated,
    Signed,
    Unsigned,
}

impl Widening {
    /// Whether widening the result of `value` gives the same as widening its operands first.
    fn passes_through(self, function: &Function<'_>, value: Value) -> bool {
        function.flags(value).contains(match self {
            _ if function.op(value) == Op::Or => Flags::DISJOINT,
            Self::Truncated => Flags::empty(),
            Self::Signed => Flags::NO_SIGNED_WRAP,
            Self::Unsigned => Flags::NO_UNSIGNED_WRAP,
        })
    }

    /// How the operand of the cast `value` is widened to `bits` bits, if one step can say that.
    fn below(self, function: &Function<'_>, value: Value, bits: u32) -> Option<Self> {
        let source = function.operand(value, 0);
        match (function.op(value), self) {
            (Op::Trunc, Self::Truncated) => Some(self),
            _ if function.ty(source).bits() > 64 => None,
            (_, Self::Truncated) if function.ty(source).bits() >= bits => Some(self),
            (Op::SExt, Self::Truncated | Self::Signed) => Some(Self::Signed),
            // Both extensions give the same here, so the one that can be taken further is chosen.
            (Op::ZExt, _)
                if function.flags(value).contains(Flags::SAME_SIGN)
                    && !Self::Unsigned.passes_through(function, source) =>
            {
                Some(Self::Signed)
            }
            (Op::ZExt, _) => Some(Self::Unsigned),
            _ => None,
        }
    }

    /// A constant, widened to 64 bits.
    fn number(self, function: &Function<'_>, value: Value) -> Option<u64> {
        if self == Self::Signed {
            function.as_signed(value).map(|number| number as u64)
        } else {
            function.as_constant(value)
        }
    }

    /// What `value` multiplies its first operand by, if it does that.
    fn factor(self, function: &Function<'_>, value: Value) -> Option<u64> {
        match function.op(value) {
            Op::Mul => self.number(function, function.operand(value, 1)),
            Op::Shl => {
                let amount = function.as_constant(function.operand(value, 1))?;
                (amount < function.ty(value).bits().min(64).into()).then(|| 1 << amount)
            }
            _ => None,
        }
        .filter(|_| self.passes_through(function, value))
    }
}

/// Builds simplified arithmetic at the width of a pointer.
struct Arithmetic<'f, 'a> {
    builder: Builder<'f, 'a>,
    module: &'f Module<'a>,
    ty: Type,
}

impl<'f, 'a> Arithmetic<'f, 'a> {
    /// Builds before the address `anchor`.
    fn before(function: &'f mut Function<'a>, module: &'f Module<'a>, anchor: Value) -> Self {
        Self { ty: function.ty(anchor).as_int(), builder: Builder::before(function, anchor), module }
    }

    fn widened(&mut self, value: Value, widening: Widening) -> Result<Value> {
        let op = match widening {
            _ if self.builder.function.ty(value) == self.ty => return Ok(value),
            Widening::Truncated => Op::Trunc,
            Widening::Signed => Op::SExt,
            Widening::Unsigned => Op::ZExt,
        };
        emit_simplified(&mut self.builder, self.module, Expression::new(op, self.ty, &[value]))
    }

    fn binary(&mut self, op: Op, left: Value, right: Value) -> Result<Value> {
        let expression = Expression::new(op, self.builder.function.ty(left), &[left, right]);
        emit_simplified(&mut self.builder, self.module, expression)
    }

    fn with_number(&mut self, op: Op, left: Value, number: u64) -> Result<Value> {
        let right = self.builder.constant(self.ty, number)?;
        self.binary(op, left, right)
    }
}
