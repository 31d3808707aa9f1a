// SPDX-License-Identifier: MPL-2.0
//! Another API's memory and semaphores, from opaque descriptors.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Context, Error, Fence, Result, Rows, Stream};

impl Context {
    /// What Vulkan and OpenGL know the device by.
    pub fn device_uuid(&self) -> Result<[u8; 16]> {
        // SAFETY: these take no pointers but their results.
        let uuid = unsafe {
            // The second version, from CUDA 11.4, differs only in that it tells MIG instances apart.
            match fetch!(cuDeviceGetUuid_v2(self.handle.device)) {
                Err(Error::MissingSymbol(_)) => fetch!(cuDeviceGetUuid(self.handle.device)),
                found => found,
            }
        };
        Ok(uuid?.bytes.map(|byte| byte as u8))
    }
}

pub struct ExternalMemory {
    context: Arc<Handle>,
    raw: Raw<sys::CUextMemory_st>,
    size: u64,
}

impl ExternalMemory {
    pub fn import(context: &Context, descriptor: OwnedFd, size: u64, dedicated: bool) -> Result<Self> {
        let description = sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC {
            type_: sys::CUexternalMemoryHandleType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            handle: sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC_st__bindgen_ty_1 { fd: descriptor.as_raw_fd() },
            size,
            flags: if dedicated { sys::CUDA_EXTERNAL_MEMORY_DEDICATED } else { 0 },
            reserved: [0; 16],
        };
        // SAFETY: the description outlives the call.
        let make = || unsafe { fetch!(cuImportExternalMemory(&raw const description)) };
        context.handle.create(make, |context, raw| {
            // It is the driver's now.
            std::mem::forget(descriptor);
            ExternalMemory { context, raw: Raw(raw), size }
        })
    }

    /// All of it, as device memory.
    pub fn into_buffer(self) -> Result<ExternalBuffer> {
        let whole = sys::CUDA_EXTERNAL_MEMORY_BUFFER_DESC { offset: 0, size: self.size, flags: 0, reserved: [0; 16] };
        let (context, raw) = (self.context.clone(), self.raw.0);
        // SAFETY: the memory is alive, and the description outlives the call.
        let make = || unsafe { fetch!(cuExternalMemoryGetMappedBuffer(raw, &raw const whole)) };
        context.create(make, |_, address| ExternalBuffer { address, memory: self })
    }

    /// The 2D image at `offset`, whose texels have 1, 2, 4 or 8 bytes.
    pub fn into_image(self, offset: u64, size: [u32; 2], texel: usize, rendered_to: bool) -> Result<ExternalImage> {
        use sys::CUarray_format::{CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT16};
        let description = sys::CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC {
            offset,
            arrayDesc: sys::CUDA_ARRAY3D_DESCRIPTOR {
                Width: size[0] as usize,
                Height: size[1] as usize,
                Depth: 0,
                Format: if texel == 8 { CU_AD_FORMAT_UNSIGNED_INT16 } else { CU_AD_FORMAT_UNSIGNED_INT8 },
                NumChannels: texel.min(4) as u32,
                Flags: if rendered_to { sys::CUDA_ARRAY3D_COLOR_ATTACHMENT } else { 0 },
            },
            numLevels: 1,
            reserved: [0; 16],
        };
        let (context, raw) = (self.context.clone(), self.raw.0);
        // SAFETY: the memory is alive, and the description outlives the call.
        let make = || unsafe { fetch!(cuExternalMemoryGetMappedMipmappedArray(raw, &raw const description)) };
        let [row_bytes, rows] = [size[0] as usize * texel, size[1] as usize];
        context.create(make, |_, levels| ExternalImage { levels: Raw(levels), row_bytes, rows, memory: self })
    }
}

impl Drop for ExternalMemory {
    fn drop(&mut self) {
        // SAFETY: the import is ours, and what was mapped from it has gone.
        self.context.release(|| unsafe { call!(cuDestroyExternalMemory(self.raw.0)) });
    }
}

pub struct ExternalBuffer {
    address: u64,
    memory: ExternalMemory,
}

impl ExternalBuffer {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for ExternalBuffer {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        self.memory.context.release(|| unsafe { call!(cuMemFree_v2(self.address)) });
    }
}

pub struct ExternalImage {
    levels: Raw<sys::CUmipmappedArray_st>,
    row_bytes: usize,
    rows: usize,
    memory: ExternalMemory,
}

impl ExternalImage {
    /// Queues a copy of the whole image into device memory.
    ///
    /// # Safety
    /// `to` has room for it, and both live until the copy is done.
    pub unsafe fn copy_to(&self, to: Rows, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise; the level lives as long as the image.
        self.memory.context.with(|| unsafe {
            let copy = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_ARRAY,
                srcHost: null_mut(),
                srcDevice: 0,
                srcArray: fetch!(cuMipmappedArrayGetLevel(self.levels.0, 0))?,
                srcPitch: 0,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
                dstHost: null_mut(),
                dstDevice: to.address,
                dstArray: null_mut(),
                dstPitch: to.pitch,
                WidthInBytes: self.row_bytes,
                Height: self.rows,
            };
            call!(cuMemcpy2DAsync_v2(&raw const copy, stream.raw.0))
        })
    }
}

impl Drop for ExternalImage {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        self.memory.context.release(|| unsafe { call!(cuMipmappedArrayDestroy(self.levels.0)) });
    }
}

/// Dropping it sleeps until its queued waits and signals are over, as the driver demands.
pub struct ExternalSemaphore {
    context: Arc<Handle>,
    raw: Raw<sys::CUextSemaphore_st>,
    timeline: bool,
    /// The last on each stream.
    uses: Mutex<Vec<Fence>>,
}

impl ExternalSemaphore {
    pub fn import(context: &Context, descriptor: OwnedFd, timeline: bool) -> Result<Self> {
        use sys::CUexternalSemaphoreHandleType::*;
        let description = sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC {
            type_: match timeline {
                true => CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD,
                false => CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
            },
            handle: sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC_st__bindgen_ty_1 { fd: descriptor.as_raw_fd() },
            flags: 0,
            reserved: [0; 16],
        };
        // SAFETY: the description outlives the call.
        let make = || unsafe { fetch!(cuImportExternalSemaphore(&raw const description)) };
        context.handle.create(make, |context, raw| {
            // It is the driver's now.
            std::mem::forget(descriptor);
            ExternalSemaphore { context, raw: Raw(raw), timeline, uses: Mutex::default() }
        })
    }

    /// Holds later work on `stream` back. A binary semaphore ignores `value`.
    pub fn wait(&self, value: u64, stream: &Stream) -> Result<Fence> {
        // SAFETY: zero is a valid value of every field; the semaphore outlives the wait.
        self.queue(stream, || unsafe {
            let mut parameters: sys::CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS = std::mem::zeroed();
            parameters.params.fence.value = if self.timeline { value } else { 0 };
            call!(cuWaitExternalSemaphoresAsync(&raw const self.raw.0, &raw const parameters, 1, stream.raw.0))
        })
    }

    /// Signals after the work that `stream` holds now. A binary semaphore ignores `value`.
    pub fn signal(&self, value: u64, stream: &Stream) -> Result<Fence> {
        // SAFETY: zero is a valid value of every field; the semaphore outlives the signal.
        self.queue(stream, || unsafe {
            let mut parameters: sys::CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS = std::mem::zeroed();
            parameters.params.fence.value = if self.timeline { value } else { 0 };
            call!(cuSignalExternalSemaphoresAsync(&raw const self.raw.0, &raw const parameters, 1, stream.raw.0))
        })
    }

    fn queue(&self, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Fence> {
        let mut uses = self.uses.lock();
        self.context.with(work)?;
        let (fence, crowded) = (stream.mark()?, uses.len() >= 64);
        uses.retain(|earlier| !(fence.covers(earlier) || (crowded && earlier.is_done() == Ok(true))));
        uses.push(fence.clone());
        Ok(fence)
    }
}

impl Drop for ExternalSemaphore {
    fn drop(&mut self) {
        let _ = self.uses.get_mut().iter().try_for_each(Fence::sync);
        // SAFETY: the import is ours, and nothing queued uses it.
        self.context.release(|| unsafe { call!(cuDestroyExternalSemaphore(self.raw.0)) });
    }
}
