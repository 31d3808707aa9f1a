// SPDX-License-Identifier: MPL-2.0
//! Timestamps cross as times of the machine's monotonic clock, which every process shares.

use gst::prelude::*;

/// What to add to an element's running time to get the monotonic clock's.
fn offset(element: &gst::Element) -> Option<i128> {
    let (clock, base) = (element.clock()?, i128::from(element.base_time()?.nseconds()));
    let is_monotonic = clock.type_() == gst::SystemClock::static_type()
        && clock.property::<gst::ClockType>("clock-type") == gst::ClockType::Monotonic
        && clock.master().is_none();
    if is_monotonic {
        return Some(base);
    }
    Some(base + i128::from(gst::get_timestamp().nseconds()) - i128::from(clock.time().nseconds()))
}

fn clamp(time: i128) -> gst::ClockTime {
    gst::ClockTime::from_nseconds(time.clamp(0, gst::ClockTime::MAX.nseconds().into()) as u64)
}

/// A frame with no running time is due now.
pub fn to_wire(element: &gst::Element, running_time: Option<gst::ClockTime>) -> u64 {
    let due = running_time.zip(offset(element)).map(|(time, offset)| clamp(i128::from(time.nseconds()) + offset));
    due.unwrap_or_else(gst::get_timestamp).nseconds()
}

pub fn to_running_time(element: &gst::Element, time: u64) -> gst::ClockTime {
    offset(element).map_or(gst::ClockTime::ZERO, |offset| clamp(i128::from(time) - offset))
}
