// SPDX-License-Identifier: MPL-2.0
//! The functions of `bindings/c/gstrscuda.h`, which states each one's contract.
//!
//! Every pointer is null or what the header says it is: that is the invariant of each `unsafe` here.

mod batch;
mod context;
mod external;
mod frame;
#[cfg(test)]
mod layout;

use std::panic::{AssertUnwindSafe, catch_unwind};

use gst::glib::ffi::{GError, gboolean};
use gst::glib::{self, translate::*};

use super::exported;
use crate::memory::Error;
use crate::video::Refusal;

/// Runs a function's body. A failure or a panic goes to `error`, which may be null.
unsafe fn reporting<T>(error: *mut *mut GError, work: impl FnOnce() -> Result<T, glib::Error>) -> Option<T> {
    let panicked = |_| Err(exported(Error::Failed("an internal error, which was printed on stderr".into())));
    // SAFETY: `error` is null or may be set, and takes the GError over.
    let report = |cause: glib::Error| unsafe { glib::ffi::g_propagate_error(error, cause.into_glib_ptr()) };
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked).map_err(report).ok()
}

/// An argument that must not be null. `T` may be a gstreamer-rs `Ref` type over the C structure.
unsafe fn required<'a, T>(name: &str, pointer: *const T) -> Result<&'a T, glib::Error> {
    // SAFETY: the pointer is null or alive for the call.
    unsafe { pointer.as_ref() }.ok_or_else(|| exported(Refusal(format!("{name} is NULL")).into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_register(error: *mut *mut GError) -> gboolean {
    // SAFETY: the header's contract.
    unsafe { reporting(error, super::register) }.is_some().into_glib()
}
