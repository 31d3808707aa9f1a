// SPDX-License-Identifier: MPL-2.0
//! Points in a stream's work that other streams, or the CPU, can wait for.
//!
//! Recording an event costs a quarter of a launch, and most frames in a chain of kernels are never
//! waited for. So a fence is recorded only when someone asks about it, unless its stream has been
//! asked lately. A late record covers more work than it had to, never less.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::driver::{NOT_READY, Raw, call, fetch, sys};
use super::handle::Handle;
use super::pace::{Pace, Record};
use super::{Error, Result, Stream};

/// How many fences are recorded at once after one was wanted.
const INTEREST: u32 = 16;

pub struct Event {
    context: Arc<Handle>,
    raw: Raw<sys::CUevent_st>,
    timed: bool,
    recorded: Record,
    pace: Arc<Pace>,
}

impl Event {
    /// Marks what `stream` holds now.
    fn record(stream: &Stream, timed: bool) -> Result<Event> {
        let flags = if timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let spare = if timed { None } else { stream.context.spare_events.lock().pop() };
        let own = |raw| Event {
            context: stream.context.clone(),
            raw,
            timed,
            recorded: stream.pace.record(),
            pace: stream.pace.clone(),
        };
        let spare = spare.map(own);
        // SAFETY: the event and the stream are alive and of the current context.
        stream.context.with(|| unsafe {
            let event = match spare {
                Some(event) => event,
                None => own(Raw(fetch!(cuEventCreate(flags))?)),
            };
            call!(cuEventRecord(event.raw.0, stream.raw.0))?;
            Ok(event)
        })
    }

    pub fn timed(stream: &Stream) -> Result<Event> {
        Self::record(stream, true)
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.context.with(|| match unsafe { call!(cuEventQuery(self.raw.0)) } {
            Err(Error::Call { code: NOT_READY, .. }) => Ok(false),
            other => other.map(|()| true),
        })
    }

    /// The GPU's time between two timed events that are done.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        // SAFETY: both events are alive.
        let milliseconds = self.context.with(|| unsafe { fetch!(cuEventElapsedTime(start.raw.0, self.raw.0)) })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.timed {
            // SAFETY: the event is ours.
            self.context.release(|| unsafe { call!(cuEventDestroy_v2(self.raw.0)) });
        } else {
            // A wait that is already queued keeps to the record that it saw.
            self.context.spare_events.lock().push(Raw(self.raw.0));
        }
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    /// The point that covers all the work since the last record.
    open: Weak<Point>,
    interest: u32,
}

struct Point {
    stream_id: u64,
    /// `None` if the point was recorded from the start.
    stream: Option<Arc<Stream>>,
    event: OnceLock<Event>,
    waited: AtomicBool,
    done: AtomicBool,
    /// Whether this point has raised its stream's interest already.
    wanted: AtomicBool,
}

#[derive(Clone)]
pub struct Fence(Arc<Point>);

impl Point {
    fn new(stream_id: u64, stream: Option<Arc<Stream>>, event: OnceLock<Event>) -> Arc<Point> {
        Arc::new(Point { stream_id, stream, event, waited: false.into(), done: false.into(), wanted: false.into() })
    }

    fn event(&self) -> Result<&Event> {
        if let (None, Some(stream)) = (self.event.get(), &self.stream) {
            // Under the lock, no work can join this point between the record and its closing.
            let mut timeline = stream.timeline.lock();
            if self.event.get().is_none() {
                let _ = self.event.set(Event::record(stream, false)?);
                timeline.open = Weak::new();
            }
        }
        Ok(self.event.wait())
    }

    /// The event, for someone who needs the work's result.
    fn wanted_event(&self) -> Result<&Event> {
        if let (false, Some(stream)) = (self.wanted.swap(true, Ordering::Relaxed), &self.stream) {
            stream.timeline.lock().interest = INTEREST;
        }
        self.event()
    }
}

impl Stream {
    /// A fence for all the work queued so far. Call [`Fence::settle`] once it has been stored.
    pub fn fence(self: &Arc<Self>) -> Fence {
        let mut timeline = self.timeline.lock();
        let point = timeline.open.upgrade().unwrap_or_else(|| Point::new(self.id, Some(self.clone()), OnceLock::new()));
        timeline.open = Arc::downgrade(&point);
        Fence(point)
    }

    /// A fence that is recorded now, and so does not need the stream again.
    pub fn mark(&self) -> Result<Fence> {
        Ok(Fence(Point::new(self.id, None, Event::record(self, false)?.into())))
    }

    /// Holds later work on this stream back until `fence` has passed. The CPU does not wait.
    pub fn wait(&self, fence: &Fence) -> Result<()> {
        let point = &fence.0;
        if point.stream_id == self.id || fence.has_passed() {
            return Ok(());
        }
        // A frame that is read again and again should cost a wait only while it is unfinished.
        if point.waited.swap(true, Ordering::Relaxed) && fence.is_done()? {
            return Ok(());
        }
        let event = point.wanted_event()?;
        // SAFETY: the stream and the event are alive; the event may be of another context.
        self.context.with(|| unsafe { call!(cuStreamWaitEvent(self.raw.0, event.raw.0, 0)) })
    }
}

fn nap(time: Duration) -> bool {
    std::thread::sleep(time);
    true
}

impl Fence {
    /// Records the fence now if it is likely to be waited for, or if `always`.
    pub fn settle(&self, always: bool) -> Result<()> {
        let watched = self.0.stream.as_ref().is_some_and(|stream| {
            let interest = &mut stream.timeline.lock().interest;
            std::mem::replace(interest, interest.saturating_sub(1)) > 0
        });
        if always || watched { self.0.event().map(drop) } else { Ok(()) }
    }

    /// Whether it is known to have passed, without asking the driver.
    pub fn has_passed(&self) -> bool {
        self.0.done.load(Ordering::Acquire)
    }

    pub fn is_done(&self) -> Result<bool> {
        if !self.has_passed() && self.0.event()?.is_done()? {
            self.0.done.store(true, Ordering::Release);
        }
        Ok(self.has_passed())
    }

    /// Sleeps until it has passed, for someone who needs the result.
    pub fn sync(&self) -> Result<()> {
        self.sleep(Point::wanted_event, true, nap)
    }

    /// Sleeps until it has passed, at less cost and perhaps a little longer: for someone with work queued behind it.
    pub fn sync_patiently(&self) -> Result<()> {
        self.sleep(Point::wanted_event, false, nap)
    }

    /// As [`Fence::sync_patiently`], for the stream's owner, whose wait does not mean that each frame will be waited for.
    /// `nap` does the sleeping, and ends the wait early by returning false.
    pub fn sync_with(&self, nap: impl Fn(Duration) -> bool) -> Result<()> {
        self.sleep(Point::event, false, nap)
    }

    fn sleep(&self, event: fn(&Point) -> Result<&Event>, urgent: bool, nap: impl Fn(Duration) -> bool) -> Result<()> {
        if !self.has_passed() {
            let event = event(&self.0)?;
            if event.pace.wait(event.recorded, urgent, || event.is_done(), nap)? {
                self.0.done.store(true, Ordering::Release);
            }
        }
        Ok(())
    }

    pub fn is_pending_on(&self, stream: &Stream) -> bool {
        self.0.stream_id == stream.id && !self.has_passed()
    }

    /// Whether this fence, being the later, makes `earlier` redundant.
    pub fn covers(&self, earlier: &Fence) -> bool {
        self.0.stream_id == earlier.0.stream_id || earlier.has_passed()
    }
}
