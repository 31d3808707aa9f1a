// SPDX-License-Identifier: MPL-2.0

//! An application's own use of the driver.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys as cu;
use gstrscuda::api::Plane;

/// A stream and some memory. Their context is current while it lives.
pub struct App {
    stream: cu::CUstream,
    pub memory: u64,
}

// SAFETY (every block here): the context outlives the `App`, and the ranges lie in their allocations.
impl App {
    pub fn new(context: *mut c_void, bytes: usize) -> Self {
        let mut app = App { stream: null_mut(), memory: 0 };
        unsafe {
            cu::cuCtxPushCurrent_v2(context.cast()).result().unwrap();
            cu::cuStreamCreate(&mut app.stream, cu::CUstream_flags::CU_STREAM_NON_BLOCKING as u32).result().unwrap();
            cu::cuMemAlloc_v2(&mut app.memory, bytes).result().unwrap();
        }
        app
    }

    pub fn stream(&self) -> *mut c_void {
        self.stream.cast()
    }

    pub fn queue_fill(&self, address: u64, value: u8, bytes: usize) {
        unsafe { cu::cuMemsetD8Async(address, value, bytes, self.stream) }.result().unwrap();
    }

    pub fn queue_write(&self, bytes: &[u8]) {
        unsafe { cu::cuMemcpyHtoDAsync_v2(self.memory, bytes.as_ptr().cast(), bytes.len(), self.stream) }
            .result()
            .unwrap();
    }

    /// Queues copies of the planes' rows into its memory, with no padding. Returns their size.
    pub fn queue_gather(&self, planes: &[Plane]) -> usize {
        let rows = planes
            .iter()
            .flat_map(|plane| (0..plane.rows).map(|y| (plane.address + (y * plane.stride) as u64, plane.row_bytes)));
        rows.fold(0, |size, (row, bytes)| {
            unsafe { cu::cuMemcpyDtoDAsync_v2(self.memory + size as u64, row, bytes, self.stream) }.result().unwrap();
            size + bytes
        })
    }

    pub fn read(&self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0u8; size];
        unsafe {
            cu::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), self.memory, size, self.stream).result().unwrap();
            cu::cuStreamSynchronize(self.stream).result().unwrap();
        }
        bytes
    }
}

impl Drop for App {
    fn drop(&mut self) {
        unsafe {
            cu::cuStreamSynchronize(self.stream);
            cu::cuMemFree_v2(self.memory);
            cu::cuStreamDestroy_v2(self.stream);
            cu::cuCtxPopCurrent_v2(&mut null_mut());
        }
    }
}

/// Runs `work` with a context that is not the primary one, and is not current.
pub fn with_own_context(work: impl FnOnce(*mut c_void)) {
    let mut context = null_mut();
    // SAFETY: `work` leaves nothing that uses the context.
    unsafe {
        cu::cuCtxCreate_v2(&mut context, 0, 0).result().unwrap();
        cu::cuCtxPopCurrent_v2(&mut null_mut()).result().unwrap();
        work(context.cast());
        cu::cuCtxDestroy_v2(context).result().unwrap();
    }
}
