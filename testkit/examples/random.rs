//! Prints a random program whose `main` returns 0 if it was compiled right.
//!
//! `cargo run -p whittle-testkit --example random -- avr 17 wide floats`

use whittle_core::ir::Architecture;
use whittle_testkit::random::{self, Options, Widths};

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let named =
        [("aarch64", Architecture::Aarch64), ("riscv32", Architecture::Riscv32), ("riscv64", Architecture::Riscv64)];
    let architecture = named.into_iter().find(|(name, _)| has(name)).map_or(Architecture::Avr, |(_, it)| it);
    let mut numbers = arguments.iter().filter_map(|argument| argument.parse::<u32>().ok());
    let (seed, usual) = (numbers.next().unwrap_or(0), Options::new(architecture));
    let widths = if has("wide") { Widths::Wide } else { usual.widths };
    let options =
        Options { widths, floats: has("floats"), statements: numbers.next().unwrap_or(usual.statements), ..usual };
    let program = random::program(seed.into(), &options);
    print!("{}", random::with_main(&program, whittle_testkit::checksum(&program)));
}
