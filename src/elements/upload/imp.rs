// SPDX-License-Identifier: MPL-2.0

use std::sync::atomic::{AtomicU32, Ordering};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;

use crate::elements::base::{
    Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, properties, transform,
};
use crate::memory::{self, Kind, Stager};
use crate::negotiation::caps::{
    self,
    Memory::{Cuda, Gl, System},
};
use crate::negotiation::dmabuf;
use crate::runtime::Queue;

#[derive(Default)]
pub struct Upload {
    threads: AtomicU32,
}

#[glib::object_subclass]
impl ObjectSubclass for Upload {
    const NAME: &'static str = "GstRsCudaUpload";
    type Type = super::Upload;
    type ParentType = Transform;
}

impl ObjectImpl for Upload {
    properties!({
        [glib::ParamSpecUInt::builder("n-threads")
            .nick("Threads")
            .blurb("Threads that copy pageable frames into pinned memory. 0 shares a few among all elements")
            .maximum(256)
            .mutable_ready()
            .build()]
    });

    fn set_property(&self, _: usize, value: &glib::Value, _: &glib::ParamSpec) {
        self.threads.store(value.get().unwrap_or(0), Ordering::Relaxed);
    }

    fn property(&self, _: usize, _: &glib::ParamSpec) -> glib::Value {
        self.threads.load(Ordering::Relaxed).into()
    }
}

impl GstObjectImpl for Upload {}

impl ElementImpl for Upload {
    metadata!(
        "CUDA uploader",
        "Filter/Video/Uploader",
        "Copies raw or Bayer video from host, OpenGL or DMABuf memory to CUDA memory"
    );

    pad_templates!({
        let sink = [caps::any_frame(&[System, Gl, Cuda]), dmabuf::template()].into_iter().collect();
        let (src, raw) = (caps::any_frame(&[Cuda, System]), caps::any_raw(&[System, Cuda]));
        caps::templates(&caps::and_overlays(&sink, &raw, System), &caps::and_overlays(&src, &raw, Cuda))
    });
}

impl BaseTransformImpl for Upload {
    transform::methods!();
}

impl TransformImpl for Upload {
    const OPERATION: &'static str = "upload a frame";

    fn begin(&self, queue: &mut Queue) -> memory::Result<()> {
        queue.stager = Stager::new(self.threads.load(Ordering::Relaxed) as usize);
        Ok(())
    }

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        let (mut opposite, by_dmabuf) = match direction {
            gst::PadDirection::Sink => (caps::moved(caps, &[System, Gl], &[Cuda]), dmabuf::uploaded(caps)),
            _ => (caps::moved(caps, &[Cuda], &[System, Gl]), dmabuf::sources(caps)),
        };
        opposite.merge(by_dmabuf);
        opposite
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        Ok(input.memory == output.memory)
    }

    fn upstream_pool(&self, caps: &gst::CapsRef) -> Option<Kind> {
        (caps::Memory::of(caps) == System).then_some(Kind::Pinned)
    }

    fn takes_crops(&self, downstream_does: bool) -> bool {
        downstream_does
    }

    fn wants_overlays(&self, downstream_does: bool) -> bool {
        downstream_does
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        if negotiated.input.memory == negotiated.output.memory {
            return Ok(Some(buffer));
        }
        let whole = negotiated.part(&buffer, true)?;
        #[cfg(feature = "gl")]
        if negotiated.input.memory == Gl
            && let Some(uploaded) = super::from_gl::upload(negotiated, &buffer, &whole)?
        {
            return Ok(Some(uploaded));
        }
        negotiated.transfer(&buffer, &whole, Kind::Device).map(Some)
    }
}
