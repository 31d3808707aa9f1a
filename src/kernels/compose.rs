// SPDX-License-Identifier: MPL-2.0
//! Plans a job whose layers stack: one launch for each phase. See `compose.cu`.

use bytemuck::Zeroable;

use super::Result;
use super::descriptor::{self, CELL, Entry, Head, MOST_IN_ENTRY, Params, THREADS, Table};
use super::direct::{self, MOST_SKIPS};
use super::launch::Launch;
use super::planner::Planner;
use super::reduce::Reductions;
use super::sample::{LARGEST_TILE, Sampler};
use super::view;
use crate::cuda::LaunchConfig;
use crate::video::job::phases::Phases;
use crate::video::job::{Background, Blend, Content, Job, Layer, Paint, Shape};
use crate::video::media::Rect;
use crate::video::refuse;

const TILE: [u32; 2] = [CELL << LARGEST_TILE[0], CELL << LARGEST_TILE[1]];
const CHECKER: [u32; 2] = [0xff50_5050, 0xffa0_a0a0];

/// The layers that can show, each with its part of the target.
fn visible(job: &Job) -> Vec<(&Layer, Rect)> {
    let mut layers: Vec<_> =
        job.layers.iter().filter_map(|layer| Some((layer, layer.visible(job.target.size)?))).collect();
    let covering = layers.iter().rposition(|&(layer, rect)| layer.hides() && rect == Rect::whole(job.target.size));
    layers.drain(..covering.unwrap_or(0));
    layers
}

/// Where tiles wait for their next phase: each late layer has a patch, unless one for them all is smaller.
struct Patches(Option<Head>);

impl Patches {
    fn new(table: &mut Table, late: impl Iterator<Item = Rect> + Clone) -> Self {
        let area = |tiles: Rect| u64::from(tiles.size[0]) * u64::from(tiles.size[1]);
        let all =
            late.clone().reduce(|all, tiles| all.union(&tiles)).filter(|&all| area(all) < late.map(area).sum::<u64>());
        Patches(all.map(|all| Self::reserve(table, all)))
    }

    fn reserve(table: &mut Table, tiles: Rect) -> Head {
        let (offset, patch_pitch) = table.reserve([0, 1].map(|axis| tiles.size[axis] * TILE[axis]));
        let [x, y] = [0, 1].map(|axis| u64::from(tiles.start[axis] * TILE[axis]));
        Head { patch: offset.wrapping_sub(y * u64::from(patch_pitch) + x * 16), patch_pitch, alpha: 0.0 }
    }

    fn head(&self, table: &mut Table, tiles: Rect) -> Head {
        self.0.unwrap_or_else(|| Self::reserve(table, tiles))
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

pub fn plan(planner: &mut Planner, table: &mut Table) -> Result<Vec<Launch>> {
    let (job, layers) = (planner.job, visible(planner.job));
    let fills = job.background != Background::Target;
    let mut phases = Phases::default();
    let mut placed: Vec<(Rect, usize, Option<Sampler>)> = Vec::with_capacity(layers.len());
    for &(layer, rect) in &layers {
        if layer.source().is_some_and(|source| source.orientation.transposes) {
            refuse!("a layer that stacks cannot take a quarter turn");
        }
        let (tiles, sampler) = (rect.in_tiles(TILE), layer.source().map(|source| planner.sampler(layer, source, None)));
        placed.push((tiles, phases.add(tiles, sampler.as_ref().map(|sampler| sampler.kind.clone())), sampler));
    }
    if phases.kinds.len() > MOST_IN_ENTRY as usize {
        refuse!("the layers change their kind more than {MOST_IN_ENTRY} times over one pixel");
    }

    *table = Table::with_entries(layers.len());
    let patches = Patches::new(table, placed.iter().filter(|(_, phase, _)| *phase > 0).map(|&(tiles, ..)| tiles));
    let shares = job.target.colour.shares(&job.target.format, true);
    // A block starts its shared memory with what it finds of the stack.
    let reserved = (16 + layers.len() as u32 / 32 * 4 + 4).next_multiple_of(16);
    let mut reductions: Vec<Reductions> = phases.kinds.iter().map(|_| Reductions::default()).collect();
    for (index, (&(layer, rect), (tiles, phase, sampler))) in layers.iter().zip(&mut placed).enumerate() {
        let mut head = if *phase > 0 { patches.head(table, *tiles) } else { Head::default() };
        head.alpha = layer.alpha.clamp(0.0, 1.0);
        let (body, flags, outline) = match (sampler, layer.content) {
            (Some(sampler), _) => {
                let (body, flags) = sampler.describe(LARGEST_TILE, reserved, head, table, &mut reductions[*phase]);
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
    (params.cells_log2, params.layers) = (LARGEST_TILE, layers.len() as u32);
    let colours = if let Background::Colour(colour) = job.background { [colour; 2] } else { CHECKER };
    params.background = colours.map(|colour| shares(colour).map(|share| (share as f32).to_bits()));
    let mut launches = Vec::new();
    for (phase, kind) in phases.kinds.into_iter().enumerate() {
        let own = placed.iter().filter(|(_, own, _)| *own == phase);
        let whole = (fills && phase == 0).then(|| Rect::whole(job.target.size).in_tiles(TILE));
        let Some(tiles) = own.clone().map(|&(tiles, ..)| tiles).chain(whole).reduce(|all, tiles| all.union(&tiles))
        else {
            continue;
        };
        let (kind, samplers) =
            (kind.unwrap_or_else(|| planner.kind(None)), own.filter_map(|(.., sampler)| sampler.as_ref()));
        let reducing = reductions[phase].launches(&kind, table);
        let config = LaunchConfig {
            blocks: [tiles.size[0], tiles.size[1], 1],
            threads: [THREADS, 1],
            shared_bytes: samplers.clone().map(|sampler| sampler.shared_bytes).fold(reserved, u32::max),
            // Reductions and patches share the scratch memory, so nothing tells the two apart.
            overlaps: reductions.iter().all(Reductions::is_empty),
        };
        (params.first_tile, params.phase, params.fills) = (tiles.start, phase as u32, whole.is_some().into());
        launches.extend(reducing);
        launches.push(Launch::layers(&kind, config, params).sampling(&kind, samplers));
    }
    Ok(launches)
}

/// Where the lowest layer is a plain conversion of the whole target, leaves to `launches` only the tiles that others touch.
pub fn draw_base_directly(planner: &mut Planner, launches: &mut Vec<Launch>) -> Option<()> {
    let layers = visible(planner.job);
    let (&(base, _), upper) = layers.split_first()?;
    let source = base.source().filter(|source| base.alpha >= 1.0 && !source.picture.format.has_alpha())?;
    let mut touched: Vec<Rect> = upper.iter().map(|(_, rect)| rect.in_tiles(TILE)).collect();
    let bounds = touched.iter().copied().reduce(|all, tiles| all.union(&tiles));
    // An outline leaves tiles untouched, and tiles that are not skipped are only written twice.
    touched = touched
        .into_iter()
        .zip(upper)
        .filter(|(_, (layer, _))| layer.source().is_some())
        .map(|(tiles, _)| tiles)
        .collect();
    touched.sort_by_key(|tiles| std::cmp::Reverse(tiles.size[0] * tiles.size[1]));
    let pixels = |tiles: &Rect| Rect {
        start: [0, 1].map(|a| tiles.start[a] * TILE[a]),
        size: [0, 1].map(|a| tiles.size[a] * TILE[a]),
    };
    let skips: Vec<Rect> = touched.iter().take(MOST_SKIPS).map(pixels).collect();
    let direct = direct::plan(planner, base, source, None, &skips)?;

    let first = launches.iter_mut().find_map(Launch::first_phase)?;
    match bounds {
        Some(bounds) => {
            let (config, params) = first;
            config.blocks = [bounds.size[0], bounds.size[1], 1];
            (params.first_tile, params.drawn, params.fills) = (bounds.start, 1, 0);
        }
        None => launches.clear(),
    }
    launches.insert(0, direct);
    Some(())
}
