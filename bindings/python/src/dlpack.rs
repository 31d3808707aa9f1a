// SPDX-License-Identifier: MPL-2.0
//! DLPack's capsules, of the versioned kind and of the older one.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::{Array, DataType, dense_strides};

/// `DLDevice`s: a type, and a number among those.
pub const CPU: [i32; 2] = [1, 0];
pub const CUDA: i32 = 2;
/// `CU_STREAM_LEGACY`.
pub const DEFAULT_STREAM: usize = 1;
/// `DLPACK_FLAG_BITMASK_IS_COPIED`.
const IS_COPIED: u64 = 2;

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

/// `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    data_type: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: Deleter,
}

/// `DLManagedTensorVersioned`. Only the fields up to the deleter are the same in every major version.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Deleter,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized {
    /// The capsule's name before a consumer takes it, and after.
    const NAMES: [&CStr; 2];

    /// # Safety
    /// `this` is alive.
    unsafe fn deleter(this: *const Self) -> Deleter;
}

impl Managed for Unversioned {
    const NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];

    unsafe fn deleter(this: *const Self) -> Deleter {
        // SAFETY: the caller's promise.
        unsafe { (*this).deleter }
    }
}

impl Managed for Versioned {
    const NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    unsafe fn deleter(this: *const Self) -> Deleter {
        // SAFETY: the caller's promise.
        unsafe { (*this).deleter }
    }
}

/// A managed tensor, whose deleter runs when this is dropped.
pub struct Owned(NonNull<c_void>, Deleter);

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours.
        self.1.inspect(|delete| unsafe { delete(self.0.as_ptr()) });
    }
}

/// Takes the tensor over, if this is a capsule of that kind that no consumer has taken.
///
/// # Safety
/// `capsule` is a live object, and the GIL is held.
unsafe fn take<M: Managed>(capsule: *mut ffi::PyObject) -> Option<Owned> {
    let [fresh, used] = M::NAMES.map(CStr::as_ptr);
    // SAFETY: a capsule of this name holds a managed tensor, and renaming it makes that ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, fresh) != 1 {
            return None;
        }
        let pointer = NonNull::new(ffi::PyCapsule_GetPointer(capsule, fresh))?;
        ffi::PyCapsule_SetName(capsule, used);
        Some(Owned(pointer, M::deleter(pointer.as_ptr().cast())))
    }
}

#[repr(C)]
struct Exported<M, T> {
    managed: M,
    array: Array,
    owner: T,
}

fn capsule<M: Managed, T>(py: Python, make: impl FnOnce(Deleter) -> M, array: Array, owner: T) -> PyResult<Py<PyAny>> {
    unsafe extern "C" fn delete<M, T>(managed: *mut c_void) {
        // SAFETY: it is the first field of the box from below, and a deleter is called once.
        drop(unsafe { Box::from_raw(managed.cast::<Exported<M, T>>()) });
    }
    unsafe extern "C" fn destroy<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: Python calls this with the capsule and the GIL.
        drop(unsafe { take::<M>(capsule) });
    }
    let deleter: Deleter = Some(delete::<M, T>);
    let exported = Box::new(Exported { managed: make(deleter), array, owner });
    let owned = Owned(NonNull::from(Box::leak(exported)).cast(), deleter);
    // SAFETY: the name is static, and the result is a new reference or an error.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(owned.0.as_ptr(), M::NAMES[0].as_ptr(), Some(destroy::<M>)))
    }?;
    std::mem::forget(owned);
    Ok(capsule.unbind())
}

/// The kind of capsule that a consumer takes.
#[derive(Clone, Copy)]
pub enum Capsule {
    Unversioned,
    Versioned { is_copy: bool },
}

/// A capsule for `array`. `owner` is dropped, on any thread, when the consumer is done.
pub fn export<T: Send>(py: Python, kind: Capsule, array: Array, device: [i32; 2], owner: T) -> PyResult<Py<PyAny>> {
    let tensor = Tensor {
        data: array.address as _,
        device,
        ndim: array.shape.len() as i32,
        data_type: array.data_type,
        shape: array.shape.as_ptr(),
        strides: array.strides.as_ptr(),
        byte_offset: 0,
    };
    let manager = null_mut();
    match kind {
        Capsule::Unversioned => capsule(py, |deleter| Unversioned { tensor, manager, deleter }, array, owner),
        Capsule::Versioned { is_copy } => {
            let flags = if is_copy { IS_COPIED } else { 0 };
            capsule(py, |deleter| Versioned { version: [1, 0], manager, deleter, flags, tensor }, array, owner)
        }
    }
}

/// Takes the tensor in a capsule over. It is only read, so it may be read-only.
pub fn import(capsule: &Bound<PyAny>) -> PyResult<(Array, Owned)> {
    // SAFETY: the object is alive, and each kind of tensor is read as what its capsule's name and its version say.
    unsafe {
        let (tensor, owned) = if let Some(owned) = take::<Versioned>(capsule.as_ptr()) {
            let managed = owned.0.as_ptr().cast::<Versioned>();
            let [major, minor] = (*managed).version;
            if major != 1 {
                return Err(PyBufferError::new_err(format!("the tensor is of DLPack {major}.{minor}, not of 1")));
            }
            (&(*managed).tensor, owned)
        } else if let Some(owned) = take::<Unversioned>(capsule.as_ptr()) {
            (&(*owned.0.as_ptr().cast::<Unversioned>()).tensor, owned)
        } else {
            return Err(PyBufferError::new_err("__dlpack__ gave no capsule, or one that has been used"));
        };
        let numbers = |first: *const i64| {
            (!first.is_null()).then(|| std::slice::from_raw_parts(first, tensor.ndim.max(0) as usize).to_vec())
        };
        let shape = numbers(tensor.shape).unwrap_or_default();
        let strides = numbers(tensor.strides).unwrap_or_else(|| dense_strides(&shape));
        let address = tensor.data as u64 + tensor.byte_offset;
        Ok((Array { address, data_type: tensor.data_type, shape, strides }, owned))
    }
}
