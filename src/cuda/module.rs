// SPDX-License-Identifier: MPL-2.0
//! A loaded kernel, and its launches.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Result, Stream};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LaunchConfig {
    pub blocks: [u32; 3],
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

/// Compiles PTX for the context's GPU.
struct Linker<'a> {
    context: &'a Handle,
    raw: sys::CUlinkState,
}

impl Drop for Linker<'_> {
    fn drop(&mut self) {
        // SAFETY: the state is ours, and its image is no longer in use.
        self.context.release(|| unsafe { call!(cuLinkDestroy(self.raw)) });
    }
}

impl Module {
    /// While `cuModuleLoadData` compiles PTX, every launch and wait in the process stands still. The linker stops nobody.
    pub(super) fn compile(context: &Arc<Handle>, name: &str, mut ptx: String) -> Result<Self> {
        ptx.push('\0');
        let (name, kind) = (format!("{name}\0"), sys::CUjitInputType::CU_JIT_INPUT_PTX);
        // SAFETY: both texts end in a zero, and the image lives as long as the linker.
        let mut module = context.with(|| unsafe {
            let mut raw = null_mut();
            call!(cuLinkCreate_v2(0, null_mut(), null_mut(), &raw mut raw))?;
            let (linker, mut image, mut size) = (Linker { context, raw }, null_mut(), 0);
            let text = ptx.as_mut_ptr().cast();
            call!(cuLinkAddData_v2(
                linker.raw,
                kind,
                text,
                ptx.len(),
                name.as_ptr().cast(),
                0,
                null_mut(),
                null_mut()
            ))?;
            call!(cuLinkComplete(linker.raw, &raw mut image, &raw mut size))?;
            let raw = Raw(fetch!(cuModuleLoadData(image.cast_const()))?);
            Ok(Module { context: context.clone(), raw, function: Raw(null_mut()) })
        })?;
        // SAFETY: the module is alive and the name ends in a zero.
        module.function =
            Raw(context.with(|| unsafe { fetch!(cuModuleGetFunction(module.raw.0, name.as_ptr().cast())) })?);
        Ok(module)
    }

    /// # Safety
    /// `P` is the kernel's parameter, and all that the kernel touches lives until it has run.
    pub unsafe fn launch<P>(&self, stream: &Stream, config: &LaunchConfig, parameter: &P) -> Result<()> {
        let LaunchConfig { blocks: [across, down, deep], threads: [x, y], shared_bytes, overlaps } = *config;
        let mut arguments = [std::ptr::from_ref(parameter) as *mut c_void];
        if overlaps {
            // SAFETY: zero is a valid value of every field.
            let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
            attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            attribute.value.programmaticStreamSerializationAllowed = 1;
            let config = sys::CUlaunchConfig {
                gridDimX: across,
                gridDimY: down,
                gridDimZ: deep,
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
                call!(cuLaunchKernelEx(&raw const config, self.function.0, arguments.as_mut_ptr(), null_mut()))
            });
        }
        // SAFETY: the caller's promise. The driver copies the parameter before it returns.
        self.context.with(|| unsafe {
            call!(cuLaunchKernel(
                self.function.0,
                across,
                down,
                deep,
                x,
                y,
                1,
                shared_bytes,
                stream.raw.0,
                arguments.as_mut_ptr(),
                null_mut()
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
