//! Links an RV32 object into memory at a known address, so that it can be called where it lies.

use super::encode::{far_pair, field, high_part};
use super::table::Format;
use crate::error::Lossy;
use crate::memory::Table;
use crate::object::constants::*;
use crate::object::{Binding, Definition, Object, Relocation, Section, SymbolId};
use crate::{Result, error};

/// Code and data that have been placed in memory.
pub struct Image<'a> {
    /// How many bytes of the memory it fills.
    pub bytes: usize,
    /// The name and address of everything that the module exports.
    exports: crate::memory::Vec<'a, (&'a [u8], u32)>,
}

impl Image<'_> {
    /// The address of a function or variable that the module exports.
    pub fn address_of(&self, name: &[u8]) -> Option<u32> {
        self.exports.iter().find(|export| export.0 == name).map(|export| export.1)
    }
}

fn is_loaded(section: &Section<'_>) -> bool {
    section.is_allocated() && section.name != b".eh_frame"
}

/// Copies `object` into `memory`, which will be at `address`. `resolve` finds what it does not define.
pub(crate) fn load<'a>(
    object: &Object<'a>,
    memory: &mut [u8],
    address: u32,
    resolve: &mut dyn FnMut(&[u8]) -> Option<u32>,
) -> Result<Image<'a>> {
    let arena = object.arena();
    let (room, mut end) = ((memory.len() as u64).min((1 << 32) - u64::from(address)), 0u64);
    let mut place = |bytes: &[u8], size: u64, align_log2: u8| {
        let start = (u64::from(address) + end).next_multiple_of(1 << align_log2) - u64::from(address);
        if start + size > room {
            return Err(error!(arena, Limit, "the program does not fit the {room} bytes of memory that it was given"));
        }
        memory[end as usize..(start + size) as usize].fill(0);
        memory[start as usize..][..bytes.len()].copy_from_slice(bytes);
        end = start + size;
        Ok(address.wrapping_add(start as u32))
    };

    let mut starts = Table::filled(arena, object.sections.len(), 0u32)?;
    for (id, section) in object.sections.iter().filter(|(_, section)| is_loaded(section)) {
        if section.flags & SHF_TLS != 0 || matches!(section.kind, SHT_INIT_ARRAY | SHT_FINI_ARRAY | SHT_PREINIT_ARRAY) {
            return Err(error!(
                arena,
                Unsupported, "thread-local variables and constructors in code that is compiled to memory"
            ));
        }
        starts[id] = place(&section.bytes, section.size(), section.align_log2)?;
    }
    let (mut values, mut exports) =
        (Table::<SymbolId, u32>::with_capacity(arena, object.symbols.len())?, crate::memory::Vec::new(arena));
    for symbol in object.symbols.values() {
        let value = match symbol.definition {
            Definition::In(section, offset) => starts[section].wrapping_add(offset as u32),
            Definition::Absolute(value) => value as u32,
            Definition::Common { align_log2 } => place(&[], symbol.size, align_log2)?,
            Definition::Undefined => resolve(symbol.name)
                .or((symbol.binding == Binding::Weak).then_some(0))
                .ok_or_else(|| error!(arena, Invalid, "nothing defines {}", Lossy(symbol.name)))?,
        };
        values.push(value)?;
        exports.extend(
            (!symbol.is_local() && symbol.definition != Definition::Undefined).then_some((symbol.name, value)),
        )?;
    }

    for (id, section) in object.sections.iter().filter(|(_, section)| is_loaded(section)) {
        for &Relocation { offset, kind, symbol, addend } in &section.relocations {
            let here = starts[id].wrapping_add(offset as u32);
            let value = values[symbol].wrapping_add(addend as u32);
            patch(&mut memory[here.wrapping_sub(address) as usize..], kind, value, here).ok_or_else(|| {
                error!(
                    arena,
                    Unsupported,
                    "relocation {kind} for {} in code that is compiled to memory",
                    Lossy(object.symbols[symbol].name)
                )
            })?;
        }
    }
    Ok(Image { bytes: end as usize, exports })
}

/// Applies one relocation to the bytes that start at `here`.
fn patch(bytes: &mut [u8], kind: u32, value: u32, here: u32) -> Option<()> {
    let size = match kind {
        R_RISCV_ADD8 | R_RISCV_SUB8 => 1,
        R_RISCV_ADD16 | R_RISCV_SUB16 => 2,
        R_RISCV_CALL_PLT => 8,
        _ => 4,
    };
    let (bytes, number) = (bytes.get_mut(..size)?, i64::from(value));
    let old = bytes.iter().rev().fold(0, |old, &byte| old << 8 | u64::from(byte));
    let new = match kind {
        R_RISCV_32 | R_RISCV_ADD8 | R_RISCV_ADD16 | R_RISCV_ADD32 => old + u64::from(value),
        R_RISCV_SUB8 | R_RISCV_SUB16 | R_RISCV_SUB32 => old.wrapping_sub(value.into()),
        R_RISCV_HI20 => old | u64::from(field(Format::Upper, high_part(number))),
        R_RISCV_LO12_I => old | u64::from(field(Format::Load, number)),
        R_RISCV_LO12_S => old | u64::from(field(Format::Store, number)),
        R_RISCV_CALL_PLT => far_pair((old >> 32) as u32, value.wrapping_sub(here).into()),
        _ => return None,
    };
    bytes.copy_from_slice(&new.to_le_bytes()[..size]);
    Some(())
}
