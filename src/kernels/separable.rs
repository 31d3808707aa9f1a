// SPDX-License-Identifier: MPL-2.0
//! Plans a job whose layers each have a slot to themselves: one launch for each kind.

use bytemuck::Zeroable;

use super::descriptor::{CELL, Entry, Head, Params, THREADS, Table};
use super::launch::Launch;
use super::planner::Planner;
use super::reduce::Reductions;
use super::sample::{LARGEST_TILE, Sampler, tuning};
use super::view;
use crate::cuda::LaunchConfig;
use crate::video::job::{Background, Fields};
use crate::video::media::Picture;
use crate::video::media::format::{ALPHA, CHANNELS};

/// The border's colour, as the target holds it.
fn border(target: &Picture, colour: u32) -> [u32; CHANNELS] {
    let shares = target.colour.shares(&target.format, false)(colour);
    std::array::from_fn(|c| {
        let channel = &target.format.channels[c];
        match target.floats.filter(|_| c != ALPHA).map(|floats| shares[c] * floats.gain[c] + floats.bias[c]) {
            Some(value) if channel.depth == 16 => half::f16::from_f64(value).to_bits().into(),
            Some(value) => (value as f32).to_bits(),
            None => (shares[c] * channel.largest()).round() as u32,
        }
    })
}

/// The largest tile that keeps the GPU busy. `size` is the target's, along the source's axes.
fn choose_tile(samplers: &[Sampler], size: [u32; 2]) -> [u32; 2] {
    let (mut tile, cost) = (LARGEST_TILE, samplers.iter().map(Sampler::cost).fold(0.0, f64::max));
    let blocks =
        |tile: [u32; 2]| size[0].div_ceil(CELL << tile[0]) as usize * size[1].div_ceil(CELL << tile[1]) as usize;
    // A small tile idles threads on the way across, which pays only if there is much to do on the way down.
    let heavy =
        |tile: [u32; 2]| cost * f64::from((CELL * CELL) << (tile[0] + tile[1])) > f64::from(tuning("HEAVY", 12000));
    while blocks(tile) * samplers.len() < tuning("BLOCKS", 256) as usize && heavy(tile) && tile != [0, 0] {
        tile[usize::from(tile[1] >= tile[0])] -= 1;
    }
    tile
}

/// One launch for these layers, which are of one kind, after those that reduce any.
fn launch(planner: &Planner, samplers: &mut [Sampler], rows: u32, table: &mut Table) -> Vec<Launch> {
    let (job, kind) = (planner.job, samplers[0].kind.clone());
    let turn = |pair: [u32; 2]| if kind.spec.transposes == 1 { [pair[1], pair[0]] } else { pair };
    let size = [job.target.size[0], rows];
    let tile = choose_tile(samplers, turn(size));

    let (start, mut reductions) = (table.words.len(), Reductions::default());
    table.words.resize(start + samplers.len() * 4, 0);
    for (index, sampler) in samplers.iter_mut().enumerate() {
        let (body, flags) = sampler.describe(tile, 0, Head::default(), table, &mut reductions);
        table.set_entry(start / 4 + index, Entry::new(sampler.rect, flags, 0, 0, body));
    }

    let mut params = Params::zeroed();
    params.target = view::channels(planner.target, &job.target, None);
    (params.cells_log2, params.slot_bytes) = (tile, view::bytes(planner.target) as u64);
    params.entries = start as u32 * 4;
    if let Background::Border(colour) = job.background {
        params.background[0] = border(&job.target, colour);
    }
    if kind.spec.listed == 0 {
        params.words[..table.words.len() - start].copy_from_slice(&table.words[start..]);
    }
    let [across, down] = [0, 1].map(|axis| size[axis].div_ceil(CELL << turn(tile)[axis]));
    let mut launches = reductions.launches(&kind, table);
    let config = LaunchConfig {
        blocks: [across, down, samplers.len() as u32],
        threads: [THREADS, 1],
        shared_bytes: samplers.iter().map(|sampler| sampler.shared_bytes).max().unwrap_or(0),
        overlaps: launches.is_empty(),
    };
    launches.push(Launch::layers(&kind, config, params).sampling(&kind, samplers.iter()));
    launches
}

pub fn plan(planner: &mut Planner, table: &mut Table) -> Vec<Launch> {
    let job = planner.job;
    let mut groups: Vec<Vec<Sampler>> = Vec::new();
    for (layer, source) in job.layers.iter().filter_map(|layer| Some((layer, layer.source()?))) {
        for &field in source.target_fields(&job.target) {
            let sampler = planner.sampler(layer, source, field);
            // A launch's parameter has room for one layer, which saves a frame the copy of a table.
            match groups.iter_mut().find(|group| job.slots.is_some() && group[0].kind == sampler.kind) {
                Some(group) => group.push(sampler),
                None => groups.push(vec![sampler]),
            }
        }
    }
    let woven = job.layers.iter().all(|layer| layer.source().is_some_and(|source| source.fields == Fields::Woven));
    let rows = job.target.size[1].div_ceil(1 << u32::from(woven));
    groups.iter_mut().flat_map(|samplers| launch(planner, samplers, rows, table)).collect()
}
