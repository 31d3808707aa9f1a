// SPDX-License-Identifier: MPL-2.0
//! Metas as bytes. GStreamer can serialise some from 1.24 on, and [`annotations`] has those that matter most.

use std::ffi::CStr;
use std::sync::LazyLock;

use bytes::{Buf, BufMut};
use gst::ffi::{GstBuffer, GstMeta};
use gst::glib::ffi::{GByteArray, gboolean};
use gst::glib::{self, translate::*};

use super::annotations;
use super::wire::MAX_METAS;
use crate::video::{Refusal, refuse};

/// GStreamer's parser of structures recurses for each level.
const MAX_NESTING: usize = 64;
/// A meta with one of these is about memory that stays behind.
const LOCAL_TAGS: [&str; 2] = ["memory", "memory-reference"];

const ANNOTATIONS: &CStr = c"GstRsCudaAnnotations";

struct Functions {
    serialize: unsafe extern "C" fn(*const GstMeta, *mut GByteArray) -> gboolean,
    deserialize: unsafe extern "C" fn(*mut GstBuffer, *const u8, usize, *mut u32) -> *mut GstMeta,
}

// SAFETY: the library is loaded already and stays so, and the signatures are those in its header.
static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| unsafe {
    let library = libloading::Library::new("libgstreamer-1.0.so.0").ok()?;
    Some(Functions {
        serialize: *library.get("gst_meta_serialize_simple").ok()?,
        deserialize: *library.get("gst_meta_deserialize").ok()?,
    })
});

fn is_local(api: glib::Type) -> bool {
    let has = |tag: &&str| {
        // SAFETY: takes no pointers.
        unsafe { gst::ffi::gst_meta_api_type_has_tag(api.into_glib(), glib::Quark::from_str(*tag).into_glib()) != 0 }
    };
    LOCAL_TAGS.iter().any(has)
}

/// Two lengths, the terminated name and a version.
fn header_bytes(name: &CStr) -> usize {
    name.count_bytes() + 10
}

pub fn serialize(buffer: &gst::BufferRef) -> Result<Vec<u8>, Refusal> {
    let (array, own) = (glib::ByteArray::from(&[]), annotations::serialize(buffer)?);
    for meta in buffer.iter_meta::<gst::Meta>().filter(|meta| !is_local(meta.api()) && !annotations::covers(meta)) {
        let Some(functions) = &*FUNCTIONS else { break };
        // SAFETY: both are alive, and nobody else has the array. A meta that cannot cross adds nothing.
        unsafe { (functions.serialize)(meta.as_ptr(), array.to_glib_none().0) };
    }
    let mut bytes = array.to_vec();
    // Last, since nvcodec's receiver stops at a meta that it does not know.
    if !own.is_empty() {
        bytes.put_u32_le((header_bytes(ANNOTATIONS) + own.len()) as u32);
        bytes.put_u32_le(ANNOTATIONS.count_bytes() as u32);
        bytes.extend([ANNOTATIONS.to_bytes_with_nul(), &[0], &own].concat());
    }
    if bytes.len() > MAX_METAS {
        refuse!("the frame's metas take {} bytes, but the limit is {MAX_METAS}", bytes.len());
    }
    Ok(bytes)
}

/// Splits off the first meta, and finds its name. GStreamer's own check of the lengths can overflow.
fn split<'a>(bytes: &mut &'a [u8]) -> Result<(&'a [u8], &'a CStr), Refusal> {
    let mut header = *bytes;
    let (size, name_length) = (header.try_get_u32_le()? as usize, header.try_get_u32_le()? as usize);
    let name = header.get(..=name_length).and_then(|name| CStr::from_bytes_with_nul(name).ok());
    match name.filter(|_| size >= name_length + 10).and_then(|name| Some((bytes.split_off(..size)?, name))) {
        Some(found) => Ok(found),
        None => refuse!("a meta claims {size} bytes and a name of {name_length}, where {} are left", bytes.len()),
    }
}

fn nesting(text: &[u8]) -> usize {
    let depths = text.iter().scan(0usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{<".contains(byte))).saturating_sub(usize::from(b"]}>".contains(byte)));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// Adds the metas that this process knows.
pub fn deserialize(mut bytes: &[u8], buffer: &mut gst::BufferRef) -> Result<(), Refusal> {
    while !bytes.is_empty() {
        let (meta, name) = split(&mut bytes)?;
        if name == ANNOTATIONS {
            annotations::deserialize(&meta[header_bytes(name)..], buffer)?;
            continue;
        }
        // SAFETY: the name is terminated, and a meta's description is never freed.
        let Some((api, custom)) = (unsafe {
            let info = gst::ffi::gst_meta_get_info(name.as_ptr()).as_ref();
            info.map(|info| (from_glib(info.api), gst::ffi::gst_meta_info_is_custom(info) != 0))
        }) else {
            continue;
        };
        if custom && nesting(meta) > MAX_NESTING {
            refuse!("the meta {name:?} is nested {} deep, but the limit is {MAX_NESTING}", nesting(meta));
        }
        if let Some(functions) = FUNCTIONS.as_ref().filter(|_| !is_local(api)) {
            // SAFETY: the buffer is writable, and the lengths in the header lie within `meta`.
            unsafe { (functions.deserialize)(buffer.as_mut_ptr(), meta.as_ptr(), meta.len(), &mut 0) };
        }
    }
    Ok(())
}
