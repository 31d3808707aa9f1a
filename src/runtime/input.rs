// SPDX-License-Identifier: MPL-2.0
//! Brings input frames within a queue's reach.

use std::sync::Arc;

use super::{Counter, Queue};
use crate::memory::{Frame, Residence, Result, Surface};
use crate::video::media::layout::Layout;

impl Queue {
    /// An input frame, somewhere that [`Queue::copy`] can take it from. `on_device` is what its caps claim.
    pub fn reach(&mut self, buffer: &gst::Buffer, layout: &Layout, on_device: bool) -> Result<Frame> {
        let frame = Frame::in_place(buffer, layout, &self.gpu)?;
        let detour = match frame.as_ref().map(Frame::residence) {
            Some(Residence::Device(context)) if context.is(&self.gpu.context) => None,
            Some(Residence::Device(context)) if self.gpu.context.reaches(context)? => {
                self.stats.slower(Counter::PeerCopies, "the frame belongs to another CUDA context");
                None
            }
            Some(Residence::Device(_)) => Some("the frame is on another GPU, and there is no peer access"),
            _ => on_device.then_some("the caps promise GPU memory, but CUDA cannot read the frame in place"),
        };
        detour.inspect(|reason| self.stats.slower(Counter::ThroughHost, reason));
        if let Some(frame) = frame.filter(|frame| detour.is_none() || matches!(frame.residence(), Residence::Pinned)) {
            return Ok(frame.holding(buffer));
        }
        if detour.is_none() {
            if let Some(frame) = self.registrar.frame(&self.gpu.context, buffer, layout)? {
                self.stats.add(Counter::Registered, 1);
                return Ok(frame);
            }
            self.stats.slower(
                Counter::Staged,
                "the frame is in pageable memory that is not registered, and not from the pinned pool",
            );
        }
        Frame::mapped(buffer, layout)
    }

    /// An input frame in this context's device memory, where it stays for as long as the result is kept.
    pub fn on_device(&mut self, buffer: &gst::Buffer, layout: &Layout) -> Result<Frame> {
        let source = self.reach(buffer, layout, true)?;
        if matches!(source.residence(), Residence::Device(context) if context.is(&self.gpu.context)) {
            return Ok(source);
        }
        self.duplicate(&source, layout)
    }

    /// A copy of a frame that has `layout`'s planes, with aligned rows. It stays for as long as the result is kept.
    pub fn duplicate(&mut self, source: &Frame, layout: &Layout) -> Result<Frame> {
        let (layout, size) = layout.for_device();
        let target = Frame::in_surface(&self.staging_surface(size)?, &layout);
        self.copy(source, &target)?;
        Ok(target)
    }

    /// The smallest that fits, of those that no frame holds. There are never more than were once in use together.
    pub(super) fn staging_surface(&mut self, size: usize) -> Result<Arc<Surface>> {
        let free = || self.staging_surfaces.iter().enumerate().filter(|(_, surface)| Arc::strong_count(surface) == 1);
        let fitting = free().filter(|(_, surface)| surface.size >= size).min_by_key(|(_, surface)| surface.size);
        if let Some((_, surface)) = fitting {
            return Ok(surface.clone());
        }
        if let Some((outgrown, _)) = free().max_by_key(|(_, surface)| surface.size) {
            self.staging_surfaces.swap_remove(outgrown);
        }
        let surface = Surface::device(&self.gpu.context, size)?;
        self.staging_surfaces.push(surface.clone());
        Ok(surface)
    }
}
