// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::tensors::{self, Tensors};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Kind};
use crate::negotiation::caps::{
    self,
    Memory::{Cuda, Gl, System},
};
use crate::negotiation::{fixate, neighbours};

#[derive(Default)]
pub struct Download {
    #[cfg(feature = "gl")]
    textures: Mutex<Option<super::to_gl::Textures>>,
    tensors: Mutex<Option<Tensors>>,
}

#[glib::object_subclass]
impl ObjectSubclass for Download {
    const NAME: &'static str = "GstRsCudaDownload";
    type Type = super::Download;
    type ParentType = Transform;
}

impl ObjectImpl for Download {}
impl GstObjectImpl for Download {}

impl ElementImpl for Download {
    metadata!(
        "CUDA downloader",
        "Filter/Video/Downloader",
        "Copies raw or Bayer video from CUDA memory to host or OpenGL memory"
    );

    pad_templates!({
        caps::templates(
            &tensors::besides(caps::and_overlays(&caps::any_frame(&[Cuda, System]), &caps::convertible(), Cuda)),
            &tensors::besides(caps::any_frame(&[System, Gl, Cuda])),
        )
    });
}

impl BaseTransformImpl for Download {
    transform::methods!(except_streaming);

    #[cfg(feature = "gl")]
    fn decide_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        *self.textures.lock() = Some(super::to_gl::Textures::new(query));
        self.parent_decide_allocation(query)
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        drop(self.tensors.lock().take());
        #[cfg(feature = "gl")]
        drop(self.textures.lock().take());
        self.parent_stop()
    }

    fn set_caps(&self, input: &gst::Caps, output: &gst::Caps) -> Result<(), gst::LoggableError> {
        let tensors = Tensors::new(input, output)
            .map_err(|error| self.base().device.stats.fail_negotiation("accept the caps", &error))?;
        let passes = tensors.as_ref().map(|tensors| tensors.passes);
        *self.tensors.lock() = tensors;
        if let Some(passes) = passes {
            self.obj().set_passthrough(passes);
            return Ok(());
        }
        self.base().negotiate(self, input, output)
    }

    fn generate_output(&self) -> Result<GenerateOutputSuccess, gst::FlowError> {
        match &mut *self.tensors.lock() {
            Some(tensors) => self.base().generate_with(Self::OPERATION, |queue, buffer| tensors.process(queue, buffer)),
            None => self.base().generate(self),
        }
    }
}

impl TransformImpl for Download {
    const OPERATION: &'static str = "download a frame";
    const COPIES_CROPS: bool = true;

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::drawing_overlays(direction, caps, |caps| match direction {
            gst::PadDirection::Sink => caps::moved(caps, &[Cuda], &[Gl, System]),
            _ => caps::moved(caps, &[System, Gl], &[Cuda]),
        })
    }

    fn fixate(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        let pad = self.base().opposite_pad(direction);
        fixate::unchanged(caps, neighbours::host_unless_asked(&pad, allowed), &pad)
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        Ok(input.memory == output.memory)
    }

    fn takes_crops(&self, downstream_does: bool) -> bool {
        // Textures have the size in the caps, so a crop cannot go on in them.
        downstream_does && self.obj().src_pad().current_caps().is_none_or(|caps| caps::Memory::of(&caps) != Gl)
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let buffer = negotiated.with_overlays(buffer)?;
        let (from, to) = (negotiated.input.memory, negotiated.output.memory);
        let crop_goes_on = negotiated.downstream.crops && to != Gl;
        if from == to && (from != Cuda || crop_goes_on || buffer.meta::<gst_video::VideoCropMeta>().is_none()) {
            return Ok(Some(buffer));
        }
        let part = negotiated.part(&buffer, crop_goes_on)?;
        #[cfg(feature = "gl")]
        if let (Gl, Some(textures)) = (to, &mut *self.textures.lock()) {
            return textures.fill(self.obj().upcast_ref(), negotiated, &buffer, &part).map(Some);
        }
        match to {
            Cuda if part.window.is_none() => Ok(Some(buffer)),
            Cuda => negotiated.transfer(&buffer, &part, Kind::Device).map(Some),
            _ => negotiated.transfer(&buffer, &part, Kind::Pinned).map(Some),
        }
    }
}
