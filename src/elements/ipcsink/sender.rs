// SPDX-License-Identifier: MPL-2.0
//! Turns each input into a finished frame that other processes can open.

use std::sync::Arc;

use gst::glib::translate::from_glib_none;
use gst::prelude::*;

use crate::elements::base::{Counter, Session};
use crate::interop::ipc::{Export, Mode, Parcel, Server, metas, wire};
use crate::memory::{Error, Frame, Gpu, Kind, Observer, Pool, Result};
use crate::negotiation::caps::Memory;
use crate::video::layout::{Layout, Shape};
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
    /// For the frames that cannot be shared where they are. Active from the first such on.
    copies: Pool,
}

impl Drop for Input {
    fn drop(&mut self) {
        let _ = self.copies.set_active(false);
    }
}

pub struct Sender {
    // First, so that the receivers finish while their frames' pool is there.
    server: Server,
    input: Option<Input>,
    session: Session,
    mode: Mode,
}

impl Sender {
    pub fn new(server: Server, session: Session, mode: Mode) -> Self {
        Sender { server, input: None, session, mode }
    }

    pub fn set_caps(&mut self, caps: &gst::Caps) -> Result<()> {
        let portable = wire::portable_caps(caps);
        self.input = Some(Input {
            shape: Shape::from_caps(caps)?,
            on_device: Memory::of(caps) == Memory::Cuda,
            text: portable.to_string().into(),
            caps: portable,
            copies: pool(self.mode, &self.session.gpu, &self.session.observer()),
        });
        Ok(())
    }

    /// `time` is on the monotonic clock.
    pub fn send(&mut self, buffer: &gst::Buffer, time: u64) -> Result<()> {
        let (session, input) = (&mut self.session, self.input.as_ref().ok_or(gst::FlowError::NotNegotiated)?);
        let located = input.shape.locate(buffer)?;
        if let Some(crop) = located.crop.filter(|_| located.size != input.shape.size()) {
            refuse!("the frame is cropped to {crop}, which cannot cross: put cudaconvert before the sink");
        }
        let in_place = Frame::in_place(buffer, &located.layout, &session.gpu)?.filter(|frame| {
            frame.surfaces().iter().all(|surface| surface.context.is(&session.gpu.context)) && !is_scarce(buffer)
        });
        let shared = in_place.map(|frame| Export::new(buffer, &frame, self.mode).map(|export| export.zip(Some(frame))));
        let (export, frame) = match shared.transpose()?.flatten() {
            Some(shared) => shared,
            None => input.copy(session, buffer, &located.layout, self.mode)?,
        };
        // The protocol has no fence: a frame is complete when it is offered.
        for surface in frame.surfaces() {
            surface.acquire(&session.stream, false)?;
            if !surface.is_idle()? {
                session.drain()?;
            }
        }
        let missed =
            self.server.publish(Parcel { export, caps: input.text.clone(), time, metas: metas::serialize(buffer)? });
        session.stats.add(Counter::Dropped, missed);
        session.stats.add(Counter::Frames, 1);
        Ok(())
    }
}

impl Input {
    fn copy(
        &self,
        session: &mut Session,
        buffer: &gst::Buffer,
        layout: &Layout,
        mode: Mode,
    ) -> Result<(Export, Frame)> {
        if self.on_device {
            session.stats.slower(Counter::ExportCopies, "upstream did not take the sink's pool");
        }
        if !self.copies.is_active() {
            self.copies.configure(&self.caps, 0, 0, 0)?;
            self.copies.set_active(true)?;
        }
        let source = session.reach(buffer, layout, self.on_device)?;
        let copy = session.gate.acquire(self.copies.upcast_ref())?;
        let target = session.own(&copy, &self.shape.locate(&copy)?.layout)?;
        session.copy(buffer, &source, &target)?;
        let export = Export::new(&copy, &target, mode)?;
        Ok((export.ok_or_else(|| Error::Failed(format!("a frame of {} bytes cannot be shared", copy.size())))?, target))
    }
}
