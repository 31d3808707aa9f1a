// SPDX-License-Identifier: MPL-2.0
//! A running element's stream. All its work goes through here, to be fenced, bounded and timed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::flush::FlushSignal;
use super::in_flight::InFlight;
use super::stats::{Counter, Stats};
use crate::cuda::{Event, Stream};
use crate::kernels::Engine;
use crate::memory::{self, Frame, Gpu, Observer, Registrar, Residence, Result, Stager, Surface};

/// Any number of frames, such as `[]`, `[&frame]` or `&frames`.
pub trait Frames<'a>: IntoIterator<Item = &'a Frame, IntoIter: Clone> {}

impl<'a, T: IntoIterator<Item = &'a Frame, IntoIter: Clone>> Frames<'a> for T {}

/// Belongs to the streaming thread.
pub struct Queue {
    // First, so that foreign buffers are released before the rest goes.
    in_flight: InFlight,
    pub gpu: Arc<Gpu>,
    pub stream: Arc<Stream>,
    pub stats: Arc<Stats>,
    pub flush: Arc<FlushSignal>,
    pub stager: Stager,
    pub registrar: Registrar,
    profiling: Arc<AtomicBool>,
    /// These take the inputs that a kernel cannot read where they are, and bitmaps.
    pub(super) staging_surfaces: Vec<Arc<Surface>>,
    /// Made by the first job.
    pub(super) engine: Option<Box<Engine>>,
}

impl Queue {
    pub(super) fn new(
        gpu: Arc<Gpu>,
        priority: i32,
        flush: &Arc<FlushSignal>,
        stats: &Arc<Stats>,
        profiling: &Arc<AtomicBool>,
    ) -> Result<Self> {
        Ok(Queue {
            in_flight: InFlight::new(flush),
            stream: Stream::new(&gpu.context, priority)?,
            gpu,
            stats: stats.clone(),
            flush: flush.clone(),
            stager: Stager::default(),
            registrar: Registrar::default(),
            profiling: profiling.clone(),
            staging_surfaces: Vec::new(),
            engine: None,
        })
    }

    pub fn observer(&self) -> Arc<dyn Observer> {
        self.stats.clone()
    }

    /// Queues `work` after the last write of `reads`, and after every use of `writes`. A frame may be
    /// among both. However many there are, it is one item in flight, and sleeps if too many are.
    ///
    /// The frames may be dropped at once: the buffers of those that are foreign are held until it is done.
    pub fn submit<'a, T>(
        &mut self,
        reads: impl Frames<'a>,
        writes: impl Frames<'a>,
        work: impl FnOnce(&Stream) -> Result<T>,
    ) -> Result<T> {
        self.in_flight.make_room()?;
        self.enqueue(reads, writes, 0, work)
    }

    /// `work` sends `copied` bytes over the bus.
    fn enqueue<'a, T>(
        &mut self,
        reads: impl Frames<'a>,
        writes: impl Frames<'a>,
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
        let (reads, writes) = (reads.into_iter(), writes.into_iter());
        let foreign = reads.clone().chain(writes.clone()).filter_map(Frame::held_buffer).cloned().collect();
        let result = self.gpu.context.enter(|| {
            let result =
                memory::submit(stream, reads.flat_map(Frame::surfaces), writes.flat_map(Frame::surfaces), timed);
            let noted = match &result {
                Ok((_, fence)) => self.in_flight.add(fence, copied, foreign),
                Err(_) => self.in_flight.add(&stream.fence(), copied, foreign),
            };
            result.and_then(|(result, _)| noted.map(|()| result))
        })?;
        events.into_iter().try_for_each(|events| self.stats.time(events))?;
        Ok(result)
    }

    /// Queues a copy between frames of one format and size, from [`Queue::reach`] or of our own.
    pub fn copy(&mut self, source: &Frame, target: &Frame) -> Result<()> {
        self.in_flight.make_room()?;
        self.stats.add(Counter::Bytes, source.bytes() as u64);
        if !matches!(source.residence(), Residence::Pageable) {
            return self.copy_directly(source, target);
        }
        let (mut stager, context) = (std::mem::take(&mut self.stager), self.gpu.context.clone());
        let result = stager
            .stage(&context, source, |slice, index, count| self.copy_directly(slice, &target.slice(index, count)));
        self.stager = stager;
        result
    }

    fn copy_directly(&mut self, source: &Frame, target: &Frame) -> Result<()> {
        // SAFETY: neither frame is pageable, and the work is submitted on their surfaces.
        self.enqueue([source], [target], source.bytes(), |stream| Ok(unsafe { source.copy_to(target, stream) }?))
    }

    /// Queues a copy that `work` makes between one of our frames and a foreign one, which is `None`.
    #[cfg(feature = "gl")]
    pub fn copy_with(
        &mut self,
        source: Option<&Frame>,
        target: Option<&Frame>,
        work: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        let bytes = source.or(target).map_or(0, Frame::bytes);
        self.in_flight.make_room()?;
        self.stats.add(Counter::Bytes, bytes as u64);
        self.enqueue(source, target, bytes, work)
    }

    /// Sleeps until `frame` is complete, or until a flush.
    pub fn finish(&mut self, frame: &Frame) -> Result<()> {
        for surface in frame.surfaces() {
            surface.acquire(&self.stream, false)?;
            if !surface.is_idle()? {
                self.drain()?;
            }
        }
        Ok(())
    }

    /// Sleeps until all queued work is done, so that a failure in it is not missed, or until a flush.
    pub fn drain(&mut self) -> Result<()> {
        self.in_flight.wait(&self.stream.fence())
    }
}
