//! Draws each program's cycles at -O2 and bytes at -Os as bars, against the better peer's.

use std::fmt::{self, Write};

use super::{MEASURES, Program};

/// Which measures are drawn, and in what colour.
const BARS: [(usize, &str); 2] = [(0, "#2f6fb3"), (3, "#e08a1e")];
const LEFT: f64 = 110.0;
/// The length of a ratio of 1.
const SCALE: f64 = 480.0;
const TOP: usize = 40;
const ROW: usize = 26;

pub fn draw<'p>(programs: impl Iterator<Item = &'p Program> + Clone) -> Result<String, fmt::Error> {
    let (height, par) = (TOP + ROW * programs.clone().count() + 6, LEFT + SCALE);
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="11">"#
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    for (index, (measure, colour)) in BARS.into_iter().enumerate() {
        let x = LEFT + 110.0 * index as f64;
        writeln!(
            svg,
            r#"<rect x="{x}" y="12" width="10" height="10" fill="{colour}"/><text x="{}" y="21">{}</text>"#,
            x + 14.0,
            MEASURES[measure]
        )?;
    }
    writeln!(
        svg,
        r#"<path d="M{par} 28V{height}" stroke="gray"/><text x="{par}" y="21" text-anchor="middle">the better of avr-gcc and LLVM</text>"#
    )?;
    for (row, program) in programs.enumerate() {
        let (top, name) = (TOP + ROW * row, program.name.replace('&', "&amp;").replace('<', "&lt;"));
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LEFT - 6.0, top + 14)?;
        for (index, (measure, colour)) in BARS.into_iter().enumerate() {
            let (ratio, y) = (program.figures[measure].ratio(), top + 11 * index);
            write!(svg, r#"<rect x="{LEFT}" y="{y}" width="{:.0}" height="10" fill="{colour}"/>"#, SCALE * ratio)?;
            writeln!(
                svg,
                r#"<text x="{:.0}" y="{}" font-size="9">{ratio:.2}</text>"#,
                LEFT + SCALE * ratio + 3.0,
                y + 8
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
