//! Shifts and rotates by a constant.
//!
//! Whatever the direction, each byte of the result straddles two neighbours of the input, which is continued at its ends by
//! zeros, by its sign or by itself. So a run of n result bytes is a window of n + 1 input bytes moved left by 1 to 7 bits.
//! That is done by single bits leftwards, by the remaining bits rightwards, or by nibbles and then one or two bits.

use super::{Byte, MAX_BYTES, Plan, Shape, Step, Value};
use crate::target::avr::runtime::Shift;

/// The cheapest plan for a shift or rotate by `amount` bits. `None` only for a width of 0 or above [`MAX_BYTES`].
///
/// A funnel shift is a left shift of both values joined, of which the upper half is demanded.
pub fn shift(kind: Shift, shape: Shape, amount: u8) -> Option<Plan> {
    let mut plan = Plan::default();
    plan.result = plan.shifted(kind, &shape.input()?, amount, shape.demanded)?;
    Some(plan)
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Left,
    Right,
    /// Nibbles first, masking from the top byte down.
    NibblesDown,
    NibblesUp,
}

fn ways(bits: u8) -> &'static [Way] {
    match bits {
        1 => &[Way::Left],
        7 => &[Way::Right],
        _ => &[Way::Left, Way::Right, Way::NibblesDown, Way::NibblesUp],
    }
}

/// Input bytes, lowest first. With `signed`, one more byte is implied on top, all copies of the sign.
#[derive(Clone)]
struct Window {
    bytes: heapless::Vec<Byte, { MAX_BYTES + 1 }>,
    signed: bool,
}

impl Plan {
    pub(super) fn shifted(&mut self, kind: Shift, input: &[Byte], amount: u8, demanded: u16) -> Option<Value> {
        let (width, top) = (input.len() as i16, input[input.len() - 1]);
        let left = if matches!(kind, Shift::Left | Shift::RotateLeft) { i16::from(amount) } else { -i16::from(amount) };
        let (whole, bits) = (left.div_euclid(8), left.rem_euclid(8) as u8);
        // `None` stands for the sign.
        let source = |index: i16| match (kind, index - whole) {
            (Shift::RotateLeft, index) => Some(input[index.rem_euclid(width) as usize]),
            (Shift::Arithmetic, index) if index >= width && top != Byte::Zero => None,
            (_, index) => {
                Some(usize::try_from(index).ok().and_then(|index| input.get(index)).map_or(Byte::Zero, |b| *b))
            }
        };
        let wanted = |index: i16| index < width && demanded >> index & 1 == 1;
        if kind == Shift::RotateLeft && bits != 0 && (0..width).all(wanted) && !input.contains(&Byte::Zero) {
            let moved: Value = (0..width).filter_map(source).collect();
            return self.cheapest(ways(bits), |plan, way| plan.rotated(moved.clone(), bits, way));
        }

        let (mut result, mut sign) = (Value::new(), None);
        while result.len() < input.len() {
            let first = result.len() as i16;
            let (high, low) = (source(first), if bits == 0 { source(first) } else { source(first - 1) });
            let byte = match (low, high) {
                _ if !wanted(first) => Byte::Zero,
                (None, _) => *sign.insert(sign.or_else(|| self.sign_after(&result, top))?),
                (Some(low), Some(high)) if bits == 0 || [low, high] == [Byte::Zero; 2] => high,
                _ => {
                    let joined =
                        |index: &i16| wanted(index + 1) && source(*index).is_some_and(|byte| byte != Byte::Zero);
                    let last = first + (first..).take_while(joined).count() as i16;
                    let window = Window {
                        bytes: (first - 1..=last).filter_map(source).collect(),
                        signed: source(last).is_none(),
                    };
                    let run = self.cheapest(ways(bits), |plan, way| plan.moved(window.clone(), bits, way))?;
                    result.extend(run);
                    continue;
                }
            };
            result.push(byte).ok()?;
        }
        Some(result)
    }

    /// A byte of copies of the sign of `top`, the input's highest byte, given the lower bytes of the result.
    fn sign_after(&mut self, result: &[Byte], top: Byte) -> Option<Byte> {
        // What became of `top` has the same sign, and reading it spares a copy.
        let holder = result.last().copied().filter(|&byte| byte != Byte::Zero).unwrap_or(top);
        if matches!(holder, Byte::Step(index) if self.steps[usize::from(index)] == Step::Borrow) {
            return Some(holder);
        }
        self.push(Step::Add(holder, holder))?;
        self.push(Step::Borrow)
    }

    /// All but the lowest byte of `window`, after moving it left by `bits`.
    fn moved(&mut self, Window { mut bytes, signed }: Window, bits: u8, way: Way) -> Option<Value> {
        let (left, right) = match way {
            Way::Left => (bits, 0),
            Way::Right => (0, 8 - bits),
            _ if signed => return None,
            _ => {
                let ends = [bytes[0], bytes[bytes.len() - 1]];
                let (mut middle, swapped_ends) = self.nibbles(&bytes, ends, way)?;
                if bits == 4 {
                    return Some(middle);
                }
                // Only the near half of an end byte is shifted in, so it needs no mask.
                bytes.clear();
                bytes.extend((bits > 4).then_some(swapped_ends[0]));
                bytes.extend(middle.drain(..));
                bytes.extend((bits < 4).then_some(swapped_ends[1]));
                (bits.saturating_sub(4), 4u8.saturating_sub(bits))
            }
        };
        for pass in 0..left {
            let first = usize::from(bytes[0] == Byte::Zero);
            self.double(&mut bytes[first..])?;
            if signed && pass == 0 {
                bytes.push(self.push(Step::Borrow)?).ok()?;
            }
        }
        if left > 0 {
            return Value::from_slice(&bytes[1..]).ok();
        }
        let kept = bytes.len() - usize::from(!signed);
        let count = if bytes.last() == Some(&Byte::Zero) { kept } else { bytes.len() };
        (0..right).try_for_each(|_| self.halve(&mut bytes[..count], signed))?;
        Value::from_slice(&bytes[..kept]).ok()
    }

    fn rotated(&mut self, mut value: Value, mut bits: u8, way: Way) -> Option<Value> {
        let top = value.len() - 1;
        let mut leftwards = way == Way::Left;
        if matches!(way, Way::NibblesDown | Way::NibblesUp) {
            if top == 0 {
                value[0] = self.push(Step::Swap(value[0]))?;
            } else {
                let window: heapless::Vec<Byte, { MAX_BYTES + 1 }> =
                    [value[top]].iter().chain(&value).copied().collect();
                value = self.nibbles(&window, [value[top]; 2], way)?.0;
            }
            leftwards = bits >= 4;
            bits = (bits + 4) % 8;
            if !leftwards {
                value.rotate_left(1);
            }
        }
        if !leftwards {
            let bytes = [value[top]].iter().chain(&value).copied().collect();
            return self.moved(Window { bytes, signed: false }, bits, Way::Right);
        }
        for _ in 0..bits {
            self.double(&mut value)?;
            value[0] = self.push(Step::Adc(value[0], Byte::Zero))?;
        }
        Some(value)
    }

    fn double(&mut self, bytes: &mut [Byte]) -> Option<()> {
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = self.push(if index == 0 { Step::Add } else { Step::Adc }(*byte, *byte))?;
        }
        Some(())
    }

    fn halve(&mut self, bytes: &mut [Byte], signed: bool) -> Option<()> {
        let first = if signed { Step::Asr } else { Step::Lsr };
        for (index, byte) in bytes.iter_mut().rev().enumerate() {
            *byte = self.push(if index == 0 { first } else { Step::Ror }(*byte))?;
        }
        Some(())
    }

    /// The bytes that lie half-way between those of `window`, and its two `ends` with their nibbles swapped.
    ///
    /// A swapped byte holds a nibble for each of two results. An exclusive or before and after masking hands one over and
    /// keeps the other, with no copy.
    fn nibbles(&mut self, window: &[Byte], ends: [Byte; 2], way: Way) -> Option<(Value, [Byte; 2])> {
        let mut swap = |byte| if byte == Byte::Zero { Some(byte) } else { self.push(Step::Swap(byte)) };
        let low_end = swap(ends[0])?;
        let swapped_ends = [low_end, if ends[0] == ends[1] { low_end } else { swap(ends[1])? }];
        let last = window.len() - 1;
        let downwards = way == Way::NibblesDown;
        let (kept, [start, end]) = if downwards { (0xf0, [swapped_ends[1], low_end]) } else { (0x0f, swapped_ends) };

        let mut result = Value::new();
        let mut own = if start == Byte::Zero { start } else { self.push(Step::Andi(start, kept))? };
        for index in 1..last {
            let swapped = self.push(Step::Swap(window[if downwards { last - index } else { index }]))?;
            let mixed = self.exclusive_or(own, swapped)?;
            own = self.push(Step::Andi(swapped, kept))?;
            result.push(self.exclusive_or(mixed, own)?).ok()?;
        }
        let other = if end == Byte::Zero { end } else { self.push(Step::Andi(end, !kept))? };
        result.push(self.exclusive_or(own, other)?).ok()?;
        if downwards {
            result.reverse();
        }
        Some((result, swapped_ends))
    }

    fn exclusive_or(&mut self, a: Byte, b: Byte) -> Option<Byte> {
        match (a, b) {
            (Byte::Zero, other) | (other, Byte::Zero) => Some(other),
            _ => self.push(Step::Eor(a, b)),
        }
    }
}
