// SPDX-License-Identifier: MPL-2.0
//! The CUDA context that an application shares with its pipelines.

use std::ffi::c_void;
use std::sync::{Arc, Weak};

use gst::glib;
use parking_lot::Mutex;

use super::entered;
use crate::cuda;
use crate::memory::Gpu;
use crate::negotiation::context::{describe, publish, read};
use crate::video::refuse;

/// A CUDA context that pipelines can run in. Clones stand for the same context.
#[derive(Clone)]
pub struct Context(pub(super) Arc<Gpu>);

impl Context {
    /// The device's primary context: the one that the CUDA runtime uses, and elements by default.
    pub fn primary(device: u32) -> Result<Self, glib::Error> {
        entered(|| publish(cuda::Context::primary(device)?).map(Context))
    }

    /// The application's own `CUcontext`.
    ///
    /// # Safety
    /// The context outlives the result, and every pipeline and buffer that comes to use it.
    pub unsafe fn from_raw(raw: *mut c_void) -> Result<Self, glib::Error> {
        // nvcodec compares context objects, so each handle must get only one.
        static BORROWED: Mutex<Vec<Weak<cuda::Context>>> = Mutex::new(Vec::new());
        entered(|| {
            if raw.is_null() {
                refuse!("the CUcontext is null");
            }
            let mut borrowed = BORROWED.lock();
            borrowed.retain(|context| context.strong_count() > 0);
            if let Some(known) = borrowed.iter().filter_map(Weak::upgrade).find(|context| context.raw() == raw) {
                return publish(known).map(Context);
            }
            // SAFETY: the caller's promise.
            let mut context = unsafe { cuda::Context::borrowed(raw, Box::new(())) }?;
            if context.is_primary()? {
                context = cuda::Context::primary(context.device_id())?;
            }
            borrowed.push(Arc::downgrade(&context));
            publish(context).map(Context)
        })
    }

    /// The context in what [`Context::to_gst`] made, or in an element's `have-context` message.
    pub fn from_gst(context: &gst::ContextRef) -> Result<Self, glib::Error> {
        entered(|| match read(context)? {
            Some(gpu) => Ok(Context(gpu)),
            None => refuse!("a GstContext of type {} holds no CUDA context", context.context_type()),
        })
    }

    /// What to pass to a pipeline's `set_context` before it leaves NULL.
    pub fn to_gst(&self) -> gst::Context {
        describe(&self.0, true)
    }

    /// The `CUcontext`.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.context.raw()
    }

    pub fn device(&self) -> u32 {
        self.0.context.device_id()
    }
}
