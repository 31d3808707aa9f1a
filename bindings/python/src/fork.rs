// SPDX-License-Identifier: MPL-2.0
//! A forked child inherits CUDA's and GStreamer's state without their threads, so it must not touch either.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};

use pyo3::PyResult;

use crate::Error;

const ADVICE: &str = "CUDA cannot be used in a process that was forked from one that had used it: start the process \
                      with spawn, as in multiprocessing.get_context(\"spawn\") or \
                      DataLoader(multiprocessing_context=\"spawn\")";

/// The process that started CUDA through this module, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Notes that this process has started CUDA.
pub fn claim() {
    OWNER.store(std::process::id(), Ordering::Relaxed);
}

fn is_child() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Ordering::Relaxed))
}

pub fn check() -> PyResult<()> {
    if is_child() { Err(Error::new_err(ADVICE)) } else { Ok(()) }
}

/// Where the parent started CUDA through another library, only the driver knows, and it gives no reason.
pub fn explained(error: String) -> String {
    if error.contains("CUDA_ERROR_NOT_INITIALIZED") { format!("{error}. {ADVICE}") } else { error }
}

/// A value that a forked child never drops.
pub struct ProcessLocal<T>(ManuallyDrop<T>);

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> std::ops::Deref for ProcessLocal<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if !is_child() {
            // SAFETY: nothing uses the value after this.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
