//! Ends a run: the line that `whittle monitor` waits for, the LED, and the simulator's exit status.

use embedded_hal::delay::DelayNs;
use embedded_hal::digital::OutputPin;

use crate::board::{Delay, Led};

const BLINKS: u8 = 10;

unsafe extern "C" {
    safe fn exit(status: i16) -> !;
}

pub fn finish(passed: bool) -> ! {
    let status = u8::from(!passed);
    defmt::println!("exit status {=u8}", status);
    let Ok(()) = show(passed, &mut Led, &mut Delay);
    exit(status.into())
}

/// Lights the LED for a pass. For a failure it blinks and then stays dark.
fn show<Pin: OutputPin>(passed: bool, led: &mut Pin, delay: &mut impl DelayNs) -> Result<(), Pin::Error> {
    for step in 0..if passed { 0 } else { 2 * BLINKS } {
        led.set_state(step.is_multiple_of(2).into())?;
        delay.delay_ms(100);
    }
    led.set_state(passed.into())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Printing the message would keep the text of every check in RAM.
    defmt::error!("panic");
    finish(false)
}
