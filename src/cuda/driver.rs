// SPDX-License-Identifier: MPL-2.0
//! Finds the driver, calls it, and names its errors.
//!
//! cudarc supplies the signatures, but its wrappers panic on a missing symbol and
//! read the result into a closed enum, which a newer driver's code would overflow. So calls go
//! through [`call!`], which checks the arguments against cudarc's signature and takes a plain number.

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

pub(super) use cudarc::driver::sys;
use libloading::Library;

/// CUDA 11.2 brought the memory pools.
const OLDEST_DRIVER: i32 = 11020;
pub(super) const NOT_READY: u32 = sys::CUresult::CUDA_ERROR_NOT_READY as u32;
const NOT_FOUND: u32 = sys::CUresult::CUDA_ERROR_NOT_FOUND as u32;
const OUT_OF_MEMORY: u32 = sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the NVIDIA driver (libcuda.so.1) was not found")]
    NoDriver,
    #[error("the NVIDIA driver is too old: it offers CUDA {}.{}, and 11.2 is needed", .0 / 1000, .0 % 1000 / 10)]
    OldDriver(i32),
    #[error("the NVIDIA driver (libcuda.so.1) has no {0}: it is too old or incomplete")]
    MissingSymbol(&'static str),
    #[error("there is no CUDA device {id}: the driver shows {count}, numbered from 0")]
    NoSuchDevice { id: u32, count: u32 },
    #[error("the GPU or its driver has no {0}")]
    Unsupported(&'static str),
    #[error("{call} failed: {}", describe(*.code))]
    Call { call: &'static str, code: u32 },
    #[error("{0}. The driver's log says: {1}")]
    Module(Box<Error>, String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Error::Call { code: OUT_OF_MEMORY, .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Error::Call { code: NOT_FOUND, .. })
    }
}

fn describe(code: u32) -> String {
    let text = |function| {
        let mut text: *const c_char = std::ptr::null();
        // SAFETY: both functions take a code and store a static string, or fail and store null.
        unsafe {
            let get =
                std::mem::transmute::<usize, unsafe extern "C" fn(u32, *mut *const c_char) -> u32>(symbol(function)?);
            (get(code, &mut text) == 0 && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    };
    match text("cuGetErrorName").zip(text("cuGetErrorString")) {
        Some((name, meaning)) => format!("{name} ({meaning})"),
        None => format!("CUDA error {code}"),
    }
}

/// The name without a version comes last: it is often the toolkit's stub, which only serves the linker.
static DRIVER: LazyLock<Option<Library>> =
    // SAFETY: loading the driver runs only its own initialisers.
    LazyLock::new(|| {
        ["libcuda.so.1", "libcuda.so"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
    });

pub(super) fn symbol(name: &str) -> Option<usize> {
    // SAFETY: the result is only an address, and the library is never unloaded.
    unsafe { DRIVER.as_ref()?.get::<*const c_void>(name) }.ok().map(|address| *address as usize)
}

/// A driver function's signature, as cudarc declares it.
pub(super) trait Signature<Arguments> {
    /// # Safety
    /// `address` is the function with this signature, and the arguments meet its contract.
    unsafe fn invoke(self, address: usize, arguments: Arguments) -> u32;
}

macro_rules! signatures {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first, $($rest),*> Signature<($first, $($rest,)*)> for unsafe fn($first, $($rest),*) -> sys::CUresult {
            unsafe fn invoke(self, address: usize, ($first, $($rest,)*): ($first, $($rest,)*)) -> u32 {
                // SAFETY: the caller's promise; a `CUresult` is a 32-bit number.
                unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($first, $($rest),*) -> u32>(address)($first, $($rest),*) }
            }
        }
        signatures!($($rest)*);
    };
}
signatures!(A B C D E F G H I J K);

pub(super) fn check(call: &'static str, code: Option<u32>) -> Result<()> {
    match code {
        Some(0) => Ok(()),
        Some(code) => Err(Error::Call { call: call.trim_end_matches("_v2"), code }),
        None => Err(Error::MissingSymbol(call)),
    }
}

/// Calls a function of `cudarc::driver::sys`, or of the module named before it. Needs `unsafe`.
macro_rules! call {
    (@any $argument:expr) => { _ };
    ($name:ident($($argument:expr),+ $(,)?)) => {{
        use $crate::cuda::driver::sys as declared;
        $crate::cuda::driver::call!(declared::$name($($argument),+))
    }};
    ($module:ident::$name:ident($($argument:expr),+ $(,)?)) => {{
        use $crate::cuda::driver::{Signature, check, symbol, sys::CUresult};
        static ADDRESS: std::sync::LazyLock<Option<usize>> = std::sync::LazyLock::new(|| symbol(stringify!($name)));
        let signature: unsafe fn($($crate::cuda::driver::call!(@any $argument)),+) -> CUresult = $module::$name;
        check(stringify!($name), ADDRESS.map(|address| signature.invoke(address, ($($argument,)+))))
    }};
}
pub(super) use call;

/// Calls a function whose first argument receives its result. Needs `unsafe`.
macro_rules! fetch {
    ($($path:ident)::+($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        $crate::cuda::driver::call!($($path)::+(result.as_mut_ptr() $(, $argument)*)).map(|()| result.assume_init())
    }};
}
pub(super) use fetch;

/// Starts the driver, and returns the number of devices.
pub(super) fn start() -> Result<u32> {
    if DRIVER.is_none() {
        return Err(Error::NoDriver);
    }
    // SAFETY: these calls take no pointers but their results.
    unsafe {
        let version = fetch!(cuDriverGetVersion())?;
        if version < OLDEST_DRIVER {
            return Err(Error::OldDriver(version));
        }
        call!(cuInit(0))?;
        Ok(fetch!(cuDeviceGetCount())? as u32)
    }
}

/// A driver handle, which any thread may use.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Raw<T>(pub *mut T);

// SAFETY: the driver's objects are thread-safe and belong to no thread.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<T> {}
