//! Finds the sections that the program can reach. Linear in sections and relocations.

use super::{Linker, Origin, Standing};
use crate::Result;
use crate::memory::Vec;
use crate::object::constants::{SHF_ALLOC, SHF_WRITE, SHT_NOBITS};
use crate::object::{Definition, SectionId, SymbolId};

impl Linker<'_> {
    pub(super) fn mark_live(&mut self) -> Result {
        self.give_commons_sections()?;
        let mut waiting =
            Vec::collect(self.arena(), self.all.sections.keys().filter(|&section| self.is_root(section)))?;
        // With no vectors, as in many boot loaders, the program starts at whatever comes first.
        let entry = (!self.is_defined(b"__vectors")).then_some(&b"main"[..]);
        let named = self.script.roots.iter().copied().chain(entry).filter_map(|name| self.globals.get(name));
        waiting.extend(named.filter_map(|&symbol| self.home_of(symbol)))?;
        while let Some(section) = waiting.pop() {
            let standing = &mut self.standing[section];
            if standing.is_discarded || core::mem::replace(&mut standing.is_live, true) || self.is_information(section)
            {
                continue;
            }
            let targets =
                self.all.sections[section].relocations.iter().filter_map(|relocation| self.home_of(relocation.symbol));
            waiting.extend(targets.filter(|&target| !self.standing[target].is_live))?;
        }
        Ok(())
    }

    pub(super) fn home_of(&self, symbol: SymbolId) -> Option<SectionId> {
        if let Definition::In(section, _) = self.all.symbols.get(symbol)?.definition { Some(section) } else { None }
    }

    fn give_commons_sections(&mut self) -> Result {
        for symbol in self.all.symbols.keys() {
            if let Definition::Common { align_log2 } = self.all.symbols[symbol].definition {
                let home = self.all.add_section(b".bss.COMMON", SHT_NOBITS, SHF_ALLOC | SHF_WRITE)?;
                self.standing.push(Standing::OWN)?;
                let section = &mut self.all.sections[home];
                (section.align_log2, section.zeros) = (align_log2, self.all.symbols[symbol].size);
                self.all.symbols[symbol].definition = Definition::In(home, 0);
            }
        }
        Ok(())
    }
}

impl Standing {
    pub(super) const OWN: Self = Self { origin: Origin::Own, is_discarded: false, is_live: false, may_shrink: false };
}
