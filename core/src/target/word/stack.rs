//! The shape of a stack frame, and the code that builds it and takes it down.
//!
//! ```text
//!                 stack arguments from the caller
//! on entry  ->    argument registers of a variadic function, if they must adjoin those
//!                 saved registers
//!                 slots and spills                  (above the saved registers in a small frame
//! base      ->    stack arguments for callees        whose first store can open it)
//!                 dynamic allocations, then the room for stack arguments again
//! ```

use super::convention::MOST_FRAME_BYTES;
use super::select::Needs;
use super::unwind::{Unwind, saves_bytes};
use super::{Instruction, Isa, Marks, Phase, Target};
use crate::Result;
use crate::facts::Goal;
use crate::machine::{Frame, Register, Registers};
use crate::memory::Vec;

const ALIGN: u32 = 16;
/// With this many saved registers, small code opens their room apart, so that epilogues are alike.
const MANY_SAVES: u32 = 4;

pub struct Stack<'s, 'a> {
    isa: &'s dyn Isa,
    frame: &'s Frame<'a>,
    needs: Needs,
    pub unwind: Unwind,
    /// How far the slots lie above the base.
    slots_at: u32,
}

/// Whether the slots need more alignment than the stack has.
pub fn realigns(frame: &Frame<'_>) -> bool {
    frame.align_log2 > ALIGN.ilog2() as u8
}

impl<'s, 'a> Stack<'s, 'a> {
    /// `frame` is laid out from 0.
    pub fn new(isa: &'s dyn Isa, frame: &'s Frame<'a>, needs: Needs, saved: Registers, goal: Goal) -> Result<Self> {
        let machine = isa.description();
        let (saves_bytes, spilled) =
            (saves_bytes(machine, saved), needs.spilled_argument_bytes.next_multiple_of(ALIGN));
        let slots_at = u64::from(needs.outgoing_bytes.next_multiple_of(ALIGN)).next_multiple_of(1 << frame.align_log2);
        let saves_depth = spilled + saves_bytes;
        let total = u64::from(saves_depth) + (slots_at + frame.bytes).next_multiple_of(ALIGN.into());
        if total + (1 << frame.align_log2) > MOST_FRAME_BYTES {
            return Err(crate::error!(frame.arena(), Limit, "a stack frame is larger than {MOST_FRAME_BYTES} bytes"));
        }
        let (total, mut slots_at) = (total as u32, slots_at as u32);
        let mut unwind = Unwind { saved, saves_depth, saves_bytes, opened: saves_depth, total, frame_depth: None };
        if total <= machine.small_frame_bytes && !realigns(frame) || saved.is_empty() {
            if machine.record_on_top && (goal == Goal::Speed || saved.len() < MANY_SAVES) || saved.is_empty() {
                unwind.opened = total;
            } else if !machine.record_on_top && needs.outgoing_bytes == 0 {
                (unwind.opened, unwind.saves_depth, slots_at) = (total, total, saves_bytes);
            }
        }
        if needs.frame_pointer {
            unwind.frame_depth = Some(if machine.record_on_top { spilled } else { unwind.saves_depth });
        }
        Ok(Self { isa, frame, needs, unwind, slots_at })
    }

    pub fn is_empty(&self) -> bool {
        self.unwind.total == 0
    }

    /// The register and offset that a place in the frame has in the function's body.
    pub fn locate(&self, target: Target) -> (Register, i64) {
        let machine = self.isa.description();
        let base = if self.needs.moves_stack { machine.base } else { machine.stack };
        match (target, self.unwind.frame_depth) {
            (Target::Area(area), _) => (base, i64::from(self.slots_at) + self.frame.offset(area) as i64),
            (Target::Incoming, Some(depth)) => (machine.frame, depth.into()),
            (Target::Incoming, None) => (machine.stack, self.unwind.total.into()),
            (Target::AboveOutgoing, _) => (machine.stack, self.needs.outgoing_bytes.next_multiple_of(ALIGN).into()),
            (Target::FrameRecord, _) => (machine.frame, 0),
            _ => (machine.stack, 0),
        }
    }

    /// Appends `to = from + amount`. The stack pointer moves in one step, through the link register if need be.
    pub fn add(&self, to: Register, from: Register, amount: i64, out: &mut Vec<'_, Instruction>) -> Result {
        let (isa, machine) = (self.isa, self.isa.description());
        if amount == 0 && to == from {
            return Ok(());
        } else if let Some(add) = isa.add_immediate(to, from, amount) {
            return out.push(add);
        } else if let Some(steps) = isa.add_in_two(to, from, amount).filter(|_| to != machine.stack) {
            return out.extend(steps);
        }
        let scratch = if to == machine.stack || to == from { machine.link } else { to };
        out.extend(isa.constant(scratch, amount as u64))?;
        out.push(isa.add(to, from, scratch))
    }

    /// Appends what `emit` does, in `phase`.
    fn during(
        phase: Phase,
        out: &mut Vec<'a, Instruction>,
        emit: impl FnOnce(&mut Vec<'a, Instruction>) -> Result,
    ) -> Result {
        let start = out.len();
        emit(out)?;
        out[start..].iter_mut().for_each(|instruction| instruction.phase = phase);
        Ok(())
    }

    fn saves(&self, loads: bool) -> impl DoubleEndedIterator<Item = Instruction> {
        let (isa, machine) = (self.isa, self.isa.description());
        let saves = self.unwind.rule(machine, Phase::Saved).saves(machine);
        (0..saves.len()).map(move |index| {
            let (register, bytes, depth) = saves[index];
            let float = super::is_float(register);
            let access = if loads { isa.load(float, bytes, true) } else { isa.store(float, bytes) };
            access.on([register, machine.stack]).plus((self.unwind.opened - depth) as i32)
        })
    }

    pub fn prologue(&self, out: &mut Vec<'a, Instruction>) -> Result {
        let (machine, Unwind { opened, total, frame_depth, .. }) = (self.isa.description(), self.unwind);
        Self::during(Phase::Bare, out, |out| self.add(machine.stack, machine.stack, -i64::from(opened), out))?;
        Self::during(Phase::Opened, out, |out| out.extend(self.saves(false)))?;
        if let Some(depth) = frame_depth {
            Self::during(Phase::Saved, out, |out| {
                self.add(machine.frame, machine.stack, (opened - depth).into(), out)
            })?;
        }
        Self::during(if frame_depth.is_some() { Phase::Body } else { Phase::Saved }, out, |out| {
            self.add(machine.stack, machine.stack, -i64::from(total - opened), out)?;
            if realigns(self.frame) {
                out.extend(self.isa.align_stack(self.frame.align_log2))?;
            }
            if self.needs.moves_stack { self.add(machine.base, machine.stack, 0, out) } else { Ok(()) }
        })
    }

    pub fn epilogue(&self, out: &mut Vec<'a, Instruction>) -> Result {
        let (machine, Unwind { opened, total, frame_depth, .. }, start) =
            (self.isa.description(), self.unwind, out.len());
        match frame_depth.filter(|_| self.needs.moves_stack || realigns(self.frame)) {
            Some(depth) => self.add(machine.stack, machine.frame, i64::from(depth) - i64::from(opened), out)?,
            None => self.add(machine.stack, machine.stack, (total - opened).into(), out)?,
        }
        Self::during(Phase::Saved, out, |out| {
            out.extend(self.saves(true).rev())?;
            self.add(machine.stack, machine.stack, opened.into(), out)
        })?;
        out[start..].iter_mut().for_each(|instruction| instruction.marks |= Marks::EPILOGUE);
        Ok(())
    }
}
