// SPDX-License-Identifier: MPL-2.0
//! What the elements with many inputs share.
//!
//! They derive from GstAggregator or from GstVideoAggregator, so this is a trait and no class. Each
//! holds a [`DeviceBinding`], and passes its properties and state changes on to that.

use gst::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;

use crate::memory::{Kind, Result};
use crate::negotiation::{advice, allocation, caps};
use crate::runtime::{DeviceBinding, Queue};

/// [`methods!`] makes GstAggregator's methods of these.
pub trait DeviceAggregator: AggregatorImpl {
    fn device(&self) -> &DeviceBinding;

    /// Keeps the queue, with the rest of the streaming thread's state.
    fn begin(&self, queue: Queue) -> Result<()>;

    /// Drops that state.
    fn end(&self);

    /// Answers downstream's queries, but for the context.
    fn answer(&self, query: &mut gst::QueryRef) -> bool {
        self.parent_src_query(query)
    }

    /// For `constructed`. The base class decides when its inputs' flushes add up to one of the output.
    fn follow_flushes(&self) {
        let flush = self.device().flush.clone();
        let events = gst::PadProbeType::EVENT_DOWNSTREAM | gst::PadProbeType::EVENT_FLUSH;
        self.obj().upcast_ref::<gst_base::Aggregator>().src_pad().add_probe(events, move |_, info| {
            info.event().inspect(|event| flush.follow(event));
            gst::PadProbeReturn::Ok
        });
    }

    /// For `sink_query_pre_queue`. Any input goes with any output, so a pad offers all that it can take, and does not
    /// prefer the caps that it has: a converter upstream would hold on to those.
    fn answer_input(&self, pad: &gst_base::AggregatorPad, query: &mut gst::QueryRef) -> bool {
        let template = pad.pad_template_caps();
        match query.view_mut() {
            gst::QueryViewMut::Caps(query) => {
                query.set_result(&caps::within(&template, pad.upcast_ref(), query.filter_owned().as_ref()))
            }
            gst::QueryViewMut::AcceptCaps(query) => query.set_result(query.caps().can_intersect(&template)),
            _ => return self.parent_sink_query_pre_queue(pad, query),
        }
        advice::after_query(pad.upcast_ref(), query);
        true
    }

    /// Offers an input device memory, and takes any layout and crop.
    fn propose(&self, query: &mut gst::query::Allocation) -> std::result::Result<(), gst::LoggableError> {
        allocation::announce_crops(query);
        allocation::announce_overlays_as_last_resort(query);
        self.device().propose(query, Kind::Device)
    }
}

/// Inside `impl AggregatorImpl`, for a [`DeviceAggregator`]: start, stop, queries and allocation proposals.
macro_rules! methods {
    () => {
        fn start(&self) -> std::result::Result<(), gst::ErrorMessage> {
            self.device().start(self.obj().upcast_ref(), |queue| self.begin(queue))?;
            // After a failed start nobody calls `stop`.
            self.parent_start().inspect_err(|_| self.end())
        }

        fn stop(&self) -> std::result::Result<(), gst::ErrorMessage> {
            self.end();
            self.parent_stop()
        }

        fn sink_query(&self, pad: &gst_base::AggregatorPad, query: &mut gst::QueryRef) -> bool {
            self.device().answer(self.obj().upcast_ref(), query) || self.parent_sink_query(pad, query)
        }

        fn sink_query_pre_queue(&self, pad: &gst_base::AggregatorPad, query: &mut gst::QueryRef) -> bool {
            self.answer_input(pad, query)
        }

        fn src_query(&self, query: &mut gst::QueryRef) -> bool {
            let object = self.obj();
            let pad = object.upcast_ref::<gst_base::Aggregator>().src_pad().upcast_ref();
            self.device().answer(object.upcast_ref(), query)
                || self.answer(query).then(|| $crate::negotiation::advice::after_query(pad, query)).is_some()
        }

        fn propose_allocation(
            &self,
            _: &gst_base::AggregatorPad,
            _: Option<&gst::query::Allocation>,
            query: &mut gst::query::Allocation,
        ) -> std::result::Result<(), gst::LoggableError> {
            self.propose(query)
        }
    };
}
pub(crate) use methods;
