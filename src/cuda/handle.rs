// SPDX-License-Identifier: MPL-2.0
//! Enters a CUDA context, for the length of some work.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{Raw, call, fetch, sys};
use super::{Error, Owner, Result, cleanup};

/// The context itself. Resources hold this rather than the [`Context`](super::Context) that caches them.
pub(super) struct Handle {
    pub raw: Raw<sys::CUctx_st>,
    pub device: sys::CUdevice,
    /// Events to use again, so that a frame creates none.
    pub spare_events: Mutex<Vec<Raw<sys::CUevent_st>>>,
    /// `None` for a primary context that we retained.
    pub owner: Option<Owner>,
}

impl Handle {
    /// Runs `work` with this context current.
    pub fn with<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.enter(work)
    }

    /// As [`Handle::with`], for any error. Where the context is current already, it costs only the question.
    pub fn enter<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        // SAFETY: the context lives as long as `self`, and each push has its pop, even after a panic.
        unsafe {
            if fetch!(cuCtxGetCurrent())? == self.raw.0 {
                return work();
            }
            call!(cuCtxPushCurrent_v2(self.raw.0))?;
            let result = catch_unwind(AssertUnwindSafe(work));
            let popped = fetch!(cuCtxPopCurrent_v2());
            let result = result.unwrap_or_else(|panic| resume_unwind(panic));
            result.and_then(|value| Ok(popped.map(|_| value)?))
        }
    }

    /// Frees something. A failure goes to [`cleanup`].
    pub fn release(&self, work: impl Fn() -> Result<()>) {
        // Giving up after one failure to enter the context would leak the object.
        let mut ran = false;
        for _ in 0..2 {
            cleanup::note(self.with(|| {
                ran = true;
                work()
            }));
            if ran {
                break;
            }
        }
    }

    /// Makes an object and hands it to its owner at once, so that no later failure can leak it.
    pub fn create<R, T>(
        self: &Arc<Self>,
        make: impl FnOnce() -> Result<R>,
        own: impl FnOnce(Arc<Self>, R) -> T,
    ) -> Result<T> {
        self.with(|| Ok(own(self.clone(), make()?)))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        for event in std::mem::take(self.spare_events.get_mut()) {
            // SAFETY: a spare event has no other owner.
            self.release(|| unsafe { call!(cuEventDestroy_v2(event.0)) });
        }
        if self.owner.is_none() {
            // SAFETY: balances the retain in `Context::primary`.
            cleanup::note(unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_leaves_the_callers_context_current() {
        let context = crate::cuda::Context::primary(0).unwrap();
        // SAFETY: takes no pointer but its result.
        let current = || unsafe { fetch!(cuCtxGetCurrent()) }.unwrap();
        let before = current();
        let work = || context.handle.with::<()>(|| resume_unwind(Box::new(())));
        assert!(catch_unwind(AssertUnwindSafe(work)).is_err());
        assert_eq!(current(), before);
    }
}
