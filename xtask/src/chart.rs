//! The README's chart, drawn from the race's table in the manual.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::tools;

const ROW_HEIGHT: usize = 20;
const LABEL_WIDTH: f64 = 70.0;
const PIXELS_PER_TIMES: f64 = 120.0;

/// A longer bar is cut here, and still shows its figure.
const MOST_TIMES: f64 = 4.0;

pub fn run() -> Result<()> {
    Ok(fs::write(tools::root().join("docs/race.svg"), draw()?)?)
}

/// Each suite of the first table, and the figure in its row that ends in `×`.
fn ratios(page: &str) -> Result<Vec<(&str, f64)>> {
    let table = page.lines().skip_while(|line| !line.starts_with("| `"));
    let rows = table.map_while(|line| line.strip_prefix("| `")?.split_once('`'));
    let ratio = |cells: &str| cells.split('|').find_map(|cell| cell.trim().strip_suffix('×')?.parse().ok());
    rows.map(|(suite, cells)| Ok((suite, ratio(cells).with_context(|| format!("{suite} has no ratio"))?))).collect()
}

fn draw() -> Result<String> {
    let page = fs::read_to_string(tools::root().join("docs/performance.md"))?;
    let (ratios, x_of) = (ratios(&page)?, |times: f64| LABEL_WIDTH + PIXELS_PER_TIMES * times.min(MOST_TIMES));
    let (width, height) = (x_of(MOST_TIMES) + 60.0, ROW_HEIGHT * (ratios.len() + 2));
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
    );
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    for (row, (suite, times)) in ratios.iter().enumerate() {
        let (y, end) = (ROW_HEIGHT * (row + 2), x_of(*times));
        writeln!(svg, r#"<text x="{}" y="{y}" text-anchor="end">{suite}</text>"#, LABEL_WIDTH - 6.0)?;
        writeln!(
            svg,
            r#"<rect x="{LABEL_WIDTH}" y="{}" width="{:.0}" height="14" fill="steelblue"/>"#,
            y - 11,
            end - LABEL_WIDTH
        )?;
        writeln!(svg, r#"<text x="{:.0}" y="{y}">{times}×</text>"#, end + 4.0)?;
    }
    writeln!(
        svg,
        r#"<path d="M{0} 22V{1}" stroke="black"/><text x="{0}" y="16" text-anchor="middle">the fastest peer</text></svg>"#,
        x_of(1.0),
        height - 10
    )?;
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_chart_shows_the_committed_table() {
        assert!(
            fs::read_to_string(tools::root().join("docs/race.svg")).unwrap() == draw().unwrap(),
            "run cargo xtask chart"
        );
    }
}
