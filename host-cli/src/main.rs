//! The `whittle` command: arguments, files and reports. Each subcommand is a module.

mod buffer;
mod failure;
mod files;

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
enum Command {}

fn main() -> ExitCode {
    let outcome: Result<ExitCode, failure::Failure> = match Arguments::parse().command {};
    outcome.unwrap_or_else(|failure| failure.report())
}
