//! Products by a constant, from shifts, sums and differences.
//!
//! Moving by whole bytes is free, so the constant's digits are grouped by their place within a byte, and Horner's rule runs
//! over those eight places. However long the constant is, the sum is shifted by seven bits at most.

use super::{Byte, Plan, Shape, Step, Value};
use crate::target::avr::runtime::Shift;

/// A plan for the low bytes of the input times `constant`. `None` above 8 bytes, or if it would be very long.
///
/// Where `mul` exists, compare its [cost](Plan::cost) with about 4.5 cycles or 3.5 words for each partial product.
pub fn multiply(shape: Shape, constant: u64) -> Option<Plan> {
    let mut input = shape.input().filter(|input| input.len() <= 8)?;
    input.truncate((u16::BITS - shape.demanded.leading_zeros()).max(1) as usize);
    let mask = u64::MAX >> (64 - 8 * input.len());
    let constant = constant & mask;
    // The non-adjacent form has the fewest digits, but plain binary may need fewer shifts.
    let (half, triple) = (constant >> 1, constant.wrapping_add(constant >> 1));
    let signed = (triple & (half ^ triple) & mask, half & (half ^ triple) & mask);

    let mut plan = Plan::default();
    plan.result = plan.cheapest(&[(constant, 0), signed], |plan, (plus, minus)| plan.horner(&input, plus, minus))?;
    plan.result.resize(shape.bytes.into(), Byte::Zero).ok()?;
    Some(plan)
}

impl Plan {
    /// `input` times `plus - minus`.
    fn horner(&mut self, input: &[Byte], plus: u64, minus: u64) -> Option<Value> {
        let mut sum: Value = input.iter().map(|_| Byte::Zero).collect();
        let mut pending = 0;
        for place in (0..8).rev() {
            for (digits, subtract) in [(plus, false), (minus, true)] {
                for offset in (0..input.len()).filter(|offset| digits >> (8 * offset + place) & 1 == 1) {
                    sum = self.shifted(Shift::Left, &sum, core::mem::take(&mut pending), u16::MAX)?;
                    self.accumulate(&mut sum[offset..], input, subtract)?;
                }
            }
            pending += u8::from(place > 0);
        }
        self.shifted(Shift::Left, &sum, pending, u16::MAX)
    }

    fn accumulate(&mut self, sum: &mut [Byte], term: &[Byte], subtract: bool) -> Option<()> {
        let mut carries = false;
        for (byte, &other) in sum.iter_mut().zip(term) {
            let both_zero = [*byte, other] == [Byte::Zero; 2];
            let step = match (carries, subtract) {
                (false, _) if other == Byte::Zero => continue,
                (false, false) if *byte == Byte::Zero => {
                    *byte = other;
                    continue;
                }
                (false, false) => Step::Add(*byte, other),
                (false, true) => Step::Sub(*byte, other),
                (true, false) => Step::Adc(*byte, other),
                (true, true) if both_zero => Step::Borrow,
                (true, true) => Step::Sbc(*byte, other),
            };
            *byte = self.push(step)?;
            carries = subtract || !both_zero;
        }
        Some(())
    }
}
