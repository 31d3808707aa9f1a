// SPDX-License-Identifier: MPL-2.0
//! libgstcuda, the library behind nvcodec's elements, from 1.22 on. It is opened if it is there.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Weak};

use gst::ffi::{GstAllocator, GstMemory, GstObject};
use gst::glib::ffi::{GDestroyNotify, GType, gboolean};
use gst::glib::{self, translate::*};
use gst::prelude::*;
use gst_video::VideoInfo;
use gst_video::ffi::GstVideoInfo;
use parking_lot::Mutex;

use crate::cuda::{Context, Owner, Stream};
use crate::log::CAT;
use crate::memory::{Error, Gpu, Library, LibraryStream, MAP_CUDA, Qdata, Result, Surface, allocator};
use crate::video::media::layout::Layout;

/// The public start of GstCudaMemory, which is the same in every version.
#[repr(C)]
struct CudaMemory {
    base: GstMemory,
    context: *mut GstObject,
    info: GstVideoInfo,
}

type AllocWrapped = unsafe extern "C" fn(
    *mut GstAllocator,
    *mut GstObject,
    *mut c_void,
    *const GstVideoInfo,
    u64,
    *mut c_void,
    GDestroyNotify,
) -> *mut GstMemory;

enum Generation {
    /// 1.22 has no streams, and cannot wrap memory.
    First { alloc: unsafe extern "C" fn(*mut GstAllocator, *mut GstObject, *const GstVideoInfo) -> *mut GstMemory },
    Later {
        alloc_wrapped: AllocWrapped,
        memory_stream: unsafe extern "C" fn(*mut GstMemory) -> *mut c_void,
        stream_new: unsafe extern "C" fn(*mut GstObject) -> *mut c_void,
        stream_handle: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    },
}

pub struct Nvcodec {
    generation: Generation,
    context_type: glib::Type,
    new_wrapped: unsafe extern "C" fn(*mut c_void, i32) -> *mut GstObject,
    context_handle: unsafe extern "C" fn(*mut GstObject) -> *mut c_void,
    is_cuda_memory: unsafe extern "C" fn(*mut GstMemory) -> gboolean,
    /// Of its type, with our hooks.
    allocator: gst::Allocator,
    /// One for each of its context objects in use.
    gpus: Mutex<Vec<Weak<Gpu>>>,
}

static NVCODEC: LazyLock<Option<Nvcodec>> = LazyLock::new(|| {
    // SAFETY: the signatures are those in the library's headers.
    unsafe { Nvcodec::open() }.inspect_err(|reason| gst::info!(CAT, "Running without libgstcuda: {reason}")).ok()
});

/// On a context object that we made: our context, which it does not own.
static WRAPPED: LazyLock<glib::Quark> = LazyLock::new(|| glib::Quark::from_str("GstRsCudaContext"));
/// On a memory that it made: its surface.
static ADOPTED: Qdata<Arc<Surface>> = Qdata::new();

pub fn library() -> Option<&'static Nvcodec> {
    NVCODEC.as_ref()
}

impl Nvcodec {
    unsafe fn open() -> std::result::Result<Nvcodec, Box<dyn std::error::Error>> {
        // SAFETY: the caller's promise. The library registers types, so it is never closed.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new("libgstcuda-1.0.so.0")?);
            if library.get::<unsafe extern "C" fn() -> gboolean>("gst_cuda_load_library")?() == 0 {
                return Err("it cannot load the driver".into());
            }
            library.get::<unsafe extern "C" fn()>("gst_cuda_memory_init_once")?();
            let type_of =
                |name| library.get::<unsafe extern "C" fn() -> GType>(name).map(|get| glib::Type::from_glib(get()));
            let generation = match library.get("gst_cuda_allocator_alloc_wrapped") {
                Ok(alloc_wrapped) => Generation::Later {
                    alloc_wrapped: *alloc_wrapped,
                    memory_stream: *library.get("gst_cuda_memory_get_stream")?,
                    stream_new: *library.get("gst_cuda_stream_new")?,
                    stream_handle: *library.get("gst_cuda_stream_get_handle")?,
                },
                Err(_) => Generation::First { alloc: *library.get("gst_cuda_allocator_alloc")? },
            };
            let allocator = glib::Object::with_type(type_of("gst_cuda_allocator_get_type")?).unsafe_cast();
            allocator::hook(&allocator);
            Ok(Nvcodec {
                generation,
                context_type: type_of("gst_cuda_context_get_type")?,
                new_wrapped: *library.get("gst_cuda_context_new_wrapped")?,
                context_handle: *library.get("gst_cuda_context_get_handle")?,
                is_cuda_memory: *library.get("gst_is_cuda_memory")?,
                allocator,
                gpus: Mutex::default(),
            })
        }
    }

    /// The first that `matches`, or else one from `make`.
    fn gpu(
        &'static self,
        matches: impl Fn(&Gpu) -> bool,
        make: impl FnOnce() -> Result<(Arc<Context>, gst::Object)>,
    ) -> Result<Arc<Gpu>> {
        let mut gpus = self.gpus.lock();
        gpus.retain(|gpu| gpu.strong_count() > 0);
        if let Some(gpu) = gpus.iter().filter_map(Weak::upgrade).find(|gpu| matches(gpu)) {
            return Ok(gpu);
        }
        let (context, object) = make()?;
        let gpu = Gpu::new(
            context.clone(),
            Some(Box::new(Shared { library: self, context, object, twin: Mutex::default() })),
        );
        gpus.push(Arc::downgrade(&gpu));
        Ok(gpu)
    }

    /// A new GstCudaContext for one of our contexts.
    fn new_object(&self, context: &Arc<Context>) -> Result<gst::Object> {
        // SAFETY: the object keeps the context alive, under a key that only holds that type.
        let object = unsafe {
            let object: Option<gst::Object> =
                from_glib_full((self.new_wrapped)(context.raw(), context.device_id() as i32));
            object.inspect(|object| object.set_qdata(*WRAPPED, context.clone()))
        };
        object.ok_or_else(|| Error::Failed("libgstcuda cannot wrap the CUDA context".into()))
    }

    /// Wraps one of our contexts. Its encoders compare the objects, so each context gets only one.
    pub fn publish(&'static self, context: Arc<Context>) -> Result<Arc<Gpu>> {
        self.gpu(|gpu| Arc::ptr_eq(&gpu.context, &context), || Ok((context.clone(), self.new_object(&context)?)))
    }

    /// The context of a memory, if that is of its type.
    pub fn owner(&'static self, memory: &gst::MemoryRef) -> Result<Option<Arc<Gpu>>> {
        let raw = memory.as_mut_ptr();
        // SAFETY: the memory is alive and, past the check, a GstCudaMemory, which holds its context.
        unsafe {
            let join = || self.join(&from_glib_borrow((*raw.cast::<CudaMemory>()).context));
            ((self.is_cuda_memory)(raw) != 0).then(join).transpose()
        }
    }

    /// Runs in the context of a GstCudaContext.
    pub fn join(&'static self, object: &gst::Object) -> Result<Arc<Gpu>> {
        if !object.type_().is_a(self.context_type) {
            return Err(Error::Failed(format!("the context is a {}, not a GstCudaContext", object.type_())));
        }
        self.gpu(
            |gpu| gpu.library.as_ref().is_some_and(|shared| shared.context() == object),
            // SAFETY: the key only holds that type, and a GstCudaContext's handle lives as long as it does.
            || unsafe {
                let context = match object.qdata::<Arc<Context>>(*WRAPPED) {
                    Some(own) => own.as_ref().clone(),
                    None => Context::borrowed((self.context_handle)(object.as_ptr()), Box::new(object.clone()))?,
                };
                Ok((context, object.clone()))
            },
        )
    }
}

/// A reference to a GstCudaStream.
struct StreamObject(*mut c_void);

// SAFETY: it is immutable, and its reference count is atomic.
unsafe impl Send for StreamObject {}
// SAFETY: as above.
unsafe impl Sync for StreamObject {}

impl Drop for StreamObject {
    fn drop(&mut self) {
        // SAFETY: it is a GstMiniObject, and the reference is ours.
        unsafe { gst::ffi::gst_mini_object_unref(self.0.cast()) };
    }
}

struct Shared {
    library: &'static Nvcodec,
    context: Arc<Context>,
    object: gst::Object,
    twin: Mutex<Option<gst::Object>>,
}

impl Shared {
    /// A second object for the context, for frames with rows between their planes. Its encoders would
    /// take those rows for picture, but a frame of another context object they copy plane by plane.
    /// Its converters refuse memory of another type, and take this in place.
    fn twin(&self) -> Result<gst::Object> {
        match &mut *self.twin.lock() {
            Some(twin) => Ok(twin.clone()),
            none => Ok(none.insert(self.library.new_object(&self.context)?).clone()),
        }
    }
}

impl Library for Shared {
    fn context(&self) -> &gst::Object {
        &self.object
    }

    fn context_value(&self) -> glib::SendValue {
        let mut value = glib::Value::from_type(self.library.context_type);
        // SAFETY: the object is of that type, and a GstObject may go to any thread.
        unsafe {
            glib::gobject_ffi::g_value_set_object(value.to_glib_none_mut().0, self.object.as_ptr().cast());
            value.into_send_value()
        }
    }

    fn new_stream(&self) -> Result<Option<LibraryStream>> {
        let Generation::Later { stream_new, stream_handle, .. } = self.library.generation else { return Ok(None) };
        // SAFETY: the context object is alive, and the stream's handle lives as long as its object.
        unsafe {
            let object = stream_new(self.object.as_ptr());
            if object.is_null() {
                return Err(Error::Failed("libgstcuda cannot create a stream".into()));
            }
            let stream = Stream::borrowed(&self.context, stream_handle(object));
            Ok(Some(LibraryStream { stream, object: Box::new(StreamObject(object)) }))
        }
    }

    fn wrap(
        &self,
        info: &VideoInfo,
        address: u64,
        stream: Option<&LibraryStream>,
        owner: Owner,
    ) -> Result<gst::Memory> {
        let twin = (!Layout::of(info)?.is_contiguous()).then(|| self.twin()).transpose()?;
        let stream = stream.filter(|_| twin.is_none()).and_then(|stream| stream.object.downcast_ref::<StreamObject>());
        let (allocator, raw_info) = (self.library.allocator.as_ptr(), info.to_glib_none().0);
        let context = twin.as_ref().unwrap_or(&self.object).as_ptr();
        // SAFETY: the arguments are alive, and the new memory has no other user.
        let memory: Option<gst::Memory> = unsafe {
            from_glib_full(match self.library.generation {
                // The library calls the function in place of freeing the address.
                Generation::Later { alloc_wrapped, .. } => alloc_wrapped(
                    allocator,
                    context,
                    stream.map_or(std::ptr::null_mut(), |stream| stream.0),
                    raw_info,
                    address,
                    Box::into_raw(Box::new(owner)).cast(),
                    Some(allocator::release::<Owner>),
                ),
                // Its elements get the pointer from a map, which is ours, so one pixel will do as a shell.
                // They keep nothing of it past the frame, and so need no `owner`.
                Generation::First { alloc } => {
                    let pixel = VideoInfo::builder(gst_video::VideoFormat::Rgba, 1, 1).build()?;
                    let memory = alloc(allocator, context, pixel.to_glib_none().0);
                    if let Some(shell) = memory.cast::<CudaMemory>().as_mut() {
                        (shell.info, shell.base.size, shell.base.maxsize) = (*raw_info, info.size(), info.size());
                    }
                    memory
                }
            })
        };
        memory.ok_or_else(|| Error::Failed("libgstcuda cannot wrap the frame".into()))
    }

    fn adopt(&self, memory: &gst::MemoryRef) -> Result<Option<Arc<Surface>>> {
        let (library, raw) = (self.library, memory.as_mut_ptr());
        // SAFETY: the memory is alive and, past the check, a GstCudaMemory, whose pointer and stream
        // stay the same all its life.
        unsafe {
            if (library.is_cuda_memory)(raw) == 0 {
                return Ok(None);
            }
            // The map also uploads whatever the CPU wrote.
            let mut map = std::mem::zeroed();
            if gst::ffi::gst_memory_map(raw, &mut map, gst::ffi::GST_MAP_READ | MAP_CUDA) == 0 {
                return Err(Error::Failed("libgstcuda cannot map the frame on the device".into()));
            }
            let address = map.data as u64 - memory.offset() as u64;
            gst::ffi::gst_memory_unmap(raw, &mut map);

            let surface = match ADOPTED.get(memory) {
                Some(surface) => surface.clone(),
                None => {
                    let owner = library.join(&from_glib_borrow((*raw.cast::<CudaMemory>()).context))?;
                    let surface = Surface::foreign(&owner.context, address, memory.maxsize(), Box::new(owner.clone()));
                    ADOPTED.get_or_insert(memory, surface).clone()
                }
            };
            // In 1.22 every producer waits before it pushes. Later, a decoder that has no stream hands out
            // its surfaces with work still on the default stream, whose handle is null too.
            if let Generation::Later { memory_stream, stream_handle, .. } = library.generation {
                let stream = memory_stream(raw).as_mut().map_or(std::ptr::null_mut(), |stream| stream_handle(stream));
                surface.release(&Stream::borrowed(&surface.context, stream).mark()?, true)?;
            }
            Ok(Some(surface))
        }
    }
}
