//! Measures AVR code with `tools/scoreboard`, and keeps the table and chart of the performance page.
//!
//! The table is the only record of the figures, so a check reads them back from it.

mod chart;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::{whittle_binary, workspace};

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";
const START: &str = "<!-- cargo xtask bench: start -->\n";
const END: &str = "<!-- cargo xtask bench: end -->";
const SUITES: [(&str, &str); 2] = [("avr", "C"), ("rust", "Rust")];
/// In the order in which the scoreboard prints them.
const MEASURES: [&str; 4] = ["-O2 cycles", "-O2 bytes", "-Os cycles", "-Os bytes"];

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if any program's cycles or bytes exceed what the page records
    #[arg(long)]
    check: bool,
    /// The binary to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    whittle: Option<PathBuf>,
}

/// whittle's figure, and the better peer's.
#[derive(Clone, Copy)]
struct Figure {
    ours: u64,
    peer: u64,
}

impl Figure {
    fn ratio(self) -> f64 {
        self.ours as f64 / self.peer as f64
    }
}

struct Program {
    name: String,
    figures: Vec<Figure>,
}

pub fn run(options: &Options) -> Result<()> {
    let whittle = whittle_binary(options.whittle.as_deref())?;
    let measure = |(suite, _): &(&str, &str)| {
        let mut scoreboard = Command::new(workspace().join("tools/scoreboard"));
        let output = scoreboard.arg(suite).env("WHITTLE", &whittle).stderr(Stdio::inherit()).output()?;
        let text = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "the scoreboard failed:\n{text}");
        text.lines().filter(|line| line.contains('(')).map(parse).collect()
    };
    let suites: Vec<Vec<Program>> = SUITES.iter().map(measure).collect::<Result<_>>()?;

    let page = std::fs::read_to_string(workspace().join(PAGE))?;
    let (before, rest) = page.split_once(START).context("the page has no table")?;
    let (recorded, after) = rest.split_once(END).context("the page's table has no end")?;
    if options.check {
        return check(recorded, suites.iter().flatten());
    }
    std::fs::write(workspace().join(PAGE), format!("{before}{START}{}{END}{after}", table(&suites)?))?;
    Ok(std::fs::write(workspace().join(CHART), chart::draw(suites.iter().flatten())?)?)
}

/// `avr/crc  O2-cycles 0.500 (174; gcc 609 llvm 345)  O2-bytes …`
fn parse(line: &str) -> Result<Program> {
    let figure = |text: &str| {
        let inside = text.split(')').next()?;
        let mut numbers = inside.split([' ', ';']).filter_map(|word| word.parse().ok());
        Some(Figure { ours: numbers.next()?, peer: numbers.min()? })
    };
    let figures: Option<Vec<_>> = line.split('(').skip(1).map(figure).collect();
    match (line.split([' ', '/']).nth(1), figures) {
        (Some(name), Some(figures)) if figures.len() == MEASURES.len() => Ok(Program { name: name.into(), figures }),
        _ => bail!("cannot read this line of the scoreboard: {line}"),
    }
}

fn table(suites: &[Vec<Program>]) -> Result<String> {
    let mut text = format!("| Program | {} |\n|---|{}\n", MEASURES.join(" | "), "--:|".repeat(MEASURES.len()));
    for (programs, (_, language)) in suites.iter().zip(SUITES) {
        for Program { name, figures } in programs {
            let cells: Vec<_> =
                figures.iter().map(|figure| format!("{} ({:.2})", figure.ours, figure.ratio())).collect();
            writeln!(text, "| {name} | {} |", cells.join(" | "))?;
        }
        let logarithms =
            |measure: usize| programs.iter().map(|program| program.figures[measure].ratio().ln()).sum::<f64>();
        let means: Vec<_> = (0..MEASURES.len())
            .map(|measure| format!("**{:.2}**", (logarithms(measure) / programs.len() as f64).exp()))
            .collect();
        writeln!(text, "| **{language}, geometric mean** | {} |", means.join(" | "))?;
    }
    Ok(text)
}

fn check<'p>(table: &str, programs: impl Iterator<Item = &'p Program>) -> Result<()> {
    let mut grown = String::new();
    for Program { name, figures } in programs {
        let row = table
            .lines()
            .find_map(|line| line.strip_prefix(&format!("| {name} |")))
            .with_context(|| format!("{PAGE} has no row for {name}"))?;
        let recorded: Vec<u64> = row.split(' ').filter_map(|word| word.parse().ok()).collect();
        ensure!(recorded.len() == figures.len(), "the row for {name} in {PAGE} is damaged");
        for ((figure, recorded), measure) in figures.iter().zip(recorded).zip(MEASURES) {
            if figure.ours > recorded {
                writeln!(grown, "  {name}, {measure}: {recorded} -> {}", figure.ours)?;
            }
        }
    }
    ensure!(grown.is_empty(), "these have grown; if that is meant, run `cargo xtask bench`:\n{grown}");
    println!("no program has grown");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crc(bytes: u64) -> Program {
        let cell = |ours: u64| format!("label 0.5 ({ours}; gcc 900 gcc-prologues 800 llvm 1000)");
        parse(&format!("avr/crc   {}  {}  {}  {}", cell(400), cell(600), cell(720), cell(bytes))).unwrap()
    }

    #[test]
    fn a_figure_may_shrink_but_not_grow() {
        let recorded = table(&[vec![crc(200)]]).unwrap();
        assert!(recorded.contains("| crc | 400 (0.50) | 600 (0.75) | 720 (0.90) | 200 (0.25) |"));
        assert!(check(&recorded, [crc(200), crc(198)].iter()).is_ok());
        let error = check(&recorded, [crc(202)].iter()).unwrap_err().to_string();
        assert!(error.contains("crc, -Os bytes: 200 -> 202"), "{error}");
    }
}
