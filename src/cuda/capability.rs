// SPDX-License-Identifier: MPL-2.0
//! What only some devices have. Maxwell, Tegra and many virtual GPUs each lack some of it.

use super::driver::{fetch, sys};
use super::handle::Handle;
use super::{Error, Result};

impl Handle {
    fn has(&self, attribute: sys::CUdevice_attribute) -> Result<bool> {
        // SAFETY: takes no pointer but its result.
        Ok(unsafe { fetch!(cuDeviceGetAttribute(attribute, self.device)) }? != 0)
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
