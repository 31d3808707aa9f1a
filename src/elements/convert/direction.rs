// SPDX-License-Identifier: MPL-2.0
//! The GstVideoDirection interface, which the bindings lack. It has one property and no methods.

use gst::glib;
use gst::subclass::prelude::*;

glib::wrapper! {
    pub struct VideoDirection(Interface<gst_video::ffi::GstVideoDirection, gst_video::ffi::GstVideoDirectionInterface>);

    match fn {
        type_ => || gst_video::ffi::gst_video_direction_get_type(),
    }
}

// SAFETY: the interface has no methods to fill in.
unsafe impl<T: ObjectSubclass> IsImplementable<T> for VideoDirection {}
