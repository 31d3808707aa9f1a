// SPDX-License-Identifier: MPL-2.0
//! What has happened to a pipeline's sources.

use std::collections::VecDeque;
use std::time::SystemTime;

use parking_lot::Mutex;

/// A script need never ask for them.
const MOST_EVENTS: usize = 1000;

/// The fields of `gstcuda.Event`: its kind, its source, its message and the time of day.
pub type Event = (&'static str, String, String, f64);

#[derive(Default)]
pub struct Events(Mutex<VecDeque<Event>>);

impl Events {
    pub fn add(&self, kind: &'static str, source: &str, message: String) {
        let (mut events, now) = (self.0.lock(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        if events.len() == MOST_EVENTS {
            events.pop_front();
        }
        events.push_back((kind, source.into(), message, now.as_secs_f64()));
    }

    pub fn take(&self) -> Vec<Event> {
        self.0.lock().drain(..).collect()
    }
}
