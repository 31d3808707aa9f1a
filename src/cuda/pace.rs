// SPDX-License-Identifier: MPL-2.0
//! Waits for an event by sleeping on timers.
//!
//! The driver's own sleeping wait goes through an interrupt and a second thread, and in a virtual
//! machine it wakes a third of a 4K download late. But a stream does the same work for each frame.
//! So a wait sleeps until the event is due by the last ones, and an urgent wait wakes early and polls.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Result;

/// The polling that an urgent wait aims for, which covers a timer's jitter, and the most that it does.
const MARGIN: Duration = Duration::from_micros(30);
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

/// What one stream's waits have learnt: the patient ones, then the urgent ones.
#[derive(Default)]
pub(super) struct Pace([Mutex<Guess>; 2]);

impl Pace {
    pub fn wait(&self, recorded: Instant, urgent: bool, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        if is_done()? {
            return Ok(());
        }
        let learnt = &self.0[usize::from(urgent)];
        let (mut guess, start) = (*learnt.lock(), Instant::now());
        let due = guess.due[0].min(guess.due[1]);
        let nap = due.saturating_sub(start - recorded + guess.lag);
        if !nap.is_zero() {
            std::thread::sleep(nap);
            guess.lag = (guess.lag * 7 + start.elapsed().saturating_sub(nap).min(LONGEST_LAG)) / 8;
        }

        let (woken, mut last_miss) = (Instant::now(), None);
        while !is_done()? {
            let now = *last_miss.insert(Instant::now());
            if !urgent || now - woken > LONGEST_POLL {
                std::thread::sleep(((now - start) / 6).clamp(RECHECK[0], RECHECK[1]));
            }
        }
        let (next, overslept) = match last_miss {
            Some(miss) if urgent => ((miss - recorded).saturating_sub(MARGIN), 0),
            Some(_) => (recorded.elapsed(), 0),
            None => (due.saturating_sub(STEP * (1 << guess.overslept.min(10))), guess.overslept.saturating_add(1)),
        };
        *learnt.lock() = Guess { due: [next.min(LONGEST_NAP), guess.due[0]], overslept, ..guess };
        Ok(())
    }
}
