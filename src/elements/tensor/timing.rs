// SPDX-License-Identifier: MPL-2.0
//! When a pad's frames are due.

use gst::prelude::*;
use gst_base::AggregatorPad;
use gst_base::prelude::*;

/// Whether a buffer lies outside its pad's segment, as those before the target of a seek do.
pub fn is_clipped(pad: &AggregatorPad, buffer: &gst::BufferRef) -> bool {
    let (Ok(segment), Some(start)) = (pad.segment().downcast::<gst::ClockTime>(), buffer.pts()) else { return false };
    segment.clip(start, buffer.duration().and_then(|duration| start.checked_add(duration))).is_none()
}

pub fn running_time(pad: &AggregatorPad, buffer: &gst::BufferRef) -> Option<gst::ClockTime> {
    let segment = pad.segment().downcast::<gst::ClockTime>().ok()?;
    segment.to_running_time(buffer.pts()?.max(segment.start().unwrap_or_default()))
}

/// From one frame to the next, if the caps say.
pub fn period(caps: &gst::CapsRef) -> Option<gst::ClockTime> {
    let rate = caps.structure(0)?.get::<gst::Fraction>("framerate").ok().filter(|rate| rate.numer() > 0)?;
    gst::ClockTime::SECOND.mul_div_floor(rate.denom() as u64, rate.numer() as u64)
}

/// Stamps a batch whose oldest frame has `running_time`. A late frame does not take time back.
pub fn stamp(aggregator: &gst_base::Aggregator, batch: &mut gst::BufferRef, running_time: Option<gst::ClockTime>) {
    let Ok(segment) = aggregator.src_pad().segment().downcast::<gst::ClockTime>() else { return };
    let Some(time) = running_time.and_then(|time| segment.position_from_running_time(time)) else { return };
    let time = segment.position().filter(|_| segment.rate() > 0.0).map_or(time, |latest| time.max(latest));
    batch.set_pts(time);
    aggregator.set_position(time);
}

/// In the order of their numbers, which is that of the slots.
pub fn sorted_pads(element: &gst::Element) -> Vec<AggregatorPad> {
    let mut pads: Vec<AggregatorPad> = element.sink_pads().into_iter().filter_map(|pad| pad.downcast().ok()).collect();
    pads.sort_by_cached_key(|pad| pad.name().strip_prefix("sink_").and_then(|number| number.parse::<u64>().ok()));
    pads
}
