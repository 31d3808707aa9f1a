// SPDX-License-Identifier: MPL-2.0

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
use crate::elements::base::aggregator::{self, DeviceAggregator};
use crate::elements::base::{metadata, options, pad_templates, properties};
use crate::memory::{self, Observer};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::caps::{self, Memory};
use crate::runtime::{DeviceBinding, Queue};
use crate::video::job::Options;
use crate::video::media::tensor;
use crate::video::refuse;

#[derive(Default)]
pub struct Tensor {
    device: DeviceBinding,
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
        self.with_batcher(|batcher| batcher.set_output(tensor, &caps, &DownstreamAllocation::read(&query)))
    }

    fn next_batch(&self, timeout: bool) -> memory::Result<gst::Buffer> {
        let pads = timing::sorted_pads(self.obj().upcast_ref());
        let (waiting, empty): (Vec<_>, Vec<_>) = pads.iter().partition(|pad| pad.peek_buffer().is_some());
        let complete = empty.iter().all(|pad| pad.is_eos());
        if waiting.is_empty() && complete && !pads.is_empty() {
            self.with_batcher(|batcher| batcher.queue.drain())?;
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
        self.follow_flushes();
    }

    properties!([Settings::properties(), options::scaling(), DeviceBinding::properties()].concat());

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        if options::get(&Options::default(), spec).is_some() {
            options::set(&mut self.options.lock(), spec, value);
        } else if !self.settings.lock().set(spec, value) {
            self.device.set_property(value, spec);
        }
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        let option = options::get(&self.options.lock(), spec);
        option.or_else(|| self.settings.lock().get(spec)).unwrap_or_else(|| self.device.property(spec))
    }
}

impl GstObjectImpl for Tensor {}

impl ElementImpl for Tensor {
    metadata!(
        "CUDA tensor batcher",
        "Filter/Converter/Video/Tensor/Hardware",
        "Converts, scales and normalises a frame of each stream into one batch tensor in CUDA memory"
    );

    pad_templates!({
        let template = |name, direction, presence, caps| {
            gst::PadTemplate::with_gtype(name, direction, presence, &caps, AggregatorPad::static_type())
        };
        let sink = template("sink_%u", gst::PadDirection::Sink, gst::PadPresence::Request, caps::convertible());
        let src =
            template("src", gst::PadDirection::Src, gst::PadPresence::Always, tensor::any(Memory::Cuda.feature()));
        [sink, src].into_iter().flatten()
    });

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.device.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition))
    }
}

impl DeviceAggregator for Tensor {
    fn device(&self) -> &DeviceBinding {
        &self.device
    }

    fn begin(&self, queue: Queue) -> memory::Result<()> {
        let settings = self.settings.lock().clone();
        *self.batcher.lock() = Some(Batcher::new(queue, settings)?);
        Ok(())
    }

    fn end(&self) {
        let batcher = self.batcher.lock().take();
        drop(batcher);
    }
}

impl AggregatorImpl for Tensor {
    aggregator::methods!();

    fn sink_event(&self, pad: &AggregatorPad, event: gst::Event) -> bool {
        if let gst::EventView::Caps(caps) = event.view()
            && let Err(error) = self.with_batcher(|batcher| batcher.set_input(pad, caps.caps()))
        {
            self.device.stats.failed(&format!("accept the caps of {}", pad.name()), &error);
            return false;
        }
        self.parent_sink_event(pad, event)
    }

    fn negotiate(&self) -> bool {
        let slots = usize::from(self.obj().num_sink_pads()).max(1);
        self.configure(slots).inspect_err(|error| self.device.stats.failed("negotiate", error)).is_ok()
    }

    /// A batch that was under way when a seek began has left its time in the new segment.
    fn flush(&self) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.obj().set_position(gst::ClockTime::NONE);
        self.parent_flush()
    }

    fn clip(&self, pad: &AggregatorPad, buffer: gst::Buffer) -> Option<gst::Buffer> {
        (!timing::is_clipped(pad, &buffer)).then_some(buffer)
    }

    fn next_time(&self) -> Option<gst::ClockTime> {
        timing::next_due(&timing::sorted_pads(self.obj().upcast_ref()))
    }

    fn aggregate(&self, timeout: bool) -> Result<gst::FlowSuccess, gst::FlowError> {
        let batch = self.next_batch(timeout).map_err(|error| self.device.stats.fail("make a batch", &error))?;
        self.finish_buffer(batch)
    }
}
