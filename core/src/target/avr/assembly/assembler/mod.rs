//! An assembler for GNU syntax: for inline and module assembly, the runtime, and `.S` files.
//!
//! An AVR instruction's size follows from its name, so one pass gives every label its place. An
//! operand that is not yet a number leaves a [`Fixup`], which [`Assembler::finish`] turns into
//! bytes or a relocation. Every branch keeps its relocation, so that a linker may shorten the code
//! that it crosses.

mod cursor;
mod directive;
mod expression;
mod instruction;
mod source;

use core::ops::Range;

pub(crate) use cursor::Cursor;
pub(super) use expression::FUNCTIONS;

use super::relocation::{self, Slot};
use super::{Inline, Modifier, Part, Unit};
use crate::error::{Lossy, Place};
use crate::ir::{Linkage, Module, SymbolKind};
use crate::memory::{Arena, Map, Table, Vec};
use crate::object::constants::*;
use crate::object::{
    Binding, Conventions, Definition, Differences, Emitter, Machine, Object, Relocation, Section, SectionId, Symbol,
    SymbolId,
};
use crate::target::avr::device::Device;
use crate::target::avr::isa::format::Format;
use crate::target::avr::isa::{EIND, RAMPZ, SPH, SPL, SREG};
use crate::{Result, error};

use expression::{Expression, Node, NodeId};
use source::Macro;

/// More than any part's address spaces hold.
const MOST_SECTION_BYTES: u64 = 1 << 23;

/// The names that compilers define at the top of every file.
pub(super) const PREDEFINED: [(&str, i32); 11] = [
    ("__tmp_reg__", 0),
    ("__zero_reg__", 1),
    ("__SREG__", SREG),
    ("__SP_H__", SPH),
    ("__SP_L__", SPL),
    ("__EIND__", EIND),
    ("__RAMPZ__", RAMPZ),
    ("__RAMPY__", 0x3a),
    ("__RAMPX__", 0x39),
    ("__RAMPD__", 0x38),
    ("__CCP__", 0x34),
];

pub(crate) fn conventions(device: &Device) -> Conventions {
    let flags = u32::from(device.architecture.number()) | EF_AVR_LINKRELAX_PREPARED;
    Conventions {
        machine: Machine { number: EM_AVR, is_64_bit: false, flags },
        pointer_bytes: 2,
        code_align_log2: 1,
        absolute: &[(1, R_AVR_8_LO8), (2, R_AVR_16), (4, R_AVR_32)],
        differences: Differences::FromHere(&[]),
        word_address: Some(R_AVR_16_PM),
        relaxes: true,
    }
}

#[derive(Clone, Copy)]
enum Use {
    Fill(Slot),
    Size(SymbolId),
}

#[derive(Clone, Copy)]
struct Fixup {
    section: SectionId,
    offset: u64,
    purpose: Use,
    value: Expression,
    place: Place,
}

/// A piece of inline assembly that has been assembled, and waits for its place in its function.
pub(super) struct Piece<'a> {
    pub bytes: Vec<'a, u8>,
    /// It must start at a multiple of `1 << align_log2`.
    pub align_log2: u8,
    fixups: Range<usize>,
    labels: Range<usize>,
}

pub(crate) struct Assembler<'m, 'a> {
    pub(super) emitter: Emitter<'a>,
    pub(super) device: Device,
    /// Names that the module has stand for its symbols.
    module: Option<&'m Module<'a>>,
    names: Map<'a, &'a [u8], SymbolId>,
    /// The symbols whose binding a directive has set.
    bound: Map<'a, SymbolId, ()>,
    equates: Map<'a, SymbolId, Expression>,
    /// The keys of `equates`, in order, and where each was first set.
    equated: Vec<'a, (SymbolId, Place)>,
    /// For each number, the labels that `1b` and `1f` stand for.
    numbered: Map<'a, i64, [SymbolId; 2]>,
    /// Every label, in the order of definition.
    pub(super) labels: Vec<'a, SymbolId>,
    nodes: Table<'a, NodeId, Node>,
    fixups: Vec<'a, Fixup>,
    macros: Map<'a, &'a [u8], Macro<'a>>,
    invocations: u32,
    expanded_bytes: u64,
    /// [`SectionId::NONE`] stands for `.text` until that is needed.
    section: SectionId,
    previous: SectionId,
    pushed: Vec<'a, (SectionId, SectionId)>,
    is_inline: bool,
    place: Place,
}

impl<'m, 'a> Assembler<'m, 'a> {
    pub(crate) fn new(arena: &'a Arena, device: &Device, module: Option<&'m Module<'a>>) -> Self {
        Self {
            emitter: Emitter::new(arena, conventions(device)),
            device: *device,
            module,
            names: Map::new(arena),
            bound: Map::new(arena),
            equates: Map::new(arena),
            equated: Vec::new(arena),
            numbered: Map::new(arena),
            labels: Vec::new(arena),
            nodes: Table::new(arena),
            fixups: Vec::new(arena),
            macros: Map::new(arena),
            invocations: 0,
            expanded_bytes: 0,
            section: SectionId::NONE,
            previous: SectionId::NONE,
            pushed: Vec::new(arena),
            is_inline: false,
            place: Place::default(),
        }
    }

    pub(super) fn arena(&self) -> &'a Arena {
        self.nodes.arena()
    }

    pub(super) fn switch_to(&mut self, section: SectionId) {
        (self.previous, self.section) = (self.section, section);
    }

    fn current(&mut self) -> Result<&mut Section<'a>> {
        if self.section == SectionId::NONE {
            self.section = self.section(&mut Cursor::new(self.arena(), b".text"))?;
        }
        Ok(&mut self.emitter.object.sections[self.section])
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        let section = self.current()?;
        if section.kind == SHT_NOBITS && bytes.iter().any(|&byte| byte != 0) {
            return Err(self.holds_no_bytes(self.section));
        }
        section.append(bytes)
    }

    fn holds_no_bytes(&self, section: SectionId) -> crate::Error {
        error!(self.arena(), Invalid, "{} can hold only zeros", Lossy(self.emitter.object.sections[section].name))
    }

    fn predefined(&self, name: &[u8]) -> Option<i64> {
        let (_, value) = PREDEFINED.iter().find(|(known, _)| known.as_bytes() == name)?;
        self.names.get(name).is_none().then_some((*value).into())
    }

    /// The module's symbol that goes by `name` in text.
    fn in_module(&self, name: &[u8]) -> Option<(&'m Module<'a>, crate::ir::Symbol)> {
        let module = self.module?;
        let is_private = |&symbol: &crate::ir::Symbol| {
            module[symbol].linkage == Linkage::Private || matches!(module[symbol].kind, SymbolKind::Label { .. })
        };
        let private = || module.find(name.strip_prefix(b".L")?).filter(is_private);
        Some((module, module.find(name).or_else(private)?))
    }

    pub(super) fn symbol(&mut self, name: &[u8]) -> Result<SymbolId> {
        if let Some(&symbol) = self.names.get(name) {
            return Ok(symbol);
        }
        let name = self.arena().keep(name)?;
        let symbol = match self.in_module(name) {
            Some((module, symbol)) => self.emitter.symbol(module, symbol)?,
            None => {
                let binding = if name.starts_with(b".L") { Binding::Temporary } else { Binding::Global };
                self.emitter.object.symbols.push(Symbol::new(name, binding, Definition::Undefined))?
            }
        };
        self.names.insert(name, symbol)?;
        Ok(symbol)
    }

    fn is_defined(&self, name: &[u8]) -> bool {
        self.names.get(name).is_some_and(|&symbol| !self.is_undefined(symbol)) || self.predefined(name).is_some()
    }

    pub(super) fn is_undefined(&self, symbol: SymbolId) -> bool {
        self.emitter.object.symbols[symbol].definition == Definition::Undefined && self.equates.get(&symbol).is_none()
    }

    /// What assembly defines is its own, unless a directive exports it.
    fn claim(&mut self, symbol: SymbolId, binding: Binding) {
        let claimed = &mut self.emitter.object.symbols[symbol];
        if self.bound.get(&symbol).is_none() && claimed.binding != Binding::Temporary {
            claimed.binding = binding;
        }
    }

    fn already_defined(&self, name: &[u8]) -> crate::Error {
        error!(self.arena(), Invalid, "{} is already defined", Lossy(name))
    }

    fn equate(&mut self, name: &[u8], value: Expression) -> Result {
        let symbol = self.symbol(name)?;
        if self.emitter.object.symbols[symbol].definition != Definition::Undefined || name == b"." {
            return Err(self.already_defined(name));
        }
        if self.equates.insert(symbol, value)?.is_none() {
            self.equated.push((symbol, self.place))?;
        }
        Ok(())
    }

    pub(super) fn define_label(&mut self, name: &[u8]) -> Result {
        let symbol = self.symbol(name)?;
        if !self.is_undefined(symbol) {
            return Err(self.already_defined(name));
        }
        self.claim(symbol, Binding::Local);
        self.place_label(symbol)
    }

    fn place_label(&mut self, symbol: SymbolId) -> Result {
        let offset = self.current()?.size();
        self.emitter.object.symbols[symbol].definition = Definition::In(self.section, offset);
        self.labels.push(symbol)
    }

    fn unnamed_label(&mut self) -> Result<SymbolId> {
        self.emitter.object.symbols.push(Symbol::new(b"", Binding::Temporary, Definition::Undefined))
    }

    /// The value of `.`.
    fn here(&mut self) -> Result<SymbolId> {
        let label = self.unnamed_label()?;
        self.place_label(label).map(|()| label)
    }

    fn numbered_label(&mut self, number: i64, is_ahead: bool) -> Result<SymbolId> {
        let [behind, mut ahead] = self.numbered.get(&number).copied().unwrap_or([SymbolId::NONE; 2]);
        if !is_ahead {
            return behind.some().ok_or_else(|| error!(self.arena(), Invalid, "there is no label {number} before it"));
        }
        if ahead == SymbolId::NONE {
            ahead = self.unnamed_label()?;
            self.numbered.insert(number, [behind, ahead])?;
        }
        Ok(ahead)
    }

    fn define_numbered_label(&mut self, number: i64) -> Result {
        let label = self.numbered_label(number, true)?;
        self.numbered.insert(number, [label, SymbolId::NONE])?;
        self.place_label(label)
    }

    /// Uses `value` now if it is a number, and otherwise when every symbol is known.
    fn defer(&mut self, offset: u64, purpose: Use, value: Expression) -> Result {
        let fixup = Fixup { section: self.section, offset, purpose, value, place: self.place };
        match (value, purpose) {
            (Expression::Constant(_), Use::Fill(slot)) if !slot.is_relative() => self.resolve(fixup),
            _ => self.fixups.push(fixup),
        }
    }

    fn resolve(&mut self, Fixup { section, offset, purpose, value, .. }: Fixup) -> Result {
        let (arena, had_fixed_distances) = (self.arena(), self.emitter.has_fixed_distances);
        let value = self.evaluate(value)?;
        let slot = match purpose {
            Use::Fill(slot) => slot,
            Use::Size(symbol) => {
                // Linkers keep sizes right as they shorten code.
                self.emitter.has_fixed_distances = had_fixed_distances;
                let size = value.constant().ok_or_else(|| error!(arena, Invalid, "a .size is not a constant"))?;
                self.emitter.object.symbols[symbol].size = size.max(0) as u64;
                return Ok(());
            }
        };
        if self.emitter.object.sections[section].kind == SHT_NOBITS && value.constant() != Some(0) {
            return Err(self.holds_no_bytes(section));
        }
        let Object { sections, symbols, .. } = &mut self.emitter.object;
        let known = match symbols.get(value.symbol) {
            None => value.constant().filter(|_| !slot.is_relative()),
            Some(Symbol { binding: Binding::Temporary, definition: Definition::Undefined, name, .. }) => {
                let name = Lossy(if name.is_empty() { b"that a reference such as 1f names" } else { name });
                return Err(error!(arena, Invalid, "the label {name} is never defined"));
            }
            Some(&Symbol { definition: Definition::In(home, at), binding, .. })
                if home == section && binding != Binding::Weak && slot.is_relative() =>
            {
                Some((at.wrapping_sub(offset + 2) as i64).wrapping_add(value.addend))
            }
            Some(_) => None,
        };
        if let Some(number) = known {
            let field = &mut sections[section].bytes[offset as usize..][..slot.bytes()];
            let what = if slot.is_relative() { "a branch's distance of" } else { "the value" };
            slot.fill(field, number, !self.device.has_jmp())
                .map_err(|why| error!(arena, Invalid, "{what} {number} {why}"))?;
        }
        if known.is_none() || slot.is_relative() {
            // `jmp gs(f)` is what `%0` gives for a function, and means `jmp f`.
            let is_jump = slot.is_relative() || slot == Slot::Operand(Format::Absolute);
            let is_stub = value.modifier == Modifier::new(Part::Whole, Unit::Stub);
            let kind = relocation::kind(slot, if is_jump && is_stub { Modifier::PLAIN } else { value.modifier })
                .ok_or_else(|| error!(arena, Invalid, "no relocation can put this address here"))?;
            sections[section].relocations.push(Relocation {
                offset,
                kind,
                symbol: value.symbol,
                addend: value.addend,
            })?;
        }
        Ok(())
    }

    /// Assembles `inline` as if at the start of `section`, and takes the result out again.
    pub(super) fn assemble_piece(&mut self, section: SectionId, inline: &Inline<'a>) -> Result<Piece<'a>> {
        let code = &mut self.emitter.object.sections[section];
        let before = (code.bytes.take(), core::mem::take(&mut code.zeros), core::mem::take(&mut code.align_log2));
        let (fixups, labels) = (self.fixups.len(), self.labels.len());
        (self.section, self.is_inline) = (section, true);
        self.assemble(&inline.text, inline.place, false)?;
        self.is_inline = false;
        let code = &mut self.emitter.object.sections[section];
        code.store_zeros()?;
        let (bytes, align_log2) = (code.bytes.take(), code.align_log2);
        (code.bytes, code.zeros, code.align_log2) = (before.0, before.1, before.2.max(align_log2));
        if bytes.len() % 2 != 0 {
            let error = error!(self.arena(), Invalid, "the inline assembly has an odd number of bytes");
            return Err(self.arena().locate(error, inline.place));
        }
        Ok(Piece { bytes, align_log2, fixups: fixups..self.fixups.len(), labels: labels..self.labels.len() })
    }

    /// Appends `piece` to the section that it was assembled for.
    pub(super) fn place_piece(&mut self, section: SectionId, piece: &Piece<'a>) -> Result {
        let Object { sections, symbols, .. } = &mut self.emitter.object;
        sections[section].align(piece.align_log2);
        let start = sections[section].size();
        for fixup in self.fixups[piece.fixups.clone()].iter_mut().filter(|fixup| fixup.section == section) {
            fixup.offset += start;
        }
        for &label in &self.labels[piece.labels.clone()] {
            if let Definition::In(home, offset) = &mut symbols[label].definition
                && *home == section
            {
                *offset += start;
            }
        }
        sections[section].append(&piece.bytes)
    }

    fn settle_equate(&mut self, symbol: SymbolId) -> Result {
        let Some(&meaning) = self.equates.get(&symbol) else { return Ok(()) };
        let value = self.evaluate(meaning)?;
        let target = self.emitter.object.symbols.get(value.symbol).copied();
        let definition = match target.map(|target| target.definition) {
            None => Definition::Absolute(value.addend as u64),
            Some(Definition::In(section, offset)) if value.modifier == Modifier::PLAIN => {
                Definition::In(section, offset.wrapping_add_signed(value.addend))
            }
            Some(_) => Definition::Undefined,
        };
        let name = self.emitter.object.symbols[symbol].name;
        if definition == Definition::Undefined && (self.bound.get(&symbol).is_some() || self.in_module(name).is_some())
        {
            return Err(error!(self.arena(), Invalid, "{} is set to something not defined in this file", Lossy(name)));
        }
        self.claim(symbol, Binding::Temporary);
        self.emitter.object.symbols[symbol].definition = definition;
        Ok(())
    }

    /// Resolves what was left for later.
    pub(crate) fn finish(mut self) -> Result<Object<'a>> {
        let arena = self.arena();
        for fixup in self.fixups.take() {
            self.resolve(fixup).map_err(|error| arena.locate(error, fixup.place))?;
        }
        for (symbol, place) in self.equated.take() {
            self.settle_equate(symbol).map_err(|error| arena.locate(error, place))?;
        }
        let mut object = self.emitter.object;
        for section in object.sections.values_mut() {
            section.relocations.sort_unstable_by_key(|relocation| relocation.offset);
        }
        if self.emitter.has_fixed_distances {
            object.machine.flags &= !EF_AVR_LINKRELAX_PREPARED;
        }
        Ok(object)
    }
}
