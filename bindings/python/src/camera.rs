// SPDX-License-Identifier: MPL-2.0
//! A live source that is started again when it fails, ends or goes silent. It keeps its pad of the batch or the wall.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};
use gst_base::AggregatorPad;
use gst_base::prelude::*;
use parking_lot::{Condvar, Mutex};
use pyo3::PyResult;

use crate::events::Events;
use crate::property::Property;
use crate::running::Running;
use crate::{description, invalid};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// Connecting, falling back from UDP to TCP and waiting for a key frame may take this many timeouts.
const STARTING: u32 = 4;

/// An event's kind and its message.
type Trouble = (&'static str, String);

struct State {
    bin: gst::Bin,
    /// When this bin's first frame came, and its last.
    frames: Option<[Instant; 2]>,
    trouble: Option<Trouble>,
    /// Whether an outage has been reported that is not over.
    is_down: bool,
    is_stopped: bool,
    /// What the script has set, by the element's place in the description and the property's name.
    properties: BTreeMap<(usize, String), String>,
}

pub struct Camera {
    pub name: String,
    pub pad: AggregatorPad,
    description: String,
    /// Those of its first elements. GStreamer numbers the later ones that the description does not name.
    names: Vec<String>,
    timeout: Duration,
    events: Arc<Events>,
    state: Mutex<State>,
    changed: Condvar,
}

impl Camera {
    /// It collects the errors of `bin` from now on, but does nothing about them until [`Camera::supervise`].
    pub fn new(
        (name, description): (&str, &str),
        (bin, pad): (&gst::Bin, AggregatorPad),
        timeout: Duration,
        events: &Arc<Events>,
    ) -> Arc<Self> {
        let (frames, trouble, is_down, is_stopped, properties) = Default::default();
        let state = Mutex::new(State { bin: bin.clone(), frames, trouble, is_down, is_stopped, properties });
        let (name, description, events) = (name.into(), description.into(), events.clone());
        let names = description::elements(bin).iter().map(|element| element.name().into()).collect();
        Arc::new(Camera { name, pad, description, names, timeout, events, state, changed: Condvar::new() })
    }

    fn bin(&self) -> gst::Bin {
        self.state.lock().bin.clone()
    }

    /// The element that has taken the place of the one with this name.
    pub fn element(&self, name: &str) -> Option<gst::Element> {
        let place = self.names.iter().position(|own| own == name)?;
        description::elements(&self.bin()).into_iter().nth(place)
    }

    pub fn holds(&self, object: &gst::Object) -> bool {
        object.has_as_ancestor(&self.bin())
    }

    /// Only the first trouble counts, since the later ones are its effects.
    pub fn report(&self, kind: &'static str, message: String) {
        self.state.lock().trouble.get_or_insert((kind, message));
        self.changed.notify_all();
    }

    pub fn take_trouble(&self) -> Option<String> {
        self.state.lock().trouble.take().map(|(_, message)| message)
    }

    /// Notes a property for the elements that will take this one's place.
    pub fn remember(&self, element: &gst::Element, name: &str, text: &str) {
        let mut state = self.state.lock();
        if let Some(place) = description::elements(&state.bin).iter().position(|own| own == element) {
            state.properties.insert((place, name.into()), text.into());
        }
    }

    /// It is not started again. Its thread ends soon after.
    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }

    /// Keeps its end and its flushes from the aggregator, and notes its frames.
    fn watch(self: &Arc<Self>, output: &gst::Pad) {
        let this = Arc::downgrade(self);
        output.add_probe(PadProbeType::DATA_DOWNSTREAM | PadProbeType::EVENT_FLUSH, move |_, info| {
            let Some(this) = this.upgrade() else { return PadProbeReturn::Ok };
            match info.event().map(|event| event.type_()) {
                Some(gst::EventType::Eos) => this.report("ended", "its stream has ended".into()),
                Some(gst::EventType::FlushStart | gst::EventType::FlushStop) => (),
                Some(_) => return PadProbeReturn::Ok,
                None => {
                    let (mut state, now) = (this.state.lock(), Instant::now());
                    if state.frames.is_none() {
                        this.changed.notify_all();
                    }
                    state.frames.get_or_insert([now; 2])[1] = now;
                    if state.trouble.is_none() && std::mem::take(&mut state.is_down) {
                        this.events.add("back", &this.name, String::new());
                    }
                    return PadProbeReturn::Ok;
                }
            }
            PadProbeReturn::Handled
        });
        // Were it taken for a file while it is down, the aggregator would wait for it.
        output.add_probe(PadProbeType::QUERY_UPSTREAM | PadProbeType::PUSH, |output, info| {
            let Some(gst::QueryViewMut::Latency(latency)) = info.query_mut().map(|query| query.view_mut()) else {
                return PadProbeReturn::Ok;
            };
            let (mut own, target) = (gst::query::Latency::new(), output.downcast_ref::<gst::GhostPad>());
            match target
                .and_then(|ghost| ghost.target())
                .is_some_and(|target| target.query(&mut own))
                .then(|| own.result())
            {
                Some((true, least, most)) => latency.set(true, least, most),
                _ => latency.set(true, gst::ClockTime::ZERO, gst::ClockTime::NONE),
            }
            PadProbeReturn::Handled
        });
    }

    /// Starts its thread. Its bin is live and has yet to play.
    pub fn supervise(self: &Arc<Self>, running: Weak<Running>) -> std::io::Result<()> {
        self.bin().src_pads().iter().for_each(|output| self.watch(output));
        let this = self.clone();
        std::thread::Builder::new().name("gstcuda-camera".into()).spawn(move || this.run(&running)).map(drop)
    }

    /// Sleeps until there is trouble, and reports that once for each outage. Returns for how long it gave frames.
    fn await_trouble(&self) -> Option<Duration> {
        let (mut state, mut since) = (self.state.lock(), Instant::now());
        while state.trouble.is_none() && !state.is_stopped {
            let patience = self.timeout * if state.frames.is_some() { 1 } else { STARTING };
            let deadline = state.frames.map_or(since, |[_, last]| last.max(since)) + patience;
            if Instant::now() < deadline {
                self.changed.wait_until(&mut state, deadline);
            } else if parking_lot::MutexGuard::unlocked(&mut state, || self.pad.has_buffer()) {
                // It is downstream that does not move.
                since = Instant::now();
            } else {
                state.trouble.get_or_insert(("stalled", format!("no frame has come for {patience:?}")));
            }
        }
        let (kind, message) = state.trouble.clone().filter(|_| !state.is_stopped)?;
        if !std::mem::replace(&mut state.is_down, true) {
            self.events.add(kind, &self.name, message);
        }
        Some(state.frames.map(|[first, last]| last - first).unwrap_or_default())
    }

    /// Puts new elements, which have not started, in the place of those that have stopped.
    fn rebuild(self: &Arc<Self>, running: &Arc<Running>) -> PyResult<()> {
        let (bin, output) = description::source(&self.description)?;
        let old = self.bin();
        let properties = self.state.lock().properties.clone();
        let elements = description::elements(&bin);
        for ((place, name), text) in properties {
            // A pad or a child that appears later is not there yet.
            let _ = elements.get(place).map(|element| Property::find(element, &name)?.set(&text));
        }
        bin.set_locked_state(true);
        running.pipeline.remove(&old).map_err(invalid)?;
        running.prune();
        running.adopt(&bin)?;
        running.pipeline.add(&bin).map_err(invalid)?;
        self.watch(&output);
        output.link_full(&self.pad, gst::PadLinkCheck::empty()).map_err(invalid)?;
        let mut state = self.state.lock();
        (state.bin, state.frames, state.trouble) = (bin, None, None);
        Ok(())
    }

    /// Runs `work` while nothing else changes the pipeline, unless the camera has left it.
    fn change(&self, running: &Weak<Running>, work: impl FnOnce(&Arc<Running>)) -> Option<()> {
        let running = running.upgrade()?;
        let _changing = running.change().ok()?;
        let is_stopped = self.state.lock().is_stopped;
        (!is_stopped).then(|| work(&running))
    }

    fn run(self: &Arc<Self>, running: &Weak<Running>) -> Option<()> {
        let mut delay = FIRST_DELAY;
        loop {
            let has_recovered = self.await_trouble()? >= self.timeout;
            delay = if has_recovered { FIRST_DELAY } else { delay };
            // Stopping may wait for the network, so it holds up nothing else.
            let bin = self.bin();
            bin.set_locked_state(true);
            let _ = bin.set_state(gst::State::Null);
            drop(bin);
            let mut is_rebuilt = false;
            self.change(running, |running| is_rebuilt = self.rebuild(running).is_ok())?;
            self.changed.wait_while_for(&mut self.state.lock(), |state| !state.is_stopped, delay);
            delay = (2 * delay).min(LONGEST_DELAY);
            self.change(running, |running| {
                let bin = self.bin();
                if !(is_rebuilt && bin.set_locked_state(false) && bin.set_state(running.target_state()).is_ok()) {
                    self.report("lost", "it did not start".into());
                }
            })?;
        }
    }
}
