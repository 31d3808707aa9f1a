// SPDX-License-Identifier: MPL-2.0
//! Bounds an element's work in flight, and holds lent buffers until the GPU is done with them.
//!
//! A wait in the driver cannot be interrupted, so a helper thread does the waiting and the streaming
//! thread sleeps where a flush can wake it. An element that keeps up never starts that thread.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use gst::prelude::*;
use parking_lot::{Condvar, Mutex};

use super::{Error, Result};
use crate::cuda::{self, Fence};

/// Work is tracked in batches. This many cover a wake-up, so the GPU never runs dry.
const BATCHES: usize = 3;
const BATCH_FRAMES: usize = 32;
/// A copy counts as this many frames, since it may hold a staging buffer.
const COPY_WEIGHT: usize = 2;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Default)]
struct Signals {
    flushing: bool,
    failure: Option<cuda::Error>,
    /// The pool that the streaming thread is acquiring from.
    pool: Option<gst::BufferPool>,
}

/// Wakes the streaming thread from every wait of ours. Any thread may use it.
#[derive(Default)]
pub struct Gate {
    signals: Mutex<Signals>,
    changed: Condvar,
}

impl Gate {
    pub fn set_flushing(&self, flushing: bool) {
        let mut signals = self.signals.lock();
        signals.flushing = flushing;
        signals.pool.iter().filter(|_| flushing).for_each(|pool| pool.set_flushing(true));
        self.changed.notify_all();
    }

    /// Takes a buffer, and waits for one if the pool has a limit.
    pub fn acquire(&self, pool: &gst::BufferPool) -> std::result::Result<gst::Buffer, gst::FlowError> {
        let at_once = gst::BufferPoolAcquireParams::with_flags(gst::BufferPoolAcquireFlags::DONTWAIT);
        match pool.acquire_buffer(Some(&at_once)) {
            Err(gst::FlowError::Eos) => (),
            other => return other,
        }
        match &mut *self.signals.lock() {
            signals if signals.flushing => return Err(gst::FlowError::Flushing),
            signals => signals.pool = Some(pool.clone()),
        }
        let buffer = pool.acquire_buffer(None);
        self.signals.lock().pool = None;
        pool.set_flushing(false);
        buffer
    }
}

type Job = (Fence, Option<gst::Buffer>);

/// Belongs to the streaming thread. Dropping it waits until the held buffers are released.
pub struct Backlog {
    gate: Arc<Gate>,
    batches: VecDeque<Fence>,
    frames: usize,
    bytes: usize,
    waiter: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl Backlog {
    pub fn new(gate: &Arc<Gate>) -> Self {
        *gate.signals.lock() = Signals::default();
        Backlog { gate: gate.clone(), batches: VecDeque::new(), frames: 0, bytes: 0, waiter: None }
    }

    fn hand_over(&mut self, job: Job) -> Result<()> {
        let (jobs, _) = match &mut self.waiter {
            Some(waiter) => waiter,
            none => {
                let (gate, (jobs, inbox)) = (self.gate.clone(), mpsc::channel::<Job>());
                let thread = std::thread::Builder::new().name("rscuda-wait".into()).spawn(move || {
                    for (fence, held) in inbox {
                        let failure = fence.sync_patiently().err();
                        if failure.is_some() {
                            // The buffer may go only if the work is over, or will never run.
                            let _ = fence.sync_patiently();
                        }
                        drop(held);
                        let mut signals = gate.signals.lock();
                        signals.failure = signals.failure.take().or(failure);
                        gate.changed.notify_all();
                    }
                });
                none.insert((jobs, thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?))
            }
        };
        jobs.send(job).map_err(|_| Error::Failed("the waiting thread is gone".into()))
    }

    /// Sleeps until `fence` has passed, or until a flush.
    pub fn wait(&mut self, fence: &Fence) -> Result<()> {
        if !fence.is_done()? {
            self.hand_over((fence.clone(), None))?;
        }
        let mut signals = self.gate.signals.lock();
        self.gate
            .changed
            .wait_while(&mut signals, |signals| !(fence.has_passed() || signals.flushing || signals.failure.is_some()));
        match signals.failure.take() {
            Some(failure) => Err(failure.into()),
            None if fence.has_passed() => Ok(()),
            None => Err(gst::FlowError::Flushing.into()),
        }
    }

    /// Sleeps until there is room for another frame.
    pub fn make_room(&mut self) -> Result<()> {
        while self.batches.len() >= BATCHES {
            self.wait(&self.batches[0].clone())?;
            self.batches.pop_front();
        }
        Ok(())
    }

    /// Notes one frame's work, which sends `copied` bytes over the bus, and holds `lent` until it is done.
    pub fn add(&mut self, fence: &Fence, copied: usize, lent: Option<&gst::Buffer>) -> Result<()> {
        (self.frames, self.bytes) = (self.frames + if copied > 0 { COPY_WEIGHT } else { 1 }, self.bytes + copied);
        let closes = lent.is_some() || self.frames >= BATCH_FRAMES || self.bytes >= BATCH_BYTES;
        let settled = fence.settle(closes || copied > 0);
        if closes {
            (self.frames, self.bytes) = (0, 0);
            self.batches.push_back(fence.clone());
        }
        lent.into_iter().try_for_each(|buffer| self.hand_over((fence.clone(), Some(buffer.clone()))))?;
        Ok(settled?)
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.waiter.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
