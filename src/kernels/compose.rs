// SPDX-License-Identifier: MPL-2.0
//! Plans a job whose layers stack: one launch for each phase. See `compose.cu`.

use bytemuck::Zeroable;

use super::descriptor::{self, CELL, Entry, Head, MOST_IN_ENTRY, Params, THREADS, Table};
use super::direct::{self, MOST_SKIPS};
use super::kind::Placing;
use super::launch::Launch;
use super::planner::Planner;
use super::reduce::Reductions;
use super::sample::{LARGEST_TILE, Sampler};
use super::view;
use super::{Result, separable};
use crate::cuda::LaunchConfig;
use crate::video::job::phases::Phases;
use crate::video::job::{Background, Blend, Content, Dither, Job, Layer, Paint, Shape};
use crate::video::media::Rect;
use crate::video::refuse;

/// For a few small pictures, where the time is that of one block: its threads have less to sample.
const SMALL_TILE: [u32; 2] = [3, 2];
const SMALL_AREA: u64 = 1 << 18;
const CHECKER: [u32; 2] = [0xff50_5050, 0xffa0_a0a0];

/// A tile's pixels, from its cells.
fn pixels(tile: [u32; 2]) -> [u32; 2] {
    tile.map(|cells_log2| CELL << cells_log2)
}

/// The layers that can show, each with its part of the target.
fn visible(job: &Job) -> Vec<(&Layer, Rect)> {
    let mut layers: Vec<_> =
        job.layers.iter().filter_map(|layer| Some((layer, layer.visible(job.target.size)?))).collect();
    let covering = layers.iter().rposition(|&(layer, rect)| layer.hides() && rect == Rect::whole(job.target.size));
    layers.drain(..covering.unwrap_or(0));
    layers
}

/// Where tiles wait for their next phase: each late layer has a patch, unless one for them all is smaller.
struct Patches {
    tile: [u32; 2],
    common: Option<Head>,
}

impl Patches {
    fn new(table: &mut Table, tile: [u32; 2], late: impl Iterator<Item = Rect> + Clone) -> Self {
        let apart: u64 = late.clone().map(|tiles| tiles.area()).sum();
        let all = late.reduce(|all, tiles| all.union(&tiles)).filter(|all| all.area() < apart);
        Patches { tile, common: all.map(|all| Patches { tile, common: None }.head(table, all)) }
    }

    fn head(&self, table: &mut Table, tiles: Rect) -> Head {
        self.common.unwrap_or_else(|| {
            let (offset, patch_pitch) = table.reserve([0, 1].map(|axis| tiles.size[axis] * self.tile[axis]));
            let [x, y] = [0, 1].map(|axis| u64::from(tiles.start[axis] * self.tile[axis]));
            Head { patch: offset.wrapping_sub(y * u64::from(patch_pitch) + x * 16), patch_pitch, alpha: 0.0 }
        })
    }
}

/// The body of a paint layer that shows in `rect`, its flags, and the width of its outline.
fn paint(planner: &Planner, layer: &Layer, rect: Rect, shape: Shape) -> Result<(descriptor::Paint, u32, u32)> {
    let mut body = descriptor::Paint::default();
    let Shape::Mask { frame, corner } = shape else {
        let outline = if let Shape::Outline(width) = shape { width.clamp(1, MOST_IN_ENTRY) } else { 0 };
        return Ok((body, descriptor::PAINT, outline));
    };
    let [x, y] =
        [0, 1].map(|a| (i64::from(corner[a]) + i64::from(rect.start[a]) - i64::from(layer.area.start[a])) as usize);
    let fits = |plane: &&super::PlaneView| {
        x + rect.size[0] as usize <= plane.pitch.min(plane.room) && y + rect.size[1] as usize <= plane.rows
    };
    let Some(plane) = planner.frames.get(frame).and_then(|view| view.first()).filter(fits) else {
        refuse!("the mask of a layer lies outside its frame: {layer}");
    };
    (body.frame, body.mask, body.mask_pitch) =
        (frame as u32, plane.address + (y * plane.pitch + x) as u64, plane.pitch as u32);
    Ok((body, descriptor::PAINT | descriptor::MASKED, 0))
}

/// Whether a layer can be drawn with no thought of what is under it, by a kernel that does not blend.
fn is_plain(layer: &Layer) -> bool {
    layer.alpha >= 1.0 && layer.source().is_some_and(|source| !source.picture.format.has_alpha())
}

/// The lowest layer, if it is a plain conversion of the whole target, except in the largest parts that others will cover.
fn draw_base(planner: &Planner, layers: &[(&Layer, Rect)], pieces: usize) -> Option<Launch> {
    let (&(base, _), upper) = layers.split_first().filter(|((base, _), _)| is_plain(base))?;
    // `direct` skips whole cells, which are up to 8 by 2 pixels.
    let inner = |rect: &Rect| {
        let start = [rect.start[0].next_multiple_of(8), rect.start[1].next_multiple_of(2)];
        Rect { start, size: [(rect.end(0) & !7).saturating_sub(start[0]), (rect.end(1) & !1).saturating_sub(start[1])] }
    };
    let outer = |rect: &Rect| {
        let (tiles, tile) = (rect.in_tiles(pixels(SMALL_TILE)), pixels(SMALL_TILE));
        Rect { start: [0, 1].map(|a| tiles.start[a] * tile[a]), size: [0, 1].map(|a| tiles.size[a] * tile[a]) }
    };
    let frames = upper.iter().enumerate().filter(|(_, (layer, _))| layer.source().is_some());
    let mut skips: Vec<Rect> =
        frames.map(|(index, (_, rect))| if index < pieces { inner(rect) } else { outer(rect) }).collect();
    skips.sort_by_key(|skip| std::cmp::Reverse(skip.area()));
    skips.truncate(MOST_SKIPS);
    direct::plan(planner, base, base.source()?, None, &skips)
}

/// A launch's grid over these tiles of `bounds`: all of that, or a list of them if they are few.
fn cover(
    bounds: Rect,
    touched: impl Iterator<Item = Rect> + Clone,
    params: &mut Params,
    table: &mut Table,
) -> [u32; 3] {
    (params.first_tile, params.tiles) = (bounds.start[0] | bounds.start[1] << 16, 0);
    let touched = touched.filter_map(|tiles| tiles.intersection(&bounds));
    if touched.clone().map(|tiles| tiles.area()).sum::<u64>() * 2 > bounds.area() {
        return [bounds.size[0], bounds.size[1], 1];
    }
    let each = |tiles: Rect| {
        (tiles.start[1]..tiles.end(1)).flat_map(move |y| (tiles.start[0]..tiles.end(0)).map(move |x| x | y << 16))
    };
    // The first stands in for an empty list.
    let mut list: Vec<u32> = touched.flat_map(each).chain([params.first_tile]).collect();
    list.sort_unstable();
    list.dedup();
    params.tiles = table.push(&list);
    table.words.resize(table.words.len().next_multiple_of(4), 0);
    [list.len() as u32, 1, 1]
}

/// How many of the lowest layers are pieces: plain, apart from each other, and on whole cells across and whole chroma rows.
fn count_pieces(job: &Job, layers: &[(&Layer, Rect)]) -> usize {
    let (format, size) = (&job.target.format, job.target.size);
    let on_grid = |rect: &Rect, axis: usize, step: u32| {
        rect.start[axis].is_multiple_of(step) && (rect.end(axis).is_multiple_of(step) || rect.end(axis) == size[axis])
    };
    let is_piece = |(index, (layer, rect)): &(usize, &(&Layer, Rect))| {
        let apart = !layers[..*index].iter().any(|(_, under)| under.meets(rect));
        is_plain(layer) && on_grid(rect, 0, CELL) && on_grid(rect, 1, 1 << format.shift[1]) && apart
    };
    // A mean by alpha could round another way.
    let exact = job.dither == Dither::None && !(format.has_alpha() && format.is_subsampled());
    layers
        .iter()
        .take(if exact { crate::video::job::MAX_SLOTS as usize } else { 0 })
        .enumerate()
        .take_while(is_piece)
        .count()
}

pub fn plan(planner: &mut Planner, table: &mut Table) -> Result<Vec<Launch>> {
    let (job, layers) = (planner.job, visible(planner.job));
    if layers.iter().filter_map(|(layer, _)| layer.source()).any(|source| source.orientation.transposes) {
        refuse!("a layer that stacks cannot take a quarter turn");
    }
    table.words.resize(layers.len() * 4, 0);
    // With steady geometry the lowest layers go to kernels that need no registers for blending.
    let (mut launches, mut drawn) = (Vec::new(), 0);
    if planner.steady {
        launches.extend(draw_base(planner, &layers, count_pieces(job, layers.get(1..).unwrap_or_default())));
        let pieces = &layers[launches.len()..];
        let pieces = &pieces[..count_pieces(job, pieces)];
        drawn = launches.len() + pieces.len();
        launches.extend(separable::plan(planner, pieces.iter().map(|&(layer, _)| layer), table));
    }
    let covered: u64 = layers[..drawn].iter().map(|(_, rect)| rect.area()).sum();
    let fills = job.background != Background::Target && covered < Rect::whole(job.target.size).area();
    if fills || drawn < layers.len() {
        launches.extend(stack(planner, &layers, drawn, fills, table)?);
    }
    Ok(launches)
}

/// The phases for the tiles that show the background, if it `fills` any, or more than the lowest `drawn` layers.
fn stack(
    planner: &mut Planner,
    layers: &[(&Layer, Rect)],
    drawn: usize,
    fills: bool,
    table: &mut Table,
) -> Result<Vec<Launch>> {
    let job = planner.job;
    let placing = if job.background == Background::Target { Placing::InPlace } else { Placing::Stack };
    let samples = layers[drawn..].iter().any(|(layer, _)| layer.source().is_some());
    let small = !fills && samples && layers[drawn..].iter().map(|(_, rect)| rect.area()).sum::<u64>() <= SMALL_AREA;
    let tile = if small { SMALL_TILE } else { LARGEST_TILE };
    let mut phases = Phases::default();
    let mut placed: Vec<(Rect, usize, Option<Sampler>)> = Vec::with_capacity(layers.len());
    for &(layer, rect) in layers {
        let (tiles, sampler) =
            (rect.in_tiles(pixels(tile)), layer.source().map(|source| planner.sampler(placing, layer, source, None)));
        placed.push((tiles, phases.add(tiles, sampler.as_ref().map(|sampler| sampler.kind.clone())), sampler));
    }
    if phases.kinds.len() > MOST_IN_ENTRY as usize {
        refuse!("the layers change their kind more than {MOST_IN_ENTRY} times over one pixel");
    }

    let patches =
        Patches::new(table, pixels(tile), placed.iter().filter(|(_, phase, _)| *phase > 0).map(|&(tiles, ..)| tiles));
    let shares = job.target.colour.shares(&job.target.format, true);
    // A block starts its shared memory with what it finds of the stack.
    let reserved = (16 + layers.len() as u32 / 32 * 4 + 4).next_multiple_of(16);
    let mut reductions: Vec<Reductions> = phases.kinds.iter().map(|_| Reductions::default()).collect();
    for (index, (&(layer, rect), (tiles, phase, sampler))) in layers.iter().zip(&mut placed).enumerate() {
        let mut head = if *phase > 0 { patches.head(table, *tiles) } else { Head::default() };
        head.alpha = layer.alpha.clamp(0.0, 1.0);
        let (body, flags, outline) = match (sampler, layer.content) {
            (Some(sampler), _) => {
                sampler.fit_or_reduce(tile, reserved, table, &mut reductions[*phase]);
                let (body, flags) = sampler.describe(head, table);
                (body, flags, 0)
            }
            (None, Content::Paint(Paint { colour, shape })) => {
                let ((body, flags, outline), [a, b, c, alpha]) = (paint(planner, layer, rect, shape)?, shares(colour));
                head.alpha *= alpha as f32;
                (
                    table.push(&[descriptor::Paint { head, colour: [a, b, c].map(|share| share as f32), ..body }]),
                    flags,
                    outline,
                )
            }
            (None, Content::Frame(_)) => continue,
        };
        let blending = (u32::from(layer.blend == Blend::Source) * descriptor::REPLACES)
            | (u32::from(layer.hides()) * descriptor::HIDES);
        table.set_entry(index, Entry::new(rect, flags | blending, *phase as u32, outline, body));
    }

    let mut params = Params::zeroed();
    params.target = view::channels(planner.target, &job.target, None);
    (params.cells_log2, params.layers) = (tile, layers.len() as u32);
    let colours = if let Background::Colour(colour) = job.background { [colour; 2] } else { CHECKER };
    params.background = colours.map(|colour| shares(colour).map(|share| (share as f32).to_bits()));
    (params.drawn, params.fills) = (drawn as u32, fills.into());
    let whole = fills.then(|| Rect::whole(job.target.size).in_tiles(pixels(tile)));
    let unfinished = || placed[drawn..].iter().map(|&(tiles, ..)| tiles).chain(whole);
    let bounds = unfinished().reduce(|all, tiles| all.union(&tiles));
    let mut launches = Vec::new();
    for (phase, kind) in phases.kinds.into_iter().enumerate() {
        let own = placed.iter().filter(|(_, own, _)| *own == phase);
        let touched = own
            .clone()
            .map(|&(tiles, ..)| tiles)
            .chain(whole.filter(|_| phase == 0))
            .reduce(|all, tiles| all.union(&tiles));
        let Some(tiles) = touched.zip(bounds).and_then(|(touched, bounds)| touched.intersection(&bounds)) else {
            continue;
        };
        let (kind, samplers) =
            (kind.unwrap_or_else(|| planner.kind(placing, None)), own.filter_map(|(.., sampler)| sampler.as_ref()));
        let reducing = reductions[phase].launches(&kind, table);
        let config = LaunchConfig {
            blocks: cover(tiles, unfinished(), &mut params, table),
            threads: [THREADS, 1],
            shared_bytes: samplers.clone().map(|sampler| sampler.shared_bytes).fold(reserved, u32::max),
            // What was reduced is read before the wait.
            overlaps: reductions.iter().all(Reductions::is_empty),
        };
        params.phase = phase as u32;
        params.lanes_log2 = if { samplers }.all(Sampler::suits_rows) { 0 } else { tile[1] };
        launches.extend(reducing);
        launches.push(Launch::layers(&kind, kind.kernel.clone(), config, params));
    }
    Ok(launches)
}
