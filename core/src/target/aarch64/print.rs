//! AArch64 instructions as text, with the usual aliases.

use core::fmt::{self, Display, Formatter, Write};

use super::immediates::{decode_float, decode_mask};
use super::table::*;
use crate::ir::truncate;
use crate::machine::Register;
use crate::target::word::{Instruction, Part, Target};

pub struct Text<'t> {
    pub instruction: &'t Instruction,
    pub target: &'t dyn Display,
    pub distance: i64,
}

/// A register, with the letter that gives its width.
#[derive(Clone, Copy)]
struct Named(char, Register);

impl Display for Named {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self(letter, SP) => out.write_str(if letter == 'x' { "sp" } else { "wsp" }),
            Self(letter, ZR) => write!(out, "{letter}zr"),
            Self(letter, register) => write!(out, "{letter}{}", register.0 % 32),
        }
    }
}

const EXTENSIONS: [&str; 8] = ["uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw", "sxtx"];

impl Text<'_> {
    fn letter(&self, flag: u8, clear: char, set: char) -> char {
        if self.instruction.mode & flag == 0 { clear } else { set }
    }

    /// The immediate, or a part of a symbol's address.
    fn number(&self) -> impl Display {
        fmt::from_fn(|out| {
            let Target::Symbol(_, part) = self.instruction.target else {
                return write!(out, "#{}", self.instruction.immediate);
            };
            let operator = match part {
                Part::Low => ":lo12:",
                Part::GotHigh => ":got:",
                Part::GotLow => ":got_lo12:",
                Part::ThreadHigh => return write!(out, "#:tprel_hi12:{}, lsl #12", self.target),
                Part::ThreadLow => ":tprel_lo12_nc:",
                Part::InitialHigh => ":gottprel:",
                Part::InitialLow => ":gottprel_lo12:",
                Part::DynamicHigh => ":tlsdesc:",
                Part::DynamicLow => ":tlsdesc_lo12:",
                _ => "",
            };
            write!(out, "{operator}{}", self.target)
        })
    }

    /// The mnemonic of a two-operand instruction, and all before its second operand.
    fn head(&self, out: &mut Formatter<'_>, [to, left]: [Named; 2]) -> fmt::Result {
        match (form(self.instruction.opcode).mnemonic, to.1, left.1) {
            ("subs", ZR, _) => write!(out, "cmp {left}, "),
            ("adds", ZR, _) => write!(out, "cmn {left}, "),
            ("ands", ZR, _) => write!(out, "tst {left}, "),
            ("sub", _, ZR) => write!(out, "neg {to}, "),
            ("orn", _, ZR) => write!(out, "mvn {to}, "),
            _ if self.instruction.opcode == ORR
                && left.1 == ZR
                && (self.instruction.immediate, self.instruction.mode & 3) == (0, LSL) =>
            {
                write!(out, "mov {to}, ")
            }
            (mnemonic, ..) => write!(out, "{mnemonic} {to}, {left}, "),
        }
    }

    fn bitfield(&self, out: &mut Formatter<'_>, to: Named, from: Named) -> fmt::Result {
        let bits = if to.0 == 'x' { 64 } else { 32 };
        let (rotation, top) = (self.instruction.immediate >> 6, self.instruction.immediate & 63);
        let (right, extract, insert) = match self.instruction.opcode {
            SBFM => ("asr", "sbfx", "sbfiz"),
            UBFM => ("lsr", "ubfx", "ubfiz"),
            _ => ("", "bfxil", "bfi"),
        };
        match self.instruction.opcode {
            SBFM | UBFM if top == bits - 1 => write!(out, "{right} {to}, {from}, #{rotation}"),
            UBFM if top + 1 == rotation => write!(out, "lsl {to}, {from}, #{}", bits - rotation),
            _ if top >= rotation => write!(out, "{extract} {to}, {from}, #{rotation}, #{}", top - rotation + 1),
            _ => write!(out, "{insert} {to}, {from}, #{}, #{}", bits - rotation, top + 1),
        }
    }

    fn address(&self, out: &mut Formatter<'_>, size: u8) -> fmt::Result {
        let Instruction { mode, registers, immediate, target, .. } = *self.instruction;
        let (base, number) = (Named('x', registers[1]), self.number());
        if mode & INDEXED != 0 {
            let index = Named(if mode & 3 == UXTX { 'x' } else { 'w' }, registers[2]);
            return match (mode & 7, mode & SCALED != 0) {
                (UXTX, false) => write!(out, "[{base}, {index}]"),
                (UXTX, true) => write!(out, "[{base}, {index}, lsl #{size}]"),
                (extension, false) => write!(out, "[{base}, {index}, {}]", EXTENSIONS[usize::from(extension)]),
                (extension, true) => write!(out, "[{base}, {index}, {} #{size}]", EXTENSIONS[usize::from(extension)]),
            };
        }
        match mode & 3 {
            PRE_INDEX => write!(out, "[{base}, {number}]!"),
            POST_INDEX => write!(out, "[{base}], {number}"),
            _ if immediate == 0 && target == Target::None => write!(out, "[{base}]"),
            _ => write!(out, "[{base}, {number}]"),
        }
    }
}

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Instruction { opcode, mode, registers, immediate, .. } = *self.instruction;
        let (&Form { mnemonic, format, .. }, target) = (form(opcode), self.target);
        let named = |letter: char| registers.map(|register| Named(letter, register));
        let (integers, floats) = (named(self.letter(WIDE, 'w', 'x')), named(self.letter(DOUBLE, 's', 'd')));
        let ([first, second, third, _], [narrow, wide]) = (integers, ['w', 'x'].map(named));
        let condition = Condition::NAMES[usize::from(mode & 15)];
        let list = |out: &mut Formatter<'_>, names: &[Named]| {
            write!(out, "{mnemonic} {}", names[0])?;
            names[1..].iter().try_for_each(|name| write!(out, ", {name}"))
        };
        let lane = |register: Register| {
            let size = immediate.trailing_zeros().min(3);
            fmt::from_fn(move |out| {
                write!(out, "v{}.{}[{}]", register.0 % 32, ['b', 'h', 's', 'd'][size as usize], immediate >> (size + 1))
            })
        };
        let scalar = if immediate % 8 == 0 { wide } else { narrow };
        match format {
            Format::Immediate => self.head(out, [first, second]).and_then(|()| self.number().fmt(out)),
            Format::Mask => {
                self.head(out, [first, second])?;
                write!(out, "#{:#x}", truncate(decode_mask(immediate), if mode & WIDE == 0 { 32 } else { 64 }))
            }
            Format::Shifted => {
                self.head(out, [first, second])?;
                match (mode & 3, immediate) {
                    (LSL, 0) => third.fmt(out),
                    (kind, _) => {
                        write!(out, "{third}, {} #{immediate}", ["lsl", "lsr", "asr", "ror"][usize::from(kind)])
                    }
                }
            }
            Format::Extended => {
                self.head(out, [first, second])?;
                write!(
                    out,
                    "{}, {} #{immediate}",
                    if mode & 3 == UXTX { third } else { narrow[2] },
                    EXTENSIONS[usize::from(mode & 7)]
                )
            }
            Format::Quarter if immediate >> 16 == 0 => write!(out, "{mnemonic} {first}, #{immediate}"),
            Format::Quarter => {
                write!(out, "{mnemonic} {first}, #{}, lsl #{}", immediate & 0xffff, 16 * (immediate >> 16))
            }
            Format::Bitfield => self.bitfield(out, first, second),
            Format::Insert => self.bitfield(out, first, third),
            Format::Extract => write!(out, "{mnemonic} {first}, {second}, {third}, #{immediate}"),
            Format::Plain(_) if opcode == MADD && registers[3] == ZR => write!(out, "mul {first}, {second}, {third}"),
            Format::Plain(count) => list(out, &integers[..=usize::from(count)]),
            Format::Long => list(out, &[wide[0], narrow[1], narrow[2], wide[3]]),
            Format::Choice => write!(out, "{mnemonic} {first}, {second}, {third}, {condition}"),
            Format::Chained { immediate: false } => {
                write!(out, "{mnemonic} {first}, {second}, #{}, {condition}", immediate & 15)
            }
            Format::Chained { .. } => {
                write!(out, "{mnemonic} {first}, #{}, #{}, {condition}", immediate >> 4, immediate & 15)
            }
            Format::Access { size, name } => {
                write!(out, "{mnemonic} {}, ", named(name)[0]).and_then(|()| self.address(out, size))
            }
            Format::Pair { size, name } => write!(out, "{mnemonic} {}, {}, ", named(name)[0], named(name)[2])
                .and_then(|()| self.address(out, size)),
            Format::Exclusive { status } => {
                write!(out, "{mnemonic}{} ", ["b", "h", "", ""][immediate as usize % 4])?;
                if status {
                    write!(out, "{}, ", narrow[2])?;
                }
                write!(out, "{}, [{}]", if immediate == 3 { wide[0] } else { narrow[0] }, wide[1])
            }
            Format::Jump => write!(out, "{mnemonic} {target}"),
            Format::Branch => write!(out, "{mnemonic}.{condition} {target}"),
            Format::BranchZero => write!(out, "{mnemonic} {first}, {target}"),
            Format::BranchBit => {
                write!(out, "{mnemonic} {}, #{immediate}, {target}", if immediate < 32 { narrow[0] } else { wide[0] })
            }
            Format::Indirect if self.instruction.target == Target::None => list(out, &wide[..1]),
            Format::Indirect => write!(out, ".tlsdesccall {target}\n\t{mnemonic} {}", wide[0]),
            Format::Address if opcode == ADR => write!(out, "{mnemonic} {}, {target}", wide[0]),
            Format::Address => write!(out, "{mnemonic} {}, {}", wide[0], self.number()),
            Format::ThreadPointer => write!(out, "{mnemonic} {}, tpidr_el0", wide[0]),
            Format::Bare | Format::Pseudo => out.write_str(mnemonic),
            Format::Float(count) => list(out, &floats[..=usize::from(count)]),
            Format::FloatCompare { zero: true } => write!(out, "{mnemonic} {}, #0.0", floats[0]),
            Format::FloatCompare { .. } => list(out, &floats[..2]),
            Format::FloatChoice => list(out, &floats[..3]).and_then(|()| write!(out, ", {condition}")),
            Format::FloatImmediate => {
                // Every such number is a whole count of 128ths, which seven decimal places hold.
                let scaled = (decode_float(immediate & 0x7f) * 128.0) as u32 * 78_125;
                let sign = if immediate & 0x80 != 0 { "-" } else { "" };
                write!(out, "{mnemonic} {}, #{sign}{}.{:07}", floats[0], scaled / 10_000_000, scaled % 10_000_000)
            }
            Format::ToInteger => list(out, &[first, floats[1]]),
            Format::FromInteger => list(out, &[floats[0], second]),
            Format::Vector(syntax) => {
                write!(out, "{mnemonic} ")?;
                syntax.chars().try_for_each(|letter| match letter {
                    'D' | 'N' => (registers[usize::from(letter == 'N')].0 % 32).fmt(out),
                    _ => out.write_char(letter),
                })
            }
            Format::InsertLane => write!(out, "{mnemonic} {}, {}", lane(registers[0]), scalar[2]),
            Format::ExtractLane => write!(out, "{mnemonic} {}, {}", scalar[0], lane(registers[1])),
            Format::Entry(_) => write!(out, "{mnemonic} {}", (self.distance + i64::from(immediate)) / 4),
        }
    }
}
