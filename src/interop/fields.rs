// SPDX-License-Identifier: MPL-2.0
//! A structure's values by position, for metas that are written for every frame.
//!
//! Finding a field by name takes a global lock before GStreamer 1.26. From then on the old walk takes that lock
//! for each field, so its successor is looked up.

use std::ffi::c_void;
use std::sync::LazyLock;

use gst::ffi::GstStructure;
use gst::glib::ffi::{GQuark, GTRUE, gboolean};
use gst::glib::gobject_ffi::{self, GValue};

type Visit<Key> = unsafe extern "C" fn(Key, *mut GValue, *mut c_void) -> gboolean;
type Walk = unsafe extern "C" fn(*mut GstStructure, Visit<*const c_void>, *mut c_void) -> gboolean;

// SAFETY: the library is loaded already and stays so, and the signature is the one in its header.
static WALK: LazyLock<Option<Walk>> = LazyLock::new(|| unsafe {
    Some(*libloading::Library::new("libgstreamer-1.0.so.0").ok()?.get("gst_structure_map_in_place_id_str").ok()?)
});

/// A value for a field of the same type, or `Keep` for any field.
#[derive(Clone, Copy)]
pub enum Number {
    Keep,
    Int(i32),
    Time(u64),
    Enum(i32),
}

unsafe extern "C" fn store<Key>(_: Key, value: *mut GValue, numbers: *mut c_void) -> gboolean {
    // SAFETY: `overwrite` passes its iterator and a field's value, whose type GLib checks.
    unsafe {
        match (*numbers.cast::<std::slice::Iter<Number>>()).next() {
            Some(&Number::Int(number)) => gobject_ffi::g_value_set_int(value, number),
            Some(&Number::Time(number)) => gobject_ffi::g_value_set_uint64(value, number),
            Some(&Number::Enum(number)) => gobject_ffi::g_value_set_enum(value, number),
            Some(Number::Keep) | None => (),
        }
    }
    GTRUE
}

/// Sets the first fields, in the order in which they were added.
pub fn overwrite(fields: &mut gst::StructureRef, numbers: &[Number]) {
    let mut numbers = numbers.iter();
    let (fields, numbers) = (fields.as_mut_ptr(), (&raw mut numbers).cast());
    // SAFETY: the structure is writable, and the iterator outlives the walk.
    unsafe {
        match *WALK {
            Some(walk) => walk(fields, store::<*const c_void>, numbers),
            None => gst::ffi::gst_structure_map_in_place(fields, Some(store::<GQuark>), numbers),
        };
    }
}
