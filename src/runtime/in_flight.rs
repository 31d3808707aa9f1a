// SPDX-License-Identifier: MPL-2.0
//! Bounds an element's work in flight, and holds foreign buffers until the GPU is done with them.
//!
//! The streaming thread sleeps where a flush can wake it. A helper thread holds the foreign buffers, so that each goes
//! back at once and not with the next frame. An element that gets none never starts that thread.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use super::flush::FlushSignal;
use crate::cuda::{self, Fence};
use crate::memory::{Error, Result};

/// Work is tracked in batches. This many cover a wake-up, so the GPU never runs dry.
const BATCHES: usize = 3;
const BATCH_FRAMES: usize = 32;
/// A copy counts as this many frames, since it may hold a staging buffer.
const COPY_WEIGHT: usize = 2;
const BATCH_BYTES: usize = 4 << 20;

/// Buffers that the work before a fence uses. However it is dropped, they go only once that work is over.
struct Held {
    fence: Fence,
    buffers: Vec<gst::Buffer>,
}

impl Held {
    /// Gives the failure of the wait, if there was one.
    fn release(&mut self) -> Option<cuda::Error> {
        let failure = self.fence.sync_patiently().err();
        if failure.is_some() {
            // A failure that comes again is sticky, and then the work will never run.
            let _ = self.fence.sync_patiently();
        }
        self.buffers.clear();
        failure
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.buffers.is_empty() {
            self.release();
        }
    }
}

/// Belongs to the streaming thread. Dropping it waits until the held buffers are released.
pub struct InFlight {
    flush: Arc<FlushSignal>,
    /// Each with whether the helper thread waits for it.
    batches: VecDeque<(Fence, bool)>,
    frames: usize,
    bytes: usize,
    waiter: Option<(mpsc::Sender<Held>, JoinHandle<()>)>,
}

impl InFlight {
    pub fn new(flush: &Arc<FlushSignal>) -> Self {
        flush.reset();
        InFlight { flush: flush.clone(), batches: VecDeque::new(), frames: 0, bytes: 0, waiter: None }
    }

    fn hand_over(&mut self, held: Held) -> Result<()> {
        let (sender, _) = match &mut self.waiter {
            Some(waiter) => waiter,
            none => {
                let (flush, (sender, inbox)) = (self.flush.clone(), mpsc::channel::<Held>());
                let wait = move || inbox.into_iter().for_each(|mut held| flush.wake(held.release()));
                let thread = std::thread::Builder::new().name("rscuda-wait".into()).spawn(wait);
                none.insert((sender, thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?))
            }
        };
        sender.send(held).map_err(|_| Error::Failed("the waiting thread is gone".into()))
    }

    /// Sleeps until `fence` has passed, or until a flush. It gives any failure that the helper thread has met.
    pub fn wait(&mut self, fence: &Fence) -> Result<()> {
        let watched = self.waiter.is_some();
        if watched {
            self.hand_over(Held { fence: fence.clone(), buffers: Vec::new() })?;
        }
        self.flush.wait(fence, watched)
    }

    /// Sleeps until there is room for another frame.
    pub fn make_room(&mut self) -> Result<()> {
        while self.batches.len() >= BATCHES {
            let (fence, watched) = &self.batches[0];
            self.flush.wait(fence, *watched)?;
            self.batches.pop_front();
        }
        Ok(())
    }

    /// Notes one piece of work, which sends `copied` bytes over the bus, and holds `foreign` until it is done.
    pub fn add(&mut self, fence: &Fence, copied: usize, foreign: Vec<gst::Buffer>) -> Result<()> {
        (self.frames, self.bytes) = (self.frames + if copied > 0 { COPY_WEIGHT } else { 1 }, self.bytes + copied);
        let closes = !foreign.is_empty() || self.frames >= BATCH_FRAMES || self.bytes >= BATCH_BYTES;
        let recorded = fence.settle(closes || copied > 0);
        let watched = !foreign.is_empty();
        if watched {
            self.hand_over(Held { fence: fence.clone(), buffers: foreign })?;
        }
        if closes {
            (self.frames, self.bytes) = (0, 0);
            self.batches.push_back((fence.clone(), watched));
        }
        Ok(recorded?)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.waiter.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::{Context, Stream};

    #[test]
    fn a_buffer_that_no_thread_can_hold_goes_only_when_its_work_is_over() {
        gst::init().unwrap();
        let fence = Stream::new(&Context::primary(0).unwrap(), 0).unwrap().fence();
        let mut in_flight = InFlight::new(&Arc::default());
        in_flight.waiter = Some((mpsc::channel().0, std::thread::spawn(|| ())));
        let buffer = gst::Buffer::new();
        assert!(in_flight.add(&fence, 0, vec![buffer.clone()]).is_err());
        assert!(buffer.is_writable() && fence.has_passed());
    }
}
