//! The map of I/O registers: who owns each, which bits software may write, and which bits request interrupts.
//!
//! A register's value lives in the data array like a byte of RAM. A peripheral changes it only at an event that it has
//! announced, so most registers can be read with no call at all, even from translated code.

use crate::cpu::{DATA_BYTES, Data};

/// A field of a register, or a hidden flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    pub address: u32,
    pub mask: u8,
}

impl Bits {
    pub const fn new(address: u16, mask: u8) -> Bits {
        Bits { address: address as u32, mask }
    }

    /// Only one of the field's bits, counted from its lowest.
    pub fn bit(self, index: u8) -> Bits {
        Bits { mask: (1_u8 << self.mask.trailing_zeros()).unbounded_shl(index.into()) & self.mask, ..self }
    }

    /// The address of a field that is not hidden.
    pub fn register(self) -> u16 {
        self.address as u16
    }

    #[inline]
    pub fn is_set(self, io: &Data) -> bool {
        io[self.address as usize] & self.mask != 0
    }

    /// The field's value, shifted down.
    #[inline]
    pub fn get(self, io: &Data) -> u8 {
        (io[self.address as usize] & self.mask).unbounded_shr(self.mask.trailing_zeros())
    }

    /// Sets or clears all of the field.
    #[inline]
    pub fn set(self, io: &mut Data, on: bool) {
        let byte = &mut io[self.address as usize];
        *byte = if on { *byte | self.mask } else { *byte & !self.mask };
    }
}

/// What reading a register takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Nothing: the stored value is right.
    Stored,
    /// A call to its owner, but until the next event a second read gives the same value and changes nothing.
    Repeatable,
    /// Like `Repeatable`, and it shows the levels of this port.
    Pins(u8),
    /// A call to its owner, each time.
    Live,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Register {
    /// A bit for each peripheral that hears of writes. The lowest serves reads.
    pub owners: u32,
    /// Bits that take the value written.
    pub writable: u8,
    /// Bits that are cleared by writing a one.
    pub flags: u8,
    pub reading: Reading,
}

impl Register {
    pub const PLAIN: Register = Register { owners: 0, writable: 0xff, flags: 0, reading: Reading::Stored };

    /// Leaves these bits to the peripheral.
    pub fn protect(&mut self, mask: u8) -> &mut Self {
        self.writable &= !mask;
        self
    }

    pub fn flags(&mut self, mask: u8) -> &mut Self {
        self.flags |= mask;
        self.protect(mask)
    }

    pub fn reading(&mut self, reading: Reading) -> &mut Self {
        self.reading = reading;
        self
    }
}

/// An interrupt that is requested while both its flag and its enable bit are set.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub vector: u8,
    pub flag: Bits,
    pub enable: Bits,
    /// Whether entering the handler clears the flag.
    pub is_cleared_on_entry: bool,
}

#[derive(Clone, Default)]
pub(crate) struct RegisterMap {
    registers: Vec<Register>,
    hidden_flags: u32,
}

impl RegisterMap {
    #[inline]
    pub fn get(&self, address: u16) -> Register {
        self.registers.get(usize::from(address)).copied().unwrap_or(Register::PLAIN)
    }

    pub fn entry(&mut self, address: u16) -> &mut Register {
        let index = usize::from(address);
        self.registers.resize(self.registers.len().max(index + 1), Register::PLAIN);
        &mut self.registers[index]
    }

    pub fn new_hidden_flag(&mut self) -> Bits {
        let number = self.hidden_flags;
        self.hidden_flags += 1;
        Bits { address: DATA_BYTES as u32 + number / 8, mask: 1 << (number % 8) }
    }
}
