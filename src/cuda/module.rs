// SPDX-License-Identifier: MPL-2.0
//! A loaded kernel, and its launches.

use std::ffi::c_void;
use std::sync::Arc;

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Result, Stream};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Geometry {
    pub blocks: [u32; 2],
    pub threads: [u32; 2],
    pub shared_bytes: u32,
    /// The kernel may start while the one before it ends, and waits for that one itself before it writes.
    pub overlaps: bool,
}

/// A module with one kernel, which takes one structure by value.
pub struct Module {
    context: Arc<Handle>,
    raw: Raw<sys::CUmod_st>,
    function: Raw<sys::CUfunc_st>,
}

impl Module {
    pub(super) fn load(context: &Arc<Handle>, name: &str, mut ptx: String) -> Result<Self> {
        ptx.push('\0');
        let name = format!("{name}\0");
        let mut module = context.create(
            // SAFETY: the text ends in a zero.
            || unsafe { fetch!(cuModuleLoadData(ptx.as_ptr().cast())) },
            |context, raw| Module { context, raw: Raw(raw), function: Raw(std::ptr::null_mut()) },
        )?;
        // SAFETY: the module is alive and the name ends in a zero.
        module.function =
            Raw(context.with(|| unsafe { fetch!(cuModuleGetFunction(module.raw.0, name.as_ptr().cast())) })?);
        Ok(module)
    }

    /// # Safety
    /// `P` is the kernel's parameter, and all that the kernel touches lives until it has run.
    pub unsafe fn launch<P>(&self, stream: &Stream, geometry: &Geometry, parameter: &P) -> Result<()> {
        let Geometry { blocks: [across, down], threads: [x, y], shared_bytes, overlaps } = *geometry;
        let mut arguments = [std::ptr::from_ref(parameter) as *mut c_void];
        if overlaps {
            // SAFETY: zero is a valid value of every field.
            let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
            attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            attribute.value.programmaticStreamSerializationAllowed = 1;
            let config = sys::CUlaunchConfig {
                gridDimX: across,
                gridDimY: down,
                gridDimZ: 1,
                blockDimX: x,
                blockDimY: y,
                blockDimZ: 1,
                sharedMemBytes: shared_bytes,
                hStream: stream.raw.0,
                attrs: &raw mut attribute,
                numAttrs: 1,
            };
            // SAFETY: as below.
            return self.context.with(|| unsafe {
                call!(cuLaunchKernelEx(
                    &raw const config,
                    self.function.0,
                    arguments.as_mut_ptr(),
                    std::ptr::null_mut()
                ))
            });
        }
        // SAFETY: the caller's promise. The driver copies the parameter before it returns.
        self.context.with(|| unsafe {
            call!(cuLaunchKernel(
                self.function.0,
                across,
                down,
                1,
                x,
                y,
                1,
                shared_bytes,
                stream.raw.0,
                arguments.as_mut_ptr(),
                std::ptr::null_mut()
            ))
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and unloading waits for its kernels.
        self.context.release(|| unsafe { call!(cuModuleUnload(self.raw.0)) });
    }
}
