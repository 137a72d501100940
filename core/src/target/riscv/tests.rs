use core::mem::MaybeUninit;
use std::vec::Vec;

use super::Riscv;
use super::table::*;
use crate::Arena;
use crate::ir::{Architecture, Module, sign_extend};
use crate::machine::Register;
use crate::target::word::testing::{Dice, check_against_assembler};
use crate::target::word::{Encoding, Expansion, Instruction, Opcode};

fn machine(features: &'static str, is_64_bit: bool) -> Riscv {
    let mut buffer = [MaybeUninit::uninit(); 1 << 14];
    let mut module = Module::new(Arena::new(&mut buffer).unwrap(), Architecture::Riscv64).unwrap();
    module.features = features.as_bytes();
    Riscv::new(&module, is_64_bit).unwrap()
}

fn is_only_64_bit(opcode: Opcode) -> bool {
    matches!(form(opcode).bits & 0x7f, 0x1b | 0x3b) || matches!(opcode, LD | SD | LWU | FMV_X_D | FMV_D_X)
}

fn sample(opcode: Opcode, dice: &mut Dice, is_64_bit: bool) -> (Instruction, i64) {
    let format = form(opcode).format;
    let floats: [bool; 2] = match opcode {
        FLE | FLT | FEQ | FCLASS | FMV_X_W | FMV_X_D | FCVT_TO_INTEGER => [false, true],
        FLW | FLD | FSW | FSD | FMV_W_X | FMV_D_X | FCVT_FROM_INTEGER => [true, false],
        _ => [matches!(format, Format::Float(_) | Format::Unary); 2],
    };
    let mut numbers = [0; 4];
    for index in 0..4 {
        let (any, popular) = (dice.below(32) as u8, 8 + dice.below(8) as u8);
        numbers[index] =
            dice.pick(&[any, any, popular, popular, 0, 2, if index == 0 { popular } else { numbers[0] }, numbers[0]]);
    }
    // Results in the zero register are hints, and whittle tests for equality with zero on the right.
    if numbers[0] == 0 && (!matches!(format, Format::Branch | Format::Store) || matches!(opcode, BEQ | BNE)) {
        numbers[0] = 1;
    }
    let registers: [Register; 4] =
        core::array::from_fn(|index| Register(numbers[index] + 32 * u8::from(floats[index.min(1)])));
    let immediate = match format {
        Format::Shift => 1 + dice.below(if is_64_bit && !is_only_64_bit(opcode) { 63 } else { 31 }) as i64,
        Format::Upper => dice.signed(20),
        Format::Fence => dice.pick(&[0x23, 0x31, 0x33]),
        _ => dice.signed(9) << dice.below(5),
    };
    let mode = dice.below(16) as u8 & if is_64_bit { !0 } else { !LONG };
    let distance = 2 * dice.signed(if format == Format::Branch { 12 } else { 24 });
    (Instruction::new(opcode).on(registers).plus(immediate as i32).with(mode), distance)
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn every_form_is_encoded_as_an_assembler_encodes_it() {
    for (triple, is_64_bit) in [("-triple=riscv32", false), ("-triple=riscv64", true)] {
        for features in ["+m,+a,+f,+d", "+m,+a,+f,+d,+c"] {
            let opcodes = (0..FORMS.len() as u8)
                .map(Opcode)
                .filter(|&opcode| form(opcode).format != Format::Pseudo && (is_64_bit || !is_only_64_bit(opcode)));
            let mut dice = Dice(1);
            let samples: Vec<_> = opcodes
                .clone()
                .flat_map(|opcode| [opcode; 300])
                .map(|opcode| sample(opcode, &mut dice, is_64_bit))
                .collect();
            let checked =
                check_against_assembler(&machine(features, is_64_bit), &[triple, "-mattr", features], &samples);
            assert!(checked.into_iter().map(Opcode).eq(opcodes));
        }
    }
}

#[test]
fn constants_come_out_right() {
    let mut dice = Dice(2);
    for (isa, bits) in [(machine("+c", false), 32), (machine("+c", true), 64)] {
        for _ in 0..20_000 {
            let wanted = sign_extend(dice.patterned(), bits);
            let made = isa.constant(A0, wanted as u64).iter().fold(-77, |value: i64, step| {
                assert!(isa.encode(step, 0).is_some());
                let (source, immediate) =
                    (if step.registers[1] == ZERO { 0 } else { value }, i64::from(step.immediate));
                let result = match step.opcode {
                    LUI => immediate << 12,
                    ADDI => source.wrapping_add(immediate),
                    ADDIW => (source.wrapping_add(immediate) as i32).into(),
                    SLLI => source << immediate,
                    SRLI => (source as u64 >> immediate) as i64,
                    other => panic!("{other:?}"),
                };
                sign_extend(result as u64, bits)
            });
            assert_eq!(made, wanted);
        }
    }
    assert_eq!(
        [0, 2047, 4096, 0xffff_ffff, 1 << 63].map(|bits| machine("+c", true).constant(A0, bits).len()),
        [1, 1, 1, 2, 2]
    );
}
