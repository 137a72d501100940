//! RISC-V: RV32 and RV64, with the M, A, F, D and C extensions as a module's features allow.

mod calling;
mod compress;
mod conditions;
mod encode;
mod expand;
mod floats;
mod load;
mod memory;
mod select;
mod table;
#[cfg(test)]
mod tests;

use core::fmt;

pub use load::Image;
pub(crate) use load::load;

use self::table::*;
use super::word::{Description, Isa, features, reserved_registers};
use crate::error::Lossy;
use crate::facts::Facts;
use crate::ir::Module;
use crate::machine::{Register, Registers};
use crate::object::constants::*;
use crate::object::{Conventions, Differences, Machine};
use crate::{Result, error};

/// How code forms the address of a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Model {
    /// `medlow`
    Absolute,
    /// `medany`, or position-independent.
    Relative,
}

pub struct Riscv {
    description: Description,
    model: Model,
    atomics: bool,
    compressed: bool,
    /// The widest float that is passed in a float register.
    passed_float_bytes: u8,
}

/// LLVM's numbers for code models.
const SMALL_MODEL: u8 = 1;
const MEDIUM_MODEL: u8 = 3;

impl Riscv {
    /// A module that names no features gets RV32IMAC or RV64GC.
    pub fn new(module: &Module<'_>, is_64_bit: bool) -> Result<Self> {
        let arena = module.arena();
        let usual: &[u8] = if is_64_bit { b"+m,+a,+f,+d,+c,+relax" } else { b"+m,+a,+c,+relax" };
        let list = if module.features.is_empty() { usual } else { module.features };
        let mut found = [false; 9];
        for (name, is_on) in features(list) {
            const NAMES: [&[u8]; 9] = [b"m", b"zmmul", b"a", b"f", b"d", b"c", b"e", b"relax", b"unaligned-scalar-mem"];
            NAMES.iter().position(|&known| known == name).into_iter().for_each(|index| found[index] = is_on);
        }
        let [divides, multiplies, atomics, singles, doubles, compressed, embedded, relaxes, misaligned] = found;
        let (word_bytes, float_bytes) =
            (if is_64_bit { 8 } else { 4 }, if doubles { 8 } else { 4 * u8::from(singles) });
        let passed_float_bytes = match module.abi.strip_prefix(if is_64_bit { b"lp64".as_slice() } else { b"ilp32" }) {
            _ if embedded => return Err(error!(arena, Unsupported, "the E extension, with its sixteen registers")),
            None if module.abi.is_empty() => float_bytes & 8,
            Some(b"") => 0,
            Some(b"f") if float_bytes >= 4 => 4,
            Some(b"d") if float_bytes == 8 => 8,
            _ => {
                return Err(error!(arena, Unsupported, "the ABI {} with this machine's extensions", Lossy(module.abi)));
            }
        };
        let model = match module.code_model {
            None | Some(SMALL_MODEL) if !module.position_independent => Model::Absolute,
            None | Some(SMALL_MODEL | MEDIUM_MODEL) => Model::Relative,
            Some(_) => return Err(error!(arena, Unsupported, "a code model other than medlow and medany")),
        };

        let callee_saved = Registers::span(8, 9) | Registers::span(18, 27);
        let float_scratch = Register(63);
        let integers = Registers::span(5, 31) - reserved_registers(list);
        let floats = if float_bytes == 0 { Registers::EMPTY } else { Registers::span(32, 62) };
        let mut saved = callee_saved;
        if passed_float_bytes != 0 {
            saved |= Registers(callee_saved.0 << 32);
        }
        // A register of which a call keeps only half is of no use.
        let floats = if passed_float_bytes == float_bytes { floats } else { floats - saved };
        let float_abi = [EF_RISCV_FLOAT_ABI_SOFT, EF_RISCV_FLOAT_ABI_SINGLE, EF_RISCV_FLOAT_ABI_DOUBLE]
            [usize::from(passed_float_bytes / 4)];
        let flags = float_abi | if compressed { EF_RISCV_RVC } else { 0 };
        let description = Description {
            facts: Facts {
                multiplier: divides || multiplies,
                divider: divides,
                ..Facts::word_machine(8 * u32::from(word_bytes))
            },
            word_bytes,
            float_bytes,
            saved_float_bytes: passed_float_bytes,
            compare_bits: 8 * u32::from(word_bytes),
            widens_signed: is_64_bit,
            misaligned,
            has_vectors: false,
            zero: ZERO,
            stack: SP,
            link: RA,
            frame: S0,
            base: S1,
            float_scratch,
            classes: [integers, floats],
            saved,
            compact: if compressed { Registers::span(8, 15) | Registers::span(40, 47) } else { Registers::EMPTY },
            stub: Registers::only(T1),
            temporaries: Registers::span(7, 7) | Registers::span(28, 31),
            record_on_top: true,
            relative_tables: model == Model::Relative,
            small_frame_bytes: if compressed { 64 * u32::from(word_bytes) - 16 } else { 2032 },
            unwind_floats: 32,
            call_bytes: if relaxes { 4 } else { 8 },
            return_bytes: if compressed { 2 } else { 4 },
            jump: J,
            jump_register: JR,
            far_jump: Some(JUMP),
            call: CALL,
            call_register: JALR,
            tail_call: TAIL,
            ret: RET,
            trap: UNIMP,
            breakpoint: EBREAK,
            conventions: Conventions {
                machine: Machine { number: EM_RISCV, is_64_bit, flags },
                pointer_bytes: word_bytes,
                code_align_log2: if compressed { 1 } else { 2 },
                absolute: &[(4, R_RISCV_32), (8, R_RISCV_64)],
                differences: Differences::Paired(&[
                    (1, (R_RISCV_ADD8, R_RISCV_SUB8)),
                    (2, (R_RISCV_ADD16, R_RISCV_SUB16)),
                    (4, (R_RISCV_ADD32, R_RISCV_SUB32)),
                    (8, (R_RISCV_ADD64, R_RISCV_SUB64)),
                ]),
                word_address: None,
                relaxes,
            },
            marks_code: false,
            relative: R_RISCV_32_PCREL,
        };
        Ok(Self { description, model, atomics, compressed, passed_float_bytes })
    }

    /// For code that no linker will see.
    pub fn without_relaxation(mut self) -> Self {
        (self.description.conventions.relaxes, self.description.call_bytes) = (false, 8);
        self
    }

    fn is_64_bit(&self) -> bool {
        self.description.word_bytes == 8
    }

    /// The width of a register.
    fn xlen(&self) -> u32 {
        self.description.word_bits()
    }
}

impl Isa for Riscv {
    fn description(&self) -> &Description {
        &self.description
    }
}

/// The name of the instruction set, as objects and assemblers spell it.
impl fmt::Display for Riscv {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { facts, float_bytes, .. } = self.description;
        let extensions = [
            (facts.divider, "m2p0"),
            (self.atomics, "a2p1"),
            (float_bytes >= 4, "f2p2"),
            (float_bytes == 8, "d2p2"),
            (self.compressed, "c2p0"),
            (float_bytes >= 4, "zicsr2p0"),
            (facts.multiplier && !facts.divider, "zmmul1p0"),
        ];
        write!(out, "rv{}i2p1", self.xlen())?;
        extensions.iter().filter(|(is_present, _)| *is_present).try_for_each(|(_, name)| write!(out, "_{name}"))
    }
}
