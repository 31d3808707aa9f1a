// SPDX-License-Identifier: MPL-2.0
//! `cudadebayer`: from a sensor's Bayer mosaic to any format.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! video/x-bayer ! cudaupload ! cudadebayer ! cudadownload ! autovideosink
//! ```

mod imp;
pub(super) mod stride;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Debayer(ObjectSubclass<imp::Debayer>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
