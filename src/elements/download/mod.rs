// SPDX-License-Identifier: MPL-2.0
//! `cudadownload`: device memory to the host or to OpenGL.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! cudaupload ! cudaconvert ! cudadownload ! autovideosink
//! ```

mod imp;
mod tensors;
#[cfg(feature = "gl")]
mod to_gl;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Download(ObjectSubclass<imp::Download>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
