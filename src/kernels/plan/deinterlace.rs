// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel that makes a frame of a field. `deinterlace.cu` explains the structures.

use std::mem::offset_of;

use super::launch::{Kernel, Launch, Path, Relocation};
use super::planner::Planner;
use crate::cuda::LaunchConfig;
use crate::kernels::abi::conversion::Packing;
use crate::kernels::abi::samplers::deinterlace::{Params, Sample, Sheet, Spec};
use crate::kernels::abi::view::{self, PlaneView, View};
use crate::video::job::Image;
use crate::video::job::deinterlace::{Deinterlace, FEWEST_ROWS, Method};
use crate::video::media::Picture;
use crate::video::media::format::{Format, is_chroma};
use crate::video::{Refusal, refuse};

const THREADS: [u32; 2] = [32, 4];
/// A thread's bytes across, and its rows of the output.
const CELL: [u32; 2] = [8, 4];
const REACH: u32 = 3;

/// Whether the kernel can read a frame where it is: by whole, aligned cells.
pub fn can_deinterlace(view: &View, picture: &Picture) -> bool {
    let has_room =
        |(plane, (bytes, _)): (&PlaneView, (usize, _))| plane.room >= bytes.next_multiple_of(CELL[0] as usize);
    view::alignment(view) >= CELL[0] && view.iter().zip(picture.format.planes(picture.size)).all(has_room)
}

fn is_sparse(format: &Format, c: usize) -> bool {
    is_chroma(c) && format.is_subsampled() && format.channels[c].plane == format.channels[0].plane
}

fn spec(format: &Format, plane: usize, method: Method, overlaps: bool) -> Spec {
    let cell_length = if format.triples { 6 } else { 64 };
    let bit = |place: u32| if format.triples { place * 10 + place / 3 * 2 } else { place };
    let mut samples = Vec::new();
    for (c, channel) in format.present().filter(|(_, channel)| channel.plane == plane) {
        // In later cells of RGB or v210 the channels change places, but only with ones that are packed alike.
        for place in (channel.offset..cell_length).step_by(channel.step as usize) {
            // Planes that differ only in what the method does not read share a launch.
            let step = if method == Method::Yadif { channel.step } else { 0 };
            samples.push(Sample {
                depth: channel.depth,
                selector: Packing::new(format, 1, 1).channel[c].selector,
                bit: std::array::from_fn(|i| bit(REACH * (cell_length - step) + place + i as u32 * step)),
                place,
                step,
                share: (f64::from(1 << 23) / channel.largest()) as f32,
                sparse: is_sparse(format, c).into(),
            });
        }
    }
    samples.sort_by_key(|sample| sample.place);
    let used: u64 = samples.iter().map(|sample| ((1 << sample.depth) - 1) << bit(sample.place)).sum();
    Spec {
        method: method as u32,
        overlaps: overlaps.into(),
        cell_length,
        used: [used as u32, (used >> 32) as u32],
        filler: format.filler(),
        big_endian: format.big_endian.into(),
        sample: std::array::from_fn(|index| samples.get(index).copied().unwrap_or_default()),
    }
}

fn sheet(planner: &Planner, fields: &Deinterlace, plane: usize) -> Sheet {
    let (Picture { format, size, .. }, target) = (&planner.pass.target, planner.target[plane]);
    let mut sheet = Sheet::default();
    for (c, channel) in format.present().filter(|(_, channel)| channel.plane == plane) {
        let [width, height] = format.samples(c, *size);
        sheet.length[usize::from(is_sparse(format, c))] = width * channel.step;
        (sheet.height, sheet.parity) = (height, (fields.parity ^ fields.top >> format.shift_of(c)[1]) & 1);
    }
    (sheet.target, sheet.target_pitch) = (target.address, target.pitch as u32);
    sheet.row_bytes = format.row_bytes(plane, size[0]) as u32;
    for (n, &frame) in fields.frames.iter().enumerate() {
        let (own, woven) = (planner.images.views[frame][plane], u32::from(!fields.separate));
        sheet.field[n] = own.address.wrapping_add(u64::from((sheet.parity ^ n as u32) & woven) * own.pitch as u64);
        sheet.pitch[n] = (own.pitch as u32) << woven;
    }
    sheet
}

/// One launch for the planes that are packed alike.
pub fn plan(planner: &mut Planner, fields: &Deinterlace) -> Result<(), Refusal> {
    let target = &planner.pass.target;
    let source =
        Picture { size: [target.size[0], target.size[1].div_ceil(1 << u32::from(fields.separate))], ..*target };
    let readable = |view: &View| view::holds(view, &source) && can_deinterlace(view, &source);
    if !fields.frames.iter().all(|&frame| planner.images.get(Image::Input(frame)).is_some_and(readable))
        || planner.target_alignment() < CELL[0]
        || target.size[1] < FEWEST_ROWS
    {
        refuse!("these frames cannot be deinterlaced to {target}");
    }

    let mut groups: Vec<(Spec, Vec<Sheet>)> = Vec::new();
    for plane in 0..target.format.planes(target.size).count() {
        let own = spec(&target.format, plane, fields.method, planner.capabilities.overlaps);
        match groups.iter_mut().find(|(spec, _)| *spec == own) {
            Some((_, sheets)) => sheets.push(sheet(planner, fields, plane)),
            None => groups.push((own, vec![sheet(planner, fields, plane)])),
        }
    }
    for (spec, sheets) in groups {
        let mut params = Params { motion: f32::from_bits(u32::from(fields.alone) << 20), ..Default::default() };
        params.sheets[..sheets.len()].copy_from_slice(&sheets);
        // The first is the largest. A bottom field's cells start a row above the picture.
        let extent = [sheets[0].row_bytes, sheets[0].height + 1];
        let [across, down] = [0, 1].map(|axis| extent[axis].div_ceil(CELL[axis] * THREADS[axis]));
        let config = LaunchConfig {
            blocks: [across, down, sheets.len() as u32],
            threads: THREADS,
            shared_bytes: 0,
            overlaps: true,
        };
        // A sheet starts with the addresses of its fields and of its target.
        let images = fields.frames.into_iter().chain([planner.target_index()[0]]).map(Relocation::Listed);
        let sheets = (offset_of!(Params, sheets)..).step_by(size_of::<Sheet>()).take(sheets.len());
        let addresses = sheets.flat_map(|sheet| (sheet..).step_by(8).zip(images.clone()));
        planner.plan.launches.push(Launch::new(Kernel::new("deinterlace", &spec), config, &params).relocate(addresses));
    }
    planner.plan.path = Path::Deinterlace;
    Ok(())
}
