//! Draws chains of calls as an SVG flame graph: callees above their callers, each as wide as its cycles.

use std::fmt::Write;

use whittle_sim::{Chain, Symbols};

const WIDTH: f64 = 1200.0;
const ROW_HEIGHT: usize = 18;
/// Of the 12-pixel monospaced font.
const CHARACTER_WIDTH: f64 = 7.3;
const NARROWEST: f64 = 0.1;

pub fn draw(chains: &[Chain], symbols: &Symbols) -> String {
    // A caller comes before its callees, so one pass places them all. Each has its depth and the next free cycle above it.
    let mut placed: Vec<(usize, u64)> = Vec::new();
    let mut boxes = Vec::new();
    let mut total = 0;
    for Chain { caller, cost } in chains {
        let depth = caller.map_or(0, |caller| placed[caller].0 + 1);
        let free = caller.map_or(&mut total, |caller| &mut placed[caller].1);
        let start = std::mem::replace(free, *free + cost.total_cycles);
        placed.push((depth, start));
        boxes.push((depth, start, cost));
    }
    let scale = WIDTH / total.max(1) as f64;
    boxes.retain(|(_, _, cost)| cost.total_cycles as f64 * scale >= NARROWEST);
    let height = (boxes.iter().map(|(depth, ..)| depth + 1).max().unwrap_or(0) + 1) * ROW_HEIGHT;

    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" font-family=\"monospace\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/><text x=\"3\" y=\"13\">{total} cycles</text>\n"
    );
    for (depth, start, cost) in boxes {
        let (x, y, width) = (start as f64 * scale, height - (depth + 1) * ROW_HEIGHT, cost.total_cycles as f64 * scale);
        let name = symbols.describe(cost.address);
        let label: String = name.chars().take(((width - 4.0) / CHARACTER_WIDTH) as usize).collect();
        let hue = cost.address / 2 * 37 % 55;
        _ = writeln!(
            svg,
            "<g><title>{}: {} cycles ({:.1}%), {} its own, {} calls</title>\
             <rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"{}\" fill=\"hsl({hue},85%,65%)\" stroke=\"white\" stroke-width=\"0.5\"/>\
             <text x=\"{:.1}\" y=\"{}\">{}</text></g>",
            escape(&name),
            cost.total_cycles,
            100.0 * width / WIDTH,
            cost.own_cycles,
            cost.calls,
            ROW_HEIGHT - 1,
            x + 3.0,
            y + 13,
            escape(&label),
        );
    }
    svg + "</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
