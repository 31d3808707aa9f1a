// SPDX-License-Identifier: MPL-2.0
//! The real libgstcuda, called as a C application would.

use std::ffi::c_void;
use std::sync::LazyLock;

use gst::ffi::{GstBufferPool, GstContext, GstMemory, GstObject, GstStructure};
use gst::glib::translate::*;
use gst::prelude::*;

use crate::support::driver::sys;

pub static LIBRARY: LazyLock<Option<libloading::Library>> =
    // SAFETY: it is never closed.
    LazyLock::new(|| unsafe { libloading::Library::new("libgstcuda-1.0.so.0") }.ok());

/// Calls a function with the given signature. `None` if this version lacks it.
macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*) -> $result:ty) => {
        // SAFETY: each signature is the one in the library's headers, and the arguments are alive.
        unsafe {
            let function = LIBRARY.as_ref().unwrap().get::<unsafe extern "C" fn($($kind),*) -> $result>(stringify!($name));
            function.ok().map(|function| function($($argument),*))
        }
    };
}
pub(super) use call;

#[repr(C)]
struct CudaMemory {
    base: GstMemory,
    context: *mut GstObject,
    info: gst_video::ffi::GstVideoInfo,
}

pub fn is_cuda_memory(memory: &gst::MemoryRef) -> bool {
    call!(gst_is_cuda_memory(memory.as_ptr() => *const GstMemory) -> i32) == Some(1)
}

/// The context object and the layout that the memory itself carries.
pub fn describe(memory: &gst::MemoryRef) -> (gst::Object, gst_video::VideoInfo) {
    assert!(is_cuda_memory(memory));
    // SAFETY: it is a GstCudaMemory.
    unsafe {
        let memory = &*memory.as_ptr().cast::<CudaMemory>();
        (from_glib_none(memory.context), from_glib_none(&raw const memory.info))
    }
}

/// The object that one of nvcodec's elements would take from `context`.
pub fn accept(element: &gst::Element, context: &gst::ContextRef) -> Option<gst::Object> {
    let mut taken = std::ptr::null_mut();
    call!(gst_cuda_handle_set_context(
        element.as_ptr() => *mut gst::ffi::GstElement, context.as_ptr() => *const GstContext, 0 => i32, &raw mut taken => *mut *mut GstObject
    ) -> i32);
    // SAFETY: the reference, if there is one, is ours.
    unsafe { from_glib_full(taken) }
}

/// A context that the library created, and from 1.24 on one of its streams.
pub struct Theirs {
    pub object: gst::Object,
    stream: Option<*mut c_void>,
}

impl Theirs {
    /// Reports a skip if the library is not installed.
    pub fn new() -> Option<Theirs> {
        crate::support::init();
        if LIBRARY.is_none() {
            crate::support::skip("libgstcuda is not installed");
            return None;
        }
        let raw = call!(gst_cuda_context_new(0 => u32) -> *mut GstObject).unwrap();
        // SAFETY: the reference is ours.
        Some(Theirs {
            object: unsafe { from_glib_full(raw) },
            stream: call!(gst_cuda_stream_new(raw => *mut GstObject) -> *mut c_void),
        })
    }

    pub fn context(&self) -> gst::Context {
        let raw =
            call!(gst_context_new_cuda_context(self.object.as_ptr() => *mut GstObject) -> *mut GstContext).unwrap();
        // SAFETY: the reference is ours.
        unsafe { from_glib_full(raw) }
    }

    /// Its stream, or else the default one.
    pub fn stream(&self) -> sys::CUstream {
        let handle = |stream| call!(gst_cuda_stream_get_handle(stream => *mut c_void) -> sys::CUstream);
        self.stream.and_then(handle).unwrap_or(std::ptr::null_mut())
    }

    /// Makes it work on the default stream, and its memories have none.
    pub fn drop_stream(&mut self) {
        self.stream.take().and_then(|stream| call!(gst_cuda_stream_unref(stream => *mut c_void) -> ()));
    }

    /// Whether its producers may push a frame with work still queued, as they may from 1.24 on.
    pub fn has_streams(&self) -> bool {
        call!(gst_cuda_create_user_token() -> i64).is_some()
    }

    /// Runs `work` with the context current.
    pub fn with<T>(&self, work: impl FnOnce() -> T) -> T {
        assert_eq!(call!(gst_cuda_context_push(self.object.as_ptr() => *mut GstObject) -> i32), Some(1));
        let result = work();
        assert_eq!(call!(gst_cuda_context_pop(std::ptr::null_mut() => *mut c_void) -> i32), Some(1));
        result
    }

    /// A pool of exactly `buffers`, as a decoder's is.
    pub fn pool(&self, caps: &gst::Caps, buffers: u32) -> gst::BufferPool {
        let raw =
            call!(gst_cuda_buffer_pool_new(self.object.as_ptr() => *mut GstObject) -> *mut GstBufferPool).unwrap();
        // SAFETY: the reference is ours.
        let pool: gst::BufferPool = unsafe { from_glib_full(raw) };
        let mut config = pool.config();
        config.set_params(Some(caps), crate::support::caps::info(caps).size() as u32, 0, buffers);
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
        if let Some(stream) = self.stream {
            call!(gst_buffer_pool_config_set_cuda_stream(config.as_mut_ptr() => *mut GstStructure, stream => *mut c_void) -> ());
        }
        pool.set_config(config).unwrap();
        pool.set_active(true).unwrap();
        pool
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        self.drop_stream();
    }
}
