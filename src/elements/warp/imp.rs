// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::calibration::CalibrationFile;
use crate::elements::base::property::{self, Declaration, Properties, Property, table};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate, metas};
use crate::runtime::Queue;
use crate::video::job::warp::Options;
use crate::video::job::{Pass, Sampler};
use crate::video::media::{Picture, Rect};

const PAR: &str = "pixel-aspect-ratio";

#[derive(Default)]
pub struct Warp {
    options: Mutex<Options>,
    calibration: CalibrationFile,
    /// The input's and the output's, and whether their kernel has been asked for while buffers pass through.
    pictures: Mutex<Option<([Picture; 2], bool)>>,
}

impl Warp {
    /// With whether it moves no pixel.
    fn pass(&self, source: &Picture, crop: Rect, target: &Picture) -> memory::Result<(Pass, bool)> {
        let (options, sizes) = (self.options.lock().clone(), [crop.size, target.size]);
        let map = self.calibration.apply(self.obj().upcast_ref(), crop.size, |file| options.map(file, sizes))?;
        let still = map.is_identity() && (crop, source.size) == (Rect::whole(target.size), target.size);
        Ok((options.pass(&map, source, crop, target)?, still))
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Warp {
    const NAME: &'static str = "GstRsCudaWarp";
    type Type = super::Warp;
    type ParentType = Transform;
}

static PROPERTIES: Properties<Warp> = Properties::new(|| {
    let table = table!(Options {
        "camera-matrix" => camera, "Camera matrix", "fx, 0, cx, 0, fy, cy, 0, 0, 1, in the input's pixels";
        "new-camera-matrix" => new_camera, "New camera matrix",
            "The same for the output. Unless it is set, that is the camera matrix, scaled to the output's size";
        "distortion" => distortion, "Distortion", "The model's coefficients, in OpenCV's order";
        "model" => model, "Model", "The lens's model";
        "rectification" => rectification, "Rectification", "The rotation of a stereo camera: nine numbers, by rows";
        "homography" => homography, "Homography",
            "From the undistorted picture's pixels to the output's: nine numbers, by rows";
        "method" => method, "Method", "The filter";
        "border-color" => border_colour, "Border colour",
            "The colour of what the camera does not see, as big-endian ARGB", controllable();
    });
    let blurb = "A file from ROS, OpenCV or Kalibr. It gives whatever the other properties leave empty";
    let path = Property::new(
        Declaration::new("calibration", "Calibration", blurb),
        None,
        |own: &Warp| own.calibration.choice().path,
        |own, path| own.calibration.change(own.obj().upcast_ref(), |choice| choice.path = path),
    );
    let camera = Property::new(
        Declaration::new("camera", "Camera", "Which one of a calibration that has several, from 0"),
        0,
        |own: &Warp| own.calibration.choice().camera,
        |own, camera| own.calibration.change(own.obj().upcast_ref(), |choice| choice.camera = camera),
    );
    table.locked(|own: &Warp| &own.options).into_iter().chain([path, camera]).collect()
});

impl ObjectImpl for Warp {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Warp {}

impl ElementImpl for Warp {
    metadata!(
        "CUDA lens correction",
        "Filter/Effect/Video/Hardware",
        "Undistorts and rectifies video in CUDA memory, and applies a homography, by OpenCV's conventions"
    );

    pad_templates!(caps::templates(&caps::drawable(), &caps::convertible()));
}

impl BaseTransformImpl for Warp {
    transform::methods!();

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.calibration.stop();
        self.parent_stop()
    }

    fn before_transform(&self, buffer: &gst::BufferRef) {
        self.base().follow_controllers(buffer);
    }
}

impl TransformImpl for Warp {
    const OPERATION: &'static str = "warp a frame";

    fn begin(&self, _: &mut Queue) -> memory::Result<()> {
        Ok(self.calibration.start()?)
    }

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::drawing_overlays(direction, caps, |caps| caps::widened(caps, true))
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
        // Text is a part of the picture, as it would be had its element blended it.
        let buffer = negotiated.with_overlays(buffer)?;
        let mut pictures = self.pictures.lock();
        let ([source, target], prepared) = pictures.as_mut().ok_or(gst::FlowError::NotNegotiated)?;
        let located = negotiated.input.shape.locate(&buffer)?;
        let source = source.in_buffer(&buffer, negotiated.input.shape.info.interlace_mode(), located.size);
        let (pass, still) = self.pass(&source, located.crop.unwrap_or(Rect::whole(located.size)), target)?;
        let passes = still && source == *target;
        let (Sampler::Map(_, map), false) = (pass.layers[0].sampler.clone(), passes) else {
            if !std::mem::replace(prepared, true) {
                negotiated.queue.prepare(pass)?;
            }
            return Ok(Some(buffer));
        };

        let frame = negotiated.queue.on_device(&buffer, &located.layout)?;
        let (mut output, drawn) = negotiated.acquire(Kind::Device, target.size)?;
        negotiated.queue.draw(pass, &[frame], &drawn)?;
        match still {
            true => metas::copy(&buffer, output.make_mut())?,
            false => metas::follow_mapping(&buffer, output.make_mut(), &map, target.size)?,
        }
        Ok(Some(output))
    }
}
