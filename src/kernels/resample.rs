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
    misaligned: u32,
    spills: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Axis {
    first: u64,
    weights: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Params {
    source: [abi::Plane; CHANNELS],
    output: Output,
    across: Passes<Axis>,
    down: Passes<Axis>,
    lines_at: [[u32; CHANNELS]; 2],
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
    shift: [u32; 2],
    down: Table,
}

#[derive(Clone, Copy)]
struct Tile {
    cells_log2: u32,
    size: [u32; 2],
    count: [u32; 2],
    lines_at: [[u32; CHANNELS]; 2],
    bytes: u32,
}

impl Tile {
    fn new(step: &Step, passes: &[Pass], frame: [u32; 2], cell_width: u32, cells_log2: u32, height: u32) -> Tile {
        let size = [cell_width << cells_log2, height];
        let count = [0, 1].map(|axis| frame[axis].div_ceil(size[axis]));
        let mut tile = Tile { cells_log2, size, count, lines_at: Default::default(), bytes: 0 };
        for pass in passes {
            let tiles = pass.down.first.chunks_exact((height >> pass.shift[1]) as usize).take(count[1] as usize);
            let reach = tiles.map(|first| first[0].abs_diff(first[first.len() - 1])).max().unwrap_or(0);
            let lines = (reach + pass.down.taps as u32).next_multiple_of(BATCH);
            let pitch = (size[0] >> pass.shift[0]) + if step.placement.orientation.transposes { 4 } else { 0 };
            for channel in step.members(pass.grid, pass.class) {
                tile.lines_at[pass.grid][channel] = tile.bytes;
                tile.bytes += lines * pitch * 4;
            }
        }
        tile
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

/// Appends a table to `words`, with its weights in blocks of `lanes` samples. Returns byte offsets.
fn append(words: &mut Vec<u32>, table: &Table, lanes: usize, scale: f64) -> Axis {
    let axis = Axis { first: words.len() as u64 * 4, weights: (words.len() + table.first.len()) as u64 * 4 };
    words.extend(&table.first);
    for block in (0..table.first.len()).step_by(lanes) {
        for tap in 0..table.taps {
            words.extend((block..block + lanes).map(|sample| ((table.weights(sample)[tap] * scale) as f32).to_bits()));
        }
    }
    words.resize(words.len().next_multiple_of(32), 0);
    axis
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
        let passes: Vec<Pass> = passes(step)
            .map(|(grid, class)| {
                let shift = step.target.format.shift_of(grid);
                Pass {
                    grid,
                    class,
                    shift,
                    down: step.axis(grid, class, 1).table(((frame[1] + TALLEST_TILE) >> shift[1]) as usize),
                }
            })
            .collect();
        let tile = Tile::choose(step, &passes, frame, width);
        let spills = tile.bytes > SHARED_LIMIT;

        let conversion = Conversion::new(step, width, setting.target_alignment);
        let mut spec = Spec {
            conversion,
            cells_log2: tile.cells_log2,
            transposes: step.placement.orientation.transposes.into(),
            misaligned: conversion.source.channel.iter().any(|channel| channel.unit > setting.source_alignment).into(),
            spills: spills.into(),
            ..Zeroable::zeroed()
        };
        let mut params = Params {
            lines_at: tile.lines_at,
            scratch_bytes: tile.bytes,
            tiles_across: tile.count[0],
            tile_height: tile.size[1],
            cells: [frame[0].div_ceil(width), frame[1].div_ceil(2)],
            ..Default::default()
        };
        let mut words = Vec::new();
        for &Pass { grid, class, shift, ref down } in &passes {
            let across = step
                .axis(grid, class, 0)
                .table(((tile.count[0] * tile.size[0]) >> shift[0]).next_multiple_of(32) as usize);
            (spec.across[grid][class], spec.down[grid][class]) = (across.taps as u32, down.taps as u32);
            params.across[grid][class] = append(&mut words, &across, 32, WEIGHT_SCALE);
            params.down[grid][class] = append(&mut words, down, 1, 1.0);
        }
        let tables = Scratch::holding(setting.context, setting.stream, &words)?;
        for axis in params.across.iter_mut().chain(&mut params.down).flatten() {
            *axis = Axis { first: tables.address() + axis.first, weights: tables.address() + axis.weights };
        }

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
