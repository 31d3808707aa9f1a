// SPDX-License-Identifier: MPL-2.0
//! Sets up the separable kernel, which can do any step.

use bytemuck::{Pod, Zeroable};

use super::abi::{self, Conversion, Output, Passes};
use super::tile::{Pass, THREADS, Tile};
use super::view::{Channels, View};
use super::{Kernel, Result, Setting, passes};
use crate::cuda::{Geometry, Scratch, Stream};
use crate::video::job::plan::Step;
use crate::video::media::format::CHANNELS;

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
    stages: u32,
    chunks: Passes<u32>,
    rounds: Passes<u32>,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Tables {
    addresses: [u64; 7],
    stored_at: u32,
    staged_at: u16,
    staged_bytes: u16,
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

pub struct Resample {
    kernel: Kernel,
    source: Channels,
    params: Params,
    tile_rows: u32,
    _tables: Scratch,
    _spill: Option<Scratch>,
}

impl Resample {
    pub fn new(setting: &Setting, step: &Step, view: &View) -> Result<Self> {
        let (width, template) =
            if step.target.format.triples { (12, &super::RESAMPLE12) } else { (4, &super::RESAMPLE4) };
        let frame = Channels::new(&step.target, step.field).size();
        let passes: Vec<Pass> = passes(step).map(|(grid, class)| Pass::new(step, grid, class, frame)).collect();
        let format = &step.source.format;
        let whole_chunks = |(index, plane): (usize, &super::PlaneView)| {
            format.row_bytes(index, step.source.size[0]).next_multiple_of(16) <= plane.room
        };
        let tile = Tile::choose(
            step,
            &passes,
            frame,
            width,
            setting.source_alignment == 16 && view.iter().enumerate().all(whole_chunks),
        );

        // A spilled tile writes long before it would wait.
        let setting = &Setting { overlaps: setting.overlaps && !tile.spills(), ..*setting };
        let conversion = Conversion::new(step, width, setting);
        let mut spec = Spec {
            conversion,
            cells_log2: tile.cells_log2,
            transposes: step.placement.orientation.transposes.into(),
            misaligned: conversion.source.channel.iter().any(|channel| channel.unit > setting.source_alignment).into(),
            spills: tile.spills().into(),
            ragged: tile.ragged.into(),
            stages: tile.stages.into(),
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
        for (pass @ &Pass { grid, class, .. }, share) in passes.iter().zip(&tile.shares) {
            [spec.across[grid][class], spec.down[grid][class]] = [0, 1].map(|axis| pass.filters[axis].taps as u32);
            (spec.chunks[grid][class], spec.rounds[grid][class]) = (share.chunks, share.rounds);
            let addresses = tile.tables(pass, share).map(|table| {
                words.resize(words.len().next_multiple_of(32), 0);
                words.extend(&table);
                (words.len() - table.len()) as u64 * 4
            });
            let [staged_at, staged_bytes] = [share.staged_at, share.staged_bytes].map(|bytes| bytes as u16);
            params.passes[grid][class] = Tables { addresses, stored_at: share.stored_at, staged_at, staged_bytes };
        }
        let tables = Scratch::holding(setting.context, setting.stream, &words)?;
        params
            .passes
            .iter_mut()
            .flatten()
            .flat_map(|pass| &mut pass.addresses)
            .for_each(|offset| *offset += tables.address());

        let mut geometry = Geometry {
            blocks: tile.count,
            threads: [THREADS, 1],
            shared_bytes: tile.bytes,
            overlaps: setting.overlaps,
        };
        let mut spill = None;
        if tile.spills() {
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
