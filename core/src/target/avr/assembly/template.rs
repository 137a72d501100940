//! Puts operands into the text of inline assembly.
//!
//! Templates are in LLVM's syntax, which is how clang and rustc pass on GCC's: `%A0` arrives as
//! `${0:A}`, `%=` as `${:uid}` and `%~` as `${:~}`.

use crate::error::Lossy;
use crate::ir::{Module, Symbol};
use crate::memory::Vec;
use crate::object::{Addend, Name, is_code};
use crate::target::avr::device::Device;
use crate::target::avr::isa::print::letter;
use crate::{Result, error};

/// What code generation made of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A value in `count` registers from `first` upwards.
    Registers {
        first: u8,
        count: u8,
    },
    Immediate(i64),
    /// An address that is known at link time. `$0` gives `gs(f)` for a function, and `${0:x}` gives `f`.
    Symbol(Symbol, i64),
    /// Memory at a pointer, given by its low register, plus a displacement.
    Memory {
        pointer: u8,
        displacement: u8,
    },
}

/// The text of `template` with `operands` in it. `unique` must differ between all uses in a module.
pub fn substitute<'a>(
    module: &Module<'a>,
    device: &Device,
    template: &[u8],
    operands: &[Operand],
    unique: u32,
) -> Result<Vec<'a, u8>> {
    let arena = module.arena();
    let mut text = Vec::with_capacity(arena, template.len() + 16)?;
    let mut rest = template;
    while let Some(dollar) = rest.iter().position(|&byte| byte == b'$') {
        text.extend_from_slice(&rest[..dollar])?;
        rest = &rest[dollar + 1..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (reference, length) = match rest {
            [escaped @ (b'$' | b'(' | b'|' | b')'), ..] => {
                text.push(match escaped {
                    b'(' => b'{',
                    b')' => b'}',
                    other => *other,
                })?;
                rest = &rest[1..];
                continue;
            }
            [b'{', ..] => match rest.iter().position(|&byte| byte == b'}') {
                Some(close) => (&rest[1..close], close + 1),
                None => return Err(error!(arena, Invalid, "`${{` is never closed in this inline assembly")),
            },
            _ => (&rest[..digits], digits),
        };
        rest = &rest[length..];
        let (number, modifier) = match reference.iter().position(|&byte| byte == b':') {
            Some(colon) => (&reference[..colon], &reference[colon + 1..]),
            None => (reference, &[][..]),
        };
        let operand = str::from_utf8(number).ok().and_then(|number| operands.get(number.parse::<usize>().ok()?));
        let is_known = match (operand, number, modifier) {
            (Some(&operand), _, []) => write_operand(&mut text, module, device, operand, None)?,
            (Some(&operand), _, &[modifier]) => write_operand(&mut text, module, device, operand, Some(modifier))?,
            (None, [], b"uid") => write!(text, "{unique}").map(|()| true)?,
            (None, [], b"comment") => text.push(b';').map(|()| true)?,
            (None, [], b"private") => text.extend_from_slice(b".L").map(|()| true)?,
            (None, [], b"~") => text.extend_from_slice(if device.has_jmp() { b"" } else { b"r" }).map(|()| true)?,
            (None, [], b"!") => text.extend_from_slice(if device.has_eijmp() { b"e" } else { b"" }).map(|()| true)?,
            _ => false,
        };
        if !is_known {
            return Err(error!(arena, Invalid, "`${{{}}}` fits no operand of this inline assembly", Lossy(reference)));
        }
    }
    text.extend_from_slice(rest)?;
    Ok(text)
}

/// Returns whether `modifier` applies to such an operand.
fn write_operand(
    text: &mut Vec<'_, u8>,
    module: &Module<'_>,
    device: &Device,
    operand: Operand,
    modifier: Option<u8>,
) -> Result<bool> {
    use Operand::{Immediate, Memory, Registers, Symbol};
    // `A` to `H` pick one byte of a value.
    let byte = modifier.map_or(Some(0), |letter| letter.checked_sub(b'A').filter(|&byte| byte < 8));
    match (operand, modifier, byte) {
        // GCC does not check that the value has such a byte, and avr-libc's headers rely on that.
        (Registers { first, .. }, _, Some(byte)) if first + byte < 32 => write!(text, "r{}", first + byte),
        (Registers { first: first @ (26 | 28 | 30), .. }, Some(b'a'), _) => write!(text, "{}", letter(first)),
        (Registers { first, .. }, Some(b'r'), _) => write!(text, "{first}"),
        (Registers { first, count: 2.. }, Some(b'l'), _) => write!(text, "r{first}"),
        (Registers { first, count: 2.. }, Some(b'h'), _) => write!(text, "r{}", first + 1),

        (Immediate(value), None | Some(b'c' | b'a' | b'm' | b'x'), _) => write!(text, "{value}"),
        (Immediate(value), _, Some(byte)) => write!(text, "{}", value.to_le_bytes()[usize::from(byte)]),
        (Immediate(value), Some(b'n'), _) => write!(text, "{}", value.wrapping_neg()),
        (Immediate(value), Some(b'i'), _) => write!(text, "{}", value.wrapping_sub(device.io_offset().into())),

        (Symbol(symbol, addend), ..) => {
            let (name, addend) = (Name::of(module, symbol), Addend(addend));
            let (open, close) = if is_code(module, symbol)? { ("gs(", ")") } else { ("", "") };
            match (modifier, byte) {
                (None, _) => write!(text, "{open}{name}{addend}{close}"),
                (Some(b'c' | b'a' | b'm' | b'x'), _) => write!(text, "{name}{addend}"),
                (Some(b'i'), _) => write!(text, "{name}{addend}-{}", device.io_offset()),
                (_, Some(byte @ 0..4)) => {
                    write!(text, "{}({open}{name}{addend}{close})", ["lo8", "hi8", "hh8", "hhi8"][usize::from(byte)])
                }
                _ => return Ok(false),
            }
        }

        (Memory { pointer, displacement }, _, Some(byte)) => match u32::from(displacement) + u32::from(byte) {
            0 => write!(text, "{}", letter(pointer)),
            displacement => write!(text, "{}+{displacement}", letter(pointer)),
        },
        (Memory { pointer, .. }, Some(b'p' | b'a'), _) => write!(text, "{}", letter(pointer)),
        (Memory { pointer, .. }, Some(b'r'), _) => write!(text, "r{pointer}"),
        (Memory { displacement, .. }, Some(b'o'), _) => write!(text, "{displacement}"),
        _ => return Ok(false),
    }?;
    Ok(true)
}
