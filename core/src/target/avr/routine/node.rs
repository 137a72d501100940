//! One step of a routine, with exactly what it reads and writes.

use crate::ir::Location;
use crate::machine::{Register, Registers};
use crate::target::avr::assembly::{Condition, Item};
use crate::target::avr::isa::{Instruction, Mnemonic};

/// The flags, as the bits above the registers of a set.
pub const fn flags(mask: u8) -> Registers {
    Registers((mask as u64) << 32)
}

pub const ALL_FLAGS: Registers = flags(0x7f);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Until it is expanded, an instruction may take an immediate with a low register, or have a
    /// displacement from Y of any size.
    Item(Item),
    /// The instruction, behind a branch that skips it unless the condition holds.
    Guarded(Condition, Instruction),
    /// Exactly this many cycles, counted in these registers.
    Delay(u32, [u8; 4]),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Marks: u8 {
        /// It stays even if nothing reads what it writes.
        const EFFECT = 1;
        /// It must come right after the node before it.
        const GLUED = 1 << 1;
        /// It loads or stores at a displacement from the frame pointer.
        const FRAME = 1 << 2;
        const EPILOGUE = 1 << 3;
        /// A call that may be given a pointer into the frame.
        const READS_FRAME = 1 << 4;
        /// It depends on where SP is, so it cannot move into a subroutine.
        const STACK = 1 << 5;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub work: Work,
    pub reads: Registers,
    pub writes: Registers,
    pub marks: Marks,
    pub location: Location,
}

impl Node {
    pub fn new(mnemonic: Mnemonic, d: Register, r: Register, k: i32) -> Self {
        Instruction::new(mnemonic, d.0, r.0, k).into()
    }

    /// An instruction with one register, or none.
    pub fn on(mnemonic: Mnemonic, d: Register, k: i32) -> Self {
        Self::new(mnemonic, d, Register(0), k)
    }

    pub fn copy(to: Register, from: Register) -> Self {
        Self::new(Mnemonic::Mov, to, from, 0)
    }

    /// A call, a jump out of the routine, or inline assembly.
    pub fn opaque(work: Work, reads: Registers, writes: Registers) -> Self {
        Self { work, reads, writes, marks: Marks::EFFECT, location: Location::NONE }
    }

    pub fn marked(self, marks: Marks) -> Self {
        Self { marks: self.marks | marks, ..self }
    }

    /// Another instruction for the same purpose.
    pub fn becoming(self, other: Self) -> Self {
        Self { location: self.location, marks: other.marks | self.marks & (Marks::GLUED | Marks::EPILOGUE), ..other }
    }

    /// With `k` as a number.
    #[inline]
    pub fn plain(&self) -> Option<Instruction> {
        if let Work::Item(Item::Instruction(instruction)) = self.work { Some(instruction) } else { None }
    }

    /// With `k` as a number or an addend.
    #[inline]
    pub fn instruction(&self) -> Option<Instruction> {
        if let Work::Item(Item::Instruction(instruction) | Item::Referring(instruction, ..)) = self.work {
            Some(instruction)
        } else {
            None
        }
    }

    /// The same operand `k`, in another instruction.
    pub fn with(self, mnemonic: Mnemonic, d: Register) -> Self {
        let change = |old: Instruction| Instruction::new(mnemonic, d.0, 0, old.k);
        match self.work {
            Work::Item(Item::Referring(old, target, modifier)) => {
                self.becoming(Item::Referring(change(old), target, modifier).into())
            }
            Work::Item(Item::Instruction(old)) => self.becoming(change(old).into()),
            _ => self,
        }
    }

    /// A guess, for calls and inline assembly.
    pub fn words(&self) -> u32 {
        match self.work {
            Work::Guarded(..) => 2,
            Work::Delay(..) | Work::Item(Item::Inline(_)) => 4,
            _ => self.instruction().map_or(1, |instruction| instruction.bytes() / 2),
        }
    }

    /// What is live before it, given what is live after.
    #[inline]
    pub fn before(&self, after: Registers) -> Registers {
        (after - self.writes) | self.reads
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.work == other.work && self.marks == other.marks
    }
}

impl From<Instruction> for Node {
    #[inline]
    fn from(instruction: Instruction) -> Self {
        use crate::target::avr::isa::{SPH, SPL, flag};
        let effects = instruction.effects();
        let mut marks = Marks::empty();
        let stack = matches!(instruction.mnemonic, Mnemonic::Push | Mnemonic::Pop | Mnemonic::Rcall)
            || matches!(instruction.mnemonic, Mnemonic::In | Mnemonic::Out) && matches!(instruction.k, SPL | SPH);
        let effect = effects.writes_memory
            || effects.writes_io
            || effects.transfers_control
            || effects.flags_written & flag::I != 0;
        marks.set(Marks::STACK, stack);
        marks.set(Marks::EFFECT, effect || instruction.mnemonic == Mnemonic::Pop);
        Self {
            work: Work::Item(instruction.into()),
            reads: Registers(effects.reads.into()) | flags(effects.flags_read) & ALL_FLAGS,
            writes: Registers(effects.writes.into()) | flags(effects.flags_written) & ALL_FLAGS,
            marks,
            location: Location::NONE,
        }
    }
}

impl From<Item> for Node {
    /// For an item that is one instruction.
    fn from(item: Item) -> Self {
        match item {
            Item::Instruction(instruction) | Item::Referring(instruction, ..) => {
                Self { work: Work::Item(item), ..instruction.into() }
            }
            _ => Self::opaque(Work::Item(item), Registers::EMPTY, Registers::EMPTY),
        }
    }
}
