//! Generates the device tables.
//!
//! Microchip's ATDF files, which the `avr-device` crate ships, are the first source. Parts that have none are described
//! by avr-libc's headers. avr-gcc's specs say which architecture a part belongs to, and list its errata.

mod atdf;
mod chips;
mod gcc;
mod parts;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The release whose ATDF files the committed tables come from.
const AVR_DEVICE: &str = "avr-device@0.9.0";

/// Parts that no source describes, each with a part from the same datasheet that differs only in its pins.
const SIBLINGS: [(&str, &str); 7] = [
    ("attiny406", "attiny404"),
    ("attiny806", "attiny804"),
    ("attiny807", "attiny804"),
    ("attiny814", "attiny816"),
    ("attiny1607", "attiny1606"),
    ("attiny1616", "attiny1617"),
    ("attiny3216", "attiny3217"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Fail if a committed table differs from what would be generated, and write nothing.
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = atdf_folder()?;
    let mut parts = gcc::parts()?;
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "atdf") {
            let name = path.file_stem().context("an ATDF file has no name")?.to_string_lossy().into_owned();
            let part = atdf::part(&fs::read_to_string(&path)?, parts.get(&name)).with_context(|| name.clone())?;
            parts.insert(name, part);
        }
    }
    for chip in chips::CHIPS {
        let description = chips::describe(&fs::read_to_string(folder.join(format!("{chip}.atdf")))?)?;
        update(&format!("sim/src/chip/tables/{chip}.txt"), &description, options)?;
    }
    for (name, sibling) in SIBLINGS {
        parts.insert(name.into(), parts.get(sibling).context(sibling)?.clone());
    }
    parts.retain(|_, part| part.flash_bytes != 0);
    update("core/src/target/avr/device/table.rs", &parts::table(parts)?, options)
}

fn update(file: &str, text: &str, options: &Options) -> Result<()> {
    let path = crate::workspace().join(file);
    if options.check {
        ensure!(fs::read_to_string(&path)? == text, "{file} is out of date: run `cargo xtask devices`");
        return Ok(());
    }
    fs::write(&path, text).with_context(|| format!("writing {file}"))
}

/// Has Cargo download `avr-device`, and finds the ATDF files in its cache.
fn atdf_folder() -> Result<PathBuf> {
    output(Command::new("cargo").args(["info", "--quiet", AVR_DEVICE]))?;
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("CARGO_HOME is not set")?;
    let inside = Path::new(&AVR_DEVICE.replace('@', "-")).join("vendor");
    let registries = fs::read_dir(home.join("registry/src"))?.flatten();
    let found = registries.map(|registry| registry.path().join(&inside)).find(|folder| folder.is_dir());
    found.with_context(|| format!("{AVR_DEVICE} is not in Cargo's cache"))
}

/// What a command prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("running {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Reads a decimal or `0x` number, as both ATDF files and C write them.
fn number(text: &str) -> Result<u32> {
    let text = text.trim_end_matches(['U', 'L', 'u', 'l']);
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16));
    parsed.with_context(|| format!("`{text}` is not a number"))
}
