// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::stride;
use crate::elements::base::property::{self, Properties, table};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate, metas};
use crate::video::job::Pass;
use crate::video::job::debayer::Options;
use crate::video::job::geometry::Placement;
use crate::video::media::bayer::{self, Bayer};
use crate::video::media::{Picture, Rect};

#[derive(Default)]
struct Settings {
    options: Options,
    stride: u32,
}

#[derive(Default)]
pub struct Debayer {
    settings: Mutex<Settings>,
    /// With the input's picture and the output's.
    formats: Mutex<Option<(Bayer, [Picture; 2])>>,
}

impl Debayer {
    fn pass(&self) -> memory::Result<Pass> {
        let (bayer, [mosaic, target]) = self.formats.lock().ok_or(gst::FlowError::NotNegotiated)?;
        Ok(self.settings.lock().options.pass(bayer, &mosaic, &target)?)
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

static PROPERTIES: Properties<Debayer> = Properties::new(|| {
    let table = table!(Settings {
        "method" => options.method, "Method", "How to find each pixel's two missing colours";
        "black-level" => options.black_level, "Black level",
            "The code that the sensor gives in the dark. What is above it is stretched to full scale",
            range(0.0, 65534.0), controllable();
        "white-level" => options.white_level, "White level",
            "The code at which the sensor saturates. 0 is the largest code", range(0.0, 65535.0), controllable();
        "white-balance" => options.white_balance, "White balance", "The gains of red, green and blue";
        "color-matrix" => options.matrix, "Colour matrix", "Nine numbers, by rows, that multiply the balanced colour";
        "encoding" => options.encoding, "Encoding", "The curve to apply after the colour matrix";
        "stride" => stride, "Stride",
            "The bytes from one of the camera's rows to the next. 0 takes it from the meta or the buffer's size",
            range(0, i32::MAX as u32);
    });
    table.locked(|own: &Debayer| &own.settings)
});

impl ObjectImpl for Debayer {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Debayer {}

impl ElementImpl for Debayer {
    metadata!(
        "CUDA demosaicer",
        "Filter/Converter/Video/Hardware",
        "Turns Bayer frames in CUDA memory into any format and size, with black level, white balance and colour"
    );

    pad_templates!(caps::templates(&caps::any_bayer(&[caps::Memory::Cuda]), &caps::convertible()));
}

impl BaseTransformImpl for Debayer {
    transform::methods!();

    fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
        stride::answer(query, || self.settings.lock().stride)
            || BaseTransformImplExt::parent_query(self, direction, query)
    }

    fn before_transform(&self, buffer: &gst::BufferRef) {
        self.base().follow_controllers(buffer);
    }
}

impl TransformImpl for Debayer {
    const OPERATION: &'static str = "demosaic a frame";

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        let mut opposite =
            renamed(caps, if direction == gst::PadDirection::Sink { "video/x-raw" } else { bayer::MEDIA_TYPE });
        opposite.merge(caps::widened(&opposite, false));
        opposite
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
        self.pass().map(|_| false)
    }

    fn takes_crops(&self, _: bool) -> bool {
        false
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        // A frame with a meta has been through an uploader, which gave it rows of its own.
        let stride = if buffer.meta::<gst_video::VideoMeta>().is_some() { 0 } else { self.settings.lock().stride };
        let part =
            stride::locate(negotiated.input, &buffer, stride)?.map_or_else(|| negotiated.part(&buffer, false), Ok)?;
        let pass = self.pass()?;
        let crop = part.window.unwrap_or(Rect::whole(part.size));
        let placement = Placement { crop, picture: pass.layers[0].area, orientation: Default::default() };
        let frame = negotiated.queue.on_device(&buffer, &part.layout)?;
        let (mut output, target) = negotiated.acquire(Kind::Device, pass.target.size)?;
        negotiated.queue.draw(pass, &[frame], &target)?;
        match (part.window, part.size == negotiated.output.shape.size()) {
            (None, true) => metas::copy(&buffer, output.make_mut())?,
            _ => metas::follow(
                &buffer,
                output.make_mut(),
                &placement,
                [&negotiated.input.shape.info, &negotiated.output.shape.info],
            )?,
        }
        Ok(Some(output))
    }
}
