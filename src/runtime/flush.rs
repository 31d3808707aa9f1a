// SPDX-License-Identifier: MPL-2.0
//! The waits of a streaming thread, which a flush ends.

use std::time::Duration;

use gst::prelude::*;
use parking_lot::{Condvar, Mutex};

use crate::cuda::{self, Fence};
use crate::memory::Result;

#[derive(Default)]
struct State {
    flushing: bool,
    failure: Option<cuda::Error>,
    /// The pool that the streaming thread is acquiring from.
    pool: Option<gst::BufferPool>,
}

/// Wakes the streaming thread from every wait of ours. Any thread may use it.
#[derive(Default)]
pub struct FlushSignal {
    state: Mutex<State>,
    changed: Condvar,
}

impl FlushSignal {
    pub fn set_flushing(&self, flushing: bool) {
        let mut state = self.state.lock();
        state.flushing = flushing;
        state.pool.iter().filter(|_| flushing).for_each(|pool| pool.set_flushing(true));
        self.changed.notify_all();
    }

    /// Starts or stops flushing, if `event` does.
    pub fn follow(&self, event: &gst::EventRef) {
        match event.type_() {
            gst::EventType::FlushStart => self.set_flushing(true),
            gst::EventType::FlushStop => self.set_flushing(false),
            _ => (),
        }
    }

    pub(super) fn reset(&self) {
        *self.state.lock() = State::default();
    }

    /// Takes a buffer, and waits for one if the pool has a limit.
    pub fn acquire(&self, pool: &gst::BufferPool) -> std::result::Result<gst::Buffer, gst::FlowError> {
        let at_once = gst::BufferPoolAcquireParams::with_flags(gst::BufferPoolAcquireFlags::DONTWAIT);
        match pool.acquire_buffer(Some(&at_once)) {
            Err(gst::FlowError::Eos) => (),
            other => return other,
        }
        match &mut *self.state.lock() {
            state if state.flushing => return Err(gst::FlowError::Flushing),
            state => state.pool = Some(pool.clone()),
        }
        let buffer = pool.acquire_buffer(None);
        self.state.lock().pool = None;
        pool.set_flushing(false);
        buffer
    }

    /// Tells [`FlushSignal::wait`] that another thread's wait for a fence has ended.
    pub(super) fn wake(&self, failure: Option<cuda::Error>) {
        let mut state = self.state.lock();
        state.failure = state.failure.take().or(failure);
        self.changed.notify_all();
    }

    /// Sleeps until `fence` has passed, or until a flush. If it is `watched`, another thread says when.
    pub(super) fn wait(&self, fence: &Fence, watched: bool) -> Result<()> {
        if !watched {
            fence.sync_with(|time| self.nap(time))?;
        }
        let mut state = self.state.lock();
        let waits = |state: &mut State| watched && !(fence.has_passed() || state.flushing || state.failure.is_some());
        self.changed.wait_while(&mut state, waits);
        match state.failure.take() {
            Some(failure) => Err(failure.into()),
            None if fence.has_passed() => Ok(()),
            None => Err(gst::FlowError::Flushing.into()),
        }
    }

    /// False if a flush ended it.
    fn nap(&self, time: Duration) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !state.flushing, time);
        !state.flushing
    }
}
