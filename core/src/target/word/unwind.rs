//! Says how to find the caller's registers at every instruction.
//!
//! Each instruction knows its [`Phase`], and a function's [`Unwind`] turns that into a [`Rule`].
//! Tables and `.cfi` directives list the differences between one instruction's rule and the next,
//! so code can be moved, merged and copied with no thought for them.

use core::fmt::{self, Display, Formatter};

use super::{Description, FIRST_FLOAT, Phase, is_float};
use crate::machine::{Register, Registers};

/// The shape of a frame. Distances are counted down from the stack pointer as it was on entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unwind {
    pub saved: Registers,
    /// The distance to the lowest byte of the room for the saved registers, and its size.
    pub saves_depth: u32,
    pub saves_bytes: u32,
    /// The distance to the stack pointer once that room exists, and once the whole frame does.
    pub opened: u32,
    pub total: u32,
    /// The distance to where the frame pointer points.
    pub frame_depth: Option<u32>,
}

/// The state of the frame at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    /// The stack pointer on entry was `base + depth`.
    base: Register,
    depth: u32,
    saved: Registers,
    saves_depth: u32,
    saves_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    Base { register: u8, depth: u32 },
    Saved { register: u8, depth: u32 },
    Restored { register: u8 },
}

/// The room that `saved` takes.
pub fn saves_bytes(machine: &Description, saved: Registers) -> u32 {
    let floats = (saved.0 >> FIRST_FLOAT).count_ones();
    let integers = ((saved.len() - floats) * u32::from(machine.word_bytes)).next_multiple_of(8);
    (integers + floats * u32::from(machine.saved_float_bytes)).next_multiple_of(16)
}

impl Unwind {
    pub fn rule(&self, machine: &Description, phase: Phase) -> Rule {
        let bare = Rule { base: machine.stack, depth: 0, saved: Registers::EMPTY, saves_depth: 0, saves_bytes: 0 };
        let Self { saved, saves_depth, saves_bytes, .. } = *self;
        let saved = Rule { depth: self.opened, saved, saves_depth, saves_bytes, ..bare };
        match (phase, self.frame_depth) {
            (Phase::Bare, _) => bare,
            (Phase::Opened, _) => Rule { depth: self.opened, ..bare },
            (Phase::Saved, _) => saved,
            (Phase::Body, None) => Rule { depth: self.total, ..saved },
            (Phase::Body, Some(depth)) => Rule { base: machine.frame, depth, ..saved },
        }
    }
}

impl Rule {
    /// Each saved register with its size and distance, the frame record first.
    pub fn saves(self, machine: &Description) -> heapless::Vec<(Register, u8, u32), 32> {
        let record = if machine.record_on_top { [machine.link, machine.frame] } else { [machine.frame, machine.link] };
        let others = self.saved - Registers::only(machine.link) - Registers::only(machine.frame);
        let mut taken = 0u32;
        let place = |register: Register| {
            let bytes = if is_float(register) { machine.saved_float_bytes } else { machine.word_bytes };
            let start = taken.next_multiple_of(bytes.into());
            taken = start + u32::from(bytes);
            let offset = if machine.record_on_top { self.saves_bytes - taken } else { start };
            (register, bytes, self.saves_depth - offset)
        };
        record.into_iter().filter(|&register| self.saved.has(register)).chain(others).map(place).collect()
    }

    /// What turns this rule into `next`.
    pub fn changes(self, next: Self, machine: &Description) -> impl Iterator<Item = Directive> {
        let number = |register| unwind_number(machine, register);
        let moved = (self.base, self.depth) != (next.base, next.depth);
        let base = moved.then(|| Directive::Base { register: number(next.base), depth: next.depth });
        let saves = if self.saved == next.saved { heapless::Vec::new() } else { next.saves(machine) };
        let saved =
            saves.into_iter().map(move |(register, _, depth)| Directive::Saved { register: number(register), depth });
        let restored = (self.saved - next.saved)
            .into_iter()
            .map(move |register| Directive::Restored { register: number(register) });
        base.into_iter().chain(saved).chain(restored)
    }
}

pub fn unwind_number(machine: &Description, register: Register) -> u8 {
    register.0 % 32 + if is_float(register) { machine.unwind_floats } else { 0 }
}

/// Distances to saved registers are stored in multiples of this.
pub const DATA_ALIGNMENT: u32 = 4;

impl Directive {
    /// Its DWARF call frame instruction.
    pub fn encode(self) -> heapless::Vec<u8, 8> {
        const OFFSET_EXTENDED: u8 = 0x05;
        const RESTORE_EXTENDED: u8 = 0x06;
        const DEF_CFA: u8 = 0x0c;
        const OFFSET: u8 = 0x80;
        const RESTORE: u8 = 0xc0;
        let (head, mut operand): (&[u8], _) = match self {
            Self::Base { register, depth } => (&[DEF_CFA, register], Some(depth)),
            Self::Saved { register: register @ ..64, depth } => (&[OFFSET | register], Some(depth / DATA_ALIGNMENT)),
            Self::Saved { register, depth } => (&[OFFSET_EXTENDED, register], Some(depth / DATA_ALIGNMENT)),
            Self::Restored { register: register @ ..64 } => (&[RESTORE | register], None),
            Self::Restored { register } => (&[RESTORE_EXTENDED, register], None),
        };
        let leb128 = core::iter::from_fn(|| {
            let rest = operand?;
            operand = Some(rest >> 7).filter(|&higher| higher != 0);
            Some(rest as u8 & 0x7f | u8::from(operand.is_some()) << 7)
        });
        head.iter().copied().chain(leb128).collect()
    }
}

impl Display for Directive {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Base { register, depth } => write!(out, ".cfi_def_cfa {register}, {depth}"),
            Self::Saved { register, depth } => write!(out, ".cfi_offset {register}, -{depth}"),
            Self::Restored { register } => write!(out, ".cfi_restore {register}"),
        }
    }
}
