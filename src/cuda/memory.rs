// SPDX-License-Identifier: MPL-2.0
//! Device, pinned and stream-ordered memory, and textures over device memory.
//!
//! None of these knows what work uses it: the owner waits for that before dropping one.

use std::sync::Arc;

use super::context::Handle;
use super::driver::{Raw, call, fetch, sys};
use super::{Context, Result, Stream};

/// What the scratch pool keeps for reuse; anything more goes back to the device.
const RELEASE_THRESHOLD: u64 = 64 << 20;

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

pub(super) struct Pool {
    context: Arc<Handle>,
    raw: Raw<sys::CUmemPoolHandle_st>,
}

impl Pool {
    fn new(context: &Arc<Handle>) -> Result<Pool> {
        use sys::CUmemPool_attribute::*;
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: context.device,
            },
            win32SecurityAttributes: std::ptr::null_mut(),
            reserved: [0; 64],
        };
        // SAFETY: the properties outlive the call.
        let make = || unsafe { fetch!(cuMemPoolCreate(&raw const properties)) };
        let pool = context.create(make, |context, raw| Pool { context, raw: Raw(raw) })?;
        // With internal dependencies, one stalled stream could hold up another's allocation.
        let (mut threshold, mut dependencies) = (RELEASE_THRESHOLD, 0i32);
        // SAFETY: each value has the type that its attribute takes.
        context.with(|| unsafe {
            call!(cuMemPoolSetAttribute(pool.raw.0, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut threshold).cast()))?;
            call!(cuMemPoolSetAttribute(
                pool.raw.0,
                CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
                (&raw mut dependencies).cast()
            ))
        })?;
        Ok(pool)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and the driver frees it after its last pending free.
        self.context.release(|| unsafe { call!(cuMemPoolDestroy(self.raw.0)) });
    }
}

impl Context {
    /// The scratch pool's used and reserved bytes.
    pub fn scratch_usage(&self) -> Result<(u64, u64)> {
        use sys::CUmemPool_attribute::*;
        let Some(pool) = self.pool.lock().clone() else { return Ok((0, 0)) };
        let read = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: both attributes are 64-bit numbers.
            unsafe { call!(cuMemPoolGetAttribute(pool.raw.0, attribute, (&raw mut bytes).cast())) }.map(|()| bytes)
        };
        self.handle.with(|| Ok((read(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?, read(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?)))
    }
}

/// Memory for the work of one stream. It may be dropped as soon as that work is queued.
pub struct Scratch {
    stream: Arc<Stream>,
    address: u64,
    _pool: Arc<Pool>,
}

impl Scratch {
    pub fn new(context: &Context, stream: &Arc<Stream>, size: usize) -> Result<Self> {
        let pool = match &mut *context.pool.lock() {
            Some(pool) => pool.clone(),
            slot => slot.insert(Arc::new(Pool::new(&context.handle)?)).clone(),
        };
        // SAFETY: the pool and the stream are alive.
        let make = || unsafe { fetch!(cuMemAllocFromPoolAsync(size, pool.raw.0, stream.raw.0)) };
        context.handle.create(make, |_, address| Scratch { stream: stream.clone(), address, _pool: pool.clone() })
    }

    pub fn holding(context: &Context, stream: &Arc<Stream>, words: &[u32]) -> Result<Self> {
        let size = size_of_val(words);
        let scratch = Self::new(context, stream, size)?;
        // SAFETY: both sides have `size` bytes, and a pageable source is read before the call returns.
        context.handle.with(|| unsafe {
            call!(cuMemcpyHtoDAsync_v2(scratch.address, words.as_ptr().cast(), size, stream.raw.0))
        })?;
        Ok(scratch)
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and only this stream's earlier work uses it.
        self.stream.context.release(|| unsafe { call!(cuMemFreeAsync(self.address, self.stream.raw.0)) });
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
