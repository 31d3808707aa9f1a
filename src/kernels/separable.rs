// SPDX-License-Identifier: MPL-2.0
//! Plans layers that blend with nothing, each in a slot or a piece of the target of its own: one launch for each kind.

use bytemuck::Zeroable;

use super::descriptor::{CELL, Entry, Head, Params, THREADS, Table};
use super::kind::Placing;
use super::launch::Launch;
use super::planner::Planner;
use super::reduce::Reductions;
use super::sample::{LARGEST_TILE, Sampler};
use super::tabulate::Tabulations;
use super::view;
use crate::cuda::LaunchConfig;
use crate::video::job::{Background, Fields, Layer};
use crate::video::media::Picture;
use crate::video::media::format::{ALPHA, CHANNELS};

/// Fewer leave a large GPU partly idle.
const ENOUGH_BLOCKS: usize = 256;
/// Samples that a block weighs on the way down, past which that takes most of its time.
const HEAVY_TILE: f64 = 12000.0;
/// Longer tap loops are not unrolled.
const MOST_TAPS: u32 = 16;
/// Layers times their longer side. With more, tables could take more memory than the frames.
const MOST_TABULATED: usize = 1 << 18;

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

/// The largest tile that keeps the GPU busy. `size` is what each layer's blocks cover, along the source's axes.
fn choose_tile(samplers: &[Sampler], size: [u32; 2]) -> [u32; 2] {
    let (mut tile, cost) = (LARGEST_TILE, samplers.iter().map(Sampler::cost).fold(0.0, f64::max));
    let blocks =
        |tile: [u32; 2]| size[0].div_ceil(CELL << tile[0]) as usize * size[1].div_ceil(CELL << tile[1]) as usize;
    // A small tile idles threads on the way across, which pays only if there is much to do on the way down.
    let heavy = |tile: [u32; 2]| cost * f64::from((CELL * CELL) << (tile[0] + tile[1])) > HEAVY_TILE;
    while blocks(tile) * samplers.len() < ENOUGH_BLOCKS && heavy(tile) && tile != [0, 0] {
        tile[usize::from(tile[1] >= tile[0])] -= 1;
    }
    tile
}

/// One launch for these layers, which are of one kind, after those that prepare for it. `size` is what each covers at most.
fn launch(planner: &Planner, samplers: &mut [Sampler], size: [u32; 2], table: &mut Table) -> Vec<Launch> {
    let (job, kind) = (planner.job, samplers[0].kind.clone());
    let turn = |pair: [u32; 2]| if kind.spec.transposes == 1 { [pair[1], pair[0]] } else { pair };
    let (mut tile, in_rows) = (choose_tile(samplers, turn(size)), samplers.iter().all(Sampler::suits_rows));
    let few = samplers.len() * size[0].max(size[1]) as usize <= MOST_TABULATED;
    // With little to do for a cell, a thread makes several, and sets its taps up once.
    let busy = |tile: [u32; 2]| {
        (size[0] >> tile[0]) as usize * (size[1] >> tile[1]) as usize * samplers.len()
            >= 2 * ENOUGH_BLOCKS * (CELL * CELL) as usize
    };
    // Long rows are stored soonest, unless much of a row's last tile is wasted.
    let larger = [[6, 3], [5, 4], [5, 3]].map(|tile| (tile, (tile[0] < 6 || size[0] >= 2048) && busy(tile)));
    let flatter = ([5, 2], tile == LARGEST_TILE && samplers.len() == 1 && size[0] >= 1024);
    let longer = larger.into_iter().chain([flatter]).filter(|&(_, suits)| suits && in_rows && planner.steady && few);
    let mut fits = |tile: [u32; 2]| {
        samplers.iter_mut().all(|sampler| sampler.fit(tile, 0, true) && sampler.strip_log2() == tile[0])
    };
    tile = longer.map(|(tile, _)| tile).find(|&tile| fits(tile)).unwrap_or(tile);
    let tabled = planner.steady && few && samplers.iter_mut().all(|sampler| sampler.fit(tile, 0, true));
    let taps = samplers[0].taps();
    let unrolled = tabled
        && taps.iter().flatten().all(|&(taps, _)| taps <= MOST_TAPS)
        && samplers.iter().all(|each| each.taps() == taps);
    let mut tabulations = tabled.then(|| Tabulations::new(size, tile));

    let (start, mut reductions) = (table.words.len(), Reductions::default());
    table.words.resize(start + samplers.len() * 4, 0);
    for (index, sampler) in samplers.iter_mut().enumerate() {
        match &mut tabulations {
            Some(tabulations) => sampler.tabulate(table, tabulations, unrolled),
            None => sampler.fit_or_reduce(tile, 0, table, &mut reductions),
        }
        let (body, flags) = sampler.describe(Head::default(), table);
        table.set_entry(start / 4 + index, Entry::new(sampler.rect, flags, 0, 0, body));
    }

    let mut params = Params::zeroed();
    params.target = view::channels(planner.target, &job.target, None);
    (params.cells_log2, params.entries) = (tile, start as u32 * 4);
    params.lanes_log2 = if in_rows { 0 } else { tile[1] };
    params.slot_bytes = view::bytes(planner.target) as u64;
    if let Background::Border(colour) = job.background {
        params.background[0] = border(&job.target, colour);
    }
    if kind.spec.listed == 0 {
        params.words[..table.words.len() - start].copy_from_slice(&table.words[start..]);
    }
    let narrowest = samplers.iter().map(Sampler::strip_log2).fold(tile[0], u32::min);
    let [across, down] = [0, 1].map(|axis| size[axis].div_ceil(CELL << turn([narrowest, tile[1]])[axis]));
    let config = LaunchConfig {
        blocks: [across, down, samplers.len() as u32],
        threads: [THREADS, 1],
        shared_bytes: samplers.iter().map(|sampler| sampler.shared_bytes).max().unwrap_or(0),
        overlaps: reductions.is_empty(),
    };
    let (kernel, mut launches) = match tabulations {
        Some(tabulations) => {
            let kernel =
                kind.tabled(planner.compiler, if unrolled { &taps } else { &[] }, 1 << (tile[0] + tile[1]) > THREADS);
            params.weights_pitch = tabulations.pitch();
            (kernel.clone(), vec![tabulations.launch(&kind, kernel, table)])
        }
        None => (kind.kernel.clone(), reductions.launches(&kind, table)),
    };
    launches.push(Launch::layers(&kind, kernel, config, params));
    launches
}

pub fn plan<'a>(
    planner: &mut Planner,
    layers: impl Iterator<Item = &'a Layer> + Clone,
    table: &mut Table,
) -> Vec<Launch> {
    let job = planner.job;
    let placing = match job.slots {
        _ if job.stacks() => Placing::Pieces,
        Some(_) => Placing::Batch,
        None => Placing::Lone,
    };
    let mut groups: Vec<Vec<Sampler>> = Vec::new();
    for (layer, source) in layers.clone().filter_map(|layer| Some((layer, layer.source()?))) {
        for &field in source.target_fields(&job.target) {
            let sampler = planner.sampler(placing, layer, source, field);
            // A launch's parameter has room for one layer, which saves a frame the copy of a table.
            match groups.iter_mut().find(|group| placing != Placing::Lone && group[0].kind == sampler.kind) {
                Some(group) => group.push(sampler),
                None => groups.push(vec![sampler]),
            }
        }
    }
    let woven = layers.filter_map(Layer::source).all(|source| source.fields == Fields::Woven);
    let size = |samplers: &[Sampler]| match placing {
        Placing::Pieces => [0, 1].map(|axis| samplers.iter().map(|sampler| sampler.rect.size[axis]).fold(1, u32::max)),
        _ => [job.target.size[0], job.target.size[1].div_ceil(1 << u32::from(woven))],
    };
    let each = |samplers: &mut Vec<Sampler>| {
        let size = size(samplers);
        launch(planner, samplers, size, table)
    };
    groups.iter_mut().flat_map(each).collect()
}
