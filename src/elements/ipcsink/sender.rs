// SPDX-License-Identifier: MPL-2.0
//! Turns each input into a finished frame that other processes can open.

use std::sync::Arc;

use gst::glib::translate::from_glib_none;
use gst::prelude::*;

use crate::interop::ipc::{Export, Mode, Server, SharedFrame, metas, wire};
use crate::memory::{ActivePool, Error, Frame, Gpu, Kind, Observer, Pool, Result};
use crate::negotiation::caps::Memory;
use crate::runtime::{Counter, OutputPool, Queue};
use crate::video::media::layout::{Layout, Shape};
use crate::video::refuse;

pub fn pool(mode: Mode, gpu: &Arc<Gpu>, observer: &Arc<dyn Observer>) -> Pool {
    match mode {
        Mode::Legacy => Pool::new(Kind::Device, gpu, observer),
        Mode::Mmap => Pool::exportable(gpu, observer),
    }
}

/// Whether receivers could starve upstream by holding this buffer.
fn is_scarce(buffer: &gst::BufferRef) -> bool {
    // SAFETY: a buffer keeps its pool alive.
    let pool: Option<gst::BufferPool> = unsafe { from_glib_none((*buffer.as_ptr()).pool) };
    pool.and_then(|pool| pool.config().params()).is_some_and(|(.., max)| max != 0)
}

struct Input {
    shape: Shape,
    on_device: bool,
    /// As the receivers get them.
    caps: gst::Caps,
    text: Arc<str>,
    /// For the frames that cannot be shared where they are. Made for the first such.
    copies: Option<OutputPool>,
}

pub struct Sender {
    // First, so that the receivers finish while their frames' pool is there.
    server: Server,
    input: Option<Input>,
    queue: Queue,
    mode: Mode,
}

impl Sender {
    pub fn new(server: Server, queue: Queue, mode: Mode) -> Self {
        Sender { server, input: None, queue, mode }
    }

    pub fn set_caps(&mut self, caps: &gst::Caps) -> Result<()> {
        let portable = wire::portable_caps(caps);
        self.input = Some(Input {
            shape: Shape::from_caps(caps)?,
            on_device: Memory::of(caps) == Memory::Cuda,
            text: portable.to_string().into(),
            caps: portable,
            copies: None,
        });
        Ok(())
    }

    /// `time` is on the monotonic clock.
    pub fn send(&mut self, buffer: &gst::Buffer, time: u64) -> Result<()> {
        let (queue, input) = (&mut self.queue, self.input.as_mut().ok_or(gst::FlowError::NotNegotiated)?);
        let located = input.shape.locate(buffer)?;
        if let Some(crop) = located.crop.filter(|_| located.size != input.shape.size()) {
            refuse!("the frame is cropped to {crop}, which cannot cross: put cudaconvert before the sink");
        }
        let in_place = Frame::in_place(buffer, &located.layout, &queue.gpu)?.filter(|frame| {
            frame.surfaces().iter().all(|surface| surface.context.is(&queue.gpu.context)) && !is_scarce(buffer)
        });
        let shared = in_place.map(|frame| Export::new(buffer, &frame, self.mode).map(|export| export.zip(Some(frame))));
        let (export, frame) = match shared.transpose()?.flatten() {
            Some(shared) => shared,
            None => input.copy(queue, buffer, &located.layout, self.mode)?,
        };
        // The protocol has no fence: a frame is complete when it is offered.
        queue.finish(&frame)?;
        let missed = self.server.publish(SharedFrame {
            export,
            caps: input.text.clone(),
            time,
            metas: metas::serialize(buffer)?,
        });
        queue.stats.add(Counter::Dropped, missed);
        queue.stats.add(Counter::Frames, 1);
        Ok(())
    }
}

impl Input {
    fn copy(
        &mut self,
        queue: &mut Queue,
        buffer: &gst::Buffer,
        layout: &Layout,
        mode: Mode,
    ) -> Result<(Export, Frame)> {
        if self.on_device {
            queue.stats.slower(Counter::ExportCopies, "upstream did not take the sink's pool");
        }
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => {
                let pool = pool(mode, &queue.gpu, &queue.observer());
                pool.configure(&self.caps, 0, 0, 0)?;
                none.insert(OutputPool::of(ActivePool::new(pool)?, &self.caps)?)
            }
        };
        let source = queue.reach(buffer, layout, self.on_device)?;
        let (copy, target) = copies.acquire(queue)?;
        queue.copy(&source, &target)?;
        let export = Export::new(&copy, &target, mode)?;
        Ok((export.ok_or_else(|| Error::Failed(format!("a frame of {} bytes cannot be shared", copy.size())))?, target))
    }
}
