//! Rough prices of IR instructions, for passes that trade size against speed.
//!
//! Size is counted in machine instructions and time in cycles. Both follow from the number of
//! registers that a value spans and from the target's [`Facts`].

use crate::facts::Facts;
use crate::ir::{Block, Function, Op, Type, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cost {
    pub size: u32,
    pub time: u32,
}

impl Cost {
    const FREE: Self = Self::plain(0);

    /// So many instructions of one cycle each.
    const fn plain(instructions: u32) -> Self {
        Self { size: instructions, time: instructions }
    }
}

impl core::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { size: self.size.saturating_add(other.size), time: self.time.saturating_add(other.time) }
    }
}

impl core::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::FREE, core::ops::Add::add)
    }
}

impl Facts {
    /// How many registers a value of this type fills.
    #[inline]
    pub(crate) fn span(&self, ty: Type) -> u32 {
        ty.bits().div_ceil(self.register_bits)
    }

    /// Whether a pointer fills several registers. LLVM's optimiser has then priced everything
    /// wrongly, programs are small, and more thorough passes pay for their time.
    #[inline]
    pub(crate) fn is_narrow(&self) -> bool {
        cfg!(feature = "avr") && self.register_bits < 16
    }

    /// Whether an access of `bytes` bytes can add `offset` to its pointer for nothing.
    pub(crate) fn reaches(&self, offset: i64, bytes: u32) -> bool {
        let last = if self.is_narrow() { offset.saturating_add(i64::from(bytes) - 1) } else { offset };
        i64::from(self.displacement.0) <= offset && last <= i64::from(self.displacement.1)
    }

    pub(crate) fn cost_of_blocks(&self, function: &Function<'_>, blocks: impl IntoIterator<Item = Block>) -> Cost {
        blocks.into_iter().flat_map(|block| function.instructions(block)).map(|value| self.cost(function, value)).sum()
    }

    pub(crate) fn cost(&self, function: &Function<'_>, value: Value) -> Cost {
        use Op::*;
        let operand = |index| function.operand(value, index);
        let span = self.span(function.ty(value));
        match function.op(value) {
            Phi | Trunc | ZExt | Bitcast | Freeze | LifetimeStart | LifetimeEnd | Unreachable | Jump => Cost::FREE,
            op if op.is_floating() => Cost::FREE,
            SExt => Cost::plain(span.min(3)),
            PtrAdd if function.as_signed(operand(1)).is_some_and(|by| self.reaches(by, 1)) => Cost::FREE,
            PtrAdd => Cost::plain(span + span / 2),
            Add | Sub | And | Or | Xor | Result(_) => Cost::plain(span),
            Shl | LShr | AShr => self.shift(span, function.as_constant(operand(1))),
            FunnelLeft | FunnelRight => self.shift(span, function.as_constant(operand(2))) + Cost::plain(span),
            Mul | UMulHigh | SMulHigh => self.product(span),
            UDiv | SDiv | URem | SRem if function.as_constant(operand(1)).is_some() => {
                self.product(span) + self.product(span)
            }
            UDiv | SDiv | URem | SRem if self.divider && span == 1 => Cost { size: 1, time: 16 },
            UDiv | SDiv | URem | SRem => Cost { size: 2 + span, time: 40 * span * span },
            Compare(_) | Overflows(_) => Cost::plain(self.span(function.ty(operand(0)))),
            Select => Cost::plain(span + u32::from(!self.conditional_move)),
            Load(_) | Store(_) => {
                let span = self.span(function.accessed_type(value));
                let named = matches!(function.op(operand(0)), Address(..));
                Cost { size: span << u32::from(named), time: 2 * span }
            }
            MemCopy(_) | MemMove(_) | MemSet(_) => Cost { size: 7, time: 40 },
            Call(_) | Assembly(..) => {
                let moves: u32 = function.operands(value).map(|operand| self.span(function.ty(operand))).sum();
                Cost { size: 1 + moves * 2 / 3, time: 6 + moves }
            }
            Branch(_) | IndirectJump => Cost { size: 1, time: 2 },
            Switch => Cost { size: 2 * function.operand_count(value) as u32, time: 10 },
            Return => Cost { size: 1, time: 4 },
            _ if self.is_narrow() && function.operands(value).any(|operand| function.ty(operand).is_float()) => {
                Cost { size: 2 + span, time: 100 }
            }
            _ => Cost::plain(2 * span.max(1)),
        }
    }

    fn shift(&self, span: u32, amount: Option<u64>) -> Cost {
        match amount.map(|amount| amount as u32 % 8) {
            _ if self.barrel_shifter => Cost::plain(span * span),
            Some(bits) => Cost::plain(span * bits.min(9 - bits).min(3)),
            None => Cost { size: span + 3, time: 8 * span + 4 },
        }
    }

    fn product(&self, span: u32) -> Cost {
        let partial_products = span * (span + 1) / 2;
        match span {
            _ if !self.multiplier => Cost { size: 2 + span, time: 50 * span },
            1 => Cost { size: 1 + u32::from(self.is_narrow()), time: 3 },
            _ => Cost { size: (3 * partial_products).min(2 + span), time: 4 * partial_products },
        }
    }
}
