// SPDX-License-Identifier: MPL-2.0
//! The properties of the element and of its pads. Enums have the numbers of `compositor`'s, which launch lines use too.

use gst::glib::{self, ParamSpec, ParamSpecBoolean, ParamSpecDouble, ParamSpecEnum, ParamSpecInt, ParamSpecUInt};
use gst::prelude::*;

use crate::elements::base::options;
use crate::video::job::filter::Filter;
use crate::video::job::geometry::Margins;

/// Even if each has another format than the one under it, a job can hold them.
pub const MAX_PADS: u32 = 2048;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaCompositorBackground")]
pub enum Background {
    #[enum_value(name = "Grey squares", nick = "checker")]
    Checker,
    #[default]
    #[enum_value(name = "Black", nick = "black")]
    Black,
    #[enum_value(name = "White", nick = "white")]
    White,
    #[enum_value(name = "Transparent, or black in a format with no alpha", nick = "transparent")]
    Transparent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaCompositorLayout")]
pub enum Layout {
    #[default]
    #[enum_value(name = "By each pad's position and size", nick = "manual")]
    Manual,
    #[enum_value(name = "In equal cells, row by row", nick = "grid")]
    Grid,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaCompositorOperator")]
pub enum Operator {
    #[enum_value(name = "Replace what is under it, alpha included", nick = "source")]
    Source,
    #[default]
    #[enum_value(name = "Blend over what is under it", nick = "over")]
    Over,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaCompositorSizingPolicy")]
pub enum SizingPolicy {
    #[default]
    #[enum_value(name = "Stretch to the rectangle", nick = "none")]
    None,
    #[enum_value(name = "Fit inside the rectangle, centred", nick = "keep-aspect-ratio")]
    KeepAspectRatio,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Settings {
    pub background: Background,
    pub filter: Filter,
    pub layout: Layout,
    pub columns: u32,
    pub ignore_inactive_pads: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct PadSettings {
    pub position: [i32; 2],
    /// A side of 0 or less is the input's.
    pub size: [i32; 2],
    pub alpha: f64,
    pub operator: Operator,
    pub sizing: SizingPolicy,
    pub margins: Margins,
}

impl Default for PadSettings {
    fn default() -> Self {
        let (position, size, operator, sizing, margins) = Default::default();
        PadSettings { position, size, alpha: 1.0, operator, sizing, margins }
    }
}

macro_rules! property {
    ($builder:expr, $nick:expr, $blurb:expr) => {
        $builder.nick($nick).blurb($blurb).mutable_playing().controllable().build()
    };
}

/// `set` and `get`, which give `None` for a property that is not listed.
macro_rules! accessors {
    ($($name:literal => $($field:ident).+ $([$index:literal])?,)*) => {
        pub fn set(&mut self, spec: &ParamSpec, value: &glib::Value) -> Option<()> {
            match spec.name() {
                $($name => self.$($field).+$([$index])? = value.get().ok()?,)*
                _ => return None,
            }
            Some(())
        }

        pub fn get(&self, spec: &ParamSpec) -> Option<glib::Value> {
            match spec.name() {
                $($name => Some(self.$($field).+$([$index])?.to_value()),)*
                _ => None,
            }
        }
    };
}

impl Settings {
    pub fn properties() -> impl Iterator<Item = ParamSpec> {
        let own = [
            property!(
                ParamSpecEnum::builder::<Background>("background"),
                "Background",
                "What shows where no input does"
            ),
            property!(ParamSpecEnum::builder::<Layout>("layout"), "Layout", "How the inputs are placed"),
            property!(
                ParamSpecUInt::builder("columns").maximum(MAX_PADS),
                "Columns",
                "Of the grid. 0 takes as many as make the pictures largest"
            ),
            ParamSpecBoolean::builder("ignore-inactive-pads")
                .nick("Ignore inactive pads")
                .blurb("In a live pipeline, do not wait for a pad that has never had a frame")
                .mutable_playing()
                .build(),
        ];
        own.into_iter().chain(options::scaling().into_iter().filter(|spec| Settings::default().get(spec).is_some()))
    }

    accessors! {
        "background" => background,
        "layout" => layout,
        "columns" => columns,
        "ignore-inactive-pads" => ignore_inactive_pads,
        "method" => filter.method,
        "antialias" => filter.antialias,
    }
}

impl PadSettings {
    pub fn properties() -> impl Iterator<Item = ParamSpec> {
        let int = |name, nick, blurb| property!(ParamSpecInt::builder(name), nick, blurb);
        let own = [
            int("xpos", "X position", "The left edge of the picture's rectangle, which may be off the canvas"),
            int("ypos", "Y position", "The top edge of the picture's rectangle, which may be off the canvas"),
            int("width", "Width", "Of the picture's rectangle. 0 or -1 is the input's, once cropped"),
            int("height", "Height", "Of the picture's rectangle. 0 or -1 is the input's, once cropped"),
            property!(
                ParamSpecDouble::builder("alpha").minimum(0.0).maximum(1.0).default_value(1.0),
                "Alpha",
                "Multiplies the picture's own"
            ),
            property!(
                ParamSpecEnum::builder::<Operator>("operator"),
                "Operator",
                "How the picture goes over those under it"
            ),
            property!(
                ParamSpecEnum::builder::<SizingPolicy>("sizing-policy"),
                "Sizing policy",
                "How the picture fills its rectangle"
            ),
        ];
        own.into_iter().chain(options::cropping())
    }

    accessors! {
        "xpos" => position[0],
        "ypos" => position[1],
        "width" => size[0],
        "height" => size[1],
        "alpha" => alpha,
        "operator" => operator,
        "sizing-policy" => sizing,
        "crop-left" => margins.left,
        "crop-right" => margins.right,
        "crop-top" => margins.top,
        "crop-bottom" => margins.bottom,
    }
}
