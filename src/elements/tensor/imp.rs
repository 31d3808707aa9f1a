// SPDX-License-Identifier: MPL-2.0

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::AggregatorPad;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::VideoOrientationMethod;
use parking_lot::Mutex;

use super::batcher::Batcher;
use super::latency::Latency;
use super::settings::{Controls, Settings};
use super::timing;
use crate::elements::base::aggregator::{self, DeviceAggregator};
use crate::elements::base::property::{self, Declaration, Properties, Property};
use crate::elements::base::{device, metadata, pad_templates};
use crate::log::CAT;
use crate::memory::{self, Observer};
use crate::negotiation::caps::{self, Memory};
use crate::runtime::{DeviceBinding, Queue};
use crate::video::media::tensor;

#[derive(Default)]
pub struct TensorBatcher {
    device: DeviceBinding,
    pub(super) settings: Mutex<Settings>,
    controls: Mutex<Controls>,
    latency: Arc<Mutex<Latency>>,
    pads_changed: AtomicBool,
    /// Held while a batch is pushed, so only the streaming thread may take it while that runs.
    batcher: Mutex<Option<Batcher>>,
}

static PROPERTIES: Properties<TensorBatcher> = Properties::new(|| {
    let mut properties = Settings::table().locked(|own: &TensorBatcher| &own.settings);
    properties.extend(Controls::table().locked(|own: &TensorBatcher| &own.controls));
    let blurb = "The nanoseconds that a live frame may wait for the rest of its batch. -1 goes by the sources' latency";
    properties.push(Property::new(
        Declaration::new("batch-timeout", "Batch timeout", blurb).controllable(),
        None,
        |own: &TensorBatcher| own.latency.lock().timeout,
        TensorBatcher::set_timeout,
    ));
    let blurb = "How to turn or flip the frames. auto follows each stream's orientation tag";
    properties.push(Property::new(
        Declaration::new("video-direction", "Video direction", blurb),
        VideoOrientationMethod::Identity,
        |own: &TensorBatcher| own.controls.lock().direction,
        |own, direction| match direction {
            VideoOrientationMethod::Custom => gst::warning!(CAT, imp = own, "custom is no direction"),
            _ => own.controls.lock().direction = direction,
        },
    ));
    properties.extend(device::properties(|own: &TensorBatcher| &own.device));
    properties
});

impl TensorBatcher {
    fn with_batcher<T>(&self, work: impl FnOnce(&mut Batcher) -> memory::Result<T>) -> memory::Result<T> {
        let mut batcher = self.batcher.lock();
        let batcher = batcher.as_mut().ok_or(gst::FlowError::Flushing)?;
        if self.pads_changed.swap(false, Ordering::AcqRel) {
            batcher.list_pads(self.obj().upcast_ref());
        }
        work(batcher)
    }

    fn set_timeout(&self, timeout: Option<gst::ClockTime>) {
        let before = std::mem::replace(&mut self.latency.lock().timeout, timeout);
        if before != timeout && self.latency.lock().live {
            // The base class asks its sources again, and starts its wait anew.
            self.obj().src_pad().query(&mut gst::query::Latency::new());
            self.post_message(gst::message::Latency::builder().src(&*self.obj()).build());
        }
    }

    fn follow_controllers(&self) {
        let object = self.obj();
        if object.has_active_control_bindings()
            && let Ok(segment) = object.src_pad().segment().downcast::<gst::ClockTime>()
            && let Some(time) = segment.to_stream_time(segment.position())
        {
            // A control source with no value for this time leaves its property as it is.
            let _ = object.sync_values(time);
        }
    }
}

#[glib::object_subclass]
impl ObjectSubclass for TensorBatcher {
    const NAME: &'static str = "GstRsCudaTensor";
    type Type = super::TensorBatcher;
    type ParentType = gst_base::Aggregator;
}

impl ObjectImpl for TensorBatcher {
    fn constructed(&self) {
        self.parent_constructed();
        self.follow_flushes();
        self.obj().connect_pad_added(|element, pad| {
            Latency::watch(&element.imp().latency, pad);
            element.imp().pads_changed.store(true, Ordering::Release);
        });
        self.obj().connect_pad_removed(|element, _| element.imp().pads_changed.store(true, Ordering::Release));
    }

    property::methods!(PROPERTIES);
}

impl GstObjectImpl for TensorBatcher {}

impl ElementImpl for TensorBatcher {
    metadata!(
        "CUDA tensor batcher",
        "Filter/Converter/Video/Tensor/Hardware",
        "Converts, scales and normalises streams, regions or consecutive frames into one batch tensor in CUDA memory"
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

impl DeviceAggregator for TensorBatcher {
    fn device(&self) -> &DeviceBinding {
        &self.device
    }

    fn begin(&self, queue: Queue) -> memory::Result<()> {
        let settings = self.settings.lock().clone();
        *self.batcher.lock() = Some(Batcher::new(queue, settings)?);
        self.pads_changed.store(true, Ordering::Release);
        self.latency.lock().live = false;
        Ok(())
    }

    fn end(&self) {
        let batcher = self.batcher.lock().take();
        drop(batcher);
    }

    fn answer(&self, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            gst::QueryViewMut::Latency(query) => {
                Latency::answer(&self.latency, query, |query| self.parent_src_query(query))
            }
            _ => self.parent_src_query(query),
        }
    }
}

impl AggregatorImpl for TensorBatcher {
    aggregator::methods!();

    fn sink_event(&self, pad: &AggregatorPad, event: gst::Event) -> bool {
        use gst::EventType::{Caps, StreamStart, Tag};
        if matches!(event.type_(), Caps | StreamStart | Tag)
            && let Err(error) = self.with_batcher(|batcher| batcher.follow(pad, &event))
        {
            self.device.stats.failed(&format!("accept the caps of {}", pad.name()), &error);
            return false;
        }
        self.parent_sink_event(pad, event)
    }

    fn negotiate(&self) -> bool {
        let negotiated = self.with_batcher(|batcher| batcher.negotiate(self.obj().upcast_ref()));
        negotiated.inspect_err(|error| self.device.stats.failed("negotiate", error)).is_ok()
    }

    /// The streaming thread has stopped. A batch that was under way when a seek began has left its time in the new segment.
    fn flush(&self) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.batcher.lock().iter_mut().for_each(Batcher::flush);
        self.obj().set_position(gst::ClockTime::NONE);
        self.parent_flush()
    }

    fn clip(&self, pad: &AggregatorPad, buffer: gst::Buffer) -> Option<gst::Buffer> {
        (!timing::is_clipped(pad, &buffer)).then_some(buffer)
    }

    /// Asked each time that a buffer comes, live or not.
    fn next_time(&self) -> Option<gst::ClockTime> {
        let latency = Some(*self.latency.lock()).filter(|latency| latency.live)?;
        self.with_batcher(|batcher| Ok(batcher.deadline(self.obj().current_running_time(), &latency))).ok()?
    }

    fn aggregate(&self, timeout: bool) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.follow_controllers();
        let (object, controls, latency) = (self.obj(), *self.controls.lock(), *self.latency.lock());
        let live = (latency.live && object.latency().is_some()).then_some(&latency);
        let aggregate = |batcher: &mut Batcher| batcher.aggregate(object.upcast_ref(), &controls, live, timeout);
        let pushed = self.device.stats.watching(|| self.with_batcher(aggregate));
        pushed.map(|()| gst::FlowSuccess::Ok).map_err(|error| self.device.stats.fail("make a batch", &error))
    }
}
