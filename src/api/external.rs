// SPDX-License-Identifier: MPL-2.0
//! Frames to and from another graphics API, which `docs/external-memory.md` describes.
//!
//! A descriptor is an opaque one, as `VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT` gives. It always
//! stays its owner's to close.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use gst::glib;

use super::{Context, entered, exported};
use crate::cuda::{ExternalMemory, ExternalSemaphore, Stream};
use crate::interop::external::{Image, Linear, Log, Point};
use crate::interop::ipc::{self, Mode};
use crate::memory::allocator::Allocation;
use crate::memory::{self, Error, Frame, Observer, Pool, Surface};
use crate::negotiation::allocation;
use crate::video::media::layout::{Planes, Shape};
use crate::video::{Refusal, refuse};

fn duplicate(descriptor: BorrowedFd) -> memory::Result<OwnedFd> {
    descriptor.try_clone_to_owned().map_err(|error| Error::Failed(format!("cannot duplicate the descriptor: {error}")))
}

fn shape(caps: &gst::CapsRef) -> memory::Result<Shape> {
    if !caps.is_fixed() {
        refuse!("the caps are not fixed: {caps}");
    }
    Ok(Shape::from_caps(caps)?)
}

impl Context {
    /// Equals `deviceUUID` of the Vulkan device that can share memory with this context.
    pub fn device_uuid(&self) -> Result<[u8; 16], glib::Error> {
        entered(|| Ok(self.0.context.device_uuid()?))
    }

    /// Answers an allocation query with a pool whose frames [`Export::new`] takes.
    pub fn offer_exportable_pool(&self, query: &mut gst::query::Allocation) -> Result<(), glib::Error> {
        entered(|| allocation::offer(query, &Pool::exportable(&self.0, &(Arc::new(Log) as Arc<dyn Observer>))))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SemaphoreKind {
    /// It ignores the values that go with it.
    Binary,
    Timeline,
}

/// Another API's semaphore. The last of its users to go sleeps until its waits and signals are over.
pub struct Semaphore {
    semaphore: Arc<ExternalSemaphore>,
    /// For exports, which have none of their own.
    stream: Arc<Stream>,
    context: Context,
}

impl Semaphore {
    pub fn import(context: &Context, descriptor: BorrowedFd, kind: SemaphoreKind) -> Result<Self, glib::Error> {
        entered(|| {
            let (own, timeline) = (&context.0.context, kind == SemaphoreKind::Timeline);
            let semaphore = Arc::new(ExternalSemaphore::import(own, duplicate(descriptor)?, timeline)?);
            Ok(Semaphore { semaphore, stream: Stream::new(own, 0)?, context: context.clone() })
        })
    }

    fn check(&self, context: &crate::cuda::Context) -> Result<(), Refusal> {
        if !self.context.0.context.is(context) {
            refuse!("the semaphore was imported into another CUDA context than the frame's");
        }
        Ok(())
    }
}

/// A place in an allocation that another API has exported.
#[derive(Debug, Clone, Copy)]
pub struct Region<'a> {
    pub descriptor: BorrowedFd<'a>,
    /// Of the whole allocation.
    pub size: u64,
    /// Where the frame starts.
    pub offset: u64,
    /// Whether it was allocated for one buffer or image, as with `VkMemoryDedicatedAllocateInfo`.
    pub dedicated: bool,
}

impl Region<'_> {
    fn room(&self) -> usize {
        self.size.saturating_sub(self.offset) as usize
    }

    fn import(&self, context: &Context) -> memory::Result<ExternalMemory> {
        Ok(ExternalMemory::import(&context.0.context, duplicate(self.descriptor)?, self.size, self.dedicated)?)
    }
}

enum Content {
    Linear(Arc<Linear>),
    Image(Box<Image>),
}

/// Another API's memory, which holds a frame of video. Its buffers may outlive it.
pub struct Memory {
    content: Content,
    context: Context,
}

impl Memory {
    /// Rows of pixels, which are read with no copy. `planes` has each plane's offset from the region's
    /// and its stride.
    pub fn linear(
        context: &Context,
        region: Region,
        caps: &gst::CapsRef,
        planes: &[(usize, usize)],
    ) -> Result<Self, glib::Error> {
        entered(|| {
            let shape = shape(caps)?;
            let mut layout = shape.layout.clone();
            if planes.len() != layout.planes.len() {
                refuse!("{} planes were given, but the caps are for {}", planes.len(), layout.planes.len());
            }
            for (plane, &(offset, stride)) in layout.planes.iter_mut().zip(planes) {
                let Ok(stride) = i32::try_from(stride) else { refuse!("a stride of {stride} bytes is too long") };
                (plane.offset, plane.stride) = (offset, stride as isize);
            }
            layout.check(region.room(), "the planes given")?;
            let size = layout.planes.iter().filter_map(|plane| Some(plane.span()?.end)).max().unwrap_or(0);
            let (info, buffer) = (shape.info_with(&layout, size)?, region.import(context)?.into_buffer()?);
            // SAFETY: the layout lies in the region, all of which the driver has mapped.
            let linear = unsafe { Linear::new(&context.0, buffer, region.offset, info) }?;
            Ok(Memory { content: Content::Linear(linear), context: context.clone() })
        })
    }

    /// A 2D image with optimal tiling, one level and one layer. Each frame is a copy on the device.
    /// `color_attachment` says whether the image was created with that usage.
    pub fn image(
        context: &Context,
        region: Region,
        caps: &gst::CapsRef,
        color_attachment: bool,
    ) -> Result<Self, glib::Error> {
        entered(|| {
            shape(caps)?.layout.dense().check(region.room(), "the caps")?;
            let image = Image::new(&context.0, region.import(context)?, region.offset, &caps.copy(), color_attachment)?;
            Ok(Memory { content: Content::Image(Box::new(image)), context: context.clone() })
        })
    }

    /// A buffer with what the memory holds once `ready` is signalled. `done` is signalled when the
    /// memory may be written again. The CPU waits for neither.
    ///
    /// Submit the other API's signal of `ready` before this call, and its wait for `done` after
    /// [`Memory::wait_returned`]. Until then, linear memory gives no other frame.
    pub fn frame(
        &self,
        ready: Option<(&Semaphore, u64)>,
        done: Option<(&Semaphore, u64)>,
    ) -> Result<gst::Buffer, glib::Error> {
        entered(|| {
            ready.iter().chain(&done).try_for_each(|(semaphore, _)| semaphore.check(&self.context.0.context))?;
            let [ready, done] =
                [ready, done].map(|point| Point(point.map(|(own, value)| (own.semaphore.clone(), value))));
            match &self.content {
                Content::Linear(linear) => linear.frame(ready, done),
                Content::Image(image) => image.frame(ready, done),
            }
        })
    }

    /// Sleeps until the pipeline has let the last frame go and its `done` signal is queued, which
    /// takes no wait for the GPU. Returns false if `timeout` passes first.
    pub fn wait_returned(&self, timeout: Duration) -> Result<bool, glib::Error> {
        match &self.content {
            Content::Linear(linear) => linear.wait_returned(timeout).map_err(exported),
            Content::Image(_) => Ok(true),
        }
    }
}

/// A frame of ours for another API to read. It keeps the buffer out of its pool: drop it when the
/// other API has finished, or call [`Export::release`] sooner.
pub struct Export {
    descriptor: Arc<OwnedFd>,
    id: u64,
    size: u64,
    planes: Planes<(usize, usize)>,
    surface: Arc<Surface>,
    _held: ipc::Export,
}

impl Export {
    /// `buffer` is from [`Context::offer_exportable_pool`], or from another pool of ours whose
    /// `cuda-alloc-method` is `mmap`. `ready` is signalled when the frame is complete; without it,
    /// this call sleeps until then.
    pub fn new(
        buffer: &gst::Buffer,
        caps: &gst::CapsRef,
        ready: Option<(&Semaphore, u64)>,
    ) -> Result<Self, glib::Error> {
        entered(|| {
            let other = || Refusal("the buffer is not in exportable memory: offer upstream an exportable pool".into());
            let layout = shape(caps)?.locate(buffer)?.layout;
            let gpu = &buffer.iter_memories().next().and_then(Allocation::of).ok_or_else(other)?.gpu;
            let frame = Frame::in_place(buffer, &layout, gpu)?.ok_or_else(other)?;
            let held = ipc::Export::new(buffer, &frame, Mode::Mmap)?.ok_or_else(other)?;
            let (descriptor, id, size) = held.allocation().ok_or_else(other)?;
            let surface = frame.surfaces()[0].clone();
            match ready {
                Some((ready, value)) => {
                    ready.check(&surface.context)?;
                    surface.acquire(&ready.stream, false)?;
                    ready.semaphore.signal(value, &ready.stream)?;
                }
                None => drop(surface.map_on_device(false)?),
            }
            let planes =
                frame.planes().iter().map(|plane| (plane.offset - surface.address as usize, plane.stride as usize));
            Ok(Export { descriptor, id: id.into(), size: size.into(), planes: planes.collect(), surface, _held: held })
        })
    }

    /// Of the whole allocation. Vulkan's import takes a descriptor over, so give it a duplicate.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        std::os::fd::AsFd::as_fd(&self.descriptor)
    }

    /// The same for every frame in this allocation, and for no other: the key for a cache of imports.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Of the whole allocation.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Each plane's offset and stride.
    pub fn planes(&self) -> &[(usize, usize)] {
        &self.planes
    }

    /// Gives the buffer back now. Whatever writes it next waits on the GPU for `done`, whose signal
    /// the other API has submitted.
    pub fn release(self, (done, value): (&Semaphore, u64)) -> Result<(), glib::Error> {
        entered(|| {
            done.check(&self.surface.context)?;
            Ok(self.surface.release(&done.semaphore.wait(value, &done.stream)?, false)?)
        })
    }
}
