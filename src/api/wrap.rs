// SPDX-License-Identifier: MPL-2.0
//! An application's device memory as a buffer.

use std::ffi::c_void;
use std::sync::Arc;

use gst::glib;

use super::{Context, entered};
use crate::cuda::{Owner, Stream};
use crate::memory::{ImportedFrame, Result, Surface};
use crate::video::media::layout::{Layout, Planes, Shape};
use crate::video::media::tensor::{self, Tensor};
use crate::video::refuse;

/// `layout` at the caller's addresses and strides. Each offset becomes an address.
fn placed(context: &Context, mut layout: Layout, given: &[(u64, usize)]) -> Result<Layout> {
    if given.len() != layout.planes.len() {
        refuse!("{} planes were given, but the caps are for {}", given.len(), layout.planes.len());
    }
    for (index, (plane, &(address, stride))) in layout.planes.iter_mut().zip(given).enumerate() {
        plane.offset = address as usize;
        if plane.rows > 1 {
            if !(plane.row_bytes..=i32::MAX as usize).contains(&stride) {
                refuse!("plane {index} has a stride of {stride} bytes, but a row takes {}", plane.row_bytes);
            }
            plane.stride = stride as isize;
        }
        let end = plane.span().map_or(u64::MAX, |span| span.end as u64 - 1);
        for (side, byte) in [("starts", address), ("ends", end)] {
            match context.0.context.device_holding(byte)? {
                Some(device) if device == context.device() => (),
                Some(device) => refuse!("plane {index} is on device {device}, but the context on {}", context.device()),
                None => refuse!("plane {index} {side} at {byte:#x}, which is not device memory"),
            }
        }
    }
    Ok(layout)
}

impl Context {
    /// A buffer over device memory, with no copy. `planes` has the address and the stride of each
    /// plane of `caps`; a tensor has one, whose stride is ignored.
    ///
    /// Readers wait for the work that `stream` holds now. `owner` is dropped, on any thread, once the
    /// buffer is gone and all work on it is done, or at once on failure.
    ///
    /// # Safety
    /// The planes belong to this context, and stay allocated and unchanged until `owner` is dropped.
    /// `stream` is a `CUstream` of this context, or null for the default stream.
    pub unsafe fn wrap(
        &self,
        caps: &gst::CapsRef,
        planes: &[(u64, usize)],
        stream: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> std::result::Result<gst::Buffer, glib::Error> {
        // SAFETY: the caller's promise.
        entered(|| unsafe { self.wrapped(caps, planes, stream, Box::new(owner)) })
    }

    /// # Safety
    /// As for [`Context::wrap`].
    unsafe fn wrapped(
        &self,
        caps: &gst::CapsRef,
        planes: &[(u64, usize)],
        stream: *mut c_void,
        owner: Owner,
    ) -> Result<gst::Buffer> {
        if !caps.is_fixed() {
            refuse!("the caps are not fixed: {caps}");
        }
        let shape = (!tensor::is_described_by(caps)).then(|| Shape::from_caps(caps)).transpose()?;
        let layout = match &shape {
            Some(shape) => shape.layout.clone(),
            None => Tensor::from_caps(caps)?.layout(),
        };
        let mut layout = placed(self, layout, planes)?;
        let pitched = layout.is_contiguous();

        // One memory for a pitched frame, and otherwise one for each plane.
        let (mut spans, mut size) = (Planes::new(), 0);
        for run in layout.planes.chunk_by_mut(|_, _| pitched) {
            let start = run[0].offset;
            let length = run[run.len() - 1].span().map_or(0, |span| span.end - start);
            run.iter_mut().for_each(|plane| plane.offset = size + plane.offset - start);
            spans.push((start as u64, length));
            size += length;
        }
        let info = shape.map(|shape| shape.info_with(&layout, size)).transpose()?;

        let (context, owner) = (&self.0.context, Arc::new(owner));
        // SAFETY: the caller's promise.
        let written = unsafe { Stream::borrowed(context, stream) }.mark()?;
        // SAFETY: the caller's promise.
        let foreign =
            |(address, length)| unsafe { Surface::foreign(context, address, length, Box::new(owner.clone())) };
        let surfaces: Planes<_> = spans.into_iter().map(foreign).collect();
        surfaces.iter().try_for_each(|surface| surface.release(&written, true))?;
        ImportedFrame::new(&surfaces, info, &self.0, None).into_buffer()
    }
}
