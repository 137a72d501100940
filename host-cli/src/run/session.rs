//! Runs a machine in slices, and between them passes on what it has produced.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use whittle_sim::{Action, Machine, Profile, Step, Stop};

use super::Arguments;
use super::input::StandardInput;
use super::program::Program;
use crate::failure::Failure;

/// About a millisecond of the host's time.
const SLICE_CYCLES: u64 = 1 << 22;
/// Short enough for a trace to be written in pieces of a few megabytes.
const TRACED_SLICE_CYCLES: u64 = 1 << 15;
const REALTIME_SLICE: Duration = Duration::from_millis(2);

pub struct Session<'a> {
    arguments: &'a Arguments,
    program: &'a Program,
    input: StandardInput,
    profile: Option<Profile<'a>>,
    trace: Option<Trace>,
    warnings_shown: usize,
    /// The moment that simulated time is counted from.
    started: Instant,
}

/// The text of a trace that is not written yet, and the state that its next line is compared with.
#[derive(Default)]
struct Trace {
    text: String,
    registers: [u8; 32],
    sreg: u8,
}

pub fn warn(message: impl Display) {
    // With standard error closed there is nowhere left to complain.
    _ = writeln!(io::stderr(), "warning: {message}");
}

impl<'a> Session<'a> {
    pub fn new(arguments: &'a Arguments, program: &'a Program, machine: &mut Machine) -> Result<Self, Failure> {
        let input = StandardInput::default();
        if machine.usart_count() != 0 {
            let input = input.clone();
            machine.feed_usart(0, move || input.next_byte());
        }
        let is_profiled = arguments.profile || arguments.listing.is_some() || arguments.flame_graph.is_some();
        Ok(Session {
            arguments,
            program,
            input,
            profile: is_profiled.then(|| Profile::new(program.symbols())),
            trace: arguments.trace.then(Trace::default),
            warnings_shown: 0,
            started: Instant::now(),
        })
    }

    pub fn run(&mut self, machine: &mut Machine) -> Result<Stop, Failure> {
        let limit = self.arguments.max_cycles.unwrap_or(u64::MAX);
        let slice = match self.arguments {
            Arguments { realtime: true, .. } => machine.cycles_in(REALTIME_SLICE),
            Arguments { trace: true, .. } => TRACED_SLICE_CYCLES,
            _ => SLICE_CYCLES,
        };
        loop {
            let stop = self.run_slice(machine, slice.min(limit.saturating_sub(machine.cycles())));
            self.pass_on(machine)?;
            match stop {
                Stop::CycleLimit if machine.cycles() < limit => {}
                Stop::EndlessLoop | Stop::EndlessSleep if self.input.wait() => {
                    self.started = Instant::now().checked_sub(machine.elapsed()).unwrap_or(self.started);
                }
                _ => return Ok(stop),
            }
            if self.arguments.realtime {
                std::thread::sleep(machine.elapsed().saturating_sub(self.started.elapsed()));
            }
        }
    }

    /// Delivers what is still on its way, and gives the profile if one was asked for.
    pub fn finish(mut self, machine: &mut Machine) -> Result<Option<Profile<'a>>, Failure> {
        machine.flush_usarts();
        self.pass_on(machine)?;
        Ok(self.profile)
    }

    fn run_slice(&mut self, machine: &mut Machine, cycles: u64) -> Stop {
        if self.profile.is_none() && self.trace.is_none() {
            return machine.run(cycles);
        }
        machine.run_observed(cycles, |machine, step| {
            self.observe(machine, step);
            ControlFlow::Continue(())
        })
    }

    fn observe(&mut self, machine: &Machine, step: Step) {
        if let Some(profile) = &mut self.profile {
            profile.record(machine, step);
        }
        if let Some(trace) = &mut self.trace {
            trace.record(machine, step, self.program);
        }
    }

    fn pass_on(&mut self, machine: &mut Machine) -> Result<(), Failure> {
        if let Some(trace) = &mut self.trace {
            let written = io::stderr().write_all(std::mem::take(&mut trace.text).as_bytes());
            written.map_err(|error| Failure::new(format!("cannot write the trace: {error}")))?;
        }
        machine.warnings()[self.warnings_shown..].iter().for_each(warn);
        self.warnings_shown = machine.warnings().len();

        let output = machine.take_usart_output(0);
        (1..machine.usart_count()).for_each(|other| drop(machine.take_usart_output(other)));
        let mut out = io::stdout().lock();
        let written = out.write_all(&output).and_then(|()| out.flush());
        written.map_err(|error| Failure::new(format!("cannot write the firmware's output: {error}")))
    }
}

impl Trace {
    fn record(&mut self, machine: &Machine, step: Step, program: &Program) {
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
