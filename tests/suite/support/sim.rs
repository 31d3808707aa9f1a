// SPDX-License-Identifier: MPL-2.0

//! The simulator's controls, which its README describes. They act on the whole process, so a test
//! that uses any but [`present`] and [`require`] runs [`isolated`](super::isolated).

use std::ffi::{CStr, CString, c_char};

use cudarc::driver::sys;

pub const OUT_OF_MEMORY: i32 = 2;
pub const ILLEGAL_ADDRESS: i32 = 700;

macro_rules! control {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: the signature is the one in the simulator's README, and strings outlive the call.
        unsafe {
            let function = sys::culib().get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name));
            function.expect("the driver is the simulator")($($argument),*)
        }
    };
}

/// Whether the driver is the simulator.
pub fn present() -> bool {
    // SAFETY: loading the driver runs only its own initialisers, and the symbol is not used.
    unsafe { sys::is_culib_present() && sys::culib().get::<*const ()>("cusim_calls").is_ok() }
}

/// As [`present`], and reports a skip if not.
pub fn require() -> bool {
    if !present() {
        super::skip("it needs the simulator's controls");
    }
    present()
}

/// Calls of one driver function so far, named without `_v2`.
pub fn calls(name: &str) -> u64 {
    let name = CString::new(name).unwrap();
    control!(cusim_calls(name.as_ptr() => *const c_char) -> u64)
}

pub fn all_calls() -> u64 {
    control!(cusim_calls(std::ptr::null() => *const c_char) -> u64)
}

pub fn live(kind: &str) -> i64 {
    let kind = CString::new(kind).unwrap();
    control!(cusim_live(kind.as_ptr() => *const c_char) -> i64)
}

/// The live objects of every kind, to compare before and after.
pub fn census() -> Vec<(&'static str, i64)> {
    let kinds = "context stream event module texture device-memory host-memory pool import address-range";
    kinds.split(' ').map(|kind| (kind, live(kind))).collect()
}

/// Allocations ever made on a device.
pub fn allocations(device: i32) -> u64 {
    control!(cusim_allocations(device => i32) -> u64)
}

/// Launches of a kernel whose PTX has been run.
pub fn interpreted(kernel: &str) -> u64 {
    let kernel = CString::new(kernel).unwrap();
    control!(cusim_interpreted(kernel.as_ptr() => *const c_char) -> u64)
}

/// Checks, where the driver is the simulator, that every context has gone and that nothing was misused.
#[track_caller]
pub fn assert_all_released() {
    if present() {
        assert_eq!((live("context"), violations()), (0, 0));
    }
}

pub fn violations() -> u64 {
    control!(cusim_violations() -> u64)
}

/// Fails the `nth` call of `run`, and names that call. `None` if it made fewer. An illegal address sticks until `run` ends.
pub fn failing<T>(nth: u64, error: i32, run: impl FnOnce() -> T) -> Option<(String, T)> {
    let sticky = error == ILLEGAL_ADDRESS;
    control!(cusim_fail(nth as i64 => i64, error => i32, sticky.into() => i32) -> ());
    let result = run();
    control!(cusim_fail(0 => i64, 0 => i32, 0 => i32) -> ());
    let name = control!(cusim_failed_call() -> *const c_char);
    // SAFETY: it is null or a static string.
    (!name.is_null()).then(|| (unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned(), result))
}

/// Whether the last injected failure reached a thread of this name.
pub fn failed_on(thread: &str) -> bool {
    let thread = CString::new(thread).unwrap();
    control!(cusim_failed_on(thread.as_ptr() => *const c_char) -> i32) != 0
}

/// Drops the `nth` event wait from now; 0 for none, -1 for all.
pub fn ignore_wait(nth: i64) {
    control!(cusim_ignore_wait(nth => i64) -> ())
}

pub fn set_peer_access(possible: bool) {
    control!(cusim_set_peer_access(possible.into() => i32) -> ())
}

pub fn set_memory_limit(bytes: u64) {
    control!(cusim_set_memory_limit(bytes => u64) -> ())
}

/// Stalls the GPU, or lets it go on.
pub fn hold(held: bool) {
    control!(cusim_hold(held.into() => i32) -> ())
}
