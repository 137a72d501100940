//! The core on 32-bit microcontrollers.

use std::process::Command;

use anyhow::{Result, ensure};

use super::cross::{Cross, scratch};
use super::{figure, output, text};

const LEAST_INSTRUCTIONS: u64 = 200;
const MOST_RAM: u64 = 128 << 10;
const MOST_IMAGE: u64 = 768 << 10;

pub fn riscv32(cross: &Cross) -> Result<()> {
    output(cross.build("examples/riscv32", "word").arg("--release"), 0)?;
    let mut qemu = Command::new("timeout");
    qemu.args("60 qemu-system-riscv32 -machine virt -bios none -display none -monitor none -serial stdio".split(' '));
    qemu.arg("-kernel").arg(scratch().join("word/riscv32imac-unknown-none-elf/release/compile-on-riscv32"));
    let report = text(&mut qemu, 0)?;
    report.lines().for_each(|line| println!("riscv32: {line}"));
    ensure!(figure(&report, "instructions:")? >= LEAST_INSTRUCTIONS, "the function is too short to prove anything");
    ensure!(figure(&report, "RAM bytes:")? <= MOST_RAM, "it takes over {MOST_RAM} bytes of RAM");
    ensure!(figure(&report, "image bytes:")? <= MOST_IMAGE, "its image is over {MOST_IMAGE} bytes");
    Ok(())
}

pub fn thumb(cross: &Cross) -> Result<()> {
    let mut cargo = cross.build("core", "word");
    cargo.args(["--target=thumbv7em-none-eabihf", "-Zbuild-std=core,alloc"]).env("CARGO_INCREMENTAL", "0");
    output(cargo.arg("--config=profile.dev.package.\"*\".opt-level=0"), 0)?;
    println!("thumbv7em: the core builds");
    Ok(())
}
