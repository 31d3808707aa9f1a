// SPDX-License-Identifier: MPL-2.0
//! What GstAggregator is told of its sources' latency.
//!
//! It adds the largest to every deadline, and so would hold a fast camera back by a slow one's whole frame.
//! It has no hook for that, so the sources' answers are changed on their way in.

use std::sync::Arc;

use gst::ClockTime;
use gst::prelude::*;
use gst_base::prelude::*;
use parking_lot::Mutex;

use super::{live, timing};

/// The latency is also how much a pad queues, and no deadline can come sooner than it after the start.
const MOST_QUEUED: ClockTime = ClockTime::from_mseconds(200);

#[derive(Clone, Copy, Default)]
pub struct Latency {
    /// `batch-timeout`.
    pub timeout: Option<ClockTime>,
    /// Whether any source has said so since the start.
    pub live: bool,
    /// The largest of the sources that are waited for.
    upstream: ClockTime,
}

/// The part of a timeout that GstAggregator is told of, and so adds by itself.
fn queued(timeout: ClockTime) -> ClockTime {
    timeout.min(MOST_QUEUED)
}

fn is_slow(element: &gst::Element, pad: &gst::Pad) -> bool {
    let period = |pad: &gst::Pad| timing::period(&*pad.current_caps()?);
    let fastest = element.sink_pads().iter().filter_map(period).min();
    period(pad).zip(fastest).is_some_and(|(own, fastest)| live::is_slower(own, fastest))
}

impl Latency {
    /// Takes over the answers that come to a sink pad.
    pub fn watch(shared: &Arc<Mutex<Latency>>, pad: &gst::Pad) {
        let shared = shared.clone();
        pad.add_probe(gst::PadProbeType::QUERY_UPSTREAM | gst::PadProbeType::PULL, move |pad, info| {
            if let Some(gst::QueryViewMut::Latency(query)) = info.query_mut().map(|query| query.view_mut())
                && let Some(element) = pad.parent().and_downcast::<gst_base::Aggregator>()
                && let (live, least, most) = query.result()
                && (live || element.is_force_live())
            {
                let least = if live && !is_slow(element.upcast_ref(), pad) { least } else { ClockTime::ZERO };
                let mut latency = shared.lock();
                (latency.live, latency.upstream) = (true, latency.upstream.max(least));
                let least = latency.timeout.map_or(least, queued);
                query.set(true, least, most.filter(|_| live).map(|most| most.max(least)));
            }
            gst::PadProbeReturn::Ok
        });
    }

    /// Has `parent` answer downstream, and adds what that was not told.
    pub fn answer(
        shared: &Mutex<Latency>,
        query: &mut gst::query::Latency,
        parent: impl FnOnce(&mut gst::QueryRef) -> bool,
    ) -> bool {
        shared.lock().upstream = ClockTime::ZERO;
        let answered = parent(query.query_mut());
        let Latency { timeout, upstream, .. } = *shared.lock();
        if let (Some(timeout), true, (true, least, most)) = (timeout, answered, query.result()) {
            let more = upstream.saturating_add(timeout - queued(timeout));
            query.set(true, least.saturating_add(more), most.map(|most| most.saturating_add(more)));
        }
        answered
    }

    /// For GstAggregator's `next_time`, the time at which the timeout ends a wait that began at `start`.
    pub fn deadline(&self, start: ClockTime) -> Option<ClockTime> {
        self.timeout.map(|timeout| start.saturating_add(timeout - queued(timeout)))
    }
}
