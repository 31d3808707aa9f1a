// SPDX-License-Identifier: MPL-2.0
//! Wakes the CPU when an event fires, at little cost.
//!
//! The driver's sleeping wait wakes through an interrupt and a second thread, which in a virtual
//! machine can take a third as long as a 4K download. But a stream does the same work for each frame.
//! So a wait sleeps on a timer until just before the event is due and polls for a moment, and only
//! an event that is late is left to the driver.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Result;

const LONGEST_POLL: Duration = Duration::from_micros(40);
/// The polling to aim for, and the first step back after sleeping too long.
const MARGIN: Duration = Duration::from_micros(8);
/// Beside a longer wait the driver's delay is small, and a wrong guess would not be.
const LONGEST_NAP: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Default)]
struct Guess {
    /// From an event's record until the time to wake.
    due: Duration,
    /// How many waits in a row have slept too long.
    late: u32,
}

/// What one stream's waits have learnt.
#[derive(Default)]
pub(super) struct Pace(Mutex<Guess>);

impl Pace {
    pub fn wait(
        &self,
        recorded: Instant,
        is_done: impl Fn() -> Result<bool>,
        sleep: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if is_done()? {
            return Ok(());
        }
        let Guess { due, late } = *self.0.lock();
        let nap = due.saturating_sub(recorded.elapsed());
        std::thread::sleep(nap);
        let woken = Instant::now();
        let mut guess = Guess { due: due.saturating_sub(MARGIN * (1 << late.min(10))), late: late + 1 };
        if !is_done()? {
            let mut done = is_done()?;
            while !done && due < LONGEST_NAP && woken.elapsed() < LONGEST_POLL {
                done = is_done()?;
            }
            let start = if nap.is_zero() { woken - recorded } else { due };
            let due = if done {
                (start + woken.elapsed() / 2).saturating_sub(MARGIN / 2)
            } else {
                sleep()?;
                (start + LONGEST_POLL).max(recorded.elapsed() / 2)
            };
            guess = Guess { due: due.min(LONGEST_NAP), late: 0 };
        }
        *self.0.lock() = guess;
        Ok(())
    }
}
