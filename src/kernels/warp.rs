// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel that samples through a lens's map.

use bytemuck::{Pod, Zeroable};

use super::abi::{self, Conversion, Packing, SUM_UNIT};
use super::launch::{Addresses, Launch};
use super::planner::Planner;
use super::view::{self, View};
use super::{Path, Result};
use crate::cuda::LaunchConfig;
use crate::video::job::Background;
use crate::video::job::filter::Method;
use crate::video::job::lens::Map;
use crate::video::media::Picture;
use crate::video::media::colour::Affine;
use crate::video::media::format::CHANNELS;
use crate::video::refuse;

const THREADS: u32 = 128;
const CELL_WIDTH: u32 = 4;
const TILE: [u32; 2] = [128, 32];
/// What `lens.cuh` keeps in shared memory.
const FIT_BYTES: u32 = 5312;
const SHARED_BYTES: u32 = 48 << 10;
/// Pixels of the source that a tile can come from by way of shared memory: at least so many across, and at most so many down.
const BOX: [u32; 2] = [148, 62];
/// The steps by which a fit's error can move a sample that lies between black and white.
const FIT_ERROR: f64 = 0.05;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spec {
    conversion: Conversion,
    method: u32,
    misaligned: u32,
    tolerance: f32,
    siting: [f32; 2],
    source_box: SourceBox,
}

/// Where shared memory holds the part of the source that a tile comes from.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct SourceBox {
    size: [u32; 2],
    at: [u32; CHANNELS],
    pitch: [u32; CHANNELS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Lens {
    to_ray: [[f64; 3]; 3],
    k: [f64; 12],
    projection: [[f64; 3]; 3],
    model: u32,
    tilted: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Params {
    source: [abi::Plane; CHANNELS],
    target: [abi::Plane; CHANNELS],
    lens: Lens,
    first: [u32; 2],
    last: [u32; 2],
    border: [f32; CHANNELS],
}

impl Lens {
    fn new(map: &Map) -> Lens {
        let rows = |matrix: &Affine| matrix.0.map(|[a, b, c, _]| [a, b, c]);
        let (to_ray, projection) = (rows(&map.to_ray), rows(&map.projection));
        let model = map.model.map_or(0, |model| model as u32 + 1);
        Lens { to_ray, k: map.k, projection, model, tilted: (projection[2] != [0.0, 0.0, 1.0]).into() }
    }
}

impl SourceBox {
    /// With the end of the shared memory that it takes. `None` for a frame that cannot be read 16 bytes at a time.
    fn new(picture: &Picture, view: &View) -> Option<(SourceBox, u32)> {
        let format = &picture.format;
        let has_room = |((bytes, _), plane): ((usize, _), &view::PlaneView)| bytes.next_multiple_of(16) <= plane.room;
        if format.triples || view::alignment(view) < 16 || !format.planes(picture.size).zip(view).all(has_room) {
            return None;
        }
        // A box starts anywhere in a piece of 16 bytes and in a chroma sample, and a tap lies one sample past it.
        let bytes = |plane: usize, width: u32| format.row_bytes(plane, width + (2 << format.shift[0])) as u32 + 16;
        // With such a pitch, a warp's taps are in different banks whatever rows they are in.
        let pitch = |plane: usize| bytes(plane, BOX[0]).next_multiple_of(128);
        let fits = |width: &u32| (0..view.len()).all(|plane| bytes(plane, *width) <= pitch(plane));
        let width = (BOX[0]..).step_by(4).take_while(fits).last()?;
        (TILE[1]..=BOX[1]).rev().find_map(|height| {
            let (mut own, mut end) = (SourceBox { size: [width, height], ..Default::default() }, FIT_BYTES);
            for (plane, (_, rows)) in format.planes([width, height + format.shift[1]]).enumerate() {
                for (c, _) in format.present().filter(|(_, channel)| channel.plane == plane) {
                    (own.at[c], own.pitch[c]) = (end, pitch(plane));
                }
                end += rows as u32 * pitch(plane);
            }
            // The row after a plane is read too, with no weight.
            end += (0..view.len()).map(pitch).max()?;
            (end <= SHARED_BYTES).then_some((own, end))
        })
    }
}

pub fn plan(planner: &Planner, map: &Map) -> Result<Launch> {
    let (job, target, source) = (planner.job, &planner.job.target, planner.lone_source()?);
    let (picture, view, frame) = (&source.picture, &planner.frames[source.frame], source.frame);
    let (format, method) = (&picture.format, source.filter.method);
    let (Background::Border(border), true) = (job.background, format.shift == target.format.shift) else {
        refuse!("a warp keeps its source's format: {job}");
    };

    // Deeper samples need more than a float's precision, and the nearest sample needs it at each tie.
    let fits = format.depth() <= 10 && method != Method::Nearest;
    let source_box = SourceBox::new(picture, view).filter(|_| fits && method == Method::Bilinear);
    let packings =
        [Packing::new(format, CELL_WIDTH, 16), Packing::new(&target.format, CELL_WIDTH, planner.target_alignment())];
    let steepest = if method == Method::Catrom { 2.0 } else { 1.0 } * f64::from(1u32 << format.depth().max(8));
    let spec = Spec {
        conversion: Conversion::new(
            &job.operations(source),
            [picture, target],
            packings,
            job.dither,
            planner.compiler.overlaps,
        ),
        method: method as u32,
        misaligned: packings[0].channel.iter().any(|channel| channel.unit > view::alignment(view)).into(),
        tolerance: if fits { (FIT_ERROR / steepest) as f32 } else { 0.0 },
        siting: [0, 1]
            .map(|axis| if picture.cosited[axis] { 0.0 } else { ((1 << format.shift[axis]) - 1) as f32 / 2.0 }),
        source_box: source_box.unwrap_or_default().0,
    };

    let shares = picture.colour.shares(format, false)(border);
    let params = Params {
        source: view::channels(view, picture, None),
        target: view::channels(planner.target, target, None),
        lens: Lens::new(map),
        first: source.crop.start,
        last: [0, 1].map(|axis| source.crop.end(axis) - 1),
        border: [0, 1, 2, 3].map(|c| (shares[c] * format.channels[c].largest() * SUM_UNIT) as f32),
    };
    let [across, down] = [0, 1].map(|axis| target.size[axis].div_ceil(TILE[axis]));
    let shared_bytes = source_box.map_or(FIT_BYTES, |(_, end)| end);
    let config = LaunchConfig { blocks: [across, down, 1], threads: [THREADS, 1], shared_bytes, overlaps: true };
    let bind = move |at: &Addresses| {
        let mut params = params;
        view::rebase(&mut params.source, view::base(&at.frames[frame]));
        view::rebase(&mut params.target, at.target);
        params
    };
    // SAFETY: the planner has checked the frames and the crop. Taps are clamped to that, and a box has its room.
    Ok(unsafe { Launch::new(Path::Warp, planner.compiler.kernel(&super::WARP, &spec), config, bind) })
}
