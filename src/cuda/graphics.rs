// SPDX-License-Identifier: MPL-2.0
//! OpenGL buffers as device memory. Every call here needs the buffer's GL context to be current.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Context, Result, Stream};

/// The signatures from `cudaGL.h`, which cudarc lacks. Only their types are used.
#[allow(non_upper_case_globals)]
mod gl {
    use super::sys::{CUdevice, CUgraphicsResource, CUresult};

    type Register = unsafe fn(*mut CUgraphicsResource, u32, u32) -> CUresult;
    type GetDevices = unsafe fn(*mut u32, *mut CUdevice, u32, u32) -> CUresult;

    pub const cuGraphicsGLRegisterBuffer: Register = |_, _, _| CUresult::CUDA_ERROR_NOT_FOUND;
    pub const cuGLGetDevices_v2: GetDevices = |_, _, _, _| CUresult::CUDA_ERROR_NOT_FOUND;
    pub const ALL_DEVICES: u32 = 1;
}

impl Context {
    /// Whether the current GL context draws on this context's GPU.
    pub fn shares_gpu_with_gl(&self) -> bool {
        let mut devices = [-1; 8];
        // SAFETY: the array has the stated length. The call fails for another vendor's GL context.
        let found =
            self.handle.with(|| unsafe { fetch!(gl::cuGLGetDevices_v2(devices.as_mut_ptr(), 8, gl::ALL_DEVICES)) });
        found.is_ok() && devices.contains(&self.handle.device)
    }
}

pub struct GlBuffer {
    context: Arc<Handle>,
    raw: Raw<sys::CUgraphicsResource_st>,
}

impl GlBuffer {
    pub fn register(context: &Context, id: u32) -> Result<Self> {
        // SAFETY: takes no pointer but its result.
        let make = || unsafe { fetch!(gl::cuGraphicsGLRegisterBuffer(id, 0)) };
        context.handle.create(make, |context, raw| GlBuffer { context, raw: Raw(raw) })
    }

    /// Gives `work` each buffer's address and size. What it queues on `stream` runs after the GL
    /// commands issued so far, and before those issued later.
    pub fn with_mapped<T>(
        buffers: &[&GlBuffer],
        stream: &Stream,
        work: impl FnOnce(&[(u64, usize)]) -> T,
    ) -> Result<T> {
        let mut raw: Vec<_> = buffers.iter().map(|buffer| buffer.raw.0).collect();
        let count = raw.len() as u32;
        // SAFETY: the resources are alive, and each map has its unmap.
        stream.context.with(|| unsafe {
            call!(cuGraphicsMapResources(count, raw.as_mut_ptr(), stream.raw.0))?;
            let range = |&resource| {
                let mut size = 0;
                Ok((fetch!(cuGraphicsResourceGetMappedPointer_v2(&raw mut size, resource))?, size))
            };
            let ranges = raw.iter().map(range).collect::<Result<Vec<_>>>();
            let result = catch_unwind(AssertUnwindSafe(|| ranges.map(|ranges| work(&ranges))));
            let unmapped = call!(cuGraphicsUnmapResources(count, raw.as_mut_ptr(), stream.raw.0));
            unmapped.and(result.unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }
}

impl Drop for GlBuffer {
    fn drop(&mut self) {
        // SAFETY: the registration is ours, and not mapped.
        self.context.release(|| unsafe { call!(cuGraphicsUnregisterResource(self.raw.0)) });
    }
}
