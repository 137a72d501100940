//! A line of text for every step: the cycle, the place, the instruction, and the registers and flags that it changed.

use std::fmt::Write;

use whittle_sim::{Action, Machine, Step};

use super::program::Program;

#[derive(Default)]
pub struct Trace {
    /// The lines that have not been written yet.
    pub text: String,
    registers: [u8; 32],
    sreg: u8,
}

impl Trace {
    pub fn record(&mut self, machine: &Machine, step: Step, program: &Program) {
        let what = match step.action {
            Action::Instruction => program.disassemble(machine, step.address),
            Action::Interrupt(vector) => format!("(interrupt {vector})"),
            Action::Sleep => format!("(asleep for {} cycles)", step.cycles),
            Action::Reset => "(reset)".into(),
        };
        let (cycle, place) = (machine.cycles() - step.cycles, program.symbols().describe(step.address));
        let mut line = format!("{cycle:>10} {:#07x} {place:<28} {what:<24}", step.address);
        for (number, (new, old)) in machine.registers().iter().zip(self.registers).enumerate() {
            if *new != old {
                _ = write!(line, " r{number}={new:#04x}");
            }
        }
        if machine.sreg() != self.sreg {
            let flags = "ITHSVNZC".chars().enumerate();
            line.push(' ');
            line.extend(flags.map(|(index, flag)| if machine.sreg() << index & 0x80 != 0 { flag } else { '-' }));
        }
        (self.registers, self.sreg) = (*machine.registers(), machine.sreg());
        self.text.extend([line.trim_end(), "\n"]);
    }
}
