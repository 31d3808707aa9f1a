// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel for conversions that move no pixel.

use bytemuck::{Pod, Zeroable};

use super::Path;
use super::abi::{self, Conversion, Packing, WEIGHT_SCALE};
use super::grade::{self, Grade};
use super::launch::{Addresses, Launch};
use super::planner::Planner;
use super::view;
use crate::cuda::LaunchConfig;
use crate::video::job::filter::Grid;
use crate::video::job::{Fields, Layer, Source};
use crate::video::media::format::{CHANNELS, Format};
use crate::video::media::{Picture, Rect};

pub const MOST_SKIPS: usize = 8;
const THREADS: [u32; 2] = [64, 4];
/// How far the window reaches left of a cell.
const RIM: i64 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filter {
    down: [[f32; 3]; 3],
    to_pixel: [[u32; 3]; 4],
    to_chroma: [[u32; 6]; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spec {
    conversion: Conversion,
    filter: [Filter; 2],
    relays: u32,
    ragged: u32,
    skips: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Params {
    source: [abi::Plane; CHANNELS],
    target: [abi::Plane; CHANNELS],
    cells: [u32; 2],
    skip: [[[u32; 2]; 2]; MOST_SKIPS],
    grade: Grade,
}

/// The parameter of `direct_lut`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Walk {
    direct: Params,
    cube_bytes: u32,
    blocks: u32,
    columns: u32,
    step: [u32; 2],
    unused: u32,
}

impl Walk {
    const THREADS: [u32; 2] = [32, 32];

    fn new(planner: &Planner, direct: Params) -> (Walk, LaunchConfig) {
        let (device, threads) = (planner.compiler.multiprocessors, Self::THREADS[0] * Self::THREADS[1]);
        let cube_bytes = grade::lone_cube_bytes(planner.job).filter(|&bytes| bytes <= device.shared_bytes).unwrap_or(0);
        let columns = direct.cells[0].next_multiple_of(Self::THREADS[0]);
        let blocks = (columns * direct.cells[1]).div_ceil(threads).min(device.count);
        let step = [blocks * threads % columns, blocks * threads / columns];
        let config =
            LaunchConfig { blocks: [blocks, 1, 1], threads: Self::THREADS, shared_bytes: cube_bytes, overlaps: true };
        (Walk { direct, cube_bytes, blocks, columns, step, unused: 0 }, config)
    }

    fn over(self, direct: Params) -> Walk {
        Walk { direct, ..self }
    }
}

/// The widest cell whose rows take one access in each plane, so that a warp's accesses are dense.
fn cell_width(formats: [&Format; 2]) -> u32 {
    match formats {
        _ if formats.iter().any(|format| format.triples) => 12,
        _ if formats.iter().all(|format| (0..CHANNELS).all(|plane| format.row_bytes(plane, 8) <= 16)) => 8,
        _ => 4,
    }
}

/// `None` if a tap lies outside the kernel's window.
fn filter(source: &Source, target: &Picture, field: Option<u32>, class: usize) -> Option<Filter> {
    let window = |grid, axis, sample| {
        let axis = source.axis(Rect::whole(target.size).into(), target, field, [grid, class], axis);
        let (first, weights) = axis.box_weights(sample);
        (first - i64::from(axis.readable().start), weights)
    };
    let across = |taps: &mut [u32], grid, sample| {
        let (first, weights) = window(grid, 0, sample);
        taps[0] = u32::try_from(first + RIM).ok()?;
        (1..).zip(weights).try_for_each(|(tap, weight)| taps.get_mut(tap).map(|slot| *slot = (weight as f32).to_bits()))
    };

    let mut filter = Filter::zeroed();
    let shift = target.format.shift;
    for (blend, (grid, sample)) in [(0, 0), (0, 1), (1, 0)].into_iter().take(2 + shift[1] as usize).enumerate() {
        let (first, weights) = window(grid, 1, sample);
        for (row, weight) in (first + 1..).zip(weights) {
            let reached = blend == 2 || row == blend as i64 || row == blend as i64 + 1;
            *filter.down[blend].get_mut(usize::try_from(row).ok().filter(|_| reached)?)? =
                (weight * WEIGHT_SCALE) as f32;
        }
    }
    for phase in 0..4 {
        across(&mut filter.to_pixel[phase], 0, phase as u32)?;
    }
    for phase in (0..2).filter(|_| shift[0] > 0) {
        across(&mut filter.to_chroma[phase], 1, if shift[0] == 1 { phase as u32 } else { 0 })?;
    }
    Some(filter)
}

/// Draws a layer in the target or in one of its fields, except in `skips`, which lie on whole cells.
/// `None` if the layer or its frame's layout needs another kernel.
pub fn plan(planner: &Planner, layer: &Layer, source: &Source, field: Option<u32>, skips: &[Rect]) -> Option<Launch> {
    let (job, view) = (planner.job, &planner.frames[source.frame]);
    let (target, crop, format) = (&job.target, source.crop, &source.picture.format);
    let widest = cell_width([format, &target.format]);
    let walks = job.grade.lut.is_some() && grade::takes_packed(target) && widest != 12;
    let cell = [if walks { 4 } else { widest }, 2];
    let still = (crop.size, layer.area) == (target.size, Rect::whole(target.size).into())
        && source.orientation == Default::default()
        && !matches!(source.fields, Fields::One(_));
    let aligned =
        crop.start[0].is_multiple_of(cell[0]) && crop.start[1].is_multiple_of(2 << u32::from(field.is_some()));
    let on_cells = |skip: &Rect| skip.start[0].is_multiple_of(cell[0]) && skip.size[0].is_multiple_of(cell[0]);
    if !still || !aligned || source.premultiplied || target.floats.is_some() || !skips.iter().all(on_cells) {
        return None;
    }

    let packings =
        [Packing::new(format, cell[0], 16), Packing::new(&target.format, cell[0], planner.target_alignment())];
    let planes = view::channels(planner.target, target, field);
    let mut params = Params {
        source: view::channels(view, &Picture { size: crop.size, ..source.picture }, field),
        target: planes,
        cells: [0, 1].map(|axis| planes[0].size[axis].div_ceil(cell[axis])),
        skip: Default::default(),
        grade: Grade::zeroed(),
    };
    for (own, cells) in params.skip.iter_mut().zip(skips.iter().map(|skip| skip.in_tiles(cell))) {
        *own = [cells.start, cells.size];
    }
    for (c, channel) in format.present() {
        let abi::Channel { cell_bytes, access, unit, .. } = packings[0].channel[c];
        let skipped = crop.start[0] / cell[0] * cell_bytes;
        // The last cell of a row is read whole.
        if access.max(unit) > view::alignment(view)
            || (skipped + params.cells[0] * cell_bytes) as usize > view[channel.plane].room
        {
            return None;
        }
        let (plane, rows) =
            (&mut params.source[c], Grid::of(&source.picture, c, 1, field).covering(crop.start[1]..crop.end(1)));
        plane.address = plane.address.wrapping_add(u64::from(skipped) + u64::from(rows.start) * u64::from(plane.pitch));
    }

    let cell_bytes = packings[1].channel[0].cell_bytes;
    let one_plane = target.format.present().all(|(_, channel)| channel.plane == 0);
    let relays = one_plane && cell_bytes > 16 && planner.target_alignment() == 16 && skips.is_empty();
    // No other kernel writes v210, so its one must serve every width.
    let ragged = target.format.triples
        || (!target.size[0].is_multiple_of(cell[0]) && (format.is_subsampled() || target.format.is_subsampled()));
    let spec = Spec {
        conversion: Conversion::new(
            &job.operations(source),
            [&source.picture, target],
            packings,
            job.dither,
            planner.compiler.overlaps,
        ),
        filter: [filter(source, target, field, 0)?, filter(source, target, field, 1)?],
        relays: relays.into(),
        ragged: ragged.into(),
        skips: skips.len() as u32,
    };
    let template = match cell[0] {
        _ if walks => &super::DIRECT_LUT,
        4 => &super::DIRECT4,
        8 => &super::DIRECT8,
        _ => &super::DIRECT12,
    };
    let config = LaunchConfig {
        blocks: [params.cells[0].div_ceil(THREADS[0]), params.cells[1].div_ceil(THREADS[1]), 1],
        threads: THREADS,
        shared_bytes: if relays { THREADS[0] * THREADS[1] * 2 * cell_bytes } else { 0 },
        overlaps: true,
    };
    let frame = source.frame;
    let bind = move |at: &Addresses| {
        let mut params = params;
        params.grade = at.grade;
        view::rebase(&mut params.source, view::base(&at.frames[frame]));
        view::rebase(&mut params.target, at.target);
        params
    };
    let kernel = planner.compiler.kernel(template, &spec);
    // SAFETY: the planner has checked the frames, and the cells that are read whole have been checked above.
    // The jobs that share a plan have cubes of one size.
    Some(unsafe {
        match walks.then(|| Walk::new(planner, params)) {
            Some((walk, config)) => Launch::new(Path::Direct, kernel, config, move |at| walk.over(bind(at))),
            None => Launch::new(Path::Direct, kernel, config, bind),
        }
    })
}
