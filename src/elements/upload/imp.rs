// SPDX-License-Identifier: MPL-2.0

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;

use crate::elements::base::{Filter, FilterImpl, Running, metadata};
use crate::memory::{self, Kind, Stager};
use crate::negotiation::allocation;
use crate::negotiation::caps::{
    self,
    Memory::{Cuda, Gl, System},
};

#[derive(Default)]
pub struct Upload {
    threads: AtomicU32,
}

#[glib::object_subclass]
impl ObjectSubclass for Upload {
    const NAME: &'static str = "GstRsCudaUpload";
    type Type = super::Upload;
    type ParentType = Filter;
}

impl ObjectImpl for Upload {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 1]> = LazyLock::new(|| {
            [glib::ParamSpecUInt::builder("n-threads")
                .nick("Threads")
                .blurb("Threads that copy pageable frames into pinned memory. 0 shares up to 8 among all elements")
                .maximum(256)
                .mutable_ready()
                .build()]
        });
        &*PROPERTIES
    }

    fn set_property(&self, _: usize, value: &glib::Value, _: &glib::ParamSpec) {
        self.threads.store(value.get().unwrap_or(0), Ordering::Relaxed);
    }

    fn property(&self, _: usize, _: &glib::ParamSpec) -> glib::Value {
        self.threads.load(Ordering::Relaxed).into()
    }
}

impl GstObjectImpl for Upload {}

impl ElementImpl for Upload {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            metadata(
                "CUDA uploader",
                "Filter/Video/Uploader",
                "Copies raw video from host or OpenGL memory to CUDA memory",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(|| caps::templates(&caps::any_raw(&[System, Gl, Cuda]), &caps::any_raw(&[Cuda, System])));
        &TEMPLATES
    }
}

impl BaseTransformImpl for Upload {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn start(&self) -> Result<(), gst::ErrorMessage> {
        self.parent_start()?;
        self.with_session("start", |session| {
            session.stager = Stager::new(self.threads.load(Ordering::Relaxed) as usize);
            Ok(())
        })
    }

    fn transform_caps(
        &self,
        direction: gst::PadDirection,
        caps: &gst::Caps,
        filter: Option<&gst::Caps>,
    ) -> Option<gst::Caps> {
        let candidates = match direction {
            gst::PadDirection::Sink => caps::moved(caps, &[System, Gl], &[Cuda]),
            _ => caps::moved(caps, &[Cuda], &[System, Gl]),
        };
        self.offer(direction, candidates, filter)
    }

    fn fixate_caps(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        self.fixate_unchanged(direction, caps, allowed)
    }

    fn set_caps(&self, input: &gst::Caps, output: &gst::Caps) -> Result<(), gst::LoggableError> {
        self.link([input, output], |[input, output]| Ok(input.memory == output.memory))
    }

    fn propose_allocation(
        &self,
        _: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        let from_host = query.get().0.is_some_and(|caps| caps::Memory::of(caps) == System);
        if self.propose(query, from_host.then_some(Kind::Pinned))? {
            allocation::announce::<gst_video::VideoCropMeta>(query);
        }
        Ok(())
    }

    fn generate_output(&self) -> Result<GenerateOutputSuccess, gst::FlowError> {
        self.generate()
    }
}

impl FilterImpl for Upload {
    const OPERATION: &'static str = "upload a frame";

    fn process(&self, running: &mut Running, buffer: gst::Buffer) -> memory::Result<gst::Buffer> {
        if running.input.memory == running.output.memory {
            return Ok(buffer);
        }
        let located = running.input.shape.locate(&buffer)?;
        #[cfg(feature = "gl")]
        if running.input.memory == Gl
            && let Some(uploaded) = super::from_gl::upload(running, &buffer, &located)?
        {
            return Ok(uploaded);
        }
        running.transfer(&buffer, &located, Kind::Device)
    }
}
