//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod devices;

use std::path::Path;

use anyhow::Result;
use clap::Parser;

/// Development tasks for whittle.
#[derive(Parser)]
enum Task {
    /// Measure AVR code beside avr-gcc and LLVM, and rewrite the performance page. Needs `tools/setup`.
    Bench(bench::Options),
    /// Regenerate the device tables. Needs avr-gcc and avr-libc.
    Devices(devices::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::Devices(options) => devices::run(&options),
    }
}

/// The root of the workspace.
fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}
