//! The compiler itself needs little stack.

use whittle_core::ir::Architecture;
use whittle_testkit::avr::{LEVELS, compile};
use whittle_testkit::random::{self, Options, Widths};

#[test]
fn a_thread_with_64_kib_of_stack_compiles_large_programs() {
    for (seed, level) in (0..).zip(LEVELS) {
        let options = Options { statements: 80, widths: Widths::Wide, floats: true, ..Options::new(Architecture::Avr) };
        let program = random::program(seed, &options);
        let thread =
            std::thread::Builder::new().stack_size(64 << 10).spawn(move || compile(&program, "atmega2560", level));
        thread.unwrap().join().unwrap().unwrap();
    }
}
