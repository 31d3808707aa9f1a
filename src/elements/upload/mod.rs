// SPDX-License-Identifier: MPL-2.0
//! `cudaupload`: host, OpenGL or DMABuf memory to the device.
//!
//! ```text
//! gst-launch-1.0 videotestsrc ! cudaupload ! "video/x-raw(memory:CUDAMemory)" ! fakesink
//! ```

#[cfg(feature = "gl")]
mod from_gl;
mod imp;

use super::base::Transform;

gst::glib::wrapper! {
    pub struct Upload(ObjectSubclass<imp::Upload>) @extends Transform, gst_base::BaseTransform, gst::Element, gst::Object;
}
