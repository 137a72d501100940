//! Selects integer arithmetic: in line where that is cheaper, by a runtime routine where not.

use super::products::Factor;
use super::{Bytes, Selector};
use crate::analysis::Known;
use crate::facts::Goal;
use crate::ir::{Op, Value};
use crate::machine::Virtual;
use crate::target::avr::isa::Mnemonic;
use crate::target::avr::runtime::{self, Helper, Shift};
use crate::target::avr::sequences::{self, Shape};
use crate::{Result, error};

/// How many bytes hold a number, if the rest extend them as the flag says.
fn significant(known: &Known, prefer_signed: bool) -> (usize, bool) {
    let (unsigned, signed) = (known.unsigned_width().div_ceil(8).max(1), known.signed_width().div_ceil(8).max(1));
    if signed < unsigned || prefer_signed { (signed as usize, true) } else { (unsigned as usize, false) }
}

impl Selector<'_, '_> {
    pub(super) fn sum(&mut self, value: Value, subtract: bool) -> Result<Bytes> {
        let count = self.wanted_bytes(value);
        let [base, offset] = self.function.unpack(value);
        if let Some(place) = self.frame_place(base).filter(|_| !subtract && self.function.as_constant(offset).is_none())
        {
            let (offset, frame) = (self.operand(value, 1)?, self.emitter.frame_pointer()?);
            let shifted = self.emitter.add(&offset, &frame)?;
            return self.emitter.add_frame_offset(&shifted, place);
        }
        let (left, right) = (self.operand(value, 0)?, self.operand(value, 1)?);
        if !subtract && self.counts_past_zero(value) {
            let one = self.emitter.numbers(1, left.len())?;
            return self.emitter.subtract_exactly(&left, &one, true);
        }
        match (subtract, self.tests_overflow(value)) {
            (false, false) => self.emitter.add(&left[..count], &right[..count]),
            (true, false) => self.emitter.subtract(&left[..count], &right[..count]),
            (false, true) => self.emitter.add_exactly(&left, &right),
            (true, true) => self.emitter.subtract_exactly(&left, &right, true),
        }
    }

    /// Whether this takes one away, and the next instruction asks if that gave -1: the borrow will say.
    fn counts_past_zero(&self, value: Value) -> bool {
        let with_minus_one = |user: Value| self.function.as_signed(self.function.operand(user, 1)) == Some(-1);
        let tests = |next: Value| {
            matches!(self.function.op(next), Op::Compare(predicate) if predicate.is_equality())
                && self.function.operand(next, 0) == value
                && with_minus_one(next)
        };
        with_minus_one(value) && self.function.next(value).is_some_and(tests)
    }

    /// Whether the next instruction asks if this one overflows.
    fn tests_overflow(&self, value: Value) -> bool {
        self.function.next(value).is_some_and(|next| {
            matches!(self.function.op(next), Op::Overflows(_))
                && self.function.operands(next).eq(self.function.operands(value))
        })
    }

    pub(super) fn logic(&mut self, value: Value, mnemonic: Mnemonic) -> Result<Bytes> {
        let (left, right) = (self.operand(value, 0)?, self.operand(value, 1)?);
        // A truth value is kept as exactly 0 or 1.
        let demanded = if self.function.ty(value).bits() == 1 { [0xff; 8] } else { self.wanted(value).to_le_bytes() };
        let bytes = left.iter().zip(&right).zip(demanded);
        bytes
            .map(
                |((&left, &right), demanded)| {
                    if demanded == 0 { Ok(Virtual::NONE) } else { self.emitter.logic(mnemonic, left, right, demanded) }
                },
            )
            .collect()
    }

    fn shape(&self, input: &[Virtual], demanded: u64, skipped: usize) -> Shape {
        let zero = input.iter().rev().fold(0, |mask, &byte| mask << 1 | u16::from(self.emitter.is_zero(byte)));
        let demanded = demanded.to_le_bytes().iter().rev().fold(0, |mask, &bits| mask << 1 | u16::from(bits != 0));
        Shape { bytes: input.len() as u8, zero, demanded: demanded << skipped }
    }

    fn planned_shift(
        &mut self,
        kind: Shift,
        input: &[Virtual],
        amount: u64,
        demanded: u64,
        skipped: usize,
    ) -> Result<Bytes> {
        let plan = sequences::shift(kind, self.shape(input, demanded, skipped), amount as u8);
        let plan = plan.ok_or_else(|| error!(self.arena(), Internal, "no plan shifts {} bytes", input.len()))?;
        self.emitter.replay(&plan, input, skipped)
    }

    pub(super) fn shift(&mut self, value: Value, kind: Shift) -> Result<Bytes> {
        let (mut input, amount, wanted) = (self.operand(value, 0)?, self.operand(value, 1)?, self.wanted(value));
        let (count, known) = (input.len(), self.knowledge.operand(self.function, value, 0));
        let kind = if kind == Shift::Arithmetic && known.is_non_negative() { Shift::Right } else { kind };
        input.truncate(match kind {
            Shift::Left => self.wanted_bytes(value),
            Shift::Arithmetic => significant(&known, true).0,
            _ => count,
        });
        let Some(amount) = self.emitter.as_number(amount[0]) else {
            // A routine may give anything for an amount that is too large for its own width.
            let input = self.operand(value, 0)?;
            return self.shift_by_routine(kind, &input, amount[0], value);
        };
        let (bits, top) = (8 * input.len() as u64, input[input.len() - 1]);
        let amount = u64::from(amount);
        if kind != Shift::Arithmetic {
            return if amount < bits {
                self.planned_shift(kind, &input, amount, wanted, 0)
            } else {
                self.emitter.numbers(0, count)
            };
        }
        // Bytes that only repeat the sign are made from the input's, which others may share.
        let kept = bits.saturating_sub(amount + 1).div_ceil(8) as usize;
        let kept = if amount % 8 == 0 { input.len().saturating_sub(amount as usize / 8) } else { kept };
        let mut result = match kept {
            0 => Bytes::new(),
            _ => self.planned_shift(kind, &input, amount, crate::ir::truncate(wanted, 8 * kept as u32), 0)?,
        };
        result.truncate(kept);
        let fill = if wanted.checked_shr(8 * kept as u32).unwrap_or(0) == 0 {
            Virtual::NONE
        } else {
            self.emitter.sign(top)?
        };
        Ok(super::extended(&result, count, fill))
    }

    fn shift_by_routine(&mut self, kind: Shift, input: &[Virtual], amount: Virtual, value: Value) -> Result<Bytes> {
        let helper = Helper::Shift { kind, bytes: input.len() as u8 };
        let [result, _] = self.call_helper(helper, &[(input, kind == Shift::Arithmetic), (&[amount], false)], value)?;
        Ok(result)
    }

    pub(super) fn funnel(&mut self, value: Value, left: bool) -> Result<Bytes> {
        let (high, low, amount) = (self.operand(value, 0)?, self.operand(value, 1)?, self.operand(value, 2)?);
        let (bits, wanted) = (8 * high.len() as u64, self.wanted(value));
        let rotates = self.function.operand(value, 0) == self.function.operand(value, 1);
        let known = self.function.as_constant(self.function.operand(value, 2));
        let Some(amount) = known.map(|amount| amount % bits) else {
            let amount = if left { amount[0] } else { self.emitter.unary(Mnemonic::Neg, amount[0])? };
            return self.shift_by_routine(Shift::RotateLeft, &high, amount, value);
        };
        match if left { amount } else { bits - amount } {
            0 => Ok(high),
            amount if amount == bits => Ok(low),
            amount if rotates => self.planned_shift(Shift::RotateLeft, &high, amount, wanted, 0),
            amount => {
                let joined: heapless::Vec<Virtual, 16> = low.iter().chain(&high).copied().collect();
                self.planned_shift(Shift::Left, &joined, amount, wanted, low.len())
            }
        }
    }

    /// With `high`, the upper half of a product that is signed or not.
    pub(super) fn product(&mut self, value: Value, high: Option<bool>) -> Result<Bytes> {
        let operands = [self.operand(value, 0)?, self.operand(value, 1)?];
        let skipped = if high.is_some() { operands[0].len() } else { 0 };
        let count = skipped + self.wanted_bytes(value);
        let [left, right] = [0, 1].map(|index| {
            let known = self.knowledge.operand(self.function, value, index);
            let (bytes, signed) = match high {
                Some(false) => (known.unsigned_width().div_ceil(8).max(1) as usize, false),
                _ => significant(&known, high.is_some() && !known.is_non_negative()),
            };
            Factor { bytes: &operands[index][..bytes.min(count)], signed: signed && bytes < count }
        });

        let partials = self.emitter.partials(left, right, count);
        let (goal, multiplier) = (self.goal_here(), self.target.device.has_mul());
        // In halves of a cycle or of a word.
        let (in_line, by_routine) = match goal {
            Goal::Speed => (9 * partials.len(), if partials.len() <= 16 { usize::MAX } else { 9 * partials.len() - 1 }),
            Goal::Size => (6 * partials.len(), 13 + 2 * count),
        };
        let (in_line, by_routine) = if multiplier {
            (in_line, by_routine)
        } else {
            (usize::MAX, if goal == Goal::Speed { 120 * count } else { by_routine })
        };
        for (variable, constant) in [(&operands[0], &operands[1]), (&operands[1], &operands[0])] {
            if let Some(number) = self.emitter.as_numbers(constant).filter(|_| high.is_none())
                && let Some(plan) = sequences::multiply(self.shape(&variable[..count], self.wanted(value), 0), number)
                && 2 * usize::from(plan.cost()) <= in_line.saturating_add(3).min(by_routine)
            {
                return self.emitter.replay(&plan, variable, 0);
            }
        }
        let mut product = [Virtual::NONE; 8];
        if in_line <= by_routine {
            self.emitter.accumulate(partials, &mut product[..count])?;
        } else {
            let [lhs, rhs] =
                [left, right].map(|factor| runtime::Factor { bytes: factor.bytes.len() as u8, signed: factor.signed });
            let inputs = [left, right].map(|factor| (factor.bytes, factor.signed));
            let [result, _] = self.call_helper(Helper::Multiply { lhs, rhs, bytes: count as u8 }, &inputs, value)?;
            product[..count].copy_from_slice(&result[..count]);
        }
        Ok(product[skipped..count].iter().copied().collect())
    }

    /// One call gives both the quotient and the remainder, to whichever asks second too.
    pub(super) fn divide(&mut self, value: Value, signed: bool, remainder: bool) -> Result<Bytes> {
        let (key, block) = ((self.function.unpack(value), signed), self.function.block_of(value));
        if let Some((results, _)) =
            self.divisions.get(&key).filter(|&&(_, first)| self.dominators.dominates(first, block))
        {
            return Ok(results[usize::from(remainder)].clone());
        }
        let known = [0, 1].map(|index| self.knowledge.operand(self.function, value, index));
        let signed = signed && !known.iter().all(Known::is_non_negative);
        let (dividend, divisor) = (self.operand(value, 0)?, self.operand(value, 1)?);
        // The quotient of the most negative number by -1 needs one bit more.
        let spare = u32::from(signed && known[1].allows(known[1].mask()));
        let widths = [(known[0], spare), (known[1], 0)]
            .map(|(known, spare)| if signed { known.signed_width() + spare } else { known.unsigned_width() });
        let [wide, narrow] = widths.map(|bits| (bits.div_ceil(8) as usize).clamp(1, dividend.len()));
        let wide = wide.max(narrow);

        let helper = Helper::Divide { dividend_bytes: wide as u8, divisor_bytes: narrow as u8, signed };
        let mut results =
            self.call_helper(helper, &[(&dividend[..wide], signed), (&divisor[..narrow], signed)], value)?;
        for (result, bytes) in results.iter_mut().zip([wide, narrow]) {
            *result = self.extend(&result[..bytes], dividend.len(), signed)?;
        }
        let result = results[usize::from(remainder)].clone();
        self.divisions.insert(key, (results, block))?;
        Ok(result)
    }

    pub(super) fn extend(&mut self, bytes: &[Virtual], count: usize, signed: bool) -> Result<Bytes> {
        let fill = match bytes.last() {
            Some(&top) if signed && count > bytes.len() => self.emitter.sign(top)?,
            _ => self.emitter.number(0)?,
        };
        Ok(super::extended(bytes, count, fill))
    }
}
