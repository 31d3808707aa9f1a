// SPDX-License-Identifier: MPL-2.0
//! Waits for an event by sleeping on timers.
//!
//! The driver's own sleeping wait goes through an interrupt and a second thread, and in a virtual
//! machine it wakes a third of a 4K download late. But a stream does the same work for each frame.
//! So a wait sleeps until the event is due by the last ones, and an urgent wait wakes early and polls.
//! Polling is for a GPU that would otherwise stand idle, so it stops once other work is known to be queued.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Result;

/// The polling that an urgent wait aims for, which covers a timer's jitter, and the most that it does.
const MARGIN: Duration = Duration::from_micros(15);
const LONGEST_POLL: Duration = Duration::from_micros(80);
/// The first step back after sleeping too long. It doubles each time in a row.
const STEP: Duration = Duration::from_micros(8);
/// A late event is looked at again after a sixth of the wait so far, within these limits.
const RECHECK: [Duration; 2] = [Duration::from_micros(10), Duration::from_millis(2)];
/// Beside a longer wait those rechecks lose little, and a wrong guess would lose a lot.
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// A timer that is later than this was preempted, which says nothing of the next.
const LONGEST_LAG: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Default)]
struct Guess {
    /// From an event's record until the time to wake, by the last two waits. The sooner counts.
    due: [Duration; 2],
    /// How late a timer wakes.
    lag: Duration,
    /// How many waits in a row have slept too long.
    overslept: u32,
}

/// The threads that are waiting for a result now.
static READERS: AtomicU32 = AtomicU32::new(0);

/// An event's place in time, and among its stream's.
#[derive(Clone, Copy)]
pub(super) struct Record {
    time: Instant,
    number: u32,
}

#[derive(Default)]
pub(super) struct Pace {
    /// What one stream's waits have learnt: the patient ones, then the urgent ones.
    guesses: [Mutex<Guess>; 2],
    records: AtomicU32,
}

impl Pace {
    pub fn record(&self) -> Record {
        Record { time: Instant::now(), number: self.records.fetch_add(1, Ordering::Relaxed).wrapping_add(1) }
    }

    /// Whether the event is done, which it is unless `nap` has returned false.
    pub fn wait(
        &self,
        record: Record,
        urgent: bool,
        is_done: impl Fn() -> Result<bool>,
        nap: impl Fn(Duration) -> bool,
    ) -> Result<bool> {
        if is_done()? {
            return Ok(true);
        }
        let alone = READERS.fetch_add(urgent.into(), Ordering::Relaxed) == 0;
        let is_last = record.number == self.records.load(Ordering::Relaxed);
        let result = self.sleep(record.time, urgent && alone && is_last, is_done, nap);
        READERS.fetch_sub(urgent.into(), Ordering::Relaxed);
        result
    }

    fn sleep(
        &self,
        recorded: Instant,
        polls: bool,
        is_done: impl Fn() -> Result<bool>,
        nap: impl Fn(Duration) -> bool,
    ) -> Result<bool> {
        let learnt = &self.guesses[usize::from(polls)];
        let (mut guess, start) = (*learnt.lock(), Instant::now());
        let due = guess.due[0].min(guess.due[1]);
        let first = due.saturating_sub(start - recorded + guess.lag);
        if !first.is_zero() {
            if !nap(first) {
                return Ok(false);
            }
            guess.lag = (guess.lag * 7 + start.elapsed().saturating_sub(first).min(LONGEST_LAG)) / 8;
        }

        let (woken, mut last_miss) = (Instant::now(), None);
        while !is_done()? {
            let now = *last_miss.insert(Instant::now());
            if (!polls || now - woken > LONGEST_POLL) && !nap(((now - start) / 6).clamp(RECHECK[0], RECHECK[1])) {
                return Ok(false);
            }
        }
        let (next, overslept) = match last_miss {
            Some(miss) if polls => ((miss - recorded).saturating_sub(MARGIN), 0),
            Some(_) => (recorded.elapsed(), 0),
            None => (due.saturating_sub(STEP * (1 << guess.overslept.min(10))), guess.overslept.saturating_add(1)),
        };
        *learnt.lock() = Guess { due: [next.min(LONGEST_NAP), guess.due[0]], overslept, ..guess };
        Ok(true)
    }
}
