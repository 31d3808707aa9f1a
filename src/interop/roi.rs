// SPDX-License-Identifier: MPL-2.0
//! What C code leaves in a GstVideoRegionOfInterestMeta.

use gst::glib::GStr;
use gst_video::VideoRegionOfInterestMeta;
use gst_video::ffi::GstVideoRegionOfInterestMeta;

use super::analytics;
use crate::video::job::geometry::Area;

pub fn label(meta: &VideoRegionOfInterestMeta) -> Option<&'static GStr> {
    // SAFETY: the meta is alive. Its type may be 0 or not UTF-8, which `roi_type` cannot read.
    analytics::text(unsafe { (*std::ptr::from_ref(meta).cast::<GstVideoRegionOfInterestMeta>()).roi_type })
}

/// Detectors store a negative corner in the unsigned fields as it is.
pub fn area(meta: &VideoRegionOfInterestMeta) -> Area {
    let (x, y, width, height) = meta.rect();
    Area { start: [x as i32, y as i32], size: [width, height] }
}
