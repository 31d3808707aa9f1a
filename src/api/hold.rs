// SPDX-License-Identifier: MPL-2.0
//! Keeps a borrowed buffer out of its pool, and others from changing its pixels.
//!
//! A reference would not do. The buffer's owner may have a `&mut` to it, which promises that the buffer
//! stays writable and that nobody else looks inside. So a hold takes the memories, and takes the buffer
//! only once its last reference is gone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Weak};

use gst::ffi::{GST_LOCK_FLAG_EXCLUSIVE, GST_LOCK_FLAG_READ, GST_LOCK_FLAG_WRITE, GstMiniObject};
use gst::glib::{self, ffi::gboolean, translate::*};
use parking_lot::Mutex;

use crate::memory::{Result, allocator};
use crate::video::refuse;

/// What all the holds on one buffer share.
#[derive(Default)]
struct Shared {
    /// The buffer, once everyone else has let it go.
    orphan: Mutex<Option<gst::Buffer>>,
    written: AtomicBool,
}

/// On each buffer that has been held, for good.
struct Hook {
    /// The function that [`dispose`] replaced, which returns the buffer to its pool.
    original: gst::ffi::GstMiniObjectDisposeFunction,
    holds: Mutex<Weak<Shared>>,
}

static HOOK: LazyLock<glib::Quark> = LazyLock::new(|| glib::Quark::from_str("GstRsCudaHold"));

/// # Safety
/// `buffer` is not freed while the result is in use.
unsafe fn hook<'a>(buffer: *mut GstMiniObject) -> Option<&'a Hook> {
    // SAFETY: the caller's promise; the key only holds a hook, which is never replaced.
    unsafe { gst::ffi::gst_mini_object_get_qdata(buffer, HOOK.into_glib()).cast::<Hook>().as_ref() }
}

/// Returns whether the buffer is to be freed.
unsafe extern "C" fn dispose(buffer: *mut GstMiniObject) -> gboolean {
    // SAFETY: the buffer is alive, and this function may take a new reference to it. Dropping that
    // one starts over, so nothing here is touched after it.
    unsafe {
        let Some(hook) = hook(buffer) else { return glib::ffi::GTRUE };
        let holds = hook.holds.lock().upgrade();
        let Some(holds) = holds else { return hook.original.map_or(glib::ffi::GTRUE, |original| original(buffer)) };
        *holds.orphan.lock() = Some(from_glib_none(buffer.cast::<gst::ffi::GstBuffer>()));
    }
    glib::ffi::GFALSE
}

/// # Safety
/// `raw` is a buffer that the caller has a reference to. It is no `&`, since this writes to it.
unsafe fn shared(raw: *mut GstMiniObject) -> Arc<Shared> {
    static HOOKING: Mutex<()> = Mutex::new(());
    let _hooking = HOOKING.lock();
    // SAFETY: the caller's reference keeps it alive, and so nobody reads its dispose function.
    let hook = unsafe {
        hook(raw).unwrap_or_else(|| {
            let hook = Box::into_raw(Box::new(Hook { original: (*raw).dispose, holds: Mutex::default() }));
            gst::ffi::gst_mini_object_set_qdata(raw, HOOK.into_glib(), hook.cast(), Some(allocator::release::<Hook>));
            (*raw).dispose = Some(dispose);
            &*hook
        })
    };
    let mut holds = hook.holds.lock();
    let shared = holds.upgrade().unwrap_or_default();
    *holds = Arc::downgrade(&shared);
    shared
}

/// A memory, and the lock that GStreamer gave on it, if it did.
struct Locked(gst::Memory, Option<gst::ffi::GstLockFlags>);

impl Locked {
    fn new(memory: gst::Memory, flags: gst::ffi::GstLockFlags) -> Self {
        // SAFETY: the memory is alive.
        let locked = unsafe { gst::ffi::gst_mini_object_lock(memory.as_mut_ptr().cast(), flags) } != 0;
        Locked(memory, locked.then_some(flags))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: balances the lock.
        self.1.inspect(|&flags| unsafe { gst::ffi::gst_mini_object_unlock(self.0.as_mut_ptr().cast(), flags) });
    }
}

pub struct Hold {
    // Before the buffer, since a pool takes none back whose memory is locked.
    memories: Vec<Locked>,
    shared: Arc<Shared>,
    writing: bool,
}

impl Hold {
    /// A reader counts as sharing the memories, so a writer has to copy them. A writer locks them as
    /// a write map does, so whoever would share them gets a copy.
    pub fn new(buffer: &gst::BufferRef, writing: bool) -> Result<Self> {
        // SAFETY: the buffer is alive, and while it is borrowed its owner cannot see the reference.
        let shared = unsafe {
            let raw = gst::ffi::gst_mini_object_ref(buffer.as_mut_ptr().cast());
            let shared = shared(raw);
            gst::ffi::gst_mini_object_unref(raw);
            shared
        };
        // SAFETY: the buffer is alive.
        let writable = || unsafe { gst::ffi::gst_mini_object_is_writable(buffer.as_ptr().cast()) } != 0;
        if writing && !writable() {
            refuse!("the buffer is not writable");
        }
        if writing && !buffer.is_all_memory_writable() {
            refuse!("the buffer's memory is shared, so it cannot be written: make a deep copy");
        }
        if writing && shared.written.swap(true, Ordering::AcqRel) {
            refuse!("the buffer is not writable: another frame is writing it");
        }
        let flags = if writing { GST_LOCK_FLAG_READ | GST_LOCK_FLAG_WRITE } else { GST_LOCK_FLAG_EXCLUSIVE };
        let memories = buffer.iter_memories_owned().map(|memory| Locked::new(memory, flags)).collect();
        let hold = Hold { memories, shared, writing };
        if writing && hold.memories.iter().any(|memory| memory.1.is_none()) {
            refuse!("the buffer's memory is mapped, so it cannot be written");
        }
        Ok(hold)
    }

    pub fn memories(&self) -> impl Iterator<Item = &gst::Memory> {
        self.memories.iter().map(|memory| &memory.0)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.written.fetch_and(!self.writing, Ordering::AcqRel);
    }
}
