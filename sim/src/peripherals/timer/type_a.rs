//! AVRxt's TCA: one 16-bit timer with three channels, or when split two 8-bit timers that count down.

use super::counter::{CHANNELS, Counter, PERIOD, Slope, Top, Waveform, event};
use super::{Clock, Timer, xt_word_read, xt_word_written};
use crate::Pin;
use crate::bus::registers::{Bits, Reading};
use crate::cpu::Data;
use crate::peripherals::{Builder, Context, Peripheral, Write};

const CTRLA: u16 = 0x00;
const CTRLB: u16 = 0x01;
const CTRLC: u16 = 0x02;
const CTRLD: u16 = 0x03;
const CTRLECLR: u16 = 0x04;
const CTRLESET: u16 = 0x05;
const CTRLFCLR: u16 = 0x06;
const CTRLFSET: u16 = 0x07;
const EVCTRL: u16 = 0x09;
const INTCTRL: u16 = 0x0a;
const INTFLAGS: u16 = 0x0b;
const TEMP: u16 = 0x0f;
const CNT: u16 = 0x20;
/// Each of the counter's values in order: CMP0 to CMP2, then PER. Their buffers lie [`BUFFERS`] higher.
const VALUES: [u16; CHANNELS + 1] = [0x28, 0x2a, 0x2c, 0x26];
const BUFFERS: u16 = 0x10;

/// In CTRLE.
const DOWN: u8 = 0x01;
const LOCK_UPDATE: u8 = 0x02;
const FREQUENCY_MODE: u8 = 1;

#[derive(Clone)]
struct TimerA {
    base: u16,
    /// The whole timer or its low half, then its high half.
    halves: [Timer; 2],
    route: Bits,
    /// The bits of CTRLE that last.
    control: u8,
}

/// The divided clock of the TCA at `base`, which a TCB may share.
pub(super) fn clock(io: &Data, base: u16) -> Option<Clock> {
    let control = io[usize::from(base + CTRLA)];
    (control & 1 != 0).then(|| Clock::divided([1, 2, 4, 8, 16, 64, 256, 1024][usize::from(control >> 1 & 7)], 0))
}

pub(super) fn place(builder: &mut Builder) -> Option<()> {
    let base = builder.chip.number("TCA0")? as u16;
    let route = Bits::new(builder.chip.register("PORTMUX.TCAROUTEA")?, 0x07);
    for (name, mask) in [("OVF", 0x01), ("HUNF", 0x02), ("CMP0", 0x10), ("CMP1", 0x20), ("CMP2", 0x40)] {
        let vector = builder.chip.vector(&format!("TCA0_{name}"))?;
        builder.level_interrupt(vector, Bits::new(base + INTFLAGS, mask), Bits::new(base + INTCTRL, mask));
    }
    for offset in [CTRLA, CTRLB, CTRLD, EVCTRL, INTCTRL] {
        builder.claim(base + offset);
    }
    for offset in [CTRLC].into_iter().chain(CTRLECLR..=CTRLFSET).chain(CNT..0x3e) {
        builder.claim(base + offset).reading(Reading::Live);
    }
    builder.claim(base + INTFLAGS).flags(0xff);
    builder.claim(route.register());
    let flag = |mask| Bits::new(base + INTFLAGS, mask);
    let matches = (0..CHANNELS).map(|channel| (flag(0x10 << channel), event::matched(channel)));
    let low = Timer::new(0xffff, [(flag(0x01), event::BOTTOM)].into_iter().chain(matches).collect());
    let mut timer =
        TimerA { base, halves: [low, Timer::new(0xff, vec![(flag(0x02), event::BOTTOM)])], route, control: 0 };
    timer.clear();
    builder.add(timer, "");
    Some(())
}

impl TimerA {
    fn clear(&mut self) {
        for (half, mask) in self.halves.iter_mut().zip([0xffff, 0xff]) {
            half.counter = Counter::new(mask);
            half.counter.values[PERIOD] = mask;
        }
        self.control = 0;
    }

    fn is_split(&self) -> bool {
        self.halves[0].counter.mask == 0xff
    }

    /// Both views are of the same registers, so their contents carry over.
    fn set_split(&mut self, is_split: bool) {
        let [low, high] = self.halves.each_mut().map(|half| &mut half.counter);
        let lows = low.values.iter_mut().chain([&mut low.count]);
        for (low, high) in lows.zip(high.values.iter_mut().chain([&mut high.count])) {
            (*low, *high) = if is_split { (*low & 0xff, *low >> 8) } else { (*high << 8 | *low, 0) };
        }
        (low.mask, low.buffers) = (if is_split { 0xff } else { 0xffff }, Default::default());
    }

    fn command(&mut self, context: &mut Context, command: u8) {
        match command {
            1 => self.halves[0].counter.take_buffers(),
            2 => self.halves.iter_mut().for_each(|half| {
                (half.counter.count, half.counter.is_falling, half.counter.outputs) = (0, false, [false; CHANNELS]);
            }),
            3 if clock(context.io, self.base).is_none() => {
                context.io[usize::from(self.base)..][..0x40].fill(0);
                self.clear();
            }
            _ => {}
        }
    }

    fn set_number(&mut self, context: &mut Context, offset: u16, byte: u8) {
        let (half, value) = if self.is_split() {
            (usize::from(offset & 1), Some(byte.into()))
        } else {
            (0, xt_word_written(context, self.base + TEMP, offset, byte))
        };
        let (Some(value), is_split, offset) = (value, self.is_split(), offset & !1) else { return };
        let counter = &mut self.halves[half].counter;
        match VALUES.iter().position(|&register| register == offset & !BUFFERS) {
            Some(index) if offset & BUFFERS == 0 => counter.values[index] = value,
            Some(index) if !is_split => counter.buffers[index] = Some(value),
            None if offset == CNT => counter.count = value,
            _ => {}
        }
    }

    fn configure(&mut self, context: &mut Context) {
        let (control, is_split) = (context.get(self.base + CTRLB), self.is_split());
        let (mode, port) = (control & 7, self.route.get(context.io));
        let single_slope = if self.control & DOWN != 0 { Slope::Down } else { Slope::Up };
        let (slope, waveform, overflow) = match mode {
            _ if is_split => (Slope::Down, Waveform::WhileBelow(true), event::BOTTOM),
            FREQUENCY_MODE => (single_slope, Waveform::ToggleOnMatch, event::BOTTOM),
            3 => (single_slope, Waveform::WhileBelow(true), event::BOTTOM),
            5 => (Slope::UpAndDown, Waveform::Pulse(true), event::TOP),
            6 => (Slope::UpAndDown, Waveform::Pulse(true), event::TOP | event::BOTTOM),
            7 => (Slope::UpAndDown, Waveform::Pulse(true), event::BOTTOM),
            _ => (single_slope, Waveform::None, event::BOTTOM),
        };
        let enabled = if is_split { [control & 7, control >> 4] } else { [control >> 4, 0] };
        for (index, half) in self.halves.iter_mut().enumerate() {
            half.clock = clock(context.io, self.base).filter(|_| index == 0 || is_split);
            half.flags[0].1 = overflow;
            let counter = &mut half.counter;
            counter.set_slope(slope);
            counter.top = Top::Value(if !is_split && mode == FREQUENCY_MODE { 0 } else { PERIOD });
            counter.latch = if self.control & LOCK_UPDATE != 0 { 0 } else { event::BOTTOM };
            counter.waveforms = [waveform; CHANNELS];
            for channel in 0..CHANNELS {
                let is_shown = enabled[index] >> channel & 1 != 0 && waveform != Waveform::None;
                half.pins[channel][0] = is_shown.then(|| Pin::at(port.into(), (CHANNELS * index + channel) as u8));
            }
            half.drive_pins(context);
        }
    }
}

impl Peripheral for TimerA {
    fn advance(&mut self, context: &mut Context) {
        self.halves.iter_mut().for_each(|half| half.advance(context));
    }

    fn next_event(&self, context: &Context) -> u64 {
        self.halves[0].next_event(context).min(self.halves[1].next_event(context))
    }

    fn read(&mut self, context: &mut Context, address: u16) -> u8 {
        self.show(context);
        if self.is_split() || address < self.base + CNT {
            context.get(address)
        } else {
            xt_word_read(context, self.base + TEMP, address)
        }
    }

    fn show(&self, context: &mut Context) {
        let [low, high] = self.halves.each_ref().map(|half| &half.counter);
        let join = |low: u16, high: u16| if self.is_split() { high << 8 | low } else { low };
        context.put_word(self.base + CNT, join(low.count, high.count));
        for (index, offset) in VALUES.into_iter().enumerate() {
            context.put_word(self.base + offset, join(low.values[index], high.values[index]));
            context.put_word(self.base + offset + BUFFERS, low.buffers[index].unwrap_or(low.values[index]));
        }
        let bits = |flags: &[bool]| flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag));
        context.put(self.base + CTRLC, bits(&low.outputs) | if self.is_split() { bits(&high.outputs) << 4 } else { 0 });
        let control = self.control & LOCK_UPDATE | u8::from(low.is_falling && !self.is_split());
        let valid = bits(&[PERIOD, 0, 1, 2].map(|index| low.buffers[index].is_some()));
        context.io[usize::from(self.base + CTRLECLR)..][..4].copy_from_slice(&[control, control, valid, valid]);
    }

    fn written(&mut self, context: &mut Context, Write { address, value, .. }: Write) {
        let counter = &mut self.halves[0].counter;
        match address.wrapping_sub(self.base) {
            CTRLC => counter.outputs = std::array::from_fn(|channel| value >> channel & 1 != 0),
            CTRLD if (value & 1 != 0) != self.is_split() => self.set_split(value & 1 != 0),
            CTRLECLR => self.control &= !value,
            CTRLESET => {
                self.control |= value & (DOWN | LOCK_UPDATE);
                self.command(context, value >> 2 & 3);
            }
            CTRLFCLR => {
                for (bit, index) in [PERIOD, 0, 1, 2].into_iter().enumerate() {
                    self.halves[0].counter.buffers[index].take_if(|_| value >> bit & 1 != 0);
                }
            }
            EVCTRL if value & 1 != 0 => context.not_modelled("the event system"),
            CTRLB if value & 0x08 != 0 => context.not_modelled("TCA's automatic update lock"),
            offset @ CNT..0x40 => self.set_number(context, offset, value),
            _ => {}
        }
        self.configure(context);
    }
}
