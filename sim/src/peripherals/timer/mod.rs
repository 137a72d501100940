//! Timers. One [`Counter`] with a clock, flags and pins serves them all; each kind only decodes its own registers.
//!
//! A timer posts an event only for a flag that is still clear or a pin that will change. One that nobody listens to
//! costs nothing, however fast it runs.

mod classic;
mod counter;
mod high_speed;
mod type_a;
mod type_b;

use super::{Builder, Context, Outlet};
use crate::Pin;
use crate::bus::NEVER;
use crate::bus::pins::Driver;
use crate::bus::registers::Bits;
use counter::{CHANNELS, Counter, Waveform};

pub(super) fn place(builder: &mut Builder) {
    for number in 0..6 {
        _ = high_speed::place(builder, number).or_else(|| classic::place(builder, number));
        type_b::place(builder, number);
    }
    type_a::place(builder);
}

/// So many ticks in so many cycles, counted from the latest reset of the prescaler.
#[derive(Clone, Copy)]
struct Clock {
    ticks: u64,
    cycles: u64,
    origin: u64,
}

impl Clock {
    /// The CPU's clock, divided.
    fn divided(divisor: u64, origin: u64) -> Clock {
        Clock { ticks: 1, cycles: divisor, origin }
    }

    /// Another oscillator, divided.
    fn oscillator(context: &Context, hertz: u64, divisor: u64, origin: u64) -> Clock {
        Clock { ticks: hertz, cycles: context.shared.frequency * divisor, origin }
    }

    fn ticks_by(self, time: u64) -> u64 {
        let elapsed = time - self.origin;
        if self.ticks == 1 {
            elapsed / self.cycles
        } else {
            (u128::from(elapsed) * u128::from(self.ticks) / u128::from(self.cycles)) as u64
        }
    }

    /// The time of the tick that comes `ticks` after `time`.
    fn time_after(self, time: u64, ticks: u64) -> u64 {
        let scaled = u128::from(self.ticks_by(time) + ticks) * u128::from(self.cycles);
        self.origin + if self.ticks == 1 { scaled } else { scaled.div_ceil(self.ticks.into()) } as u64
    }
}

#[derive(Clone)]
struct Timer {
    counter: Counter,
    clock: Option<Clock>,
    /// The time that the counter is right for.
    counted_until: u64,
    /// Each interrupt flag, and the events that set it.
    flags: Vec<(Bits, u8)>,
    /// The pins that each channel drives at present: with its output, and with the opposite.
    pins: [[Option<Pin>; 2]; CHANNELS],
    outlets: [[Outlet; 2]; CHANNELS],
}

impl Timer {
    fn new(mask: u16, flags: Vec<(Bits, u8)>) -> Timer {
        Timer {
            counter: Counter::new(mask),
            clock: None,
            counted_until: 0,
            flags,
            pins: Default::default(),
            outlets: Default::default(),
        }
    }

    fn advance(&mut self, context: &mut Context) {
        let since = std::mem::replace(&mut self.counted_until, context.now);
        if let Some(clock) = self.clock.filter(|_| since != context.now) {
            self.count(context, clock.ticks_by(context.now) - clock.ticks_by(since));
        }
    }

    fn count(&mut self, context: &mut Context, ticks: u64) {
        let (outputs, events) = (self.counter.outputs, self.counter.advance(ticks));
        for (flag, _) in self.flags.iter().filter(|(_, causes)| events & causes != 0) {
            flag.set(context.io, true);
        }
        if self.counter.outputs != outputs {
            self.drive_pins(context);
        }
    }

    fn next_event(&self, context: &Context) -> u64 {
        let Some(clock) = self.clock else { return NEVER };
        let clear = self.flags.iter().filter(|(flag, _)| !flag.is_set(context.io));
        let events = clear.fold(0, |events, (_, causes)| events | causes);
        let is_shown = self.pins.map(|[pin, _]| pin.is_some());
        if events == 0 && is_shown == [false; CHANNELS] {
            return NEVER;
        }
        self.counter.ticks_until(events, is_shown).map_or(NEVER, |ticks| clock.time_after(context.now, ticks))
    }

    /// To be called after any change of settings.
    fn drive_pins(&mut self, context: &mut Context) {
        for channel in 0..CHANNELS {
            self.counter.shape(channel, 0);
            for (side, outlet) in self.outlets[channel].iter_mut().enumerate() {
                let level = self.counter.outputs[channel] != (side == 1);
                outlet.drive(context, Driver::Waveform, self.pins[channel][side], Some(level));
            }
        }
    }
}

/// What a classic compare output mode means outside the PWM modes.
fn match_waveform(mode: u8) -> Waveform {
    match mode {
        0 => Waveform::None,
        1 => Waveform::ToggleOnMatch,
        _ => Waveform::OnMatch(mode == 3),
    }
}

/// Places the interrupt of a classic timer's flag, such as `OCF0A`, and gives the flag.
fn classic_interrupt(builder: &mut Builder, flag: &str, enable: &str, vector: &str) -> Option<Bits> {
    let flag = builder.chip.field(flag)?;
    builder.interrupt(builder.chip.vector(vector)?, flag, builder.chip.field(enable)?);
    builder.claim(flag.register()).protect(0xff);
    Some(flag)
}

/// Places a classic timer's overflow interrupt and then those of its channels, and gives their flags.
fn classic_flags(builder: &mut Builder, number: u8, letters: &[char]) -> Option<Vec<(Bits, u8)>> {
    let overflow =
        classic_interrupt(builder, &format!("TOV{number}"), &format!("TOIE{number}"), &format!("TIMER{number}_OVF"))?;
    let matches = letters.iter().enumerate().filter_map(|(channel, letter)| {
        let (flag, enable) = (format!("OCF{number}{letter}"), format!("OCIE{number}{letter}"));
        Some((
            classic_interrupt(builder, &flag, &enable, &format!("TIMER{number}_COMP{letter}"))?,
            counter::event::matched(channel),
        ))
    });
    Some(std::iter::once((overflow, counter::event::WRAPPED)).chain(matches).collect())
}

/// AVRxt's 16-bit registers are written low byte first, through a TEMP register. Gives the word once it is whole.
fn xt_word_written(context: &mut Context, temp: u16, address: u16, value: u8) -> Option<u16> {
    if address.is_multiple_of(2) {
        context.put(temp, value);
        return None;
    }
    Some(u16::from_le_bytes([context.get(temp), value]))
}

/// They are read low byte first, too. The register's stored value must be up to date.
fn xt_word_read(context: &mut Context, temp: u16, address: u16) -> u8 {
    if address.is_multiple_of(2) {
        context.put(temp, context.get(address + 1));
        return context.get(address);
    }
    context.get(temp)
}
