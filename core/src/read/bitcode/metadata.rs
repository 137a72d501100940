//! The metadata that matters: module flags, branch weights and source lines.

use super::Bitcode;
use super::stream::{Bits, Extent, Record, malformed};
use crate::ir::Location;
use crate::memory::Vec;
use crate::read::body::{Body, Note};
use crate::read::operand::{Span, Term};
use crate::read::unit::{Scope, Unit};
use crate::{Arena, Result};

mod code {
    pub const VALUE: u64 = 2;
    pub const TUPLE: u64 = 3;
    pub const NAME: u64 = 4;
    pub const DISTINCT_TUPLE: u64 = 5;
    pub const KIND: u64 = 6;
    pub const NAMED: u64 = 10;
    pub const FILE: u64 = 16;
    pub const SUBPROGRAM: u64 = 21;
    pub const BLOCK: u64 = 22;
    pub const BLOCK_FILE: u64 = 23;
    pub const STRINGS: u64 = 35;
    pub const GLOBAL_ATTACHMENT: u64 = 36;
    pub const INDEX_OFFSET: u64 = 38;
    pub const INDEX: u64 = 39;
}

/// The kinds of attachment whose numbers are fixed.
const PROFILE: u64 = 2;
const INVARIANT_LOAD: u64 = 6;
/// Module flags and the weights of a two-way branch are no longer than this.
const MOST_MEMBERS: usize = 4;

/// Nodes name each other by their number plus one, and by 0 name none.
#[derive(Clone, Copy)]
enum Node<'a> {
    Other,
    String(&'a [u8]),
    Value(u32),
    Tuple([u32; MOST_MEMBERS]),
    File { name: u32, directory: u32 },
    Scope { file: u32 },
}

pub(super) struct Nodes<'a>(Vec<'a, Node<'a>>);

impl<'a> Nodes<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self(Vec::new(arena))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    fn get(&self, name: u32) -> Node<'a> {
        self.0.get(name.wrapping_sub(1) as usize).copied().unwrap_or(Node::Other)
    }

    fn string(&self, name: u32) -> &'a [u8] {
        if let Node::String(text) = self.get(name) { text } else { b"" }
    }

    /// A blob that holds the lengths of strings, and from some offset their bytes.
    fn read_strings(&mut self, mut record: Record<'_>, blob: &'a [u8]) -> Result {
        let ([count, offset], arena) = (record.numbers()?, self.0.arena());
        let broken = || malformed(arena, "a string of metadata lies outside its table");
        let (lengths, bytes) =
            usize::try_from(offset).ok().and_then(|offset| blob.split_at_checked(offset)).ok_or_else(broken)?;
        let (mut lengths, mut span) = (Bits::new(arena, lengths), Span::new(0, 0));
        for _ in 0..count {
            span = Span { start: span.end, end: span.end.saturating_add(lengths.variable(6)? as u32) };
            self.0.push(Node::String(bytes.get(span.range()).ok_or_else(broken)?))?;
        }
        Ok(())
    }
}

impl<'a> Bitcode<'a> {
    pub(super) fn read_metadata(&mut self, unit: &mut Unit<'a>, extent: Extent<'a>) -> Result {
        let (mut block, mut names_flags) = (self.shared.enter(extent)?, false);
        while let Some(code) = block.next_record()? {
            let record = block.record();
            let field = |position: usize| record.rest.get(position).map_or(0, |&number| number as u32);
            match code {
                code::KIND | code::GLOBAL_ATTACHMENT | code::INDEX_OFFSET | code::INDEX => {}
                code::STRINGS => self.nodes.read_strings(record, block.blob)?,
                code::NAME => names_flags = record.rest.iter().copied().eq(b"llvm.module.flags".map(u64::from)),
                code::NAMED => {
                    for &number in record.rest.iter().filter(|_| names_flags) {
                        if let Node::Tuple([_, name, value, _]) = self.nodes.get((number as u32).wrapping_add(1)) {
                            unit.flags.set(
                                self.nodes.string(name),
                                self.number(value).unwrap_or(0),
                                self.nodes.string(value),
                            );
                        }
                    }
                }
                _ => self.nodes.0.push(match code {
                    code::VALUE => Node::Value(field(1)),
                    code::TUPLE | code::DISTINCT_TUPLE => Node::Tuple(core::array::from_fn(field)),
                    code::FILE => Node::File { name: field(1), directory: field(2) },
                    code::SUBPROGRAM => Node::Scope { file: field(4) },
                    code::BLOCK | code::BLOCK_FILE => Node::Scope { file: field(2) },
                    _ => Node::Other,
                })?,
            }
        }
        Ok(())
    }

    fn number(&self, name: u32) -> Option<u64> {
        let Node::Value(value) = self.nodes.get(name) else { return None };
        match self.values.get(value as usize)?.term {
            Term::Bits(bits) => Some(bits),
            Term::Zero => Some(0),
            _ => None,
        }
    }

    pub(super) fn location(&self, scope: &mut Scope<'_, 'a>, mut record: Record<'_>) -> Result<Location> {
        let [line, column, within] = record.numbers()?.map(|number| number as u32);
        let Node::Scope { file } = self.nodes.get(within) else { return Ok(Location::NONE) };
        let Node::File { name, directory } = self.nodes.get(file) else { return Ok(Location::NONE) };
        let file = scope.file(self.nodes.string(directory), self.nodes.string(name))?;
        scope.location(file, line, column)
    }

    pub(super) fn read_attachments(&self, body: &mut Body<'_, 'a>, extent: Extent<'a>) -> Result {
        let mut block = self.shared.enter(extent)?;
        while block.next_record()?.is_some() {
            // The function's own record has no instruction's number before its pairs.
            let [instruction, pairs @ ..] = block.record().rest else { continue };
            let (pairs, []) = pairs.as_chunks() else { continue };
            for &[kind, node] in pairs {
                let note = match kind {
                    PROFILE => self.weights(node as u32).map(Note::Weights),
                    INVARIANT_LOAD => Some(Note::Invariant),
                    _ => None,
                };
                note.into_iter().for_each(|note| body.annotate(*instruction as usize, note));
            }
        }
        Ok(())
    }

    fn weights(&self, node: u32) -> Option<[u64; 2]> {
        let Node::Tuple([kind, rest @ ..]) = self.nodes.get(node.wrapping_add(1)) else { return None };
        let mut numbers = rest.into_iter().filter_map(|member| self.number(member));
        (self.nodes.string(kind) == b"branch_weights").then(|| Some([numbers.next()?, numbers.next()?]))?
    }
}
