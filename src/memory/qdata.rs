// SPDX-License-Identifier: MPL-2.0
//! Typed values that live as long as a GstMemory, in its qdata.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use gst::ffi::{gst_mini_object_get_qdata, gst_mini_object_set_qdata};
use gst::glib::{self, translate::IntoGlib};
use parking_lot::Mutex;

use super::allocator::release;

/// Held from the look for a value to its insertion.
static INSERTING: Mutex<()> = Mutex::new(());

/// The key of one `T` on any memory. A value is never replaced, and is dropped just before its memory is freed.
pub struct Qdata<T> {
    quark: OnceLock<glib::Quark>,
    value: PhantomData<fn(T) -> T>,
}

impl<T: Send + Sync + 'static> Qdata<T> {
    pub const fn new() -> Self {
        Qdata { quark: OnceLock::new(), value: PhantomData }
    }

    /// No other key has it, not even one in another copy of the plugin.
    fn quark(&self) -> glib::ffi::GQuark {
        static KEYS: AtomicUsize = AtomicUsize::new(0);
        let name = || format!("GstRsCuda-{:p}-{}", &KEYS, KEYS.fetch_add(1, Ordering::Relaxed));
        self.quark.get_or_init(|| glib::Quark::from_str(name())).into_glib()
    }

    pub fn get<'a>(&self, memory: &'a gst::MemoryRef) -> Option<&'a T> {
        // SAFETY: only `get_or_insert` sets this quark, to a `T` that stays until the memory is freed.
        unsafe { gst_mini_object_get_qdata(memory.as_mut_ptr().cast(), self.quark()).cast::<T>().as_ref() }
    }

    /// The memory's value, which is `value` unless it had one.
    pub fn get_or_insert<'a>(&self, memory: &'a gst::MemoryRef, value: T) -> &'a T {
        // It is released before an unused `value` is dropped.
        let _inserting = INSERTING.lock();
        if let Some(earlier) = self.get(memory) {
            return earlier;
        }
        let value = Box::into_raw(Box::new(value));
        // SAFETY: the memory is alive and had no value, so it owns this one until it is freed.
        unsafe {
            gst_mini_object_set_qdata(memory.as_mut_ptr().cast(), self.quark(), value.cast(), Some(release::<T>));
            &*value
        }
    }
}
