//! Seeded random programs in LLVM's text IR.
//!
//! A program has no undefined behaviour, always ends, and calls nothing that it does not define. Its
//! `i32 @test()` returns a checksum of nearly every value that it computes and of its memory at the end,
//! and no address takes part in that. Flags such as `nsw` hold by construction, or sit on a value that a
//! select then passes over. Inputs come from a volatile variable, so little folds away.

/// Appends an instruction that has no result.
macro_rules! put {
    ($writer:expr, $($text:tt)+) => {{
        let line = format!($($text)+);
        $writer.put(&line)
    }};
}

/// Appends an instruction, and gives its result.
macro_rules! define {
    ($writer:expr, $ty:expr, $($text:tt)+) => {{
        let (ty, line) = ($ty, format!($($text)+));
        $writer.define(ty, &line)
    }};
}

mod control;
mod floats;
mod functions;
mod integers;
mod memory;
mod unusual;
mod writer;

use whittle_core::ir::Architecture;

/// A kind of statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Arithmetic,
    /// Sums and products that share operands in another order.
    Sums,
    /// Arithmetic with flags, on values of a known range.
    Flagged,
    /// Shifts, rotates and funnel shifts, mostly by variable amounts.
    Shift,
    /// Mostly by constants, with both the quotient and the remainder.
    Division,
    Intrinsic,
    Cast,
    Select,
    Float,
    /// A load or store, or a store and then a load that may overlap it.
    Access,
    /// Elements of arrays and structures, by indices that have terms in common.
    Address,
    /// Several constant offsets into one variable, across blocks.
    Offsets,
    /// `memcpy`, `memmove` and `memset`.
    Block,
    Volatile,
    Atomic,
    Aggregate,
    Branch,
    /// Phis of constants, and their users.
    ConstantPhi,
    Switch,
    /// A counted loop that walks arrays.
    Loop,
    /// A cycle with two entries.
    Irreducible,
    Call,
    /// Many values that are all live across other statements.
    Pressure,
    /// Pointers that are stored, loaded and compared.
    Pointers,
    /// A stack object with a short life, which a call fills from a copy of another.
    Temporary,
    Recursion,
    ComputedJump,
    Vector,
    /// Nearly the same code several times over.
    Repetition,
}

/// Which widths integers have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Widths {
    /// 1, 8, 16, 32 and 64.
    Common,
    /// Also any other up to 64.
    Odd,
    /// Also some up to 320.
    Wide,
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'o> {
    pub architecture: Architecture,
    /// About how many statements the program has. Each is about ten instructions.
    pub statements: u32,
    pub widths: Widths,
    pub floats: bool,
    /// Half of the statements have one of these shapes.
    pub favour: &'o [Shape],
    /// No statement has one of these.
    pub avoid: &'o [Shape],
}

impl Options<'_> {
    pub const fn new(architecture: Architecture) -> Self {
        Self { architecture, statements: 40, widths: Widths::Odd, floats: false, favour: &[], avoid: &[] }
    }
}

pub fn program(seed: u64, options: &Options<'_>) -> String {
    writer::Writer::new(seed, options).module()
}

/// Adds a `main` that returns 0 if `test` returns `checksum`, and all ones if not, which holds for any width of `int`.
pub fn with_main(program: &str, checksum: u32) -> String {
    format!(
        "{program}\ndefine i32 @main() {{\n  %sum = call i32 @test()\n  %wrong = icmp ne i32 %sum, {}\n  \
         %status = sext i1 %wrong to i32\n  ret i32 %status\n}}\n",
        checksum as i32
    )
}
