//! Constants, copies and the pseudo-instructions, over physical registers.

use super::encode::{fits, high_part};
use super::table::*;
use super::{Model, Riscv};
use crate::Result;
use crate::ir::sign_extend;
use crate::machine::{Operand, Register};
use crate::memory::Vec;
use crate::target::word::{Expansion, Instruction, Marks, Opcode, Part, Sequence, Target, is_float};

impl Riscv {
    /// Makes the top of `number` with `lui` and `addi`, then shifts and adds the rest in, twelve bits at a time.
    fn build(&self, to: Register, mut number: i64) -> Sequence {
        let step = |opcode, immediate: i64| Instruction::new(opcode).on([to, to]).plus(immediate as i32);
        let mut reversed = Sequence::new();
        while !fits(number, 32) {
            let low = sign_extend(number as u64, 12);
            number = number.wrapping_sub(low);
            reversed.extend((low != 0).then(|| step(ADDI, low)));
            if !fits(number, 32) {
                let zeros = number.trailing_zeros();
                // `lui` supplies twelve zeros of its own.
                let shift = if zeros > 12 && !fits(number >> zeros, 12) && fits(number >> (zeros - 12), 32) {
                    zeros - 12
                } else {
                    zeros
                };
                number >>= shift;
                reversed.extend([step(SLLI, shift.into())]);
            }
        }
        let (high, low) = (sign_extend(high_part(number) as u64, 20), sign_extend(number as u64, 12));
        if high == 0 {
            reversed.extend([step(ADDI, low).on([to, ZERO])]);
        } else {
            let wraps = self.is_64_bit() && high != high_part(number);
            reversed.extend((low != 0).then(|| step(if wraps { ADDIW } else { ADDI }, low)));
            reversed.extend([step(LUI, high).on([to])]);
        }
        reversed.reverse();
        reversed
    }

    /// An `auipc` into `temporary`, and `low`, which completes the address.
    fn relative(temporary: Register, low: Instruction, part: Part, out: &mut Vec<'_, Instruction>) -> Result {
        let Target::Symbol(symbol, _) = low.target else { return Err(crate::Error::Internal) };
        let high = Instruction::new(AUIPC).on([temporary]).to(Target::Symbol(symbol, part)).plus(low.immediate);
        out.extend(
            [high, low.to(Target::Symbol(symbol, Part::RelativeLow))]
                .map(|instruction| instruction.marked(Marks::GLUED)),
        )
    }

    fn address(&self, instruction: Instruction, out: &mut Vec<'_, Instruction>) -> Result {
        let (to, Target::Symbol(symbol, part)) = (instruction.registers[0], instruction.target) else {
            return Err(crate::Error::Internal);
        };
        let add = Instruction { opcode: ADDI, ..instruction.on([to, to]) };
        match part {
            Part::Whole if self.model == Model::Absolute => {
                let high = Instruction { opcode: LUI, ..instruction.on([to]) };
                out.extend([high.to(Target::Symbol(symbol, Part::High)), add.to(Target::Symbol(symbol, Part::Low))])
            }
            Part::Whole => Self::relative(to, add, Part::RelativeHigh, out),
            Part::DynamicHigh => Self::relative(to, add, part, out),
            _ => Self::relative(
                to,
                self.load(false, self.description.word_bytes, true).on([to, to]).to(instruction.target),
                part,
                out,
            ),
        }
    }
}

impl Expansion for Riscv {
    fn copy(&self, to: Register, from: Register, bytes: u8) -> Instruction {
        let pick = |narrow, wide| Instruction::new(if bytes == 8 { wide } else { narrow }).on([to, from]);
        match (is_float(to), is_float(from)) {
            (false, false) => pick(ADDI, ADDI),
            (false, true) => pick(FMV_X_W, FMV_X_D),
            (true, false) => pick(FMV_W_X, FMV_D_X),
            (true, true) => Instruction::new(FSGNJ).on([to, from, from]).with(if bytes == 8 { DOUBLE } else { 0 }),
        }
    }

    fn exclusive_or(&self, to: Register, other: Register) -> Instruction {
        Instruction::new(XOR).on([to, to, other])
    }

    fn constant(&self, to: Register, bits: u64) -> Sequence {
        let number = sign_extend(bits, self.xlen());
        let mut best = self.build(to, number);
        if best.len() > 2 {
            let (leading, trailing) = (bits.leading_zeros(), bits.trailing_zeros());
            let raised = [bits << leading, !(!bits << leading)].map(|start| (start as i64, SRLI, leading));
            for (start, opcode, shift) in raised.into_iter().chain([(number >> trailing, SLLI, trailing)]) {
                let mut other = self.build(to, start);
                if shift != 0 && other.len() + 1 < best.len() {
                    other.extend([Instruction::new(opcode).on([to, to]).plus(shift as i32)]);
                    best = other;
                }
            }
        }
        best
    }

    fn add(&self, to: Register, left: Register, right: Register) -> Instruction {
        Instruction::new(ADD).on([to, left, right])
    }

    fn add_immediate(&self, to: Register, from: Register, amount: i64) -> Option<Instruction> {
        fits(amount, 12).then(|| Instruction::new(ADDI).on([to, from]).plus(amount as i32))
    }

    fn align_stack(&self, align_log2: u8) -> Sequence {
        let step = |opcode, to, from, immediate| Instruction::new(opcode).on([to, from]).plus(immediate);
        match i32::from(align_log2) {
            shift @ ..12 => [step(ANDI, SP, SP, -1 << shift)].into(),
            shift => [step(SRLI, RA, SP, shift), step(SLLI, SP, RA, shift)].into(),
        }
    }

    fn load(&self, float: bool, bytes: u8, signed: bool) -> Instruction {
        let opcodes = match (float, signed || bytes == self.description.word_bytes) {
            (true, _) => [FLW, FLW, FLW, FLD],
            (false, true) => [LB, LH, LW, LD],
            (false, false) => [LBU, LHU, LWU, LD],
        };
        Instruction::new(opcodes[bytes.ilog2() as usize]).marked(Marks::LOADS)
    }

    fn store(&self, float: bool, bytes: u8) -> Instruction {
        let opcodes = if float { [FSW, FSW, FSW, FSD] } else { [SB, SH, SW, SD] };
        Instruction::new(opcodes[bytes.ilog2() as usize]).marked(Marks::STORES)
    }

    fn reaches(&self, _: &Instruction, offset: i64) -> bool {
        fits(offset, 12)
    }

    fn expand(&self, instruction: Instruction, operands: &[Operand], out: &mut Vec<'_, Instruction>) -> Result {
        let register = |index: usize| operands[index].register;
        let glued = |opcode| Instruction::new(opcode).marked(Marks::GLUED);
        match (instruction.opcode, instruction.target) {
            (Opcode::ADDRESS, _) => self.address(instruction, out),
            (_, Target::Symbol(_, Part::RelativeLow)) => {
                let data = instruction.registers[0];
                let temporary =
                    if instruction.is(Marks::LOADS) && !is_float(data) { data } else { instruction.registers[1] };
                Self::relative(temporary, instruction.on([data, temporary]), Part::RelativeHigh, out)
            }
            (FMV_W_X | FMV_D_X, _) if operands.len() < 2 => out.push(instruction.on([instruction.registers[0], ZERO])),
            (SELECT, _) if register(0) == register(2) => Ok(()),
            (SELECT, _) => {
                let skip = glued(Opcode(instruction.mode)).on([register(3), register(4)]).to(Target::Nearby(2));
                out.extend([
                    skip,
                    self.copy(register(0), register(2), instruction.immediate as u8).marked(Marks::GLUED),
                ])
            }
            (COMPARE_EXCHANGE, _) => {
                let [found, status, address, expected, new] = core::array::from_fn(register);
                let (mode, is_sequential) = (instruction.mode, instruction.immediate != 0);
                out.extend([
                    glued(LR).on([found, address]).with(if is_sequential { mode } else { mode & !RELEASE }),
                    glued(BNE).on([found, expected]).to(Target::Nearby(3)),
                    glued(SC).on([status, address, new]).with(mode & !ACQUIRE),
                    glued(BNE).on([status, ZERO]).to(Target::Nearby(-3)),
                ])
            }
            (THREAD_DYNAMIC, _) => {
                let callee = Target::Symbol(crate::ir::Symbol(instruction.immediate as u32), Part::Whole);
                self.address(instruction.on([A0]).plus(0), out)?;
                out.push(Instruction::new(CALL).to(callee).marked(Marks::CALL))
            }
            _ => out.push(instruction),
        }
    }

    fn inverse(&self, branch: Instruction) -> Instruction {
        Instruction { opcode: Opcode(BEQ.0 + ((branch.opcode.0 - BEQ.0) ^ 1)), ..branch }
    }
}
