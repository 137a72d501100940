//! The images of `firmware-tests`, on the simulator and on simavr.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::read::elf::ElfFile32;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use super::cross::{Cross, scratch};
use super::{figure, output, text};
use crate::workspace;

/// Each part, with the pin of its LED.
const BOARDS: [(&str, &str); 3] = [("atmega328p", "PB5"), ("atmega2560", "PB7"), ("atmega1284p", "PB0")];
const MOST_CYCLES: &str = "500000000";
const VICTIM: &str = "lshr_i16_ladder";
/// `lsr` with any register. With its two low bits flipped it is `asr`, which takes as long.
const LSR: (u16, u16) = (0x9406, 0xfe0f);

pub fn self_tests(cross: &Cross) -> Result<()> {
    for (part, led) in BOARDS {
        let elf = build(cross, part, "self-test", &[])?;
        let report = run_everywhere(cross, part, led, &elf, true)?;
        let summary = report.lines().nth_back(1).unwrap_or_default();
        ensure!(summary.ends_with(": 0 wrong results, 0 wrong cycle counts"), "{part}: {summary}");
        println!("{part}: {summary}; {}", footprint(&elf)?);

        let instruction = damage(&elf, VICTIM, |word| (word & LSR.1 == LSR.0).then_some(word ^ 3))?;
        let prediction = damage(&elf, &format!("CYCLES_{}", VICTIM.to_uppercase()), |cycles| Some(cycles + 1))?;
        for (copy, complaint, unharmed) in
            [(instruction, ": gave ", " 0 wrong cycle"), (prediction, ": took ", " 0 wrong results")]
        {
            let report = run_everywhere(cross, part, led, &copy, false)?;
            let errors: Vec<_> = report.lines().filter(|line| line.starts_with("ERROR")).collect();
            let is_blamed = errors.iter().all(|line| line.contains(VICTIM)) && report.contains(unharmed);
            ensure!(
                is_blamed && report.contains(complaint),
                "{}: the report misses the damage:\n{report}",
                copy.display()
            );
        }
        println!("{part}: a damaged instruction and a wrong prediction are both reported");
    }
    Ok(())
}

pub fn core(cross: &Cross) -> Result<()> {
    let (part, led) = BOARDS[1];
    let elf = build(cross, part, "core-on-avr", &["--features=core-on-avr"])?;
    let report = run_everywhere(cross, part, led, &elf, true)?;
    report.lines().for_each(|line| println!("core on {part}: {line}"));
    println!("core on {part}: {}", footprint(&elf)?);
    Ok(())
}

fn build(cross: &Cross, part: &str, image: &str, options: &[&str]) -> Result<PathBuf> {
    output(cross.build("firmware-tests", "avr").args(["--bin", image]).args(options).env("MCU", part), 0)?;
    let elf = scratch().join(format!("{image}-{part}.elf"));
    fs::copy(scratch().join(format!("avr/avr-none/debug/{image}.elf")), &elf)?;
    Ok(elf)
}

/// The report, which the simulator and simavr must agree on. Exit statuses and the LED must show `passes`.
fn run_everywhere(cross: &Cross, part: &str, led: &str, elf: &Path, passes: bool) -> Result<String> {
    let (status, [waveform, counts, recording]) =
        ((!passes).into(), ["vcd", "json", "bin"].map(|it| elf.with_extension(it)));
    let mut run = Command::new(&cross.whittle);
    run.arg("run").arg(elf).args(["--max-cycles", MOST_CYCLES, "--vcd"]).arg(&waveform).arg("--report").arg(counts);
    let report = text(&mut run, status)?;
    ensure!(ends_high(&fs::read_to_string(waveform)?, led) == Some(passes), "{part}: the LED shows the wrong verdict");

    fs::write(&recording, output(Command::new(referee()?).arg(part).arg(elf).arg(MOST_CYCLES), status)?)?;
    let second = text(Command::new(&cross.whittle).arg("monitor").arg(recording).arg("--elf").arg(elf), status)?;
    ensure!(report == second, "{part}: the simulator reports\n{report}and simavr\n{second}");
    Ok(report)
}

/// The last level of a pin in a VCD file.
fn ends_high(waveform: &str, pin: &str) -> Option<bool> {
    let code = waveform.lines().find_map(|line| line.strip_suffix(&format!(" {pin} $end"))?.rsplit(' ').next())?;
    waveform.lines().rev().find_map(|line| Some(line.strip_suffix(code).filter(|level| level.len() == 1)? == "1"))
}

fn referee() -> Result<PathBuf> {
    let program = scratch().join("avr-referee");
    if !program.is_file() {
        let source = workspace().join("tools/avr-referee.c");
        output(Command::new("cc").arg(source).args(["-O2", "-lsimavr", "-o"]).arg(&program), 0)?;
    }
    Ok(program)
}

/// A copy of the firmware in which the first word of `symbol` that `change` takes is changed.
fn damage(elf: &Path, symbol: &str, change: impl Fn(u16) -> Option<u16>) -> Result<PathBuf> {
    let mut bytes = fs::read(elf)?;
    let file = ElfFile32::<LittleEndian>::parse(&bytes[..]).ok().context("the firmware is not ELF")?;
    let range = file.symbol_by_name(symbol).and_then(|found| {
        let section = file.section_by_index(found.section_index()?).ok()?;
        let start = (section.file_range()?.0 + found.address() - section.address()) as usize;
        Some(start..start + found.size() as usize)
    });
    let words = bytes[range.with_context(|| format!("the firmware has no {symbol}"))?].as_chunks_mut().0;
    let changed =
        words.iter_mut().find_map(|word| change(u16::from_le_bytes(*word)).map(|new| *word = new.to_le_bytes()));
    changed.with_context(|| format!("{symbol} has nothing to damage"))?;
    let copy = scratch().join(format!("damaged-{symbol}.elf"));
    fs::write(&copy, bytes)?;
    Ok(copy)
}

/// Of firmware that has been run.
fn footprint(elf: &Path) -> Result<String> {
    let (bytes, counts) = (fs::read(elf)?, fs::read_to_string(elf.with_extension("json"))?);
    let file = ElfFile32::<LittleEndian>::parse(&bytes[..]).ok().context("the firmware is not ELF")?;
    let [code, data, zeros] =
        [".text", ".data", ".bss"].map(|name| file.section_by_name(name).map_or(0, |it| it.size()));
    let (stack, cycles) = (figure(&counts, "\"stack_bytes\"")?, figure(&counts, "\"cycles\"")?);
    Ok(format!("flash {}, static RAM {}, stack {stack}, cycles {cycles}", code + data, data + zeros))
}
