//! Proves that a loop is only waiting, so that its turns can be skipped up to the next event.
//!
//! The decoder marks loops that look idle. When one closes, a [`Probe`] follows the next turn instruction by instruction.
//! If that turn stores nothing, meets no event and ends as it began, then so will every turn until the next event.

use crate::chip::Chip;
use crate::cpu::Progress;
use crate::cpu::flash::only_looks;

/// More instructions than any marked loop has.
const LONGEST_TURN: u64 = 20;

pub(super) struct Probe {
    start: Progress,
    registers: [u8; 32],
    activity: u64,
    polls: u64,
    admits_interrupts: bool,
}

pub(super) enum Verdict {
    Undecided,
    Busy,
    Idle(Turn),
}

/// One turn of an idle loop.
pub(super) struct Turn {
    cycles: u64,
    instructions: u64,
    /// Whether the I flag is set at some point.
    pub admits_interrupts: bool,
    /// Whether it reads a peripheral.
    pub polls: bool,
}

impl Probe {
    pub fn new(chip: &Chip) -> Probe {
        let (start, bus) = (chip.cpu.progress, &chip.bus);
        Probe {
            start,
            registers: chip.cpu.registers,
            activity: bus.activity,
            polls: bus.polls,
            admits_interrupts: false,
        }
    }

    /// Takes in the instruction at `pc`, which has just run.
    pub fn follow(&mut self, chip: &Chip, pc: u32) -> Verdict {
        let (start, now, bus) = (self.start, chip.cpu.progress, &chip.bus);
        let instructions = now.instructions - start.instructions;
        self.admits_interrupts |= now.interrupts_enabled();
        let operation = chip.flash.operations.get(pc as usize);
        let has_only_looked =
            operation.is_some_and(|op| op.mnemonic.is_some_and(|mnemonic| only_looks(mnemonic, op.k as i32)));
        // A pin that changed as the turn began may still have read as it was.
        let is_calm = bus.activity == self.activity && bus.shared.pins.changed_at < start.cycles;
        let is_undisturbed = !(self.admits_interrupts && chip.cpu.interrupt_waiting) && bus.sleep.is_none();
        if !(is_calm && is_undisturbed && instructions <= LONGEST_TURN && has_only_looked) {
            Verdict::Busy
        } else if now.pc != start.pc {
            Verdict::Undecided
        } else if (now.sreg.bits(), chip.cpu.registers) == (start.sreg.bits(), self.registers) {
            let (admits_interrupts, polls) = (self.admits_interrupts, bus.polls != self.polls);
            Verdict::Idle(Turn { cycles: now.cycles - start.cycles, instructions, admits_interrupts, polls })
        } else {
            Verdict::Busy
        }
    }
}

impl Turn {
    /// Accounts for all the whole turns that end by `deadline`.
    pub fn repeat_until(&self, progress: &mut Progress, deadline: u64) {
        let turns = deadline.saturating_sub(progress.cycles) / self.cycles;
        progress.cycles += turns * self.cycles;
        progress.instructions += turns * self.instructions;
    }
}
