//! Code that takes an exact number of cycles, on every core.
//!
//! A counter of `n` bytes takes `n` cycles to load, and `n + 2` for each round but the last, whose
//! branch is one cycle quicker. Jumps to the next instruction and a `nop` make up the rest.

use crate::target::avr::assembly::Condition;
use crate::target::avr::isa::{Instruction, Mnemonic};

/// Below this, a loop is no shorter than idling.
const SHORTEST_LOOP: u32 = 7;

pub fn delay_counter_bytes(cycles: u32) -> usize {
    let longest = |bytes: u64| ((bytes + 2) << (8 * bytes)) + bytes - 1;
    if cycles < SHORTEST_LOOP {
        0
    } else {
        (1..4).find(|&bytes| u64::from(cycles) <= longest(bytes)).unwrap_or(4) as usize
    }
}

pub fn instructions(cycles: u32, counter: [u8; 4]) -> impl Iterator<Item = Instruction> {
    let bytes = delay_counter_bytes(cycles);
    let (round, setup) = (bytes as u32 + 2, (bytes as u32).saturating_sub(1));
    let rounds = if bytes == 0 { 0 } else { (cycles - setup) / round };
    let rest = cycles - setup - rounds * round;
    let counter = counter.into_iter().take(bytes);
    let load = counter
        .clone()
        .zip(rounds.to_le_bytes())
        .map(|(register, byte)| Instruction::new(Mnemonic::Ldi, register, 0, byte.into()));
    let count = counter.enumerate().map(|(index, register)| {
        Instruction::new(if index == 0 { Mnemonic::Subi } else { Mnemonic::Sbci }, register, 0, (index == 0).into())
    });
    let idle = (0..rest)
        .step_by(2)
        .map(move |done| Instruction::new(if rest - done > 1 { Mnemonic::Rjmp } else { Mnemonic::Nop }, 0, 0, 0));
    load.chain(count).chain((bytes > 0).then(|| Condition::NE.branch(-1 - bytes as i32))).chain(idle)
}
