// SPDX-License-Identifier: MPL-2.0
//! Waits for an event by sleeping on timers.
//!
//! The driver's own sleeping wait needs an interrupt and a second thread for every event, waited for
//! or not, and in a virtual machine it wakes a third of a 4K download late. But a stream does the same
//! work for each frame. So a wait sleeps until just before the event is due, and polls for a moment.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Result;

const LONGEST_POLL: Duration = Duration::from_micros(50);
/// The polling to aim for, and the first step back after sleeping too long.
const MARGIN: Duration = Duration::from_micros(12);
/// A late event is looked at again after a sixth of the wait so far, within these limits.
const RECHECK: [Duration; 2] = [Duration::from_micros(10), Duration::from_millis(2)];
/// Beside a longer wait those rechecks lose little, and a wrong guess would lose a lot.
const LONGEST_NAP: Duration = Duration::from_millis(8);

#[derive(Clone, Copy, Default)]
struct Guess {
    /// From an event's record until the time to wake, by the last two waits. The sooner counts.
    due: [Duration; 2],
    /// How late a timer wakes.
    lag: Duration,
    /// How many waits in a row have slept too long.
    overslept: u32,
}

/// What one stream's waits have learnt.
#[derive(Default)]
pub(super) struct Pace(Mutex<Guess>);

impl Pace {
    pub fn wait(&self, recorded: Instant, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        if is_done()? {
            return Ok(());
        }
        let (mut guess, start) = (*self.0.lock(), Instant::now());
        let due = guess.due[0].min(guess.due[1]);
        let nap = due.saturating_sub(start - recorded + guess.lag);
        if !nap.is_zero() {
            std::thread::sleep(nap);
            guess.lag = (guess.lag * 7 + start.elapsed().saturating_sub(nap).min(LONGEST_POLL * 4)) / 8;
        }

        let (woken, mut last_miss) = (Instant::now(), None);
        while !is_done()? {
            let now = *last_miss.insert(Instant::now());
            if now - woken > LONGEST_POLL {
                std::thread::sleep(((now - start) / 6).clamp(RECHECK[0], RECHECK[1]));
            }
        }
        let (next, overslept) = match last_miss {
            Some(miss) => ((miss - recorded).saturating_sub(MARGIN).min(LONGEST_NAP), 0),
            None => (due.saturating_sub(MARGIN * (1 << guess.overslept.min(10))), guess.overslept + 1),
        };
        *self.0.lock() = Guess { due: [next, guess.due[0]], overslept, ..guess };
        Ok(())
    }
}
