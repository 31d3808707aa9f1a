// SPDX-License-Identifier: MPL-2.0
//! A queue of GPU work.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::driver::{Raw, call, fetch, sys};
use super::fence::Timeline;
use super::handle::Handle;
use super::pace::Pace;
use super::{Context, Result};

pub struct Stream {
    pub(super) context: Arc<Handle>,
    pub(super) raw: Raw<sys::CUstream_st>,
    /// Never used twice, unlike the handle.
    pub(super) id: u64,
    pub(super) timeline: Mutex<Timeline>,
    pub(super) pace: Arc<Pace>,
    owned: bool,
}

impl Stream {
    fn wrap(context: Arc<Handle>, raw: sys::CUstream, owned: bool) -> Stream {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Stream {
            context,
            raw: Raw(raw),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            timeline: Mutex::default(),
            pace: Arc::default(),
            owned,
        }
    }

    /// A stream that the default stream does not hold up. A lower `priority` runs sooner.
    pub fn new(context: &Context, priority: i32) -> Result<Arc<Self>> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        context.handle.create(
            // SAFETY: takes no pointer but its result. The driver clamps the priority.
            || unsafe { fetch!(cuStreamCreateWithPriority(flags, priority)) },
            |context, raw| Arc::new(Self::wrap(context, raw, true)),
        )
    }

    /// Someone else's stream, to wait on or to take a [`Stream::mark`] of.
    ///
    /// # Safety
    /// `raw` is a `CUstream` of `context` that outlives the result.
    pub unsafe fn borrowed(context: &Context, raw: *mut c_void) -> Stream {
        Self::wrap(context.handle.clone(), raw.cast(), false)
    }

    /// The default stream, which is ordered with every stream made without the non-blocking flag.
    pub fn legacy(context: &Context) -> Stream {
        Self::wrap(context.handle.clone(), std::ptr::null_mut(), false)
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw.0.cast()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the stream is ours, and the driver finishes its work before freeing it.
            self.context.release(|| unsafe { call!(cuStreamDestroy_v2(self.raw.0)) });
        }
    }
}
