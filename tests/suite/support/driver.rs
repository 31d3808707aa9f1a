// SPDX-License-Identifier: MPL-2.0

//! The driver as an application uses it, beside the plugin. Anything else is `cuda!(cuName(..))`.

use std::mem::zeroed;
use std::ptr::null_mut;
use std::time::Duration;

pub use cudarc::driver::sys;

pub const MAP_CUDA: u32 = 1 << 17;

/// Calls a driver function, which must succeed. The arguments must meet its contract.
macro_rules! cuda {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: the caller's promise.
        let result = unsafe { cudarc::driver::sys::$name($($argument),*) };
        assert_eq!(result, cudarc::driver::sys::CUresult::CUDA_SUCCESS, stringify!($name));
    }};
}
pub(crate) use cuda;

pub fn current_context() -> sys::CUcontext {
    let mut context = null_mut();
    cuda!(cuCtxGetCurrent(&mut context));
    context
}

/// A reference to a device's primary context, which is current on this thread until it is dropped.
pub struct Primary {
    pub context: sys::CUcontext,
    device: i32,
}

impl Primary {
    pub fn enter(device: i32) -> Self {
        let mut context = null_mut();
        cuda!(cuInit(0));
        cuda!(cuDevicePrimaryCtxRetain(&mut context, device));
        cuda!(cuCtxPushCurrent_v2(context));
        Self { context, device }
    }

    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0u8; size];
        cuda!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, size));
        bytes
    }

    /// Queues the write on the default stream.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        cuda!(cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()));
    }

    pub fn free_bytes(&self) -> usize {
        let (mut free, mut total) = (0, 0);
        cuda!(cuMemGetInfo_v2(&mut free, &mut total));
        free
    }

    /// Loading waits for the context's work, so it is apart from [`Spinner::spin`].
    pub fn spinner(&self) -> Spinner {
        let (mut module, mut function) = (null_mut(), null_mut());
        cuda!(cuModuleLoadData(&mut module, SPIN.as_ptr().cast()));
        cuda!(cuModuleGetFunction(&mut function, module, c"spin".as_ptr()));
        Spinner { module, function }
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        // SAFETY: balances `enter`.
        unsafe {
            sys::cuCtxPopCurrent_v2(&mut null_mut());
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

const SPIN: &std::ffi::CStr = c".version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 nanoseconds)
{
  .reg .u64 %end, %now;
  .reg .pred %early;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
AGAIN:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra AGAIN;
  ret;
}
";

/// A kernel that only takes time. On the simulator it stays queued until something waits for it.
pub struct Spinner {
    module: sys::CUmodule,
    function: sys::CUfunction,
}

impl Spinner {
    pub fn spin(&self, stream: sys::CUstream, time: Duration) {
        self.spin_with(stream, time, [1, 1]);
    }

    pub fn spin_with(&self, stream: sys::CUstream, time: Duration, [blocks, threads]: [u32; 2]) {
        let mut nanoseconds = time.as_nanos() as u64;
        let mut arguments = [(&raw mut nanoseconds).cast()];
        cuda!(cuLaunchKernel(
            self.function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            stream,
            arguments.as_mut_ptr(),
            null_mut()
        ));
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        // SAFETY: the module is ours.
        unsafe { sys::cuModuleUnload(self.module) };
    }
}

/// Runs `work` on the address that a map with exactly these flags gives. `None` if the map fails.
pub fn mapped<T>(memory: &gst::MemoryRef, flags: u32, work: impl FnOnce(u64) -> T) -> Option<T> {
    // SAFETY: the memory is alive, and the map has its unmap.
    unsafe {
        let mut map = zeroed();
        (gst::ffi::gst_memory_map(memory.as_mut_ptr(), &mut map, flags) != 0).then(|| {
            let result = work(map.data as u64);
            gst::ffi::gst_memory_unmap(memory.as_mut_ptr(), &mut map);
            result
        })
    }
}
