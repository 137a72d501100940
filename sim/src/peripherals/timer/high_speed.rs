//! The timers that can run from the PLL: the ATtiny85's timer 1 and the ATmega32U4's 10-bit timer 4. The PLL is here too.

use super::counter::{PERIOD, Slope, Top, Waveform, event};
use super::{Clock, Timer, classic_flags, match_waveform};
use crate::Pin;
use crate::bus::NEVER;
use crate::bus::registers::{Bits, Reading};
use crate::peripherals::{Builder, Context, Peripheral, Write};

/// In PLLCSR.
const PLL_LOCKED: u8 = 0x01;
const PLL_ON: u8 = 0x02;
const TINY_PLL_CLOCKS_TIMER: u8 = 0x04;
const TINY_LOW_SPEED: u8 = 0x80;
const LOCK_MICROSECONDS: u64 = 100;

#[derive(Clone, Copy)]
struct Channel {
    register: u16,
    output_mode: Bits,
    pwm: Bits,
    force: Bits,
    pins: [Option<Pin>; 2],
}

/// What only timer 4 has.
#[derive(Clone, Copy)]
struct TenBit {
    /// TC4H, the high byte of every access.
    high: u16,
    mode: Bits,
    /// TCCR4C, whose upper half is another way to TCCR4A's.
    shadow: u16,
    pll_frequency: u16,
}

#[derive(Clone)]
struct HighSpeedTimer {
    timer: Timer,
    count: u16,
    period: u16,
    clock_select: Bits,
    prescaler_reset: Bits,
    prescaler_origin: u64,
    channels: Vec<Channel>,
    /// CTC1. Timer 4 always clears at its period.
    clear_at_period: Option<Bits>,
    ten_bit: Option<TenBit>,
    pll_control: u16,
    locks_at: Option<u64>,
}

pub(super) fn place(builder: &mut Builder, number: u8) -> Option<()> {
    let chip = builder.chip;
    let field = |name: &str, suffix: &str| chip.field(&format!("{name}{number}{suffix}"));
    let register = |name: &str, suffix: &str| chip.register(&format!("{name}{number}{suffix}"));
    let channels = ["A", "B", "D"].into_iter().map_while(|letter| {
        let names =
            [format!("TC{number}.OC{letter}|TC1.OC1{letter}"), format!("TC{number}._OC{letter}|TC1.OC1{letter}INV")];
        let (pwm, output_mode, force) = (field("PWM", letter)?, field("COM", letter)?, field("FOC", letter)?);
        Some(Channel {
            register: register("OCR", letter)?,
            output_mode,
            pwm,
            force,
            pins: names.map(|name| chip.pin(&name)),
        })
    });
    let channels = Some(Vec::from_iter(channels)).filter(|channels| !channels.is_empty())?;
    let ten_bit = register("TC", "H").and_then(|high| {
        Some(TenBit {
            high,
            mode: field("WGM", "")?,
            shadow: register("TCCR", "C")?,
            pll_frequency: chip.register("PLLFRQ")?,
        })
    });
    let (count, period, pll_control) = (register("TCNT", "")?, register("OCR", "C")?, chip.register("PLLCSR")?);
    let (clock_select, prescaler_reset) = (field("CS", "")?, field("PSR", "")?);

    let flags = classic_flags(builder, number, &['A', 'B', 'D'][..channels.len()])?;
    for address in channels.iter().map(|channel| channel.register).chain([count, period]) {
        builder.claim(address).reading(Reading::Live);
    }
    for strobe in channels.iter().map(|channel| channel.force).chain([prescaler_reset]) {
        builder.claim(strobe.register()).protect(strobe.mask);
    }
    builder.claim(clock_select.register());
    builder.claim(pll_control).protect(PLL_LOCKED);
    if let Some(TenBit { mode, pll_frequency, .. }) = ten_bit {
        builder.claim(mode.register());
        builder.claim(pll_frequency);
        builder.io[usize::from(pll_frequency)] = 0x04;
    }
    let mut timer = Timer::new(if ten_bit.is_some() { 0x3ff } else { 0xff }, flags);
    timer.counter.values[PERIOD] = 0xff;
    let timer = HighSpeedTimer {
        timer,
        count,
        period,
        clock_select,
        prescaler_reset,
        prescaler_origin: 0,
        channels,
        clear_at_period: field("CTC", ""),
        ten_bit,
        pll_control,
        locks_at: None,
    };
    builder.add(timer, &format!("PRTIM{number}"));
    Some(())
}

impl HighSpeedTimer {
    /// Which of the counter's values a register holds.
    fn value_at(&self, address: u16) -> Option<usize> {
        let channel = self.channels.iter().position(|channel| channel.register == address);
        channel.or((address == self.period).then_some(PERIOD))
    }

    fn word(&self, address: u16) -> u16 {
        let counter = &self.timer.counter;
        self.value_at(address).map_or(counter.count, |index| counter.buffers[index].unwrap_or(counter.values[index]))
    }

    /// The PLL's frequency, if it clocks the timer.
    fn pll_hertz(&self, context: &Context) -> Option<u64> {
        let control = context.get(self.pll_control);
        let Some(ten_bit) = self.ten_bit else {
            let hertz = if control & TINY_LOW_SPEED != 0 { 32_000_000 } else { 64_000_000 };
            return (control & TINY_PLL_CLOCKS_TIMER != 0).then_some(hertz);
        };
        let setting = u64::from(context.get(ten_bit.pll_frequency));
        let (hertz, halves) = (8_000_000 * ((setting & 15) + 2), (setting >> 4 & 3) + 1);
        (halves > 1).then_some(hertz * 2 / halves)
    }

    fn configure(&mut self, context: &mut Context) {
        let divisor = self.clock_select.get(context.io).checked_sub(1).map(|power| 1 << power);
        self.timer.clock = divisor.map(|divisor| match self.pll_hertz(context) {
            Some(hertz) => Clock::oscillator(context, hertz, divisor, self.prescaler_origin),
            None => Clock::divided(divisor, self.prescaler_origin),
        });
        let is_pwm = self.channels.iter().any(|channel| channel.pwm.is_set(context.io));
        let mode = self.ten_bit.filter(|_| is_pwm).map_or(0, |ten_bit| ten_bit.mode.get(context.io));
        if mode > 1 {
            context.not_modelled("timer 4's PWM6 mode");
        }
        let Timer { counter, flags, pins, .. } = &mut self.timer;
        counter.set_slope(if mode & 1 != 0 { Slope::UpAndDown } else { Slope::Up });
        let has_period = is_pwm || self.clear_at_period.is_none_or(|bit| bit.is_set(context.io));
        counter.top = if has_period { Top::Value(PERIOD) } else { Top::Fixed(counter.mask) };
        counter.latch = if is_pwm { event::BOTTOM } else { 0 };
        if !is_pwm {
            counter.take_buffers();
        }
        flags[0].1 = if is_pwm || self.ten_bit.is_some() { event::BOTTOM } else { event::WRAPPED };
        for (index, channel) in self.channels.iter().enumerate() {
            let (output, is_pwm) = (channel.output_mode.get(context.io), channel.pwm.is_set(context.io));
            counter.waveforms[index] = match output {
                1.. if is_pwm && self.ten_bit.is_some() => Waveform::Pulse(output != 3),
                1.. if is_pwm => Waveform::WhileBelowOrFull(output != 3),
                _ => match_waveform(output),
            };
            pins[index] = [channel.pins[0].filter(|_| output != 0), channel.pins[1].filter(|_| is_pwm && output == 1)];
        }
    }
}

impl Peripheral for HighSpeedTimer {
    fn advance(&mut self, context: &mut Context) {
        self.timer.advance(context);
        if self.locks_at.take_if(|time| *time <= context.now).is_some() {
            Bits::new(self.pll_control, PLL_LOCKED).set(context.io, true);
        }
    }

    fn next_event(&self, context: &Context) -> u64 {
        self.timer.next_event(context).min(self.locks_at.unwrap_or(NEVER))
    }

    fn read(&mut self, context: &mut Context, address: u16) -> u8 {
        let [low, high] = self.word(address).to_le_bytes();
        if let Some(ten_bit) = self.ten_bit {
            context.put(ten_bit.high, high);
        }
        low
    }

    fn show(&self, context: &mut Context) {
        [self.count, self.period].into_iter().for_each(|address| context.put(address, self.word(address) as u8));
    }

    fn written(&mut self, context: &mut Context, write: Write) {
        let high = self.ten_bit.map_or(0, |ten_bit| context.get(ten_bit.high) & 3);
        let word = u16::from_le_bytes([write.value, high]);
        match self.value_at(write.address) {
            Some(PERIOD) if self.ten_bit.is_none() => self.timer.counter.values[PERIOD] = word,
            Some(index) => self.timer.counter.set_value(index, word),
            None if write.address == self.count => self.timer.counter.count = word,
            None if write.address == self.pll_control && (write.value ^ write.old) & PLL_ON != 0 => {
                Bits::new(self.pll_control, PLL_LOCKED).set(context.io, false);
                self.locks_at =
                    (write.value & PLL_ON != 0).then(|| context.now + context.microseconds(LOCK_MICROSECONDS));
            }
            None => {}
        }
        if write.sets(self.prescaler_reset) {
            self.prescaler_origin = context.now;
        }
        let twins = self.ten_bit.map(|ten_bit| [ten_bit.shadow, self.channels[0].output_mode.register()]);
        for twin in twins.filter(|twins| twins.contains(&write.address)).into_iter().flatten() {
            context.put(twin, context.get(twin) & 0x0f | write.value & 0xf0);
        }
        self.configure(context);
        for (index, _) in self.channels.iter().enumerate().filter(|(_, channel)| write.sets(channel.force)) {
            self.timer.counter.force_match(index);
        }
        self.timer.drive_pins(context);
    }
}
