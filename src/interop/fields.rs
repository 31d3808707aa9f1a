// SPDX-License-Identifier: MPL-2.0
//! A structure's values by position, for metas that are checked or written for every frame.
//!
//! Finding a field by name takes a global lock before GStreamer 1.26. From then on the old walk takes that lock
//! for each field, so its successor is looked up.

use std::ffi::c_void;
use std::sync::LazyLock;

use gst::ffi::GstStructure;
use gst::glib::Value;
use gst::glib::ffi::{GQuark, gboolean};
use gst::glib::gobject_ffi::{self, GValue};
use gst::glib::translate::ToGlibPtrMut;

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

/// Visits the values in the order in which their fields were added, for as long as that gives true.
pub fn all<F: FnMut(&mut Value) -> bool>(fields: &mut gst::StructureRef, mut visit: F) -> bool {
    unsafe extern "C" fn each<Key, F: FnMut(&mut Value) -> bool>(
        _: Key,
        value: *mut GValue,
        visit: *mut c_void,
    ) -> gboolean {
        // SAFETY: the walk passes the closure from below, and a field's value.
        unsafe { (*visit.cast::<F>())(&mut *value.cast()) }.into()
    }
    let (fields, visit) = (fields.as_mut_ptr(), (&raw mut visit).cast());
    // SAFETY: the structure is writable, and the closure outlives the walk.
    unsafe {
        match *WALK {
            Some(walk) => walk(fields, each::<*const c_void, F>, visit) != 0,
            None => gst::ffi::gst_structure_map_in_place(fields, Some(each::<GQuark, F>), visit) != 0,
        }
    }
}

/// Sets the first fields.
pub fn overwrite(fields: &mut gst::StructureRef, numbers: &[Number]) {
    let mut numbers = numbers.iter();
    all(fields, |value| {
        let (value, number) = (value.to_glib_none_mut().0, numbers.next());
        // SAFETY: the value is writable, and GLib checks its type.
        unsafe {
            match number {
                Some(&Number::Int(number)) => gobject_ffi::g_value_set_int(value, number),
                Some(&Number::Time(number)) => gobject_ffi::g_value_set_uint64(value, number),
                Some(&Number::Enum(number)) => gobject_ffi::g_value_set_enum(value, number),
                Some(Number::Keep) | None => (),
            }
        }
        number.is_some()
    });
}
