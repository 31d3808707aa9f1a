// SPDX-License-Identifier: MPL-2.0
//! The table, in Markdown, and the chart, in SVG.

use std::ops::{Bound, RangeBounds};

use crate::measure::Measured;
use crate::rows::Target;

pub const HEADER: &str = "| Row | Work | Ours | GPU | Floor | nvcodec | Others | CPU: ours, nvcodec | Against the targets |\n\
                          |---|---|--:|--:|--:|--:|---|--:|---|";

fn number(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| format!("{value:.*}", usize::from(value < 100.0)))
}

/// A figure with its unit, beside its target: `..=most` or `least..`.
pub fn verdict(value: f64, unit: &str, target: impl RangeBounds<f64>) -> String {
    let digits = if unit.starts_with('x') { 2 } else { usize::from(value < 100.0) };
    let goal = match (target.start_bound(), target.end_bound()) {
        (Bound::Included(least), _) => format!("≥ {}", (least * 100.0).round() / 100.0),
        (_, Bound::Included(most)) => format!("≤ {most}"),
        _ => unreachable!("a target includes its bound"),
    };
    let (space, missed) =
        (if digits == 2 { "" } else { " " }, if target.contains(&value) { "" } else { ", **missed**" });
    format!("{value:.digits$}{space}{unit} ({goal}{missed})")
}

fn judge(result: &Measured, target: Target) -> String {
    let Measured { ours, nvcodec, .. } = *result;
    let judged = match target {
        Target::Floor(goal) => Some(verdict(ours.time / result.floor, "x floor", ..=goal)),
        Target::Nvcodec(goal) => nvcodec.map(|cost| verdict(cost.time / ours.time, "x nvcodec", goal..)),
        Target::Npp(goal) => result.npp.map(|time| verdict(time / ours.time, "x NPP", goal..)),
        Target::Cpu(goal) => nvcodec.map(|cost| verdict(ours.cpu / cost.cpu, "x its CPU", ..=goal)),
    };
    judged.unwrap_or("the peer is not installed".into())
}

pub fn line(result: &Measured) -> String {
    let others = [("videoconvertscale", result.software.map(|cost| cost.time)), ("NPP", result.npp)];
    let others: Vec<_> = others
        .iter()
        .filter(|other| other.1.is_some())
        .map(|(name, time)| format!("{name} {}", number(*time)))
        .collect();
    let verdicts: Vec<_> = result.row.targets.iter().map(|&target| judge(result, target)).collect();
    let cells = [
        result.row.name.into(),
        result.row.describe(),
        number(Some(result.ours.time)),
        number(result.gpu),
        number(Some(result.floor)),
        number(result.nvcodec.map(|cost| cost.time)),
        others.join(", "),
        format!("{}, {}", number(Some(result.ours.cpu)), number(result.nvcodec.map(|cost| cost.cpu))),
        verdicts.join("; "),
    ];
    format!("| {} |", cells.join(" | "))
}

/// For each row that has a target against nvcodec or the floor, its speed with nvcodec's as 1.
pub fn chart(results: &[Measured], hardware: &str) -> String {
    const LEFT: f64 = 520.0;
    let shown = results
        .iter()
        .filter(|result| matches!(result.row.targets.first(), Some(Target::Floor(_) | Target::Nvcodec(_))));
    let bars: Vec<_> = shown.filter_map(|result| Some((result, result.nvcodec?.time / result.ours.time))).collect();
    let unit = 330.0 / bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let height = 60 + 22 * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='910' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-size='15' font-weight='bold'>Frames a second, with nvcodec's as 1 ({hardware})</text>\n"
    );
    for (index, (result, speed)) in bars.iter().enumerate() {
        let (y, width) = (40 + 22 * index, speed * unit);
        let (work, colour) =
            (result.row.describe().replace('`', ""), if *speed >= 1.0 { "#2b7bba" } else { "#d1603d" });
        svg += &format!(
            "<text x='10' y='{0}' font-weight='bold'>{1}</text><text x='75' y='{0}'>{work}</text>\
             <rect x='{LEFT}' y='{y}' width='{width:.0}' height='16' fill='{colour}'/><text x='{2:.0}' y='{0}'>{speed:.1}x</text>\n",
            y + 12,
            result.row.name,
            LEFT + width.max(unit) + 6.0,
        );
    }
    svg + &format!("<path d='M{:.0} 34V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n", LEFT + unit, height - 16)
}
