// SPDX-License-Identifier: MPL-2.0

use std::sync::{Arc, LazyLock};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::AggregatorPad;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::batch::{Batcher, Slot};
use super::settings::Settings;
use super::timing;
use crate::elements::base::{Core, metadata, options};
use crate::memory::{self, Kind, Observer};
use crate::negotiation::allocation::{self, Wishes};
use crate::negotiation::caps::{self, Memory};
use crate::video::plan::Options;
use crate::video::{refuse, tensor};

#[derive(Default)]
pub struct Tensor {
    core: Core,
    settings: Mutex<Settings>,
    options: Mutex<Options>,
    batcher: Mutex<Option<Batcher>>,
}

impl Tensor {
    fn with_batcher<T>(&self, work: impl FnOnce(&mut Batcher) -> memory::Result<T>) -> memory::Result<T> {
        work(self.batcher.lock().as_mut().ok_or(gst::FlowError::Flushing)?)
    }

    /// Agrees on a batch of `slots` with downstream. The properties leave nothing to choose.
    fn configure(&self, slots: usize) -> memory::Result<()> {
        let object = self.obj();
        let tensor = self.with_batcher(|batcher| batcher.settings.tensor(slots))?;
        let (pad, caps) = (object.src_pad(), tensor.caps(Memory::Cuda.feature()));
        let wanted = pad.peer_query_caps(None);
        if !wanted.can_intersect(&caps) {
            refuse!("the batch is {caps}, but downstream takes {wanted}");
        }
        object.set_src_caps(&caps);
        if pad.current_caps().as_ref() != Some(&caps) {
            // A flushing pad drops its caps event.
            pad.mark_reconfigure();
            return Err(gst::FlowError::Flushing.into());
        }
        let mut query = gst::query::Allocation::new(Some(&caps), true);
        pad.peer_query(&mut query);
        self.with_batcher(|batcher| batcher.set_output(tensor, &caps, &Wishes::read(&query)))
    }

    fn next_batch(&self, timeout: bool) -> memory::Result<gst::Buffer> {
        let pads = timing::sorted_pads(self.obj().upcast_ref());
        let (waiting, empty): (Vec<_>, Vec<_>) = pads.iter().partition(|pad| pad.peek_buffer().is_some());
        let complete = empty.iter().all(|pad| pad.is_eos());
        if waiting.is_empty() && complete && !pads.is_empty() {
            self.with_batcher(|batcher| batcher.session.drain())?;
            return Err(gst::FlowError::Eos.into());
        }
        if waiting.is_empty() || !(complete || timeout) {
            return Err(gst_base::AGGREGATOR_FLOW_NEED_DATA.into());
        }
        if !self.with_batcher(|batcher| Ok(batcher.holds(pads.len())))? {
            self.configure(pads.len())?;
        }

        self.obj().selected_samples(None, None, None, None);
        let take = |pad: AggregatorPad| {
            let buffer = pad.pop_buffer();
            let running_time = buffer.as_ref().and_then(|buffer| timing::running_time(&pad, buffer));
            // The base class turns a gap event into an empty buffer.
            let frame = buffer.filter(|buffer| buffer.size() > 0 || !buffer.flags().contains(gst::BufferFlags::GAP));
            Slot { pad, frame, running_time }
        };
        let (slots, options): (Vec<Slot>, _) = (pads.into_iter().map(take).collect(), *self.options.lock());
        let mut batch = self.with_batcher(|batcher| batcher.make(&slots, &options))?;
        timing::stamp(
            self.obj().upcast_ref(),
            batch.make_mut(),
            slots.iter().filter_map(|slot| slot.running_time).min(),
        );
        batch.make_mut().set_duration(slots.iter().filter_map(|slot| slot.frame.as_ref()?.duration()).min());
        if slots.iter().all(|slot| slot.frame.is_none()) {
            batch.make_mut().set_flags(gst::BufferFlags::GAP);
        }
        Ok(batch)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Tensor {
    const NAME: &'static str = "GstRsCudaTensor";
    type Type = super::Tensor;
    type ParentType = gst_base::Aggregator;
}

impl ObjectImpl for Tensor {
    fn constructed(&self) {
        self.parent_constructed();
        // The base class decides when its inputs' flushes add up to one of the output.
        let gate = self.core.gate.clone();
        let events = gst::PadProbeType::EVENT_DOWNSTREAM | gst::PadProbeType::EVENT_FLUSH;
        self.obj().src_pad().add_probe(events, move |_, info| {
            match info.event().map(|event| event.type_()) {
                Some(gst::EventType::FlushStart) => gate.set_flushing(true),
                Some(gst::EventType::FlushStop) => gate.set_flushing(false),
                _ => (),
            }
            gst::PadProbeReturn::Ok
        });
    }

    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> =
            LazyLock::new(|| [Settings::properties(), options::scaling(), Core::properties()].concat());
        &PROPERTIES
    }

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        if options::get(&Options::default(), spec).is_some() {
            options::set(&mut self.options.lock(), spec, value);
        } else if !self.settings.lock().set(spec, value) {
            self.core.set_property(value, spec);
        }
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        let option = options::get(&self.options.lock(), spec);
        option.or_else(|| self.settings.lock().get(spec)).unwrap_or_else(|| self.core.property(spec))
    }
}

impl GstObjectImpl for Tensor {}

impl ElementImpl for Tensor {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            metadata(
                "CUDA tensor batcher",
                "Filter/Converter/Video/Tensor/Hardware",
                "Converts, scales and normalises a frame of each stream into one batch tensor in CUDA memory",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> = LazyLock::new(|| {
            let template = |name, direction, presence, caps| {
                gst::PadTemplate::with_gtype(name, direction, presence, &caps, AggregatorPad::static_type())
            };
            let sink = template("sink_%u", gst::PadDirection::Sink, gst::PadPresence::Request, caps::convertible());
            let src =
                template("src", gst::PadDirection::Src, gst::PadPresence::Always, tensor::any(Memory::Cuda.feature()));
            [sink, src].into_iter().flatten().collect()
        });
        &TEMPLATES
    }

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.core.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition))
    }
}

impl AggregatorImpl for Tensor {
    fn start(&self) -> Result<(), gst::ErrorMessage> {
        let settings = self.settings.lock().clone();
        let batcher = Batcher::new(self.core.start(self.obj().upcast_ref())?, settings).map_err(|error| {
            self.core.stats.failed("start", &error);
            gst::error_msg!(gst::CoreError::StateChange, ["{error}"])
        })?;
        *self.batcher.lock() = Some(batcher);
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let batcher = self.batcher.lock().take();
        drop(batcher);
        Ok(())
    }

    fn sink_event(&self, pad: &AggregatorPad, event: gst::Event) -> bool {
        if let gst::EventView::Caps(caps) = event.view()
            && let Err(error) = self.with_batcher(|batcher| batcher.set_input(pad, caps.caps()))
        {
            self.core.stats.failed(&format!("accept the caps of {}", pad.name()), &error);
            return false;
        }
        self.parent_sink_event(pad, event)
    }

    fn sink_query(&self, pad: &AggregatorPad, query: &mut gst::QueryRef) -> bool {
        self.core.answer(self.obj().upcast_ref(), query) || self.parent_sink_query(pad, query)
    }

    fn src_query(&self, query: &mut gst::QueryRef) -> bool {
        self.core.answer(self.obj().upcast_ref(), query) || self.parent_src_query(query)
    }

    fn propose_allocation(
        &self,
        _: &AggregatorPad,
        _: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        let gpu = self.core.gpu().ok_or_else(|| gst::loggable_error!(crate::CAT, "Not started"))?;
        let observer: Arc<dyn Observer> = self.core.stats.clone();
        allocation::announce::<gst_video::VideoCropMeta>(query);
        allocation::propose(query, Kind::Device, &gpu, &observer)
            .map_err(|error| gst::loggable_error!(crate::CAT, "{error}"))
    }

    fn negotiate(&self) -> bool {
        let slots = usize::from(self.obj().num_sink_pads()).max(1);
        self.configure(slots).inspect_err(|error| self.core.stats.failed("negotiate", error)).is_ok()
    }

    fn clip(&self, pad: &AggregatorPad, buffer: gst::Buffer) -> Option<gst::Buffer> {
        (!timing::is_clipped(pad, &buffer)).then_some(buffer)
    }

    fn next_time(&self) -> Option<gst::ClockTime> {
        timing::next_due(&timing::sorted_pads(self.obj().upcast_ref()))
    }

    fn aggregate(&self, timeout: bool) -> Result<gst::FlowSuccess, gst::FlowError> {
        let batch = self.next_batch(timeout).map_err(|error| self.core.stats.fail("make a batch", &error))?;
        self.finish_buffer(batch)
    }
}
