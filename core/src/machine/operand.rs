//! What an instruction asks of the allocator. A constraint binds one use, never a whole lifetime.

use super::{Register, Registers, Virtual};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Use,
    /// Written after all uses are read, so it may share a register with one.
    Def,
    /// Written while uses are still needed.
    EarlyDef,
    /// Written over the use (or run of uses) that follows it in the operand list.
    TiedDef,
    /// As `TiedDef`, and no other use shares its register.
    EarlyTiedDef,
    /// Not a value: the instruction destroys all of `allowed` after reading its uses.
    Clobber,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Where it may be; for a run, where that may start.
    pub allowed: Registers,
    /// [`Virtual::NONE`] for a register that is not allocated, such as the stack pointer.
    pub value: Virtual,
    pub role: Role,
    /// How many operands from this one on lie in consecutive registers; 0 for the rest of a run.
    pub run: u8,
    /// Whether any other register of its class will do too, at the cost of one more instruction.
    pub lenient: bool,
    /// The allocator's answer.
    pub register: Register,
}

impl Operand {
    pub const fn new(role: Role, value: Virtual, allowed: Registers) -> Self {
        Self { allowed, value, role, run: 1, lenient: false, register: Register::NONE }
    }

    pub const fn using(value: Virtual, allowed: Registers) -> Self {
        Self::new(Role::Use, value, allowed)
    }

    pub const fn defining(value: Virtual, allowed: Registers) -> Self {
        Self::new(Role::Def, value, allowed)
    }

    pub const fn fixed(role: Role, value: Virtual, register: Register) -> Self {
        Self::new(role, value, Registers::only(register))
    }

    /// A register that the allocator never hands out.
    pub const fn reserved(register: Register) -> Self {
        Self { register, ..Self::using(Virtual::NONE, Registers::EMPTY) }
    }

    pub const fn leniently(self) -> Self {
        Self { lenient: true, ..self }
    }

    /// Where it can be at all.
    #[inline]
    pub const fn tolerated(&self) -> Registers {
        if self.lenient { Registers(u64::MAX) } else { self.allowed }
    }

    pub const fn clobbering(registers: Registers) -> Self {
        Self::new(Role::Clobber, Virtual::NONE, registers)
    }

    /// Operands in consecutive registers, the first of which is in `starts`.
    pub fn run(role: Role, values: &[Virtual], starts: Registers) -> impl Iterator<Item = Self> {
        values.iter().enumerate().map(move |(index, &value)| Self {
            run: if index == 0 { values.len() as u8 } else { 0 },
            ..Self::new(role, value, Registers(starts.0 << index))
        })
    }

    #[inline]
    pub fn is_use(&self) -> bool {
        self.role == Role::Use && self.value != Virtual::NONE
    }

    #[inline]
    pub fn is_def(&self) -> bool {
        self.role != Role::Use && self.value != Virtual::NONE
    }

    #[inline]
    pub fn is_tied(&self) -> bool {
        matches!(self.role, Role::TiedDef | Role::EarlyTiedDef)
    }
}
