// SPDX-License-Identifier: MPL-2.0
//! Hands out a frame in someone else's memory again and again, and tells when each loan ends.
//!
//! A loan ends with its GstMemory, which may outlive its buffer. That memory is kept for the next
//! loan, since NVENC's registration of the frame is cached on it.

use std::sync::{Arc, LazyLock};

use gst::glib::{self, ffi::gboolean, translate::IntoGlib};
use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::allocator::{self, Allocation};
use super::{Gpu, Observer, Result, Surface, guarded};

/// Any thread may use it.
pub struct Lender {
    spare: Mutex<Option<gst::Memory>>,
    allocation: Allocation,
    info: Arc<VideoInfo>,
}

struct Loan {
    lender: Arc<Lender>,
    size: usize,
    ended: Box<dyn FnOnce(&Surface) + Send>,
}

type Slot = Mutex<Option<Loan>>;

static SLOT: LazyLock<glib::Quark> = LazyLock::new(|| glib::Quark::from_str("GstRsCudaLoan"));

pub fn add_video_meta(buffer: &mut gst::BufferRef, info: &VideoInfo) {
    let (mut offsets, mut strides) = ([0; 4], [0; 4]);
    offsets[..info.offset().len()].copy_from_slice(info.offset());
    strides[..info.stride().len()].copy_from_slice(info.stride());
    // SAFETY: the buffer is writable, and both arrays have GST_VIDEO_MAX_PLANES entries. The safe
    // wrapper would refuse rows that are tighter than the default layout's.
    unsafe {
        gst_video::ffi::gst_buffer_add_video_meta_full(
            buffer.as_mut_ptr(),
            0,
            info.format().into_glib(),
            info.width(),
            info.height(),
            info.n_planes(),
            &offsets,
            &strides,
        );
    }
}

impl Lender {
    /// `info` has the frame's layout, and the surface's size.
    pub fn new(
        surface: Arc<Surface>,
        info: VideoInfo,
        gpu: &Arc<Gpu>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Arc<Self> {
        // nvcodec's elements take one pitch for all planes, and make textures of a frame as it is.
        let aligned = (surface.address | info.stride()[0] as u64).is_multiple_of(32);
        let pitched =
            aligned && info.offset()[0] == 0 && info.stride().iter().all(|&stride| stride == info.stride()[0]);
        let info = Arc::new(info);
        let allocation = Allocation { surface, gpu: gpu.clone(), info: pitched.then(|| info.clone()), observer };
        Arc::new(Lender { spare: Mutex::default(), allocation, info })
    }

    pub fn surface(&self) -> &Arc<Surface> {
        &self.allocation.surface
    }

    fn make(&self) -> Result<gst::Memory> {
        let memory = self.allocation.clone().into_memory()?;
        allocator::attach(&memory, *SLOT, Slot::default());
        // SAFETY: nobody else has the memory yet.
        let object = unsafe { &mut (*memory.as_mut_ptr()).mini_object };
        object.flags |= gst::ffi::GST_MEMORY_FLAG_READONLY;
        object.dispose = Some(dispose);
        Ok(memory)
    }

    /// A read-only buffer. `ended` runs on the thread that lets go of it last, and work on the
    /// surface may still be queued then.
    pub fn lend(self: &Arc<Self>, ended: impl FnOnce(&Surface) + Send + 'static) -> Result<gst::Buffer> {
        let spare = self.spare.lock().take();
        let (memory, info) = (spare.map_or_else(|| self.make(), Ok)?, &self.info);
        let mut buffer = gst::Buffer::new();
        let writable = buffer.make_mut();
        writable.append_memory(memory);
        add_video_meta(writable, info);
        // SAFETY: the key only holds a slot, which is never replaced.
        if let Some(slot) = unsafe { allocator::attached::<Slot>(buffer.peek_memory(0), *SLOT) } {
            *slot.lock() = Some(Loan { lender: self.clone(), size: buffer.size(), ended: Box::new(ended) });
        }
        Ok(buffer)
    }
}

/// Returns whether the memory is to be freed.
unsafe extern "C" fn dispose(object: *mut gst::ffi::GstMiniObject) -> gboolean {
    // SAFETY: only memories with a slot have this function, and it may take a new reference to one.
    let found = unsafe {
        let memory = gst::MemoryRef::from_ptr(object.cast());
        allocator::attached::<Slot>(memory, *SLOT)
            .and_then(|slot| slot.lock().take())
            .map(|loan| (loan, gst::Memory::from_glib_none(memory.as_ptr())))
    };
    let Some((loan, memory)) = found else { return glib::ffi::GTRUE };
    guarded(|| {
        let unchanged = Some(memory).filter(|memory| memory.size() == loan.size);
        let replaced = std::mem::replace(&mut *loan.lender.spare.lock(), unchanged);
        drop(replaced);
        (loan.ended)(loan.lender.surface());
        Some(())
    });
    glib::ffi::GFALSE
}
