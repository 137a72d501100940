//! Reads one instruction, by the formats of the instruction table.

use super::cursor::Cursor;
use super::expression::{Expression, Operator, Registers};
use super::{Assembler, Use};
use crate::error::Lossy;
use crate::target::avr::assembly::relocation::Slot;
use crate::target::avr::isa::format::Format;
use crate::target::avr::isa::print::{BY_FLAG, DOUBLED};
use crate::target::avr::isa::table::Access;
use crate::target::avr::isa::{Instruction, Mnemonic, OutOfRange, Step};
use crate::{Result, error};

/// What an alias says about the operands of the instruction that it stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Implied {
    Nothing,
    SameRegister,
    Flag(u8),
    AllOnes,
    Complement,
}

/// The first mnemonic with this name, or the one that it is an alias of.
fn look_up(name: &[u8]) -> Option<(Mnemonic, Implied)> {
    let real = || Mnemonic::ALL.iter().find(|mnemonic| mnemonic.name().as_bytes() == name);
    let doubled = || DOUBLED.iter().find(|(alias, _)| alias.as_bytes() == name);
    let by_flag = |(mnemonic, names): &(Mnemonic, [&str; 8])| {
        Some((*mnemonic, Implied::Flag(names.iter().position(|alias| alias.as_bytes() == name)? as u8)))
    };
    match name {
        b"brcs" => Some((Mnemonic::Brbs, Implied::Flag(0))),
        b"brcc" => Some((Mnemonic::Brbc, Implied::Flag(0))),
        b"ser" => Some((Mnemonic::Ldi, Implied::AllOnes)),
        b"sbr" => Some((Mnemonic::Ori, Implied::Nothing)),
        b"cbr" => Some((Mnemonic::Andi, Implied::Complement)),
        _ => (real().map(|&mnemonic| (mnemonic, Implied::Nothing)))
            .or_else(|| doubled().map(|&(_, mnemonic)| (mnemonic, Implied::SameRegister)))
            .or_else(|| BY_FLAG.iter().find_map(by_flag)),
    }
}

impl<'a> Assembler<'_, 'a> {
    /// `name` is in lower case.
    pub(super) fn instruction(&mut self, name: &[u8], text: &mut Cursor<'_>) -> Result {
        let Some((mnemonic, implied)) = look_up(name) else {
            return Err(error!(self.arena(), Invalid, "there is no such instruction or macro"));
        };
        let start = self.current()?.size();
        if start % 2 != 0 {
            return Err(error!(self.arena(), Invalid, "the instruction is at an odd address"));
        }
        // GNU as makes room before it reads operands, so in them `.` is the next instruction.
        self.append(&[0; 4][..mnemonic.bytes() as usize])?;
        let (instruction, operand) = self.operands(Instruction::new(mnemonic, 0, 0, 0), implied, text)?;
        if !instruction.mnemonic.is_available(&self.device) {
            return Err(error!(self.arena(), Invalid, "the {} has no such instruction", self.device.name));
        }
        let format = instruction.mnemonic.row().format;
        let encoding = instruction.encode().map_err(|which| {
            let (field, value) = match (which, format.fields()) {
                (OutOfRange::D, [d, ..]) => (d, instruction.d),
                (_, [_, r, _]) => (r, instruction.r),
            };
            let (least, most) = field.range().into_inner();
            let parity = if field.allows(least + 1) { "" } else { " and even" };
            let r = if which == OutOfRange::D || format.has_second_register() { "r" } else { "" };
            error!(self.arena(), Invalid, "{r}{value} is not from {r}{least} to {r}{most}{parity}")
        })?;
        let section = self.current()?;
        section.align_log2 = section.align_log2.max(1);
        section.bytes[start as usize..].copy_from_slice(&encoding);
        let (slot, within) = Slot::of(format);
        operand.map_or(Ok(()), |operand| self.defer(start + u64::from(within), Use::Fill(slot), operand))
    }

    /// A register or the number of a bit.
    fn small(&mut self, text: &mut Cursor<'_>) -> Result<u8> {
        let number = self.constant_with(text, Registers::Named)?;
        u8::try_from(number).map_err(|_| error!(self.arena(), Invalid, "{number} is no register or bit"))
    }

    /// Fills in `d` and `r`, settles the mnemonic, and returns what goes in `k`.
    fn operands(
        &mut self,
        mut found: Instruction,
        implied: Implied,
        text: &mut Cursor<'_>,
    ) -> Result<(Instruction, Option<Expression>)> {
        let row = found.mnemonic.row();
        let mut k = None;
        if let Implied::Flag(flag) = implied {
            found.r = flag;
        }
        // The operands in order: `d`, `r`, `k`, or `p` for a pointer.
        let order = match (row.format, implied) {
            (_, Implied::SameRegister | Implied::AllOnes) | (Format::Register, _) => "d",
            (Format::Flag, Implied::Flag(_)) => "",
            (Format::FlagOffset, Implied::Flag(_)) | (Format::Offset | Format::Absolute | Format::Round, _) => "k",
            (Format::Flag, _) => "r",
            (Format::FlagOffset, _) => "rk",
            (Format::PortBit, _) => "kr",
            (Format::Bare, _) if text.rest.is_empty() || found.mnemonic.pointer().is_none() => "",
            (Format::Bare, _) if found.mnemonic == Mnemonic::Spm => "p",
            (Format::Bare | Format::Indirect(..) | Format::Displaced(_), _) if row.access == Access::Write => "dp",
            (Format::Bare | Format::Indirect(..) | Format::Displaced(_), _) => "pd",
            (Format::Direct | Format::Port, _) if row.access == Access::Read => "kd",
            (Format::Direct | Format::Port | Format::Immediate | Format::WordImmediate, _) => "dk",
            (Format::Registers | Format::Pairs | Format::Uppers | Format::Middles | Format::RegisterBit, _) => "dr",
        };
        for (index, operand) in order.bytes().enumerate() {
            if index != 0 {
                text.expect(",")?;
            }
            match operand {
                b'd' => found.d = self.small(text)?,
                b'r' => found.r = self.small(text)?,
                b'k' => k = Some(self.expression(text, Registers::Unnamed)?),
                _ => (found.mnemonic, k) = self.pointer(row.name, text)?,
            }
        }
        match (implied, k) {
            (Implied::SameRegister, _) => found.r = found.d,
            (Implied::AllOnes, _) => found.k = 0xff,
            (Implied::Complement, Some(mask)) => {
                k = Some(self.combine(Operator::Xor, mask, Expression::Constant(0xff))?)
            }
            _ => {}
        }
        Ok((found, k))
    }

    /// Reads `X`, `-Y`, `Z+` or `Y+3`, and returns the form of the instruction `name` that has it.
    fn pointer(&mut self, name: &str, text: &mut Cursor<'_>) -> Result<(Mnemonic, Option<Expression>)> {
        let start = *text;
        let mut step = if text.eat("-") { Step::Decrement } else { Step::Stay };
        let pointer = match text.word() {
            [letter @ (b'x'..=b'z' | b'X'..=b'Z')] => 26 + 2 * ((letter | 0x20) - b'x'),
            _ => return Err(start.expected("X, Y or Z")),
        };
        let mut displacement = None;
        if step == Step::Stay && text.eat("+") {
            match text.peek() {
                None | Some(b',') => step = Step::Increment,
                _ => displacement = Some(self.expression(text, Registers::Unnamed)?),
            }
        }
        // `ld` and `ldd` differ only in name, as do `st` and `std`.
        let fits = |mnemonic: &&Mnemonic| {
            let format = mnemonic.row().format;
            mnemonic.pointer() == Some((pointer, step))
                && mnemonic.name().trim_end_matches('d') == name.trim_end_matches('d')
                && !matches!(mnemonic, Mnemonic::Lpm | Mnemonic::Elpm)
                && (displacement.is_none() || matches!(format, Format::Displaced(_)))
        };
        let Some(&mnemonic) = Mnemonic::ALL.iter().find(fits) else {
            let written = Lossy(start.rest[..start.rest.len() - text.rest.len()].trim_ascii());
            return Err(error!(self.arena(), Invalid, "{name} cannot use {written}"));
        };
        Ok((mnemonic, displacement))
    }
}
