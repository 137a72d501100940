//! AVR's ELF relocations. Each is a [`Slot`] to fill and a [`Modifier`] to apply first; the
//! assembler reads the table one way and the linker the other.

use super::{Modifier, Part, Unit};
use crate::object::constants::*;
use crate::target::avr::isa::format::Format;

/// Where a value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    /// This many bytes of data. The address in `lds` and `sts` counts as two.
    Data(u8),
    /// The `k` of an instruction. Addresses of code are given in bytes.
    Operand(Format),
}

/// Why a value cannot go in its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    Range,
    Odd,
}

const IMMEDIATE: Slot = Slot::Operand(Format::Immediate);

/// Where two rows have the same number, the linker takes the first.
const KINDS: [(u32, Slot, Modifier); 34] = {
    use {Part::*, Unit::*};
    const PLAIN: Modifier = Modifier::PLAIN;
    [
        (R_AVR_7_PCREL, Slot::Operand(Format::FlagOffset), PLAIN),
        (R_AVR_13_PCREL, Slot::Operand(Format::Offset), PLAIN),
        (R_AVR_CALL, Slot::Operand(Format::Absolute), PLAIN),
        (R_AVR_16, Slot::Data(2), PLAIN),
        (R_AVR_LO8_LDI, IMMEDIATE, Modifier::new(Lo8, Bytes)),
        (R_AVR_HI8_LDI, IMMEDIATE, Modifier::new(Hi8, Bytes)),
        (R_AVR_HH8_LDI, IMMEDIATE, Modifier::new(Hh8, Bytes)),
        (R_AVR_MS8_LDI, IMMEDIATE, Modifier::new(Hhi8, Bytes)),
        (R_AVR_LO8_LDI_NEG, IMMEDIATE, Modifier::new(Lo8, Bytes).negate()),
        (R_AVR_HI8_LDI_NEG, IMMEDIATE, Modifier::new(Hi8, Bytes).negate()),
        (R_AVR_HH8_LDI_NEG, IMMEDIATE, Modifier::new(Hh8, Bytes).negate()),
        (R_AVR_MS8_LDI_NEG, IMMEDIATE, Modifier::new(Hhi8, Bytes).negate()),
        (R_AVR_LO8_LDI_GS, IMMEDIATE, Modifier::new(Lo8, Stub)),
        (R_AVR_HI8_LDI_GS, IMMEDIATE, Modifier::new(Hi8, Stub)),
        (R_AVR_LO8_LDI_PM, IMMEDIATE, Modifier::new(Lo8, Words)),
        (R_AVR_HI8_LDI_PM, IMMEDIATE, Modifier::new(Hi8, Words)),
        (R_AVR_HH8_LDI_PM, IMMEDIATE, Modifier::new(Hh8, Words)),
        (R_AVR_LO8_LDI_PM_NEG, IMMEDIATE, Modifier::new(Lo8, Words).negate()),
        (R_AVR_HI8_LDI_PM_NEG, IMMEDIATE, Modifier::new(Hi8, Words).negate()),
        (R_AVR_HH8_LDI_PM_NEG, IMMEDIATE, Modifier::new(Hh8, Words).negate()),
        (R_AVR_LDI, IMMEDIATE, PLAIN),
        (R_AVR_16_PM, Slot::Data(2), Modifier::new(Whole, Stub)),
        (R_AVR_16_PM, Slot::Data(2), Modifier::new(Whole, Words)),
        (R_AVR_32, Slot::Data(4), PLAIN),
        (R_AVR_8, Slot::Data(1), PLAIN),
        (R_AVR_8_LO8, Slot::Data(1), Modifier::new(Lo8, Bytes)),
        (R_AVR_8_HI8, Slot::Data(1), Modifier::new(Hi8, Bytes)),
        (R_AVR_8_HLO8, Slot::Data(1), Modifier::new(Hh8, Bytes)),
        (R_AVR_6, Slot::Operand(Format::Displaced(28)), PLAIN),
        (R_AVR_6, Slot::Operand(Format::Displaced(30)), PLAIN),
        (R_AVR_6_ADIW, Slot::Operand(Format::WordImmediate), PLAIN),
        (R_AVR_PORT6, Slot::Operand(Format::Port), PLAIN),
        (R_AVR_PORT5, Slot::Operand(Format::PortBit), PLAIN),
        (R_AVR_HH8_LDI_PM, IMMEDIATE, Modifier::new(Hh8, Stub)),
    ]
};

/// The relocation that puts `modifier` of an address in `slot`.
pub(crate) fn kind(slot: Slot, mut modifier: Modifier) -> Option<u32> {
    if modifier.negated && modifier.unit == Unit::Stub {
        modifier.unit = Unit::Words;
    }
    KINDS.iter().find(|row| (row.1, row.2) == (slot, modifier)).map(|row| row.0)
}

pub(crate) fn meaning(kind: u32) -> Option<(Slot, Modifier)> {
    KINDS.iter().find(|row| row.0 == kind).map(|row| (row.1, row.2))
}

impl Modifier {
    pub(crate) fn apply(self, address: i64) -> Result<i64, Misfit> {
        let mut value = if self.negated { address.wrapping_neg() } else { address };
        if self.unit != Unit::Bytes {
            value = halve(value)?;
        }
        Ok(match self.part {
            Part::Whole => value,
            part => value >> (8 * (part as u8 - Part::Lo8 as u8)) & 0xff,
        })
    }
}

fn halve(bytes: i64) -> Result<i64, Misfit> {
    if bytes & 1 == 0 { Ok(bytes >> 1) } else { Err(Misfit::Odd) }
}

impl Slot {
    /// The slot for the `k` of an instruction, and how many bytes into the instruction it starts.
    pub(crate) fn of(format: Format) -> (Self, u32) {
        if format == Format::Direct { (Self::Data(2), 2) } else { (Self::Operand(format), 0) }
    }

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Data(bytes) => bytes.into(),
            Self::Operand(Format::Absolute) => 4,
            Self::Operand(_) => 2,
        }
    }

    /// Whether the value is a distance from the next instruction.
    pub(crate) fn is_relative(self) -> bool {
        matches!(self, Self::Operand(Format::Offset | Format::FlagOffset))
    }

    /// Puts `value` in `field`, which is [`Self::bytes`] long. On a part whose program counter
    /// `wraps` at 8 KiB or less, `rjmp` and `rcall` reach everywhere.
    pub(crate) fn fill(self, field: &mut [u8], value: i64, wraps: bool) -> Result<(), Misfit> {
        let format = match self {
            Self::Operand(format) => format,
            Self::Data(bytes) => {
                let limit = 1i128 << (8 * bytes);
                field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
                return if (-limit..limit).contains(&value.into()) { Ok(()) } else { Err(Misfit::Range) };
            }
        };
        let value = match format {
            Format::Offset if wraps => halve(value)? << 52 >> 52,
            Format::Offset | Format::FlagOffset | Format::Absolute => halve(value)?,
            Format::Immediate if (-256..0).contains(&value) => value & 0xff,
            _ => value,
        };
        let [.., k] = format.fields();
        let value = i32::try_from(value).ok().filter(|&value| k.allows(value)).ok_or(Misfit::Range)?;
        let [mask, bits] = [k.mask, k.pack(value)].map(|words| words.rotate_left(16).to_le_bytes());
        for (index, byte) in field.iter_mut().enumerate() {
            *byte = *byte & !mask[index] | bits[index];
        }
        Ok(())
    }
}

impl core::fmt::Display for Misfit {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.write_str(if *self == Self::Odd { "is odd, and code lies at even addresses" } else { "is out of range" })
    }
}
