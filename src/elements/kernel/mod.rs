// SPDX-License-Identifier: MPL-2.0
//! `cudakernel`: the user's own kernel on each frame.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! cudaupload ! cudakernel location=invert.ptx ! cudadownload ! autovideosink
//! ```

mod imp;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Kernel(ObjectSubclass<imp::Kernel>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
