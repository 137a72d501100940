//! Builds and runs everything that is meant for a microcontroller, and prints its footprint.

mod avr;
mod cross;
mod word;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};

use crate::whittle_binary;
use cross::Cross;

#[derive(clap::Args)]
pub struct Options {
    /// Run only these [default: all]
    #[arg(value_enum, value_name = "CHECK")]
    checks: Vec<Check>,
    /// The binary to try, with whittle-cc beside it [default: the one that WHITTLE names, or a fresh release build]
    #[arg(long, value_name = "PATH")]
    whittle: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Check {
    /// The self-tests on three boards, on the simulator and on simavr, and damaged copies of them
    SelfTest,
    /// The core running on an ATmega2560
    Avr,
    /// The whole compiler running on RV32IMAC, under QEMU
    Riscv32,
    /// The core built for a Cortex-M4F
    Thumb,
}

type Runner = fn(&Cross) -> Result<()>;

pub fn run(options: &Options) -> Result<()> {
    let cross = &Cross::new(whittle_binary(options.whittle.as_deref())?)?;
    let run_each = |checks: [(Check, Runner); 2]| {
        let mut chosen = checks.iter().filter(|(check, _)| options.checks.is_empty() || options.checks.contains(check));
        chosen.try_for_each(|(_, run)| run(cross))
    };
    // Most of each build keeps only one core busy.
    thread::scope(|scope| {
        let word = scope.spawn(|| run_each([(Check::Riscv32, word::riscv32), (Check::Thumb, word::thumb)]));
        let avr = run_each([(Check::SelfTest, avr::self_tests), (Check::Avr, avr::core)]);
        match (avr, word.join().map_err(|_| anyhow!("a check panicked"))?) {
            (Err(first), Err(second)) => Err(anyhow!("{first:#}\n{second:#}")),
            (first, second) => first.and(second),
        }
    })
}

/// The standard output of a command, which must exit with `status`.
fn output(command: &mut Command, status: i32) -> Result<Vec<u8>> {
    let done = command.stdin(Stdio::null()).output();
    let done =
        done.with_context(|| format!("cannot run {:?}; tools/setup installs what is needed", command.get_program()))?;
    let (out, err) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    ensure!(done.status.code() == Some(status), "{command:?} ended with {}, not {status}:\n{out}{err}", done.status);
    Ok(done.stdout)
}

fn text(command: &mut Command, status: i32) -> Result<String> {
    Ok(String::from_utf8(output(command, status)?)?)
}

/// The number after `label` in a report.
fn figure(report: &str, label: &str) -> Result<u64> {
    let rest = report.split_once(label).with_context(|| format!("`{label}` is not in:\n{report}"))?.1;
    Ok(rest.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap_or("").parse()?)
}
