//! Source lines for flash addresses, from an ELF file's DWARF line table.

use std::fmt;
use std::path::PathBuf;

use gimli::{Dwarf, EndianSlice, LittleEndian};

use super::elf;

/// A line of a source file. It displays as `file:line`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// As the compiler was given it, joined to the folder that it ran in.
    pub file: &'a std::path::Path,
    /// Counted from 1.
    pub line: u32,
}

/// A line table. It is read apart from the [`Firmware`](crate::Firmware), because most runs never need it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    files: Vec<PathBuf>,
    /// By address: where a run of code starts, its file and its line. Line 0 means none.
    rows: Vec<(u32, usize, u32)>,
}

impl Lines {
    /// Reads what it can. A file without a sound line table gives an empty one.
    pub fn parse(file: &[u8]) -> Lines {
        let mut lines = Lines::default();
        // What was read before a flaw is still of use.
        _ = lines.read(file);
        lines.rows.sort_by_key(|&(address, _, line)| (address, line != 0));
        lines
    }

    /// The line that the code at a byte address came from.
    pub fn at(&self, address: u32) -> Option<SourceLine<'_>> {
        let (_, file, line) = self.rows[self.rows.partition_point(|row| row.0 <= address).checked_sub(1)?];
        (line != 0).then(|| SourceLine { file: &self.files[file], line })
    }

    fn read(&mut self, file: &[u8]) -> gimli::Result<()> {
        let Ok(sections) = elf::sections(file) else { return Ok(()) };
        let data = |name| elf::section_data(&sections, file, name).unwrap_or_default();
        let dwarf = Dwarf::load(|id| gimli::Result::Ok(EndianSlice::new(data(id.name()), LittleEndian)))?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let Some(program) = unit.line_program.clone() else { continue };
            let mut rows = program.rows();
            let mut files = std::collections::HashMap::new();
            // The linker moves the lines of discarded code to address zero, where the vectors are.
            let mut is_discarded = None;
            while let Some((header, row)) = rows.next_row()? {
                let is_kept = !*is_discarded.get_or_insert(row.address() == 0);
                is_discarded = is_discarded.filter(|_| !row.end_sequence());
                let Some(entry) = row.file(header).filter(|_| is_kept) else { continue };
                let file = *files.entry(row.file_index()).or_insert(self.files.len());
                if file == self.files.len() {
                    let parts = entry.directory(header).into_iter().chain([entry.path_name()]);
                    let parts =
                        unit.comp_dir.into_iter().chain(parts.filter_map(|part| dwarf.attr_string(&unit, part).ok()));
                    self.files.push(parts.map(|part| part.to_string_lossy().into_owned()).collect());
                }
                let line = row.line().filter(|_| !row.end_sequence()).map_or(0, |line| line.get() as u32);
                self.rows.push((row.address() as u32, file, line));
            }
        }
        Ok(())
    }
}

impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file.display(), self.line)
    }
}
