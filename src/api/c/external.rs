// SPDX-License-Identifier: MPL-2.0
//! The functions of `bindings/c/gstrscuda-external.h`. Each object is its Rust namesake in a box.

use std::ffi::{c_int, c_uint};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;
use std::time::Duration;

use gst::ffi::{GstBuffer, GstClockTime, GstQuery};
use gst::glib::ffi::{GError, gboolean};
use gst::glib::{self, translate::*};

use super::{reporting, required};
use crate::api::external::{Export, Memory, Region, Semaphore, SemaphoreKind};
use crate::api::{Context, exported};
use crate::video::Refusal;

const DEDICATED: c_uint = 1;
const COLOR_ATTACHMENT: c_uint = 2;

fn refusal(text: String) -> glib::Error {
    exported(Refusal(text).into())
}

/// `fd` is negative, or open for the length of the call.
unsafe fn descriptor<'a>(fd: c_int) -> Result<BorrowedFd<'a>, glib::Error> {
    // SAFETY: the caller's promise.
    (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) }).ok_or_else(|| refusal(format!("the descriptor is {fd}")))
}

unsafe fn context(context: *const gst::ContextRef) -> Result<Context, glib::Error> {
    // SAFETY: the header's contract.
    Context::from_gst(unsafe { required("context", context) }?)
}

fn free<T>(object: Option<Box<T>>) {
    let work = || {
        drop(object);
        Ok(())
    };
    // SAFETY: there is no error to set.
    unsafe { reporting(null_mut(), work) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_context_get_uuid(
    raw: *const gst::ContextRef,
    uuid: *mut [u8; 16],
    error: *mut *mut GError,
) -> gboolean {
    // SAFETY: the header's contract.
    let found = unsafe {
        reporting(error, || {
            required("uuid", uuid)?;
            context(raw)?.device_uuid().map(|found| uuid.write(found))
        })
    };
    found.is_some().into_glib()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_context_offer_exportable_pool(
    raw: *const gst::ContextRef,
    query: *mut GstQuery,
    error: *mut *mut GError,
) -> gboolean {
    // SAFETY: the header's contract.
    let offered = unsafe {
        reporting(error, || {
            required("query", query)?;
            match gst::QueryRef::from_mut_ptr(query).view_mut() {
                gst::QueryViewMut::Allocation(query) => context(raw)?.offer_exportable_pool(query),
                _ => Err(refusal("the query is not an allocation query".into())),
            }
        })
    };
    offered.is_some().into_glib()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_semaphore_new(
    raw: *const gst::ContextRef,
    fd: c_int,
    timeline: gboolean,
    error: *mut *mut GError,
) -> Option<Box<Semaphore>> {
    let kind = if timeline == 0 { SemaphoreKind::Binary } else { SemaphoreKind::Timeline };
    // SAFETY: the header's contract.
    unsafe { reporting(error, || Semaphore::import(&context(raw)?, descriptor(fd)?, kind).map(Box::new)) }
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_semaphore_free(semaphore: Option<Box<Semaphore>>) {
    free(semaphore);
}

#[repr(C)]
struct RawRegion {
    fd: c_int,
    flags: c_uint,
    size: u64,
    offset: u64,
}

impl RawRegion {
    unsafe fn checked(&self) -> Result<Region<'_>, glib::Error> {
        let RawRegion { fd, flags, size, offset } = *self;
        if flags & !(DEDICATED | COLOR_ATTACHMENT) != 0 {
            return Err(refusal(format!("the flags {flags:#x} are not all known")));
        }
        // SAFETY: the header's contract.
        Ok(Region { descriptor: unsafe { descriptor(fd) }?, size, offset, dedicated: flags & DEDICATED != 0 })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_external_memory_new_linear(
    raw: *const gst::ContextRef,
    region: *const RawRegion,
    caps: *const gst::CapsRef,
    offsets: *const usize,
    strides: *const usize,
    n_planes: c_uint,
    error: *mut *mut GError,
) -> Option<Box<Memory>> {
    // SAFETY: the header's contract.
    unsafe {
        reporting(error, || {
            required("offsets", offsets).and(required("strides", strides))?;
            let planes: Vec<_> = (0..n_planes as usize).map(|p| (*offsets.add(p), *strides.add(p))).collect();
            let region = required("region", region)?.checked()?;
            Memory::linear(&context(raw)?, region, required("caps", caps)?, &planes).map(Box::new)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_external_memory_new_image(
    raw: *const gst::ContextRef,
    region: *const RawRegion,
    caps: *const gst::CapsRef,
    error: *mut *mut GError,
) -> Option<Box<Memory>> {
    // SAFETY: the header's contract.
    unsafe {
        reporting(error, || {
            let (region, caps) = (required("region", region)?, required("caps", caps)?);
            Memory::image(&context(raw)?, region.checked()?, caps, region.flags & COLOR_ATTACHMENT != 0).map(Box::new)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_external_memory_free(memory: Option<Box<Memory>>) {
    free(memory);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_external_memory_get_frame(
    memory: *const Memory,
    ready: Option<&Semaphore>,
    ready_value: u64,
    done: Option<&Semaphore>,
    done_value: u64,
    error: *mut *mut GError,
) -> *mut GstBuffer {
    let (ready, done) = (ready.zip(Some(ready_value)), done.zip(Some(done_value)));
    // SAFETY: the header's contract.
    unsafe { reporting(error, || required("memory", memory)?.frame(ready, done)) }.into_glib_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_external_memory_wait_returned(
    memory: *const Memory,
    timeout: GstClockTime,
    error: *mut *mut GError,
) -> gboolean {
    // SAFETY: the header's contract.
    let returned =
        unsafe { reporting(error, || required("memory", memory)?.wait_returned(Duration::from_nanos(timeout))) };
    (returned == Some(true)).into_glib()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_export_new(
    buffer: *mut GstBuffer,
    caps: *const gst::CapsRef,
    ready: Option<&Semaphore>,
    ready_value: u64,
    error: *mut *mut GError,
) -> Option<Box<Export>> {
    // SAFETY: the header's contract.
    unsafe {
        reporting(error, || {
            required("buffer", buffer)?;
            Export::new(&from_glib_borrow(buffer), required("caps", caps)?, ready.zip(Some(ready_value))).map(Box::new)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_export_get_fd(export: Option<&Export>) -> c_int {
    export.map_or(-1, |export| export.descriptor().as_raw_fd())
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_export_get_id(export: Option<&Export>) -> u64 {
    export.map_or(0, Export::id)
}

#[unsafe(no_mangle)]
extern "C" fn gst_rs_cuda_export_get_size(export: Option<&Export>) -> u64 {
    export.map_or(0, Export::size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_export_get_plane(
    export: Option<&Export>,
    index: c_uint,
    offset: *mut usize,
    stride: *mut usize,
) -> gboolean {
    let Some(plane) = export.and_then(|export| export.planes().get(index as usize)) else { return false.into_glib() };
    for (result, value) in [(offset, plane.0), (stride, plane.1)].into_iter().filter(|(result, _)| !result.is_null()) {
        // SAFETY: the header's contract.
        unsafe { result.write(value) };
    }
    true.into_glib()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gst_rs_cuda_export_release(
    export: Option<Box<Export>>,
    done: Option<&Semaphore>,
    done_value: u64,
    error: *mut *mut GError,
) -> gboolean {
    let work = || export.zip(done).map_or(Ok(()), |(export, done)| export.release((done, done_value)));
    // SAFETY: the header's contract.
    unsafe { reporting(error, work) }.is_some().into_glib()
}

#[test]
fn a_region_is_laid_out_as_the_header_says() {
    super::layout::assert_laid_out_as!(RawRegion, "GstRsCudaRegion": fd, flags, size, offset);
}
