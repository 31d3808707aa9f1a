// SPDX-License-Identifier: MPL-2.0
//! One layer's filters, and their place in a block's shared memory. See `sample.cuh`.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::descriptor::{self, Axis, CELL, Head, Planes, Table};
use super::kind::Kind;
use super::reduce::Reductions;
use super::tabulate::Tabulations;
use super::view::{self, View};
use crate::video::job::filter::{self, Grid, Method};
use crate::video::job::{Job, Layer, Source};
use crate::video::media::Rect;

/// 1 in an [`Axis`]' positions.
const ONE: i64 = 1 << 40;
/// Above the error of any position, and below the distance of any from a tie that it is not.
const TIE: i64 = ONE >> 24;
/// Past this ratio a tile has too much to read, and the layer is reduced first.
const LARGEST_STEP: i64 = 24 * ONE;
/// What every GPU gives a block without being asked.
pub const SHARED_LIMIT: u32 = 48 << 10;
/// Cells in the largest tile, along the source's axes. It has one for each thread.
pub const LARGEST_TILE: [u32; 2] = [4, 3];

pub type Taps = ArrayVec<[(u32, bool); 2], 4>;

impl Axis {
    /// For the output's samples in `pixels`. It has no place in shared memory yet.
    fn new(axis: &filter::Axis, pixels: std::ops::Range<u32>) -> Axis {
        let (inside, readable, reach) = (axis.to.covering(pixels), axis.readable(), axis.reach());
        let fixed = |value: f64| (value * ONE as f64).round() as i64;
        let origin = fixed(axis.centre(inside.start) - reach) + if axis.method == Method::Nearest { TIE } else { 0 };
        let step = fixed(axis.step());
        // With a whole step every sample has the same phase, which may need a tap less than the worst one.
        let lead = if step % ONE == 0 && axis.method != Method::Nearest { ONE - (origin & (ONE - 1)) } else { 0 };
        let scale = if axis.method == Method::Area { 0.0 } else { axis.width.max(1.0).recip() };
        Axis {
            origin,
            step,
            first: inside.start,
            last: inside.end.max(inside.start + 1) - 1,
            low: readable.start,
            high: readable.end - 1,
            width: axis.width as f32,
            scale: [scale as f32, (scale - f64::from(scale as f32)) as f32],
            taps: (2.0 * reach - lead as f64 / ONE as f64).ceil() as u32,
            shift: axis.to.shift,
            ..Axis::default()
        }
    }

    pub fn folded_taps(&self) -> u32 {
        self.taps.min(self.high - self.low + 1)
    }

    /// When enlarging, the samples of a cell have nearly the same taps. If it pays, the few that serve them all.
    pub fn window(&self, per_cell: u32) -> Option<u32> {
        let spread = (u64::from(per_cell - 1) * self.step.unsigned_abs()).div_ceil(ONE as u64);
        (per_cell == CELL && spread <= 2).then(|| (self.taps + spread as u32).min(self.high - self.low + 1))
    }

    /// The most chunks of four source samples that so many output samples take.
    fn chunks(&self, samples: u32, taps: u32) -> u32 {
        let travel =
            (u64::from((samples - 1).min(self.last - self.first)) * self.step.unsigned_abs()).div_ceil(ONE as u64);
        ((travel as u32 + taps + 2) / 4).min(self.high / 4 - self.low / 4) + 1
    }
}

/// One frame's layer, in the whole target or in one of its fields.
pub struct Sampler {
    pub kind: Arc<Kind>,
    /// What it covers there.
    pub rect: Rect,
    flags: u32,
    layer: descriptor::Layer,
    /// For each pass that runs, along the source's axes.
    axes: ArrayVec<[Axis; 2], 4>,
    pub shared_bytes: u32,
}

impl Sampler {
    /// `view` holds the source.
    pub fn new(kind: Arc<Kind>, job: &Job, layer: &Layer, source: &Source, view: &View, field: Option<u32>) -> Sampler {
        let visible = layer.area.within(job.target.size).unwrap_or(Rect::whole([0; 2]));
        let pixels = |axis: usize| visible.start[axis]..visible.end(axis);
        let axes = kind.passes().map(|(number, _)| {
            let filter = |axis| source.axis(layer.area, &job.target, field, [number / 2, number % 2], axis);
            source.orientation.turn([0, 1]).map(|axis| Axis::new(&filter(axis), pixels(axis)))
        });
        let axes: ArrayVec<_, 4> = axes.collect();
        let rows = Grid::of(&job.target, 0, 1, field).covering(pixels(1));
        let planes = view::channels(view, &source.picture, source.field(field));
        let weighs = job.weighs(layer);
        let dense = axes.iter().all(|[_, down]| i64::from(down.taps) * ONE >= down.step.abs());
        Sampler {
            rect: Rect { start: [visible.start[0], rows.start], size: [visible.size[0], rows.end - rows.start] },
            flags: (u32::from(weighs) * descriptor::WEIGHTED)
                | (u32::from(weighs || source.premultiplied) * descriptor::PREMULTIPLIED)
                | (u32::from(dense) * descriptor::DENSE),
            layer: descriptor::Layer {
                frame: source.frame as u32,
                slot: layer.slot,
                field: field.map_or(0, |parity| parity + 1),
                planes: Planes { pitch: planes.map(|plane| plane.pitch), offset: planes.map(|plane| plane.address) },
                ..Default::default()
            },
            kind,
            axes,
            shared_bytes: 0,
        }
    }

    fn is_steep(&self) -> bool {
        self.axes.iter().flatten().any(|axis| axis.step.abs() > LARGEST_STEP << axis.shift)
    }

    /// Source samples that are weighed for each output pixel, on the way down.
    pub fn cost(&self) -> f64 {
        let cost = |[across, down]: &[Axis; 2]| {
            across.step.abs() as f64 / ONE as f64 * f64::from(down.taps)
                / f64::from(1u32 << (across.shift + down.shift))
        };
        if self.is_steep() { 0.0 } else { self.axes.iter().map(cost).sum() }
    }

    /// Whether neighbouring lanes can take neighbouring cells across, which is best for the stores, with few bank conflicts.
    pub fn suits_rows(&self) -> bool {
        let strides = self
            .kind
            .passes()
            .zip(&self.axes)
            .map(|((_, pass), [across, _])| across.step.abs() * i64::from(pass.per_cell[0]));
        self.kind.spec.transposes == 0 && { strides }
            .all(|stride| stride <= 4 * ONE + ONE / 16 || (stride - 8 * ONE).abs() <= ONE / 16)
    }

    /// Each pass's, and whether they are a window that a cell's samples share.
    pub fn taps(&self) -> Taps {
        let taps =
            |axis: &Axis, per_cell| axis.window(per_cell).map_or((axis.folded_taps(), false), |window| (window, true));
        self.kind
            .passes()
            .zip(&self.axes)
            .map(|((_, pass), axes)| [0, 1].map(|along| taps(&axes[along], pass.per_cell[along])))
            .collect()
    }

    pub fn strip_log2(&self) -> u32 {
        self.layer.strip_log2
    }

    /// Places a strip of so many cells from `start` on, with its weights unless they are `tabled`, and returns its end.
    fn lay_out(&mut self, cells_log2: [u32; 2], start: u32, tabled: bool) -> u32 {
        let mut end = start;
        for ((_, pass), axes) in self.kind.passes().zip(&mut self.axes) {
            let samples = [0, 1].map(|along| pass.per_cell[along] << cells_log2[along]);
            for (axis, samples) in axes.iter_mut().zip(samples).filter(|_| !tabled) {
                axis.table_at = end;
                end += ((axis.folded_taps() + 1) * samples * 4).next_multiple_of(16);
            }
            let chunks = axes[0].chunks(
                samples[0],
                axes[0].window(pass.per_cell[0]).filter(|_| tabled).unwrap_or(axes[0].folded_taps()),
            );
            let pitch = ((chunks * CELL + chunks / 2) | 1) * 16;
            (axes[0].layout, axes[1].layout) = ([chunks, (1u32 << 20).div_ceil(chunks)], [end, pitch]);
            end += (pitch << cells_log2[1]) * pass.floats.div_ceil(4);
        }
        end
    }

    /// Takes the widest strips that fit from `start` on. It is false if none does, or if the ratio is too large.
    pub fn fit(&mut self, [columns, groups]: [u32; 2], start: u32, tabled: bool) -> bool {
        if self.is_steep() {
            return false;
        }
        (0..=columns).rev().any(|strip| {
            (self.layer.strip_log2, self.shared_bytes) = (strip, self.lay_out([strip, groups], start, tabled));
            self.shared_bytes <= SHARED_LIMIT
        })
    }

    /// Fits it to a tile, or else has it reduced first.
    pub fn fit_or_reduce(&mut self, tile: [u32; 2], start: u32, table: &mut Table, reductions: &mut Reductions) {
        if self.fit(tile, start, false) {
            return;
        }
        let (source, weighted) = ((self.layer.frame, self.layer.planes), self.flags & descriptor::WEIGHTED != 0);
        for ((number, _), axes) in self.kind.passes().zip(&self.axes) {
            (self.layer.planes.offset[number], self.layer.planes.pitch[number]) =
                reductions.add(table, number, axes, source, weighted);
        }
        (self.layer.strip_log2, self.shared_bytes) = (tile[0], start);
        self.flags |= descriptor::REDUCED;
    }

    /// Has its weights computed ahead, once it has been fitted for that.
    pub fn tabulate(&mut self, table: &mut Table, tabulations: &mut Tabulations, unrolled: bool) {
        let corner = if self.kind.spec.pieces == 1 { self.rect.start } else { [0; 2] };
        for ((_, pass), axes) in self.kind.passes().zip(&mut self.axes) {
            for (along, axis) in axes.iter_mut().enumerate() {
                let window = axis.window(pass.per_cell[along]).filter(|_| unrolled);
                axis.table_at = tabulations.add(table, axis, corner[along] >> axis.shift, along == 1, window);
            }
        }
    }

    /// Adds its body to the table. Returns where that is, and its flags.
    pub fn describe(&self, head: Head, table: &mut Table) -> (u32, u32) {
        let body = table.push(&[descriptor::Layer { head, ..self.layer }]);
        table.push(&self.axes);
        (body, self.flags)
    }
}
