// SPDX-License-Identifier: MPL-2.0
//! A frame in foreign memory, as one buffer or as one buffer after another.
//!
//! Each use ends with its GstMemory, which may outlive its buffer. That memory is kept for the next
//! use, since NVENC's registration of the frame is cached on it.

use std::sync::Arc;

use gst::glib::{self, ffi::gboolean, translate::IntoGlib};
use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::allocator::Allocation;
use super::{Gpu, Observer, Qdata, Result, StreamSlot, Surface, guarded};
use crate::video::media::layout::Planes;

/// Any thread may use it.
pub struct ImportedFrame {
    spare: Mutex<Option<gst::Memory>>,
    /// One for each memory of the buffer.
    allocations: Planes<Allocation>,
    /// `None` for a tensor.
    info: Option<Arc<VideoInfo>>,
}

/// One use of a frame, until its memory is released.
struct InUse {
    frame: Arc<ImportedFrame>,
    size: usize,
    ended: Box<dyn FnOnce(&Surface) + Send>,
}

static IN_USE: Qdata<Mutex<Option<InUse>>> = Qdata::new();

fn add_video_meta(buffer: &mut gst::BufferRef, info: &VideoInfo) {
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

/// Whether nvcodec's elements can take the frame: they use one pitch for all planes, and make
/// textures of it as it is.
fn suits_nvcodec(surface: &Surface, info: &VideoInfo) -> bool {
    (surface.address | info.stride()[0] as u64).is_multiple_of(32)
        && info.offset()[0] == 0
        && info.stride().iter().all(|&stride| stride == info.stride()[0])
}

impl ImportedFrame {
    /// `info` has the frame's layout in `surfaces`, one after the other, and their size.
    pub fn new(
        surfaces: &[Arc<Surface>],
        info: Option<VideoInfo>,
        gpu: &Arc<Gpu>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let info = info.map(Arc::new);
        let allocation = |surface: &Arc<Surface>| Allocation {
            surface: surface.clone(),
            gpu: gpu.clone(),
            info: info.clone().filter(|info| surfaces.len() == 1 && suits_nvcodec(surface, info)),
            // We queue no writes for an owner that knows nothing of our fences.
            stream: if surface.foreign { gpu.stream.clone() } else { StreamSlot::default() },
            observer: observer.clone(),
        };
        ImportedFrame { spare: Mutex::default(), allocations: surfaces.iter().map(allocation).collect(), info }
    }

    /// The first, which is the only one in a frame for [`ImportedFrame::read_only_buffer`].
    pub fn surface(&self) -> &Arc<Surface> {
        &self.allocations[0].surface
    }

    fn buffer_of(&self, memories: impl IntoIterator<Item = Result<gst::Memory>>) -> Result<gst::Buffer> {
        let mut buffer = gst::Buffer::new();
        for memory in memories {
            buffer.make_mut().append_memory(memory?);
        }
        self.info.iter().for_each(|info| add_video_meta(buffer.make_mut(), info));
        Ok(buffer)
    }

    /// The frame's only buffer. The surfaces go with it.
    pub fn into_buffer(self) -> Result<gst::Buffer> {
        self.buffer_of(self.allocations.iter().cloned().map(Allocation::into_memory))
    }

    fn reusable_memory(&self) -> Result<gst::Memory> {
        let memory = self.allocations[0].clone().into_memory()?;
        // SAFETY: nobody else has the memory yet.
        let object = unsafe { &mut (*memory.as_mut_ptr()).mini_object };
        object.flags |= gst::ffi::GST_MEMORY_FLAG_READONLY;
        object.dispose = Some(dispose);
        Ok(memory)
    }

    /// A read-only buffer, of a frame in one surface. `ended` runs on the thread that lets go of it
    /// last, and work on the surface may still be queued then.
    pub fn read_only_buffer(self: &Arc<Self>, ended: impl FnOnce(&Surface) + Send + 'static) -> Result<gst::Buffer> {
        let spare = self.spare.lock().take();
        let buffer = self.buffer_of([spare.map_or_else(|| self.reusable_memory(), Ok)])?;
        let in_use = InUse { frame: self.clone(), size: buffer.size(), ended: Box::new(ended) };
        *IN_USE.get_or_insert(buffer.peek_memory(0), Mutex::default()).lock() = Some(in_use);
        Ok(buffer)
    }
}

/// Returns whether the memory is to be freed.
unsafe extern "C" fn dispose(object: *mut gst::ffi::GstMiniObject) -> gboolean {
    // SAFETY: only memories have this function, and it may take a new reference to one.
    let found = unsafe {
        let memory = gst::MemoryRef::from_ptr(object.cast());
        IN_USE
            .get(memory)
            .and_then(|slot| slot.lock().take())
            .map(|in_use| (in_use, gst::Memory::from_glib_none(memory.as_ptr())))
    };
    let Some((in_use, memory)) = found else { return glib::ffi::GTRUE };
    guarded(|| {
        let unchanged = Some(memory).filter(|memory| memory.size() == in_use.size);
        let replaced = std::mem::replace(&mut *in_use.frame.spare.lock(), unchanged);
        drop(replaced);
        (in_use.ended)(in_use.frame.surface());
        Some(())
    });
    glib::ffi::GFALSE
}
