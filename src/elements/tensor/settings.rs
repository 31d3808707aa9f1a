// SPDX-License-Identifier: MPL-2.0
//! The properties that shape a batch, the picture that each slot is to the converter, and the properties that may change.

use gst::glib::{self, ParamSpec, ParamSpecEnum, ParamSpecUInt};
use gst::prelude::*;
use gst_video::{VideoColorMatrix, VideoFormat, VideoInfo, VideoOrientationMethod};

use crate::memory::Result;
use crate::video::job::geometry::Orientation;
use crate::video::job::{MAX_SLOTS, Options};
use crate::video::media::format::{self, Family, Format, packed, planar};
use crate::video::media::tensor::{DataType, Tensor};
use crate::video::media::{Floats, Picture};
use crate::video::{MAX_SIDE, refuse};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaTensorLayout")]
enum Layout {
    #[default]
    #[enum_value(name = "Batch, channel, row, column", nick = "nchw")]
    Nchw,
    #[enum_value(name = "Batch, row, column, channel", nick = "nhwc")]
    Nhwc,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaChannelOrder")]
enum ChannelOrder {
    #[default]
    #[enum_value(name = "Red, green, blue", nick = "rgb")]
    Rgb,
    #[enum_value(name = "Blue, green, red", nick = "bgr")]
    Bgr,
    #[enum_value(name = "One channel, of luma", nick = "gray")]
    Gray,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaBatchMode")]
pub enum Mode {
    #[default]
    #[enum_value(name = "A slot for each stream", nick = "streams")]
    Streams,
    #[enum_value(name = "A slot for each region of interest or detection", nick = "regions")]
    Regions,
    #[enum_value(name = "Consecutive frames of one stream", nick = "frames")]
    Frames,
}

/// The slots of a batch of regions or of frames, unless `batch-size` is set.
const USUAL_SLOTS: usize = 16;

#[derive(Debug, Clone)]
pub struct Settings {
    pub mode: Mode,
    batch_size: u32,
    size: [u32; 2],
    data_type: DataType,
    layout: Layout,
    order: ChannelOrder,
    mean: Vec<f64>,
    deviation: Vec<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            mode: Mode::default(),
            batch_size: 0,
            size: [640; 2],
            data_type: DataType::default(),
            layout: Layout::default(),
            order: ChannelOrder::default(),
            mean: vec![0.0; 3],
            deviation: vec![1.0; 3],
        }
    }
}

fn numbers(value: &glib::Value) -> Vec<f64> {
    let array = value.get::<gst::ArrayRef>();
    array.iter().flat_map(|array| array.iter()).map(|number| number.get().unwrap_or(f64::NAN)).collect()
}

impl Settings {
    pub fn properties() -> Vec<ParamSpec> {
        macro_rules! property {
            ($builder:expr, $nick:literal, $blurb:literal) => {
                $builder.nick($nick).blurb($blurb).mutable_ready().build()
            };
        }
        let default = Settings::default();
        let side = |name, value| ParamSpecUInt::builder(name).minimum(1).maximum(MAX_SIDE).default_value(value);
        let number = glib::ParamSpecDouble::builder("channel").build();
        let each = |name| gst::ParamSpecArray::builder(name).element_spec(&number);
        vec![
            property!(ParamSpecEnum::builder::<Mode>("batch-mode"), "Batch mode", "What the slots of a batch hold"),
            property!(
                ParamSpecUInt::builder("batch-size").maximum(MAX_SLOTS),
                "Batch size",
                "The slots of a batch. 0 is one for each stream, or 16 for regions and frames"
            ),
            property!(side("width", default.size[0]), "Width", "The columns of each slot"),
            property!(side("height", default.size[1]), "Height", "The rows of each slot"),
            property!(ParamSpecEnum::builder::<DataType>("data-type"), "Data type", "The type of the values"),
            property!(ParamSpecEnum::builder::<Layout>("layout"), "Layout", "The order of the dimensions"),
            property!(
                ParamSpecEnum::builder::<ChannelOrder>("channel-order"),
                "Channel order",
                "The order of the colours, or one grey channel"
            ),
            property!(
                each("mean"),
                "Mean",
                "Subtracted from each channel's value in 0 to 1, in the tensor's channel order"
            ),
            property!(each("std"), "Deviation", "Divides each channel after the mean, in the tensor's channel order"),
        ]
    }

    /// Returns false for a property that is not one of these.
    pub fn set(&mut self, spec: &ParamSpec, value: &glib::Value) -> bool {
        match spec.name() {
            "batch-mode" => self.mode = value.get().unwrap_or_default(),
            "batch-size" => self.batch_size = value.get().unwrap_or_default(),
            "width" => self.size[0] = value.get().unwrap_or(self.size[0]),
            "height" => self.size[1] = value.get().unwrap_or(self.size[1]),
            "data-type" => self.data_type = value.get().unwrap_or_default(),
            "layout" => self.layout = value.get().unwrap_or_default(),
            "channel-order" => self.order = value.get().unwrap_or_default(),
            "mean" => self.mean = numbers(value),
            "std" => self.deviation = numbers(value),
            _ => return false,
        }
        true
    }

    pub fn get(&self, spec: &ParamSpec) -> Option<glib::Value> {
        Some(match spec.name() {
            "batch-mode" => self.mode.into(),
            "batch-size" => self.batch_size.into(),
            "width" => self.size[0].into(),
            "height" => self.size[1].into(),
            "data-type" => self.data_type.into(),
            "layout" => self.layout.into(),
            "channel-order" => self.order.into(),
            "mean" => gst::Array::new(self.mean.iter().copied()).into(),
            "std" => gst::Array::new(self.deviation.iter().copied()).into(),
            _ => return None,
        })
    }

    /// Where red, green and blue go.
    fn places(&self) -> [usize; 3] {
        match self.order {
            ChannelOrder::Rgb => [0, 1, 2],
            ChannelOrder::Bgr => [2, 1, 0],
            ChannelOrder::Gray => [0; 3],
        }
    }

    fn floats(&self) -> Result<Option<Floats>> {
        let Settings { mean, deviation, .. } = self;
        if self.order == ChannelOrder::Gray {
            let is_one = |numbers: &[f64]| matches!(*numbers, [_]) || matches!(*numbers, [a, b, c] if a == b && b == c);
            if !is_one(mean) || !is_one(deviation) {
                refuse!(
                    "with channel-order=gray, mean and std take 1 number each, but they are {mean:?} and {deviation:?}"
                );
            }
        } else if mean.len() != 3 || deviation.len() != 3 {
            refuse!("mean and std take 3 numbers each, but they are {mean:?} and {deviation:?}");
        }
        let gain = self.places().map(|place| 1.0 / deviation[place]);
        let bias = self.places().map(|place| -mean[place] / deviation[place]);
        if !gain.iter().chain(&bias).all(|&number| (number as f32).is_finite()) {
            refuse!("mean {mean:?} and std {deviation:?} give values that are not finite");
        }
        if self.data_type == DataType::Uint8 && (gain, bias) != ([1.0; 3], [0.0; 3]) {
            refuse!("uint8 holds plain codes, so it cannot take mean {mean:?} and std {deviation:?}");
        }
        Ok((self.data_type != DataType::Uint8).then_some(Floats { gain, bias }))
    }

    /// A slot: full-range sRGB with square pixels, or its luma with the weights of BT.601.
    pub fn picture(&self) -> Result<Picture> {
        let info = VideoInfo::builder(VideoFormat::Rgb, self.size[0], self.size[1]).build()?;
        let depth = 8 * self.data_type.bytes() as u32;
        let format = match (self.order, self.layout) {
            (ChannelOrder::Gray, _) => Format { family: Family::Grey, ..format::rgb("tensor", planar(depth, &[0])) },
            (_, Layout::Nchw) => format::rgb("tensor", planar(depth, &self.places())),
            (_, Layout::Nhwc) => format::rgb("tensor", packed(depth, 3, &self.places().map(|place| place as u32))),
        };
        let mut plain = Picture::from_caps(info.to_caps()?.as_ref(), &info)?;
        plain.colour.matrix = VideoColorMatrix::Bt601;
        Ok(Picture { format, floats: self.floats()?, ..plain })
    }

    pub fn slots(&self, streams: usize) -> usize {
        match (self.batch_size, self.mode) {
            (0, Mode::Streams) => streams.max(1),
            (0, _) => USUAL_SLOTS,
            (size, _) => size as usize,
        }
    }

    pub fn tensor(&self, slots: usize) -> Result<Tensor> {
        let [width, height] = self.size.map(|side| side as i32);
        let channels = if self.order == ChannelOrder::Gray { 1 } else { 3 };
        let slot = if self.layout == Layout::Nchw { [channels, height, width] } else { [height, width, channels] };
        Ok(Tensor::new([slots as i32].into_iter().chain(slot).collect(), self.data_type)?)
    }
}

/// What may change while playing, but for the timeout.
#[derive(Clone, Copy)]
pub struct Controls {
    pub options: Options,
    pub direction: VideoOrientationMethod,
    pub keep_frames: bool,
}

impl Default for Controls {
    fn default() -> Self {
        Controls { options: Options::default(), direction: VideoOrientationMethod::Identity, keep_frames: false }
    }
}

impl Controls {
    /// `None` if each stream's tag decides.
    pub fn orientation(&self) -> Option<Orientation> {
        Orientation::of(self.direction)
    }
}
