// SPDX-License-Identifier: MPL-2.0
//! Keeps the threads of an aggregator's inputs from queueing for its locks, while it runs flat out.
//!
//! GstAggregator wakes each input's thread as it takes that one's buffer, and holds its locks until it has them all. So
//! the threads block again, and then wake each other one by one. Here they sleep outside it, and are woken together
//! once the locks are free. That is only a hint: after [`PATIENCE`] everybody goes on as they would have.

use std::sync::atomic::{AtomicU32, Ordering};
// The standard condition variable wakes all its waiters at once. parking_lot's would hand them the lock in turn.
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// With outputs further apart than this, the locks cost too little to matter.
const PATIENCE: Duration = Duration::from_millis(2);

/// One pad's buffers that the aggregator has not looked at yet.
#[derive(Default)]
pub struct Unseen(AtomicU32);

impl Unseen {
    pub fn remove_one(&self) {
        // The base class makes buffers of its own, for gaps.
        let _ = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
    }

    pub fn clear(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct State {
    /// When the inputs were last released.
    released: Option<Instant>,
    flat_out: bool,
    round: u64,
    /// Whether this round's release has been.
    open: bool,
    asleep: usize,
    waking: usize,
}

#[derive(Default)]
pub struct Handoff {
    state: Mutex<State>,
    released: Condvar,
    awake: Condvar,
}

impl Handoff {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For an input's thread, ahead of each buffer.
    pub fn admit(&self, unseen: &Unseen) {
        let mut state = self.lock();
        if state.flat_out && unseen.0.load(Ordering::Relaxed) > 0 {
            let round = state.round;
            state.asleep += 1;
            let waited = self.released.wait_timeout_while(state, PATIENCE, |state| state.round == round);
            (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.round == round {
                (state.asleep, state.flat_out) = (state.asleep - 1, false);
            } else {
                state.waking -= 1;
                if state.waking == 0 {
                    drop(state);
                    self.awake.notify_one();
                }
            }
        }
        unseen.0.fetch_add(1, Ordering::Relaxed);
    }

    /// For the aggregator, as soon as it has taken its buffers. Only the first call of a round counts.
    pub fn release(&self) {
        let (mut state, now) = (self.lock(), Instant::now());
        if std::mem::replace(&mut state.open, true) {
            return;
        }
        let asleep = std::mem::take(&mut state.asleep);
        state.flat_out = state.released.replace(now).is_some_and(|last| now - last < PATIENCE);
        (state.round, state.waking) = (state.round + 1, state.waking + asleep);
        drop(state);
        if asleep > 0 {
            self.released.notify_all();
        }
    }

    /// Ends a round once the inputs are on their way. Else each would wake the aggregator, to look at every pad.
    pub fn finish(&self) {
        self.release();
        let waited = self.awake.wait_timeout_while(self.lock(), PATIENCE, |state| state.waking > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.open = false;
    }
}
