// SPDX-License-Identifier: MPL-2.0
//! The element's properties.

use std::sync::Arc;

use gst::glib;

use super::label_list::LabelList;
use crate::elements::base::property::{Table, table};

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
    conceal_labels: String,
    concealed: Arc<LabelList>,
}

impl Default for Settings {
    fn default() -> Self {
        let (line_width, font_size, conceal, conceal_labels, concealed) = Default::default();
        Settings { draw_regions: true, draw_labels: true, line_width, font_size, conceal, conceal_labels, concealed }
    }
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
        self.conceal != Conceal::None && self.concealed.has(label)
    }

    pub fn table() -> Table<Settings> {
        let plain = table!(Settings {
            "draw-regions" => draw_regions, "Draw regions", "Draw a box round each region of interest and each detection";
            "draw-labels" => draw_labels, "Draw labels", "Write each box's label, confidence and track on it";
            "line-width" => line_width, "Line width", "Of the boxes, in pixels. 0 suits it to the frame's height",
                range(0, 256), controllable();
            "font-size" => font_size, "Font size", "Of the labels, in pixels. 0 suits it to the frame's height",
                range(0, 256), controllable();
            "conceal" => conceal, "Conceal", "How to hide what is in the regions";
        });
        let labels = table!(Settings {
            "conceal-labels" => conceal_labels, "Labels to conceal",
                "The labels of the regions to hide, with commas between them. Empty means all regions";
        });
        plain.and(labels.then(|settings| settings.concealed = LabelList::new(&settings.conceal_labels).into()))
    }
}
