// SPDX-License-Identifier: MPL-2.0
//! The buffers that an element writes.

use super::Queue;
use crate::memory::{ActivePool, Error, Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::video::media::layout::Shape;
use crate::video::media::tensor::{self, Tensor};

enum Content {
    Video(Box<Shape>),
    Tensor(Tensor),
}

impl Content {
    fn of(caps: &gst::Caps) -> Result<Self> {
        Ok(match tensor::is_described_by(caps) {
            true => Content::Tensor(Tensor::from_caps(caps)?),
            false => Content::Video(Shape::from_caps(caps)?.into()),
        })
    }
}

/// A pool of ours, of video frames or of tensors. It is active until it is dropped.
pub struct OutputPool {
    pool: ActivePool,
    content: Content,
}

impl OutputPool {
    /// Downstream's pool if that is one of ours, else a new one.
    pub fn new(queue: &Queue, downstream: &DownstreamAllocation, kind: Kind, caps: &gst::Caps) -> Result<Self> {
        let content = Content::of(caps)?;
        let size = if let Content::Tensor(tensor) = &content { tensor.size() } else { 0 };
        Ok(OutputPool { pool: downstream.pool(kind, &queue.gpu, &queue.observer(), caps, size)?, content })
    }

    /// A pool that has been configured for `caps`.
    pub fn of(pool: ActivePool, caps: &gst::Caps) -> Result<Self> {
        Ok(OutputPool { pool, content: Content::of(caps)? })
    }

    /// A buffer and its frame. If the pool has a limit, it sleeps until there is one or until a flush.
    pub fn acquire(&self, queue: &Queue) -> Result<(gst::Buffer, Frame)> {
        let buffer = queue.flush.acquire(&self.pool)?;
        let layout = match &self.content {
            Content::Video(shape) => shape.locate(&buffer)?.layout,
            Content::Tensor(tensor) => tensor.locate(&buffer)?,
        };
        let frame = Frame::in_place(&buffer, &layout, &queue.gpu)?;
        Ok((buffer, frame.ok_or_else(|| Error::Failed("the pool gave a buffer that is not its own".into()))?))
    }
}
