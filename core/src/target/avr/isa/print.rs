//! Instructions as GNU assembly, under the aliases that people read most easily.

use core::fmt::{self, Display, Formatter};

use super::format::{Format, Step};
use super::table::Access;
use super::{Instruction, Mnemonic};

/// Names for an instruction whose two registers are the same.
pub(crate) const DOUBLED: [(&str, Mnemonic); 4] =
    [("lsl", Mnemonic::Add), ("rol", Mnemonic::Adc), ("tst", Mnemonic::And), ("clr", Mnemonic::Eor)];

/// Names for an instruction on one flag, in the order of SREG's bits.
pub(crate) const BY_FLAG: [(Mnemonic, [&str; 8]); 4] = [
    (Mnemonic::Brbs, ["brlo", "breq", "brmi", "brvs", "brlt", "brhs", "brts", "brie"]),
    (Mnemonic::Brbc, ["brsh", "brne", "brpl", "brvc", "brge", "brhc", "brtc", "brid"]),
    (Mnemonic::Bset, ["sec", "sez", "sen", "sev", "ses", "seh", "set", "sei"]),
    (Mnemonic::Bclr, ["clc", "clz", "cln", "clv", "cls", "clh", "clt", "cli"]),
];

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let k = i64::from(self.k);
        match self.mnemonic.row().format {
            Format::Displaced(_) if k == 0 => self.write(out, None),
            Format::Offset | Format::FlagOffset => self.write(out, Some(&format_args!(".{:+}", 2 * k))),
            Format::Absolute => self.write(out, Some(&format_args!("{:#x}", 2 * k))),
            Format::Direct | Format::Port | Format::PortBit => self.write(out, Some(&format_args!("{k:#04x}"))),
            _ => self.write(out, Some(&k)),
        }
    }
}

impl Instruction {
    /// Shows the instruction with `operand`, such as a label, in the place of `k`.
    pub fn with_operand(self, operand: impl Display) -> impl Display {
        fmt::from_fn(move |out| self.write(out, Some(&operand)))
    }

    fn write(self, out: &mut Formatter<'_>, operand: Option<&dyn Display>) -> fmt::Result {
        let Self { mnemonic, d, r, .. } = self;
        let row = mnemonic.row();
        let by_flag = BY_FLAG.iter().find(|(base, _)| *base == mnemonic);
        let name = by_flag.map_or(row.name, |(_, names)| names[usize::from(r & 7)]);
        let k = operand.unwrap_or(&0);
        let mut access = |name: &str, place: fmt::Arguments<'_>| match row.access {
            Access::Write => write!(out, "{name} r{d}, {place}"),
            _ => write!(out, "{name} {place}, r{d}"),
        };
        match row.format {
            Format::Indirect(pointer, Step::Stay) => access(name, format_args!("{}", letter(pointer))),
            Format::Indirect(pointer, Step::Increment) => access(name, format_args!("{}+", letter(pointer))),
            Format::Indirect(pointer, Step::Decrement) => access(name, format_args!("-{}", letter(pointer))),
            Format::Displaced(pointer) if operand.is_none() => access(&name[..2], format_args!("{}", letter(pointer))),
            Format::Displaced(pointer) => access(name, format_args!("{}+{k}", letter(pointer))),
            Format::Direct | Format::Port => access(name, format_args!("{k}")),
            Format::Bare if mnemonic == Mnemonic::SpmZInc => out.write_str("spm Z+"),
            Format::Bare | Format::Flag => out.write_str(name),
            Format::Register => write!(out, "{name} r{d}"),
            Format::Registers | Format::Pairs | Format::Uppers | Format::Middles => {
                match DOUBLED.iter().find(|(_, base)| *base == mnemonic && d == r) {
                    Some((alias, _)) => write!(out, "{alias} r{d}"),
                    None => write!(out, "{name} r{d}, r{r}"),
                }
            }
            Format::Immediate | Format::WordImmediate => write!(out, "{name} r{d}, {k}"),
            Format::PortBit => write!(out, "{name} {k}, {r}"),
            Format::RegisterBit => write!(out, "{name} r{d}, {r}"),
            Format::FlagOffset | Format::Offset | Format::Absolute | Format::Round => write!(out, "{name} {k}"),
        }
    }
}

/// The name of the pointer whose low register is `pointer`.
pub(crate) fn letter(pointer: u8) -> char {
    match pointer {
        26 => 'X',
        28 => 'Y',
        _ => 'Z',
    }
}
