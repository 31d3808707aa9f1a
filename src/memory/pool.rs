// SPDX-License-Identifier: MPL-2.0
//! The buffer pool, for device frames and for pinned host frames.
//!
//! A buffer returns to it with work still queued. Whoever writes it next waits for that work.

use std::sync::{Arc, OnceLock};

use gst::ffi::GST_META_FLAG_POOLED;
use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoInfo, VideoMeta};
use parking_lot::Mutex;

use super::allocator::Allocation;
use super::{Error, Gpu, Observer, Result, StreamSlot, Surface, guarded};
use crate::log::CAT;
use crate::video::Refusal;
use crate::video::media::bayer;
use crate::video::media::layout::Shape;

/// nvcodec's key in a pool's configuration: `malloc`, or `mmap` for memory that can be exported.
const ALLOC_METHOD: &str = "cuda-alloc-method";

/// The value is libgstcuda's enum, or its nick as a string, which needs no such library.
fn wants_exportable(config: &gst::BufferPoolConfigRef) -> Result<bool> {
    let Ok(value) = config.value(ALLOC_METHOD) else { return Ok(false) };
    match glib::EnumValue::from_value(value).map(|(_, method)| method.nick()).or(value.get().ok()) {
        Some("mmap") => Ok(true),
        Some("malloc" | "unknown") => Ok(false),
        _ => Err(Refusal(format!("{ALLOC_METHOD} is {value:?}, not malloc or mmap")).into()),
    }
}

/// The flag of a meta that stays on its buffer in the pool. Unlike a pooled one, it is copied downstream.
const KEPT: u32 = gst::ffi::GST_META_FLAG_LAST;

/// Lets a meta that is costly to make stay on a buffer of ours, for its maker to check or replace next time.
pub fn keep_meta(meta: &mut gst::MetaRefMut<gst::Meta, gst::meta::Standalone>) {
    // SAFETY: the meta is writable, and the flags are plain data.
    unsafe { (*meta.as_mut_ptr()).flags |= KEPT };
}

/// Whether holding a buffer could leave its producer with none.
pub fn is_from_bounded_pool(buffer: &gst::BufferRef) -> bool {
    // SAFETY: a live buffer's pool is null, or one that the buffer holds a reference to.
    let pool: Option<gst::BufferPool> = unsafe { glib::translate::from_glib_none((*buffer.as_ptr()).pool) };
    pool.is_some_and(|pool| pool.config().params().is_none_or(|(.., most)| most > 0))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pinned,
}

struct Origin {
    kind: Kind,
    gpu: Arc<Gpu>,
    stream: StreamSlot,
    observer: Arc<dyn Observer>,
}

/// What each buffer is made of.
#[derive(Clone)]
struct Recipe {
    /// With the strides and offsets in use. `None` for a buffer with no GstVideoMeta.
    info: Option<Arc<VideoInfo>>,
    alignment: Option<gst_video::VideoAlignment>,
    size: usize,
    prefix: usize,
    padding: usize,
    exportable: bool,
    /// There is a limit to how many are made.
    bounded: bool,
}

impl Recipe {
    fn new(kind: Kind, config: &gst::BufferPoolConfigRef) -> Result<Recipe> {
        let Some((Some(caps), size, _, most)) = config.params() else {
            return Err(Refusal("the configuration has no caps".into()).into());
        };
        let (exportable, bounded) = (wants_exportable(config)?, most > 0);
        let mut recipe =
            Recipe { info: None, alignment: None, size: size as usize, prefix: 0, padding: 0, exportable, bounded };
        if !caps
            .structure(0)
            .is_some_and(|structure| ["video/x-raw", bayer::MEDIA_TYPE].contains(&structure.name().as_str()))
        {
            return Ok(recipe);
        }
        let shape = Shape::from_caps(&caps)?;
        let mut info = shape.info.clone();
        if kind == Kind::Device {
            let (layout, size) = shape.layout.for_device();
            info = shape.info_with(&layout, size)?;
            recipe.size = 0;
        } else if shape.bayer.is_none()
            && config.has_option(gst_video::BUFFER_POOL_OPTION_VIDEO_ALIGNMENT)
            && let Some(mut alignment) = config.video_alignment()
        {
            info.align(&mut alignment)?;
            recipe.alignment = Some(alignment);
        }
        if let (Kind::Pinned, Some((_, params))) = (kind, config.allocator()) {
            (recipe.prefix, recipe.padding) = (params.prefix().next_multiple_of(params.align() + 1), params.padding());
        }
        recipe.size = recipe.size.max(info.size());
        // Bayer elements on the host know no meta, and a camera may fill the buffer with rows of its own length.
        recipe.info = (kind == Kind::Device || shape.bayer.is_none()).then(|| Arc::new(info));
        Ok(recipe)
    }

    fn make(&self, origin: &Origin) -> Result<gst::Buffer> {
        let (context, whole) = (&origin.gpu.context, self.prefix + self.size + self.padding);
        let (surface, info) = match origin.kind {
            Kind::Device if self.exportable => (Surface::exportable(context, whole)?, self.info.clone()),
            Kind::Device => (Surface::device(context, whole)?, self.info.clone()),
            Kind::Pinned => (Surface::pinned(context, whole)?, None),
        };
        let (gpu, stream, observer) = (origin.gpu.clone(), origin.stream.clone(), Some(origin.observer.clone()));
        let memory = Allocation { surface, gpu, info, stream, observer }.into_memory()?;
        let mut buffer = gst::Buffer::new();
        let writable = buffer.make_mut();
        writable.append_memory(memory);
        if whole != self.size {
            writable.peek_memory_mut(0)?.resize(self.prefix..self.prefix + self.size);
        }
        if let Some(info) = &self.info {
            let flags = gst_video::VideoFrameFlags::empty();
            let mut meta = VideoMeta::add_full(
                writable,
                flags,
                info.format(),
                info.width(),
                info.height(),
                info.offset(),
                info.stride(),
            )?;
            self.alignment.iter().try_for_each(|alignment| meta.set_alignment(alignment))?;
        }
        Ok(buffer)
    }
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct Pool {
        pub(super) origin: OnceLock<Origin>,
        pub(super) recipe: Mutex<Option<Recipe>>,
    }

    #[glib::object_subclass]
    impl ObjectSubclass for Pool {
        const NAME: &'static str = "GstRsCudaBufferPool";
        type Type = super::Pool;
        type ParentType = gst::BufferPool;
    }

    impl ObjectImpl for Pool {}
    impl GstObjectImpl for Pool {}

    impl BufferPoolImpl for Pool {
        fn options() -> &'static [&'static str] {
            &["GstBufferPoolOptionVideoMeta", "GstBufferPoolOptionVideoAlignment"]
        }

        fn set_config(&self, config: &mut gst::BufferPoolConfigRef) -> bool {
            let accepted = guarded(|| {
                config.params()?.0?;
                let recipe = Recipe::new(self.origin.get()?.kind, config)
                    .inspect_err(|error| gst::warning!(CAT, imp = self, "Refusing the configuration: {error}"))
                    .ok()?;
                let (caps, _, min, max) = config.params()?;
                config.set_params(caps.as_ref(), recipe.size.try_into().ok()?, min, max);
                recipe.alignment.iter().for_each(|alignment| config.set_video_alignment(alignment));
                *self.recipe.lock() = Some(recipe);
                Some(())
            });
            accepted.is_some() && self.parent_set_config(config)
        }

        /// GStreamer would never free the buffers that it had made before one failed.
        fn start(&self) -> bool {
            let started = self.parent_start();
            if !started {
                self.parent_stop();
            }
            started
        }

        fn acquire_buffer(
            &self,
            params: Option<&gst::BufferPoolAcquireParams>,
        ) -> std::result::Result<gst::Buffer, gst::FlowError> {
            let buffer = self.parent_acquire_buffer(params)?;
            buffer.iter_memories().filter_map(Allocation::of).for_each(|own| own.surface.discard());
            Ok(buffer)
        }

        fn reset_buffer(&self, buffer: &mut gst::BufferRef) {
            let pool_kept = |buffer: &mut gst::BufferRef, pooled: bool| {
                for mut meta in buffer.iter_meta_mut::<gst::Meta>() {
                    // SAFETY: the buffer is writable, and the flags are plain data.
                    let flags = unsafe { &mut (*meta.as_mut_ptr()).flags };
                    if *flags & KEPT != 0 {
                        *flags = *flags & !GST_META_FLAG_POOLED | if pooled { GST_META_FLAG_POOLED } else { 0 };
                    }
                }
            };
            pool_kept(buffer, true);
            self.parent_reset_buffer(buffer);
            pool_kept(buffer, false);
        }

        fn alloc_buffer(
            &self,
            _: Option<&gst::BufferPoolAcquireParams>,
        ) -> std::result::Result<gst::Buffer, gst::FlowError> {
            let made = guarded(|| {
                let (origin, recipe) = (self.origin.get()?, self.recipe.lock().clone()?);
                let memory = if origin.kind == Kind::Device { "device" } else { "pinned" };
                let report = |error: &Error| {
                    origin.observer.failed(&format!("allocate {} bytes of {memory} memory", recipe.size), error)
                };
                recipe.make(origin).inspect_err(report).ok()
            });
            made.ok_or(gst::FlowError::Error)
        }
    }
}

glib::wrapper! {
    pub struct Pool(ObjectSubclass<imp::Pool>) @extends gst::BufferPool, gst::Object;
}

impl Pool {
    pub fn new(kind: Kind, gpu: &Arc<Gpu>, observer: &Arc<dyn Observer>) -> Self {
        let pool: Pool = glib::Object::new();
        pool.imp().origin.get_or_init(|| Origin {
            kind,
            gpu: gpu.clone(),
            stream: StreamSlot::default(),
            observer: observer.clone(),
        });
        pool
    }

    /// A device pool whose frames can be exported as descriptors.
    pub fn exportable(gpu: &Arc<Gpu>, observer: &Arc<dyn Observer>) -> Self {
        let pool = Pool::new(Kind::Device, gpu, observer);
        let mut config = pool.config();
        config.set(ALLOC_METHOD, "mmap");
        // A pool keeps a configuration that it refuses, as it does this one until caps are added.
        let _ = pool.set_config(config);
        pool
    }

    pub fn is_for(&self, kind: Kind, gpu: &Gpu) -> bool {
        self.imp().origin.get().is_some_and(|origin| origin.kind == kind && origin.gpu.context.is(&gpu.context))
    }

    /// Whether `buffer` may be held for any time: it is on the device, from a pool of ours that makes more as needed.
    pub fn can_spare(buffer: &gst::BufferRef) -> bool {
        // SAFETY: a buffer holds a reference to its pool.
        let pool: Option<gst::BufferPool> = unsafe { glib::translate::from_glib_none((*buffer.as_ptr()).pool) };
        pool.and_downcast::<Pool>().is_some_and(|pool| {
            pool.imp().origin.get().is_some_and(|origin| origin.kind == Kind::Device)
                && pool.imp().recipe.lock().as_ref().is_some_and(|recipe| !recipe.bounded)
        })
    }

    /// Returns the size of a buffer. `size` counts only for caps that are not video.
    pub fn configure(&self, caps: &gst::Caps, size: u32, min: u32, max: u32) -> Result<u32> {
        let mut config = self.config();
        config.set_params(Some(caps), size, min, max);
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
        self.set_config(config).map_err(|_| Error::Failed(format!("the buffer pool does not take {caps}")))?;
        Ok(self.config().params().map_or(size, |(_, size, ..)| size))
    }
}

/// Any pool, active until this is dropped. Its buffers that are still out stay valid.
pub struct ActivePool(gst::BufferPool);

impl ActivePool {
    pub fn new(pool: impl IsA<gst::BufferPool>) -> std::result::Result<Self, glib::BoolError> {
        pool.set_active(true).map(|()| ActivePool(pool.upcast()))
    }
}

impl std::ops::Deref for ActivePool {
    type Target = gst::BufferPool;

    fn deref(&self) -> &gst::BufferPool {
        &self.0
    }
}

impl Drop for ActivePool {
    fn drop(&mut self) {
        let _ = self.0.set_active(false);
    }
}
