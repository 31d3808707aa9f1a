// SPDX-License-Identifier: MPL-2.0
//! The properties that shape a batch, and the picture that each slot is to the converter.

use gst::glib::{self, ParamSpec, ParamSpecEnum, ParamSpecUInt};
use gst::prelude::*;
use gst_video::{VideoFormat, VideoInfo};

use crate::memory::Result;
use crate::video::media::format::{self, packed, planar};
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
}

#[derive(Debug, Clone)]
pub struct Settings {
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
            property!(side("width", default.size[0]), "Width", "The columns of each slot"),
            property!(side("height", default.size[1]), "Height", "The rows of each slot"),
            property!(ParamSpecEnum::builder::<DataType>("data-type"), "Data type", "The type of the values"),
            property!(ParamSpecEnum::builder::<Layout>("layout"), "Layout", "The order of the dimensions"),
            property!(
                ParamSpecEnum::builder::<ChannelOrder>("channel-order"),
                "Channel order",
                "The order of the colours"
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
        if self.order == ChannelOrder::Rgb { [0, 1, 2] } else { [2, 1, 0] }
    }

    fn floats(&self) -> Result<Option<Floats>> {
        let Settings { mean, deviation, .. } = self;
        if mean.len() != 3 || deviation.len() != 3 {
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

    /// A slot: full-range sRGB with square pixels.
    pub fn picture(&self) -> Result<Picture> {
        let info = VideoInfo::builder(VideoFormat::Rgb, self.size[0], self.size[1]).build()?;
        let depth = 8 * self.data_type.bytes() as u32;
        let channels = match self.layout {
            Layout::Nchw => planar(depth, &self.places()),
            Layout::Nhwc => packed(depth, 3, &self.places().map(|place| place as u32)),
        };
        let plain = Picture::from_caps(info.to_caps()?.as_ref(), &info)?;
        Ok(Picture { format: format::rgb("tensor", channels), floats: self.floats()?, ..plain })
    }

    pub fn tensor(&self, slots: usize) -> Result<Tensor> {
        let [width, height] = self.size.map(|side| side as i32);
        let slot = if self.layout == Layout::Nchw { [3, height, width] } else { [height, width, 3] };
        Ok(Tensor::new([slots as i32].into_iter().chain(slot).collect(), self.data_type)?)
    }

    pub fn slot_bytes(&self) -> usize {
        3 * self.size[0] as usize * self.size[1] as usize * self.data_type.bytes()
    }
}
