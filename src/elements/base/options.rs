// SPDX-License-Identifier: MPL-2.0
//! A conversion's options as properties.

use gst::glib::{
    self, ParamSpec, ParamSpecBoolean, ParamSpecDouble, ParamSpecEnum, ParamSpecInt, ParamSpecString, ParamSpecUInt,
};
use gst::prelude::*;

use crate::video::job::Options;
use crate::video::job::geometry::Margins;

macro_rules! property {
    ($builder:expr, $nick:literal, $blurb:literal) => {
        $builder.nick($nick).blurb($blurb).mutable_playing().build()
    };
}

pub fn scaling() -> Vec<ParamSpec> {
    let default = Options::default();
    vec![
        property!(ParamSpecEnum::builder_with_default("method", default.filter.method), "Method", "The scaling filter"),
        property!(
            ParamSpecBoolean::builder("antialias").default_value(default.filter.antialias),
            "Antialias",
            "Widen the filter when shrinking, as Pillow does. Without it the result is OpenCV's"
        ),
        property!(
            ParamSpecBoolean::builder("add-borders").default_value(default.add_borders),
            "Add borders",
            "Keep the display aspect ratio by adding borders"
        ),
        property!(
            ParamSpecUInt::builder("border-color").default_value(default.border_colour),
            "Border colour",
            "The colour of the borders, as big-endian ARGB"
        ),
    ]
}

pub fn colour() -> Vec<ParamSpec> {
    let default = Options::default();
    vec![
        property!(
            ParamSpecEnum::builder_with_default("dither", default.dither),
            "Dither",
            "How to round to the output's codes"
        ),
        property!(
            ParamSpecEnum::builder_with_default("gamma-mode", default.colour.gamma),
            "Gamma mode",
            "When to convert between transfer functions. auto does so for HDR, linear and logarithmic ones"
        ),
        property!(
            ParamSpecEnum::builder_with_default("primaries-mode", default.colour.primaries),
            "Primaries mode",
            "When to convert between primaries. auto does so for wide gamuts"
        ),
        property!(
            ParamSpecEnum::builder_with_default("tone-mapping", default.colour.tone_mapping),
            "Tone mapping",
            "How to fit highlights that are brighter than the output can show"
        ),
    ]
}

pub fn grading() -> Vec<ParamSpec> {
    vec![
        property!(
            ParamSpecDouble::builder("gain").minimum(0.0).maximum(65535.0).default_value(1.0).controllable(),
            "Gain",
            "Multiplies the signal. 64.0616 brings 10 bits in a 16-bit word up to full scale, and 16.0037 brings 12"
        ),
        property!(
            ParamSpecString::builder("lut"),
            "LUT",
            "The path of a .cube file, which takes the place of the automatic tone and gamut mapping"
        ),
    ]
}

pub fn cropping() -> Vec<ParamSpec> {
    let side = |side: &str| {
        let blurb = format!("Pixels of the input to cut from its {side}, inside any crop meta and before any rotation");
        let (name, nick) = (format!("crop-{side}"), format!("Crop {side}"));
        ParamSpecInt::builder(&name).nick(&nick).blurb(&blurb).minimum(0).mutable_playing().controllable().build()
    };
    ["left", "right", "top", "bottom"].map(side).into()
}

/// The side that a property of [`cropping`] is for.
pub fn margin<'a>(margins: &'a mut Margins, spec: &ParamSpec) -> Option<&'a mut i32> {
    match spec.name() {
        "crop-left" => Some(&mut margins.left),
        "crop-right" => Some(&mut margins.right),
        "crop-top" => Some(&mut margins.top),
        "crop-bottom" => Some(&mut margins.bottom),
        _ => None,
    }
}

macro_rules! accessors {
    ($($name:literal => $($field:ident).+,)*) => {
        pub fn set(options: &mut Options, spec: &ParamSpec, value: &glib::Value) {
            match spec.name() {
                $($name => options.$($field).+ = value.get().unwrap_or(options.$($field).+),)*
                _ => margin(&mut options.margins, spec).into_iter().for_each(|side| *side = value.get().unwrap_or(0)),
            }
        }

        /// `None` for a property that is not one of these.
        pub fn get(options: &Options, spec: &ParamSpec) -> Option<glib::Value> {
            match spec.name() {
                $($name => Some(options.$($field).+.to_value()),)*
                _ => margin(&mut options.margins.clone(), spec).map(|side| side.to_value()),
            }
        }
    };
}

accessors! {
    "method" => filter.method,
    "antialias" => filter.antialias,
    "add-borders" => add_borders,
    "border-color" => border_colour,
    "dither" => dither,
    "gamma-mode" => colour.gamma,
    "primaries-mode" => colour.primaries,
    "tone-mapping" => colour.tone_mapping,
}
