// SPDX-License-Identifier: MPL-2.0
//! `cudaipcsrc`: the frames of another process's `cudaipcsink`.
//!
//! ```text
//! gst-launch-1.0 cudaipcsrc address=camera.sock io-mode=import ! cudadownload ! fakesink
//! ```

mod imp;

gst::glib::wrapper! {
    pub struct IpcSrc(ObjectSubclass<imp::IpcSrc>)
        @extends gst_base::PushSrc, gst_base::BaseSrc, gst::Element, gst::Object;
}
