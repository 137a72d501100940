//! The `whittle` command: arguments, files and reports. Each subcommand is a module.

mod buffer;
mod failure;
mod files;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Compiles LLVM IR for AVR, AArch64 and RISC-V, and simulates AVR firmware.
#[derive(Parser)]
#[command(name = "whittle", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate AVR firmware, with its first USART as standard input and output
    Run(run::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.unwrap_or_else(|failure| failure.report())
}
