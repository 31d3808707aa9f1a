// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel for conversions that move no pixel.

use bytemuck::{Pod, Zeroable};

use super::abi::{self, Conversion, Output, WEIGHT_SCALE};
use super::view::{Channels, View};
use super::{Kernel, Result, Setting};
use crate::cuda::{Geometry, Stream};
use crate::video::job::filter::Window;
use crate::video::job::plan::Step;
use crate::video::media::Picture;
use crate::video::media::format::{CHANNELS, Format};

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
}

#[repr(C)]
struct Params {
    source: [abi::Plane; CHANNELS],
    output: Output,
    cells: [u32; 2],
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
fn filter(step: &Step, class: usize) -> Option<Filter> {
    let window = |grid, axis, sample| {
        let axis = step.axis(grid, class, axis);
        let window = axis.open_window(sample);
        Window { first: window.first - i64::from(axis.readable().start), ..window }
    };
    let across = |taps: &mut [u32], grid, sample| {
        let Window { first, weights } = window(grid, 0, sample);
        taps[0] = u32::try_from(first + RIM).ok()?;
        let slots = taps.get_mut(1..=weights.len())?;
        slots.iter_mut().zip(weights).for_each(|(slot, weight)| *slot = (weight as f32).to_bits());
        Some(())
    };
    let mut filter = Filter::zeroed();
    let shift = step.target.format.shift;
    for (blend, (grid, sample)) in [(0, 0), (0, 1), (1, 0)].into_iter().take(2 + shift[1] as usize).enumerate() {
        let Window { first, weights } = window(grid, 1, sample);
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

pub struct Direct {
    kernel: Kernel,
    source: Channels,
    /// From the frame's origin to the crop's, in bytes and rows of each channel's plane.
    corner: [[u64; 2]; CHANNELS],
    cells: [u32; 2],
}

impl Direct {
    /// `None` if the step or the source's layout needs another kernel.
    pub fn new(setting: &Setting, step: &Step, source: &View) -> Result<Option<Self>> {
        let (crop, format) = (step.placement.crop, &step.source.format);
        let width = cell_width([format, &step.target.format]);
        let rows = 2 << u32::from(step.field.is_some());
        let moves = step.placement.scales() || step.has_borders() || step.placement.orientation != Default::default();
        if moves
            || step.target.floats.is_some()
            || !crop.start[0].is_multiple_of(width)
            || !crop.start[1].is_multiple_of(rows)
        {
            return Ok(None);
        }

        let conversion = Conversion::new(step, width, setting);
        let size = Channels::new(&step.target, step.field).size();
        let cells = [size[0].div_ceil(width), size[1].div_ceil(2)];
        let mut corner = [[0; 2]; CHANNELS];
        for (c, channel) in format.present() {
            let abi::Channel { cell_bytes, access, unit, .. } = conversion.source.channel[c];
            let skipped = crop.start[0] / width * cell_bytes;
            // The last cell of a row is read whole.
            if access.max(unit) > setting.source_alignment
                || (skipped + cells[0] * cell_bytes) as usize > source[channel.plane].room
            {
                return Ok(None);
            }
            corner[c] =
                [skipped, step.source.grid(c, 1, step.field).covering(crop.start[1]..crop.end(1)).start].map(u64::from);
        }
        let (Some(luma), Some(chroma)) = (filter(step, 0), filter(step, 1)) else { return Ok(None) };

        let template = match width {
            4 => &super::DIRECT4,
            8 => &super::DIRECT8,
            _ => &super::DIRECT12,
        };
        let cell_bytes = conversion.target.channel[0].cell_bytes;
        let one_plane = step.target.format.present().all(|(_, channel)| channel.plane == 0);
        let relays = one_plane && cell_bytes > 16 && setting.target_alignment == 16;
        let geometry = Geometry {
            blocks: [0, 1].map(|a| cells[a].div_ceil(THREADS[a])),
            threads: THREADS,
            shared_bytes: if relays { THREADS[0] * THREADS[1] * 2 * cell_bytes } else { 0 },
            overlaps: setting.overlaps,
        };
        let ragged =
            u32::from(!size[0].is_multiple_of(width) && (format.is_subsampled() || step.target.format.is_subsampled()));
        let kernel = Kernel::new(
            setting,
            step,
            template,
            &Spec { conversion, filter: [luma, chroma], relays: relays.into(), ragged },
            geometry,
        )?;
        let source = Channels::new(&Picture { size: crop.size, ..step.source }, step.field);
        Ok(Some(Direct { kernel, source, corner, cells }))
    }

    /// # Safety
    /// As for [`super::Converter::run`].
    pub unsafe fn launch(&self, stream: &Stream, source: &View, target: &View) -> Result<()> {
        let mut source = self.source.of(source);
        for (plane, [bytes, rows]) in source.iter_mut().zip(self.corner) {
            plane.address += bytes + rows * u64::from(plane.pitch);
        }
        let params = Params { source, output: self.kernel.output(target), cells: self.cells };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.kernel.module.launch(stream, &self.kernel.geometry, &params) }?)
    }
}
