//! Prints through `core::fmt` on the first USART of an ATmega328P.
#![no_std]
#![no_main]

use core::fmt::{self, Write};
use core::hint::black_box;

const UCSR0A: *mut u8 = 0xc0 as _;
const UCSR0B: *mut u8 = 0xc1 as _;
const UDR0: *mut u8 = 0xc6 as _;
const UDRE0: u8 = 1 << 5;
const TXEN0: u8 = 1 << 3;

struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: these are the USART's registers, and nothing else uses them.
        unsafe {
            UCSR0B.write_volatile(TXEN0);
            for byte in text.bytes() {
                while UCSR0A.read_volatile() & UDRE0 == 0 {}
                UDR0.write_volatile(byte);
            }
        }
        Ok(())
    }
}

fn collatz_steps(mut number: u32) -> u16 {
    let mut steps = 0;
    while number != 1 {
        number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps
}

/// Its result is the exit status of `cargo run`.
#[unsafe(no_mangle)]
extern "C" fn main() -> i16 {
    let report = |start: u32| writeln!(Serial, "{start:>4} reaches 1 in {} steps", collatz_steps(black_box(start)));
    [6, 27, 871].into_iter().try_for_each(report).is_err().into()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn exit(status: i16) -> !;
    }
    exit(101)
}
