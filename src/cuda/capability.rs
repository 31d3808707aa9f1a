// SPDX-License-Identifier: MPL-2.0
//! What only some devices have. Maxwell, Tegra and many virtual GPUs each lack some of it.

use super::driver::{fetch, sys};
use super::handle::Handle;
use super::{Context, Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct Multiprocessors {
    pub count: u32,
    /// The most that one block can have.
    pub shared_bytes: u32,
}

impl Context {
    pub fn multiprocessors(&self) -> Result<Multiprocessors> {
        let count = self.handle.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Multiprocessors { count: count.max(1) as u32, shared_bytes: self.handle.most_shared_bytes()? as u32 })
    }
}

impl Handle {
    fn attribute(&self, attribute: sys::CUdevice_attribute) -> Result<i32> {
        // SAFETY: takes no pointer but its result.
        unsafe { fetch!(cuDeviceGetAttribute(attribute, self.device)) }
    }

    fn has(&self, attribute: sys::CUdevice_attribute) -> Result<bool> {
        Ok(self.attribute(attribute)? != 0)
    }

    pub fn most_shared_bytes(&self) -> Result<i32> {
        self.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    }

    pub fn has_memory_pools(&self) -> Result<bool> {
        self.has(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
    }

    pub fn require_virtual_memory(&self) -> Result<()> {
        use sys::CUdevice_attribute::*;
        let present = self.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED)?
            && self.has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)?;
        let missing = "virtual memory management with file descriptors, which ipc-mode=mmap and exported frames need";
        present.then_some(()).ok_or(Error::Unsupported(missing))
    }
}

/// Names the capability in the error of an IPC call. Before CUDA 12 no attribute tells of it.
pub(super) fn naming_ipc(error: Error) -> Error {
    const NOT_SUPPORTED: u32 = sys::CUresult::CUDA_ERROR_NOT_SUPPORTED as u32;
    match error {
        Error::Call { code: NOT_SUPPORTED, .. } => Error::Unsupported("CUDA IPC, which ipc-mode=legacy needs"),
        other => other,
    }
}
