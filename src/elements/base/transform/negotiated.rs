// SPDX-License-Identifier: MPL-2.0
//! What a transform works with once it has caps.

use crate::memory::{Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::caps::{self, Memory};
use crate::negotiation::metas;
use crate::runtime::{OutputPool, Overlays, Queue};
use crate::video::job::geometry::Placement;
use crate::video::media::Rect;
use crate::video::media::layout::{Layout, Shape};

/// The negotiated caps of one pad.
pub struct PadFormat {
    pub caps: gst::Caps,
    pub memory: Memory,
    pub shape: Shape,
    /// Its buffers' overlays are still to be drawn.
    pub overlays: bool,
}

impl PadFormat {
    pub fn new(caps: &gst::Caps) -> Result<Self> {
        let (memory, overlays) = (Memory::of(caps), caps::has_overlays(caps));
        Ok(PadFormat { caps: caps.clone(), memory, shape: Shape::from_caps(caps)?, overlays })
    }
}

/// What a copy takes of an input frame.
pub struct Part {
    pub layout: Layout,
    pub size: [u32; 2],
    /// Where it lies in the frame, unless it is all of it.
    pub window: Option<Rect>,
}

/// One for each kind of memory and one for copies of the input, each with the size of its frames.
pub(super) type Pools = [Option<([u32; 2], OutputPool)>; 3];

/// A negotiated element's state, in the streaming thread's hands.
pub struct Negotiated<'a> {
    pub queue: &'a mut Queue,
    pub input: &'a PadFormat,
    pub output: &'a PadFormat,
    pub downstream: &'a DownstreamAllocation,
    pub overlays: &'a mut Overlays,
    pub(super) pools: &'a mut Pools,
}

impl Negotiated<'_> {
    /// An output buffer and its frame. `size` differs from the caps' only for a frame with a crop.
    pub fn acquire(&mut self, kind: Kind, size: [u32; 2]) -> Result<(gst::Buffer, Frame)> {
        self.acquire_from(kind as usize, kind, size, (self.output, self.downstream))
    }

    /// A device buffer for a copy of the input. It can be an output too, if that has the same format and size.
    pub(super) fn acquire_for_input(&mut self, size: [u32; 2]) -> Result<(gst::Buffer, Frame)> {
        if (self.input.shape.info.format(), size) == (self.output.shape.info.format(), self.output.shape.size()) {
            return self.acquire(Kind::Device, size);
        }
        self.acquire_from(2, Kind::Device, size, (self.input, &DownstreamAllocation::default()))
    }

    fn acquire_from(
        &mut self,
        index: usize,
        kind: Kind,
        size: [u32; 2],
        (format, downstream): (&PadFormat, &DownstreamAllocation),
    ) -> Result<(gst::Buffer, Frame)> {
        let pool = &mut self.pools[index];
        pool.take_if(|(own, _)| *own != size);
        let (_, pool) = match pool {
            Some(pool) => pool,
            none => {
                let mut caps = format.caps.clone();
                caps.make_mut().set("width", size[0] as i32);
                caps.make_mut().set("height", size[1] as i32);
                none.insert((size, OutputPool::new(self.queue, downstream, kind, &caps)?))
            }
        };
        pool.acquire(self.queue)
    }

    /// The frame in `buffer` as a copy should take it: whole if its crop can go on, and else only the crop.
    pub fn part(&self, buffer: &gst::BufferRef, crop_goes_on: bool) -> Result<Part> {
        let located = self.input.shape.locate(buffer)?;
        Ok(match (!crop_goes_on).then(|| self.input.shape.window(&located)).transpose()?.flatten() {
            Some((window, layout)) => Part { layout, size: window.size, window: Some(window) },
            None => Part { layout: located.layout, size: located.size, window: None },
        })
    }

    /// Gives `output`, a copy of `part`, the metas and the times of `buffer`.
    pub fn copy_metas(&self, buffer: &gst::BufferRef, part: &Part, output: &mut gst::BufferRef) -> Result<()> {
        let Some(crop) = part.window else { return Ok(metas::copy(buffer, output)?) };
        let placement = Placement { crop, picture: Rect::whole(crop.size).into(), orientation: Default::default() };
        Ok(metas::follow(buffer, output, &placement, [&self.input.shape.info, &self.output.shape.info])?)
    }

    /// Copies a frame, with its metas, into a buffer of `kind`.
    pub fn transfer(&mut self, buffer: &gst::Buffer, part: &Part, kind: Kind) -> Result<gst::Buffer> {
        let source = self.queue.reach(buffer, &part.layout, matches!(self.input.memory, Memory::Cuda | Memory::Gl))?;
        let (mut output, target) = self.acquire(kind, part.size)?;
        self.queue.copy(&source, &target)?;
        self.copy_metas(buffer, part, output.make_mut())?;
        Ok(output)
    }
}
