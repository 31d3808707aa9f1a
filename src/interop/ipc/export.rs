// SPDX-License-Identifier: MPL-2.0
//! What a receiver needs to open one of our frames.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Mode;
use super::wire::{FIRST_LASTING_NUMBER, Name, Placement};
use crate::cuda::{DeviceMemory, VirtualMemory};
use crate::memory::{Frame, Qdata, Result, Surface};

/// Made once for each allocation, so that receivers know it again.
pub(super) struct ExportHandle {
    pub name: Name,
    pub descriptor: Option<Arc<OwnedFd>>,
}

impl ExportHandle {
    fn new(surface: &Surface) -> Result<Option<ExportHandle>> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        if let Some(memory) = surface.backing::<DeviceMemory>() {
            return Ok(Some(ExportHandle {
                name: Name::Handle(memory.ipc_handle(&surface.context)?),
                descriptor: None,
            }));
        }
        let Some(memory) = surface.backing::<VirtualMemory>() else { return Ok(None) };
        let number = FIRST_LASTING_NUMBER | COUNT.fetch_add(1, Ordering::Relaxed);
        Ok(Some(ExportHandle { name: Name::Number(number), descriptor: Some(memory.export()?.into()) }))
    }

    fn of(memory: &gst::MemoryRef, surface: &Surface) -> Result<Option<Arc<ExportHandle>>> {
        static KEY: Qdata<Arc<ExportHandle>> = Qdata::new();
        if let Some(handle) = KEY.get(memory) {
            return Ok(Some(handle.clone()));
        }
        Ok(ExportHandle::new(surface)?.map(|handle| KEY.get_or_insert(memory, handle.into()).clone()))
    }
}

/// Keeps its frame out of the pool.
pub struct Export {
    pub(super) handle: Arc<ExportHandle>,
    pub(super) placement: Placement,
    buffer: gst::Buffer,
}

/// The protocol has one allocation, one pitch and 32-bit sizes.
fn place(frame: &Frame, surface: &Surface, mode: Mode) -> Option<Placement> {
    let allocated = match mode {
        Mode::Legacy => surface.backing::<DeviceMemory>().map(|_| surface.size)?,
        Mode::Mmap => surface.backing::<VirtualMemory>()?.size(),
    };
    let (pitch, mut offsets) = (frame.planes().first()?.stride, [0; 4]);
    for (offset, plane) in offsets.iter_mut().zip(frame.planes()) {
        *offset = (plane.offset - surface.address as usize).try_into().ok()?;
    }
    frame.planes().iter().all(|plane| plane.stride == pitch || plane.rows == 1).then_some(Placement {
        size: surface.size.try_into().ok()?,
        allocated: allocated.try_into().ok()?,
        pitch: pitch.try_into().ok()?,
        offsets,
    })
}

impl Export {
    pub fn buffer(&self) -> &gst::Buffer {
        &self.buffer
    }

    /// The descriptor, number and size of virtual memory.
    pub fn allocation(&self) -> Option<(Arc<OwnedFd>, u32, u32)> {
        let Name::Number(number) = self.handle.name else { return None };
        Some((self.handle.descriptor.clone()?, number, self.placement.allocated))
    }

    /// `None` if `frame`, which is in `buffer`, cannot be shared in this mode where it is.
    pub fn new(buffer: &gst::Buffer, frame: &Frame, mode: Mode) -> Result<Option<Export>> {
        let ([surface], 1) = (frame.surfaces(), buffer.n_memory()) else { return Ok(None) };
        let Some(placement) = place(frame, surface, mode) else { return Ok(None) };
        let handle = ExportHandle::of(buffer.peek_memory(0), surface)?;
        Ok(handle.map(|handle| Export { handle, placement, buffer: buffer.clone() }))
    }
}
