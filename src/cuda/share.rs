// SPDX-License-Identifier: MPL-2.0
//! Device memory that crosses processes: legacy IPC handles, and virtual memory behind a descriptor.

use std::ffi::c_char;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use super::capability::naming_ipc;
use super::driver::{call, fetch, sys};
use super::handle::Handle;
use super::{Context, DeviceMemory, Result};

const DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

pub type IpcHandle = [u8; 64];

impl DeviceMemory {
    /// `context` is the one that it was made in.
    pub fn ipc_handle(&self, context: &Context) -> Result<IpcHandle> {
        // SAFETY: takes no pointer but its result.
        let handle =
            context.handle.with(|| unsafe { fetch!(cuIpcGetMemHandle(self.address())) }).map_err(naming_ipc)?;
        Ok(handle.reserved.map(|byte| byte as u8))
    }
}

impl Context {
    /// How many bytes the driver has mapped from `address` on.
    pub fn extent(&self, address: u64) -> Result<usize> {
        let mut size = 0;
        // SAFETY: takes no pointers but its results.
        let base = self.handle.with(|| unsafe { fetch!(cuMemGetAddressRange_v2(&raw mut size, address)) })?;
        Ok((base + size as u64).saturating_sub(address) as usize)
    }

    /// What the size of [`VirtualMemory`] is a multiple of. It fails on a device that has no such memory.
    pub fn granularity(&self) -> Result<usize> {
        self.handle.require_virtual_memory()?;
        let (properties, least) =
            (exportable(&self.handle), sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
        // SAFETY: the properties outlive the call.
        self.handle.with(|| unsafe { fetch!(cuMemGetAllocationGranularity(&raw const properties, least)) })
    }
}

/// The driver counts the opens of one handle, but an open that races with the last close can fail.
static OPENING: Mutex<()> = Mutex::new(());

/// Another process's [`DeviceMemory`].
pub struct IpcMemory {
    context: Arc<Handle>,
    address: u64,
}

impl IpcMemory {
    pub fn open(context: &Context, handle: &IpcHandle) -> Result<Self> {
        let handle = sys::CUipcMemHandle { reserved: handle.map(|byte| byte as c_char) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let make = || {
            let _opening = OPENING.lock();
            // SAFETY: takes no pointer but its result.
            unsafe { fetch!(cuIpcOpenMemHandle_v2(handle, flags)) }
        };
        context.handle.create(make, |context, address| IpcMemory { context, address }).map_err(naming_ipc)
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for IpcMemory {
    fn drop(&mut self) {
        let _closing = OPENING.lock();
        // SAFETY: balances the open.
        self.context.release(|| unsafe { call!(cuIpcCloseMemHandle(self.address)) });
    }
}

fn location(context: &Handle) -> sys::CUmemLocation {
    sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: context.device }
}

fn exportable(context: &Handle) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: DESCRIPTOR,
        location: location(context),
        // SAFETY: zero is a valid value of every field, enums included.
        ..unsafe { std::mem::zeroed() }
    }
}

/// A physical allocation, mapped whole. It lives until every process has let it go.
pub struct VirtualMemory {
    context: Arc<Handle>,
    physical: sys::CUmemGenericAllocationHandle,
    size: usize,
    /// 0 until the range is reserved.
    address: u64,
    mapped: bool,
}

impl VirtualMemory {
    /// Of at least `size` bytes.
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        let (size, properties) = (size.next_multiple_of(context.granularity()?), exportable(&context.handle));
        // SAFETY: the properties outlive the call.
        Self::map(context, size, || unsafe { fetch!(cuMemCreate(size, &raw const properties, 0)) })
    }

    /// The driver refuses a `size` that the allocation does not have.
    pub fn import(context: &Context, descriptor: BorrowedFd, size: usize) -> Result<Self> {
        let descriptor = std::ptr::without_provenance_mut(descriptor.as_raw_fd() as usize);
        // SAFETY: for this handle type the pointer is the descriptor's number, which stays the caller's.
        Self::map(context, size, || unsafe { fetch!(cuMemImportFromShareableHandle(descriptor, DESCRIPTOR)) })
    }

    fn map(context: &Context, size: usize, make: impl FnOnce() -> Result<u64>) -> Result<Self> {
        let own = |context, physical| VirtualMemory { context, physical, size, address: 0, mapped: false };
        let mut memory = context.handle.create(make, own)?;
        let access = sys::CUmemAccessDesc {
            location: location(&context.handle),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the range is newly reserved, and the description outlives the call.
        context.handle.with(|| unsafe {
            memory.address = fetch!(cuMemAddressReserve(size, 0, 0, 0))?;
            call!(cuMemMap(memory.address, size, 0, memory.physical, 0))?;
            memory.mapped = true;
            call!(cuMemSetAccess(memory.address, size, &raw const access, 1))
        })?;
        Ok(memory)
    }

    pub fn export(&self) -> Result<OwnedFd> {
        // SAFETY: for this handle type the result is a new descriptor, which is ours.
        self.context.with(|| unsafe {
            let mut descriptor = -1i32;
            call!(cuMemExportToShareableHandle((&raw mut descriptor).cast(), self.physical, DESCRIPTOR, 0))?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for VirtualMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping, the range and the allocation are ours.
        unsafe {
            if self.mapped {
                self.context.release(|| call!(cuMemUnmap(self.address, self.size)));
            }
            if self.address != 0 {
                self.context.release(|| call!(cuMemAddressFree(self.address, self.size)));
            }
            self.context.release(|| call!(cuMemRelease(self.physical)));
        }
    }
}
