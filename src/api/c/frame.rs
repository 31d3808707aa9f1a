// SPDX-License-Identifier: MPL-2.0
//! `GstRsCudaFrame`, which is a boxed [`Frame`].

use std::ffi::{c_uint, c_void};
use std::ptr::{null, null_mut};

use gst::ffi::{GST_MAP_WRITE, GstMapFlags};
use gst::glib::ffi::{GError, gboolean};
use gst::glib::translate::{IntoGlib, from_glib_none};

use super::{reporting, required};
use crate::api::{Frame, Plane, entered, exported};

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_frame_new(
    buffer: *const gst::BufferRef,
    caps: *const gst::CapsRef,
    flags: GstMapFlags,
    error: *mut *mut GError,
) -> Option<Box<Frame>> {
    // SAFETY: the header's contract.
    unsafe {
        reporting(error, || {
            let (buffer, caps) = (required("buffer", buffer)?, required("caps", caps)?);
            let mut frame = Box::new(entered(|| Frame::new(buffer, caps, flags & GST_MAP_WRITE != 0))?);
            frame._reference = Some(from_glib_none(buffer.as_ptr()));
            Ok(frame)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_frame_free(frame: Option<Box<Frame>>) {
    // SAFETY: there is no error to set.
    unsafe {
        reporting(null_mut(), || {
            drop(frame);
            Ok(())
        })
    };
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_frame_get_plane(frame: Option<&Frame>, index: c_uint) -> *const Plane {
    frame.and_then(|frame| frame.planes().get(index as usize)).map_or(null(), std::ptr::from_ref)
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_frame_get_context(frame: Option<&Frame>) -> *mut c_void {
    frame.map_or(null_mut(), Frame::raw_context)
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_frame_get_device(frame: Option<&Frame>) -> c_uint {
    frame.map_or(0, Frame::device)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_frame_acquire(
    frame: *const Frame,
    stream: *mut c_void,
    error: *mut *mut GError,
) -> gboolean {
    // SAFETY: the header's contract.
    unsafe { reporting(error, || required("frame", frame)?.acquire(stream).map_err(exported)) }.is_some().into_glib()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_frame_release(
    frame: *const Frame,
    stream: *mut c_void,
    error: *mut *mut GError,
) -> gboolean {
    // SAFETY: the header's contract.
    unsafe { reporting(error, || required("frame", frame)?.release(stream).map_err(exported)) }.is_some().into_glib()
}
