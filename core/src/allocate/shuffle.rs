//! Puts copies that happen at once into an order in which none destroys what another reads.

use super::{Place, RegisterFile, SpillSlot, SpillSlotInfo, Step};
use crate::Result;
use crate::machine::{Code, Registers, Virtual};
use crate::memory::{Arena, Table, Vec};

#[derive(Clone, Copy)]
struct Move {
    to: Place,
    /// `None` makes a constant.
    from: Option<Place>,
    value: Virtual,
}

pub struct Shuffle<'a> {
    moves: Vec<'a, Move>,
    /// Where a cycle through memory is broken.
    spare_slot: SpillSlot,
    /// Every register written so far.
    pub written: Registers,
}

impl<'a> Shuffle<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { moves: Vec::new(arena), spare_slot: SpillSlot::NONE, written: Registers::EMPTY }
    }

    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    #[inline]
    pub fn add(&mut self, to: Place, from: Option<Place>, value: Virtual) -> Result {
        if from == Some(to) { Ok(()) } else { self.moves.push(Move { to, from, value }) }
    }

    /// Appends the moves to `steps`. `busy` holds whatever matters before or after them.
    pub fn flush(
        &mut self,
        code: &Code<'_>,
        file: &RegisterFile,
        busy: Registers,
        slots: &mut Table<'_, SpillSlot, SpillSlotInfo>,
        steps: &mut Vec<'_, Step>,
    ) -> Result {
        // Stores free registers and loads fill them. Within each kind, halves of a pair stay together.
        self.moves.sort_unstable_by_key(|pending| {
            (matches!(pending.to, Place::Register(_)), !matches!(pending.from, Some(Place::Register(_))), pending.to)
        });
        let reads_memory = self.moves.iter().any(|pending| matches!(pending.from, Some(Place::Slot(_))));
        while !self.moves.is_empty() {
            let read = self
                .moves
                .iter()
                .fold(Registers::EMPTY, |all, pending| all | pending.from.map_or(Registers::EMPTY, registers));
            let (before, mut kept) = (self.moves.len(), 0);
            for index in 0..before {
                let pending = self.moves[index];
                let blocked = match pending.to {
                    Place::Register(register) => read.has(register),
                    Place::Slot(_) => {
                        reads_memory
                            && self.moves[..kept]
                                .iter()
                                .chain(&self.moves[index..])
                                .any(|other| other.from == Some(pending.to))
                    }
                };
                if blocked {
                    self.moves[kept] = pending;
                    kept += 1;
                } else {
                    self.emit(code, pending, steps)?;
                    // A second copy of what has just been loaded is quicker from the register.
                    if let (Place::Register(_), Some(Place::Slot(_))) = (pending.to, pending.from) {
                        let twins = self.moves[index + 1..].iter_mut().filter(|other| other.from == pending.from);
                        twins.for_each(|twin| twin.from = Some(pending.to));
                    }
                }
            }
            self.moves.truncate(kept);
            if kept == before {
                self.break_cycle(code, file, busy, slots, steps)?;
            }
        }
        Ok(())
    }

    fn emit(&mut self, code: &Code<'_>, Move { to, from, value }: Move, steps: &mut Vec<'_, Step>) -> Result {
        let info = code.virtuals[value];
        self.written |= registers(to);
        steps.push(match from {
            Some(from) => Step::Copy { to, from, class: info.class, bytes: info.bytes },
            None => Step::Remake { to, maker: info.maker },
        })
    }

    fn break_cycle(
        &mut self,
        code: &Code<'_>,
        file: &RegisterFile,
        busy: Registers,
        slots: &mut Table<'_, SpillSlot, SpillSlotInfo>,
        steps: &mut Vec<'_, Step>,
    ) -> Result {
        if let Some(index) = self.moves.iter().position(|pending| matches!(pending.from, Some(Place::Slot(_)))) {
            if self.spare_slot == SpillSlot::NONE {
                self.spare_slot = slots.push(SpillSlotInfo { bytes: 0, weight: 0 })?;
            }
            let bytes = &mut slots[self.spare_slot].bytes;
            *bytes = code.virtuals[self.moves[index].value].bytes.max(*bytes);
            return self.divert(code, index, Place::Slot(self.spare_slot), steps);
        }
        let Move { to: Place::Register(to), from: Some(Place::Register(from)), value } = self.moves[0] else {
            return Err(crate::error!(code.arena(), Internal, "a cycle of copies has no start"));
        };
        let free = file.class_of(code, value) - busy - (file.saved - self.written);
        let free_pair =
            (free.starts_of(2) & Registers::EVEN).first().filter(|_| file.pair_moves && Registers::EVEN.has(from));
        let upper = self.moves.iter().position(|pending| pending.from == Some(Place::Register(from.mate())));
        if let (Some(low), Some(upper)) = (free_pair, upper) {
            self.divert(code, 0, Place::Register(low), steps)?;
            return self.divert(code, upper, Place::Register(low.mate()), steps);
        }
        if let Some(spare) = free.first() {
            return self.divert(code, 0, Place::Register(spare), steps);
        }
        self.written |= Registers::only(to) | Registers::only(from);
        self.moves.remove(0);
        for pending in self.moves.iter_mut().filter(|pending| pending.from == Some(Place::Register(to))) {
            pending.from = Some(Place::Register(from));
        }
        self.moves.retain(|pending| pending.from != Some(pending.to));
        steps.push(Step::Swap(to, from))
    }

    /// Sends a move by way of `spare`.
    fn divert(&mut self, code: &Code<'_>, index: usize, spare: Place, steps: &mut Vec<'_, Step>) -> Result {
        let first_leg = Move { to: spare, ..self.moves[index] };
        self.moves[index].from = Some(spare);
        self.emit(code, first_leg, steps)
    }
}

fn registers(place: Place) -> Registers {
    if let Place::Register(register) = place { Registers::only(register) } else { Registers::EMPTY }
}
