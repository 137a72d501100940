//! Translates hot AVR code to x86-64, with the interpreter's exact state and cycles.
//!
//! The unit is a *trace*: a path with one entry that runs on through untaken branches, jumps and calls. Traces jump
//! straight to each other, with the busiest AVR registers in the same host registers throughout.
//!
//! Translated code touches only registers, RAM, flash and I/O registers that can be read as stored. For anything else it
//! leaves *before* the instruction, which the interpreter then runs. So nothing in it can move the deadline, and each
//! trace needs just one test: that it will end at least [`HORIZON`] cycles before then. The interpreter does the rest.
//!
//! That margin is also what lets flags be dropped. A flag is not computed if every path overwrites it within the horizon,
//! and before anything that might leave translated code for a peripheral or a fault. Whichever engine runs those few
//! instructions, the flag is right again before anyone can see it.
#![allow(clippy::useless_conversion, reason = "dynasm converts every register number that it is given")]

mod arithmetic;
mod assembler;
mod buffer;
mod control;
mod flags;
pub(crate) mod frame;
mod memory;
mod trace;

use std::collections::HashMap;

use crate::chip::Chip;
use crate::cpu::interpreter::{Outcome, Pause};
use assembler::{Exit, Gateway, Translator};
use buffer::CodeBuffer;
use frame::{COUNTER_SHIFT, MOST_CYCLES_PER_ENTRY};

/// How many cycles ahead a flag's fate is followed.
const HORIZON: u64 = 24;
/// With fewer cycles left than this, entering translated code does not pay.
const SHORTEST_ENTRY: u64 = HORIZON + 32;

/// Runs shorter than this never map any memory for code.
const WARM_UP_CYCLES: u64 = 20_000;
/// How often an address is reached before a trace is made for it.
const HOT_VISITS: u8 = 24;
/// The heat of an address where Rust never enters translated code: no trace can start there, or it soon leaves again.
const INTERPRETED: u8 = u8::MAX;
/// Entering and leaving take about as long as interpreting this many instructions.
const ITEMS_WORTH_ENTERING: usize = 16;

#[derive(Default)]
pub(crate) struct Jit {
    /// `None` inside means that the host refuses executable memory.
    cache: Option<Option<Cache>>,
}

/// The translations of one version of the flash.
struct Cache {
    buffer: CodeBuffer,
    gateway: Gateway,
    generation: u32,
    /// By word address: the offset of its trace, or zero, where the code to leave is.
    entries: Vec<u32>,
    heat: Vec<u8>,
    /// For each address without a trace, the jumps that should go to it once it has one.
    waiting: HashMap<u32, Vec<u32>>,
}

impl Jit {
    /// Runs until the cycle count reaches `deadline`, or until a pause other than a jump.
    pub fn run(&mut self, chip: &mut Chip, deadline: u64, is_eager: bool) -> Outcome {
        if chip.cpu.progress.cycles < WARM_UP_CYCLES && !is_eager {
            return chip.interpret::<false>(deadline.min(WARM_UP_CYCLES));
        }
        let cache = self.cache.get_or_insert_with(|| Cache::new(chip));
        let Some(cache) = cache.as_mut().filter(|_| chip.bus.shared.lpm_diversion.is_none()) else {
            return chip.interpret::<false>(deadline);
        };
        if cache.generation != chip.flash.generation {
            cache.clear(chip);
        }
        while chip.cpu.progress.cycles + SHORTEST_ENTRY <= deadline {
            let Some(entry) = cache.entry(chip, if is_eager { 0 } else { HOT_VISITS }) else {
                match chip.interpret::<true>(deadline) {
                    Err(Pause::Jumped) => continue,
                    outcome => return outcome,
                }
            };
            let budget = deadline - chip.cpu.progress.cycles - HORIZON;
            match cache.enter(chip, entry, budget.min(MOST_CYCLES_PER_ENTRY)) {
                Exit::Untranslated => {}
                Exit::OutOfTime if budget > MOST_CYCLES_PER_ENTRY => {}
                Exit::OutOfTime => break,
                Exit::Slow => return Err(Pause::Slow),
                Exit::Idle => return Err(Pause::Idle),
            }
        }
        chip.interpret::<false>(deadline)
    }
}

impl Cache {
    fn new(chip: &Chip) -> Option<Cache> {
        let mut buffer = CodeBuffer::new()?;
        let (code, gateway) = assembler::gateway();
        buffer.append(&code);
        let mut cache =
            Cache { buffer, gateway, generation: 0, entries: Vec::new(), heat: Vec::new(), waiting: HashMap::new() };
        cache.clear(chip);
        Some(cache)
    }

    fn clear(&mut self, chip: &Chip) {
        let words = chip.flash.words() as usize;
        self.buffer.truncate(self.gateway.bytes);
        (self.generation, self.entries, self.heat) = (chip.flash.generation, vec![0; words], vec![0; words]);
        self.waiting.clear();
    }

    /// The trace for the program counter, made now if the address has become hot.
    #[inline]
    fn entry(&mut self, chip: &mut Chip, visits: u8) -> Option<u32> {
        let pc = chip.cpu.progress.pc;
        match (*self.entries.get(pc as usize)?, &mut self.heat[pc as usize]) {
            (_, &mut INTERPRETED) => None,
            (0, heat) if *heat < visits => {
                *heat += 1;
                None
            }
            (0, _) => self.translate(chip, pc, visits != 0),
            (entry, _) => Some(entry),
        }
    }

    #[cold]
    fn translate(&mut self, chip: &mut Chip, pc: u32, is_thrifty: bool) -> Option<u32> {
        if self.buffer.is_nearly_full() {
            self.clear(chip);
        }
        let trace = trace::select(chip, pc, &self.entries);
        if trace.items.is_empty() || is_thrifty && trace.soon_leaves(ITEMS_WORTH_ENTERING) {
            self.heat[pc as usize] = INTERPRETED;
        }
        if trace.items.is_empty() {
            return None;
        }
        let entry = self.buffer.next_offset();
        self.entries[pc as usize] = entry;
        let (code, unlinked) = Translator::new(chip, &self.entries, self.gateway, entry).translate(&trace);
        self.buffer.append(&code);
        for (target, site) in unlinked {
            self.waiting.entry(target).or_default().push(site);
        }
        for site in self.waiting.remove(&pc).unwrap_or_default() {
            self.buffer.overwrite(site, &assembler::displacement(site, entry));
        }
        Some(entry)
    }

    /// Runs translated code for at most `budget` cycles.
    fn enter(&mut self, chip: &mut Chip, entry: u32, budget: u64) -> Exit {
        let cpu = &mut *chip.cpu;
        let counter = ((budget + 1) << COUNTER_SHIFT) - 1;
        cpu.frame.load(&cpu.registers, cpu.progress.sreg.bits(), counter);
        cpu.frame.entries = self.entries.as_ptr().expose_provenance();
        cpu.frame.flash = chip.flash.bytes().as_ptr().expose_provenance();
        let exit = self.buffer.call(self.gateway, cpu, entry);

        let spent = counter - cpu.frame.counter;
        cpu.progress.cycles += spent >> COUNTER_SHIFT;
        cpu.progress.instructions += spent & ((1 << COUNTER_SHIFT) - 1);
        let (registers, sreg) = cpu.frame.unload();
        (cpu.registers, cpu.progress.sreg) = (registers, sreg.into());
        exit
    }
}
