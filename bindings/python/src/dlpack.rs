// SPDX-License-Identifier: MPL-2.0
//! DLPack's capsules. They are the unversioned kind, which every consumer and producer speaks.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::{Array, DataType, dense_strides};

const FRESH: &CStr = c"dltensor";
const USED: &CStr = c"used_dltensor";
const CUDA: i32 = 2;
/// `CU_STREAM_LEGACY`.
pub const DEFAULT_STREAM: usize = 1;

/// `DLManagedTensor`, with the fields of its `DLTensor` in line.
#[repr(C)]
struct Managed {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    data_type: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

#[repr(C)]
struct Exported<T> {
    managed: Managed,
    array: Array,
    owner: T,
}

/// A capsule for `array`. `owner` is dropped, on any thread, when the consumer is done.
pub fn export<T: Send>(py: Python, array: Array, device: u32, owner: T) -> PyResult<Py<PyAny>> {
    unsafe extern "C" fn delete<T>(managed: *mut Managed) {
        // SAFETY: it is the first field of the box from below, and a deleter is called once.
        drop(unsafe { Box::from_raw(managed.cast::<Exported<T>>()) });
    }
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that no consumer has renamed still owns its tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, FRESH.as_ptr()) == 1 {
                drop(NonNull::new(ffi::PyCapsule_GetPointer(capsule, FRESH.as_ptr()).cast()).map(Owned));
            }
        }
    }
    let managed = Managed {
        data: array.address as _,
        device: [CUDA, device as i32],
        ndim: array.shape.len() as i32,
        data_type: array.data_type,
        shape: array.shape.as_ptr(),
        strides: array.strides.as_ptr(),
        byte_offset: 0,
        manager: std::ptr::null_mut(),
        deleter: Some(delete::<T>),
    };
    let owned = Owned(NonNull::from(Box::leak(Box::new(Exported { managed, array, owner }))).cast());
    // SAFETY: the name is static, and the result is a new reference or an error.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(owned.0.as_ptr().cast(), FRESH.as_ptr(), Some(destroy)))
    }?;
    std::mem::forget(owned);
    Ok(capsule.unbind())
}

/// A managed tensor, whose deleter runs when this is dropped.
pub struct Owned(NonNull<Managed>);

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours.
        unsafe { self.0.as_ref().deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

/// Takes the tensor in a capsule over.
pub fn import(capsule: &Bound<PyAny>) -> PyResult<(Array, Owned)> {
    let py = capsule.py();
    // SAFETY: a capsule of this name holds a managed tensor, and renaming it makes that ours.
    unsafe {
        let pointer = ffi::PyCapsule_GetPointer(capsule.as_ptr(), FRESH.as_ptr());
        let owned = Owned(NonNull::new(pointer.cast()).ok_or_else(|| PyErr::fetch(py))?);
        ffi::PyCapsule_SetName(capsule.as_ptr(), USED.as_ptr());
        let managed = owned.0.as_ref();
        let numbers = |first: *const i64| {
            (!first.is_null()).then(|| std::slice::from_raw_parts(first, managed.ndim.max(0) as usize).to_vec())
        };
        let shape = numbers(managed.shape).unwrap_or_default();
        let strides = numbers(managed.strides).unwrap_or_else(|| dense_strides(&shape));
        Ok((
            Array { address: managed.data as u64 + managed.byte_offset, data_type: managed.data_type, shape, strides },
            owned,
        ))
    }
}
