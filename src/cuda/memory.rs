// SPDX-License-Identifier: MPL-2.0
//! Device memory, and host memory that is pinned or registered.
//!
//! None of these knows what work uses it: the owner waits for that before dropping one.

use std::sync::Arc;

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Context, Result, Stream};

pub struct DeviceMemory {
    context: Arc<Handle>,
    address: u64,
}

impl DeviceMemory {
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        // SAFETY: takes no pointer but its result.
        let make = || unsafe { fetch!(cuMemAlloc_v2(size)) };
        context.handle.create(make, |context, address| DeviceMemory { context, address })
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Stream {
    /// Queues a copy of `bytes`, which are read before this returns.
    ///
    /// # Safety
    /// `address` is device memory with room for them, which lives until that is done.
    pub unsafe fn send(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // The driver puts this much pageable memory into the stream itself. With more it may wait for the stream.
        const INLINE: usize = 64 << 10;
        (address..).step_by(INLINE).zip(bytes.chunks(INLINE)).try_for_each(|(to, part)| {
            // SAFETY: the caller's promise.
            self.context
                .with(|| unsafe { call!(cuMemcpyHtoDAsync_v2(to, part.as_ptr().cast(), part.len(), self.raw.0)) })
        })
    }

    /// Queues filling `size` bytes with zeros.
    ///
    /// # Safety
    /// They are device memory that lives until that is done.
    pub unsafe fn clear(&self, address: u64, size: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.context.with(|| unsafe { call!(cuMemsetD8Async(address, 0, size, self.raw.0)) })
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        self.context.release(|| unsafe { call!(cuMemFree_v2(self.address)) });
    }
}

/// Page-locked host memory that any context can copy at full speed.
pub struct PinnedMemory {
    context: Arc<Handle>,
    data: Raw<std::ffi::c_void>,
}

impl PinnedMemory {
    /// Filled with zeros, since row padding ends up in files.
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        // SAFETY: takes no pointer but its result.
        let make = || unsafe { fetch!(cuMemHostAlloc(size, sys::CU_MEMHOSTALLOC_PORTABLE)) };
        let memory = context.handle.create(make, |context, data| PinnedMemory { context, data: Raw(data) })?;
        // SAFETY: the allocation has `size` bytes and no other user yet.
        unsafe { memory.data.0.write_bytes(0, size) };
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.data.0 as u64
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        self.context.release(|| unsafe { call!(cuMemFreeHost(self.data.0)) });
    }
}

/// Someone else's host memory, page-locked so that any context can copy it at full speed.
pub struct RegisteredMemory {
    context: Arc<Handle>,
    address: u64,
}

impl RegisteredMemory {
    /// # Safety
    /// `size` bytes at `address` stay mapped for as long as the result lives.
    pub unsafe fn new(context: &Context, address: u64, size: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        let make = || unsafe { call!(cuMemHostRegister_v2(address as _, size, sys::CU_MEMHOSTREGISTER_PORTABLE)) };
        context.handle.create(make, |context, ()| RegisteredMemory { context, address })
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for RegisteredMemory {
    fn drop(&mut self) {
        // SAFETY: the registration is ours.
        self.context.release(|| unsafe { call!(cuMemHostUnregister(self.address as _)) });
    }
}
