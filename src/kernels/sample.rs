// SPDX-License-Identifier: MPL-2.0
//! Sets up the kernel that shrinks through texture objects.
//!
//! The texture unit rounds the product of its two weights to 8 bits, which can cost a whole step.
//! So it gets only the filters whose weights are multiples of 1/16, where it is exact.

use bytemuck::{Pod, Zeroable};

use super::abi::{Conversion, Output, Passes};
use super::view::{Channels, View};
use super::{Kernel, Result, Setting, Textures, passes};
use crate::cuda::{Geometry, Scratch, Stream, TextureShape};
use crate::video::job::filter::Table;
use crate::video::job::plan::Step;
use crate::video::media::format::{CHANNELS, Format};

const THREADS: [u32; 2] = [32, 4];
const CELL: [u32; 2] = [4, 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spec {
    conversion: Conversion,
    transposes: u32,
}

#[repr(C)]
struct Params {
    texture: [u64; CHANNELS],
    output: Output,
    coordinates: [Passes<u64>; 2],
    cells: [u32; 2],
}

/// The texture coordinate of each sample, if the hardware would use the table's weights.
fn coordinates(table: &Table) -> Option<Vec<u32>> {
    let coordinate = |sample: usize| {
        let sixteenths = table.weights(sample).get(1).map_or(0.0, |weight| weight * 16.0);
        let exact = table.taps <= 2 && (sixteenths - sixteenths.round()).abs() < 1e-6;
        exact.then(|| (table.first[sample] as f32 + 0.5 + sixteenths.round() as f32 / 16.0).to_bits())
    };
    (0..table.first.len()).map(coordinate).collect()
}

/// The texture of each plane, at the first channel that the plane holds.
fn shapes(format: &Format, channels: &Channels, view: &View) -> impl Iterator<Item = (usize, usize, TextureShape)> {
    let planes = channels.of(view);
    let opens = |c: usize| c == 0 || format.channels[c - 1].plane != format.channels[c].plane;
    format.present().filter(move |&(c, _)| opens(c)).map(move |(c, channel)| {
        let plane = planes[c];
        (
            c,
            channel.plane,
            TextureShape {
                address: plane.address,
                pitch: plane.pitch as usize,
                size: plane.size,
                lanes: channel.step / 8,
            },
        )
    })
}

pub struct Sample {
    kernel: Kernel,
    format: Format,
    source: Channels,
    coordinates: [Passes<u64>; 2],
    cells: [u32; 2],
    _tables: Scratch,
}

impl Sample {
    /// `None` if the step or the source's layout needs another kernel.
    pub fn new(setting: &Setting, step: &Step, view: &View) -> Result<Option<Self>> {
        let (format, target) = (step.source.format, &step.target);
        let source = Channels::new(&step.source, step.field);
        let one_texel = |plane, step| format.present().all(|(_, other)| other.plane != plane || other.step == step);
        let suits = format.present().all(|(_, channel)| channel.depth == 8 && one_texel(channel.plane, channel.step))
            && (target.format.depth() <= 8 || target.floats.is_some())
            && step.recolour.light.is_none()
            && !step.premultiplies()
            // Enlarging would fetch each texel many times, and the fetches are the limit.
            && step.placement.scales()
            && (0..2).all(|axis| step.placement.scale(axis) >= 1.0)
            && shapes(&format, &source, view).all(|(.., shape)| shape.is_valid());
        if !suits {
            return Ok(None);
        }

        let frame = Channels::new(target, step.field).size();
        let cells = [0, 1].map(|axis| frame[axis].div_ceil(CELL[axis]));
        let (mut words, mut offsets) = (Vec::new(), [Passes::<u64>::default(); 2]);
        for ((grid, class), axis) in passes(step).flat_map(|pass| [(pass, 0), (pass, 1)]) {
            let count = (cells[axis] * CELL[axis]) >> target.format.shift_of(grid)[axis];
            let Some(table) = coordinates(&step.axis(grid, class, axis).table(count as usize)) else { return Ok(None) };
            offsets[axis][grid][class] = words.len() as u64 * 4;
            words.extend(table);
            words.resize(words.len().next_multiple_of(4), 0);
        }
        let tables = Scratch::holding(setting.context, setting.stream, &words)?;
        let coordinates = offsets.map(|axis| axis.map(|grid| grid.map(|offset| tables.address() + offset)));

        let conversion = Conversion::new(step, CELL[0], setting);
        let spec = Spec { conversion, transposes: step.placement.orientation.transposes.into() };
        let geometry = Geometry {
            blocks: [0, 1].map(|a| cells[a].div_ceil(THREADS[a])),
            threads: THREADS,
            shared_bytes: 0,
            overlaps: setting.overlaps,
        };
        let kernel = Kernel::new(setting, step, &super::SAMPLE, &spec, geometry)?;
        Ok(Some(Sample { kernel, format, source, coordinates, cells, _tables: tables }))
    }

    /// # Safety
    /// As for [`super::Converter::run`].
    pub unsafe fn launch(&self, stream: &Stream, source: &View, textures: Textures, target: &View) -> Result<()> {
        let mut texture = [0; CHANNELS];
        for (channel, plane, shape) in shapes(&self.format, &self.source, source) {
            texture[channel] = textures(plane, &shape)?;
        }
        let params =
            Params { texture, output: self.kernel.output(target), coordinates: self.coordinates, cells: self.cells };
        // SAFETY: the caller's promise. The tables are freed in the stream's order.
        Ok(unsafe { self.kernel.module.launch(stream, &self.kernel.geometry, &params) }?)
    }
}
