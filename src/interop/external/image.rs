// SPDX-License-Identifier: MPL-2.0
//! An image in the GPU's own tiling. It has no address, so each frame is one copy on the device.

use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use super::{Log, Point};
use crate::cuda::{ExternalImage, ExternalMemory, Rows, Stream};
use crate::memory::{ActivePool, Error, Frame, Gpu, Kind, Observer, Pool, Result, submit};
use crate::video::media::layout::Shape;
use crate::video::refuse;

/// Dropping it sleeps until its copies are done.
pub struct Image {
    /// Locked so that one frame's wait, copy and signal stay together.
    stream: Mutex<Arc<Stream>>,
    image: ExternalImage,
    pool: ActivePool,
    shape: Shape,
    gpu: Arc<Gpu>,
}

impl Image {
    pub fn new(
        gpu: &Arc<Gpu>,
        memory: ExternalMemory,
        offset: u64,
        caps: &gst::Caps,
        rendered_to: bool,
    ) -> Result<Self> {
        let shape = Shape::from_caps(caps)?;
        let (format, texel) = (shape.info.format_info(), shape.info.comp_pstride(0) as usize);
        if format.n_planes() != 1 || format.w_sub().iter().any(|&shift| shift != 0) || !matches!(texel, 1 | 2 | 4 | 8) {
            refuse!("an image has one plane of pixels of 1, 2, 4 or 8 bytes, and {} does not", format.name());
        }
        let image = memory.into_image(offset, shape.size(), texel, rendered_to)?;
        let (stream, pool) =
            (Stream::new(&gpu.context, 0)?, Pool::new(Kind::Device, gpu, &(Arc::new(Log) as Arc<dyn Observer>)));
        pool.configure(caps, 0, 0, 0)?;
        Ok(Image { stream: stream.into(), image, pool: ActivePool::new(pool)?, shape, gpu: gpu.clone() })
    }

    pub fn frame(&self, ready: Point, done: Point) -> Result<gst::Buffer> {
        let failed = || Error::Failed(format!("cannot allocate {} bytes for a frame", self.shape.info.size()));
        let buffer = self.pool.acquire_buffer(None).map_err(|_| failed())?;
        let frame = Frame::in_place(&buffer, &self.shape.locate(&buffer)?.layout, &self.gpu)?.ok_or_else(failed)?;
        let (stream, plane) = (self.stream.lock(), frame.planes()[0]);
        let to =
            Rows { place: frame.surfaces()[0].place(), address: plane.offset as u64, pitch: plane.stride as usize };
        let ((), copied) = submit(&stream, [], frame.surfaces(), || {
            ready.wait(&stream)?;
            // SAFETY: the frame has the image's size, the work is submitted on it, and a drop waits.
            unsafe { self.image.copy_to(to, &stream) }?;
            done.signal(&stream)
        })?;
        // Recorded later, it would cover the next frame's wait as well.
        copied.settle(true)?;
        Ok(buffer)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = self.stream.get_mut().mark().and_then(|fence| fence.sync());
    }
}
