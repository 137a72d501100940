use core::mem::MaybeUninit;
use std::vec::Vec;

use super::Aarch64;
use super::immediates::*;
use super::table::*;
use crate::Arena;
use crate::ir::{Architecture, Module, truncate};
use crate::machine::Register;
use crate::target::word::testing::{Dice, check_against_assembler};
use crate::target::word::{Instruction, Opcode};

fn sample(opcode: Opcode, dice: &mut Dice) -> (Instruction, i64) {
    let (format, first) = (form(opcode).format, dice.below(31) as u8);
    let mut registers = [0, 7, 13, 22].map(|step| Register((first + step) % 31));
    let is_wide = dice.below(2) == 1 || matches!(opcode, SMULH | UMULH);
    let (bits, mut distance) = (32 << u8::from(is_wide), 0);
    let mut special = |index: usize, register, dice: &mut Dice| {
        registers[index] = dice.pick(&[registers[index], registers[index], register])
    };
    let sets_flags = matches!(opcode, ADDS_IMMEDIATE | SUBS_IMMEDIATE | SUBS_EXTENDED | ANDS_MASK);
    let (mode, immediate) = match format {
        Format::Immediate | Format::Extended => {
            special(0, if sets_flags { ZR } else { SP }, dice);
            special(1, SP, dice);
            let number = (1 + dice.below(4095)) << dice.pick(&[0, 12]);
            let extension = dice.pick(&[0, 1, 2, 4, 5, 6, if is_wide { UXTX } else { UXTW }]);
            (extension, if format == Format::Immediate { number } else { dice.below(5) } as i64)
        }
        Format::Mask => {
            special(0, if sets_flags { ZR } else { SP }, dice);
            special(1, ZR, dice);
            let size = 2 << dice.below(5 + u64::from(is_wide));
            let element = truncate(u64::MAX, 1 + dice.below(size - 1) as u32);
            let mask =
                element.wrapping_mul(u64::MAX / truncate(u64::MAX, size as u32)).rotate_left(dice.below(64) as u32);
            (0, encode_mask(mask, bits as u32).unwrap().into())
        }
        Format::Shifted => {
            (0..3).for_each(|index| special(index, ZR, dice));
            (
                dice.below(if matches!(opcode, ADD | ADDS | SUB | SUBS) { 3 } else { 4 }) as u8,
                dice.below(bits) as i64 * dice.below(2) as i64,
            )
        }
        Format::Quarter => (0, dice.below(bits << 12) as i64),
        Format::Bitfield | Format::Insert => (0, (dice.below(bits) << 6 | dice.below(bits)) as i64),
        Format::Extract => (0, dice.below(bits) as i64),
        Format::Chained { .. } => (dice.below(14) as u8, dice.below(512) as i64),
        Format::Access { .. } if dice.below(3) == 0 => {
            (INDEXED | dice.pick(&[UXTW, UXTX, UXTW | SIGNED]) | dice.pick(&[0, SCALED]), 0)
        }
        Format::Access { size, .. } | Format::Pair { size, .. } => {
            special(1, SP, dice);
            (dice.pick(&[0, 0, PRE_INDEX, POST_INDEX]), dice.signed(13) << dice.pick(&[0, size]))
        }
        Format::Exclusive { .. } => (0, dice.below(4) as i64),
        Format::FloatImmediate => (0, dice.below(256) as i64),
        Format::InsertLane | Format::ExtractLane => (0, ((2 * dice.below(16) + 1) << dice.below(4)) as i64 % 32),
        Format::Jump | Format::Branch | Format::BranchZero | Format::BranchBit | Format::Entry(_) => {
            distance = 4 * dice.signed(27);
            (dice.below(14) as u8, if format == Format::BranchBit { dice.below(64) as i64 } else { 0 })
        }
        _ => {
            special(3, ZR, dice);
            distance = if opcode == ADR { 4 * dice.signed(19) } else { 0 };
            (dice.below(14) as u8, 0)
        }
    };
    let is_double = if matches!(opcode, FMOV_TO_INTEGER | FMOV_FROM_INTEGER) { is_wide } else { dice.below(2) == 1 };
    let widths = if is_wide { WIDE } else { 0 } | if is_double { DOUBLE } else { 0 };
    registers[3] = if matches!(format, Format::Float(_)) { V0 } else { registers[3] };
    (Instruction::new(opcode).on(registers).plus(immediate as i32).with(mode | widths), distance)
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn every_form_is_encoded_as_an_assembler_encodes_it() {
    let mut buffer = [MaybeUninit::uninit(); 1 << 14];
    let isa = Aarch64::new(&Module::new(Arena::new(&mut buffer).unwrap(), Architecture::Aarch64).unwrap()).unwrap();
    let opcodes = (0..FORMS.len() as u8).map(Opcode).filter(|&opcode| form(opcode).format != Format::Pseudo);
    let mut dice = Dice(1);
    let samples: Vec<_> =
        opcodes.clone().flat_map(|opcode| [opcode; 200]).map(|opcode| sample(opcode, &mut dice)).collect();
    assert!(check_against_assembler(&isa, &["-triple=aarch64"], &samples).into_iter().map(Opcode).eq(opcodes));
}

#[test]
fn every_mask_has_its_one_encoding() {
    let mut masks: Vec<u64> = (0..1 << 13).map(decode_mask).filter(|&mask| mask != u64::MAX).collect();
    masks.sort_unstable();
    masks.dedup();
    assert_eq!(masks.len(), 5334);
    assert!(masks.iter().all(|&mask| encode_mask(mask, 64).map(decode_mask) == Some(mask)));
    let mut dice = Dice(3);
    for number in (0..20_000).map(|_| dice.patterned()) {
        assert_eq!(encode_mask(number, 64).is_some(), masks.binary_search(&number).is_ok(), "{number:#x}");
    }
}

#[test]
fn float_immediates_round_trip() {
    for encoded in 0..256 {
        let number = decode_float(encoded);
        assert_eq!(encode_float(number.to_bits().into(), false), Some(encoded));
        assert_eq!(encode_float(f64::from(number).to_bits(), true), Some(encoded));
    }
    assert_eq!([0.0, 0.1, 32.0, 0.0625, f64::NAN].map(|number| encode_float(number.to_bits(), true)), [None; 5]);
}

#[test]
fn constants_come_out_right() {
    let mut dice = Dice(2);
    for wanted in (0..20_000).map(|_| dice.patterned()) {
        let made = constant(X0, wanted).iter().fold(77, |value: u64, step| {
            let (place, quarter) = (16 * (step.immediate >> 16), u64::from(step.immediate as u16));
            let result = match step.opcode {
                MOVZ => quarter << place,
                MOVN => !(quarter << place),
                MOVK => value & !(0xffff << place) | quarter << place,
                _ => decode_mask(step.immediate),
            };
            truncate(result, if step.mode & WIDE != 0 { 64 } else { 32 })
        });
        assert_eq!(made, wanted);
    }
    assert_eq!(
        [0, u64::MAX, 0xffff_fffe, 0x5555_5555_5555_1234, 0x1234_5678].map(|bits| constant(X0, bits).len()),
        [1, 1, 1, 2, 2]
    );
}
