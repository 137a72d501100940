//! Describes a part from its ATDF file, which is Microchip's machine-readable datasheet.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node};

use super::number;
use super::parts::Part;

/// `known` is what avr-gcc says of the part. It supplies the architecture and errata, which ATDF files leave out.
pub fn part(text: &str, known: Option<&Part>) -> Result<Part> {
    let document = Document::parse(text)?;
    let device = elements(document.root(), "device").next().context("no device")?;
    let segment = |kind| elements(device, "memory-segment").find(|node| node.attribute("type") == Some(kind));
    let size = |kind| segment(kind).map_or(Ok(0), |node| attribute(node, "size"));
    let ram = elements(device, "memory-segment")
        .find(|node| node.attribute("type") == Some("ram") && node.attribute("external") != Some("true"))
        .context("no RAM")?;
    let program = elements(device, "address-space").find(|node| node.attribute("id") == Some("prog"));
    let flash_bytes = attribute(program.context("no program space")?, "size")?;
    let vectors = elements(device, "interrupt").map(|node| attribute(node, "index")).collect::<Result<Vec<_>>>()?;

    let is_xt = device.attribute("architecture") == Some("AVR8X");
    let (architecture, traits) = match known {
        _ if is_xt => xt_class(device, flash_bytes)?,
        Some(part) => (part.architecture.clone(), part.traits.clone()),
        None => bail!("avr-gcc does not know this part's architecture"),
    };
    Ok(Part {
        architecture,
        flash_bytes,
        ram_start: attribute(ram, "start")?,
        ram_bytes: attribute(ram, "size")?,
        eeprom_bytes: size("eeprom")?,
        fuse_bytes: size("fuses")?,
        vector_count: vectors.into_iter().max().context("no interrupts")? + 1,
        vector_bytes: if flash_bytes > 8192 { 4 } else { known.map_or(2, |part| part.vector_bytes) },
        traits,
    })
}

/// An AVRxt part's architecture follows from its size and from whether all of its flash is in the data space.
fn xt_class(device: Node, flash_bytes: u32) -> Result<(String, BTreeSet<&'static str>)> {
    let window = elements(device, "memory-segment").find(|node| node.attribute("name") == Some("MAPPED_PROGMEM"));
    let window = window.context("no mapped flash")?;
    if attribute(window, "size")? < flash_bytes {
        return Ok((if flash_bytes > 0x10000 { "avrxmega4" } else { "avrxmega2" }.into(), ["XT"].into()));
    }
    let mut traits =
        BTreeSet::from([if attribute(window, "start")? == 0x4000 { "MAPPED_4000" } else { "MAPPED_8000" }]);
    if flash_bytes <= 8192 {
        traits.insert("SHORT_CALLS");
    }
    Ok(("avrxmega3".into(), traits))
}

/// The elements below `parent` with this tag, in document order.
pub fn elements<'a, 'text>(parent: Node<'a, 'text>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'text>> {
    parent.descendants().filter(move |node| node.has_tag_name(tag))
}

/// A numeric attribute that must be there.
pub fn attribute(node: Node, name: &str) -> Result<u32> {
    number(node.attribute(name).with_context(|| format!("<{}> has no {name}", node.tag_name().name()))?)
}
