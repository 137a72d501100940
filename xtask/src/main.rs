//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod devices;
mod firmware;
mod scaling;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;

/// Development tasks for whittle.
#[derive(Parser)]
enum Task {
    /// Measure AVR code beside avr-gcc and LLVM, and rewrite the performance page. Needs `tools/setup`.
    Bench(bench::Options),
    /// Regenerate the device tables. Needs avr-gcc and avr-libc.
    Devices(devices::Options),
    /// Build and run the self-tests, and the core on microcontrollers. Needs `tools/setup`.
    Firmware(firmware::Options),
    /// Check that ten times the input costs about ten times the time and memory. Needs Linux.
    Scaling(scaling::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::Devices(options) => devices::run(&options),
        Task::Firmware(options) => firmware::run(&options),
        Task::Scaling(options) => scaling::run(&options),
    }
}

/// The root of the workspace.
fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The binary to measure: the `given` one, the one that `WHITTLE` names, or else a fresh release build.
fn whittle_binary(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given.map(Path::to_owned).or_else(|| std::env::var_os("WHITTLE").map(PathBuf::from)) {
        return Ok(std::path::absolute(path)?);
    }
    let build = Command::new(env!("CARGO")).args(["build", "--release", "--bins"]).current_dir(workspace()).status()?;
    ensure!(build.success(), "whittle does not build");
    Ok(workspace().join("target/release/whittle"))
}
