// SPDX-License-Identifier: MPL-2.0

use gst::glib::{self, ParamSpecDouble, ParamSpecEnum};
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::elements::base::{
    Negotiated, PadFormat, Transform, TransformImpl, metadata, numbers, pad_templates, properties, transform,
};
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate};
use crate::video::job::Pass;
use crate::video::job::debayer::{Encoding, Method, Options};
use crate::video::media::Picture;
use crate::video::media::bayer::{self, Bayer};

#[derive(Default)]
pub struct Debayer {
    options: Mutex<Options>,
    /// With the input's picture and the output's.
    formats: Mutex<Option<(Bayer, [Picture; 2])>>,
}

impl Debayer {
    fn job(&self) -> memory::Result<Pass> {
        let (bayer, [mosaic, target]) = self.formats.lock().ok_or(gst::FlowError::NotNegotiated)?;
        Ok(self.options.lock().pass(bayer, &mosaic, &target)?)
    }
}

/// `caps` as another media type, with no word of format or colour.
fn renamed(caps: &gst::Caps, name: &str) -> gst::Caps {
    let mut caps = caps.clone();
    for fields in caps.make_mut().iter_mut() {
        fields.set_name(name);
        fields.remove_fields(["format", "colorimetry", "chroma-site"].into_iter().chain(caps::HDR_FIELDS));
    }
    caps
}

#[glib::object_subclass]
impl ObjectSubclass for Debayer {
    const NAME: &'static str = "GstRsCudaDebayer";
    type Type = super::Debayer;
    type ParentType = Transform;
}

impl ObjectImpl for Debayer {
    properties!([
        ParamSpecEnum::builder::<Method>("method")
            .nick("Method")
            .blurb("How to find each pixel's two missing colours")
            .mutable_playing()
            .build(),
        ParamSpecDouble::builder("black-level")
            .nick("Black level")
            .blurb("The code that the sensor gives in the dark. What is above it is stretched to full scale")
            .minimum(0.0)
            .maximum(65534.0)
            .mutable_playing()
            .controllable()
            .build(),
        numbers::property("white-balance", "White balance", "The gains of red, green and blue"),
        numbers::property("color-matrix", "Colour matrix", "Nine numbers, by rows, that multiply the balanced colour"),
        ParamSpecEnum::builder::<Encoding>("encoding")
            .nick("Encoding")
            .blurb("The curve to apply after the colour matrix")
            .mutable_playing()
            .build(),
    ]);

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        let mut options = self.options.lock();
        match spec.name() {
            "method" => options.method = value.get().unwrap_or_default(),
            "black-level" => options.black_level = value.get().unwrap_or_default(),
            "white-balance" => options.white_balance = numbers::read(value),
            "color-matrix" => options.matrix = numbers::read(value),
            _ => options.encoding = value.get().unwrap_or_default(),
        }
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        let options = self.options.lock();
        match spec.name() {
            "method" => options.method.into(),
            "black-level" => options.black_level.into(),
            "white-balance" => numbers::value(&options.white_balance),
            "color-matrix" => numbers::value(&options.matrix),
            _ => options.encoding.into(),
        }
    }
}

impl GstObjectImpl for Debayer {}

impl ElementImpl for Debayer {
    metadata!(
        "CUDA demosaicer",
        "Filter/Converter/Video/Hardware",
        "Turns Bayer frames in CUDA memory into any format, with black level, white balance and colour in one pass"
    );

    pad_templates!(caps::templates(&caps::any_bayer(&[caps::Memory::Cuda]), &caps::convertible()));
}

impl BaseTransformImpl for Debayer {
    transform::methods!();

    fn before_transform(&self, buffer: &gst::BufferRef) {
        self.base().follow_controllers(buffer);
    }
}

impl TransformImpl for Debayer {
    const OPERATION: &'static str = "demosaic a frame";

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        renamed(caps, if direction == gst::PadDirection::Sink { "video/x-raw" } else { bayer::MEDIA_TYPE })
    }

    /// As a converter would for RGB that has all the sensor's bits.
    fn fixate(&self, _: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        let deep = Bayer::from_caps(caps).is_ok_and(|bayer| bayer.is_some_and(|bayer| bayer.depth > 8));
        let mut rgb = renamed(caps, "video/x-raw");
        rgb.make_mut().set("format", if deep { "RGBA64_LE" } else { "RGBx" });
        fixate::fixate(&rgb, allowed, &Default::default())
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        let [mosaic, target] = [input, output].map(|pad| Picture::from_caps(&pad.caps, &pad.shape.info));
        *self.formats.lock() = input.shape.bayer.zip(Some([mosaic?, target?]));
        self.job().map(|_| false)
    }

    fn takes_crops(&self, _: bool) -> bool {
        false
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let (job, part) = (self.job()?, negotiated.part(&buffer, false)?);
        let frame = negotiated.queue.on_device(&buffer, &part.layout)?;
        let (mut output, target) = negotiated.acquire(Kind::Device, job.target.size)?;
        negotiated.queue.draw(job, &[frame], &target)?;
        negotiated.copy_metas(&buffer, &part, output.make_mut())?;
        Ok(Some(output))
    }
}
