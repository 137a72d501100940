//! Turns the defmt frames on a USART into lines of text.
//!
//! A frame is the index of a format string followed by its arguments. The strings are not in flash: they are the names of
//! symbols in the ELF file's `.defmt` section. Bytes that make no frame are passed on as they are.

mod format;

use std::collections::HashMap;

use object::read::elf::ElfFile32;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use format::{Flaw, Reader};

/// Output that goes on for this long without ending a frame is not defmt.
const LONGEST_FRAME: usize = 1 << 14;

struct Entry {
    /// Such as `info` or `derived`.
    tag: String,
    format: String,
}

type Table = HashMap<u16, Entry>;

pub struct Decoder {
    table: Table,
    timestamp: Option<String>,
    /// Whether frames follow each other as they are. Otherwise they are rzCOBS, each ended by a zero.
    is_raw: bool,
    pending: Vec<u8>,
}

impl Decoder {
    /// `None` for firmware that does not use defmt.
    pub fn for_firmware(elf: &[u8]) -> Option<Decoder> {
        let file = ElfFile32::<LittleEndian>::parse(elf).ok()?;
        let section = file.section_by_name(".defmt")?.index();
        let strings = file.symbols().filter(|symbol| symbol.section_index() == Some(section));
        let is_raw = file.symbols().any(|symbol| symbol.name() == Ok("_defmt_encoding_ = raw"));
        Decoder::new(strings.filter_map(|symbol| Some((symbol.address() as u16, symbol.name().ok()?))), is_raw)
    }

    fn new<'a>(symbols: impl Iterator<Item = (u16, &'a str)>, is_raw: bool) -> Option<Decoder> {
        let entries = symbols.filter_map(|(index, name)| {
            let fields: serde_json::Value = serde_json::from_str(name).ok()?;
            let tag = fields["tag"].as_str()?.strip_prefix("defmt_")?.into();
            Some((index, Entry { tag, format: fields["data"].as_str()?.into() }))
        });
        let table: Table = entries.collect();
        let timestamp = table.values().find(|entry| entry.tag == "timestamp").map(|entry| entry.format.clone());
        (!table.is_empty()).then_some(Decoder { table, timestamp, is_raw, pending: Vec::new() })
    }

    /// The text of the frames that these bytes complete, with the bytes that make no frame between them.
    pub fn decode(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pieces(bytes).into_iter().flat_map(|piece| piece.map_or_else(|noise| noise, String::into_bytes)).collect()
    }

    /// The text of each sound frame that these bytes complete.
    pub fn messages(&mut self, bytes: &[u8]) -> impl Iterator<Item = String> + use<> {
        self.pieces(bytes).into_iter().flatten().filter(|message| !message.is_empty())
    }

    fn pieces(&mut self, bytes: &[u8]) -> Vec<Result<String, Vec<u8>>> {
        let pending = [&std::mem::take(&mut self.pending), bytes].concat();
        let (mut rest, mut pieces) = (&pending[..], Vec::new());
        while let Some((length, line)) = self.next_frame(rest) {
            let (frame, after) = rest.split_at(length);
            pieces.push(line.ok_or_else(|| frame.to_vec()));
            rest = after;
        }
        if rest.len() > LONGEST_FRAME {
            pieces.push(Err(rest.to_vec()));
        } else {
            self.pending = rest.to_vec();
        }
        pieces
    }

    /// The bytes that never became a frame.
    pub fn finish(self) -> Vec<u8> {
        self.pending
    }

    /// The length of the first frame if all of it has come, and its text if it is sound.
    fn next_frame(&self, bytes: &[u8]) -> Option<(usize, Option<String>)> {
        if self.is_raw {
            return match self.line(bytes) {
                Ok((line, length)) => Some((length, Some(line))),
                Err(Flaw::Incomplete) => None,
                Err(Flaw::Malformed) => Some((1, None)),
            };
        }
        let end = bytes.iter().position(|&byte| byte == 0)?;
        let line = |frame: Vec<u8>| Some(self.line(&frame).ok()?.0);
        Some((end + 1, if end == 0 { Some(String::new()) } else { unstuff(&bytes[..end]).and_then(line) }))
    }

    /// A frame's line, and how many bytes it took.
    fn line(&self, frame: &[u8]) -> Result<(String, usize), Flaw> {
        let mut reader = Reader::new(&self.table, frame);
        let entry = reader.entry()?;
        let time = self.timestamp.as_ref().map(|format| reader.render(format, "")).transpose()?;
        let level = match entry.tag.as_str() {
            "println" => String::new(),
            level @ ("trace" | "debug" | "info" | "warn" | "error") => format!("{:<6}", level.to_uppercase()),
            _ => return Err(Flaw::Malformed),
        };
        let time = time.filter(|time| !time.is_empty() && !level.is_empty()).map(|time| time + " ").unwrap_or_default();
        Ok((format!("{time}{level}{}\n", reader.render(&entry.format, "")?), frame.len() - reader.remaining()))
    }
}

/// Undoes rzCOBS, which is read from its end. The result may have zeros added after it.
fn unstuff(frame: &[u8]) -> Option<Vec<u8>> {
    let (mut input, mut output) = (frame.iter().rev().copied(), Vec::new());
    while let Some(code) = input.next() {
        if code < 0x80 {
            for bit in (0..7).rev() {
                output.push(if code >> bit & 1 != 0 { 0 } else { input.next()? });
            }
            continue;
        }
        output.extend((code != 0xff).then_some(0));
        for _ in 0..(code & 0x7f) + 7 {
            output.push(input.next()?);
        }
    }
    output.reverse();
    Some(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoder(strings: &[(&str, &str)], is_raw: bool) -> Decoder {
        let name = |(tag, data)| serde_json::json!({ "tag": format!("defmt_{tag}"), "data": data }).to_string();
        let names: Vec<_> = strings.iter().copied().map(name).collect();
        Decoder::new((1..).zip(names.iter().map(String::as_str)), is_raw).unwrap()
    }

    fn printed(format: &str, arguments: &[u8]) -> String {
        let strings = [
            ("println", format),
            ("prim", "{=u8}"),
            ("prim", "None|Some({=?})"),
            ("derived", "Point {{ x: {=i8:?}, y: {=u16:?} }}"),
            ("str", "interned"),
            ("prim", "{=__internal_FormatSequence}"),
            ("fmt", "a|b"),
        ];
        let text = decoder(&strings, true).decode(&[&[1, 0], arguments].concat());
        String::from_utf8(text).unwrap().trim_end().into()
    }

    #[test]
    fn every_kind_of_argument_is_printed() {
        assert_eq!(printed("{=u8} {=i16} {=bool} {{}}", &[200, 0xfe, 0xff, 1]), "200 -2 true {}");
        assert_eq!(
            printed("{=u16:#06x} {=u8:b} {=u8:X} {=u8:03} {=i8:x}", &[0xab, 0, 5, 255, 7, 255]),
            "0x00ab 101 FF 007 ff"
        );
        assert_eq!(printed("{=f32} {=char} {=usize}", &[0, 0, 0xc0, 0x3f, 0xe9, 0, 0, 0, 1, 1, 0, 0]), "1.5 é 257");
        assert_eq!(printed("{=str} {=str:?} {=istr}", b"\x02\0\0\0hi\x01\0\0\0\"\x05\0"), r#"hi "\"" interned"#);
        assert_eq!(
            printed("{=[u8]} {=[u8; 2]:#x} {=[u8]:a}", b"\x02\0\0\0\x01\x02\x0a\x0b\x02\0\0\0a\n"),
            r#"[1, 2] [0xa, 0xb] b"a\n""#
        );
        assert_eq!(printed("{} {:x}", &[4, 0, 0xff, 1, 2, 3, 0, 1, 2, 0, 255]), "Point { x: -1, y: 513 } Some(ff)");
        assert_eq!(printed("{=[?]}", &[2, 0, 0, 0, 3, 0, 0, 1, 2, 0, 9]), "[None, Some(9)]");
        assert_eq!(printed("{1=u8} {0=u8} {1=u8}", &[1, 2]), "2 1 2");
        assert_eq!(printed("{0=8..12} {0=12..16:b}", &[0x5a]), "10 101");
        assert_eq!(printed("{} {=__internal_Display}", b"\x06\0\x07\0\x02\0\x09\0\0ok\xff"), "a|b9 ok");
    }

    #[test]
    fn stuffed_frames_may_come_in_pieces_among_other_bytes() {
        let mut decoder = decoder(&[("warn", "low: {=u8}"), ("timestamp", "{=u16:ms}")], false);
        // The frame is 01 00, d2 04, 07: its second byte and the two bytes of padding are zero.
        assert_eq!(decoder.decode(b"\0\x01\xd2"), b"");
        assert_eq!(decoder.decode(b"\x04\x07\x62\0plain\0tail"), b"1.234 WARN  low: 7\nplain\0");
        assert_eq!(decoder.finish(), b"tail");
    }

    #[test]
    fn a_frame_cannot_nest_or_repeat_without_end() {
        let mut decoder = decoder(&[("println", "{=[?]}"), ("prim", "{=?}"), ("prim", "()")], true);
        let nested = [[1, 0, 1, 0, 0, 0].as_slice(), &[2, 0].repeat(500)].concat();
        assert!(decoder.decode(&nested).starts_with(&[1, 0, 1]));
        assert!(decoder.decode(&[1, 0, 255, 255, 255, 255, 3, 0]).len() < 20);
    }
}
