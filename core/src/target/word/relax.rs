//! Encodes a function, giving each branch the shortest form that reaches.
//!
//! Branches start short and only grow. A conditional one that cannot reach becomes its inverse
//! around a jump. If growth keeps spreading, one round pretends that every distance is the most
//! that it could become, which ends it.

use super::{Encoded, Instruction, Isa, Marks, Opcode, Phase, Target, Unit};
use crate::ir::Block;
use crate::memory::{Table, Vec};
use crate::{Result, error};

const EXACT_ROUNDS: u32 = 12;
/// No instruction grows by more than this factor.
const MOST_GROWTH: i64 = 6;

pub struct Placed<'a> {
    pub encodings: Vec<'a, Encoded>,
    /// Where each instruction starts, and where the last one ends.
    pub offsets: Vec<'a, u32>,
    labels: Table<'a, Block, u32>,
}

impl<'a> Placed<'a> {
    pub fn new(isa: &dyn Isa, unit: &mut Unit<'a>) -> Result<Self> {
        let arena = unit.code.arena();
        let mut placed = Self {
            encodings: Vec::new(arena),
            offsets: Vec::new(arena),
            labels: Table::filled(arena, unit.block_count, 0)?,
        };
        let mut branches = placed.start(isa, &unit.code)?;
        for round in 0.. {
            placed.measure()?;
            let (mut grew, mut distant) = (false, Vec::new(arena));
            for &index in &branches {
                let instruction = &mut unit.code[index];
                let margin = if round == EXACT_ROUNDS && !isa.is_data(instruction) { MOST_GROWTH } else { 1 };
                let distance = placed.distance(instruction, index);
                let stretch = matches!(instruction.target, Target::Block(_)) && can_stretch(isa, instruction);
                match isa.encode(instruction, if stretch { distance * margin } else { distance }) {
                    Some(encoded) => {
                        if encoded.bytes > placed.encodings[index].bytes {
                            (grew, instruction.marks) = (true, instruction.marks | Marks::LONG);
                        }
                        placed.encodings[index] = encoded;
                    }
                    None if stretch => distant.push(index)?,
                    None => return Err(error!(arena, Limit, "a function is too large for its jumps to cross")),
                }
            }
            if !distant.is_empty() {
                stretch(isa, &mut unit.code, &distant)?;
                branches = placed.start(isa, &unit.code)?;
            } else if !grew && round != EXACT_ROUNDS {
                break;
            }
        }
        Ok(placed)
    }

    /// Encodes everything as if labels were near, and returns the instructions that name one.
    fn start(&mut self, isa: &dyn Isa, code: &Vec<'a, Instruction>) -> Result<Vec<'a, usize>> {
        let mut branches = Vec::new(code.arena());
        self.encodings.clear();
        self.encodings.reserve(code.len())?;
        for (index, instruction) in code.iter().enumerate() {
            match (instruction.opcode, instruction.target) {
                (Opcode::LABEL, Target::Block(block)) => self.labels[block] = index as u32,
                (_, Target::Block(_) | Target::Nearby(_)) => branches.push(index)?,
                _ => {}
            }
            let encoded =
                if instruction.opcode == Opcode::LABEL { Some(Encoded::default()) } else { isa.encode(instruction, 0) };
            self.encodings
                .push(encoded.ok_or_else(|| error!(code.arena(), Internal, "cannot encode {instruction:?}"))?)?;
        }
        Ok(branches)
    }

    fn measure(&mut self) -> Result {
        self.offsets.resize(self.encodings.len() + 1, 0)?;
        for (index, encoded) in self.encodings.iter().enumerate() {
            self.offsets[index + 1] = self.offsets[index].saturating_add(encoded.bytes.into());
        }
        Ok(())
    }

    /// The index of the instruction that the one at `index` branches to.
    #[inline]
    pub fn destination(&self, instruction: &Instruction, index: usize) -> Option<usize> {
        match instruction.target {
            Target::Block(block) if instruction.opcode != Opcode::LABEL => Some(self.labels[block] as usize),
            Target::Nearby(steps) => index.checked_add_signed(steps.into()),
            _ => None,
        }
    }

    pub fn distance(&self, instruction: &Instruction, index: usize) -> i64 {
        self.destination(instruction, index)
            .map_or(0, |to| i64::from(self.offsets[to]) - i64::from(self.offsets[index]))
    }
}

fn can_stretch(isa: &dyn Isa, instruction: &Instruction) -> bool {
    let machine = isa.description();
    match instruction.opcode {
        opcode if opcode == machine.jump => machine.far_jump.is_some() && instruction.phase == Phase::Body,
        opcode => Some(opcode) != machine.far_jump && !isa.is_data(instruction),
    }
}

/// Gives the branches at the indices in `distant` their next longer form.
fn stretch(isa: &dyn Isa, code: &mut Vec<'_, Instruction>, distant: &[usize]) -> Result {
    let machine = isa.description();
    let mut distant = distant.iter().peekable();
    let old = code.take();
    code.reserve(old.len() + distant.len())?;
    for (index, &instruction) in old.iter().enumerate() {
        match (distant.next_if(|&&next| next == index), machine.far_jump) {
            (None, _) => code.push(instruction)?,
            (Some(_), Some(opcode)) if instruction.opcode == machine.jump => {
                code.push(Instruction { opcode, ..instruction })?
            }
            (Some(_), _) => {
                code.push(Instruction { marks: Marks::empty(), ..isa.inverse(instruction).to(Target::Nearby(2)) })?;
                let Instruction { target, phase, location, .. } = instruction;
                code.push(Instruction { target, phase, location, ..Instruction::new(machine.jump) })?;
            }
        }
    }
    Ok(())
}
