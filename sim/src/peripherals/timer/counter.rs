//! The counting and comparing that all timers share, with no registers and no clock.
//!
//! [`Counter::tick`] is the whole truth. Most ticks only change the count, so they are skipped in one addition, and
//! whole periods in one division. A compare match happens on the tick that *leaves* the compared value.

/// Compare channels. The value after them is for a top that has a register of its own.
pub const CHANNELS: usize = 3;
pub const PERIOD: usize = CHANNELS;

/// What a tick has done, as a set of bits.
pub mod event {
    /// A compare match on a channel.
    pub const fn matched(channel: usize) -> u8 {
        1 << channel
    }
    /// The count has left its top.
    pub const TOP: u8 = 1 << 3;
    /// A period has ended.
    pub const BOTTOM: u8 = 1 << 4;
    /// The count has wrapped around from its greatest possible value.
    pub const WRAPPED: u8 = 1 << 5;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    Up,
    Down,
    UpAndDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Top {
    Fixed(u16),
    /// One of the values.
    Value(usize),
}

/// What a channel does to its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waveform {
    None,
    ToggleOnMatch,
    /// The level after a match.
    OnMatch(bool),
    /// This level from the bottom until the match on the way up, and again from the match on the way down.
    Pulse(bool),
    /// This level while the count is below the value, so that zero gives no pulse at all.
    WhileBelow(bool),
    /// The same, but a value equal to the top gives this level throughout.
    WhileBelowOrFull(bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub count: u16,
    /// All ones, in the counter's width.
    pub mask: u16,
    pub slope: Slope,
    pub top: Top,
    pub is_falling: bool,
    pub values: [u16; CHANNELS + 1],
    /// Values that take effect at the event `latch`.
    pub buffers: [Option<u16>; CHANNELS + 1],
    pub latch: u8,
    /// Software has written the count, so the next tick matches nothing.
    pub is_match_blocked: bool,
    pub waveforms: [Waveform; CHANNELS],
    pub outputs: [bool; CHANNELS],
}

impl Counter {
    pub fn new(mask: u16) -> Counter {
        Counter {
            count: 0,
            mask,
            slope: Slope::Up,
            top: Top::Fixed(mask),
            is_falling: false,
            values: [0; CHANNELS + 1],
            buffers: [None; CHANNELS + 1],
            latch: 0,
            is_match_blocked: false,
            waveforms: [Waveform::None; CHANNELS],
            outputs: [false; CHANNELS],
        }
    }

    pub fn top(&self) -> u16 {
        match self.top {
            Top::Fixed(top) => top,
            Top::Value(index) => self.values[index],
        }
    }

    pub fn set_slope(&mut self, slope: Slope) {
        self.slope = slope;
        self.is_falling = slope == Slope::Down || slope == Slope::UpAndDown && self.is_falling;
    }

    /// Sets a value, through its buffer if values are being latched.
    pub fn set_value(&mut self, index: usize, value: u16) {
        if self.latch == 0 {
            (self.values[index], self.buffers[index]) = (value, None);
        } else {
            self.buffers[index] = Some(value);
        }
    }

    pub fn take_buffers(&mut self) {
        for (value, buffer) in self.values.iter_mut().zip(&mut self.buffers) {
            *value = buffer.take().unwrap_or(*value);
        }
    }

    /// Does to an output what a match would, where that has a meaning outside a period.
    pub fn force_match(&mut self, channel: usize) {
        match self.waveforms[channel] {
            Waveform::ToggleOnMatch => self.outputs[channel] ^= true,
            Waveform::OnMatch(level) => self.outputs[channel] = level,
            _ => {}
        }
    }

    /// Gives all the events of so many ticks.
    pub fn advance(&mut self, mut ticks: u64) -> u8 {
        let (mut events, mut periods, mut ticks_at_second) = (0, 0, 0);
        loop {
            let plain = self.plain_ticks();
            if ticks <= plain.into() {
                self.skip(ticks as u16);
                return events;
            }
            self.skip(plain);
            ticks -= u64::from(plain) + 1;
            let latest = self.tick();
            events |= latest;
            if latest & event::BOTTOM != 0 {
                // After two periods the buffers are empty, and every two more leave even a toggled output as it was.
                periods += 1;
                match periods {
                    2 => ticks_at_second = ticks,
                    4 => ticks %= ticks_at_second - ticks,
                    _ => {}
                }
            }
        }
    }

    /// The ticks until one of `events` happens or a shown output changes, if that ever comes about.
    pub fn ticks_until(mut self, events: u8, is_shown: [bool; CHANNELS]) -> Option<u64> {
        let (outputs, mut ticks, mut periods) = (self.outputs, 0, 0);
        while periods < 3 {
            let plain = self.plain_ticks();
            self.skip(plain);
            ticks += u64::from(plain) + 1;
            let latest = self.tick();
            if latest & events != 0
                || (0..CHANNELS).any(|channel| is_shown[channel] && self.outputs[channel] != outputs[channel])
            {
                return Some(ticks);
            }
            periods += u32::from(latest & event::BOTTOM != 0);
        }
        None
    }

    /// How many of the next ticks only change the count.
    fn plain_ticks(&self) -> u16 {
        if self.is_match_blocked {
            return 0;
        }
        let mut plain = if self.is_falling { self.count.saturating_sub(1) } else { self.mask - self.count };
        let mut stop_at = |point: u16| {
            plain = plain.min(if self.is_falling {
                self.count.wrapping_sub(point)
            } else {
                point.wrapping_sub(self.count)
            });
        };
        stop_at(self.top());
        for (value, waveform) in self.values.into_iter().zip(self.waveforms) {
            stop_at(value);
            if matches!(waveform, Waveform::WhileBelow(_) | Waveform::WhileBelowOrFull(_)) {
                stop_at(value.wrapping_sub(1));
            }
        }
        plain
    }

    fn skip(&mut self, ticks: u16) {
        self.count = if self.is_falling { self.count - ticks } else { self.count + ticks };
    }

    fn tick(&mut self) -> u8 {
        let (old, is_blocked) = (self.count, std::mem::take(&mut self.is_match_blocked));
        let matches = (0..CHANNELS).filter(|&channel| self.values[channel] == old && !is_blocked);
        let mut events = matches.fold(0, |events, channel| events | event::matched(channel));
        let is_at_top = old == self.top() && !(is_blocked && matches!(self.top, Top::Value(_)));
        if self.slope == Slope::UpAndDown {
            self.is_falling = is_at_top || self.is_falling && old != 0;
        }
        let when = |condition: bool, event: u8| if condition { event } else { 0 };
        if self.is_falling {
            self.count = old.saturating_sub(1);
            events |= if self.slope == Slope::Down {
                when(old == 0, event::BOTTOM)
            } else {
                when(is_at_top, event::TOP) | when(self.count == 0, event::BOTTOM)
            };
        } else {
            self.count = if is_at_top || old == self.mask { 0 } else { old + 1 };
            events |= when(is_at_top, event::TOP)
                | when(old == self.mask, event::WRAPPED)
                | when(self.count == 0, event::BOTTOM);
        }
        if events & self.latch != 0 {
            self.take_buffers();
        }
        if self.slope == Slope::Down && old == 0 {
            self.count = self.top();
        }
        (0..CHANNELS).for_each(|channel| self.shape(channel, events));
        events
    }

    /// Updates an output after a tick with these events, or with none after a change of settings.
    pub fn shape(&mut self, channel: usize, events: u8) {
        let (value, top, is_match) = (self.values[channel], self.top(), events & event::matched(channel) != 0);
        let (is_active, level) = match (self.waveforms[channel], self.slope) {
            (Waveform::WhileBelow(level), _) => (self.count < value, level),
            (Waveform::WhileBelowOrFull(level), _) => (self.count < value || value == top, level),
            (Waveform::Pulse(level), Slope::Up) if events & event::BOTTOM != 0 => (true, level),
            // The pulse stays symmetrical about the bottom even if the match on the way up was missed.
            (Waveform::Pulse(level), Slope::UpAndDown) if events & event::TOP != 0 => (value >= top, level),
            (Waveform::Pulse(level), _) if is_match => (self.is_falling, level),
            _ if is_match => return self.force_match(channel),
            _ => return,
        };
        self.outputs[channel] = is_active == level;
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn random_counter(random: &mut Rng) -> Counter {
        use Waveform::*;
        let mut counter = Counter::new(15);
        counter.count = random.u16(..16);
        counter.set_slope([Slope::Up, Slope::Down, Slope::UpAndDown][random.usize(..3)]);
        counter.top = if random.bool() { Top::Fixed(random.u16(..16)) } else { Top::Value(random.usize(..4)) };
        counter.values = std::array::from_fn(|_| random.u16(..16));
        counter.buffers = std::array::from_fn(|_| random.bool().then(|| random.u16(..16)));
        counter.latch = [0, event::TOP, event::BOTTOM][random.usize(..3)];
        counter.is_match_blocked = random.bool();
        let waveforms =
            [None, ToggleOnMatch, OnMatch(true), Pulse(true), Pulse(false), WhileBelow(true), WhileBelowOrFull(false)];
        counter.waveforms = std::array::from_fn(|_| waveforms[random.usize(..waveforms.len())]);
        (0..CHANNELS).for_each(|channel| counter.shape(channel, 0));
        counter
    }

    #[test]
    fn skipping_and_predicting_agree_with_single_ticks() {
        let random = &mut Rng::with_seed(1);
        for _ in 0..5000 {
            let (start, wanted, ticks) = (random_counter(random), 1 << random.u8(..6), random.u64(100..400));
            let (mut stepped, mut events, mut first_seen) = (start, 0, None);
            for tick in 1..=ticks {
                events |= stepped.tick();
                if events & wanted != 0 || stepped.outputs[0] != start.outputs[0] {
                    first_seen.get_or_insert(tick);
                }
            }
            let mut skipped = start;
            assert_eq!(skipped.advance(ticks), events, "{start:?}");
            assert_eq!(format!("{skipped:?}"), format!("{stepped:?}"));
            assert_eq!(start.ticks_until(wanted, [true, false, false]), first_seen, "{start:?}");
        }
    }
}
