//! The USART, Timer1 and the LED of a board that runs at 16 MHz.

use core::convert::Infallible;

#[cfg(mcu = "atmega328p")]
use avr_device::atmega328p as chip;
#[cfg(mcu = "atmega1284p")]
use avr_device::atmega1284p as chip;
#[cfg(mcu = "atmega2560")]
use avr_device::atmega2560 as chip;
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::{ErrorType, OutputPin};

const HERTZ: u32 = 16_000_000;
const BAUD: u32 = 38_400;
/// The LED's bit in port B.
const LED: u8 = 1 << cfg_select! { mcu = "atmega328p" => 5, mcu = "atmega2560" => 7, _ => 0 };

fn peripherals() -> chip::Peripherals {
    // SAFETY: interrupts stay off, so no two uses overlap.
    unsafe { chip::Peripherals::steal() }
}

/// Sets up the three devices, whatever a boot loader has left in them.
pub fn start() {
    let chip::Peripherals { USART0: usart, TC1: timer, PORTB: port, .. } = peripherals();
    usart.ucsr0a.write(|bits| bits.u2x0().clear_bit());
    // SAFETY: the divisor fits the register. Only on some parts is the write marked unsafe.
    #[allow(unused_unsafe)]
    usart.ubrr0.write(|bits| unsafe { bits.bits((HERTZ / 16 / BAUD - 1) as u16) });
    usart.ucsr0c.write(|bits| bits.ucsz0().chr8());
    usart.ucsr0b.write(|bits| bits.txen0().set_bit());
    timer.tccr1a.reset();
    timer.tccr1b.write(|bits| bits.cs1().direct());
    let Ok(()) = Led.set_low();
    // SAFETY: any bits are valid directions.
    port.ddrb.modify(|old, new| unsafe { new.bits(old.bits() | LED) });
}

pub(crate) fn send(bytes: &[u8]) {
    let usart = peripherals().USART0;
    for &byte in bytes {
        while usart.ucsr0a.read().udre0().bit_is_clear() {}
        usart.udr0.write(|bits| bits.bits(byte));
    }
}

/// Timer1, which counts cycles.
pub struct Stopwatch;

impl Stopwatch {
    #[inline(always)]
    pub fn start() -> Self {
        peripherals().TC1.tcnt1.write(|bits| bits.bits(0));
        Self
    }

    #[inline(always)]
    pub fn cycles(&self) -> u16 {
        peripherals().TC1.tcnt1.read().bits()
    }
}

pub(crate) struct Delay;

impl DelayNs for Delay {
    fn delay_ns(&mut self, nanoseconds: u32) {
        for _ in 0..nanoseconds.div_ceil(1_000_000) {
            let stopwatch = Stopwatch::start();
            while stopwatch.cycles() < (HERTZ / 1000) as u16 {}
        }
    }
}

pub(crate) struct Led;

impl ErrorType for Led {
    type Error = Infallible;
}

impl OutputPin for Led {
    fn set_low(&mut self) -> Result<(), Infallible> {
        // SAFETY: any bits are valid levels.
        peripherals().PORTB.portb.modify(|old, new| unsafe { new.bits(old.bits() & !LED) });
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        // SAFETY: as above.
        peripherals().PORTB.portb.modify(|old, new| unsafe { new.bits(old.bits() | LED) });
        Ok(())
    }
}
