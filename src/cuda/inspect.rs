// SPDX-License-Identifier: MPL-2.0
//! Questions about the pointers and contexts that an application hands in.

use super::driver::{call, sys};
use super::{Context, Result};

impl Context {
    /// The device that holds `address`, or `None` if that is not device memory.
    pub fn device_holding(&self, address: u64) -> Result<Option<u32>> {
        use sys::CUpointer_attribute::{CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
        let (mut kind, mut device) = (0u32, 0i32);
        let mut attributes = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL];
        let mut values = [(&raw mut kind).cast(), (&raw mut device).cast()];
        // SAFETY: each value has the type that its attribute takes. An unknown address is no error.
        self.handle.with(|| unsafe {
            call!(cuPointerGetAttributes(2, attributes.as_mut_ptr(), values.as_mut_ptr(), address))
        })?;
        Ok((kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32).then_some(device as u32))
    }

    /// Whether it is its device's primary context. Asking never starts that context.
    pub fn is_primary(&self) -> Result<bool> {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: takes no pointers but its results.
        unsafe { call!(cuDevicePrimaryCtxGetState(self.handle.device, &raw mut flags, &raw mut active)) }?;
        Ok(active != 0 && Context::primary(self.device_id())?.is(self))
    }
}
