//! Describes the parts that avr-gcc knows, from its specs and from the macros of avr-libc's `<avr/io.h>`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::parts::Part;
use super::{number, output};

/// Each macro that we need, and its value where a header leaves it out.
const MACROS: [(&str, &str); 7] = [
    ("FLASHEND", "0"),
    ("RAMSTART", "0x60"),
    ("RAMEND", "0"),
    ("E2END", "0"),
    ("EEPROM_SIZE", "0"),
    ("FUSE_MEMORY_SIZE", "0"),
    ("_VECTORS_SIZE", "0"),
];

pub fn parts() -> Result<BTreeMap<String, Part>> {
    let folder = output(Command::new("avr-gcc").arg("-print-file-name=device-specs"))?;
    let probe = crate::workspace().join("target/device-probe.c");
    fs::create_dir_all(probe.parent().context("the probe has no folder")?)?;
    let lines = MACROS.map(|(name, absent)| format!("#ifdef {name}\n@{name}\n#else\n@{absent}\n#endif\n"));
    fs::write(&probe, format!("#include <avr/io.h>\n{}", lines.concat()))?;

    let mut parts = BTreeMap::new();
    for entry in fs::read_dir(folder.trim())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().replace("specs-", "");
        let is_architecture = name.starts_with("avr");
        if !is_architecture {
            let part = part(&name, &fs::read_to_string(entry.path())?, &probe)?;
            parts.insert(name, part);
        }
    }
    Ok(parts)
}

/// A part that avr-libc has no header for gets no flash.
fn part(name: &str, specs: &str, probe: &Path) -> Result<Part> {
    let expanded = output(Command::new("avr-gcc").args(["-E", "-P", "-w", &format!("-mmcu={name}")]).arg(probe))?;
    let values = expanded.split('@').skip(1).map(|value| evaluate(value).with_context(|| format!("{name}: {value}")));
    let values: [u32; MACROS.len()] = values.collect::<Result<Vec<_>>>()?.try_into().ok().context("a lost macro")?;
    let [flash_end, ram_start, ram_end, eeprom_end, eeprom_size, fuse_bytes, vectors_size] = values;

    let options = specs.split("*self_spec:").nth(1).and_then(|rest| rest.lines().nth(1)).context("no self_spec")?;
    let architecture = options.split(' ').find_map(|word| word.strip_prefix("-mmcu=")).context("no architecture")?;
    let flash_bytes = if flash_end == 0 { 0 } else { flash_end + 1 };
    let marks = [
        ("SP8", options.contains(" -msp8")),
        ("SHORT_CALLS", options.contains(" -mshort-calls")),
        ("RMW", specs.contains("%{!mno-rmw: -mrmw}")),
        ("SKIP_BUG", specs.contains("%{!mno-skip-bug: -mskip-bug}")),
        ("MAPPED_8000", architecture == "avrxmega3"),
        ("MAPPED_4000", architecture == "avrtiny"),
    ];
    let traits = BTreeSet::from_iter(marks.into_iter().filter_map(|(name, present)| present.then_some(name)));
    let has_jmp = !matches!(architecture, "avr1" | "avr2" | "avr25" | "avr4" | "avrtiny");
    let vector_bytes = if has_jmp && !traits.contains("SHORT_CALLS") { 4 } else { 2 };
    // Some headers leave RAMSTART at its default; the specs place `.data` correctly.
    let data_start = specs.split("-Tdata ").nth(1).and_then(|rest| rest.split_whitespace().next());
    let ram_start = data_start.map_or(Ok(ram_start), |start| number(start).map(|address| address & 0xffff))?;
    Ok(Part {
        architecture: architecture.into(),
        flash_bytes,
        ram_start,
        ram_bytes: (ram_end + 1).saturating_sub(ram_start),
        eeprom_bytes: if eeprom_size != 0 || eeprom_end == 0 { eeprom_size } else { eeprom_end + 1 },
        fuse_bytes,
        vector_count: vectors_size / vector_bytes,
        vector_bytes,
        traits,
    })
}

/// Evaluates the sums and products that the headers use.
fn evaluate(expression: &str) -> Result<u32> {
    let mut text: String = expression.split_whitespace().collect();
    while let Some(open) = text.rfind('(') {
        let close = open + text[open..].find(')').context("an unclosed bracket")?;
        let value = evaluate(&text[open + 1..close])?;
        text.replace_range(open..=close, &value.to_string());
    }
    if let Some(at) = text.rfind(['+', '-']) {
        let (left, right) = (evaluate(&text[..at])?, evaluate(&text[at + 1..])?);
        return Ok(if text[at..].starts_with('+') { left + right } else { left - right });
    }
    text.split('*').map(number).product()
}
