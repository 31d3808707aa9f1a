// SPDX-License-Identifier: MPL-2.0
//! A job's gain and LUT as the data of its launches, and the LUT's copy on the device.
//!
//! The gain and the table's domain are folded into the matrix ahead of the table, and the scale of its values into the
//! one after it. So neither costs an instruction.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::Result;
use super::abi::{self, SUM_UNIT};
use super::compiler::Compiler;
use super::plan::Growing;
use crate::cuda::Stream;
use crate::video::job::{Job, Layer};
use crate::video::media::Picture;
use crate::video::media::colour::Affine;
use crate::video::media::lut::{Lut, Packed};

/// What a look-up's result is scaled by, for floats and for packed codes: see `lut.cuh`.
const SCALES: [i32; 2] = [64, 64 - 149];

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Grade {
    matrix: [[f32; 4]; 3],
    to_lut: [[f32; 4]; 3],
    table: u64,
    shaper: u32,
    cube: u32,
    packed: u32,
    unused: u32,
}

/// Whether a target's codes are too coarse to show a packed cube's error.
pub fn takes_packed(target: &Picture) -> bool {
    target.format.depth() <= 8
}

fn packed<'a>(lut: &'a Lut, job: &Job) -> Option<&'a Packed> {
    // Linear light could magnify the error.
    let relights =
        || job.layers.iter().filter_map(Layer::source).any(|source| job.operations(source).recolour.light.is_some());
    lut.packed.as_ref().filter(|_| takes_packed(&job.target) && !relights())
}

/// The bytes of a job's table, if it is a packed cube and nothing else.
pub fn lone_cube_bytes(job: &Job) -> Option<u32> {
    let lut = job.grade.lut.as_ref().filter(|lut| lut.shaper.is_none())?;
    packed(lut, job).map(|packed| size_of_val(&packed.words[..]) as u32)
}

/// The latest LUT of one stream.
#[derive(Default)]
pub struct DeviceLut {
    memory: Growing,
    /// With whether it is packed.
    sent: Option<(Arc<Lut>, bool)>,
}

impl DeviceLut {
    /// Queues the table's copy, unless it is there.
    pub fn grade(&mut self, compiler: &Compiler, stream: &Arc<Stream>, job: &Job) -> Result<Grade> {
        let mut grade = Grade::zeroed();
        let Some(source) = job.layers.first().and_then(Layer::source).filter(|_| job.grade.is_set()) else {
            return Ok(grade);
        };
        let (recolour, gain) = (job.operations(source).recolour, job.grade.gain.unwrap_or(1.0));
        let black = source.picture.colour.encode(&source.picture.format).apply([0.0; 3]);
        let mut before = Affine::diagonal(black.map(|black| (gain / SUM_UNIT, black * (1.0 - gain))));

        if let Some((lut, decode)) = job.grade.lut.as_ref().zip(recolour.to_lut) {
            let packed = packed(lut, job);
            let [shaper, cube] = [&lut.shaper, &lut.cube].map(Option::as_ref);
            let [first, floats] =
                [shaper, cube].map(|table| table.map_or(&[][..], |table| bytemuck::cast_slice(&table.rows)));
            let second = packed.map_or(floats, |packed| bytemuck::cast_slice(&packed.words));
            let (table, new) = self.memory.reserve(compiler, stream, first.len() + second.len())?;
            if new || !self.sent.as_ref().is_some_and(|sent| Arc::ptr_eq(&sent.0, lut) && sent.1 == packed.is_some()) {
                self.sent = None;
                // SAFETY: the memory has room for both, and only this stream's work uses it.
                unsafe { stream.send(table, first).and_then(|()| stream.send(table + first.len() as u64, second)) }?;
                self.sent = Some((lut.clone(), packed.is_some()));
            }
            [grade.shaper, grade.cube] = [shaper, cube].map(|table| table.map_or(0, |table| table.points));
            (grade.table, grade.packed) = (table, packed.is_some().into());
            grade.to_lut = abi::narrow(&before.then(&decode).then(&lut.input));
            before = Affine::scaling([2f64.powi(-SCALES[grade.packed as usize]); 3])
                .then(packed.map_or(&Affine::IDENTITY, |packed| &packed.values));
        }
        grade.matrix = abi::narrow(&abi::main_matrix(&before, &recolour, &job.target));
        Ok(grade)
    }
}
