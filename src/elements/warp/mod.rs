// SPDX-License-Identifier: MPL-2.0
//! `cudawarp`: undistorts, rectifies, and applies a homography.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! cudaupload ! cudawarp homography="<1,0.2,0,0,1,0,0,0,1>" ! cudadownload ! autovideosink
//! ```

mod calibration;
mod imp;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Warp(ObjectSubclass<imp::Warp>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
