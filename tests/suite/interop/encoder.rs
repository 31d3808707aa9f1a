// SPDX-License-Identifier: MPL-2.0
//! A stand-in for `nvh264enc`, which makes the calls that it makes to take a frame, and then reads what NVENC would.
//!
//! It follows `gst_nv_encoder_prepare_task_input_cuda` of the running version, and from 1.24 on
//! `GstNvEncObject::acquireResourceCuda`.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc;
use std::time::Duration;

use gst::ffi::{GST_MAP_READ, GstMemory};
use gst::glib::ffi::GDestroyNotify;
use gst_video::VideoInfo;
use gstrscuda::api;

use super::libgstcuda::{self, LIBRARY, call};
use crate::support::driver::{MAP_CUDA, Primary, Spinner, cuda, mapped, sys};
use crate::support::{self, Frame, Layout, caps};

const NEED_SYNC: u32 = gst::ffi::GST_MEMORY_FLAG_LAST << 2;
/// Many times what a frame takes from a test to the encoder.
const DELAY: Duration = Duration::from_millis(5);

/// What NVENC knows of a memory.
struct Registration {
    address: u64,
    undone: mpsc::Sender<bool>,
}

/// The library calls this with the context current.
unsafe extern "C" fn unregister(registration: *mut c_void) {
    // SAFETY: it is the box from `Encoder::register`, and an unknown address is no error.
    unsafe {
        let Registration { address, undone } = *Box::from_raw(registration.cast());
        let (mut attribute, mut kind) = (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
        sys::cuPointerGetAttributes(1, &mut attribute, &mut (&raw mut kind).cast(), address);
        let _ = undone.send(kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32);
    }
}

pub struct Encoder {
    context: gst::Object,
    /// `None` in 1.22, which registers each frame anew.
    token: Option<i64>,
    /// Whether it works on the stream of its first frame, as `nvautogpuh264enc` does.
    pub adopts_stream: bool,
    adopted: Option<*mut c_void>,
    /// NVENC's, which is ordered with no other.
    engine: sys::CUstream,
    /// For the work that makes writers late.
    pub other: sys::CUstream,
    spinner: Spinner,
    undone: (mpsc::Sender<bool>, mpsc::Receiver<bool>),
    pub registrations: usize,
    /// The frames that it could not take in place.
    pub copies: usize,
    _gpu: Primary,
}

impl Encoder {
    /// Reports a skip if libgstcuda is not installed.
    pub fn new() -> Option<Self> {
        support::init();
        let Ok(context) = api::Context::primary(0).unwrap().to_gst().structure().get("gst.cuda.context") else {
            support::skip("libgstcuda is not installed");
            return None;
        };
        let gpu = Primary::enter(0);
        let [engine, other] = [(); 2].map(|()| {
            let mut stream = null_mut();
            cuda!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32));
            stream
        });
        Some(Encoder {
            context,
            token: call!(gst_cuda_create_user_token() -> i64),
            adopts_stream: false,
            adopted: None,
            engine,
            other,
            spinner: gpu.spinner(),
            undone: mpsc::channel(),
            registrations: 0,
            copies: 0,
            _gpu: gpu,
        })
    }

    /// Queues a slow kernel on [`Encoder::other`].
    pub fn stall(&self) {
        self.spinner.spin(self.other, DELAY);
    }

    /// Makes the next write to a buffer wait for a slow kernel. It maps nothing.
    pub fn delay_next_write(&self, buffer: &gst::BufferRef, caps: &gst::Caps) {
        // SAFETY: the stream is of the frame's context.
        unsafe { api::Frame::readable(buffer, caps).unwrap().on_stream(self.other.cast(), |_| self.stall()) }.unwrap();
    }

    /// For each registration that has been undone, whether the device memory was still there.
    pub fn undone(&self) -> Vec<bool> {
        self.undone.1.try_iter().collect()
    }

    /// NVENC is told only an address, a size and a pitch.
    fn read(&self, address: u64, own: &VideoInfo, stream: sys::CUstream) -> Frame {
        let (pitch, mut offsets, mut size) = (own.stride()[0], Vec::new(), 0);
        for plane in 0..own.n_planes() as usize {
            offsets.push(size);
            size += support::rows(own, plane) * pitch as usize;
        }
        let (strides, mut bytes) = (vec![pitch; offsets.len()], vec![0u8; size]);
        let padding = pitch as usize - support::row_bytes(own, offsets.len() - 1);
        cuda!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, size - padding, stream));
        cuda!(cuStreamSynchronize(stream));
        Frame { info: own.clone(), layout: Layout { offsets, strides, size, memory_per_plane: false }, bytes }
    }

    /// The memory's address. Only the first time is it mapped.
    fn register(&mut self, memory: &gst::MemoryRef, token: i64) -> u64 {
        let raw = memory.as_mut_ptr();
        let known = call!(gst_cuda_memory_get_token_data(raw => *mut GstMemory, token => i64) -> *const Registration);
        // SAFETY: the token only holds a registration, which lives as long as the memory.
        if let Some(registration) = unsafe { known.unwrap().as_ref() } {
            return registration.address;
        }
        self.registrations += 1;
        let address = mapped(memory, GST_MAP_READ | MAP_CUDA, |address| address).unwrap();
        let registration = Box::into_raw(Box::new(Registration { address, undone: self.undone.0.clone() }));
        call!(gst_cuda_memory_set_token_data(
            raw => *mut GstMemory, token => i64, registration => *mut Registration, Some(unregister) => GDestroyNotify
        ) -> ());
        address
    }

    /// The picture that would be encoded.
    pub fn encode(&mut self, buffer: &gst::BufferRef, caps: &gst::Caps) -> Frame {
        let (memory, raw) = (buffer.peek_memory(0), buffer.peek_memory(0).as_mut_ptr());
        let described = libgstcuda::is_cuda_memory(memory).then(|| libgstcuda::describe(memory));
        let Some((_, own)) = described.filter(|(context, _)| *context == self.context) else {
            self.copies += 1;
            return Frame::from_buffer(buffer, &caps::info(caps));
        };
        let Some(token) = self.token else {
            return mapped(memory, GST_MAP_READ | MAP_CUDA, |address| self.read(address, &own, self.engine)).unwrap();
        };

        let stream = call!(gst_cuda_memory_get_stream(raw => *mut GstMemory) -> *mut c_void).unwrap();
        if self.adopts_stream && self.adopted.is_none() && !stream.is_null() {
            self.adopted = call!(gst_cuda_stream_ref(stream => *mut c_void) -> *mut c_void);
        }
        let address = self.register(memory, token);
        if self.adopted != Some(stream) {
            call!(gst_cuda_memory_sync(raw => *mut GstMemory) -> ());
        }
        let handle = |stream| call!(gst_cuda_stream_get_handle(stream => *mut c_void) -> sys::CUstream);
        let frame = self.read(address, &own, self.adopted.and_then(handle).unwrap_or(self.engine));
        // SAFETY: the memory is alive. The encoder does this when it has finished a frame.
        unsafe { (*raw).mini_object.flags &= !NEED_SYNC };
        frame
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.adopted.and_then(|stream| call!(gst_cuda_stream_unref(stream => *mut c_void) -> ()));
        for stream in [self.engine, self.other] {
            // SAFETY: the stream is ours.
            unsafe { sys::cuStreamDestroy_v2(stream) };
        }
    }
}
