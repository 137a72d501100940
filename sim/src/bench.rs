//! Lets drivers written for `embedded-hal` talk to simulated firmware, as if they ran on a second chip wired to it.

use std::cell::{RefCell, RefMut};
use std::convert::Infallible;
use std::time::Duration;

use embedded_hal::delay::DelayNs;
use embedded_hal::digital::{ErrorType, InputPin, OutputPin};

use crate::{Machine, Pin, Stop};

/// A machine that several pins and delays can refer to at once. Simulated time passes only in a delay.
///
/// ```
/// use embedded_hal::{delay::DelayNs, digital::InputPin};
/// use whittle_sim::{Bench, Device, Firmware, Machine, Pin};
///
/// // sbi DDRB, 5; sbi PORTB, 5; rjmp .-2
/// let firmware = Firmware::from_flash(&[0x25, 0x9a, 0x2d, 0x9a, 0xff, 0xcf]);
/// let bench = Bench::new(Machine::new(Device::default(), &firmware)?);
/// let mut led = bench.pin(Pin::new('B', 5));
/// assert_eq!(led.is_high(), Ok(false));
/// bench.delay().delay_us(1);
/// assert_eq!(led.is_high(), Ok(true));
/// # Ok::<(), whittle_sim::LoadError>(())
/// ```
pub struct Bench {
    machine: RefCell<Machine>,
}

/// The other end of a wire to one of the chip's pins. Setting it drives the pin, which shows while the pin is an input.
pub struct BenchPin<'a> {
    bench: &'a Bench,
    pin: Pin,
}

/// Waits by running the firmware. `DelayNs` has no way to fail, so it panics if the firmware faults.
pub struct BenchDelay<'a> {
    bench: &'a Bench,
}

impl Bench {
    /// Takes over a machine.
    pub fn new(machine: Machine) -> Bench {
        Bench { machine: RefCell::new(machine) }
    }

    /// A wire to a pin.
    pub fn pin(&self, pin: Pin) -> BenchPin<'_> {
        BenchPin { bench: self, pin }
    }

    /// A source of delays.
    pub fn delay(&self) -> BenchDelay<'_> {
        BenchDelay { bench: self }
    }

    /// The machine, for all else. Let go of it before using a pin or a delay.
    pub fn machine(&self) -> RefMut<'_, Machine> {
        self.machine.borrow_mut()
    }
}

impl BenchPin<'_> {
    /// Stops driving the pin.
    pub fn release(&mut self) {
        self.bench.machine().drive_pin(self.pin, None);
    }
}

impl ErrorType for BenchPin<'_> {
    type Error = Infallible;
}

impl InputPin for BenchPin<'_> {
    fn is_high(&mut self) -> Result<bool, Infallible> {
        Ok(self.bench.machine().is_high(self.pin))
    }

    fn is_low(&mut self) -> Result<bool, Infallible> {
        self.is_high().map(|is_high| !is_high)
    }
}

impl OutputPin for BenchPin<'_> {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.bench.machine().drive_pin(self.pin, Some(false));
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.bench.machine().drive_pin(self.pin, Some(true));
        Ok(())
    }
}

impl DelayNs for BenchDelay<'_> {
    fn delay_ns(&mut self, nanoseconds: u32) {
        let mut machine = self.bench.machine();
        if let Err(Stop::Fault(fault)) = machine.run_for(Duration::from_nanos(nanoseconds.into())) {
            panic!("the firmware faulted at {:#x}: {fault}", machine.pc());
        }
    }
}
