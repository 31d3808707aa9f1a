// SPDX-License-Identifier: MPL-2.0
//! The CUDA memory pool that scratch memory comes from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Result;
use super::driver::{Raw, call, fetch, sys};
use super::handle::Handle;

/// What the scratch pool keeps for reuse; anything more goes back to the device.
const RELEASE_THRESHOLD: u64 = 64 << 20;

pub(super) struct Pool {
    context: Arc<Handle>,
    pub raw: Raw<sys::CUmemPoolHandle_st>,
    /// The bytes that have been allocated and not yet freed.
    pub used: AtomicU64,
}

impl Pool {
    pub fn new(context: &Arc<Handle>) -> Result<Pool> {
        use sys::CUmemPool_attribute::*;
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: context.device,
            },
            win32SecurityAttributes: std::ptr::null_mut(),
            reserved: [0; 64],
        };
        // SAFETY: the properties outlive the call.
        let make = || unsafe { fetch!(cuMemPoolCreate(&raw const properties)) };
        let pool = context.create(make, |context, raw| Pool { context, raw: Raw(raw), used: 0.into() })?;
        // With internal dependencies, one stalled stream could hold up another's allocation.
        let (mut threshold, mut dependencies) = (RELEASE_THRESHOLD, 0i32);
        // SAFETY: each value has the type that its attribute takes.
        context.with(|| unsafe {
            call!(cuMemPoolSetAttribute(pool.raw.0, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut threshold).cast()))?;
            call!(cuMemPoolSetAttribute(
                pool.raw.0,
                CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
                (&raw mut dependencies).cast()
            ))
        })?;
        Ok(pool)
    }

    /// Its used and reserved bytes. Before CUDA 11.3 the driver does not say what it keeps in reserve.
    pub fn usage(&self) -> Result<(u64, u64)> {
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
        let (used, mut reserved) = (self.used.load(Ordering::Relaxed), 0u64);
        // SAFETY: the attribute is a 64-bit number.
        self.context.with(|| unsafe {
            if fetch!(cuDriverGetVersion())? >= 11030 {
                call!(cuMemPoolGetAttribute(self.raw.0, attribute, (&raw mut reserved).cast()))?;
            }
            Ok((used, reserved.max(used)))
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and the driver frees it after its last pending free.
        self.context.release(|| unsafe { call!(cuMemPoolDestroy(self.raw.0)) });
    }
}
