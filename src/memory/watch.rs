// SPDX-License-Identifier: MPL-2.0
//! Orders our writes for a reader that maps a memory once and keeps its address, as nvcodec's encoders do.
//!
//! For each later frame such a reader waits only for the memory's GstCudaStream, and only if a flag says
//! so. So once a memory has been mapped on the device, each write to it sets the flag and holds that
//! stream back. A memory that only our own elements see costs nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::{Library, Result};
use crate::cuda::{self, Fence, Owner, Stream};

/// `GST_CUDA_MEMORY_TRANSFER_NEED_SYNC`.
const NEED_SYNC: u32 = gst::ffi::GST_MEMORY_FLAG_LAST << 2;

/// A stream that a [`Library`] made, and its object for that.
pub struct LibraryStream {
    pub stream: Stream,
    pub object: Owner,
}

/// The stream that some memories have in common, made for the first of them. A reader waits for all
/// of it, so each producer has its own.
#[derive(Clone, Default)]
pub struct StreamSlot(Arc<Mutex<Option<Arc<LibraryStream>>>>);

impl StreamSlot {
    /// `None` if the library's memories have no streams.
    pub(super) fn get(&self, library: &dyn Library) -> Result<Option<Arc<LibraryStream>>> {
        let mut slot = self.0.lock();
        if slot.is_none() {
            *slot = library.new_stream()?.map(Arc::new);
        }
        Ok(slot.clone())
    }
}

/// A memory whose readers may have kept its address.
#[derive(Clone)]
pub(super) struct Watcher {
    stream: Arc<LibraryStream>,
    /// The address of the memory's flags.
    flags: usize,
}

impl Watcher {
    /// # Safety
    /// No surface keeps the result once `memory` is freed.
    pub unsafe fn new(memory: &gst::MemoryRef, stream: Arc<LibraryStream>) -> Self {
        // SAFETY: the memory is alive.
        Watcher { stream, flags: unsafe { &raw mut (*memory.as_mut_ptr()).mini_object.flags } as usize }
    }

    pub fn is(&self, other: &Watcher) -> bool {
        self.flags == other.flags
    }

    /// Makes the memory's readers wait for `write`.
    pub fn announce(&self, write: &Fence) -> cuda::Result<()> {
        // SAFETY: the memory is alive, by the promise to `new`, and nobody else uses one that is being written.
        unsafe { AtomicU32::from_ptr(self.flags as *mut u32) }.fetch_or(NEED_SYNC, Ordering::Release);
        self.stream.stream.wait(write)
    }
}
