//! Turns AArch64 instructions into bytes and relocations.

use core::fmt::Display;

use super::table::*;
use super::{Aarch64, immediates, print};
use crate::Result;
use crate::ir::{sign_extend, truncate};
use crate::object::Sink;
use crate::object::constants::*;
use crate::target::word::{Encoded, Encoding, Instruction, Part, Target};

/// `number` divided by `1 << scale`, as a signed field of `bits` bits.
pub fn signed_field(number: i64, scale: u8, bits: u32) -> Option<u32> {
    let field = truncate((number >> scale) as u64, bits);
    (sign_extend(field, bits) << scale == number).then_some(field as u32)
}

/// The same as twelve unsigned bits.
pub fn scaled_offset(offset: i64, size: u8) -> Option<u32> {
    (offset & !(0xfff << size) == 0).then_some((offset >> size) as u32)
}

impl Encoding for Aarch64 {
    fn encode(&self, instruction: &Instruction, distance: i64) -> Option<Encoded> {
        let &Form { format, bits, .. } = FORMS.get(usize::from(instruction.opcode.0))?;
        let [first, second, third, fourth] = instruction.registers.map(|register| u32::from(register.0 % 32));
        let offset =
            if matches!(instruction.target, Target::Symbol(..)) { 0 } else { i64::from(instruction.immediate) };
        let (number, mode) = (offset as u32, u32::from(instruction.mode));
        let (wide, double) = (u32::from(instruction.mode & WIDE != 0), u32::from(instruction.mode & DOUBLE != 0));
        let (unary, binary) = (first | second << 5, first | second << 5 | third << 16);
        let sources = |count: u8| [unary, binary, binary | fourth << 10][usize::from(count) - 1];
        let operands = match format {
            Format::Immediate if !immediates::is_addend(offset as u64) => return None,
            Format::Immediate => {
                let shifted = number >= 1 << 12 || matches!(instruction.target, Target::Symbol(_, Part::ThreadHigh));
                wide << 31 | unary | if shifted { 1 << 22 | number >> 2 } else { number << 10 }
            }
            Format::Mask => wide << 31 | unary | number << 10,
            Format::Shifted if number >= 32 << wide => return None,
            Format::Shifted => wide << 31 | binary | (mode & 3) << 22 | number << 10,
            Format::Extended if number > 4 => return None,
            Format::Extended => wide << 31 | binary | (mode & 7) << 13 | number << 10,
            Format::Quarter => wide << 31 | first | number << 5,
            Format::Bitfield => wide << 31 | wide << 22 | unary | number << 10,
            Format::Insert => wide << 31 | wide << 22 | first | third << 5 | number << 10,
            Format::Extract => wide << 31 | wide << 22 | binary | number << 10,
            Format::Plain(count) => {
                wide << 31 | sources(count) | if instruction.opcode == REV { wide << 10 } else { 0 }
            }
            Format::Long => sources(3),
            Format::Choice => wide << 31 | binary | (mode & 15) << 12,
            Format::Chained { immediate } => {
                wide << 31
                    | first << 5
                    | if immediate { number >> 4 } else { second } << 16
                    | (mode & 15) << 12
                    | number & 15
            }
            Format::Access { .. } if instruction.mode & INDEXED != 0 => {
                1 << 21 | 2 << 10 | binary | (mode & 7) << 13 | u32::from(instruction.mode & SCALED != 0) << 12
            }
            Format::Access { size, .. } => match scaled_offset(offset, size).filter(|_| mode & 3 == 0) {
                Some(field) => 1 << 24 | unary | field << 10,
                None => unary | signed_field(offset, 0, 9)? << 12 | (mode & 3) << 10,
            },
            Format::Pair { size, .. } => {
                unary
                    | third << 10
                    | signed_field(offset, size, 7)? << 15
                    | if mode & 3 == 0 { 2 } else { mode & 3 } << 23
            }
            Format::Exclusive { status } => number << 30 | if status { binary } else { unary },
            Format::Jump => signed_field(distance, 2, 26)?,
            Format::Branch => signed_field(distance, 2, 19)? << 5 | mode & 15,
            Format::BranchZero => wide << 31 | first | signed_field(distance, 2, 19)? << 5,
            Format::BranchBit => number >> 5 << 31 | (number & 31) << 19 | first | signed_field(distance, 2, 14)? << 5,
            Format::Indirect => first << 5,
            Format::Address => first | signed_field(distance, 2, 19)? << 5,
            Format::ThreadPointer => first,
            Format::Bare => 0,
            Format::Float(count) => double << 22 | sources(count),
            Format::FloatCompare { zero } => double << 22 | first << 5 | if zero { 0 } else { second << 16 },
            Format::FloatChoice => double << 22 | binary | (mode & 15) << 12,
            Format::FloatImmediate => double << 22 | first | number << 13,
            Format::ToInteger | Format::FromInteger => wide << 31 | double << 22 | unary,
            Format::Vector(_) if instruction.opcode == ZERO_VECTOR => first,
            Format::Vector(_) => unary | if instruction.opcode == MOV_VECTOR { second << 16 } else { 0 },
            Format::InsertLane => first | third << 5 | number << 16,
            Format::ExtractLane => u32::from(number % 8 == 0) << 30 | unary | number << 16,
            Format::Entry(bytes) => {
                // While sizes are being found, the distance is given as 0.
                let field = if distance == 0 { 0 } else { signed_field(distance + offset, 2, 8 * u32::from(bytes))? };
                return Some(Encoded { bits: field.into(), bytes });
            }
            Format::Pseudo => return None,
        };
        Some(Encoded { bits: (bits | operands).into(), bytes: 4 })
    }

    fn relocation(&self, instruction: &Instruction, _: u8) -> u32 {
        let Target::Symbol(_, part) = instruction.target else { return R_AARCH64_NONE };
        match (part, form(instruction.opcode).format) {
            (Part::Whole, _) if instruction.opcode == BL => R_AARCH64_CALL26,
            (Part::Whole, _) => R_AARCH64_JUMP26,
            (Part::High, _) => R_AARCH64_ADR_PREL_PG_HI21,
            (Part::Low, Format::Access { size, .. }) => [
                R_AARCH64_LDST8_ABS_LO12_NC,
                R_AARCH64_LDST16_ABS_LO12_NC,
                R_AARCH64_LDST32_ABS_LO12_NC,
                R_AARCH64_LDST64_ABS_LO12_NC,
                R_AARCH64_LDST128_ABS_LO12_NC,
            ][usize::from(size)],
            (Part::Low, _) => R_AARCH64_ADD_ABS_LO12_NC,
            (Part::GotHigh, _) => R_AARCH64_ADR_GOT_PAGE,
            (Part::GotLow, _) => R_AARCH64_LD64_GOT_LO12_NC,
            (Part::ThreadHigh, _) => R_AARCH64_TLSLE_ADD_TPREL_HI12,
            (Part::ThreadLow, _) => R_AARCH64_TLSLE_ADD_TPREL_LO12_NC,
            (Part::InitialHigh, _) => R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21,
            (Part::InitialLow, _) => R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
            (Part::DynamicHigh, _) => R_AARCH64_TLSDESC_ADR_PAGE21,
            (Part::DynamicLow, Format::Access { .. }) => R_AARCH64_TLSDESC_LD64_LO12,
            (Part::DynamicLow, _) => R_AARCH64_TLSDESC_ADD_LO12,
            (Part::DynamicCall, _) => R_AARCH64_TLSDESC_CALL,
            (Part::RelativeHigh | Part::RelativeLow | Part::ThreadAdd, _) => R_AARCH64_NONE,
        }
    }

    fn is_data(&self, instruction: &Instruction) -> bool {
        matches!(instruction.opcode, ENTRY_BYTE | ENTRY_HALF | ENTRY_WORD)
    }

    fn print(&self, instruction: &Instruction, target: &dyn Display, distance: i64, out: &mut dyn Sink) -> Result {
        writeln!(out, "\t{}", print::Text { instruction, target, distance })
    }
}
