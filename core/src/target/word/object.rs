//! Puts a function's code, relocations and unwind table into an object.
//!
//! Where the linker may shorten code, no distance across an instruction that it may shorten is
//! known yet. Branches and unwind tables then name labels in relocations.

use super::relax::Placed;
use super::unwind::{DATA_ALIGNMENT, Directive, unwind_number};
use super::{Description, Isa, Opcode, Part, Target, Unit};
use crate::ir::{Attributes, Module};
use crate::memory::{Table, Vec};
use crate::object::constants::{SHF_ALLOC, SHT_PROGBITS};
use crate::object::{Binding, Definition, Differences, Emitter, Relocation, Section, SectionId, Symbol, SymbolId};
use crate::{Result, key};

key!(Position);

const ADVANCE: u8 = 0x40;
const ADVANCE_WORD: u8 = 0x04;

struct Writer<'w, 'a> {
    machine: &'w Description,
    emitter: &'w mut Emitter<'a>,
    placed: &'w Placed<'a>,
    section: SectionId,
    start: u64,
    /// How many instructions before each one the linker may shorten. Empty if there are none.
    shortened: Vec<'a, u32>,
    labels: Table<'a, Position, SymbolId>,
}

pub fn write<'a>(
    isa: &dyn Isa,
    emitter: &mut Emitter<'a>,
    module: &Module<'a>,
    unit: &Unit<'a>,
    placed: &Placed<'a>,
) -> Result {
    let (arena, machine) = (module.arena(), isa.description());
    let section = emitter.begin_function(module, unit.symbol)?;
    let start = emitter.object.sections[section].size();
    let mut writer =
        Writer { machine, emitter, placed, section, start, shortened: Vec::new(arena), labels: Table::new(arena) };
    if machine.conventions.relaxes {
        writer.shortened.resize(unit.code.len() + 1, 0)?;
        for (index, instruction) in unit.code.iter().enumerate() {
            let named = matches!(instruction.target, Target::Symbol(..)) && instruction.opcode != Opcode::LABEL;
            writer.shortened[index + 1] =
                writer.shortened[index] + u32::from(named && isa.relaxation(instruction).is_some());
        }
    }
    writer.code(isa, module, unit)?;
    if module[unit.symbol].attributes().contains(Attributes::UNWIND_TABLE) {
        writer.unwind_table(unit)?;
    }
    emitter.end_function(unit.symbol)
}

impl<'a> Writer<'_, 'a> {
    fn offset(&self, index: usize) -> u64 {
        self.start + u64::from(self.placed.offsets[index])
    }

    fn define(&mut self, name: &'static [u8], index: usize) -> Result<SymbolId> {
        let definition = Definition::In(self.section, self.offset(index));
        self.emitter.object.symbols.push(Symbol::new(name, Binding::Local, definition))
    }

    /// A symbol at an instruction.
    fn label(&mut self, index: usize) -> Result<SymbolId> {
        let position = Position(index as u32);
        self.labels.grow_to(self.placed.offsets.len(), SymbolId::NONE)?;
        if self.labels[position] == SymbolId::NONE {
            self.labels[position] = self.define(b".L", index)?;
        }
        Ok(self.labels[position])
    }

    fn is_fixed(&self, from: usize, to: usize) -> bool {
        self.shortened.get(from) == self.shortened.get(to)
    }

    fn relocate(&mut self, index: usize, kind: u32, symbol: SymbolId, addend: i64) -> Result {
        let offset = self.offset(index);
        self.emitter.object.sections[self.section].relocations.push(Relocation { offset, kind, symbol, addend })
    }

    fn code(&mut self, isa: &dyn Isa, module: &Module<'a>, unit: &Unit<'a>) -> Result {
        let length = self.placed.offsets[unit.code.len()] as usize;
        // The room at the end lets every instruction be copied as a whole word.
        let mut bytes = Vec::filled(module.arena(), length + size_of::<u64>(), 0u8)?;
        let mut in_data = false;
        for (index, (instruction, encoded)) in unit.code.iter().zip(&self.placed.encodings).enumerate() {
            let offset = self.placed.offsets[index];
            bytes[offset as usize..][..size_of::<u64>()].copy_from_slice(&encoded.bits.to_le_bytes());
            self.emitter.mark(unit.symbol, offset, instruction.location)?;
            if in_data != (matches!(instruction.target, Target::Block(_)) && isa.is_data(instruction)) {
                in_data = !in_data;
                self.define(if in_data { b"$d" } else { b"$x" }, index)?;
            }
            if let Target::Symbol(symbol, part) = instruction.target {
                if instruction.opcode == Opcode::LABEL {
                    self.emitter.bind(module, symbol, self.section, self.offset(index))?;
                    continue;
                }
                let (symbol, addend) = match part {
                    Part::RelativeLow => (self.label(index - 1)?, 0),
                    _ => (self.emitter.symbol(module, symbol)?, instruction.immediate.into()),
                };
                self.relocate(index, isa.relocation(instruction, encoded.bytes), symbol, addend)?;
                if let Some(kind) = isa.relaxation(instruction) {
                    self.relocate(index, kind, SymbolId::NONE, 0)?;
                }
            } else if let Some(to) = self.placed.destination(instruction, index).filter(|&to| !self.is_fixed(index, to))
            {
                let label = self.label(to)?;
                self.relocate(index, isa.relocation(instruction, encoded.bytes), label, 0)?;
            }
        }
        if self.machine.marks_code {
            self.define(b"$x", 0)?;
        }
        self.emitter.object.sections[self.section].append(&bytes[..length])
    }

    /// Appends a word that holds the distance between two instructions.
    fn distance(&mut self, table: SectionId, from: usize, to: usize) -> Result {
        let mut known = self.placed.offsets[to] - self.placed.offsets[from];
        if let Differences::Paired(sizes) = self.machine.conventions.differences
            && let Some(&(_, (add, subtract))) = sizes.iter().find(|&&(bytes, _)| bytes == 4)
            && !self.is_fixed(from, to)
        {
            let (from, to) = (self.label(from)?, self.label(to)?);
            self.emitter.object.sections[table].relocate(add, to, 0)?;
            self.emitter.object.sections[table].relocate(subtract, from, 0)?;
            known = 0;
        }
        self.emitter.object.sections[table].append(&known.to_le_bytes())
    }

    fn unwind_table(&mut self, unit: &Unit<'a>) -> Result {
        let machine = self.machine;
        let table = self.emitter.shared_section(b".eh_frame", SymbolId::NONE, SHT_PROGBITS, SHF_ALLOC)?;
        if self.emitter.object.sections[table].bytes.is_empty() {
            common_entry(machine, &mut self.emitter.object.sections[table])?;
        }
        let (function, addend) = match self.start {
            start if start == 0 || !machine.conventions.relaxes => {
                (self.emitter.object.sections[self.section].symbol, start)
            }
            _ => (self.label(0)?, 0),
        };
        let section = &mut self.emitter.object.sections[table];
        let entry = section.bytes.len();
        section.append(&[0; 4])?;
        section.append(&(entry as u32 + 4).to_le_bytes())?;
        section.relocate(machine.relative, function, addend as i64)?;
        section.append(&[0; 4])?;
        self.distance(table, 0, unit.code.len())?;
        // The length of the augmentation data.
        self.emitter.object.sections[table].append(&[0])?;

        let mut described = 0;
        for (index, old, new) in unit.rule_changes(machine) {
            match self.placed.offsets[index] - self.placed.offsets[described] {
                short @ ..64 if self.is_fixed(described, index) => {
                    self.emitter.object.sections[table].append(&[ADVANCE | short as u8])?
                }
                _ => {
                    self.emitter.object.sections[table].append(&[ADVANCE_WORD])?;
                    self.distance(table, described, index)?;
                }
            }
            described = index;
            old.changes(new, machine)
                .try_for_each(|change| self.emitter.object.sections[table].append(&change.encode()))?;
        }
        close_entry(&mut self.emitter.object.sections[table], entry)
    }
}

/// The one common information entry, which describes a function as it is entered.
fn common_entry(machine: &Description, section: &mut Section<'_>) -> Result {
    const VERSION: u8 = 1;
    const RELATIVE_WORD: u8 = 0x1b;
    let data_alignment = (DATA_ALIGNMENT as u8).wrapping_neg() & 0x7f;
    section.align_log2 = 2;
    section.append(&[0; 8])?;
    section.append(&[VERSION, b'z', b'R', 0, 1, data_alignment, machine.link.0, 1, RELATIVE_WORD])?;
    section.append(&Directive::Base { register: unwind_number(machine, machine.stack), depth: 0 }.encode())?;
    close_entry(section, 0)
}

/// Pads the entry that starts at `entry`, and fills in its length.
fn close_entry(section: &mut Section<'_>, entry: usize) -> Result {
    section.bytes.resize(section.bytes.len().next_multiple_of(4), 0)?;
    let length = (section.bytes.len() - entry - 4) as u32;
    section.bytes[entry..entry + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}
