// SPDX-License-Identifier: MPL-2.0
//! What a transform works with once it has caps.

use crate::memory::{Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::{caps::Memory, metas};
use crate::runtime::{OutputPool, Queue};
use crate::video::media::layout::{Located, Shape};

/// The negotiated caps of one pad.
pub struct PadFormat {
    pub caps: gst::Caps,
    pub memory: Memory,
    pub shape: Shape,
}

impl PadFormat {
    pub fn new(caps: &gst::Caps) -> Result<Self> {
        Ok(PadFormat { caps: caps.clone(), memory: Memory::of(caps), shape: Shape::from_caps(caps)? })
    }
}

/// A negotiated element's state, in the streaming thread's hands.
pub struct Negotiated<'a> {
    pub queue: &'a mut Queue,
    pub input: &'a PadFormat,
    pub output: &'a PadFormat,
    pub downstream: &'a DownstreamAllocation,
    /// With the size of its frames.
    pub(super) pool: &'a mut Option<([u32; 2], OutputPool)>,
}

impl Negotiated<'_> {
    /// An output buffer and its frame. `size` differs from the caps' only for a frame with a crop.
    pub fn acquire(&mut self, kind: Kind, size: [u32; 2]) -> Result<(gst::Buffer, Frame)> {
        self.pool.take_if(|(own, _)| *own != size);
        let (_, pool) = match &mut *self.pool {
            Some(pool) => pool,
            none => {
                let mut caps = self.output.caps.clone();
                caps.make_mut().set("width", size[0] as i32);
                caps.make_mut().set("height", size[1] as i32);
                none.insert((size, OutputPool::new(self.queue, self.downstream, kind, &caps)?))
            }
        };
        pool.acquire(self.queue)
    }

    /// Copies a whole frame, with its metas, into a buffer of `kind`.
    pub fn transfer(&mut self, buffer: &gst::Buffer, located: &Located, kind: Kind) -> Result<gst::Buffer> {
        let source = self.queue.reach(buffer, &located.layout, self.input.memory != Memory::System)?;
        let (mut output, target) = self.acquire(kind, located.size)?;
        self.queue.copy(&source, &target)?;
        metas::copy(buffer, output.make_mut())?;
        Ok(output)
    }
}
