// SPDX-License-Identifier: MPL-2.0

use std::sync::Arc;

use gst::glib::{self, ParamSpecEnum, ParamSpecString, ParamSpecUInt};
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::elements::base::{
    Negotiated, PadFormat, Transform, TransformImpl, metadata, numbers, pad_templates, properties, transform,
};
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate, metas};
use crate::runtime::Queue;
use crate::video::job::warp::{Method, Options};
use crate::video::job::{Pass, Sampler};
use crate::video::media::calibration::{Calibration, Model};
use crate::video::media::{Picture, Rect};

const PAR: &str = "pixel-aspect-ratio";

#[derive(Default)]
struct Settings {
    options: Options,
    path: Option<String>,
    /// Read when it is first needed, after each start and each change.
    calibration: Option<Arc<Calibration>>,
}

impl Settings {
    fn list(&mut self, name: &str) -> &mut Vec<f64> {
        match name {
            "camera-matrix" => &mut self.options.camera,
            "new-camera-matrix" => &mut self.options.new_camera,
            "distortion" => &mut self.options.distortion,
            "rectification" => &mut self.options.rectification,
            _ => &mut self.options.homography,
        }
    }

    fn calibration(&mut self) -> memory::Result<Option<Arc<Calibration>>> {
        if let (Some(path), None) = (&self.path, &self.calibration) {
            self.calibration = Some(Calibration::read(path.as_ref())?.into());
        }
        Ok(self.calibration.clone())
    }
}

#[derive(Default)]
pub struct Warp {
    settings: Mutex<Settings>,
    /// The input's and the output's, and whether their kernel has been asked for while buffers pass through.
    pictures: Mutex<Option<([Picture; 2], bool)>>,
}

impl Warp {
    /// With whether it changes nothing.
    fn job(&self, source: &Picture, crop: Rect, target: &Picture) -> memory::Result<(Pass, bool)> {
        let mut settings = self.settings.lock();
        let calibration = settings.calibration()?;
        let map = settings.options.map(calibration.as_deref(), [crop.size, target.size])?;
        let still = map.is_identity() && (crop, source.size) == (Rect::whole(target.size), target.size);
        Ok((settings.options.pass(&map, source, crop, target)?, still))
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Warp {
    const NAME: &'static str = "GstRsCudaWarp";
    type Type = super::Warp;
    type ParentType = Transform;
}

impl ObjectImpl for Warp {
    properties!([
        numbers::property("camera-matrix", "Camera matrix", "fx, 0, cx, 0, fy, cy, 0, 0, 1, in the input's pixels"),
        numbers::property(
            "new-camera-matrix",
            "New camera matrix",
            "The same for the output. Unless it is set, that is the camera matrix, scaled to the output's size"
        ),
        numbers::property("distortion", "Distortion", "The model's coefficients, in OpenCV's order"),
        ParamSpecEnum::builder::<Model>("model").nick("Model").blurb("The lens's model").mutable_playing().build(),
        numbers::property("rectification", "Rectification", "The rotation of a stereo camera: nine numbers, by rows"),
        numbers::property(
            "homography",
            "Homography",
            "From the undistorted picture's pixels to the output's: nine numbers, by rows"
        ),
        ParamSpecString::builder("calibration")
            .nick("Calibration")
            .blurb("A YAML file from ROS's calibrator. It gives whatever the other properties leave empty")
            .mutable_playing()
            .build(),
        ParamSpecEnum::builder::<Method>("method").nick("Method").blurb("The filter").mutable_playing().build(),
        ParamSpecUInt::builder("border-color")
            .nick("Border colour")
            .blurb("The colour of what the camera does not see, as big-endian ARGB")
            .default_value(Options::default().border_colour)
            .mutable_playing()
            .controllable()
            .build(),
    ]);

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        let mut settings = self.settings.lock();
        match spec.name() {
            "model" => settings.options.model = value.get().unwrap_or_default(),
            "method" => settings.options.method = value.get().unwrap_or_default(),
            "border-color" => settings.options.border_colour = value.get().unwrap_or_default(),
            "calibration" => {
                settings.path = value.get::<Option<String>>().unwrap_or(None).filter(|path| !path.is_empty());
                settings.calibration = None;
            }
            name => *settings.list(name) = numbers::read(value),
        }
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        let mut settings = self.settings.lock();
        match spec.name() {
            "model" => settings.options.model.into(),
            "method" => settings.options.method.into(),
            "border-color" => settings.options.border_colour.into(),
            "calibration" => settings.path.to_value(),
            name => numbers::value(settings.list(name)),
        }
    }
}

impl GstObjectImpl for Warp {}

impl ElementImpl for Warp {
    metadata!(
        "CUDA lens correction",
        "Filter/Effect/Video/Hardware",
        "Undistorts and rectifies video in CUDA memory, and applies a homography, by OpenCV's conventions"
    );

    pad_templates!(caps::templates(&caps::convertible(), &caps::convertible()));
}

impl BaseTransformImpl for Warp {
    transform::methods!();

    fn before_transform(&self, buffer: &gst::BufferRef) {
        self.base().follow_controllers(buffer);
    }
}

impl TransformImpl for Warp {
    const OPERATION: &'static str = "warp a frame";

    fn begin(&self, _: &mut Queue) -> memory::Result<()> {
        let mut settings = self.settings.lock();
        settings.calibration = None;
        settings.calibration().map(drop)
    }

    fn opposite_caps(&self, _: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::widened(caps, false)
    }

    /// Another size is another canvas, with pixels of the same shape.
    fn fixate(&self, _: gst::PadDirection, caps: &gst::Caps, mut allowed: gst::Caps) -> gst::Caps {
        let shape = caps.structure(0).and_then(|fields| fields.get(PAR).ok()).unwrap_or(gst::Fraction::from(1));
        for fields in allowed.make_mut().iter_mut() {
            match fields.has_field(PAR) {
                true => _ = fields.fixate_field_nearest_fraction(PAR, shape),
                false => fields.set(PAR, shape),
            }
        }
        fixate::fixate(caps, allowed, &Default::default())
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        let [source, target] = [input, output].map(|pad| Picture::from_caps(&pad.caps, &pad.shape.info));
        *self.pictures.lock() = Some(([source?, target?], false));
        Ok(false)
    }

    fn takes_crops(&self, _: bool) -> bool {
        true
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let mut pictures = self.pictures.lock();
        let ([source, target], prepared) = pictures.as_mut().ok_or(gst::FlowError::NotNegotiated)?;
        let located = negotiated.input.shape.locate(&buffer)?;
        let source = source.in_buffer(&buffer, negotiated.input.shape.info.interlace_mode(), located.size);
        let (job, still) = self.job(&source, located.crop.unwrap_or(Rect::whole(located.size)), target)?;
        let (Sampler::Map(_, map), false) = (job.layers[0].sampler.clone(), still) else {
            if !std::mem::replace(prepared, true) {
                negotiated.queue.prepare(job)?;
            }
            return Ok(Some(buffer));
        };

        let frame = negotiated.queue.on_device(&buffer, &located.layout)?;
        let (mut output, drawn) = negotiated.acquire(Kind::Device, target.size)?;
        negotiated.queue.draw(job, &[frame], &drawn)?;
        metas::follow_mapping(&buffer, output.make_mut(), |region| map.output_region(region, target.size))?;
        Ok(Some(output))
    }
}
