//! Fills in a defmt format string, such as `x = {=u8:#x}`, from the bytes of a frame.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Entry, LONGEST_FRAME, Table};

const DEEPEST_NESTING: u32 = 32;

#[derive(Clone, Copy)]
pub enum Flaw {
    /// More bytes are needed.
    Incomplete,
    Malformed,
}

enum Piece<'a> {
    Text(&'a str),
    Argument { position: usize, kind: &'a str, hint: &'a str },
}

enum Value<'a> {
    Integer {
        bits: u128,
        bytes: usize,
        is_signed: bool,
    },
    /// Printed the same under any hint.
    Plain(String),
    String(String),
    Bytes(&'a [u8]),
}

pub struct Reader<'a> {
    table: &'a Table,
    bytes: &'a [u8],
    depth: u32,
    /// Values without bytes cost a frame nothing, so their number needs its own limit.
    values_left: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(table: &'a Table, bytes: &'a [u8]) -> Self {
        Reader { table, bytes, depth: 0, values_left: LONGEST_FRAME }
    }

    pub fn remaining(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn entry(&mut self) -> Result<&'a Entry, Flaw> {
        self.table.get(&(self.integer(2)? as u16)).ok_or(Flaw::Malformed)
    }

    /// Reads the arguments of `format`. Those without a hint of their own take `outer_hint`.
    pub fn render(&mut self, format: &str, outer_hint: &str) -> Result<String, Flaw> {
        let pieces = pieces(format).ok_or(Flaw::Malformed)?;
        // Arguments come in order of position, once each. Bit fields of one value come as the bytes that they span.
        let mut arguments = BTreeMap::<usize, (&str, &str, Option<Range<u32>>)>::new();
        for piece in &pieces {
            if let &Piece::Argument { position, kind, hint } = piece {
                let (_, _, span) =
                    arguments.entry(position).or_insert((kind, inherit(hint, outer_hint), bit_field(kind)));
                if let (Some(span), Some(field)) = (span, bit_field(kind)) {
                    *span = span.start.min(field.start)..span.end.max(field.end);
                }
            }
        }
        let mut values = BTreeMap::new();
        for (position, (kind, hint, span)) in arguments {
            values
                .insert(position, if let Some(span) = span { self.bit_fields(span)? } else { self.value(kind, hint)? });
        }
        let show = |piece: &Piece| match *piece {
            Piece::Text(text) => text.into(),
            Piece::Argument { position, kind, hint } => match (&values[&position], bit_field(kind)) {
                (&Value::Integer { bits, .. }, Some(field)) => integer(
                    (bits >> field.start) & (u128::MAX >> (128 - field.len())),
                    16,
                    false,
                    inherit(hint, outer_hint),
                ),
                (value, _) => value.show(inherit(hint, outer_hint)),
            },
        };
        Ok(pieces.iter().map(show).collect())
    }

    fn value(&mut self, kind: &str, hint: &str) -> Result<Value<'a>, Flaw> {
        let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if let Some(inside) = kind.strip_prefix('[').and_then(|kind| kind.strip_suffix(']')) {
            let (element, count) = match inside.split_once(';') {
                Some((element, count)) => (element, count.trim().parse().map_err(|_| Flaw::Malformed)?),
                None => (inside, self.integer(4)? as usize),
            };
            if element == "u8" {
                return Ok(Value::Bytes(self.take(count)?));
            }
            let entry = self.entry()?;
            let elements = (0..count).map(|_| self.nested(entry, hint)).collect::<Result<Vec<_>, _>>()?;
            return Ok(Value::Plain(format!("[{}]", elements.join(", "))));
        }
        Ok(Value::Plain(match kind {
            "" | "?" => self.entry().and_then(|entry| self.nested(entry, hint))?,
            "bool" => (self.integer(1)? != 0).to_string(),
            "char" => char::from_u32(self.integer(4)? as u32).ok_or(Flaw::Malformed)?.into(),
            "f32" => format!("{:?}", f32::from_bits(self.integer(4)? as u32)),
            "f64" => format!("{:?}", f64::from_bits(self.integer(8)? as u64)),
            "istr" => return Ok(Value::String(self.entry()?.format.clone())),
            "str" => {
                return self
                    .integer(4)
                    .and_then(|length| self.take(length as usize))
                    .map(|text| Value::String(lossy(text)));
            }
            "__internal_Debug" | "__internal_Display" => {
                let length = self.bytes.iter().position(|&byte| byte == 0xff).ok_or(Flaw::Incomplete)?;
                lossy(&self.take(length + 1)?[..length])
            }
            "__internal_FormatSequence" => {
                let mut text = String::new();
                while !self.bytes.starts_with(&[0, 0]) {
                    text += &self.entry().and_then(|entry| self.nested(entry, hint))?;
                }
                self.take(2).map(|_| text)?
            }
            _ => {
                let bytes = match kind.get(1..) {
                    Some("size") => 4,
                    width => width.and_then(|width| width.parse::<usize>().ok()).ok_or(Flaw::Malformed)? / 8,
                };
                return Ok(Value::Integer { bits: self.integer(bytes)?, bytes, is_signed: kind.starts_with('i') });
            }
        }))
    }

    /// A value that has a format of its own. An enum's lists its variants, and a discriminant picks one.
    fn nested(&mut self, entry: &Entry, hint: &str) -> Result<String, Flaw> {
        self.values_left =
            self.values_left.checked_sub(1).filter(|_| self.depth < DEEPEST_NESTING).ok_or(Flaw::Malformed)?;
        let variants: Vec<_> = entry.format.split('|').collect();
        let format = if variants.len() > 1 && entry.tag != "fmt" {
            *variants.get(self.integer(if variants.len() > 256 { 2 } else { 1 })? as usize).ok_or(Flaw::Malformed)?
        } else {
            entry.format.as_str()
        };
        self.depth += 1;
        let text = self.render(format, hint);
        self.depth -= 1;
        text
    }

    fn bit_fields(&mut self, span: Range<u32>) -> Result<Value<'a>, Flaw> {
        let first = span.start / 8;
        let bytes = (span.end.div_ceil(8) - first).next_power_of_two() as usize;
        Ok(Value::Integer { bits: self.integer(bytes)? << (8 * first), bytes, is_signed: false })
    }

    fn integer(&mut self, bytes: usize) -> Result<u128, Flaw> {
        let bytes = Some(bytes).filter(|bytes| (1..=16).contains(bytes)).ok_or(Flaw::Malformed)?;
        Ok(self.take(bytes)?.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Flaw> {
        self.bytes.split_off(..count).ok_or(if count > LONGEST_FRAME { Flaw::Malformed } else { Flaw::Incomplete })
    }
}

impl Value<'_> {
    fn show(&self, hint: &str) -> String {
        match self {
            &Value::Integer { bits, bytes, is_signed } => integer(bits, bytes, is_signed, hint),
            Value::String(text) if hint == "?" => format!("{text:?}"),
            Value::Plain(text) | Value::String(text) => text.clone(),
            Value::Bytes(bytes) if hint == "a" => format!("b\"{}\"", bytes.escape_ascii()),
            Value::Bytes(bytes) => {
                format!(
                    "[{}]",
                    Vec::from_iter(bytes.iter().map(|&byte| integer(byte.into(), 1, false, hint))).join(", ")
                )
            }
        }
    }
}

fn inherit<'a>(hint: &'a str, outer_hint: &'a str) -> &'a str {
    if matches!(hint, "" | "?") && !outer_hint.is_empty() { outer_hint } else { hint }
}

fn integer(bits: u128, bytes: usize, is_signed: bool, hint: &str) -> String {
    let (is_prefixed, hint) = hint.strip_prefix('#').map_or((false, hint), |rest| (true, rest));
    let (width, style) = hint.split_at(hint.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(hint.len()));
    let unused = 128 - 8 * bytes;
    let signed = (bits << unused) as i128 >> unused;
    let (prefix, digits) = match style {
        "x" => ("0x", format!("{bits:x}")),
        "X" => ("0x", format!("{bits:X}")),
        "b" => ("0b", format!("{bits:b}")),
        "o" => ("0o", format!("{bits:o}")),
        "us" | "tus" => return format!("{}.{:06}", bits / 1_000_000, bits % 1_000_000),
        "ms" | "tms" => return format!("{}.{:03}", bits / 1000, bits % 1000),
        _ if is_signed && signed < 0 => ("-", signed.unsigned_abs().to_string()),
        _ => ("", bits.to_string()),
    };
    let prefix = if is_prefixed || prefix == "-" { prefix } else { "" };
    let width = usize::from(width.parse::<u8>().unwrap_or(0)).saturating_sub(prefix.len());
    format!("{prefix}{digits:0>width$}")
}

fn bit_field(kind: &str) -> Option<Range<u32>> {
    let (start, end) = kind.split_once("..")?;
    Some(start.parse().ok()?..end.parse().ok()?).filter(|field| field.start < field.end && field.end <= 128)
}

fn pieces(mut format: &str) -> Option<Vec<Piece<'_>>> {
    let (mut pieces, mut unnumbered) = (Vec::new(), 0..);
    while let Some(brace) = format.find(['{', '}']) {
        let (text, rest) = format.split_at(brace);
        pieces.push(Piece::Text(text));
        if rest.starts_with("{{") || rest.starts_with("}}") {
            pieces.push(Piece::Text(&rest[..1]));
            format = &rest[2..];
            continue;
        }
        let (inside, after) = rest.strip_prefix('{')?.split_once('}')?;
        let (inside, hint) = inside.split_once(':').unwrap_or((inside, ""));
        let (position, kind) = inside.split_once('=').unwrap_or((inside, ""));
        let position = if position.is_empty() { unnumbered.next()? } else { position.parse().ok()? };
        pieces.push(Piece::Argument { position, kind, hint });
        format = after;
    }
    pieces.push(Piece::Text(format));
    Some(pieces)
}
