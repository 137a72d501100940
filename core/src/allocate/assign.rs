//! Walks the blocks to name the registers, then puts copies on the edges whose ends disagree.
//!
//! A value that is away from home stays where it is until its register is wanted, paths that
//! disagree about it meet, or a loop starts.

use super::edges::{Edges, Transfer};
use super::liveness::Liveness;
use super::operands::Placer;
use super::residence::Residence;
use super::slots::Slots;
use super::{Allocation, Place, RegisterFile, Step};
use crate::analysis::Loops;
use crate::ir::Block;
use crate::machine::{Code, Register, Registers, Virtual};
use crate::memory::{Table, Vec};
use crate::{Result, error};

pub fn run<'a>(
    code: &mut Code<'a>,
    loops: &Loops<'_>,
    liveness: &Liveness<'_>,
    residence: Residence<'a>,
    slots: Slots<'a>,
    occupied: &[Registers],
    file: &RegisterFile,
) -> Result<Allocation<'a>> {
    let arena = code.arena();
    let mut steps = Table::with_capacity(arena, code.blocks.len())?;
    for body in code.blocks.values() {
        steps.push(Vec::with_capacity(arena, body.insts.len() + body.insts.len() / 4)?)?;
    }
    let mut walk = Walk {
        placer: Placer::new(code, file, slots)?,
        edges: Edges::new(code)?,
        agreed: Table::filled(arena, code.virtuals.len(), Registers::EMPTY)?,
        liveness,
        residence,
        steps,
    };
    let mut point = 0;
    for &block in loops.order() {
        walk.placer.ahead = &occupied[point..];
        walk.enter(code, loops, block)?;
        for index in 0..code.blocks[block].insts.len() {
            let inst = code.blocks[block].insts[index];
            point += 2;
            walk.placer.ahead = &occupied[point..];
            walk.placer.instruction(
                code,
                inst,
                &walk.residence.marks[code.operand_range(inst)],
                &mut walk.steps[block],
            )?;
        }
        point += 2;
        walk.residence.leaving[block]
            .iter_mut()
            .for_each(|resident| resident.registers = walk.placer.values[resident.value].copies);
        walk.placer.clear(!Registers::EMPTY);
    }
    for &block in loops.order() {
        if walk.residence.spills || !code.blocks[block].only_continues() {
            (0..code.blocks[block].predecessors.len()).try_for_each(|index| walk.cross(code, block, index))?;
        }
    }
    Ok(Allocation { steps: walk.steps, slots: walk.placer.slots.table, written: walk.placer.shuffle.written })
}

struct Walk<'w, 'a> {
    placer: Placer<'w, 'a>,
    edges: Edges<'a>,
    /// The registers in which a value arrives along every forward edge.
    agreed: Table<'a, Virtual, Registers>,
    liveness: &'w Liveness<'w>,
    residence: Residence<'a>,
    steps: Table<'a, Block, Vec<'a, Step>>,
}

impl<'a> Walk<'_, 'a> {
    fn enter(&mut self, code: &Code<'a>, loops: &Loops<'_>, block: Block) -> Result {
        let body = &code.blocks[block];
        if body.only_continues() {
            let leaving = &self.residence.leaving[body.predecessors[0].block];
            leaving.iter().for_each(|resident| self.agreed[resident.value] = resident.registers);
            for resident in &mut self.residence.entering[block] {
                resident.registers = self.agreed[resident.value];
                self.placer.admit(resident);
            }
            return Ok(());
        }
        self.residence.entering[block].iter().for_each(|resident| self.agreed[resident.value] = !Registers::EMPTY);
        let mut starts_loop = false;
        for (index, edge) in body.predecessors.iter().enumerate() {
            if loops.position(edge.block) >= loops.position(block) {
                starts_loop = true;
                continue;
            }
            for transfer in self.edges.transfers(code, self.liveness, &self.residence, block, index)? {
                self.agreed[transfer.value] &= transfer.before.map_or(Registers::EMPTY, |before| before.registers);
            }
        }

        let residents = &mut self.residence.entering[block];
        let mut taken = Registers::EMPTY;
        for resident in residents.iter_mut() {
            let agreed = &mut self.agreed[resident.value];
            if *agreed == !Registers::EMPTY {
                *agreed = Registers::EMPTY;
            }
            if (starts_loop || agreed.is_empty() || agreed.has(resident.home)) && !taken.has(resident.home) {
                resident.registers = Registers::only(resident.home);
                taken |= resident.registers;
            }
        }
        for resident in residents.iter_mut().filter(|resident| resident.registers.is_empty()) {
            let arrives = (self.agreed[resident.value] & self.placer.file.class_of(code, resident.value)) - taken;
            resident.registers = arrives.first().map_or(Registers::only(resident.home) - taken, Registers::only);
            taken |= resident.registers;
        }
        for resident in residents.iter_mut().filter(|resident| resident.registers.is_empty()) {
            let free = self.placer.file.class_of(code, resident.value) - taken;
            let reluctance = self.placer.reluctances(self.placer.taste(code, resident.value));
            let register = free.into_iter().rev().min_by_key(|&register| reluctance(register));
            resident.registers = Registers::only(
                register.ok_or_else(|| error!(code.arena(), Internal, "a block starts with too many values"))?,
            );
            taken |= resident.registers;
            self.placer.put(resident.value, register.unwrap_or(Register::NONE));
        }
        for resident in residents.iter_mut() {
            if !starts_loop {
                resident.registers |= self.agreed[resident.value] - taken;
                taken |= resident.registers;
            }
            self.placer.admit(resident);
        }
        for &phi in &body.phis {
            self.placer.store(code, phi, self.placer.slots.eager(phi), &mut self.steps[block])?;
        }
        Ok(())
    }

    /// Makes the state at the end of a predecessor into the state at the start of `block`.
    fn cross(&mut self, code: &mut Code<'a>, block: Block, index: usize) -> Result {
        let placer = &mut self.placer;
        let mut busy = Registers::EMPTY;
        for transfer in self.edges.transfers(code, self.liveness, &self.residence, block, index)? {
            let Transfer { value, source, before, after, .. } = *transfer;
            let [copies, wanted] =
                [before, after].map(|end| end.map_or(Registers::EMPTY, |resident| resident.registers));
            busy |= copies | wanted;
            for register in wanted - copies {
                placer.shuffle.add(Place::Register(register), placer.source(source, copies, register), source)?;
            }
            let slot = match placer.slots.slot(value) {
                slot if transfer.is_phi && after.is_none() => {
                    let there = before.is_none_or(|before| before.stored) || placer.slots.eager(source).is_some();
                    slot.filter(|_| !(there && placer.slots.slot(source) == slot))
                }
                _ => placer.slots.lazy(value).filter(|_| transfer.needs_store()),
            };
            if let Some(slot) = slot {
                placer.shuffle.add(Place::Slot(slot), placer.source(source, copies, Register(0)), source)?;
            }
        }
        if placer.shuffle.is_empty() {
            return Ok(());
        }

        let mut copies = Vec::new(code.arena());
        placer.shuffle.flush(code, placer.file, busy, &mut placer.slots.table, &mut copies)?;
        let edge = code.blocks[block].predecessors[index];
        let from = &code.blocks[edge.block];
        let plain_jump =
            from.successors.len() == 1 && from.insts.last().is_some_and(|&last| code.operands(last).is_empty());
        if plain_jump {
            let jump = self.steps[edge.block].pop();
            self.steps[edge.block].extend(copies.into_iter().chain(jump))
        } else {
            code.split_edge(edge.block, edge.index())?;
            self.steps.push(copies).map(drop)
        }
    }
}
