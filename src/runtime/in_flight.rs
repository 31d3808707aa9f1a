// SPDX-License-Identifier: MPL-2.0
//! Bounds an element's work in flight, and holds lent buffers until the GPU is done with them.
//!
//! The streaming thread sleeps where a flush can wake it. A helper thread holds the lent buffers, so that each goes back
//! at once and not with the next frame. An element that is lent nothing never starts that thread.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use super::flush::FlushSignal;
use crate::cuda::Fence;
use crate::memory::{Error, Result};

/// Work is tracked in batches. This many cover a wake-up, so the GPU never runs dry.
const BATCHES: usize = 3;
const BATCH_FRAMES: usize = 32;
/// A copy counts as this many frames, since it may hold a staging buffer.
const COPY_WEIGHT: usize = 2;
const BATCH_BYTES: usize = 4 << 20;

type Job = (Fence, Vec<gst::Buffer>);

/// Belongs to the streaming thread. Dropping it waits until the held buffers are released.
pub struct InFlight {
    flush: Arc<FlushSignal>,
    /// Each with whether the helper thread waits for it.
    batches: VecDeque<(Fence, bool)>,
    frames: usize,
    bytes: usize,
    waiter: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl InFlight {
    pub fn new(flush: &Arc<FlushSignal>) -> Self {
        flush.reset();
        InFlight { flush: flush.clone(), batches: VecDeque::new(), frames: 0, bytes: 0, waiter: None }
    }

    fn hand_over(&mut self, job: Job) -> Result<()> {
        let (jobs, _) = match &mut self.waiter {
            Some(waiter) => waiter,
            none => {
                let (flush, (jobs, inbox)) = (self.flush.clone(), mpsc::channel::<Job>());
                let thread = std::thread::Builder::new().name("rscuda-wait".into()).spawn(move || {
                    for (fence, held) in inbox {
                        let failure = fence.sync_patiently().err();
                        if failure.is_some() {
                            // The buffer may go only if the work is over, or will never run.
                            let _ = fence.sync_patiently();
                        }
                        drop(held);
                        flush.wake(failure);
                    }
                });
                none.insert((jobs, thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?))
            }
        };
        jobs.send(job).map_err(|_| Error::Failed("the waiting thread is gone".into()))
    }

    /// Sleeps until `fence` has passed, or until a flush. It gives any failure that the helper thread has met.
    pub fn wait(&mut self, fence: &Fence) -> Result<()> {
        let watched = self.waiter.is_some();
        if watched {
            self.hand_over((fence.clone(), Vec::new()))?;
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

    /// Notes one piece of work, which sends `copied` bytes over the bus, and holds `lent` until it is done.
    pub fn add(&mut self, fence: &Fence, copied: usize, lent: Vec<gst::Buffer>) -> Result<()> {
        (self.frames, self.bytes) = (self.frames + if copied > 0 { COPY_WEIGHT } else { 1 }, self.bytes + copied);
        let closes = !lent.is_empty() || self.frames >= BATCH_FRAMES || self.bytes >= BATCH_BYTES;
        let settled = fence.settle(closes || copied > 0);
        let watched = !lent.is_empty();
        if watched {
            self.hand_over((fence.clone(), lent))?;
        }
        if closes {
            (self.frames, self.bytes) = (0, 0);
            self.batches.push_back((fence.clone(), watched));
        }
        Ok(settled?)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.waiter.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
