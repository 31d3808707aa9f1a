// SPDX-License-Identifier: MPL-2.0
//! Device and pinned memory, and textures over device memory.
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

/// A plane of texels that have `lanes` bytes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextureShape {
    pub address: u64,
    pub pitch: usize,
    pub size: [u32; 2],
    pub lanes: u32,
}

impl TextureShape {
    /// Whether every GPU since Maxwell takes it.
    pub fn is_valid(&self) -> bool {
        self.address.is_multiple_of(512)
            && self.pitch.is_multiple_of(32)
            && self.pitch < 1 << 20
            && matches!(self.lanes, 1 | 2 | 4)
    }
}

/// Filters linearly, clamps at the edges, and gives each byte as a share of 255.
pub struct Texture {
    context: Arc<Handle>,
    object: u64,
}

impl Texture {
    pub fn new(context: &Context, shape: &TextureShape) -> Result<Self> {
        // SAFETY: zero is a valid value of every field of these two, enums included.
        let (mut resource, mut sampling): (sys::CUDA_RESOURCE_DESC, sys::CUDA_TEXTURE_DESC) =
            unsafe { std::mem::zeroed() };
        resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_PITCH2D;
        resource.res.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
            devPtr: shape.address,
            format: sys::CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
            numChannels: shape.lanes,
            width: shape.size[0] as usize,
            height: shape.size[1] as usize,
            pitchInBytes: shape.pitch,
        };
        sampling.addressMode = [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
        sampling.filterMode = sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        // SAFETY: the descriptions outlive the call, which does not touch the memory.
        let make = || unsafe { fetch!(cuTexObjectCreate(&raw const resource, &raw const sampling, std::ptr::null())) };
        context.handle.create(make, |context, object| Texture { context, object })
    }

    pub fn object(&self) -> u64 {
        self.object
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: the texture is ours.
        self.context.release(|| unsafe { call!(cuTexObjectDestroy(self.object)) });
    }
}
