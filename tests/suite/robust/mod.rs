// SPDX-License-Identifier: MPL-2.0

//! Failing drivers, bad input, any order of events, and long runs.

mod any_order;
mod bad_input;
mod batches;
mod camera;
mod capabilities;
mod compositor;
mod decorated;
mod endurance;
mod failures;
mod fuzz;
mod numbered;
mod oldest_driver;
mod startup;
mod waits;

use std::sync::Arc;
use std::time::Duration;

use gst::prelude::*;
use parking_lot::{Condvar, Mutex};

use crate::support;

/// After this long, a wait counts as a hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// A value that one thread changes and another waits on.
#[derive(Default)]
struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.0.lock());
        self.1.notify_all();
        result
    }

    #[track_caller]
    fn wait(&self, what: &str, ready: impl Fn(&T) -> bool) {
        let timed_out = self.1.wait_while_for(&mut self.0.lock(), |value| !ready(value), PATIENCE).timed_out();
        assert!(!timed_out, "still waiting for {what}");
    }
}

/// An error on the bus.
#[derive(Clone, Debug)]
pub struct Complaint {
    element: String,
    error: gst::glib::Error,
    /// Shown when a test fails.
    _details: Option<gst::glib::GString>,
}

impl Complaint {
    /// Whether it starts with its element's name and has all these words.
    pub fn says(&self, words: &[&str]) -> bool {
        let text = self.error.message();
        text.starts_with(&format!("{} could not ", self.element)) && words.iter().all(|word| text.contains(word))
    }
}

#[derive(Default)]
struct Outcome {
    ended: bool,
    errors: Vec<Complaint>,
}

/// A pipeline whose every error is kept, even one posted on the way to NULL.
pub struct Run {
    pub pipeline: gst::Pipeline,
    outcome: Arc<Watched<Outcome>>,
}

impl Run {
    pub fn new(launch: &str) -> Self {
        support::init_bare();
        let pipeline: gst::Pipeline = gst::parse::launch(launch).unwrap().downcast().unwrap();
        let outcome = Arc::<Watched<Outcome>>::default();
        let noted = outcome.clone();
        pipeline.set_auto_flush_bus(false);
        pipeline.bus().unwrap().set_sync_handler(move |_, message| {
            match message.view() {
                gst::MessageView::Eos(_) => noted.change(|outcome| outcome.ended = true),
                gst::MessageView::Error(error) => {
                    let element = message.src().map(|source| source.name().into()).unwrap_or_default();
                    let complaint = Complaint { element, error: error.error(), _details: error.debug() };
                    noted.change(|outcome| outcome.errors.push(complaint));
                }
                _ => (),
            }
            gst::BusSyncReply::Drop
        });
        Self { pipeline, outcome }
    }

    pub fn element(&self, name: &str) -> gst::Element {
        self.pipeline.by_name(name).unwrap()
    }

    pub fn errors(&self) -> Vec<Complaint> {
        self.outcome.0.lock().errors.clone()
    }

    /// Calls `see` with each buffer that reaches the pad, and its caps.
    pub fn watch(&self, element: &str, pad: &str, see: impl Fn(&mut gst::Buffer, &gst::Caps) + Send + Sync + 'static) {
        self.element(element).static_pad(pad).unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
            // A pad that is shutting down has no caps.
            if let Some(caps) = pad.current_caps() {
                see(info.buffer_mut().unwrap(), &caps);
            }
            gst::PadProbeReturn::Ok
        });
    }

    /// Plays until the end or an error.
    pub fn play(&self) {
        if self.pipeline.set_state(gst::State::Playing).is_ok() {
            self.outcome.wait("the end or an error", |outcome| outcome.ended || !outcome.errors.is_empty());
        }
    }

    /// Goes to READY or NULL. In any pipeline, an event that meets a pad just deactivated becomes a flow error, which
    /// the source or a queue posts as `StreamError::Failed`. Those are left out. Our elements never post that code.
    fn stop(&self, state: gst::State) {
        let before = self.errors().len();
        assert_eq!(self.pipeline.set_state(state), Ok(gst::StateChangeSuccess::Success), "{:?}", self.errors());
        self.outcome.change(|outcome| {
            let during = outcome.errors.split_off(before);
            outcome.errors.extend(during.into_iter().filter(|posted| !posted.error.matches(gst::StreamError::Failed)));
        });
    }

    /// Goes to NULL, and returns the errors.
    pub fn finish(self) -> Vec<Complaint> {
        self.stop(gst::State::Null);
        self.errors()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

pub fn errors_of(launch: &str) -> Vec<Complaint> {
    let run = Run::new(launch);
    run.play();
    run.finish()
}
