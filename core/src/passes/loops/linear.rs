//! Sums of values times constants, which wrap at the width of whatever they describe.

use crate::Result;
use crate::ir::{Builder, Function, Op, Symbol, Type, Value, sign_extend};

const MOST_TERMS: usize = 4;

/// Something that is not looked into. One that is wider than the sum is truncated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Symbol(Symbol),
    Unsigned(Value),
    Signed(Value),
}

/// The terms are in order of their atoms, and no factor is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Linear {
    pub terms: heapless::Vec<(Atom, i64), MOST_TERMS, u8>,
    pub constant: i64,
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn atom(atom: Atom) -> Self {
        Self { terms: heapless::Vec::from_array([(atom, 1)]), constant: 0 }
    }

    /// A value as an atom plus a constant.
    pub fn of(function: &Function<'_>, value: Value) -> Self {
        let (mut base, mut offset) = function.without_offsets(value);
        if function.op(base) == Op::Add
            && let Some(constant) = function.as_signed(function.operand(base, 1))
        {
            (base, offset) = (function.operand(base, 0), constant);
        }
        let (linear, start) = match function.op(base) {
            Op::Constant(_) => (Self::default(), function.as_signed(base).unwrap_or(0)),
            Op::Address(symbol, start) => (Self::atom(Atom::Symbol(symbol)), start.into()),
            _ => (Self::atom(Atom::Unsigned(base)), 0),
        };
        Self { constant: offset.wrapping_add(start), ..linear }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Whether the linker or the compiler can work it out.
    pub fn is_fixed(&self) -> bool {
        matches!(self.terms[..], [] | [(Atom::Symbol(_), 1)])
    }

    pub fn offset(&self, by: i64) -> Self {
        Self { constant: self.constant.wrapping_add(by), terms: self.terms.clone() }
    }

    /// `self + factor * other`; `None` if that has too many terms.
    pub fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(atom, own) in &other.terms {
            let amount = own.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(amount),
                Err(index) => self.terms.insert(index, (atom, amount)).ok()?,
            }
        }
        self.terms.retain(|term| term.1 != 0);
        Some(self)
    }

    /// `None` unless one of the two is a constant.
    pub fn times(&self, other: &Self) -> Option<Self> {
        match other.as_constant() {
            Some(factor) => Self::default().plus(factor, self),
            None => Self::default().plus(self.as_constant()?, other),
        }
    }

    /// The same sum with each number brought into the signed range of `bits` bits.
    pub fn wrapped(mut self, bits: u32) -> Self {
        self.constant = sign_extend(self.constant as u64, bits);
        self.terms.retain_mut(|term| {
            term.1 = sign_extend(term.1 as u64, bits);
            term.1 != 0
        });
        self
    }

    /// The term that a pointer with this value is derived from, if there is exactly one.
    pub fn pointer_term(&self, function: &Function<'_>) -> Option<usize> {
        let is_pointer = |atom| match atom {
            Atom::Symbol(_) => true,
            Atom::Unsigned(value) | Atom::Signed(value) => function.ty(value).is_pointer(),
        };
        let mut pointers = self.terms.iter().enumerate().filter(|(_, term)| is_pointer(term.0));
        pointers.next().filter(|(_, term)| term.1 == 1 && pointers.next().is_none()).map(|(index, _)| index)
    }

    /// Computes it as a value of `ty`. `pointer_to` gives the type of a symbol's address.
    pub fn build(&self, builder: &mut Builder<'_, '_>, ty: Type, pointer_to: impl Fn(Symbol) -> Type) -> Result<Value> {
        let (integer, mut rest) = (ty.as_int(), self.clone().wrapped(ty.bits()));
        if let Some(index) = rest.terms.iter().position(|term| matches!(term, (Atom::Symbol(_), 1))) {
            rest.terms[..=index].rotate_right(1);
        }
        let base_index = rest.pointer_term(builder.function).filter(|_| ty.is_pointer());
        let (mut base, mut sum) = (None, None);
        for negative in [false, true] {
            for (index, &(atom, factor)) in rest.terms.iter().enumerate().filter(|term| (term.1.1 < 0) == negative) {
                let value = match atom {
                    Atom::Symbol(symbol) => {
                        let offset = if factor == 1 { i32::try_from(rest.constant).unwrap_or(0) } else { 0 };
                        rest.constant -= i64::from(offset);
                        builder.function.floating(Op::Address(symbol, offset), pointer_to(symbol))?
                    }
                    Atom::Unsigned(value) | Atom::Signed(value) => value,
                };
                if base_index == Some(index) {
                    base = Some(builder.reinterpret(value, ty)?);
                    continue;
                }
                let bits = builder.bitcast(value, builder.function.ty(value).as_int())?;
                let resized = builder.resize(bits, integer, matches!(atom, Atom::Signed(_)))?;
                let term = match factor.unsigned_abs() {
                    1 => resized,
                    power if power.is_power_of_two() => {
                        builder.binary_constant(Op::Shl, resized, power.ilog2().into())?
                    }
                    other => builder.binary_constant(Op::Mul, resized, other as i64)?,
                };
                if negative && sum.is_none() {
                    sum = Some(builder.function.signed_constant(integer, core::mem::take(&mut rest.constant))?);
                }
                let op = if negative { Op::Sub } else { Op::Add };
                sum = Some(sum.map_or(Ok(term), |sum| builder.binary(op, sum, term))?);
            }
        }
        match (base, sum) {
            (Some(base), sum) => {
                let moved = sum.map_or(Ok(base), |sum| builder.binary(Op::PtrAdd, base, sum))?;
                builder.offset(moved, rest.constant)
            }
            (None, None) => builder.function.signed_constant(ty, rest.constant),
            (None, Some(sum)) if rest.constant == 0 => builder.bitcast(sum, ty),
            (None, Some(sum)) => {
                let sum = builder.binary_constant(Op::Add, sum, rest.constant)?;
                builder.bitcast(sum, ty)
            }
        }
    }
}
