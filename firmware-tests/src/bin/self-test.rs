//! Runs each kernel on each of its cases, and compares the result and the cycles with what the build predicted.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware_tests::board::{self, Stopwatch};
use firmware_tests::flash::Flash;
use firmware_tests::{inputs, verdict};

type Kernel = extern "C" fn(operand: u64, case: u8) -> u64;

// Defines `check_all`, which calls `Tally::check` for each kernel.
include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

#[derive(Default)]
struct Tally {
    kernels: u16,
    cases: u16,
    wrong_results: u16,
    wrong_cycles: u16,
    /// The first kernels that failed.
    failed: heapless::Vec<defmt::Str, 8>,
}

/// One copy of this times every call, so its own share is always the same.
#[inline(never)]
fn timed(kernel: Kernel, operand: u64, case: u8) -> (u64, u16) {
    let stopwatch = Stopwatch::start();
    let result = kernel(operand, case);
    (result, stopwatch.cycles())
}

extern "C" fn only_return(operand: u64, _: u8) -> u64 {
    operand
}

impl Tally {
    #[inline(never)]
    fn check(&mut self, name: defmt::Str, kernel: Kernel, results: &Flash<[[u8; 8]]>, cycles: &Flash<[[u8; 2]]>) {
        let (_, overhead) = timed(black_box(only_return), 0, 0);
        let (before, mut least, mut most) = ((self.wrong_results, self.wrong_cycles), u16::MAX, 0);
        let expectations = results.rows().map(u64::from_le_bytes).zip(cycles.rows().map(u16::from_le_bytes));
        for (case, (expected, predicted)) in (0..).zip(expectations) {
            let (result, elapsed) = timed(kernel, inputs::operand(case), case);
            let measured = elapsed.wrapping_sub(overhead);
            if result != expected {
                defmt::error!("{=istr}, case {=u8}: gave {=u64:#x}, not {=u64:#x}", name, case, result, expected);
                self.wrong_results += 1;
            }
            if measured != predicted {
                defmt::error!("{=istr}, case {=u8}: took {=u16} cycles, not {=u16}", name, case, measured, predicted);
                self.wrong_cycles += 1;
            }
            (least, most) = (least.min(measured), most.max(measured));
            self.cases += 1;
        }
        self.kernels += 1;
        if before == (self.wrong_results, self.wrong_cycles) {
            defmt::info!("{=istr}: right, in {=u16} to {=u16} cycles", name, least, most);
        } else {
            _ = self.failed.push(name);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    board::start();
    let mut tally = Tally::default();
    check_all(&mut tally);
    let Tally { kernels, cases, wrong_results, wrong_cycles, failed } = &tally;
    failed.iter().for_each(|name| defmt::error!("{=istr} failed", name));
    defmt::println!(
        "{=u16} kernels, {=u16} cases: {=u16} wrong results, {=u16} wrong cycle counts",
        kernels,
        cases,
        wrong_results,
        wrong_cycles
    );
    verdict::finish(failed.is_empty())
}
