// SPDX-License-Identifier: MPL-2.0
//! The plugin's C functions, from whichever copy of it serves this process.
//!
//! This module has a copy built in, but an installed one may have been loaded first, and only that
//! would know its own memory.

use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use gst::ffi::{GST_MAP_READ, GstBuffer, GstCaps, GstContext, GstMapFlags};
use gst::glib::ffi::{GDestroyNotify, GError, gboolean};
use gst::glib::translate::from_glib_full;
use gstrscuda::api::{self, Plane};
use parking_lot::Mutex;
use pyo3::PyResult;

use crate::{Error, fork, raised};

type Raw = *mut c_void;
type Failure = *mut *mut GError;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Plugin {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        fn open() -> Result<Plugin, Box<dyn std::error::Error>> {
            api::register()?;
            let file = api::library_in_use().ok_or("its file is unknown")?;
            // SAFETY: the library is loaded already and stays so, and these are the header's signatures.
            unsafe {
                let library = std::mem::ManuallyDrop::new(libloading::Library::new(&file)?);
                let missing = |name| format!("{} was loaded first, and it has no gst_rs_cuda_{name}", file.display());
                Ok(Plugin {
                    $($name: *library.get(concat!("gst_rs_cuda_", stringify!($name))).map_err(|_| missing(stringify!($name)))?,)*
                })
            }
        }
    };
}

functions! {
    context_new_primary(c_uint, Failure) -> *mut GstContext;
    context_get_handle(*const GstContext) -> Raw;
    frame_new(*const GstBuffer, *const GstCaps, GstMapFlags, Failure) -> Raw;
    frame_free(Raw) -> ();
    frame_get_plane(Raw, c_uint) -> *const Plane;
    frame_get_context(Raw) -> Raw;
    frame_get_device(Raw) -> c_uint;
    frame_acquire(Raw, Raw, Failure) -> gboolean;
    frame_release(Raw, Raw, Failure) -> gboolean;
    buffer_new_wrapped(*const GstContext, *const GstCaps, *const Plane, c_uint, Raw, Raw, GDestroyNotify, Failure) -> *mut GstBuffer;
}

pub fn get() -> PyResult<&'static Plugin> {
    static PLUGIN: LazyLock<Result<Plugin, String>> = LazyLock::new(|| open().map_err(|error| error.to_string()));
    fork::check()?;
    PLUGIN.as_ref().map_err(|reason| Error::new_err(format!("cannot use the rscuda plugin: {reason}")))
}

fn checked<T>(call: impl FnOnce(Failure) -> T) -> PyResult<T> {
    let mut error = null_mut();
    let result = call(&mut error);
    // SAFETY: the function has handed the error over.
    if error.is_null() { Ok(result) } else { Err(raised(unsafe { from_glib_full(error) })) }
}

impl Plugin {
    /// A device's primary context. It is kept, as the CUDA runtime keeps it.
    pub fn primary(&self, device: u32) -> PyResult<gst::Context> {
        static CONTEXTS: Mutex<BTreeMap<u32, gst::Context>> = Mutex::new(BTreeMap::new());
        let mut contexts = CONTEXTS.lock();
        if let Some(context) = contexts.get(&device) {
            return Ok(context.clone());
        }
        // SAFETY: on success the result is a new reference.
        let context = unsafe { from_glib_full(checked(|error| (self.context_new_primary)(device, error))?) };
        fork::claim();
        Ok(contexts.entry(device).or_insert(context).clone())
    }

    pub fn frame(&'static self, buffer: &gst::BufferRef, caps: &gst::CapsRef) -> PyResult<Frame> {
        // SAFETY: both are alive.
        let raw = checked(|error| unsafe { (self.frame_new)(buffer.as_ptr(), caps.as_ptr(), GST_MAP_READ, error) })?;
        Ok(Frame { plugin: self, raw })
    }

    /// A buffer whose readers wait for the default stream.
    ///
    /// # Safety
    /// `owner` keeps the planes allocated.
    pub unsafe fn wrap<T: Send>(
        &self,
        device: u32,
        caps: &gst::CapsRef,
        planes: &[Plane],
        owner: T,
    ) -> PyResult<gst::Buffer> {
        unsafe extern "C" fn release<T>(owner: Raw) {
            // SAFETY: the box from below, given back once.
            drop(unsafe { Box::from_raw(owner.cast::<T>()) });
        }
        let (context, count) = (self.primary(device)?, planes.len() as c_uint);
        let owner = Box::into_raw(Box::new(owner)).cast();
        // SAFETY: the caller's promise. On success the result is a new reference.
        unsafe {
            let wrap = |error| {
                (self.buffer_new_wrapped)(
                    context.as_ptr(),
                    caps.as_ptr(),
                    planes.as_ptr(),
                    count,
                    null_mut(),
                    owner,
                    Some(release::<T>),
                    error,
                )
            };
            Ok(from_glib_full(checked(wrap)?))
        }
    }
}

/// A `GstRsCudaFrame`. `raw` is alive until it is dropped, which is all that the calls on it need.
pub struct Frame {
    plugin: &'static Plugin,
    raw: Raw,
}

// SAFETY: any thread may call any function of the header.
unsafe impl Send for Frame {}
// SAFETY: as above.
unsafe impl Sync for Frame {}

impl Frame {
    pub fn planes(&self) -> Vec<Plane> {
        // SAFETY: the frame is alive, and so is a plane that is not null.
        (0..).map_while(|index| unsafe { (self.plugin.frame_get_plane)(self.raw, index).as_ref().copied() }).collect()
    }

    pub fn device(&self) -> u32 {
        // SAFETY: the frame is alive.
        unsafe { (self.plugin.frame_get_device)(self.raw) }
    }

    pub fn is_in_primary_context(&self) -> PyResult<bool> {
        let primary = self.plugin.primary(self.device())?;
        // SAFETY: both are alive.
        Ok(unsafe { (self.plugin.frame_get_context)(self.raw) == (self.plugin.context_get_handle)(primary.as_ptr()) })
    }

    /// # Safety
    /// `stream` is a `CUstream` of the frame's context.
    pub unsafe fn acquire(&self, stream: usize) -> PyResult<()> {
        // SAFETY: the caller's promise.
        checked(|error| unsafe { (self.plugin.frame_acquire)(self.raw, stream as Raw, error) }).map(drop)
    }

    /// # Safety
    /// As for [`Frame::acquire`].
    pub unsafe fn release(&self, stream: usize) -> PyResult<()> {
        // SAFETY: the caller's promise.
        checked(|error| unsafe { (self.plugin.frame_release)(self.raw, stream as Raw, error) }).map(drop)
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        // SAFETY: the frame is ours.
        unsafe { (self.plugin.frame_free)(self.raw) }
    }
}
