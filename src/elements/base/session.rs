// SPDX-License-Identifier: MPL-2.0
//! A running element's stream: brings frames within its reach, and queues work on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Counter, Stats};
use crate::cuda::{Event, Fence, Stream};
use crate::memory::{self, Backlog, Error, Frame, Gate, Gpu, Observer, Residence, Result, Stager, Surface};
use crate::video::layout::Layout;

/// Belongs to the streaming thread.
pub struct Session {
    // First, so that lent buffers are released before the rest goes.
    backlog: Backlog,
    pub gpu: Arc<Gpu>,
    pub stream: Arc<Stream>,
    pub stats: Arc<Stats>,
    pub gate: Arc<Gate>,
    pub stager: Stager,
    profiling: Arc<AtomicBool>,
    /// Takes the inputs that a kernel cannot read where they are.
    landing: Option<Arc<Surface>>,
}

impl Session {
    pub(super) fn new(
        gpu: Arc<Gpu>,
        priority: i32,
        gate: &Arc<Gate>,
        stats: &Arc<Stats>,
        profiling: &Arc<AtomicBool>,
    ) -> Result<Self> {
        Ok(Session {
            backlog: Backlog::new(gate),
            stream: Stream::new(&gpu.context, priority)?,
            gpu,
            stats: stats.clone(),
            gate: gate.clone(),
            stager: Stager::default(),
            profiling: profiling.clone(),
            landing: None,
        })
    }

    pub fn observer(&self) -> Arc<dyn Observer> {
        self.stats.clone()
    }

    /// The frame in a buffer from one of our pools.
    pub fn own(&self, buffer: &gst::BufferRef, layout: &Layout) -> Result<Frame> {
        Frame::in_place(buffer, layout, &self.gpu)?
            .ok_or_else(|| Error::Failed("the pool gave a buffer that is not its own".into()))
    }

    /// An input frame, somewhere that [`Session::copy`] can take it from. `on_device` is what its caps claim.
    pub fn reach(&mut self, buffer: &gst::BufferRef, layout: &Layout, on_device: bool) -> Result<Frame> {
        self.backlog.make_room()?;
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
            return Ok(frame);
        }
        if detour.is_none() {
            self.stats
                .slower(Counter::Staged, "the frame is in pageable memory, as upstream did not take the pinned pool");
        }
        Frame::mapped(buffer, layout)
    }

    /// Queues `work`, which reads `source` and writes `target`. `input` is held if its memory is lent.
    pub fn submit<T>(
        &mut self,
        input: &gst::Buffer,
        [source, target]: [&Frame; 2],
        copied: usize,
        work: impl FnOnce(&Stream) -> Result<T>,
    ) -> Result<T> {
        let (stream, mut events) = (&self.stream, None);
        let timed = || {
            if !self.profiling.load(Ordering::Relaxed) {
                return work(stream);
            }
            let (start, result) = (Event::timed(stream)?, work(stream)?);
            events = Some([start, Event::timed(stream)?]);
            Ok(result)
        };
        let result = memory::submit(stream, source.surfaces(), target.surfaces(), timed);
        let fence = result.as_ref().map_or_else(|_| stream.fence(), |(_, fence)| fence.clone());
        let noted = self.backlog.add(&fence, copied, source.is_lent().then_some(input));
        let (result, _) = result?;
        noted?;
        events.into_iter().try_for_each(|events| self.stats.time(events))?;
        Ok(result)
    }

    /// Queues a copy between frames of one format and size, from [`Session::reach`] or of our own.
    pub fn copy(&mut self, input: &gst::Buffer, source: &Frame, target: &Frame) -> Result<()> {
        self.stats.add(Counter::Bytes, source.bytes() as u64);
        if !matches!(source.residence(), Residence::Pageable) {
            return self.copy_in_place(input, source, target);
        }
        let (mut stager, context) = (std::mem::take(&mut self.stager), self.gpu.context.clone());
        let result = stager.stage(&context, source, |slice, index, count| {
            self.copy_in_place(input, slice, &target.slice(index, count))
        });
        self.stager = stager;
        result
    }

    fn copy_in_place(&mut self, input: &gst::Buffer, source: &Frame, target: &Frame) -> Result<()> {
        // SAFETY: neither frame is pageable, and the work is submitted on their surfaces.
        self.submit(input, [source, target], source.bytes(), |stream| Ok(unsafe { source.copy_to(target, stream) }?))
    }

    /// Queues a copy that `work` makes between one of our frames and a foreign one, which is given as empty.
    #[cfg(feature = "gl")]
    pub fn copy_with(
        &mut self,
        input: &gst::Buffer,
        frames: [&Frame; 2],
        work: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        let bytes = frames[0].bytes() + frames[1].bytes();
        self.backlog.make_room()?;
        self.stats.add(Counter::Bytes, bytes as u64);
        self.submit(input, frames, bytes, work)
    }

    /// An input frame, in this context's device memory.
    pub fn on_device(&mut self, input: &gst::Buffer, layout: &Layout) -> Result<Frame> {
        let source = self.reach(input, layout, true)?;
        if matches!(source.residence(), Residence::Device(context) if context.is(&self.gpu.context)) {
            return Ok(source);
        }
        let (layout, size) = layout.for_device();
        let landing = match self.landing.take().filter(|surface| surface.size >= size) {
            Some(surface) => surface,
            None => Surface::device(&self.gpu.context, size)?,
        };
        let target = Frame::in_surface(self.landing.insert(landing), &layout);
        self.copy(input, &source, &target)?;
        Ok(target)
    }

    /// Sleeps until `fence` has passed, or until a flush.
    pub fn wait(&mut self, fence: &Fence) -> Result<()> {
        self.backlog.wait(fence)
    }

    /// Sleeps until all queued work is done, so that a failure in it is not missed.
    pub fn drain(&mut self) -> Result<()> {
        self.wait(&self.stream.fence())
    }
}
