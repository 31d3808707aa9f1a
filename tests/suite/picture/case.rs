// SPDX-License-Identifier: MPL-2.0

//! One conversion, run on the plugin and on the reference.

use std::fmt;

use gst_video::{VideoCropMeta, VideoInfo, VideoMeta};

use crate::reference::{self, Geometry, Options, Rect, Samples};
use crate::support::{Chain, Frame, caps};

#[derive(Clone)]
pub struct Case {
    /// In system memory. With a crop, the buffer's frame may be larger than these say.
    pub input: gst::Caps,
    pub output: gst::Caps,
    pub properties: String,
    pub crop: Option<Rect>,
}

impl Case {
    pub fn new(from: &str, size: (u32, u32), to: &str, new_size: (u32, u32)) -> Self {
        Self {
            input: caps::host(from, size.0, size.1),
            output: caps::host(to, new_size.0, new_size.1),
            properties: String::new(),
            crop: None,
        }
    }

    pub fn unscaled(from: &str, to: &str, size: (u32, u32)) -> Self {
        Self::new(from, size, to, size)
    }

    /// Adds fields to the input's caps and to the output's.
    pub fn fields(mut self, input: &str, output: &str) -> Self {
        self.input = caps::with(&self.input, input);
        self.output = caps::with(&self.output, output);
        self
    }

    pub fn colorimetry(self, input: &str, output: &str) -> Self {
        let field = |value| format!("colorimetry=(string){value}");
        self.fields(&field(input), &field(output))
    }

    pub fn interlaced(self, mode: &str) -> Self {
        let field = format!("interlace-mode={mode}");
        self.fields(&field, &field)
    }

    pub fn set(mut self, properties: &str) -> Self {
        self.properties = format!("{} {properties}", self.properties);
        self
    }

    pub fn cropped(mut self, crop: Rect) -> Self {
        self.crop = Some(crop);
        self
    }

    pub fn source_info(&self) -> VideoInfo {
        caps::info(&self.input)
    }

    pub fn options(&self) -> Options {
        Options::parse(&self.properties)
    }

    pub fn geometry(&self) -> Geometry {
        let (from, to) = (self.source_info(), caps::info(&self.output));
        let crop = self.crop.unwrap_or(Rect::whole(&from));
        Geometry::new(crop, &from, &to, &self.options())
    }

    /// The converter is named `convert`.
    pub fn chain(&self) -> Chain {
        self.chain_from(&self.input)
    }

    pub fn chain_from(&self, input: &gst::Caps) -> Chain {
        let launch = format!("rscudaupload ! rscudaconvert name=convert {}", self.properties);
        let mut chain = Chain::new(&launch, input, &caps::on_device(&self.output));
        chain.accept_meta::<VideoMeta>();
        chain
    }

    /// A buffer in system memory, or in device memory if there is a crop to keep from the uploader.
    pub fn buffer(&self, frame: &Frame) -> gst::Buffer {
        if self.crop.is_some() { self.device_buffer(frame) } else { frame.to_buffer() }
    }

    pub fn device_buffer(&self, frame: &Frame) -> gst::Buffer {
        let mut buffer = frame.to_device_buffer();
        if let Some(crop) = self.crop {
            VideoCropMeta::add(buffer.make_mut(), (crop.x, crop.y, crop.width, crop.height));
        }
        buffer
    }

    /// A chain that takes what [`Case::buffer`] makes.
    pub fn start(&self) -> Chain {
        if self.crop.is_some() { self.chain_from(&caps::on_device(&self.input)) } else { self.chain() }
    }

    pub fn run(&self, frame: &Frame) -> Frame {
        self.start().process_and_read(self.buffer(frame))
    }

    /// Converts a picture given as the code for each component and position.
    pub fn run_on(&self, code: impl FnMut(usize, usize, usize) -> f64) -> Samples {
        Samples::read(&self.run(&self.paint(code)))
    }

    pub fn paint(&self, code: impl FnMut(usize, usize, usize) -> f64) -> Frame {
        let info = self.source_info();
        Samples::from_fn(&info, code).write(&info)
    }

    pub fn noise(&self, rng: &mut fastrand::Rng) -> Frame {
        Frame::noise(&self.source_info(), rng)
    }

    /// `output` is as negotiated, since the converter fills in the fields that a case leaves open.
    pub fn expected(&self, frame: &Frame, output: &VideoInfo) -> Samples {
        let (source, crop) = (Samples::read(frame), self.geometry().crop);
        reference::convert(&source, crop, &self.input, output, &self.options())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}] to [{}]{}", self.input, self.output, self.properties)?;
        self.crop.map_or(Ok(()), |crop| write!(f, " {crop:?}"))
    }
}
