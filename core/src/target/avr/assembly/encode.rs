//! Encodes a module's [`Listing`]s, and adds the runtime routines and start-up code that they need.

use super::assembler::{Assembler, Piece};
use super::layout::{Home, Settled, settle};
use super::relocation::{self, Slot};
use super::{Item, Label, Listing, Modifier, Target};
use crate::error::Place;
use crate::ir::Module;
use crate::memory::{Arena, Vec};
use crate::object::constants::{R_AVR_16_PM, SHF_ALLOC, SHT_PROGBITS};
use crate::object::{Binding, Definition, Object, Relocation, SectionId, SymbolId, is_in_family};
use crate::target::avr::device::Device;
use crate::target::avr::isa::Instruction;
use crate::target::avr::runtime;
use crate::{Result, error};

/// Linker scripts put these sections first in flash, where `lpm` reaches them.
pub(super) const TABLES: &str = ".progmem.gcc_sw_table.";

pub(super) struct Encoder<'m, 'a> {
    pub assembler: Assembler<'m, 'a>,
    module: &'m Module<'a>,
}

/// The function that is being encoded.
struct Encoding<'e, 'a> {
    settled: &'e Settled<'a>,
    code: SectionId,
    tables: SectionId,
}

impl<'m, 'a> Encoder<'m, 'a> {
    pub fn new(module: &'m Module<'a>, device: &Device) -> Result<Self> {
        let mut assembler = Assembler::new(module.arena(), device, Some(module));
        // The reader may split it by lines, and a macro may span them.
        let mut text = Vec::new(module.arena());
        for piece in &module.assembly {
            text.extend_from_slice(piece.template)?;
            text.push(b'\n')?;
        }
        if let Some(first) = module.assembly.first() {
            assembler.assemble(&text, first.place, false)?;
        }
        Ok(Self { assembler, module })
    }

    /// Returns the form that the function took.
    pub fn add(&mut self, listing: &Listing<'a>) -> Result<(Settled<'a>, Vec<'a, Piece<'a>>)> {
        let (module, function) = (self.module, listing.function);
        let code = self.assembler.emitter.begin_function(module, function)?;
        let start = self.assembler.emitter.object.sections[code].size() as u32;
        // Code generation may have copied an item, and each copy has labels of its own.
        let mut pieces = Vec::new(module.arena());
        for item in listing.items.iter().filter(|_| !listing.inline.is_empty()) {
            if let Item::Inline(index) = *item {
                pieces.push(self.assembler.assemble_piece(code, &listing.inline[index as usize])?)?;
            }
        }
        let settled = settle(listing, &pieces, &self.assembler.device, start)?;
        let mut encoding = Encoding { settled: &settled, code, tables: SectionId::NONE };
        let emitter = &mut self.assembler.emitter;
        emitter.object.sections[code].bytes.reserve(2 * settled.items.len())?;
        if settled.labels.values().iter().any(|&(home, _)| home == Home::Tables) {
            encoding.tables = emitter.section_for(module, function, TABLES, SHT_PROGBITS, SHF_ALLOC)?;
            emitter.object.sections[encoding.tables].align(1);
        }
        let mut waiting = pieces.iter();
        for &item in &settled.items {
            let emitter = &mut self.assembler.emitter;
            let offset = emitter.object.sections[code].size();
            match item {
                Item::Instruction(instruction) => self.plain(code, instruction)?,
                Item::Referring(instruction, target, modifier) => {
                    self.referring(&encoding, instruction, target, modifier)?
                }
                Item::Bind(symbol) => emitter.bind(module, symbol, code, offset)?,
                Item::Position(location) => emitter.mark(function, offset as u32 - start, location)?,
                Item::Inline(_) => self.assembler.place_piece(code, waiting.next().ok_or(crate::Error::Internal)?)?,
                Item::TableWord(label) => {
                    let (symbol, addend) = self.label(&encoding, label)?;
                    let tables = &mut self.assembler.emitter.object.sections[encoding.tables];
                    tables.relocate(R_AVR_16_PM, symbol, addend)?;
                    tables.append(&[0; 2])?;
                }
                _ => {}
            }
        }
        self.assembler.emitter.end_function(function)?;
        Ok((settled, pieces))
    }

    fn label(&self, encoding: &Encoding<'_, 'a>, label: Label) -> Result<(SymbolId, i64)> {
        let (section, offset) = match encoding.settled.labels.get(label) {
            Some(&(Home::Code, offset)) => (encoding.code, offset),
            Some(&(Home::Tables, offset)) => (encoding.tables, offset),
            _ => return Err(error!(self.module.arena(), Internal, "a label that is not in its function")),
        };
        Ok((self.assembler.emitter.object.sections[section].symbol, offset.into()))
    }

    fn append(&mut self, code: SectionId, instruction: Instruction) -> Result {
        let device = &self.assembler.device;
        match instruction.encode() {
            Ok(encoding) if instruction.mnemonic.is_available(device) => {
                self.assembler.emitter.object.sections[code].append(&encoding)
            }
            _ => Err(error!(self.module.arena(), Internal, "`{instruction}` is no instruction of the {}", device.name)),
        }
    }

    fn plain(&mut self, code: SectionId, instruction: Instruction) -> Result {
        let slot = Slot::Operand(instruction.mnemonic.row().format);
        // `rcall .+0` and `rjmp .+0` cross nothing, and are safest where no linker looks at them.
        if slot.is_relative() && instruction.k != 0 {
            let section = &mut self.assembler.emitter.object.sections[code];
            let target = section.size() as i64 + 2 + 2 * i64::from(instruction.k);
            section.relocate(relocation::kind(slot, Modifier::PLAIN).unwrap_or_default(), section.symbol, target)?;
        }
        self.append(code, instruction)
    }

    fn referring(
        &mut self,
        encoding: &Encoding<'_, 'a>,
        instruction: Instruction,
        target: Target,
        modifier: Modifier,
    ) -> Result {
        let arena = self.module.arena();
        let (symbol, base) = match target {
            Target::Symbol(symbol) => (self.assembler.emitter.symbol(self.module, symbol)?, 0),
            Target::Label(label) => self.label(encoding, label)?,
        };
        let (slot, within) = Slot::of(instruction.mnemonic.row().format);
        let Some(kind) = relocation::kind(slot, modifier) else {
            return Err(error!(arena, Internal, "no relocation gives `{instruction}` its operand"));
        };
        let (offset, addend) =
            (self.assembler.emitter.object.sections[encoding.code].size(), base + i64::from(instruction.k));
        self.append(encoding.code, Instruction { k: 0, ..instruction })?;
        let section = &mut self.assembler.emitter.object.sections[encoding.code];
        if slot.is_relative() && symbol == section.symbol {
            let (field, distance) = (&mut section.bytes[offset as usize..], addend - offset as i64 - 2);
            slot.fill(field, distance, !self.assembler.device.has_jmp()).map_err(|_| {
                error!(arena, Limit, "`{}` cannot reach across {distance} bytes", instruction.mnemonic.name())
            })?;
        }
        section.relocations.push(Relocation { offset: offset + u64::from(within), kind, symbol, addend })
    }

    /// Adds the module's variables. Then, if `with_runtime`, it adds the routines that are called
    /// and not defined, and shows `added` the text of each.
    pub fn finish(mut self, with_runtime: bool, mut added: impl FnMut(&[u8]) -> Result) -> Result<Object<'a>> {
        self.assembler.emitter.finish(self.module)?;
        let first_label = self.assembler.labels.len();
        let mut next = SymbolId(0);
        while let Some(symbol) = self.assembler.emitter.object.symbols.get(next).filter(|_| with_runtime) {
            if symbol.binding == Binding::Global && self.assembler.is_undefined(next) {
                let text = routine(symbol.name, &self.assembler.device, self.module.arena())?;
                self.assembler.assemble(&text, Place::default(), false)?;
                added(&text)?;
            }
            next.0 += 1;
        }
        for &label in &self.assembler.labels[first_label..] {
            let symbol = &mut self.assembler.emitter.object.symbols[label];
            if !symbol.is_local() {
                symbol.binding = Binding::Local;
            }
        }
        for name in start_up_needs(&self.assembler.emitter.object, &self.assembler.device) {
            self.assembler.symbol(name.as_bytes())?;
            let mut text = Vec::new(self.module.arena());
            writeln!(text, "\t.globl {name}")?;
            added(&text)?;
        }
        self.assembler.finish()
    }
}

/// The text of the runtime's routine `name`. It is empty if there is no such routine.
pub(crate) fn routine<'a>(name: &[u8], device: &Device, arena: &'a Arena) -> Result<Vec<'a, u8>> {
    let mut text = Vec::new(arena);
    if let Ok(name) = str::from_utf8(name) {
        write!(text, "{}", core::fmt::from_fn(|out| runtime::source(name, device, out).map(drop)))?;
    }
    Ok(text)
}

/// The parts of avr-gcc's start-up code that are linked only when an object names them.
fn start_up_needs(object: &Object<'_>, device: &Device) -> impl Iterator<Item = &'static str> + use<> {
    let has = |family| {
        object.sections.values().iter().any(|section| is_in_family(section.name, family) && section.size() != 0)
    };
    let has_common =
        object.symbols.values().iter().any(|symbol| matches!(symbol.definition, Definition::Common { .. }));
    let needs = [
        ("__do_copy_data", has(".data") || has(".rodata") && device.mapped_flash().is_none()),
        ("__do_clear_bss", has(".bss") || has_common),
        ("__do_global_ctors", has(".ctors")),
        ("__do_global_dtors", has(".dtors")),
    ];
    needs.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name))
}
