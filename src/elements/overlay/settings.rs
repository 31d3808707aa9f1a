// SPDX-License-Identifier: MPL-2.0
//! The element's properties.

use std::sync::Arc;

use gst::glib::{self, ParamSpec, ParamSpecBoolean, ParamSpecEnum, ParamSpecString, ParamSpecUInt};
use gst::prelude::*;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaConceal")]
pub enum Conceal {
    #[default]
    #[enum_value(name = "Leave regions as they are", nick = "none")]
    None,
    #[enum_value(name = "Replace them with a coarse mosaic", nick = "pixelate")]
    Pixelate,
    #[enum_value(name = "Fill them with black", nick = "fill")]
    Fill,
}

#[derive(Clone)]
pub struct Settings {
    pub draw_regions: bool,
    pub draw_labels: bool,
    line_width: u32,
    font_size: u32,
    pub conceal: Conceal,
    conceal_labels: Arc<str>,
    /// Those labels one by one, in lower case.
    concealed: Arc<[String]>,
}

impl Default for Settings {
    fn default() -> Self {
        let (line_width, font_size, conceal, conceal_labels, concealed) = Default::default();
        Settings { draw_regions: true, draw_labels: true, line_width, font_size, conceal, conceal_labels, concealed }
    }
}

/// A list may also be written as one of GStreamer's arrays. Mistaking that for a label would conceal nothing.
fn split(labels: &str) -> Arc<[String]> {
    let bare = |label: &str| label.replace("(string)", "").trim_matches(|c| " \t<>{}\"'".contains(c)).to_lowercase();
    labels.split(',').map(bare).filter(|label| !label.is_empty()).collect()
}

impl Settings {
    /// For frames of this height.
    pub fn line_width(&self, height: u32) -> u32 {
        if self.line_width > 0 { self.line_width } else { (height / 360).max(1) }
    }

    pub fn font_size(&self, height: u32) -> u32 {
        if self.font_size > 0 { self.font_size } else { (height / 54).clamp(12, 256) }
    }

    pub fn conceals(&self, label: &str) -> bool {
        let is_label = |listed: &String| listed.chars().eq(label.trim().to_lowercase().chars());
        self.conceal != Conceal::None && (self.concealed.is_empty() || self.concealed.iter().any(is_label))
    }

    pub fn properties() -> Vec<ParamSpec> {
        let switch = |name, nick, blurb| {
            ParamSpecBoolean::builder(name).nick(nick).blurb(blurb).default_value(true).mutable_playing().build()
        };
        let pixels = |name, nick, blurb| {
            ParamSpecUInt::builder(name).nick(nick).blurb(blurb).maximum(256).mutable_playing().controllable().build()
        };
        vec![
            switch("draw-regions", "Draw regions", "Draw a box round each region of interest and each detection"),
            switch("draw-labels", "Draw labels", "Write each box's label, confidence and track on it"),
            pixels("line-width", "Line width", "Of the boxes, in pixels. 0 suits it to the frame's height"),
            pixels("font-size", "Font size", "Of the labels, in pixels. 0 suits it to the frame's height"),
            ParamSpecEnum::builder::<Conceal>("conceal")
                .nick("Conceal")
                .blurb("How to hide what is in the regions")
                .mutable_playing()
                .build(),
            ParamSpecString::builder("conceal-labels")
                .nick("Labels to conceal")
                .blurb("The labels of the regions to hide, with commas between them. Empty means all regions")
                .default_value("")
                .mutable_playing()
                .build(),
        ]
    }

    pub fn set(&mut self, spec: &ParamSpec, value: &glib::Value) {
        match spec.name() {
            "draw-regions" => self.draw_regions = value.get().unwrap_or(true),
            "draw-labels" => self.draw_labels = value.get().unwrap_or(true),
            "line-width" => self.line_width = value.get().unwrap_or(0),
            "font-size" => self.font_size = value.get().unwrap_or(0),
            "conceal" => self.conceal = value.get().unwrap_or(self.conceal),
            _ => {
                self.conceal_labels = value.get::<&str>().unwrap_or_default().into();
                self.concealed = split(&self.conceal_labels);
            }
        }
    }

    pub fn get(&self, spec: &ParamSpec) -> glib::Value {
        match spec.name() {
            "draw-regions" => self.draw_regions.into(),
            "draw-labels" => self.draw_labels.into(),
            "line-width" => self.line_width.into(),
            "font-size" => self.font_size.into(),
            "conceal" => self.conceal.into(),
            _ => self.conceal_labels.to_value(),
        }
    }
}
