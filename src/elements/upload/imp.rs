// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::elements::base::property::{self, Properties, table};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::elements::debayer::stride;
use crate::memory::{self, Kind, Stager};
use crate::negotiation::caps::{
    self,
    Memory::{Cuda, Gl, System},
};
use crate::negotiation::dmabuf;
use crate::runtime::Queue;

#[derive(Default)]
struct Settings {
    threads: u32,
    register_memory: bool,
}

#[derive(Default)]
pub struct Upload {
    settings: Mutex<Settings>,
}

#[glib::object_subclass]
impl ObjectSubclass for Upload {
    const NAME: &'static str = "GstRsCudaUpload";
    type Type = super::Upload;
    type ParentType = Transform;
}

static PROPERTIES: Properties<Upload> = Properties::new(|| {
    let table = table!(Settings {
        "n-threads" => threads, "Threads",
            "Threads that copy pageable frames into pinned memory. 0 shares a few among all elements",
            range(0, 256), ready();
        "register-memory" => register_memory, "Register memory",
            "Page-lock the application's buffers that come back, and hold each until the GPU has read it";
    });
    table.locked(|own: &Upload| &own.settings)
});

impl ObjectImpl for Upload {
    property::methods!(PROPERTIES);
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
        queue.stager = Stager::new(self.settings.lock().threads as usize);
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

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        if negotiated.input.memory == negotiated.output.memory {
            return Ok(Some(buffer));
        }
        negotiated.queue.registrar.set_enabled(self.settings.lock().register_memory);
        let stride = negotiated.input.shape.bayer.map_or(0, |_| stride::ask(self.obj().src_pad()));
        let whole =
            stride::locate(negotiated.input, &buffer, stride)?.map_or_else(|| negotiated.part(&buffer, true), Ok)?;
        #[cfg(feature = "gl")]
        if negotiated.input.memory == Gl
            && let Some(uploaded) = super::from_gl::upload(negotiated, &buffer, &whole)?
        {
            return Ok(Some(uploaded));
        }
        negotiated.transfer(&buffer, &whole, Kind::Device).map(Some)
    }
}
