//! The rewrites that leave every bit of a value as it was.

use super::Narrower;
use crate::Result;
use crate::analysis::Known;
use crate::ir::{Op, Predicate, Type, Value};

impl Narrower<'_, '_> {
    /// Returns whether it changed anything.
    pub(super) fn keep_value(&mut self, value: Value) -> Result<bool> {
        use Op::*;
        let (op, ty) = (self.function.op(value), self.function.ty(value));
        if op == Switch {
            return self.switch(value);
        } else if !matches!(ty, Type::Int(..=64)) || op.has_effect() {
            return Ok(false);
        } else if let Some(number) = self.known(value).constant() {
            return self.replace_by_constant(value, number);
        }
        match op {
            Compare(predicate) => self.compare(value, predicate),
            SExt if self.operand(value, 0).is_non_negative() && self.facts.is_narrow() => self.change(value, ZExt),
            ZExt | SExt => self.undo_truncation(value, op == SExt),
            Abs if self.operand(value, 0).is_non_negative() => self.replace(value, self.function.operand(value, 0)),
            And | Or | UMin | UMax | SMin | SMax | URem if let Some(index) = self.deciding_operand(value, op) => {
                self.replace(value, self.function.operand(value, index))
            }
            UDiv | URem | UMin | UMax | LShr => self.unsigned(value, op),
            SDiv | SRem | SMin | SMax | AShr => self.signed(value, op),
            UAddSat | USubSat | SAddSat | SSubSat => self.saturating(value, op),
            Add if self.facts.is_narrow()
                && self.operand(value, 0).possible() & self.operand(value, 1).possible() == 0 =>
            {
                // Without carries, bytes need not wait for each other. A constant is better added, to join an offset.
                let constant = self.function.op(self.function.operand(value, 1)).is_floating();
                if constant { Ok(false) } else { self.change(value, Or) }
            }
            _ => Ok(false),
        }
    }

    fn change(&mut self, value: Value, op: Op) -> Result<bool> {
        self.function.set_op(value, op);
        self.function.set_flags(value, Default::default());
        Ok(true)
    }

    /// The operand that the result always equals.
    fn deciding_operand(&self, value: Value, op: Op) -> Option<usize> {
        let known = [0, 1].map(|index| self.operand(value, index));
        (0..2).find(|&index| {
            let (own, other) = (&known[index], &known[1 - index]);
            let always = |predicate| own.compare(predicate, other) == Some(true);
            match op {
                Op::And => own.possible() & !other.ones == 0,
                Op::Or => other.possible() & !own.ones == 0,
                Op::UMin => always(Predicate::Ule),
                Op::UMax => always(Predicate::Uge),
                Op::SMin => always(Predicate::Sle),
                Op::SMax => always(Predicate::Sge),
                _ => index == 0 && always(Predicate::Ult),
            }
        })
    }

    /// An extension that gives back what a truncation took.
    fn undo_truncation(&mut self, value: Value, signed: bool) -> Result<bool> {
        let narrow = self.function.operand(value, 0);
        if self.function.op(narrow) != Op::Trunc || self.facts.is_narrow() {
            return Ok(false);
        }
        let source = self.function.operand(narrow, 0);
        let width = if signed { self.known(source).signed_width() } else { self.known(source).unsigned_width() };
        let same = self.function.ty(source) == self.function.ty(value) && width <= self.function.ty(narrow).bits();
        if same { self.replace(value, source) } else { Ok(false) }
    }

    /// The bits that an operation needs for its right operand, beyond what that needs as a number.
    fn room_for_amount(op: Op, right: &Known) -> Option<u32> {
        matches!(op, Op::LShr | Op::AShr).then(|| right.max.min(64) as u32 + 1)
    }

    fn unsigned(&mut self, value: Value, op: Op) -> Result<bool> {
        let (left, right) = (self.operand(value, 0), self.operand(value, 1));
        let bits = left.unsigned_width().max(Self::room_for_amount(op, &right).unwrap_or(right.unsigned_width()));
        self.smaller(bits, self.function.ty(value)).map_or(Ok(false), |ty| self.redo(value, op, ty, false))
    }

    fn signed(&mut self, value: Value, op: Op) -> Result<bool> {
        let (left, right) = (self.operand(value, 0), self.operand(value, 1));
        if left.is_non_negative() && (op == Op::AShr || right.is_non_negative()) {
            let op = match op {
                Op::SDiv => Op::UDiv,
                Op::SRem => Op::URem,
                Op::SMin => Op::UMin,
                Op::SMax => Op::UMax,
                _ => Op::LShr,
            };
            self.unsigned(value, op)?;
            return if self.function.op(value) == Op::ZExt { Ok(true) } else { self.change(value, op) };
        }
        // The least number divided by -1 needs one bit more.
        let overflow = matches!(op, Op::SDiv | Op::SRem) && right.allows(right.mask());
        let bits = left.signed_width() + u32::from(overflow);
        let bits = bits.max(Self::room_for_amount(op, &right).unwrap_or(right.signed_width()));
        self.smaller(bits, self.function.ty(value)).map_or(Ok(false), |ty| self.redo(value, op, ty, true))
    }

    fn saturating(&mut self, value: Value, op: Op) -> Result<bool> {
        use crate::ir::Overflow::*;
        let (kind, plain) = match op {
            Op::UAddSat => (UAdd, Op::Add),
            Op::SAddSat => (SAdd, Op::Add),
            Op::USubSat => (USub, Op::Sub),
            _ => (SSub, Op::Sub),
        };
        match self.operand(value, 0).overflows(kind, &self.operand(value, 1)) {
            Some(false) => self.change(value, plain),
            _ if op == Op::USubSat => self.unsigned(value, op),
            _ => Ok(false),
        }
    }

    fn compare(&mut self, value: Value, predicate: Predicate) -> Result<bool> {
        let (operands, left, right) =
            (self.function.unpack::<2>(value), self.operand(value, 0), self.operand(value, 1));
        let wide = self.function.ty(operands[0]);
        if !matches!(wide, Type::Int(..=64)) {
            return Ok(false);
        }
        let both = left.either(&right);
        let (unsigned, signed) = (both.unsigned_width(), both.signed_width());
        let choices = if predicate.is_equality() {
            [(distinguishing_bits(&both), predicate); 2]
        } else {
            // Negative numbers stay above the others for as long as the two kinds do not meet.
            let straddles = !predicate.is_signed() && both.signed_min < 0 && both.signed_max >= 0;
            let span = 64 - both.signed_max.abs_diff(both.signed_min).leading_zeros();
            [(unsigned, predicate.unsigned()), (if straddles { span } else { signed }, predicate)]
        };
        let fitting = choices.into_iter().filter_map(|(bits, predicate)| Some((self.smaller(bits, wide)?, predicate)));
        let Some((ty, predicate)) = fitting.min_by_key(|choice| choice.0.bits()) else { return Ok(false) };

        let operands = [self.truncated(operands[0], ty, value)?, self.truncated(operands[1], ty, value)?];
        self.function.rewrite(value, Op::Compare(predicate), &operands)?;
        Ok(true)
    }

    /// Tests only the bits that tell the cases apart.
    fn switch(&mut self, switch: Value) -> Result<bool> {
        let (tested, known) = (self.function.operand(switch, 0), self.operand(switch, 0));
        let possible = |case: Value| self.function.as_constant(case).is_some_and(|number| known.allows(number));
        let ty = self.smaller(distinguishing_bits(&known), self.function.ty(tested));
        let Some(ty) = ty.filter(|_| known.bits <= 64 && self.function.operands(switch).skip(1).all(possible)) else {
            return Ok(false);
        };
        for index in 0..self.function.operand_count(switch) {
            let narrow = self.truncated(self.function.operand(switch, index), ty, switch)?;
            self.function.set_operand(switch, index, narrow);
        }
        Ok(true)
    }
}

/// How many low bits tell any two of these numbers apart.
fn distinguishing_bits(known: &Known) -> u32 {
    let span = (known.max - known.min).min(known.signed_max.abs_diff(known.signed_min));
    64 - span.leading_zeros()
}
