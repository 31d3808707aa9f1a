// SPDX-License-Identifier: MPL-2.0
//! A conversion's options as properties.

use gst::glib::{self, ParamSpec, ParamSpecBoolean, ParamSpecEnum, ParamSpecUInt};
use gst::prelude::*;

use crate::video::job::plan::Options;

macro_rules! property {
    ($builder:expr, $nick:literal, $blurb:literal) => {
        $builder.nick($nick).blurb($blurb).mutable_playing().build()
    };
}

pub fn scaling() -> Vec<ParamSpec> {
    let default = Options::default();
    vec![
        property!(ParamSpecEnum::builder_with_default("method", default.method), "Method", "The scaling filter"),
        property!(
            ParamSpecBoolean::builder("antialias").default_value(default.antialias),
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
            ParamSpecEnum::builder_with_default("gamma-mode", default.gamma),
            "Gamma mode",
            "When to convert between transfer functions. auto does so for HDR, linear and logarithmic ones"
        ),
        property!(
            ParamSpecEnum::builder_with_default("primaries-mode", default.primaries),
            "Primaries mode",
            "When to convert between primaries. auto does so for wide gamuts"
        ),
        property!(
            ParamSpecEnum::builder_with_default("tone-mapping", default.tone_mapping),
            "Tone mapping",
            "How to fit highlights that are brighter than the output can show"
        ),
    ]
}

macro_rules! accessors {
    ($($name:literal => $field:ident,)*) => {
        pub fn set(options: &mut Options, spec: &ParamSpec, value: &glib::Value) {
            match spec.name() {
                $($name => options.$field = value.get().unwrap_or(options.$field),)*
                _ => (),
            }
        }

        /// `None` for a property that is not one of these.
        pub fn get(options: &Options, spec: &ParamSpec) -> Option<glib::Value> {
            match spec.name() {
                $($name => Some(options.$field.to_value()),)*
                _ => None,
            }
        }
    };
}

accessors! {
    "method" => method,
    "antialias" => antialias,
    "add-borders" => add_borders,
    "border-color" => border_colour,
    "dither" => dither,
    "gamma-mode" => gamma,
    "primaries-mode" => primaries,
    "tone-mapping" => tone_mapping,
}
