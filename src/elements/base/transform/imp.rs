// SPDX-License-Identifier: MPL-2.0
//! Each buffer decides for itself whether it passes through, and the output pool is made only when
//! one does not. So this replaces BaseTransform's `generate_output` and leaves its pool unused.

use std::sync::atomic::{AtomicBool, Ordering};

use gst::glib;
use gst_base::prelude::*;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use gst_video::{VideoMeta, VideoOverlayCompositionMeta};
use parking_lot::Mutex;

use super::negotiated::Pools;
use super::{Negotiated, PadFormat, TransformImpl};
use crate::elements::base::device;
use crate::elements::base::property::{self, Properties};
use crate::log::CAT;
use crate::memory::{self, Observer};
use crate::negotiation::advice;
use crate::negotiation::allocation::{self, DownstreamAllocation};
use crate::negotiation::caps::{self, Memory};
use crate::runtime::{Counter, DeviceBinding, Overlays, Queue};

struct State {
    queue: Queue,
    formats: Option<[PadFormat; 2]>,
    downstream: DownstreamAllocation,
    pools: Pools,
    overlays: Overlays,
}

#[derive(Default)]
pub struct Transform {
    pub device: DeviceBinding,
    state: Mutex<Option<State>>,
    /// Upstream has been told that it may attach crops to host frames, which only a device element can then apply.
    takes_host_crops: AtomicBool,
}

#[glib::object_subclass]
impl ObjectSubclass for Transform {
    const NAME: &'static str = "GstRsCudaTransform";
    const ABSTRACT: bool = true;
    type Type = super::Transform;
    type ParentType = gst_base::BaseTransform;
}

static PROPERTIES: Properties<Transform> =
    Properties::new(|| device::properties(|element: &Transform| &element.device).collect());

impl ObjectImpl for Transform {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Transform {}

impl ElementImpl for Transform {
    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.device.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition))
    }
}

impl BaseTransformImpl for Transform {
    super::methods!(inherited);

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        drop(self.state.lock().take());
        self.takes_host_crops.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
        // BaseTransform takes its own query out while it answers this one. A stop meanwhile would miss that, and leak it.
        if matches!(query.view(), gst::QueryView::Allocation(_)) && !self.obj().sink_pad().is_active() {
            return false;
        }
        let object = self.obj();
        self.device.answer(object.upcast_ref(), query) || {
            let pad = if direction == gst::PadDirection::Sink { object.sink_pad() } else { object.src_pad() };
            let answered = BaseTransformImplExt::parent_query(self, direction, query);
            answered.then(|| advice::after_query(pad, query)).is_some()
        }
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        self.device.flush.follow(&event);
        if event.type_() == gst::EventType::Eos {
            let drained = self.state.lock().as_mut().map(|state| state.queue.drain());
            if let Some(Err(error)) = drained {
                self.device.stats.failed("finish its work", &error);
            }
        }
        self.parent_sink_event(event)
    }

    fn decide_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        let downstream = DownstreamAllocation::take(query);
        if let Some(state) = &mut *self.state.lock() {
            (state.downstream, state.pools) = (downstream, Pools::default());
        }
        Ok(())
    }
}

/// The methods that need the element's [`TransformImpl`].
impl Transform {
    pub fn begin(&self, element: &impl TransformImpl) -> Result<(), gst::ErrorMessage> {
        let queue =
            self.device.start(self.obj().upcast_ref(), |mut queue| element.begin(&mut queue).map(|()| queue))?;
        let (formats, downstream, pools, overlays) = Default::default();
        *self.state.lock() = Some(State { queue, formats, downstream, pools, overlays });
        Ok(())
    }

    pub fn negotiate(
        &self,
        element: &impl TransformImpl,
        input: &gst::Caps,
        output: &gst::Caps,
    ) -> Result<(), gst::LoggableError> {
        let stats = &self.device.stats;
        let configured = PadFormat::new(input).and_then(|input| {
            let output = PadFormat::new(output)?;
            Ok((stats.watching(|| element.configure(&input, &output))?, [input, output]))
        });
        let (passes, formats) = configured.map_err(|error| stats.fail_negotiation("accept the caps", &error))?;
        if let Some(state) = &mut *self.state.lock() {
            (state.formats, state.downstream, state.pools) = (Some(formats), Default::default(), Pools::default());
        }
        self.obj().set_passthrough(passes);
        Ok(())
    }

    /// `allowed` without passthrough in host memory, if crops may come: `videocrop` does not ask a second time.
    pub(super) fn able_to_crop(&self, allowed: gst::Caps) -> gst::Caps {
        if !self.takes_host_crops.load(Ordering::Relaxed) || !Memory::Cuda.is_named_by(&allowed) {
            return allowed;
        }
        let on_device = allowed.iter_with_features().filter(|(_, features)| features.contains(Memory::Cuda.feature()));
        on_device.map(|(fields, features)| (fields.to_owned(), features.to_owned())).collect()
    }

    /// Answers upstream's allocation query: from downstream in passthrough, else with a pool of ours.
    pub fn propose<T: TransformImpl>(
        &self,
        element: &T,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        // `videocrop` can only attach a crop to device frames, and likewise to host frames whose caps have overlays.
        // `textoverlay` tries such caps before it decides to blend, and `videocrop` would end the stream at that.
        let copies = query.get().0.is_some_and(|caps| match Memory::of(caps) {
            Memory::Cuda => T::COPIES_CROPS,
            _ => caps::has_overlays(caps).then(|| self.takes_host_crops.store(true, Ordering::Relaxed)).is_some(),
        });
        let crops = if self.obj().is_passthrough() {
            let answered = self.obj().src_pad().peer_query(query.query_mut());
            let crops = answered && DownstreamAllocation::read(query).crops;
            self.state.lock().iter_mut().for_each(|state| state.downstream.crops = crops);
            // An element that applies a crop or draws overlays itself has an answer of its own.
            if !answered && !copies && !element.takes_crops(false) && !T::WANTS_OVERLAYS {
                return Err(gst::loggable_error!(CAT, "Downstream did not answer"));
            }
            crops
        } else {
            if let Some(kind) = query.get().0.and_then(|caps| element.upstream_pool(caps)) {
                self.device.propose(query, kind)?;
            }
            allocation::announce::<VideoMeta>(query);
            self.state.lock().as_ref().is_some_and(|state| state.downstream.crops)
        };
        if element.takes_crops(crops) {
            allocation::announce_crops(query);
        } else if copies {
            allocation::announce_crops_as_last_resort(query);
        }
        if T::WANTS_OVERLAYS {
            allocation::announce::<VideoOverlayCompositionMeta>(query);
        } else {
            allocation::announce_overlays_as_last_resort(query);
        }
        Ok(())
    }

    pub fn generate<T: TransformImpl>(&self, element: &T) -> Result<GenerateOutputSuccess, gst::FlowError> {
        self.produce(T::OPERATION, |State { queue, formats, downstream, pools, overlays }, buffer| {
            let Some([input, output]) = formats else {
                return buffer.map_or(Ok(None), |_| Err(gst::FlowError::NotNegotiated.into()));
            };
            let negotiated = &mut Negotiated { queue, input, output, downstream, overlays, pools };
            match buffer {
                Some(buffer) => element.process(negotiated, buffer),
                None => element.next_output(negotiated),
            }
        })
    }

    /// As [`Transform::generate`], for a stream that is not video and so has no [`PadFormat`].
    pub fn generate_with(
        &self,
        operation: &str,
        process: impl FnOnce(&mut Queue, gst::Buffer) -> memory::Result<gst::Buffer>,
    ) -> Result<GenerateOutputSuccess, gst::FlowError> {
        self.produce(operation, |state, buffer| buffer.map(|buffer| process(&mut state.queue, buffer)).transpose())
    }

    /// Gives `work` the input that waits, if one does. Counts its output, or posts its failure.
    fn produce(
        &self,
        operation: &str,
        work: impl FnOnce(&mut State, Option<gst::Buffer>) -> memory::Result<Option<gst::Buffer>>,
    ) -> Result<GenerateOutputSuccess, gst::FlowError> {
        let (stats, buffer) = (&self.device.stats, self.take_queued_buffer());
        let output = stats.watching(|| {
            let result = work(self.state.lock().as_mut().ok_or(gst::FlowError::Flushing)?, buffer);
            result.map_err(|error| stats.fail(operation, &error))
        })?;
        let output = output.inspect(|_| _ = stats.add(Counter::Frames, 1));
        Ok(output.map_or(GenerateOutputSuccess::NoOutput, GenerateOutputSuccess::Buffer))
    }
}
