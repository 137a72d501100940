//! The part of GNU ld's script language that adds to the usual layout, as `defmt.x` and `--defsym` do.
//!
//! That is `EXTERN`, `PROVIDE`, `ASSERT(a < b, "..")`, assignments of a symbol or number plus
//! numbers, and `(INFO)` sections, which give things addresses and are not loaded.

use crate::error::{Lossy, Place};
use crate::memory::{Arena, Vec};
use crate::target::avr::assembly::Cursor;
use crate::{Result, error};

/// `name = base + offset`.
#[derive(Clone, Copy)]
pub(super) struct Assignment<'a> {
    pub name: &'a [u8],
    pub base: Option<&'a [u8]>,
    pub offset: i64,
    /// `PROVIDE`: it yields to any other definition.
    pub is_default: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    /// `. = n`
    MoveTo(u32),
    /// `name = .`
    Define(&'a [u8]),
    /// `*(pattern)`, perhaps inside `KEEP`.
    Take { pattern: &'a [u8], is_kept: bool },
}

/// Something to do in laying out the section `output`.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub output: &'a [u8],
    pub action: Action<'a>,
}

/// `symbol` must be less than `limit`.
pub(super) struct Assertion<'a> {
    pub symbol: &'a [u8],
    pub limit: i64,
    pub message: &'a [u8],
}

pub(super) struct Script<'a> {
    pub roots: Vec<'a, &'a [u8]>,
    pub assignments: Vec<'a, Assignment<'a>>,
    pub steps: Vec<'a, Step<'a>>,
    pub assertions: Vec<'a, Assertion<'a>>,
}

/// Every section is matched against every step.
const MOST_STEPS: usize = 256;

/// Whether `name` is `pattern`, in which a last `*` stands for anything.
pub(super) fn matches(pattern: &[u8], name: &[u8]) -> bool {
    pattern.strip_suffix(b"*").map_or(pattern == name, |prefix| name.starts_with(prefix))
}

fn number(text: &mut Cursor<'_>) -> Result<i64> {
    let (start, word) = (*text, str::from_utf8(text.word()).unwrap_or_default());
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    let (digits, unit) = digits.strip_suffix(['K', 'k']).map_or((digits, 1), |digits| (digits, 1024));
    u32::from_str_radix(digits, radix).map(|count| i64::from(count) * unit).map_err(|_| start.expected("a number"))
}

impl<'a> Script<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self {
            roots: Vec::new(arena),
            assignments: Vec::new(arena),
            steps: Vec::new(arena),
            assertions: Vec::new(arena),
        }
    }

    pub fn read(&mut self, source: &[u8], input: u32) -> Result {
        let arena = self.roots.arena();
        // Comments become spaces, so that offsets stay as they are.
        let blanked = Vec::from_slice(arena, source)?.leak();
        let mut rest = &mut blanked[..];
        if rest.starts_with("\u{feff}".as_bytes()) {
            rest[..3].fill(b' ');
        }
        while let Some(start) = rest.windows(2).position(|pair| pair == b"/*") {
            let length =
                rest[start + 2..].windows(2).position(|pair| pair == b"*/").map_or(rest.len() - start, |at| at + 4);
            rest[start..start + length].fill(b' ');
            rest = &mut rest[start + length..];
        }
        let mut text = Cursor::new(arena, blanked);
        while !text.rest.is_empty() {
            self.command(&mut text).map_err(|error| {
                arena.locate(error, Place { input, offset: (blanked.trim_ascii_end().len() - text.rest.len()) as u32 })
            })?;
        }
        Ok(())
    }

    fn command(&mut self, text: &mut Cursor<'a>) -> Result {
        if text.eat(";") {
            return Ok(());
        }
        match text.name()? {
            b"EXTERN" | b"ENTRY" => {
                text.expect("(")?;
                while !text.eat(")") {
                    self.roots.push(text.name()?)?;
                    text.eat(",");
                }
                Ok(())
            }
            b"PROVIDE" | b"PROVIDE_HIDDEN" => {
                text.expect("(")?;
                let name = text.name()?;
                self.assignment(name, text, true)?;
                text.expect(")")
            }
            b"ASSERT" => {
                let symbol = text.expect("(").and_then(|()| text.name())?;
                let limit = text.expect("<").and_then(|()| number(text))?;
                let message = text.expect(",").and_then(|()| text.name())?;
                self.assertions.push(Assertion { symbol, limit, message })?;
                text.expect(")")
            }
            b"SECTIONS" => {
                text.expect("{")?;
                while !text.eat("}") {
                    self.section(text)?;
                }
                Ok(())
            }
            name if text.peek() == Some(b'=') => self.assignment(name, text, false),
            name => Err(error!(text.arena, Unsupported, "{} in a linker script", Lossy(name))),
        }
    }

    fn assignment(&mut self, name: &'a [u8], text: &mut Cursor<'a>, is_default: bool) -> Result {
        text.expect("=")?;
        let base = if text.peek().is_some_and(|byte| byte.is_ascii_digit()) { None } else { Some(text.name()?) };
        let mut offset = if base.is_none() { number(text)? } else { 0 };
        while let Some(sign @ (b'+' | b'-')) = text.peek() {
            text.take(1);
            offset = offset.wrapping_add(number(text)? * if sign == b'+' { 1 } else { -1 });
        }
        self.assignments.push(Assignment { name, base, offset, is_default })
    }

    fn section(&mut self, text: &mut Cursor<'a>) -> Result {
        let output = text.name()?;
        let mut add = |action| match self.steps.len() {
            MOST_STEPS => Err(error!(self.roots.arena(), Limit, "linker scripts have over {MOST_STEPS} rules")),
            _ => self.steps.push(Step { output, action }),
        };
        if text.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            add(Action::MoveTo(number(text)? as u32))?;
        }
        if !["(", "INFO", ")", ":", "{"].iter().all(|token| text.eat(token)) {
            return Err(error!(
                text.arena,
                Unsupported,
                "the section {}: a script may add only (INFO) sections",
                Lossy(output)
            ));
        }
        while !text.eat("}") {
            let is_kept = text.eat("KEEP") && text.eat("(");
            if text.eat("*") {
                text.expect("(")?;
                while !text.eat(")") {
                    let pattern = text.take_while(|byte| byte != b')' && !byte.is_ascii_whitespace());
                    if pattern.split_last().is_none_or(|(_, rest)| rest.iter().any(|byte| b"*?[(".contains(byte))) {
                        return Err(text.expected("a section's name, with `*` only at its end,"));
                    }
                    add(Action::Take { pattern, is_kept })?;
                }
                text.expect(if is_kept { ")" } else { "" })?;
            } else {
                let name = text.name()?;
                text.expect("=")?;
                add(if name == b"." {
                    Action::MoveTo(number(text)? as u32)
                } else {
                    text.expect(".").map(|()| Action::Define(name))?
                })?;
            }
            text.eat(";");
        }
        Ok(())
    }
}
