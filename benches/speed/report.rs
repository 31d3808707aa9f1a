// SPDX-License-Identifier: MPL-2.0
//! The table, in Markdown, and the chart, in SVG.

use std::ops::{Bound, RangeBounds};

use crate::rows::Target;
use crate::timing::Cost;

pub const HEADER: &str = "| Row | Work | Ours | GPU | Floor | nvcodec | Others | CPU: ours, nvcodec | Against the targets |\n\
                          |---|---|--:|--:|--:|--:|---|--:|---|";

/// One line of the table.
#[derive(Default)]
pub struct Measured {
    pub name: &'static str,
    pub work: String,
    pub targets: Vec<Target>,
    pub ours: Cost,
    pub gpu: Option<f64>,
    pub floor: Option<f64>,
    pub nvcodec: Option<Cost>,
    pub software: Option<Cost>,
    pub npp: Option<Cost>,
}

impl Measured {
    pub fn new(name: &'static str, work: &str, targets: &[Target], ours: Cost) -> Measured {
        Measured { name, work: work.into(), targets: targets.into(), ours, ..Measured::default() }
    }
}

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

fn with_spread(cost: Option<Cost>) -> String {
    cost.map_or(String::new(), |cost| format!("{} ±{:.0}%", number(Some(cost.time)), cost.spread * 50.0))
}

fn judge(result: &Measured, target: Target) -> String {
    let Measured { ours, gpu, floor, nvcodec, npp, .. } = *result;
    let judged = match target {
        Target::Floor(goal) => floor.map(|floor| verdict(ours.time / floor, "x floor", ..=goal)),
        Target::GpuFloor(goal) => {
            gpu.zip(floor).map(|(gpu, floor)| verdict(gpu / floor, "x floor on the GPU", ..=goal))
        }
        Target::Nvcodec(goal) => nvcodec.map(|cost| verdict(cost.time / ours.time, "x nvcodec", goal..)),
        Target::Npp(goal) => npp.map(|cost| verdict(cost.time / ours.time, "x NPP", goal..)),
        Target::Cpu(goal) => nvcodec.map(|cost| verdict(ours.cpu / cost.cpu, "x its CPU", ..=goal)),
        Target::GpuStill(goal, still) => gpu.map(|gpu| verdict(gpu / still, "x the fixed crop on the GPU", ..=goal)),
        Target::Still(goal, still) => Some(verdict(ours.time / still, "x the still wall", ..=goal)),
    };
    judged.unwrap_or("the peer is not installed".into())
}

pub fn line(result: &Measured) -> String {
    let others =
        [("videoconvertscale", result.software), ("NPP", result.npp)].into_iter().filter(|other| other.1.is_some());
    let others: Vec<_> = others.map(|(name, cost)| format!("{name} {}", with_spread(cost))).collect();
    let cpu: Vec<_> = [Some(result.ours), result.nvcodec].iter().flatten().map(|cost| number(Some(cost.cpu))).collect();
    let verdicts: Vec<_> = result.targets.iter().map(|&target| judge(result, target)).collect();
    let cells = [
        result.name.into(),
        result.work.clone(),
        with_spread(Some(result.ours)),
        number(result.gpu),
        number(result.floor),
        with_spread(result.nvcodec),
        others.join(", "),
        cpu.join(", "),
        verdicts.join("; "),
    ];
    format!("| {} |", cells.join(" | "))
}

/// For each row that has a target against nvcodec or the floor, its speed with nvcodec's as 1.
pub fn chart(results: &[Measured], hardware: &str) -> String {
    const LEFT: f64 = 520.0;
    let shown =
        results.iter().filter(|result| matches!(result.targets.first(), Some(Target::Floor(_) | Target::Nvcodec(_))));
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
        let (work, colour) = (result.work.replace('`', ""), if *speed >= 1.0 { "#2b7bba" } else { "#d1603d" });
        svg += &format!(
            "<text x='10' y='{0}' font-weight='bold'>{1}</text><text x='75' y='{0}'>{work}</text>\
             <rect x='{LEFT}' y='{y}' width='{width:.0}' height='16' fill='{colour}'/><text x='{2:.0}' y='{0}'>{speed:.1}x</text>\n",
            y + 12,
            result.name,
            LEFT + width.max(unit) + 6.0,
        );
    }
    svg + &format!("<path d='M{:.0} 34V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n", LEFT + unit, height - 16)
}
