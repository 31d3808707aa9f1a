// SPDX-License-Identifier: MPL-2.0
//! `cudadeinterlace`: a progressive frame for each field.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! interlace ! cudaupload ! cudadeinterlace ! cudadownload ! video/x-raw ! fakesink
//! ```

mod history;
mod imp;
mod pictures;
mod settings;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Deinterlacer(ObjectSubclass<imp::Deinterlacer>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
