// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel that demosaics.

use bytemuck::{Pod, Zeroable};

use super::abi::{self, Conversion, Packing};
use super::launch::{Addresses, Launch};
use super::planner::Planner;
use super::{Path, Result, view};
use crate::cuda::LaunchConfig;
use crate::video::job::Source;
use crate::video::job::debayer::{Debayer, Encoding};
use crate::video::media::colour::Affine;
use crate::video::media::format::CHANNELS;
use crate::video::media::{Picture, Rect};
use crate::video::refuse;

const CELL: u32 = 4;
const THREADS: [u32; 2] = [32, 4];
/// Full scale in the kernel's window, and the weight that gives a code that value.
const UNIT: f64 = 1.0 / (1u64 << 32) as f64;
const WEIGHT: f64 = (1u128 << (149 - 32)) as f64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spec {
    conversion: Conversion,
    method: u32,
    red: [u32; 2],
    mask: u32,
    misaligned: u32,
    mixes: u32,
    srgb: u32,
    across: [f32; 6],
    down: [f32; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Params {
    source: abi::Plane,
    target: [abi::Plane; CHANNELS],
    weight: [[f32; 2]; 2],
    offset: [[f32; 2]; 2],
    matrix: [[f32; 3]; 3],
}

/// The weights of the target's first chroma sample along an axis, from `before` pixels ahead of its own.
fn chroma_taps<const N: usize>(developed: &Source, target: &Picture, axis: usize, before: i64) -> [f32; N] {
    let (first, weights) = developed.axis(Rect::whole(target.size).into(), target, None, [1, 0], axis).box_weights(0);
    let mut taps = [0.0; N];
    taps.iter_mut().skip((first + before) as usize).zip(weights).for_each(|(tap, weight)| *tap = weight as f32);
    taps
}

pub fn plan(planner: &Planner, debayer: &Debayer) -> Result<Launch> {
    let (job, target) = (planner.job, &planner.job.target);
    let mosaic = planner.lone_source()?;
    if (mosaic.picture.size, mosaic.crop) != (target.size, Rect::whole(target.size)) {
        refuse!("a mosaic cannot be scaled or cropped: {job}");
    }
    let (view, frame, bayer) = (&planner.frames[mosaic.frame], mosaic.frame, debayer.bayer);
    let developed = Source::whole(frame, &debayer.developed(target));
    let packings = [
        Packing::new(&mosaic.picture.format, CELL, view::alignment(view)),
        Packing::new(&target.format, CELL, planner.target_alignment()),
    ];
    let (operations, pictures) = (job.operations(&developed), [&developed.picture, target]);
    let spec = Spec {
        conversion: Conversion::new(&operations, pictures, packings, job.dither, planner.compiler.overlaps),
        method: debayer.method as u32,
        red: bayer.red,
        mask: ((1 << bayer.depth) - 1) * 0x1_0001,
        misaligned: (view::alignment(view) < packings[0].channel[0].unit).into(),
        mixes: debayer.matrix.is_some().into(),
        srgb: (debayer.encoding == Encoding::Srgb).into(),
        across: chroma_taps(&developed, target, 0, 2),
        down: chroma_taps(&developed, target, 1, 1),
    };

    let gains = [0, 1].map(|y| [0, 1].map(|x| debayer.gains[((x ^ bayer.red[0]) + (y ^ bayer.red[1])) as usize]));
    let params = Params {
        source: view::channels(view, &mosaic.picture, None)[0],
        target: view::channels(planner.target, target, None),
        weight: gains.map(|row| row.map(|gain| (gain * WEIGHT) as f32)),
        offset: gains.map(|row| row.map(|gain| (-gain * debayer.black_level * UNIT) as f32)),
        matrix: debayer.matrix.unwrap_or(Affine::IDENTITY).0.map(|[r, g, b, _]| [r, g, b].map(|k| k as f32)),
    };
    let [across, down] = [0, 1].map(|axis| target.size[axis].div_ceil(CELL * THREADS[axis]));
    let config = LaunchConfig { blocks: [across, down, 1], threads: THREADS, shared_bytes: 0, overlaps: true };
    let bind = move |at: &Addresses| {
        let mut params = params;
        params.source.address = params.source.address.wrapping_add(view::base(&at.frames[frame]));
        view::rebase(&mut params.target, at.target);
        params
    };
    // SAFETY: the planner has checked the frames, and the kernel reads only the picture's own samples.
    Ok(unsafe { Launch::new(Path::Debayer, planner.compiler.kernel(&super::DEBAYER, &spec), config, bind) })
}
