// SPDX-License-Identifier: MPL-2.0
//! Contexts, which C holds as a GstContext, and wrapped memory.

use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

use gst::ffi::{GstBuffer, GstContext};
use gst::glib::ffi::{GDestroyNotify, GError};
use gst::glib::translate::IntoGlibPtr;

use super::{reporting, required};
use crate::api::{Context, Plane};

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_context_new(raw: *mut c_void, error: *mut *mut GError) -> *mut GstContext {
    // SAFETY: the header's contract.
    unsafe { reporting(error, || Ok(Context::from_raw(raw)?.to_gst())) }.into_glib_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_context_new_primary(device: c_uint, error: *mut *mut GError) -> *mut GstContext {
    // SAFETY: the header's contract.
    unsafe { reporting(error, || Ok(Context::primary(device)?.to_gst())) }.into_glib_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_context_get_handle(context: *const gst::ContextRef) -> *mut c_void {
    // SAFETY: the header's contract.
    unsafe { reporting(null_mut(), || Ok(Context::from_gst(required("context", context)?)?.as_raw())) }
        .unwrap_or_default()
}

/// Calls the application's function when it is dropped.
pub(super) struct Notice(pub GDestroyNotify, pub *mut c_void);

// SAFETY: the header says that the function is called on any thread.
unsafe impl Send for Notice {}
// SAFETY: a reference gives access to nothing.
unsafe impl Sync for Notice {}

impl Drop for Notice {
    fn drop(&mut self) {
        // SAFETY: the header's contract; this happens once.
        self.0.inspect(|notify| unsafe { notify(self.1) });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_buffer_new_wrapped(
    context: *const gst::ContextRef,
    caps: *const gst::CapsRef,
    planes: *const Plane,
    n_planes: c_uint,
    stream: *mut c_void,
    user_data: *mut c_void,
    notify: GDestroyNotify,
    error: *mut *mut GError,
) -> *mut GstBuffer {
    let notice = Notice(notify, user_data);
    // SAFETY: the header's contract.
    unsafe {
        reporting(error, || {
            required("planes", planes)?;
            let planes = std::slice::from_raw_parts(planes, n_planes as usize);
            let planes: Vec<_> = planes.iter().map(|plane| (plane.address, plane.stride)).collect();
            Context::from_gst(required("context", context)?)?.wrap(required("caps", caps)?, &planes, stream, notice)
        })
    }
    .into_glib_ptr()
}
