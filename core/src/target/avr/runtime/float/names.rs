//! The float operations, with their private names and the names that C and compiler-rt know them by.

use core::fmt;

use super::{Format, Routine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Gives a byte below, at or above zero as the first operand is to the second. Above, if either is a NaN.
    Less,
    /// The same, but below zero if either is a NaN.
    Greater,
    Unordered,
    SquareRoot,
    Remainder,
    MultiplyAdd,
    Scale,
    Power,
    Minimum,
    Maximum,
    Floor,
    Ceiling,
    Truncate,
    Round,
    RoundEven,
    FromInt,
    FromUnsigned,
    FromLong,
    FromUnsignedLong,
    /// Signed or unsigned: a result that does not fit may be anything.
    ToInt,
    ToLong,
    /// From the other format.
    FromOther,
    // The rest are parts of those above.
    Integral,
    Pack,
    Lower,
    Special,
    Split,
    Unpack,
    Swap,
}

/// Each operation's private name, and its usual names. In those `#` is GCC's letter for the format, `~` that for the other
/// format, and `$` the suffix of a C function.
const NAMES: [(Operation, &str, &[&str]); 33] = [
    (Operation::Add, "add", &["__add#f3"]),
    (Operation::Subtract, "sub", &["__sub#f3"]),
    (Operation::Multiply, "mul", &["__mul#f3"]),
    (Operation::Divide, "div", &["__div#f3"]),
    (Operation::Less, "less", &["__lt#f2", "__le#f2", "__eq#f2", "__ne#f2", "__cmp#f2"]),
    (Operation::Greater, "greater", &["__gt#f2", "__ge#f2"]),
    (Operation::Unordered, "unordered", &["__unord#f2"]),
    (Operation::SquareRoot, "sqrt", &["sqrt$"]),
    (Operation::Remainder, "fmod", &["fmod$"]),
    (Operation::MultiplyAdd, "fma", &["fma$"]),
    (Operation::Scale, "ldexp", &["ldexp$"]),
    (Operation::Power, "powi", &["__powi#f2"]),
    (Operation::Minimum, "min", &["fmin$"]),
    (Operation::Maximum, "max", &["fmax$"]),
    (Operation::Floor, "floor", &["floor$"]),
    (Operation::Ceiling, "ceil", &["ceil$"]),
    (Operation::Truncate, "trunc", &["trunc$"]),
    (Operation::Round, "round", &["round$"]),
    (Operation::RoundEven, "rint", &["rint$", "nearbyint$", "roundeven$"]),
    (Operation::FromInt, "from_i32", &["__floatsi#f"]),
    (Operation::FromUnsigned, "from_u32", &["__floatunsi#f"]),
    (Operation::FromLong, "from_i64", &["__floatdi#f"]),
    (Operation::FromUnsignedLong, "from_u64", &["__floatundi#f"]),
    (Operation::ToInt, "to_i32", &["__fix#fsi", "__fixuns#fsi"]),
    (Operation::ToLong, "to_i64", &["__fix#fdi", "__fixuns#fdi"]),
    (Operation::FromOther, "convert", &["__trunc~f#f2", "__extend~f#f2"]),
    (Operation::Integral, "integral", &[]),
    (Operation::Pack, "pack", &[]),
    (Operation::Lower, "lower", &[]),
    (Operation::Special, "special", &[]),
    (Operation::Split, "split", &[]),
    (Operation::Unpack, "unpack", &[]),
    (Operation::Swap, "swap", &[]),
];

impl Format {
    fn prefix(self) -> &'static str {
        if self == Format::Single { "f32_" } else { "f64_" }
    }

    fn matches(self, pattern: &str, name: &str) -> bool {
        let (own, other, suffix) = if self == Format::Single { (b's', b'd', "f") } else { (b'd', b's', "f64") };
        let (pattern, suffix) = pattern.strip_suffix('$').map_or((pattern, ""), |stem| (stem, suffix));
        let letter = |byte| match byte {
            b'#' => own,
            b'~' => other,
            _ => byte,
        };
        name.len() == pattern.len() + suffix.len() && pattern.bytes().map(letter).chain(suffix.bytes()).eq(name.bytes())
    }
}

impl Routine {
    fn find(matches: impl Fn(Format, &str, &[&str]) -> bool) -> Option<Routine> {
        [Format::Single, Format::Double].into_iter().find_map(|format| {
            let entry = NAMES.iter().find(|(_, private, usual)| matches(format, private, usual))?;
            Some(Routine { format, operation: entry.0 })
        })
    }

    pub(in super::super) fn usually_named(name: &str) -> Option<Routine> {
        Self::find(|format, _, usual| usual.iter().any(|pattern| format.matches(pattern, name)))
    }

    /// The inverse of `Display`.
    pub(in super::super) fn privately_named(name: &str) -> Option<Routine> {
        Self::find(|format, private, _| name.strip_prefix(format.prefix()) == Some(private))
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.format.prefix(), NAMES[self.operation as usize].1)
    }
}
