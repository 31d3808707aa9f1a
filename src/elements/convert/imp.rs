// SPDX-License-Identifier: MPL-2.0

use std::sync::atomic::{AtomicBool, Ordering};

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::VideoOrientationMethod;
use parking_lot::Mutex;

use crate::elements::base::{Conversion, Negotiated, PadFormat, Transform, TransformImpl, pad_templates, transform};
use crate::kernels;
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate, metas};
use crate::runtime::Queue;
use crate::video::job::geometry::{Orientation, Placement};
use crate::video::job::plan::{Options, Plan};
use crate::video::media::Picture;
use crate::video::media::Rect;

#[derive(Default)]
pub struct Settings {
    pub options: Options,
    /// `None` until it is set.
    pub direction: Option<VideoOrientationMethod>,
    /// From the stream's tag, and from the global one.
    tagged: [Option<Orientation>; 2],
}

impl Settings {
    fn effective(&self) -> Options {
        let orientation = match self.direction {
            Some(VideoOrientationMethod::Auto) => self.tagged[0].or(self.tagged[1]),
            direction => direction.and_then(Orientation::of),
        };
        Options { orientation: orientation.unwrap_or_default(), ..self.options }
    }
}

#[derive(Default)]
pub struct Converter {
    pub settings: Mutex<Settings>,
    /// Whether the format and the colour may change.
    pub recolours: AtomicBool,
    conversion: Mutex<Option<Conversion>>,
    /// Of the latest frame, for events that come from other threads.
    placement: Mutex<Option<Placement>>,
}

impl Converter {
    /// Changes the settings, and renegotiates if that turns the picture.
    pub fn change(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.settings.lock();
        let before = settings.effective().orientation;
        change(&mut settings);
        let turned = settings.effective().orientation != before;
        drop(settings);
        if turned {
            self.obj().reconfigure_src();
        }
    }

    fn options(&self) -> Options {
        self.settings.lock().effective()
    }

    /// Notes the orientation. If that is applied here, the tag goes on upright.
    fn take_orientation(&self, tags: &gst::TagListRef) -> Option<gst::TagList> {
        let orientation = Orientation::from_tag(tags.get::<gst::tags::ImageOrientation>()?.get())?;
        self.change(|settings| settings.tagged[usize::from(tags.scope() == gst::TagScope::Global)] = Some(orientation));
        (self.settings.lock().direction == Some(VideoOrientationMethod::Auto)).then(|| {
            let mut upright = tags.to_owned();
            upright.make_mut().add::<gst::tags::ImageOrientation>(&"rotate-0", gst::TagMergeMode::Replace);
            upright
        })
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Converter {
    const NAME: &'static str = "GstRsCudaConverter";
    const ABSTRACT: bool = true;
    type Type = super::Converter;
    type ParentType = Transform;
}

impl ObjectImpl for Converter {}
impl GstObjectImpl for Converter {}

impl ElementImpl for Converter {
    pad_templates!(caps::templates(&caps::convertible(), &caps::convertible()));
}

impl BaseTransformImpl for Converter {
    transform::methods!();

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.settings.lock().tagged = Default::default();
        *self.placement.lock() = None;
        drop(self.conversion.lock().take());
        self.parent_stop()
    }

    fn sink_event(&self, mut event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::StreamStart(_) => self.change(|settings| settings.tagged[0] = None),
            gst::EventView::Tag(tag) => {
                if let Some(upright) = self.take_orientation(tag.tag()) {
                    event = gst::event::Tag::builder(upright).seqnum(event.seqnum()).build();
                }
            }
            _ => (),
        }
        self.parent_sink_event(event)
    }

    fn src_event(&self, mut event: gst::Event) -> bool {
        if let (gst::EventType::Navigation, Some(placement)) = (event.type_(), *self.placement.lock()) {
            metas::map_navigation(&mut event, &placement);
        }
        self.parent_src_event(event)
    }
}

impl TransformImpl for Converter {
    const OPERATION: &'static str = "convert a frame";

    fn begin(&self, queue: &mut Queue) -> memory::Result<()> {
        Ok(kernels::prepare(&queue.gpu.context, &queue.stream)?)
    }

    fn opposite_caps(&self, _: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::widened(caps, self.recolours.load(Ordering::Relaxed))
    }

    fn fixate(&self, _: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        fixate::fixate(caps, allowed, &self.options())
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        let source = Picture::from_caps(&input.caps, &input.shape.info)?;
        let target = Picture::from_caps(&output.caps, &output.shape.info)?;
        let plan = Plan::new(&source, Rect::whole(source.size), &target, &self.options())?;
        *self.placement.lock() = Some(plan.placement);
        *self.conversion.lock() = Some(Conversion::new(source, input.shape.info.interlace_mode(), target));
        Ok(plan.is_identity())
    }

    fn takes_crops(&self, _: bool) -> bool {
        true
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let (input, output, options) = (negotiated.input, negotiated.output, self.options());
        let mut conversion = self.conversion.lock();
        let conversion = conversion.as_mut().ok_or(gst::FlowError::NotNegotiated)?;
        let mut located = input.shape.locate(&buffer)?;
        let crop_can_go_on =
            negotiated.downstream.crops && located.crop.is_some_and(|crop| crop.size == input.shape.size());
        if crop_can_go_on && self.obj().is_passthrough() && options.orientation == Orientation::default() {
            located.crop = None;
            located.size = input.shape.size();
        }

        let plan = conversion.plan(&buffer, &located, &options)?;
        let placement = plan.placement;
        *self.placement.lock() = Some(placement);
        if plan.is_identity() {
            return Ok(Some(buffer));
        }
        let source = negotiated.queue.on_device(&buffer, &located.layout)?;
        let (mut converted, target) = negotiated.acquire(Kind::Device, output.shape.size())?;
        conversion.run(negotiated.queue, &source, &target, &target.view())?;
        metas::follow(&buffer, converted.make_mut(), &placement, [&input.shape.info, &output.shape.info])?;
        Ok(Some(converted))
    }
}

// SAFETY: the class adds no virtual methods of its own.
unsafe impl<T: BaseTransformImpl> IsSubclassable<T> for super::Converter {}
