//! Writes a module's [`Listing`]s as assembly text.
//!
//! Each function is first encoded, which chooses the form of its branches and checks its inline
//! assembly, so the text assembles to the code that an object would hold.

use core::fmt::{self, Display};

use super::assembler::{FUNCTIONS, PREDEFINED, Piece, conventions};
use super::encode::{Encoder, TABLES};
use super::{Item, Label, Listing, Modifier, Part, Target, Unit};
use crate::Result;
use crate::ir::{Module, Symbol};
use crate::object::constants::{SHF_ALLOC, SHT_PROGBITS};
use crate::object::{Addend, Name, Printer, Sink};
use crate::target::avr::device::Device;
use crate::target::avr::isa::Instruction;

/// Writes GNU assembly that notes the bytes and cycles of each block.
pub fn write_text<'a>(module: &Module<'a>, device: &Device, listings: &[Listing<'a>], sink: &mut dyn Sink) -> Result {
    let mut encoder = Encoder::new(module, device)?;
    writeln!(
        sink,
        "; For the {}. A block's cycles count its conditional branches and skips as not taken.",
        device.name
    )?;
    let object = super::encode(module, device, listings, true)?;
    if !object.order.is_empty() {
        // An assembler keeps sections in the order in which they are first named.
        let mut code = object.in_order().filter(|(_, section)| section.name.starts_with(b".text."));
        code.try_for_each(|(id, _)| object.write_section_directive(id, sink))?;
        writeln!(sink, "\t.text")?;
    }
    drop(object);
    if !module.assembly.is_empty() || listings.iter().any(|listing| !listing.inline.is_empty()) {
        PREDEFINED.iter().try_for_each(|(name, value)| writeln!(sink, "{name} = {value:#x}"))?;
    }
    for piece in &module.assembly {
        sink.write(piece.template)?;
        writeln!(sink)?;
    }
    let mut printer = Printer::new(module, conventions(device), sink)?;
    for listing in listings {
        let (settled, pieces) = encoder.add(listing)?;
        write_function(&mut printer, module, device, listing, &settled.items, &pieces)?;
    }
    printer.finish(module)?;
    let private = |line: &&[u8]| !line.starts_with(b"\t.weak ") && !line.starts_with(b"\t.global ");
    let mut lines =
        |text: &[u8]| text.split_inclusive(|&byte| byte == b'\n').filter(private).try_for_each(|line| sink.write(line));
    encoder.finish(true, &mut lines).map(drop)
}

fn label(function: Symbol, label: Label) -> impl Display {
    fmt::from_fn(move |out| write!(out, ".LBB{}_{}", function.0, label.0))
}

/// `address` inside the functions that `modifier` stands for.
fn modified(modifier: Modifier, address: impl Display) -> impl Display {
    fmt::from_fn(move |out| {
        let name = |wanted| FUNCTIONS.iter().find(|(_, known)| *known == wanted).map(|&(name, _)| name);
        // `pm_lo8(-(f))` is the one spelling of a negated word address that both GNU as and LLVM take.
        let Modifier { part, unit, negated } = modifier;
        let layers = match (unit, negated) {
            (Unit::Stub, false) if part != Part::Whole => [name(Modifier::new(part, Unit::Bytes)), Some("gs")],
            (Unit::Bytes, _) => [name(Modifier::new(part, unit)), negated.then_some("-")],
            _ => [name(Modifier::new(part, Unit::Words)), negated.then_some("-")],
        };
        layers.iter().flatten().try_for_each(|name| write!(out, "{name}("))?;
        address.fmt(out)?;
        layers.iter().flatten().try_for_each(|_| out.write_str(")"))
    })
}

fn write_function<'a>(
    printer: &mut Printer<'_, 'a>,
    module: &Module<'a>,
    device: &Device,
    listing: &Listing<'a>,
    items: &[Item],
    pieces: &[Piece<'a>],
) -> Result {
    let (function, mut pieces) = (listing.function, pieces.iter());
    printer.begin_function(module, function)?;
    for block in items.chunk_by(|_, next| !matches!(next, Item::Label(_))) {
        let (mut bytes, mut cycles) = (0, 0);
        for &item in block {
            match item {
                Item::Label(own) => writeln!(printer.out, "{}:", label(function, own))?,
                Item::Bind(symbol) => writeln!(printer.out, "{}:", Name::of(module, symbol))?,
                Item::Position(location) => printer.mark(module, location)?,
                Item::Instruction(instruction) => writeln!(printer.out, "\t{instruction}")?,
                Item::Referring(instruction, target, modifier) => {
                    let address = fmt::from_fn(|out| {
                        match target {
                            // LLVM takes no operand that starts with a quote.
                            Target::Symbol(symbol) if Name::of(module, symbol).is_quoted() => {
                                write!(out, "({})", Name::of(module, symbol))?
                            }
                            Target::Symbol(symbol) => Name::of(module, symbol).fmt(out)?,
                            Target::Label(own) => label(function, own).fmt(out)?,
                        }
                        Addend(instruction.k.into()).fmt(out)
                    });
                    writeln!(printer.out, "\t{}", instruction.with_operand(modified(modifier, address)))?;
                }
                Item::Inline(index) if let Some(piece) = pieces.next() => {
                    if piece.align_log2 > 1 {
                        writeln!(printer.out, "\t.p2align {}", piece.align_log2)?;
                    }
                    printer.out.write(b"\t")?;
                    printer.out.write(&listing.inline[index as usize].text)?;
                    writeln!(printer.out)?;
                    bytes += piece.bytes.len() as u32;
                    cycles += Instruction::decode_all(&piece.bytes)
                        .filter_map(|(_, found)| Some(found?.cycles(device)))
                        .sum::<u32>();
                }
                _ => {}
            }
            if let Item::Instruction(instruction) | Item::Referring(instruction, ..) = item {
                (bytes, cycles) = (bytes + instruction.bytes(), cycles + instruction.cycles(device));
            }
        }
        if bytes != 0 {
            writeln!(printer.out, "\t; {bytes} bytes, {cycles} cycle{}", if cycles == 1 { "" } else { "s" })?;
        }
    }
    printer.end_function(module, function)?;
    if items.iter().any(|item| matches!(item, Item::Table(_))) {
        printer.section_for(module, function, TABLES, SHT_PROGBITS, SHF_ALLOC)?;
        writeln!(printer.out, "\t.p2align 1")?;
        for &item in items {
            match item {
                Item::Table(own) => writeln!(printer.out, "{}:", label(function, own))?,
                Item::TableWord(target) => writeln!(printer.out, "\t.word pm({})", label(function, target))?,
                _ => {}
            }
        }
    }
    Ok(())
}
