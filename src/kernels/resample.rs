// SPDX-License-Identifier: MPL-2.0
//! Sets up the separable kernel, which can do any step.

use bytemuck::{Pod, Zeroable};

use super::abi::{self, Conversion, Output, Passes, WEIGHT_SCALE};
use super::view::{Channels, View};
use super::{Kernel, Result, Setting, passes, template};
use crate::cuda::{Geometry, Scratch, Stream};
use crate::video::filter::Table;
use crate::video::format::CHANNELS;
use crate::video::plan::Step;

const THREADS: u32 = 256;
const BATCH: u32 = 4;
/// What every GPU gives a block without being asked.
const SHARED_LIMIT: u32 = 48 << 10;
/// A tile that takes less than this lets enough blocks share a multiprocessor to hide memory's latency.
const SHARED_COMFORT: u32 = 28 << 10;
/// Fewer blocks than this leave a large GPU partly idle.
const ENOUGH_BLOCKS: u32 = 256;
const TALLEST_TILE: u32 = 64;
/// Spilled tiles are launched in bands that take about this much scratch memory.
const SPILL_BUDGET: usize = 32 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spec {
    conversion: Conversion,
    across: Passes<u32>,
    down: Passes<u32>,
    cells_log2: u32,
    transposes: u32,
    ragged: u32,
    misaligned: u32,
    spills: u32,
    prefetches: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Tables {
    /// The lines, samples, across, across weights, down and down weights.
    addresses: [u64; 6],
    stored_at: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Params {
    source: [abi::Plane; CHANNELS],
    output: Output,
    passes: Passes<Tables>,
    scratch: u64,
    scratch_bytes: u32,
    tiles_across: u32,
    first_tile_row: u32,
    tile_height: u32,
    cells: [u32; 2],
}

struct Pass {
    grid: usize,
    class: usize,
    channels: u32,
    shift: [u32; 2],
    down: Table,
    /// One past the last source line that may be read.
    line_end: u32,
}

/// For each run of `length` output samples, the first source sample that it takes and their number.
fn reaches(table: &Table, length: u32, count: u32) -> impl Iterator<Item = [u32; 2]> {
    table.first.chunks_exact(length as usize).take(count as usize).map(|first| {
        let (a, b) = (first[0], first[first.len() - 1]);
        [a.min(b), a.abs_diff(b) + table.taps as u32]
    })
}

#[derive(Clone, Copy)]
struct Tile {
    cells_log2: u32,
    size: [u32; 2],
    count: [u32; 2],
    /// Where each pass's lines are stored, and their pitch.
    stores: Passes<[u32; 2]>,
    bytes: u32,
    /// A pass cannot have its lines rounded up to whole batches.
    ragged: bool,
}

impl Tile {
    fn new(step: &Step, passes: &[Pass], frame: [u32; 2], cell_width: u32, cells_log2: u32, height: u32) -> Tile {
        let (size, transposes) = ([cell_width << cells_log2, height], step.placement.orientation.transposes);
        let count = [0, 1].map(|axis| frame[axis].div_ceil(size[axis]));
        let mut tile = Tile { cells_log2, size, count, stores: Default::default(), bytes: 0, ragged: transposes };
        for pass in passes {
            let most = reaches(&pass.down, height >> pass.shift[1], count[1]).map(|[_, lines]| lines).max();
            let lines = most.unwrap_or(0).next_multiple_of(BATCH);
            let pitch = (size[0] >> pass.shift[0]) * pass.channels * 4 + if transposes { 16 } else { 0 };
            tile.stores[pass.grid][pass.class] = [tile.bytes, pitch];
            tile.bytes += lines * pitch;
            tile.ragged |= lines > pass.line_end;
        }
        tile
    }

    /// Appends a pass's tables to `words`, and returns their byte offsets.
    fn tables(&self, pass: &Pass, across: &Table, words: &mut Vec<u32>) -> Tables {
        let [stored_at, pitch] = self.stores[pass.grid][pass.class];
        let [width, height] = [0, 1].map(|axis| self.size[axis] >> pass.shift[axis]);
        let batched = |[first, count]: [u32; 2]| {
            let count = count.next_multiple_of(BATCH);
            [first.min(pass.line_end - count), count]
        };
        let lines: Vec<_> = reaches(&pass.down, height, self.count[1])
            .map(|lines| if self.ragged { lines } else { batched(lines) })
            .collect();
        let rows = pass.down.first.chunks_exact(height as usize).zip(&lines);
        let tables: [Vec<u32>; 6] = [
            lines.concat(),
            reaches(across, width, self.count[0]).flat_map(|[first, count]| [first, first + count - 1]).collect(),
            across.first.clone(),
            weights(across, 32, WEIGHT_SCALE),
            rows.flat_map(|(rows, [lowest, _])| rows.iter().map(move |first| stored_at + (first - lowest) * pitch))
                .collect(),
            weights(&pass.down, 1, 1.0),
        ];
        let addresses = tables.map(|table| {
            words.resize(words.len().next_multiple_of(32), 0);
            let offset = words.len() as u64 * 4;
            words.extend(table);
            offset
        });
        Tables { addresses, stored_at: stored_at.into() }
    }

    /// The largest that is comfortable: a larger tile filters fewer lines twice.
    fn choose(step: &Step, passes: &[Pass], frame: [u32; 2], cell_width: u32) -> Tile {
        let tile = |(cells_log2, height)| Tile::new(step, passes, frame, cell_width, cells_log2, height);
        if let Ok(v) = std::env::var("TUNE_TILE") {
            let (a, b) = v.split_once(',').unwrap();
            let t = tile((a.parse().unwrap(), b.parse().unwrap()));
            if t.bytes <= SHARED_LIMIT {
                return t;
            }
        } // TUNE
        let comfortable = |tile: &Tile| {
            tile.bytes <= SHARED_COMFORT && (tile.count[0] * tile.count[1] >= ENOUGH_BLOCKS || tile.size[1] <= 16)
        };
        let large = [(5, 32), (4, 32), (4, 16)].into_iter().map(tile).find(comfortable);
        let fitting = || [(4, 16), (4, 8), (4, 4)].into_iter().map(tile).find(|tile| tile.bytes <= SHARED_LIMIT);
        large.or_else(fitting).unwrap_or_else(|| tile((4, 4)))
    }
}

/// A table's weights, in blocks of `lanes` samples.
fn weights(table: &Table, lanes: usize, scale: f64) -> Vec<u32> {
    let blocks = (0..table.first.len()).step_by(lanes);
    let places = blocks
        .flat_map(|block| (0..table.taps).flat_map(move |tap| (block..block + lanes).map(move |sample| (sample, tap))));
    places.map(|(sample, tap)| ((table.weights(sample)[tap] * scale) as f32).to_bits()).collect()
}

pub struct Resample {
    kernel: Kernel,
    source: Channels,
    params: Params,
    tile_rows: u32,
    _tables: Scratch,
    _spill: Option<Scratch>,
}

impl Resample {
    pub fn new(setting: &Setting, step: &Step) -> Result<Self> {
        let (width, template) =
            if step.target.format.triples { (12, template!("resample12")) } else { (4, template!("resample4")) };
        let frame = Channels::new(&step.target, step.field).size();
        let pass = |(grid, class)| {
            let (shift, axis) = (step.target.format.shift_of(grid), step.axis(grid, class, 1));
            let down = axis.table(((frame[1] + TALLEST_TILE) >> shift[1]) as usize);
            Pass {
                grid,
                class,
                channels: step.members(grid, class).count() as u32,
                shift,
                down,
                line_end: axis.readable().end,
            }
        };
        let passes: Vec<Pass> = passes(step).map(pass).collect();
        let tile = Tile::choose(step, &passes, frame, width);
        let spills = tile.bytes > SHARED_LIMIT;

        let conversion = Conversion::new(step, width, setting.target_alignment);
        let mut spec = Spec {
            conversion,
            cells_log2: tile.cells_log2,
            transposes: step.placement.orientation.transposes.into(),
            misaligned: conversion.source.channel.iter().any(|channel| channel.unit > setting.source_alignment).into(),
            spills: spills.into(),
            ragged: tile.ragged.into(),
            prefetches: (!step.placement.orientation.transposes && std::env::var("TUNE_NOPF").is_err()).into(),
            ..Zeroable::zeroed()
        };
        let mut params = Params {
            scratch_bytes: tile.bytes,
            tiles_across: tile.count[0],
            tile_height: tile.size[1],
            cells: [frame[0].div_ceil(width), frame[1].div_ceil(2)],
            ..Default::default()
        };
        let mut words = Vec::new();
        for pass @ &Pass { grid, class, .. } in &passes {
            let columns = ((tile.count[0] * tile.size[0]) >> pass.shift[0]).next_multiple_of(32);
            let across = step.axis(grid, class, 0).table(columns as usize);
            (spec.across[grid][class], spec.down[grid][class]) = (across.taps as u32, pass.down.taps as u32);
            params.passes[grid][class] = tile.tables(pass, &across, &mut words);
        }
        let tables = Scratch::holding(setting.context, setting.stream, &words)?;
        params
            .passes
            .iter_mut()
            .flatten()
            .flat_map(|pass| &mut pass.addresses)
            .for_each(|offset| *offset += tables.address());

        let mut geometry = Geometry { blocks: tile.count, threads: [THREADS, 1], shared_bytes: tile.bytes };
        let mut spill = None;
        if spills {
            let row = tile.count[0] as usize * tile.bytes as usize;
            let band = (SPILL_BUDGET / row).clamp(1, tile.count[1] as usize);
            (geometry.blocks[1], geometry.shared_bytes) = (band as u32, 0);
            params.scratch = spill.insert(Scratch::new(setting.context, setting.stream, row * band)?).address();
        }
        let kernel = Kernel::new(setting, step, template, &spec, geometry)?;
        let source = Channels::new(&step.source, step.field);
        Ok(Resample { kernel, source, params, tile_rows: tile.count[1], _tables: tables, _spill: spill })
    }

    /// # Safety
    /// As for [`super::Converter::run`].
    pub unsafe fn launch(&self, stream: &Stream, source: &View, target: &View) -> Result<()> {
        let mut params = Params { source: self.source.of(source), output: self.kernel.output(target), ..self.params };
        let mut geometry = self.kernel.geometry;
        while params.first_tile_row < self.tile_rows {
            geometry.blocks[1] = geometry.blocks[1].min(self.tile_rows - params.first_tile_row);
            // SAFETY: the caller's promise. The tables and the scratch are freed in the stream's order.
            unsafe { self.kernel.module.launch(stream, &geometry, &params) }?;
            params.first_tile_row += geometry.blocks[1];
        }
        Ok(())
    }
}
