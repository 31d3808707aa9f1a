// SPDX-License-Identifier: MPL-2.0
//! A batch's slots, and the frames that are kept with them.

use gst::glib::{self, translate::IntoGlib};
use gstrscuda::api::{Rect, Slot};
use pyo3::prelude::*;

use crate::fork::{self, ProcessLocal};
use crate::region::{self, Region};
use crate::sample::Sample;

/// A slot's frame, which costs nothing until it is opened.
#[pyclass(frozen, module = "gstcuda._native")]
pub struct Kept(ProcessLocal<gst::Sample>);

#[pymethods]
impl Kept {
    fn open(&self, py: Python) -> PyResult<Sample> {
        fork::check()?;
        py.detach(|| Sample::from_gst(&self.0))
    }
}

/// The fields of `gstcuda.Slot`.
pub type Fields<'a> =
    (Option<&'a str>, bool, Option<u64>, Option<u64>, [i32; 4], [i32; 4], String, Option<Region<i32>>, Option<Kept>);

pub fn fields(slot: Slot<'_>) -> Fields<'_> {
    let [pts, running_time] = [slot.pts, slot.running_time].map(|time| time.map(gst::ClockTime::nseconds));
    let [picture, source] = [slot.picture, slot.source].map(|Rect { x, y, width, height }| [x, y, width, height]);
    let directions = glib::EnumClass::new::<gst_video::VideoOrientationMethod>();
    let direction = directions.value(slot.direction.into_glib()).map_or("", |value| value.nick()).into();
    let region = slot.region.map(|(_, region)| region::fields(region));
    let kept = slot.frame.map(|frame| Kept(ProcessLocal::new(frame.to_owned())));
    (slot.pad.map(|pad| pad.as_str()), slot.valid, pts, running_time, picture, source, direction, region, kept)
}
