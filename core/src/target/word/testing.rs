//! What the tests of both instruction tables share.

use std::io::Write;
use std::process::{Command, Stdio};
use std::string::String;
use std::vec::Vec;

use super::{Instruction, Isa};

/// A seeded source of choices.
pub struct Dice(pub u64);

impl Dice {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0.rotate_left(32) ^ self.0 >> 11
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// A signed number of at most `bits` bits, in which every magnitude is about as likely.
    pub fn signed(&mut self, bits: u32) -> i64 {
        self.next() as i64 >> (63 - self.below(bits.into()))
    }

    /// A number with long runs of equal bits.
    pub fn patterned(&mut self) -> u64 {
        let runs = (0..self.below(7)).fold(0, |number, _| number ^ u64::MAX << self.below(64));
        let mixed = self.next();
        self.pick(&[runs, runs, mixed, runs & mixed, runs | mixed, runs.rotate_left(32), runs & 0xffff_ffff])
    }
}

fn pipe(tool: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let mut child = Command::new(tool)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect(tool);
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{tool}: {:.2000}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Checks that `llvm-mc` makes the same bytes from the text of each instruction, whose label is at the
/// distance given. Those that cannot be encoded are left out; returns the opcodes that could be.
pub fn check_against_assembler(isa: &dyn Isa, options: &[&str], samples: &[(Instruction, i64)]) -> Vec<u8> {
    let mut lines = Vec::new();
    for (instruction, distance) in samples {
        let Some(encoded) = isa.encode(instruction, *distance) else { continue };
        let label = std::format!(".L{}", lines.len());
        let mut text = std::format!(".set {label}, .{distance:+}\n").into_bytes();
        isa.print(instruction, &label, *distance, &mut |bytes: &[u8]| {
            text.write_all(bytes).map_err(|_| crate::Error::Output)
        })
        .unwrap();
        lines.push((instruction.opcode.0, text, encoded));
    }
    let source: Vec<u8> = lines.iter().flat_map(|line| line.1.iter().copied()).collect();
    let object = pipe("llvm-mc-22", &[options, &["-filetype=obj", "-o", "-"]].concat(), &source);
    let theirs = pipe("llvm-objcopy-22", &["-O", "binary", "-j", ".text", "-", "-"], &object);
    let mut rest = &theirs[..];
    for (_, text, encoded) in &lines {
        let own = rest.split_off(..usize::from(encoded.bytes)).unwrap();
        assert_eq!(&encoded.bits.to_le_bytes()[..own.len()], own, "{}", String::from_utf8_lossy(text));
    }
    assert!(rest.is_empty());
    let mut opcodes: Vec<u8> = lines.iter().map(|line| line.0).collect();
    opcodes.sort_unstable();
    opcodes.dedup();
    opcodes
}
