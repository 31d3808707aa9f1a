// SPDX-License-Identifier: MPL-2.0
//! Turns each input into a finished frame that other processes can open.

use std::sync::Arc;

use gst_video::VideoOverlayCompositionMeta;

use crate::interop::ipc::{self, Export, Mode, Server, SharedFrame, wire};
use crate::memory::{ActivePool, Error, Frame, Gpu, Kind, Observer, Pool, Result, is_from_bounded_pool};
use crate::negotiation::caps::Memory;
use crate::negotiation::metas;
use crate::runtime::{Counter, OutputPool, Overlays, Queue};
use crate::video::job::geometry::Placement;
use crate::video::media::layout::{Located, Shape};
use crate::video::media::{Picture, Rect};
use crate::video::refuse;

pub fn pool(mode: Mode, gpu: &Arc<Gpu>, observer: &Arc<dyn Observer>) -> Pool {
    match mode {
        Mode::Legacy => Pool::new(Kind::Device, gpu, observer),
        Mode::Mmap => Pool::exportable(gpu, observer),
    }
}

struct Input {
    shape: Shape,
    on_device: bool,
    /// As the receivers get them.
    caps: gst::Caps,
    text: Arc<str>,
    /// For the frames that cannot be shared where they are. Made for the first such.
    copies: Option<OutputPool>,
    overlays: Overlays,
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
            overlays: Overlays::default(),
        });
        Ok(())
    }

    /// `time` is on the monotonic clock.
    pub fn send(&mut self, buffer: &gst::Buffer, time: u64) -> Result<()> {
        let (queue, input) = (&mut self.queue, self.input.as_mut().ok_or(gst::FlowError::NotNegotiated)?);
        let located = input.shape.locate(buffer)?;
        // The protocol has neither overlays nor frames that are larger than their caps, and receivers that held the
        // buffers of a bounded pool could starve upstream.
        let is_finished = located.size == input.shape.size() && buffer.meta::<VideoOverlayCompositionMeta>().is_none();
        let in_place = Frame::in_place(buffer, &located.layout, &queue.gpu)?.filter(|frame| {
            let is_here = frame.surfaces().iter().all(|surface| surface.context.is(&queue.gpu.context));
            is_finished && is_here && !is_from_bounded_pool(buffer)
        });
        let shared = in_place.map(|frame| Export::new(buffer, &frame, self.mode).map(|export| export.zip(Some(frame))));
        let (export, frame) = match shared.transpose()?.flatten() {
            Some(shared) => shared,
            None => {
                if input.on_device {
                    let reason =
                        if is_finished { "upstream did not take the sink's pool" } else { "it has a crop or text" };
                    queue.stats.slower(Counter::ExportCopies, reason);
                }
                input.copy(queue, buffer, &located, self.mode)?
            }
        };
        let metas = ipc::metas::serialize(export.buffer())?;
        // The protocol has no fence: a frame is complete when it is offered.
        queue.finish(&frame)?;
        let missed = self.server.publish(SharedFrame { export, caps: input.text.clone(), time, metas });
        queue.stats.add(Counter::Dropped, missed);
        queue.stats.add(Counter::Frames, 1);
        Ok(())
    }
}

impl Input {
    /// A frame of the caps' size, with the overlays drawn and the metas in their places.
    fn copy(
        &mut self,
        queue: &mut Queue,
        buffer: &gst::Buffer,
        located: &Located,
        mode: Mode,
    ) -> Result<(Export, Frame)> {
        let (size, info) = (self.shape.size(), &self.shape.info);
        let (window, layout) = match self.shape.window(located)? {
            Some(window) => window,
            None if located.size == size => (Rect::whole(size), located.layout.clone()),
            None => refuse!("the frame is {}, and its caps are for {}", Rect::whole(located.size), Rect::whole(size)),
        };
        let placement = Placement { crop: window, ..Placement::unchanged(size) };
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => {
                let pool = pool(mode, &queue.gpu, &queue.observer());
                pool.configure(&self.caps, 0, 0, 0)?;
                none.insert(OutputPool::of(ActivePool::new(pool)?, &self.caps)?)
            }
        };
        let source = queue.reach(buffer, &layout, self.on_device)?;
        let (mut copy, target) = copies.acquire(queue)?;
        queue.copy(&source, &target)?;
        match located.size == size {
            true => metas::copy(buffer, copy.make_mut())?,
            false => metas::follow(buffer, copy.make_mut(), &placement, [info, info])?,
        }
        if buffer.meta::<VideoOverlayCompositionMeta>().is_some() {
            let (picture, mut frames) = (Picture::from_caps(&self.caps, info)?, Vec::new());
            let layers = self.overlays.layers(queue, buffer, &placement, &picture, &mut frames)?;
            queue.draw_over(layers, &frames, &picture, &target)?;
            metas::remove_overlays(&mut copy);
        }
        let export = Export::new(&copy, &target, mode)?;
        Ok((export.ok_or_else(|| Error::Failed(format!("a frame of {} bytes cannot be shared", copy.size())))?, target))
    }
}
