//! Parses the bitcode of LLVM 19 to 22.
//!
//! Indexing reads only the records that name globals, and notes where each block lies. The tables
//! of types, attributes and constants are read when the first global is wanted, and a body only if
//! it is. What cannot be compiled is an error only where it is used.

mod attributes;
mod constants;
mod container;
mod globals;
mod instructions;
mod metadata;
mod stream;
mod types;

use self::attributes::AttributeLists;
pub(super) use self::container::find;
pub use self::container::is_bitcode;
use self::globals::Declaration;
use self::metadata::Nodes;
use self::stream::{Entry, Extent, Shared, malformed, text};
use self::types::Types;
use super::body::Callee;
use super::operand::Operand;
use super::unit::{Global, Scope, Unit};
use crate::memory::{Table, Vec};
use crate::{Arena, Result, error};

/// The kinds of block.
mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const TYPES: u64 = 17;
    pub const STRINGS: u64 = 23;
}

/// The records of a module.
mod code {
    pub const VERSION: u64 = 1;
    pub const TRIPLE: u64 = 2;
    pub const DATA_LAYOUT: u64 = 3;
    pub const ASSEMBLY: u64 = 4;
    pub const SECTION: u64 = 5;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const COMDAT: u64 = 12;
    pub const ALIAS: u64 = 14;
    pub const IFUNC: u64 = 15;
    pub const SOURCE_NAME: u64 = 16;
}

pub(super) struct Bitcode<'a> {
    arena: &'a Arena,
    shared: Shared<'a>,
    strings: &'a [u8],
    sections: Vec<'a, &'a [u8]>,
    /// Each with whether any copy of it will do.
    comdats: Vec<'a, (&'a [u8], bool)>,
    declarations: Table<'a, Global, Declaration<'a>>,
    /// The module's blocks, until [`Self::load`] has read them.
    unread: Vec<'a, Extent<'a>>,
    types: Types<'a>,
    attributes: AttributeLists<'a>,
    nodes: Nodes<'a>,
    /// Globals and constants, and then the values of the function being read.
    values: Vec<'a, Operand>,
    /// The values that are inline assembly, in order.
    assemblies: Vec<'a, (usize, Callee<'a>)>,
}

impl<'a> Bitcode<'a> {
    /// `bytes` are what [`find`] gave.
    pub fn index(unit: &mut Unit<'a>, bytes: &'a [u8]) -> Result<Self> {
        let arena = unit.arena;
        let mut bitcode = Self {
            arena,
            shared: Shared::new(arena),
            strings: &[],
            sections: Vec::new(arena),
            comdats: Vec::new(arena),
            declarations: Table::new(arena),
            unread: Vec::new(arena),
            types: Types::new(arena),
            attributes: AttributeLists::new(arena),
            nodes: Nodes::new(arena),
            values: Vec::new(arena),
            assemblies: Vec::new(arena),
        };
        let module = bitcode.find_module(bytes);
        module.and_then(|module| bitcode.index_module(unit, module)).map_err(|error| unit.locate(error, 0))?;
        Ok(bitcode)
    }

    /// The module's block. The table of its names, which follows it, goes into `self`.
    fn find_module(&mut self, bytes: &'a [u8]) -> Result<Extent<'a>> {
        let (mut file, mut module) = (self.shared.outermost(bytes)?, None);
        while let Some(Entry::Block(extent)) = file.next()? {
            match (extent.id, module) {
                (block::MODULE, None) => module = Some(extent),
                (block::MODULE, Some(_)) => {
                    return Err(error!(self.arena, Unsupported, "several modules in one bitcode file"));
                }
                (block::STRINGS, Some(module)) => {
                    let mut table = self.shared.enter(extent)?;
                    table.next_record()?;
                    self.strings = table.blob;
                    return Ok(module);
                }
                _ => {}
            }
        }
        Err(malformed(self.arena, "it lacks a module or a string table"))
    }

    fn index_module(&mut self, unit: &mut Unit<'a>, extent: Extent<'a>) -> Result {
        let (mut module, mut next_body) = (self.shared.enter(extent)?, 0);
        while let Some(entry) = module.next()? {
            let mut record = module.record();
            match entry {
                Entry::Block(extent @ Extent { id: block::INFO, .. }) => self.shared.read(extent)?,
                Entry::Block(extent @ Extent { id: block::FUNCTION, .. }) => {
                    let owner =
                        (next_body..unit.globals.len() as u32).find(|&index| unit.globals[Global(index)].has_body());
                    let owner = owner.ok_or_else(|| malformed(self.arena, "a body has no function"))?;
                    (self.declarations[Global(owner)].body, next_body) = (Some(extent), owner + 1);
                }
                Entry::Block(extent) => self.unread.push(extent)?,
                Entry::Record(code::VERSION) if record.rest != [2] => return Err(too_old_or_new(self.arena)),
                Entry::Record(code::TRIPLE) => unit.triple = text(self.arena, record.rest)?,
                Entry::Record(code::DATA_LAYOUT) => unit.data_layout = text(self.arena, record.rest)?,
                Entry::Record(code::SOURCE_NAME) => unit.source_name = text(self.arena, record.rest)?,
                Entry::Record(code::SECTION) => self.sections.push(text(self.arena, record.rest)?)?,
                Entry::Record(code::ASSEMBLY) => {
                    unit.assembly.0.extend(record.rest.iter().map(|&letter| letter as u8))?;
                    unit.end_assembly_line()?;
                }
                Entry::Record(code::COMDAT) => {
                    let [offset, length, selection] = record.numbers()?;
                    self.comdats.push((self.string(offset, length)?, selection == 1))?;
                }
                Entry::Record(code @ (code::VARIABLE | code::FUNCTION | code::ALIAS)) => {
                    self.index_global(unit, code, record)?
                }
                Entry::Record(code::IFUNC) => return Err(error!(self.arena, Unsupported, "an ifunc")),
                Entry::Record(_) => {}
            }
        }
        Ok(())
    }

    fn string(&self, offset: u64, length: u64) -> Result<&'a [u8]> {
        let slice = || self.strings.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?);
        slice().ok_or_else(|| malformed(self.arena, "a name lies outside the string table"))
    }

    /// Reads the module's tables, unless that has been done. The module must have its layout.
    pub fn load(&mut self, scope: &mut Scope<'_, 'a>) -> Result {
        let unread = self.unread.take();
        let blocks = |id| unread.iter().copied().filter(move |extent| extent.id == id);
        if unread.is_empty() {
            return Ok(());
        }
        blocks(block::TYPES)
            .try_for_each(|extent| self.types.read(&mut scope.module.shapes, self.shared.enter(extent)?))?;
        for extent in blocks(block::ATTRIBUTE_GROUPS) {
            self.attributes.read_groups(&self.types, self.shared.enter(extent)?)?;
        }
        blocks(block::ATTRIBUTE_LISTS).try_for_each(|extent| self.attributes.read_lists(self.shared.enter(extent)?))?;
        self.number_globals(scope)?;
        blocks(block::CONSTANTS).try_for_each(|extent| self.read_constants(scope, extent))?;
        blocks(block::METADATA).try_for_each(|extent| self.read_metadata(scope.unit, extent))
    }
}

fn too_old_or_new(arena: &Arena) -> crate::Error {
    error!(arena, Unsupported, "this version of bitcode; that of LLVM 19 to 22 is read")
}
