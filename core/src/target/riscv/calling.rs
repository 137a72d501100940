//! The RISC-V calling convention, for parameters as clang and rustc have already divided them.

use super::Riscv;
use super::table::{A0, FA0};
use crate::Result;
use crate::ir::{Access, Expansion, Extension, Parameter, Passing, Type, Value};
use crate::legalize::Part;
use crate::machine::{Register, Registers, Virtual};
use crate::target::word::convention::{Assigner, Home, Kind};
use crate::target::word::prepare::align_up;
use crate::target::word::select::{Address, Selector};
use crate::target::word::{Calling, Target};

const ARGUMENT_REGISTERS: u8 = 8;
const RESULT_REGISTERS: u8 = 2;

fn register_count(assigner: &Assigner<'_, '_>) -> u8 {
    if assigner.is_result { RESULT_REGISTERS } else { ARGUMENT_REGISTERS }
}

impl Riscv {
    /// The next integer register, or else a word of the stack with this alignment in words.
    fn word(&self, assigner: &mut Assigner<'_, '_>, align: u64) -> Home {
        let bytes = u64::from(self.description.word_bytes);
        assigner
            .register(A0, register_count(assigner))
            .unwrap_or_else(|| Home::Stack(assigner.stack(bytes, align * bytes)))
    }

    /// Gives homes to one scalar, whose first part is at `index`.
    fn assign_scalar(
        &self,
        assigner: &mut Assigner<'_, '_>,
        extension: Extension,
        parts: &[Part],
        index: usize,
    ) -> Result {
        let Part { leaf, count, .. } = parts[index];
        if leaf.is_float()
            && leaf.bytes() <= self.passed_float_bytes.into()
            && !assigner.is_variadic
            && let Some(home) = assigner.register(FA0, register_count(assigner))
        {
            return assigner.place(
                parts,
                index,
                if leaf.bytes() == 2 { Kind::Boxed } else { Kind::Whole(Extension::None) },
                home,
            );
        }
        match leaf.bits().div_ceil(self.xlen()) {
            1 => {
                let home = self.word(assigner, 1);
                assigner.place(
                    parts,
                    index,
                    Kind::Whole(if leaf.is_float() { Extension::None } else { extension }),
                    home,
                )
            }
            2 => {
                assigner.used[0] += assigner.used[0] % 2 * u8::from(assigner.is_variadic);
                [0, 1].into_iter().try_for_each(|half: u8| match (self.word(assigner, 2 - u64::from(half)), count) {
                    (home, 1) => assigner.place(parts, index, Kind::Half(half), home),
                    (home, _) => assigner.place(parts, index + usize::from(half), Kind::Whole(Extension::None), home),
                })
            }
            _ => {
                let home = self.word(assigner, 1);
                assigner.place(parts, index, Kind::Reference { count }, home)
            }
        }
    }
}

impl Calling for Riscv {
    fn assign(&self, assigner: &mut Assigner<'_, '_>, parameter: &Parameter, parts: &[Part]) -> Result {
        if assigner.is_result && parts.len() > RESULT_REGISTERS.into() {
            assigner.stack(1, 1);
            return Ok(());
        } else if let Passing::ByValue { shape, align_log2 } = parameter.passing {
            let (kind, home) = (assigner.copy(shape, align_log2, false)?, self.word(assigner, 1));
            return assigner.place(parts, 0, kind, home);
        }
        let mut scalars = (0..parts.len()).filter(|&index| parts[index].index == 0);
        scalars.try_for_each(|index| self.assign_scalar(assigner, parameter.extension, parts, index))
    }

    fn result_pointer(&self) -> (Register, bool) {
        (A0, true)
    }

    fn variadic_registers(&self, used: [u8; 2]) -> Registers {
        Registers::span(A0.0 + used[0], A0.0 + ARGUMENT_REGISTERS - 1)
    }

    /// They go just below the stack arguments, so that one pointer walks over both.
    fn save_variadic(&self, selector: &mut Selector<'_, '_>, arrived: &[Virtual]) -> Result {
        let word = self.description.word_bytes;
        let bytes = arrived.len() as u32 * u32::from(word);
        selector.out.needs.spilled_argument_bytes = bytes;
        let start = Address::in_frame(Target::Incoming).plus(-i64::from(bytes));
        core::iter::zip(0u8.., arrived)
            .try_for_each(|(index, &value)| selector.store(start.plus(index * word), value, word))
    }

    fn list_bytes(&self) -> u8 {
        self.description.word_bytes
    }

    fn next_variadic(&self, code: &mut Expansion<'_, '_>, list: Value, ty: Type) -> Result<Value> {
        let (word, pointer) = (i64::from(self.description.word_bytes), code.ty(list));
        let (words, access) =
            (ty.bits().div_ceil(self.xlen()), Access { align_log2: word.ilog2() as u8, ..Access::default() });
        let room = if words == 2 { 2 * word } else { word };
        let next = code.builder().load(pointer, list, access)?;
        let address = if words == 2 { align_up(code, next, room)? } else { next };
        let after = code.with(crate::ir::Op::PtrAdd, address, room)?;
        code.builder().store(list, after, access)?;
        if words > 2 { code.builder().load(pointer, address, access) } else { Ok(address) }
    }
}
