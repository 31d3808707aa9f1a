// SPDX-License-Identifier: MPL-2.0

use std::sync::LazyLock;

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::tensors::{self, Tensors};
use crate::elements::base::{Filter, FilterImpl, Running, metadata};
use crate::memory::{self, Kind};
use crate::negotiation::allocation;
use crate::negotiation::caps::{
    self,
    Memory::{Cuda, Gl, System},
};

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
    type ParentType = Filter;
}

impl ObjectImpl for Download {}
impl GstObjectImpl for Download {}

impl ElementImpl for Download {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            metadata(
                "CUDA downloader",
                "Filter/Video/Downloader",
                "Copies raw video from CUDA memory to host or OpenGL memory",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> = LazyLock::new(|| {
            caps::templates(
                &tensors::besides(caps::any_raw(&[Cuda, System])),
                &tensors::besides(caps::any_raw(&[System, Gl, Cuda])),
            )
        });
        &TEMPLATES
    }
}

impl BaseTransformImpl for Download {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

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

    fn transform_caps(
        &self,
        direction: gst::PadDirection,
        caps: &gst::Caps,
        filter: Option<&gst::Caps>,
    ) -> Option<gst::Caps> {
        let candidates = match direction {
            gst::PadDirection::Sink => caps::moved(caps, &[Cuda], &[Gl, System]),
            _ => caps::moved(caps, &[System, Gl], &[Cuda]),
        };
        self.offer(direction, candidates, filter)
    }

    fn fixate_caps(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        self.fixate_unchanged(direction, caps, allowed)
    }

    fn set_caps(&self, input: &gst::Caps, output: &gst::Caps) -> Result<(), gst::LoggableError> {
        let tensors = Tensors::new(input, output).map_err(|error| {
            let refusal = gst::loggable_error!(crate::CAT, "{error}");
            let _ = self.with_session("accept the caps", |_| Err(error));
            refusal
        })?;
        let passes = tensors.as_ref().map(|tensors| tensors.passes);
        *self.tensors.lock() = tensors;
        if let Some(passes) = passes {
            self.obj().set_passthrough(passes);
            return Ok(());
        }
        self.link([input, output], |[input, output]| Ok(input.memory == output.memory))
    }

    fn propose_allocation(
        &self,
        _: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        // Textures have the size in the caps, so a crop cannot go on in them.
        let to_gl = self.obj().src_pad().current_caps().is_some_and(|caps| caps::Memory::of(&caps) == Gl);
        if self.propose(query, Some(Kind::Device))? && !to_gl {
            allocation::announce::<gst_video::VideoCropMeta>(query);
        }
        Ok(())
    }

    fn generate_output(&self) -> Result<GenerateOutputSuccess, gst::FlowError> {
        match &mut *self.tensors.lock() {
            Some(tensors) => self.generate_with(|session, buffer| tensors.process(session, buffer)),
            None => self.generate(),
        }
    }
}

impl FilterImpl for Download {
    const OPERATION: &'static str = "download a frame";

    fn process(&self, running: &mut Running, buffer: gst::Buffer) -> memory::Result<gst::Buffer> {
        if running.input.memory == running.output.memory {
            return Ok(buffer);
        }
        let located = running.input.shape.locate(&buffer)?;
        #[cfg(feature = "gl")]
        if let (Gl, Some(textures)) = (running.output.memory, &mut *self.textures.lock()) {
            return textures.fill(gst::prelude::Cast::upcast_ref(&*self.obj()), running, &buffer, &located);
        }
        running.transfer(&buffer, &located, Kind::Pinned)
    }
}
