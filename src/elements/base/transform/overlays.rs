// SPDX-License-Identifier: MPL-2.0
//! Drawing on the frames that go through a transform.

use super::Negotiated;
use crate::memory::{Frame, Result};
use crate::negotiation::metas;
use crate::video::job::Layer;
use crate::video::job::geometry::Placement;
use crate::video::media::Picture;

impl Negotiated<'_> {
    /// An input whose frame may be written, and that frame. It is a copy if anyone else could see the change.
    pub fn writable(&mut self, buffer: gst::Buffer) -> Result<(gst::Buffer, Frame)> {
        let whole = self.part(&buffer, true)?;
        if let Some(frame) = Frame::writable(&buffer, &whole.layout, &self.queue.gpu)? {
            return Ok((buffer, frame));
        }
        let source = self.queue.reach(&buffer, &whole.layout, true)?;
        let (mut copy, target) = self.acquire_for_input(whole.size)?;
        self.queue.copy(&source, &target)?;
        metas::copy(&buffer, copy.make_mut())?;
        Ok((copy, target))
    }

    /// The layers of `buffer`'s overlays, and their frames.
    fn overlays_of(
        &mut self,
        buffer: &gst::BufferRef,
        placement: &Placement,
        target: &Picture,
    ) -> Result<(Vec<Layer>, Vec<Frame>)> {
        let mut frames = Vec::new();
        self.overlays.prepare(self.queue, target)?;
        Ok((self.overlays.layers(self.queue, buffer, placement, target, &mut frames)?, frames))
    }

    /// An input with its overlays drawn, if its caps leave that to this element.
    pub fn with_overlays(&mut self, mut buffer: gst::Buffer) -> Result<gst::Buffer> {
        if !self.input.overlays {
            return Ok(buffer);
        }
        let size = self.input.shape.locate(&buffer)?.size;
        let picture = Picture { size, ..Picture::from_caps(&self.input.caps, &self.input.shape.info)? };
        let (layers, frames) = self.overlays_of(&buffer, &Placement::unchanged(size), &picture)?;
        if !layers.is_empty() {
            let target;
            (buffer, target) = self.writable(buffer)?;
            self.queue.draw_over(layers, &frames, &picture, &target)?;
        }
        metas::remove_overlays(&mut buffer);
        Ok(buffer)
    }

    /// Draws the overlays of `input` on an output that was made of it, if its caps leave that to this element.
    pub fn draw_overlays(
        &mut self,
        input: &gst::BufferRef,
        placement: &Placement,
        (output, picture, target): (&mut gst::Buffer, &Picture, &Frame),
    ) -> Result<()> {
        if self.input.overlays {
            let (layers, frames) = self.overlays_of(input, placement, picture)?;
            self.queue.draw_over(layers, &frames, picture, target)?;
            metas::remove_overlays(output);
        }
        Ok(())
    }
}
