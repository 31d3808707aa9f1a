// SPDX-License-Identifier: MPL-2.0
//! A pipeline's life: its start, its bus, the sources that come and go, and its end. Nothing here needs the GIL.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gst::prelude::*;
use gst_base::Aggregator;
use parking_lot::{Mutex, RwLock};
use pyo3::PyResult;

use crate::appsink::Sink;
use crate::appsrc::Entry;
use crate::camera::Camera;
use crate::events::Events;
use crate::source::{self, Source};
use crate::timeline::Timelines;
use crate::{Error, description, invalid, plugin, secrets};

/// The error of one source, which the others survive.
pub struct Failure {
    pub source: String,
    pub text: String,
}

#[derive(Default)]
pub struct Running {
    pub pipeline: gst::Pipeline,
    pub sinks: Mutex<Vec<Arc<Sink>>>,
    pub entries: Mutex<Vec<Arc<Entry>>>,
    pub cameras: Mutex<Vec<Arc<Camera>>>,
    pub events: Arc<Events>,
    pub timelines: Arc<Timelines>,
    /// Whether live frames that wait to be pulled give way to newer ones.
    drops: bool,
    delayed_links: Mutex<Vec<[gst::Element; 2]>>,
    /// The first error that stops everything, since the later ones are its effects.
    error: OnceLock<String>,
    /// Those that have not been raised yet.
    pub failures: Mutex<VecDeque<Failure>>,
    /// The names of sources that left by failing, which a script may still ask to remove.
    failed: Mutex<HashSet<String>>,
    pub ended: AtomicBool,
    closed: AtomicBool,
    /// Whether the script has the pipeline, and so may read its bus.
    pub keeps_messages: AtomicBool,
    /// Held to change the pipeline's state, its elements or its position.
    changing: Mutex<()>,
    /// Held by a script's threads while they use the GPU for it.
    working: RwLock<()>,
}

impl Running {
    pub fn start(text: &str, device: u32, drops: bool) -> PyResult<Arc<Self>> {
        let (plugin, pipeline) = (plugin::get()?, description::pipeline(text)?);
        pipeline.set_context(&plugin.primary(device)?);
        let delayed_links = description::delayed_links(&pipeline, text).into();
        let this = Arc::new(Running { pipeline, delayed_links, drops, ..Default::default() });
        this.timelines.watch(&this.pipeline);
        this.adopt(this.pipeline.upcast_ref())?;
        for mixer in this.mixers() {
            mixer.sink_pads().iter().for_each(source::answer_latency);
            mixer.sink_pads().iter().for_each(|pad| this.report_end(pad));
            // With no source there is no first frame to wait for, and a live source gives none until the wait is over.
            for sink in this.pipeline.iterate_recurse().into_iter().flatten().filter(|_| mixer.num_sink_pads() == 0) {
                sink.downcast_ref::<gst_base::BaseSink>().inspect(|sink| sink.set_property("async", false));
            }
        }
        let weak = Arc::downgrade(&this);
        this.pipeline.bus().ok_or_else(|| invalid("the pipeline has no bus"))?.set_sync_handler(move |_, message| {
            let this = weak.upgrade().inspect(|this| this.note(message));
            let keeps = this.is_some_and(|this| this.keeps_messages.load(Ordering::Relaxed));
            if keeps { gst::BusSyncReply::Pass } else { gst::BusSyncReply::Drop }
        });

        let changing = this.changing.lock();
        if this.pipeline.set_state(gst::State::Playing).is_err() {
            this.stop();
            let cause = this.failures.lock().pop_front().map(|failure| failure.text).or(this.error.get().cloned());
            return Err(Error::new_err(cause.unwrap_or("the pipeline did not start".into())));
        }
        drop(changing);
        Ok(this)
    }

    /// Sets up the `appsrc` elements and the sinks of a new bin.
    pub fn adopt(self: &Arc<Self>, bin: &gst::Bin) -> PyResult<()> {
        let sinks = Sink::all_in(bin, self.drops)?;
        self.sinks.lock().extend(sinks.into_iter().map(Arc::new));
        self.entries.lock().extend(Entry::all_in(bin).into_iter().map(Arc::new));
        // A sink's end of stream is in order with its flushes, and with nothing that the seeking thread does.
        for pad in bin.iterate_sinks().into_iter().flatten().flat_map(|sink| sink.sink_pads()) {
            let weak = Arc::downgrade(self);
            pad.add_probe(gst::PadProbeType::EVENT_FLUSH, move |_, _| {
                weak.upgrade().inspect(|this| this.ended.store(false, Ordering::Release));
                gst::PadProbeReturn::Ok
            });
        }
        Ok(())
    }

    /// Makes an event of the end of the source that feeds an aggregator's pad.
    fn report_end(self: &Arc<Self>, pad: &gst::Pad) {
        let weak = Arc::downgrade(self);
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
            if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos)
                && let Some((this, peer)) = weak.upgrade().zip(pad.peer())
                && let Some(member) = source::outermost(&this.pipeline, peer.upcast_ref())
                && let Some(source) = Source::of(member.clone(), &[]).filter(|_| !member.is_locked_state())
            {
                this.events.add("ended", &source.name, "its stream has ended".into());
            }
            gst::PadProbeReturn::Ok
        });
    }

    fn forget_liveness(&self) {
        self.sinks.lock().iter().for_each(|sink| sink.forget_liveness());
    }

    pub fn camera_of(&self, object: &gst::Object) -> Option<Arc<Camera>> {
        self.cameras.lock().iter().find(|camera| camera.holds(object)).cloned()
    }

    /// Forgets the elements that have left the pipeline.
    pub fn prune(&self) {
        self.forget_liveness();
        self.sinks.lock().retain(|sink| sink.element.has_as_ancestor(&self.pipeline));
        self.entries.lock().retain(|entry| entry.element.has_as_ancestor(&self.pipeline));
        self.delayed_links.lock().retain(|[from, _]| from.has_as_ancestor(&self.pipeline));
    }

    pub fn mixers(&self) -> Vec<Aggregator> {
        self.pipeline.children().iter().filter_map(source::as_mixer).cloned().collect()
    }

    /// The pads that feed the aggregators.
    fn inputs(&self) -> Vec<gst::Pad> {
        self.mixers().iter().flat_map(|mixer| mixer.sink_pads()).filter_map(|pad| pad.peer()).collect()
    }

    pub fn element(&self, name: &str) -> PyResult<gst::Element> {
        let in_camera = |name| self.cameras.lock().iter().find_map(|camera| camera.element(name));
        let found = Some(name).filter(|name| !name.contains('\0'));
        let found = found.and_then(|name| self.pipeline.by_name(name).or_else(|| in_camera(name)));
        found.ok_or_else(|| invalid(format!("no element is called {name}")))
    }

    fn note(self: &Arc<Self>, message: &gst::Message) {
        match message.view() {
            gst::MessageView::Error(error) => {
                let origin = message.src().map(|origin| origin.name()).unwrap_or_default();
                let details = error.debug().map(|details| format!("\n{details}")).unwrap_or_default();
                self.note_error(message.src(), secrets::hidden(&format!("{origin}: {}{details}", error.error())));
            }
            gst::MessageView::Eos(_) => self.ended.store(true, Ordering::Release),
            gst::MessageView::Latency(_) => {
                self.forget_liveness();
                self.pipeline.call_async(|pipeline| drop(pipeline.recalculate_latency()));
            }
            _ => (),
        }
    }

    fn note_error(self: &Arc<Self>, origin: Option<&gst::Object>, text: String) {
        // Two threads of one source may fail at once.
        let mut failures = self.failures.lock();
        let member = origin.and_then(|origin| source::outermost(&self.pipeline, origin));
        let has_left = origin.is_some_and(|origin| !origin.has_as_ancestor(&self.pipeline));
        let source = if let Some(camera) = origin.and_then(|origin| self.camera_of(origin)) {
            camera.report("lost", text);
            None
        } else if has_left || member.as_ref().is_some_and(|member| member.is_locked_state()) {
            None
        } else {
            let source = member.and_then(|member| Source::of(member, &self.delayed_links.lock()));
            let Some(source) = source.filter(|_| self.error.get().is_none()) else {
                return drop(self.error.set(text));
            };
            source.condemn();
            self.events.add("lost", &source.name, text.clone());
            let text = format!("the source {} has failed: {text}", source.name);
            failures.push_back(Failure { source: source.name.clone(), text });
            self.failed.lock().insert(source.name.clone());
            Some(source)
        };
        let weak = Arc::downgrade(self);
        // A streaming thread cannot stop itself.
        self.pipeline.call_async(move |_| {
            let Some(this) = weak.upgrade() else { return };
            let _changing = this.changing.lock();
            if let Some(source) = source.filter(|source| source.is_in(&this.pipeline)) {
                source.remove(&this.pipeline);
                source.end_idle_mixers();
                this.prune();
            }
            this.resume();
        });
    }

    /// The state that the pipeline was last told to have. While an element starts, its pending one is lower.
    pub fn target_state(&self) -> gst::State {
        let element = self.pipeline.upcast_ref::<gst::Element>();
        let _lock = element.object_lock();
        // SAFETY: the element is alive, and its lock guards this public field.
        unsafe { gst::glib::translate::from_glib((*element.as_ptr()).target_state) }
    }

    /// After any error, a bin changes state no further until it is told to again.
    fn resume(&self) {
        let _ = self.pipeline.set_state(self.target_state());
    }

    /// Fails if the whole pipeline has.
    pub fn check(&self) -> PyResult<()> {
        self.error.get().map_or(Ok(()), |text| Err(Error::new_err(text.clone())))
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    pub fn change(&self) -> PyResult<parking_lot::MutexGuard<'_, ()>> {
        let changing = self.changing.lock();
        if self.is_closed() { Err(Error::new_err("the pipeline is closed")) } else { self.check().map(|()| changing) }
    }

    /// Returns the names of the source and of its pad. With `stall_timeout`, a live one is started again as need be.
    pub fn add(self: &Arc<Self>, text: &str, to: &str, stall_timeout: Option<Duration>) -> PyResult<(String, String)> {
        let (_changing, target) = (self.change()?, self.element(to)?);
        let mixer = source::as_mixer(&target).filter(|_| target.has_as_parent(&self.pipeline));
        let mixer = mixer.ok_or_else(|| invalid(format!("{to} is no batch or wall, so it takes no sources")))?;
        let (bin, output) = description::source(text)?;
        let name = Source::name_of(&[bin.clone().upcast()]).ok_or_else(|| invalid("the description has no source"))?;
        if self.element(&name).is_ok() {
            return Err(invalid(format!("an element is called {name} already")));
        }
        // A change of state that is under way must not start it before it is linked.
        bin.set_locked_state(true);
        let joined = self.adopt(&bin).and_then(|()| {
            self.pipeline.add(&bin).map_err(invalid)?;
            source::link(&output, mixer).inspect_err(|_| _ = self.pipeline.remove(&bin))
        });
        let pad = joined.inspect_err(|_| self.prune())?;
        self.failed.lock().remove(&name);
        self.report_end(&pad);
        let is_pushed = self.entries.lock().iter().any(|entry| entry.element.has_as_ancestor(&bin));
        let camera = stall_timeout.zip(pad.clone().downcast().ok()).filter(|_| !is_pushed);
        let camera = camera.map(|(timeout, pad)| Camera::new((&name, text), (&bin, pad), timeout, &self.events));
        let started = self.start_source(&bin, camera);
        self.forget_liveness();
        if let Err(cause) = started {
            self.take_out(&name)?;
            let mut failures = self.failures.lock();
            let own = failures.iter().rposition(|failure| failure.source == name).and_then(|own| failures.remove(own));
            let cause = format!(
                "the source {name} {}",
                cause.map_or("did not start".into(), |cause| format!("has failed: {cause}"))
            );
            return Err(Error::new_err(own.map_or(cause, |own| own.text)));
        }
        Ok((name, pad.name().into()))
    }

    /// Only starting a source tells whether it is live, and so a camera. It fails with the cause, if that is known here.
    fn start_source(self: &Arc<Self>, bin: &gst::Bin, camera: Option<Arc<Camera>>) -> Result<(), Option<String>> {
        self.cameras.lock().extend(camera.clone());
        bin.set_locked_state(false);
        let paused = bin.set_state(gst::State::Paused);
        match camera {
            Some(camera) if paused == Ok(gst::StateChangeSuccess::NoPreroll) => {
                camera.supervise(Arc::downgrade(self)).map_err(|error| error.to_string())?;
                bin.set_state(self.target_state()).err().inspect(|_| camera.report("lost", "it did not start".into()));
                return Ok(());
            }
            Some(camera) => {
                // An error that is being noted must find it here or nowhere.
                let _failures = self.failures.lock();
                self.cameras.lock().retain(|other| !Arc::ptr_eq(other, &camera));
                camera.take_trouble().map_or(Ok(()), |cause| Err(Some(cause)))?;
            }
            None => (),
        }
        paused.and_then(|_| bin.set_state(self.target_state())).map(drop).map_err(|_| None)
    }

    pub fn remove(&self, name: &str) -> PyResult<()> {
        let _changing = self.change()?;
        self.take_out(name)
    }

    fn take_out(&self, name: &str) -> PyResult<()> {
        let has_failed = self.failed.lock().remove(name);
        let element = match self.element(name) {
            Err(_) if has_failed => return Ok(()),
            element => element?,
        };
        let member = source::outermost(&self.pipeline, element.upcast_ref());
        let source = member.and_then(|member| Source::of(member, &self.delayed_links.lock()));
        let source = source.ok_or_else(|| invalid(format!("{name} is not in a source of a batch or a wall")))?;
        let camera = self.camera_of(element.upcast_ref()).inspect(|camera| camera.stop());
        source.remove(&self.pipeline);
        self.cameras.lock().retain(|other| camera.as_ref().is_none_or(|camera| !Arc::ptr_eq(other, camera)));
        self.prune();
        self.resume();
        Ok(())
    }

    /// Whether the sources have said all that they will before they play. An `appsrc` waits for the script.
    pub fn has_started(&self) -> bool {
        self.pipeline.current_state() >= gst::State::Paused || !self.entries.lock().is_empty()
    }

    /// That of the longest source. An aggregator would ask only until one answers.
    pub fn duration(&self) -> Option<gst::ClockTime> {
        self.inputs().iter().filter_map(|pad| pad.query_duration()).chain(self.pipeline.query_duration()).max()
    }

    /// See [`Timelines::plan`].
    pub fn seek(&self, time: gst::ClockTime, is_repeat: bool) -> PyResult<()> {
        let (_changing, sinks) = (self.change()?, self.sinks.lock().clone());
        // Sources that joined later are in step with the others from here on.
        let offsets: Vec<_> = self.inputs().into_iter().map(|pad| (pad.offset(), pad)).collect();
        offsets.iter().for_each(|(_, pad)| pad.set_offset(0));
        let flags = gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE;
        let event =
            gst::event::Seek::new(1.0, flags, gst::SeekType::Set, time, gst::SeekType::Set, gst::ClockTime::NONE);
        self.timelines.plan(&self.pipeline, event.seqnum(), time, is_repeat);
        if Sink::seeking(&sinks, time, || self.pipeline.send_event(event)) {
            return Ok(());
        }
        offsets.iter().for_each(|(offset, pad)| pad.set_offset(*offset));
        Err(Error::new_err("the pipeline cannot seek: it has a source that is live, pushed or without an index"))
    }

    /// `None` once it is closed. The driver goes as the interpreter exits, while a daemon thread may still be pushing.
    pub fn keep_open(&self) -> Option<parking_lot::RwLockReadGuard<'_, ()>> {
        Some(self.working.read()).filter(|_| !self.is_closed())
    }

    pub fn close(&self) {
        let changing = self.changing.lock();
        self.stop();
        drop(changing);
        drop(self.working.write());
    }

    fn stop(&self) {
        self.closed.store(true, Ordering::Release);
        self.cameras.lock().iter().for_each(|camera| camera.stop());
        // A source that has just failed is still there, and locked.
        self.pipeline.children().iter().for_each(|element| _ = element.set_locked_state(false));
        let _ = self.pipeline.set_state(gst::State::Null);
        self.pipeline.children().iter().for_each(|element| _ = element.set_state(gst::State::Null));
    }
}
