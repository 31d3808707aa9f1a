// SPDX-License-Identifier: MPL-2.0
//! A loaded kernel, and its launches.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;
use super::{Error, Image, Result, Stream};

/// A kernel has to ask for more shared memory than this.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;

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
    has_all_shared_memory: AtomicBool,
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

/// A process's first linker makes the driver load its compiler. If it has none, the first compile says so.
pub(super) fn load_compiler(context: &Handle) -> Result<()> {
    const NOT_FOUND: u32 = sys::CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND as u32;
    let mut raw = null_mut();
    // SAFETY: there are no options, and the pointer is the call's result.
    context.with(|| match unsafe { call!(cuLinkCreate_v2(0, null_mut(), null_mut(), &raw mut raw)) } {
        Err(Error::Call { code: NOT_FOUND, .. }) => Ok(()),
        created => created.map(|()| drop(Linker { context, raw })),
    })
}

/// What the driver says of a module that it refuses. A linker keeps pointers into this.
struct Log {
    options: [sys::CUjit_option; 2],
    values: [*mut c_void; 2],
    text: Vec<u8>,
}

impl Log {
    fn new() -> Log {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let mut text = vec![0; 4096];
        let values = [text.as_mut_ptr().cast(), std::ptr::without_provenance_mut(text.len() - 1)];
        Log { options: [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES], values, text }
    }

    fn explain(&self, error: Error) -> Error {
        let text = CStr::from_bytes_until_nul(&self.text).unwrap_or_default().to_string_lossy();
        if text.trim().is_empty() { error } else { Error::Module(error.into(), text.trim().into()) }
    }
}

/// cudarc has this only for CUDA 12.4 and later.
mod newer {
    use super::sys;

    #[allow(non_snake_case)]
    pub unsafe fn cuFuncGetParamInfo(_: sys::CUfunction, _: usize, _: *mut usize, _: *mut usize) -> sys::CUresult {
        sys::CUresult::CUDA_ERROR_NOT_SUPPORTED
    }
}

impl Module {
    /// While `cuModuleLoadData` compiles PTX, every launch and wait in the process stands still. The linker stops nobody.
    pub(super) fn load(context: &Arc<Handle>, name: &str, image: Image) -> Result<Self> {
        let (name, mut log) = (format!("{name}\0"), Log::new());
        let (options, values) = (log.options.as_mut_ptr(), log.values.as_mut_ptr());
        let own = |raw| Module {
            context: context.clone(),
            raw: Raw(raw),
            function: Raw(null_mut()),
            has_all_shared_memory: false.into(),
        };
        // SAFETY: the texts end in a zero, a binary is whole, and the log and the linker's image outlive their use.
        let loaded = context.with(|| unsafe {
            let mut ptx = match image {
                Image::Ptx(ptx) => ptx + "\0",
                Image::Binary(bytes) => {
                    // The driver reads its headers in place.
                    let mut aligned = vec![0u64; bytes.len().div_ceil(8)];
                    bytemuck::cast_slice_mut(&mut aligned)[..bytes.len()].copy_from_slice(bytes);
                    return fetch!(cuModuleLoadDataEx(aligned.as_ptr().cast(), 2, options, values)).map(own);
                }
            };
            let mut raw = null_mut();
            call!(cuLinkCreate_v2(2, options, values, &raw mut raw))?;
            let (linker, mut image, mut size) = (Linker { context, raw }, null_mut(), 0);
            let (kind, text) = (sys::CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_mut_ptr().cast());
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
            fetch!(cuModuleLoadData(image.cast_const())).map(own)
        });
        let mut module = loaded.map_err(|error| log.explain(error))?;
        // SAFETY: the module is alive and the name ends in a zero.
        module.function =
            Raw(context.with(|| unsafe { fetch!(cuModuleGetFunction(module.raw.0, name.as_ptr().cast())) })?);
        Ok(module)
    }

    /// The bytes of each of the kernel's parameters. `None` before CUDA 12.4, whose driver cannot tell.
    pub fn parameter_sizes(&self) -> Result<Option<Vec<usize>>> {
        const PAST_THE_LAST: u32 = sys::CUresult::CUDA_ERROR_INVALID_VALUE as u32;
        const NOT_SUPPORTED: u32 = sys::CUresult::CUDA_ERROR_NOT_SUPPORTED as u32;
        self.context.with(|| {
            let (mut sizes, mut offset, mut size) = (Vec::new(), 0, 0);
            loop {
                // SAFETY: the function is alive, and the pointers are the call's results.
                match unsafe {
                    call!(newer::cuFuncGetParamInfo(self.function.0, sizes.len(), &raw mut offset, &raw mut size))
                } {
                    Ok(()) => sizes.push(size),
                    Err(Error::Call { code: PAST_THE_LAST, .. }) => return Ok(Some(sizes)),
                    Err(Error::MissingSymbol(_) | Error::Call { code: NOT_SUPPORTED, .. }) => return Ok(None),
                    Err(error) => return Err(error),
                }
            }
        })
    }

    fn allow_all_shared_memory(&self) -> Result<()> {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = self.context.most_shared_bytes()?;
        // SAFETY: the function is alive.
        self.context.with(|| unsafe { call!(cuFuncSetAttribute(self.function.0, attribute, bytes)) })?;
        self.has_all_shared_memory.store(true, Ordering::Release);
        Ok(())
    }

    /// # Safety
    /// `P` is the kernel's parameter, and all that the kernel touches lives until it has run.
    pub unsafe fn launch<P: ?Sized>(&self, stream: &Stream, config: &LaunchConfig, parameter: &P) -> Result<()> {
        let LaunchConfig { blocks: [across, down, deep], threads: [x, y], shared_bytes, overlaps } = *config;
        let mut arguments = [std::ptr::from_ref(parameter) as *mut c_void];
        if shared_bytes > PLAIN_SHARED_BYTES && !self.has_all_shared_memory.load(Ordering::Acquire) {
            self.allow_all_shared_memory()?;
        }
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
