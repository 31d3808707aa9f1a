// SPDX-License-Identifier: MPL-2.0
//! Copies of planes in device memory, for the Python package to wrap as buffers.
//!
//! It works on addresses alone, so it serves whichever copy of the plugin owns the frames.

use std::collections::VecDeque;
use std::sync::Arc;

use gst::glib;
use parking_lot::Mutex;

use super::{Plane, exported};
use crate::cuda::{self, Context, DeviceMemory, Place, Rows, Stream};

/// That of the pools' pitch and of the driver's allocations. JAX takes only aligned memory.
const ALIGNMENT: usize = 512;
const SPARE_BLOCKS: usize = 32;
const SPARE_BYTES: usize = 512 << 20;

/// Oldest first. Freeing device memory waits for the whole context, so it is not done for each frame.
static SPARES: Mutex<VecDeque<Block>> = Mutex::new(VecDeque::new());

struct Block {
    memory: DeviceMemory,
    context: Arc<Context>,
    size: usize,
}

impl Block {
    fn take(context: &Arc<Context>, size: usize) -> cuda::Result<Block> {
        let mut spares = SPARES.lock();
        let spare = spares.iter().rposition(|spare| spare.size == size && spare.context.is(context));
        match spare.and_then(|index| spares.remove(index)) {
            Some(block) => Ok(block),
            None => Ok(Block { memory: DeviceMemory::new(context, size)?, context: context.clone(), size }),
        }
    }
}

/// Planes in a device's primary context. Drop it only when all work on them is done: the memory is used again.
pub struct DeviceCopy {
    planes: Vec<Plane>,
    block: Option<Block>,
}

/// The rows from each plane to the next, if the planes are alike and a whole number of rows apart.
fn spacing(planes: &[Plane]) -> Option<usize> {
    let [first, second, ..] = planes else { return None };
    let step = second.address.checked_sub(first.address)?;
    let rows = (step as usize).checked_div(first.stride)?;
    let alike = (planes.iter().zip(0..))
        .all(|(plane, index)| *plane == Plane { address: first.address + index * step, ..*first });
    let fits = first.stride >= first.row_bytes && (first.rows..=i32::MAX as usize).contains(&rows);
    (alike && fits && rows * first.stride == step as usize).then_some(rows)
}

impl DeviceCopy {
    /// Queues a copy with no row padding on the default stream. Equal planes follow each other with no gap.
    ///
    /// # Safety
    /// The planes are device memory that the default stream may read until the copy is done.
    pub unsafe fn dense(device: u32, planes: &[Plane]) -> Result<Self, glib::Error> {
        let equal =
            planes.windows(2).all(|pair| (pair[0].row_bytes, pair[0].rows) == (pair[1].row_bytes, pair[1].rows));
        let copy = || {
            let context = Context::primary(device)?;
            let copy = Self::allocate(&context, planes, None, if equal { 1 } else { ALIGNMENT })?;
            // SAFETY: the caller's promise.
            unsafe { copy.fill(&context, &Stream::legacy(&context), Place::Device(&context), planes) }.map(|()| copy)
        };
        copy().map_err(|error| exported(error.into()))
    }

    /// Copies planes from the host into a frame with one pitch, and sleeps until they are there.
    ///
    /// # Safety
    /// The planes are readable host memory.
    pub unsafe fn upload(device: u32, planes: &[Plane]) -> Result<Self, glib::Error> {
        let pitch = planes.iter().map(|plane| plane.row_bytes.next_multiple_of(ALIGNMENT)).max();
        let copy = || {
            let context = Context::primary(device)?;
            let (copy, stream) = (Self::allocate(&context, planes, pitch, 1)?, context.utility_stream()?);
            // SAFETY: the caller's promise, and the copy ends before this returns.
            let queued = unsafe { copy.fill(&context, &stream, Place::Host, planes) };
            stream.mark()?.sync().and(queued).map(|()| copy)
        };
        copy().map_err(|error| exported(error.into()))
    }

    /// One row of `size` bytes, which hold anything.
    pub(super) fn unfilled(context: &Arc<Context>, size: usize) -> cuda::Result<Self> {
        Self::allocate(context, &[Plane { address: 0, stride: size, row_bytes: size, rows: 1 }], None, 1)
    }

    pub fn planes(&self) -> &[Plane] {
        &self.planes
    }

    fn allocate(context: &Arc<Context>, like: &[Plane], pitch: Option<usize>, alignment: usize) -> cuda::Result<Self> {
        let (mut planes, mut size) = (like.to_vec(), 0usize);
        for plane in &mut planes {
            let offset = size.next_multiple_of(alignment);
            (plane.address, plane.stride) = (offset as u64, pitch.unwrap_or(plane.row_bytes));
            size = offset + plane.stride * plane.rows;
        }
        let block = Block::take(context, size)?;
        planes.iter_mut().for_each(|plane| plane.address += block.memory.address());
        Ok(DeviceCopy { planes, block: Some(block) })
    }

    /// # Safety
    /// `stream` may read `sources`, which are at `place`, until the copy is done.
    unsafe fn fill(&self, context: &Context, stream: &Stream, place: Place, sources: &[Plane]) -> cuda::Result<()> {
        let from = |plane: &Plane| Rows { place, address: plane.address, pitch: plane.stride };
        let to = |plane: &Plane| Rows { place: Place::Device(context), ..from(plane) };
        if let Some((from_spacing, to_spacing)) = spacing(sources).zip(spacing(&self.planes)) {
            let (first, size) = (&sources[0], [sources[0].row_bytes, sources[0].rows, sources.len()]);
            // SAFETY: the caller's promise, and the block is ours.
            return unsafe { stream.copy_planes((from(first), from_spacing), (to(&self.planes[0]), to_spacing), size) };
        }
        sources.iter().zip(&self.planes).try_for_each(|(source, target)| {
            // SAFETY: as above.
            unsafe { stream.copy(from(source), to(target), source.row_bytes, source.rows) }
        })
    }
}

/// Copies planes to the host on the default stream, and waits until they are there.
///
/// # Safety
/// The default stream may read `sources`, and `targets` are writable host memory of the same sizes.
pub unsafe fn download(device: u32, sources: &[Plane], targets: &[Plane]) -> Result<(), glib::Error> {
    let copy = || {
        let context = Context::primary(device)?;
        let stream = Stream::legacy(&context);
        let queued = sources.iter().zip(targets).try_for_each(|(source, target)| {
            let from = Rows { place: Place::Device(&context), address: source.address, pitch: source.stride };
            let to = Rows { place: Place::Host, address: target.address, pitch: target.stride };
            // SAFETY: the caller's promise, and the copy ends before this returns.
            unsafe { stream.copy(from, to, source.row_bytes, source.rows) }
        });
        stream.mark()?.sync().and(queued)
    };
    copy().map_err(|error| exported(error.into()))
}

impl Drop for DeviceCopy {
    fn drop(&mut self) {
        let (mut freed, mut spares) = (Vec::new(), SPARES.lock());
        spares.extend(self.block.take());
        while spares.len() > SPARE_BLOCKS || spares.iter().skip(1).map(|spare| spare.size).sum::<usize>() > SPARE_BYTES
        {
            freed.push(spares.pop_front());
        }
    }
}
