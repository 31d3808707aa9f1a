// SPDX-License-Identifier: MPL-2.0
//! GstMemory over a [`Surface`].
//!
//! Where nvcodec's library is installed, a frame is a memory of that library's type, because its
//! elements take no other. It comes from an allocator instance whose map, copy and share are these,
//! so it behaves the same either way.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use gst::ffi::{GstAllocator, GstMapInfo, GstMemory};
use gst::glib::{self, translate::*};
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_video::VideoInfo;

use super::watch::Watcher;
use super::{Gpu, MAP_CUDA, Observer, Qdata, Result, StreamSlot, Surface, guarded, submit};
use crate::cuda::Stream;

/// What a GstMemory of ours stands for.
#[derive(Clone)]
pub struct Allocation {
    pub surface: Arc<Surface>,
    pub gpu: Arc<Gpu>,
    /// Set for a device frame in the pitched layout, which other libraries can take.
    pub info: Option<Arc<VideoInfo>>,
    pub stream: StreamSlot,
    pub observer: Option<Arc<dyn Observer>>,
}

/// An allocation in its memory, which any thread may free. It is `None` only while that happens.
struct Installed(Option<Allocation>);

impl Drop for Installed {
    fn drop(&mut self) {
        if let Some(observer) = self.0.as_ref().and_then(|allocation| allocation.observer.clone()) {
            observer.watching(|| self.0 = None);
        }
    }
}

/// What is attached to a memory of the library's type.
struct Attached {
    allocation: Installed,
    /// For the surface, from the memory's first device map on.
    watcher: Option<Watcher>,
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some((allocation, watcher)) = self.allocation.0.as_ref().zip(self.watcher.take()) {
            allocation.surface.unwatch(&watcher);
        }
    }
}

#[repr(C)]
struct Memory {
    base: GstMemory,
    allocation: Installed,
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct Allocator;

    #[glib::object_subclass]
    impl ObjectSubclass for Allocator {
        const NAME: &'static str = "GstRsCudaAllocator";
        type Type = super::Allocator;
        type ParentType = gst::Allocator;
    }

    impl ObjectImpl for Allocator {}
    impl GstObjectImpl for Allocator {}

    // SAFETY: every memory of this allocator is a boxed `Memory`, which `free` takes back.
    unsafe impl AllocatorImpl for Allocator {
        /// Memory comes from a buffer pool, which knows its context.
        unsafe fn alloc(&self, _: usize, _: &gst::AllocationParams) -> *mut GstMemory {
            null_mut()
        }

        unsafe fn free(&self, memory: *mut GstMemory) {
            // SAFETY: as above; its last reference is gone.
            unsafe { release::<Memory>(memory.cast()) };
        }
    }
}

glib::wrapper! {
    pub struct Allocator(ObjectSubclass<imp::Allocator>) @extends gst::Allocator, gst::Object;
}

/// For pinned memory, then for device memory.
static ALLOCATORS: LazyLock<[gst::Allocator; 2]> = LazyLock::new(|| {
    [c"RsCudaPinnedMemory", c"RsCudaMemory"].map(|name| {
        let allocator = glib::Object::new::<Allocator>().upcast::<gst::Allocator>();
        // SAFETY: nobody else has the allocator yet, and only `Allocation::plain` uses it.
        unsafe {
            (*allocator.as_ptr()).mem_type = name.as_ptr();
            hook(&allocator);
        }
        allocator
    })
});

static ATTACHED: Qdata<Attached> = Qdata::new();

/// Gives an allocator our map, copy and share. It then lives as long as the process.
///
/// # Safety
/// Nobody else has the allocator yet, and its memories come only from [`Allocation::into_memory`].
pub unsafe fn hook(allocator: &gst::Allocator) {
    // SAFETY: the caller's promise.
    let raw: &mut GstAllocator = unsafe { &mut *allocator.as_ptr() };
    raw.mem_map_full = Some(map);
    raw.mem_unmap_full = Some(unmap);
    raw.mem_copy = Some(copy);
    raw.mem_share = Some(share);
    raw.object.flags |= gst::ffi::GST_ALLOCATOR_FLAG_CUSTOM_ALLOC | gst::ffi::GST_OBJECT_FLAG_MAY_BE_LEAKED;
}

/// A GDestroyNotify for a box.
///
/// # Safety
/// `boxed` is from `Box::<T>::into_raw`, and is not used again.
pub unsafe extern "C" fn release<T>(boxed: *mut c_void) {
    guarded(|| {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(boxed.cast::<T>()) });
        Some(())
    });
}

impl Allocation {
    pub fn of(memory: &gst::MemoryRef) -> Option<&Allocation> {
        // SAFETY: our allocators make only `Memory`.
        unsafe {
            if ALLOCATORS.iter().any(|allocator| allocator.as_ptr() == (*memory.as_ptr()).allocator) {
                return (*memory.as_ptr().cast::<Memory>()).allocation.0.as_ref();
            }
        }
        ATTACHED.get(memory)?.allocation.0.as_ref()
    }

    pub fn into_memory(self) -> Result<gst::Memory> {
        let Some((library, info)) = self.gpu.library.as_ref().zip(self.info.as_ref()) else {
            let size = self.surface.size;
            return Ok(self.plain(null_mut(), 0, size));
        };
        // What is attached goes first, and an encoder's registration of the address only after that.
        let (stream, owner) = (self.stream.get(&**library)?, Box::new(Installed(Some(self.clone()))));
        let memory = library.wrap(info, self.surface.address, stream.as_deref(), owner)?;
        // SAFETY: dropping `Attached` takes it off the surface.
        let watcher = stream.map(|stream| unsafe { Watcher::new(&memory, stream) });
        ATTACHED.get_or_insert(&memory, Attached { allocation: Installed(Some(self)), watcher });
        Ok(memory)
    }

    fn plain(self, parent: *mut GstMemory, offset: usize, size: usize) -> gst::Memory {
        let (allocator, whole) = (ALLOCATORS[usize::from(self.surface.on_device)].as_ptr(), self.surface.size);
        let flags = if parent.is_null() { 0 } else { gst::ffi::GST_MINI_OBJECT_FLAG_LOCK_READONLY };
        // SAFETY: a GstMemory is plain data until `gst_memory_init` fills it in, with one reference.
        unsafe {
            let memory =
                Box::into_raw(Box::new(Memory { base: std::mem::zeroed(), allocation: Installed(Some(self)) })).cast();
            gst::ffi::gst_memory_init(memory, flags, allocator, parent, whole, 0, offset, size);
            from_glib_full(memory)
        }
    }

    fn reported<T>(&self, operation: &str, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.observer.iter().for_each(|observer| observer.failed(operation, error))).ok()
    }

    fn map(&self, memory: &gst::MemoryRef, flags: u32) -> Result<u64> {
        let writing = flags & gst::ffi::GST_MAP_WRITE != 0;
        if self.is_device_map(flags) {
            if let Some(Attached { watcher: Some(watcher), .. }) = ATTACHED.get(memory) {
                self.surface.watch(watcher);
            }
            return Ok(self.surface.map_on_device(writing)?);
        }
        let (address, downloaded) = self.surface.map_on_host(flags & gst::ffi::GST_MAP_READ != 0, writing)?;
        self.observer.iter().filter(|_| downloaded).for_each(|observer| observer.read_by_cpu());
        Ok(address)
    }

    /// Pinned memory ignores the flag, as system memory does: OpenGL uses the same bit.
    fn is_device_map(&self, flags: u32) -> bool {
        self.surface.on_device && flags & MAP_CUDA != 0
    }

    fn copy(&self, offset: usize, size: usize) -> Result<gst::Memory> {
        let (from, context) = (&self.surface, &self.surface.context);
        if !from.on_device || size == 0 {
            let (address, _) = from.map_on_host(true, false)?;
            // SAFETY: the range lies in the mapped bytes, which the caller's reference keeps unchanged.
            let bytes = unsafe { std::slice::from_raw_parts((address as *const u8).add(offset), size) };
            return Ok(gst::Memory::from_mut_slice(bytes.to_vec()));
        }
        let (to, stream) = (Surface::device(context, size)?, Stream::new(context, 0)?);
        // SAFETY: the range lies in both surfaces, which outlive the work that is submitted on them.
        let work = || unsafe { stream.copy(from.run(offset), to.run(0), size, 1) };
        submit(&stream, [from], [&to], work)?;
        Allocation { surface: to, info: self.info.clone().filter(|_| size == from.size), ..self.clone() }.into_memory()
    }
}

/// The part of a memory's surface that a copy or a share asks for. A size of -1 means the rest.
fn region(memory: &gst::MemoryRef, offset: isize, size: isize) -> Option<(usize, usize)> {
    let start = memory.offset().checked_add_signed(offset)?;
    let size = usize::try_from(size).ok().or(memory.size().checked_add_signed(-offset))?;
    (start.checked_add(size)? <= memory.maxsize()).then_some((start, size))
}

unsafe extern "C" fn map(memory: *mut GstMemory, info: *mut GstMapInfo, _: usize) -> *mut c_void {
    // SAFETY: GStreamer passes a live memory and its map's description.
    let (memory, flags) = unsafe { (gst::MemoryRef::from_ptr(memory), (*info).flags) };
    let address =
        guarded(|| Allocation::of(memory).and_then(|own| own.reported("map a frame", own.map(memory, flags))));
    address.unwrap_or(0) as *mut c_void
}

unsafe extern "C" fn unmap(memory: *mut GstMemory, info: *mut GstMapInfo) {
    // SAFETY: GStreamer passes a live memory and its map's description.
    let (memory, flags) = unsafe { (gst::MemoryRef::from_ptr(memory), (*info).flags) };
    guarded(|| {
        let (own, wrote) = (Allocation::of(memory)?, flags & gst::ffi::GST_MAP_WRITE != 0);
        let ended = match own.is_device_map(flags) {
            true => own.surface.unmap_on_device(wrote),
            false if wrote => own.surface.written_on_host(),
            false => Ok(()),
        };
        own.reported("unmap a frame", ended.map_err(Into::into))
    });
}

unsafe extern "C" fn copy(memory: *mut GstMemory, offset: isize, size: isize) -> *mut GstMemory {
    // SAFETY: GStreamer passes a live memory.
    let memory = unsafe { gst::MemoryRef::from_ptr(memory) };
    let copied = guarded(|| {
        let (own, (start, size)) = Allocation::of(memory).zip(region(memory, offset, size))?;
        own.reported("copy a frame", own.copy(start, size))
    });
    copied.map_or(null_mut(), IntoGlibPtr::into_glib_ptr)
}

unsafe extern "C" fn share(memory: *mut GstMemory, offset: isize, size: isize) -> *mut GstMemory {
    // SAFETY: GStreamer passes a live memory.
    let memory = unsafe { gst::MemoryRef::from_ptr(memory) };
    let shared = guarded(|| {
        let (own, (start, size)) = Allocation::of(memory).zip(region(memory, offset, size))?;
        Some(own.clone().plain(memory.parent().unwrap_or(memory).as_mut_ptr(), start, size))
    });
    shared.map_or(null_mut(), IntoGlibPtr::into_glib_ptr)
}
