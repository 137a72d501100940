//! AVR's registers, and the part that avr-gcc's convention gives each.

use crate::machine::{Register, Registers};

/// Scratch: nothing is kept here from one operation to the next.
pub const TEMP: Register = Register(0);
/// Zero, except while it holds the upper half of a product.
pub const ZERO: Register = Register(1);
pub const X: Register = Register(26);
pub const Y: Register = Register(28);
pub const Z: Register = Register(30);

/// All that can hold values.
pub const ANY: Registers = Registers::span(2, 31);
/// Those that take an immediate operand.
pub const UPPER: Registers = Registers::span(16, 31);
/// Those that `mulsu` and `fmul` take.
pub const MIDDLE: Registers = Registers::span(16, 23);
pub const POINTERS: Registers = Registers::span(26, 31);
pub const FRAME_POINTER: Registers = Registers::span(28, 29);

// Sets of pairs, each named by its lower register.
pub const ANY_PAIR: Registers = Registers(ANY.0 & Registers::EVEN.0);
/// Those that `adiw` and `sbiw` take.
pub const WORD_PAIR: Registers = Registers(Registers::span(24, 31).0 & Registers::EVEN.0);
pub const POINTER_PAIR: Registers = Registers(POINTERS.0 & Registers::EVEN.0);
/// Those that take a displacement.
pub const BASE_PAIR: Registers = Registers(POINTER_PAIR.0 & !Registers::only(X).0);

pub const CALL_SAVED: Registers = Registers(Registers::span(2, 17).0 | FRAME_POINTER.0);
pub const CALL_USED: Registers = Registers(ANY.0 & !CALL_SAVED.0);

/// The largest displacement of `ldd` and `std`, and the largest operand of `adiw` and `sbiw`.
pub const REACH: i32 = 63;

/// Both registers of the pair that starts at `low`.
pub const fn pair(low: Register) -> Registers {
    Registers::span(low.0, low.0 + 1)
}
