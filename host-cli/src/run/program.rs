//! The firmware being run, and what its file knows about its addresses.

use std::cell::OnceCell;

use whittle_sim::{Firmware, Lines, Machine, Symbols};

use crate::failure::Failure;
use crate::files::Input;

pub struct Program {
    file: Input,
    pub firmware: Firmware,
    lines: OnceCell<Lines>,
}

impl Program {
    pub fn parse(file: Input) -> Result<Program, Failure> {
        let firmware = Firmware::parse(&file.bytes).map_err(|error| Failure::new(format!("{}: {error}", file.name)))?;
        Ok(Program { file, firmware, lines: OnceCell::new() })
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn bytes(&self) -> &[u8] {
        &self.file.bytes
    }

    pub fn symbols(&self) -> &Symbols {
        self.firmware.symbols()
    }

    pub fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::parse(&self.file.bytes))
    }

    /// Such as `main+0x1a at src/main.c:12`.
    pub fn locate(&self, address: u32) -> String {
        let place = self.symbols().describe(address);
        match self.lines().at(address) {
            Some(line) => format!("{place} at {line}"),
            None => place,
        }
    }

    /// The instruction at an address, with its target by name.
    pub fn disassemble(&self, machine: &Machine, address: u32) -> String {
        match machine.instruction_at(address) {
            Some(instruction) => match machine.direct_target(address, instruction) {
                Some(target) => instruction.with_operand(self.symbols().describe(target)).to_string(),
                None => instruction.to_string(),
            },
            None => "(no instruction)".into(),
        }
    }
}
