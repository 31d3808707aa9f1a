// SPDX-License-Identifier: MPL-2.0
//! `cudaipcsink`: shares frames with the `cudaipcsrc` elements of other processes.
//!
//! ```text
//! gst-launch-1.0 videotestsrc is-live=true ! cudaupload ! cudaipcsink address=camera.sock
//! ```

mod imp;
mod sender;

gst::glib::wrapper! {
    pub struct IpcSink(ObjectSubclass<imp::IpcSink>) @extends gst_base::BaseSink, gst::Element, gst::Object;
}
