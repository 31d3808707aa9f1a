// SPDX-License-Identifier: MPL-2.0
//! A conversion's options as properties.

use super::property::{Table, table};
use crate::video::job::Options;
use crate::video::job::filter::Filter;
use crate::video::job::geometry::Margins;

pub fn filter() -> Table<Filter> {
    table!(Filter {
        "method" => method, "Method", "The scaling filter";
        "antialias" => antialias, "Antialias",
            "Widen the filter when shrinking, as Pillow does. Without it the result is OpenCV's";
    })
}

pub fn scaling() -> Table<Options> {
    filter().inside(|options: &mut Options| &mut options.filter).and(table!(Options {
        "add-borders" => add_borders, "Add borders", "Keep the display aspect ratio by adding borders";
        "border-color" => border_colour, "Border colour", "The colour of the borders, as big-endian ARGB";
    }))
}

pub fn colour() -> Table<Options> {
    table!(Options {
        "dither" => dither, "Dither", "How to round to the output's codes";
        "gamma-mode" => colour.gamma, "Gamma mode",
            "When to convert between transfer functions. auto does so for HDR, linear and logarithmic ones";
        "primaries-mode" => colour.primaries, "Primaries mode",
            "When to convert between primaries. auto does so for wide gamuts";
        "tone-mapping" => colour.tone_mapping, "Tone mapping",
            "How to fit highlights that are brighter than the output can show";
    })
}

pub fn cropping() -> Table<Margins> {
    macro_rules! blurb {
        ($side:literal) => {
            concat!("Pixels of the input to cut from its ", $side, ", inside any crop meta and before any rotation")
        };
    }
    table!(Margins {
        "crop-left" => left, "Crop left", blurb!("left"), range(0, i32::MAX), controllable();
        "crop-right" => right, "Crop right", blurb!("right"), range(0, i32::MAX), controllable();
        "crop-top" => top, "Crop top", blurb!("top"), range(0, i32::MAX), controllable();
        "crop-bottom" => bottom, "Crop bottom", blurb!("bottom"), range(0, i32::MAX), controllable();
    })
}
