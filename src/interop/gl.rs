// SPDX-License-Identifier: MPL-2.0
//! Copies between device frames and GstGLMemory, on the GPU.
//!
//! CUDA cannot register textures of three bytes or of 10-10-10-2 bits, so every format goes through
//! the pixel buffer that GStreamer keeps beside each texture.

use std::ffi::c_void;
use std::sync::Arc;

use gst::glib::translate::*;
use gst::prelude::*;
use gst_gl::ffi::{
    GST_GL_BASE_MEMORY_TRANSFER_NEED_DOWNLOAD as NEED_DOWNLOAD, GST_GL_BASE_MEMORY_TRANSFER_NEED_UPLOAD as NEED_UPLOAD,
    GstGLContext, GstGLMemoryPBO,
};
use gst_gl::{GLContext, GLSyncMeta, ffi};

use crate::cuda::{Context, GlBuffer, Stream};
use crate::memory::{Error, Frame, Qdata, Result, Surface};
use crate::video::media::layout::{Layout, Plane, Planes};
use crate::video::refuse;

static REGISTRATION: Qdata<Registration> = Qdata::new();

/// Runs `work` on the context's thread, and waits for it. `None` if it panicked.
fn on_gl_thread<T: Send, F: FnOnce() -> T + Send>(context: &GLContext, work: F) -> Option<T> {
    unsafe extern "C" fn run<T, F: FnOnce() -> T>(_: *mut GstGLContext, job: *mut c_void) {
        // SAFETY: the pointer is to the pair below, whose owner waits meanwhile.
        let (work, result) = unsafe { &mut *job.cast::<(Option<F>, Option<T>)>() };
        *result = work.take().and_then(|work| std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok());
    }
    let mut job = (Some(work), None::<T>);
    // SAFETY: the call returns only when `run` has.
    unsafe { ffi::gst_gl_context_thread_add(context.as_ptr(), Some(run::<T, F>), (&raw mut job).cast()) };
    job.1
}

/// Cached on the memory, since registering takes milliseconds.
struct Registration {
    gl: GLContext,
    cuda: Arc<Context>,
    /// `None` if the GL context is not on that GPU.
    buffer: Option<GlBuffer>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            on_gl_thread(&self.gl, || drop(buffer));
        }
    }
}

/// A frame in GL memory that CUDA can reach.
pub struct GlFrame<'a> {
    buffer: &'a gst::BufferRef,
    gl: GLContext,
    cuda: &'a Arc<Context>,
    /// Each with its offset in its pixel buffer.
    planes: Planes<(Plane, &'a gst::MemoryRef, &'a GlBuffer)>,
}

fn pixel_buffer(memory: &gst::MemoryRef) -> Option<&GstGLMemoryPBO> {
    // SAFETY: the memory is alive, and past the check it is of that type.
    let pbo = unsafe {
        (ffi::gst_is_gl_memory_pbo(memory.as_mut_ptr()) != 0).then(|| &*memory.as_ptr().cast::<GstGLMemoryPBO>())
    }?;
    // GStreamer cannot read these two formats back into a pixel buffer.
    (!pbo.pbo.is_null() && ![ffi::GST_GL_LUMINANCE, ffi::GST_GL_LUMINANCE_ALPHA].contains(&pbo.mem.tex_format))
        .then_some(pbo)
}

fn registration<'a>(memory: &'a gst::MemoryRef, cuda: &Arc<Context>) -> Result<Option<&'a Registration>> {
    let cached = || REGISTRATION.get(memory);
    let Some(pbo) = pixel_buffer(memory).filter(|_| cached().is_none()) else { return Ok(cached()) };
    // SAFETY: a GL memory holds its context, and the pixel buffer was checked.
    let (gl, id) = unsafe { (GLContext::from_glib_none(pbo.mem.mem.context), (*pbo.pbo).id) };
    let register = || {
        if cached().is_none() {
            let buffer = cuda.shares_gpu_with_gl().then(|| GlBuffer::register(cuda, id)).transpose()?;
            REGISTRATION.get_or_insert(memory, Registration { gl: gl.clone(), cuda: cuda.clone(), buffer });
        }
        Ok::<_, Error>(())
    };
    on_gl_thread(&gl, register).transpose()?;
    Ok(cached())
}

impl<'a> GlFrame<'a> {
    /// The frame, or the reason why it has to go through the host. `layout` has been checked against `buffer`.
    pub fn new(
        buffer: &'a gst::BufferRef,
        layout: &Layout,
        cuda: &'a Arc<Context>,
    ) -> Result<std::result::Result<Self, &'static str>> {
        let (mut planes, mut contexts) = (Planes::new(), Planes::new());
        for (index, plane) in layout.planes.iter().enumerate() {
            let Some((_, offset)) = plane.holder(buffer).filter(|&(holder, _)| holder == index && plane.stride >= 0)
            else {
                return Ok(Err("the frame is not one texture for each plane"));
            };
            let memory = buffer.peek_memory(index);
            let Some(registration) = registration(memory, cuda)? else {
                return Ok(Err("the texture has no pixel buffer"));
            };
            let Some(registered) = registration.buffer.as_ref().filter(|_| registration.cuda.is(cuda)) else {
                return Ok(Err("the OpenGL context is not on this element's GPU"));
            };
            planes.push((Plane { offset: memory.offset() + offset, ..*plane }, memory, registered));
            contexts.push(&registration.gl);
        }
        Ok(match contexts.split_first() {
            Some((&gl, others)) if others.iter().all(|&other| other == gl) => {
                Ok(GlFrame { buffer, gl: gl.clone(), cuda, planes })
            }
            _ => Err("the planes belong to different OpenGL contexts"),
        })
    }

    fn mapped(&self, stream: &Stream, work: impl FnOnce(&Frame) -> crate::cuda::Result<()>) -> Result<()> {
        let buffers: Planes<_> = self.planes.iter().map(|plane| plane.2).collect();
        GlBuffer::with_mapped(&buffers, stream, |ranges| {
            let mut planes = Planes::new();
            for (&(plane, ..), &(address, size)) in self.planes.iter().zip(ranges) {
                if plane.span().is_none_or(|span| span.end > size) {
                    refuse!("a pixel buffer of {size} bytes cannot hold {plane:?}");
                }
                // SAFETY: the range is mapped until `work` has been queued, and the unmap orders the rest.
                planes.push((plane, unsafe { Surface::foreign(self.cuda, address, size, Box::new(())) }));
            }
            Ok(work(&Frame::in_surfaces(planes))?)
        })?
    }

    fn on_thread(&self, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        on_gl_thread(&self.gl, work).unwrap_or(Err(Error::Failed("the OpenGL thread failed".into())))
    }

    /// # Safety
    /// As for [`Frame::copy_to`], of `target`.
    pub unsafe fn copy_to(&self, target: &Frame, stream: &Stream) -> Result<()> {
        self.on_thread(|| {
            self.buffer.meta::<GLSyncMeta>().inspect(|sync| sync.wait(&self.gl));
            for (_, memory, _) in &self.planes {
                // SAFETY: it is a pixel buffer memory. Together the calls bring that buffer up to date.
                unsafe {
                    ffi::gst_gl_memory_pbo_upload_transfer(memory.as_mut_ptr().cast());
                    ffi::gst_gl_memory_pbo_download_transfer(memory.as_mut_ptr().cast());
                }
            }
            // SAFETY: the caller's promise.
            self.mapped(stream, |source| unsafe { source.copy_to(target, stream) })
        })
    }

    /// # Safety
    /// As for [`Frame::copy_to`], of `source`. Nobody else has this frame's buffer.
    pub unsafe fn copy_from(&self, source: &Frame, stream: &Stream) -> Result<()> {
        self.on_thread(|| {
            // SAFETY: the caller's promise.
            self.mapped(stream, |target| unsafe { source.copy_to(target, stream) })?;
            for (_, memory, _) in &self.planes {
                // The pixel buffer is now newer than the texture, and than its own copy on the host.
                // SAFETY: it is a pixel buffer memory, and the caller's alone.
                unsafe {
                    let texture = &mut *memory.as_mut_ptr().cast::<GstGLMemoryPBO>();
                    let (pixels, flags) =
                        (&mut (*texture.pbo).mem.mem.mini_object.flags, &mut texture.mem.mem.mem.mini_object.flags);
                    (*flags, *pixels) = (*flags & !NEED_DOWNLOAD | NEED_UPLOAD, *pixels & !NEED_UPLOAD | NEED_DOWNLOAD);
                }
            }
            self.buffer.meta::<GLSyncMeta>().inspect(|sync| sync.set_sync_point(&self.gl));
            Ok(())
        })
    }
}
