//! Builds C programs with clang and whittle, and runs them under QEMU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub qemu: &'static str,
    pub flags: &'static [&'static str],
}

pub const AARCH64: Machine = Machine { qemu: "qemu-aarch64", flags: &["--target=aarch64-linux-gnu"] };
pub const RV64GC: Machine = Machine { qemu: "qemu-riscv64", flags: &["--target=riscv64-linux-gnu", "-march=rv64gc"] };
pub const RV32IMAC: Machine = rv32(&["--target=riscv32-unknown-elf", "-march=rv32imac", "-mabi=ilp32"]);
pub const LINUX: [Machine; 2] = [AARCH64, RV64GC];
pub const ALL: [Machine; 7] = [
    AARCH64,
    RV64GC,
    RV32IMAC,
    rv32(&["--target=riscv32-unknown-elf", "-march=rv32imafdc", "-mabi=ilp32d", "-mcmodel=medany"]),
    rv32(&["--target=riscv32-unknown-elf", "-march=rv32imafc", "-mabi=ilp32f"]),
    rv32(&["--target=riscv32-unknown-elf", "-march=rv32ia", "-mabi=ilp32", "-mno-relax"]),
    Machine {
        qemu: "qemu-riscv64",
        flags: &["--target=riscv64-unknown-elf", "-march=rv64imac", "-mabi=lp64", "-mcmodel=medany"],
    },
];
pub const LEVELS: [&str; 3] = ["-O0", "-O2", "-Os"];

const fn rv32(flags: &'static [&'static str]) -> Machine {
    Machine { qemu: "qemu-riscv32", flags }
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&done.stdout).into_owned();
    assert!(
        done.status.success(),
        "{command:?}: {}\n{printed:.2000}{:.2000}",
        done.status,
        String::from_utf8_lossy(&done.stderr)
    );
    printed
}

/// A folder of files for one machine.
pub struct Build {
    pub machine: Machine,
    folder: PathBuf,
}

impl Build {
    pub fn new(test: &str, machine: Machine) -> Self {
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(test).join(machine.flags.concat().replace(['-', '='], "_"));
        fs::create_dir_all(&folder).unwrap();
        Self { machine, folder }
    }

    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        path
    }

    fn clang(&self) -> Command {
        let mut command = Command::new("clang-22");
        command.args(self.machine.flags).arg("-w");
        command
    }

    /// Runs clang on one file, and returns the one with the new extension that it makes.
    pub fn translate(&self, source: &Path, flags: &[&str], extension: &str) -> PathBuf {
        let made = source.with_extension(extension);
        output(self.clang().args(flags).arg(source).arg("-o").arg(&made));
        made
    }

    pub fn ir(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        self.translate(&self.file(&format!("{name}.c"), source), &[flags, &["-S", "-emit-llvm"]].concat(), "ll")
    }

    pub fn whittle(&self, ir: &Path, flags: &[&str], extension: &str) -> PathBuf {
        let made = ir.with_extension(extension);
        output(Command::new(env!("CARGO_BIN_EXE_whittle")).arg("compile").args(flags).arg(ir).arg("-o").arg(&made));
        made
    }

    /// Linux programs are linked by lld with glibc. The others are linked by GNU ld with picolibc.
    pub fn link(&self, name: &str, objects: &[&Path], flags: &[&str]) -> PathBuf {
        let program = self.folder.join(name);
        if self.machine.flags[0].ends_with("linux-gnu") {
            output(self.clang().arg("-fuse-ld=lld").args(objects).args(flags).args(["-lm", "-o"]).arg(&program));
            return program;
        }
        let start = self.translate(&self.file("start.S", include_str!("programs/start.S")), &["-c"], "o");
        let gcc = || {
            let mut command = Command::new("riscv64-unknown-elf-gcc");
            command.args(&self.machine.flags[1..]);
            command
        };
        let library = format!(
            "/usr/lib/picolibc/riscv64-unknown-elf/lib/{}/libc.a",
            output(gcc().arg("-print-multi-directory")).trim()
        );
        output(
            gcc().arg("-nostdlib").arg(start).args(objects).args(flags).args([&library, "-lgcc", "-o"]).arg(&program),
        );
        program
    }

    /// The program must exit with 0. Those here exit with the line of a check that fails.
    pub fn run(&self, program: &Path) -> String {
        let root = format!("/usr/{}-linux-gnu", self.machine.qemu.trim_start_matches("qemu-"));
        output(Command::new("timeout").args(["60", self.machine.qemu, "-L", &root]).arg(program))
    }

    pub fn run_static(&self, objects: &[&Path]) -> String {
        self.run(&self.link("program", objects, &["-static"]))
    }
}
