// SPDX-License-Identifier: MPL-2.0
//! The properties, and what they make of a stream's caps and of a buffer's flags.

use arrayvec::ArrayVec;
use gst::glib;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags as Flags, VideoFieldOrder, VideoInfo, VideoInterlaceMode};

use crate::elements::base::property::{Table, table};
use crate::video::job::deinterlace::Method;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDeinterlaceFields")]
pub enum FieldSelection {
    #[default]
    #[enum_value(name = "A frame for each field, at twice the rate", nick = "all")]
    All,
    #[enum_value(name = "A frame for each top field", nick = "top")]
    Top,
    #[enum_value(name = "A frame for each bottom field", nick = "bottom")]
    Bottom,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDeinterlaceFieldOrder")]
pub enum FieldOrder {
    #[default]
    #[enum_value(name = "As the buffers and the caps say", nick = "auto")]
    Auto,
    #[enum_value(name = "Top field first", nick = "tff")]
    Tff,
    #[enum_value(name = "Bottom field first", nick = "bff")]
    Bff,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDeinterlaceMode")]
pub enum DeinterlaceMode {
    #[default]
    #[enum_value(name = "Deinterlace what is labelled as interlaced", nick = "auto")]
    Auto,
    #[enum_value(name = "Take every frame as interlaced", nick = "interlaced")]
    Interlaced,
    #[enum_value(name = "Take every frame as progressive", nick = "disabled")]
    Disabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Settings {
    pub method: Method,
    pub fields: FieldSelection,
    pub order: FieldOrder,
    pub mode: DeinterlaceMode,
}

/// A frame rate, or a list or a range of them, times `factor`. The largest stands for any.
fn scaled(rate: &glib::SendValue, factor: [i64; 2]) -> glib::SendValue {
    let times = |rate: gst::Fraction| {
        let [numer, denom] = [i64::from(rate.numer()) * factor[0], i64::from(rate.denom()) * factor[1]];
        let common = if numer % 2 == 0 && denom % 2 == 0 { 2 } else { 1 };
        match [numer, denom].map(|part| i32::try_from(part / common)) {
            [Ok(numer), Ok(denom)] if rate.numer() != i32::MAX => gst::Fraction::new(numer, denom),
            _ => rate,
        }
    };
    if let Ok(range) = rate.get::<gst::FractionRange>() {
        let [low, high] = [range.min(), range.max()].map(times);
        return if low < high { gst::FractionRange::new(low, high).to_send_value() } else { rate.clone() };
    }
    match rate.get::<gst::ListRef>() {
        Ok(list) => gst::List::from_values(list.iter().map(|rate| scaled(rate, factor))).to_send_value(),
        Err(_) => rate.get().map_or(rate.clone(), |rate| times(rate).to_send_value()),
    }
}

impl Settings {
    pub fn table() -> Table<Self> {
        table!(Settings {
            "method" => method, "Method", "How the missing rows are made";
            "fields" => fields, "Fields", "The fields that become frames";
            "field-order" => order, "Field order", "Which of a frame's fields is the earlier";
            "mode" => mode, "Mode", "Which frames are interlaced";
        })
    }

    pub fn deinterlaces(&self, input: VideoInterlaceMode) -> bool {
        self.mode == DeinterlaceMode::Interlaced
            || (self.mode == DeinterlaceMode::Auto && input != VideoInterlaceMode::Progressive)
    }

    /// The interlace modes that the input and the output can have together, the best first.
    fn routes(&self) -> impl Iterator<Item = [VideoInterlaceMode; 2]> {
        use VideoInterlaceMode::*;
        let disabled = self.mode == DeinterlaceMode::Disabled;
        let inputs = [Progressive, Interleaved, Mixed, Alternate].into_iter();
        let progressive = inputs.clone().filter(move |&mode| !disabled || mode != Alternate);
        progressive.map(|mode| [mode, Progressive]).chain(inputs.filter(move |_| disabled).map(|mode| [mode; 2]))
    }

    /// What the other pad can have when the pad of `direction` has `caps`.
    pub fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        let (mut result, own) = (gst::Caps::new_empty(), usize::from(direction == gst::PadDirection::Src));
        let unstated = if caps.is_fixed() && own == 0 { Some(VideoInterlaceMode::Progressive) } else { None };
        for (structure, features) in caps.iter_with_features() {
            for route in self.routes() {
                let mode =
                    gst::Structure::builder(structure.name()).field("interlace-mode", route[own].to_str()).build();
                if !structure.can_intersect(&mode)
                    || (!structure.has_field("interlace-mode") && unstated.is_some_and(|mode| mode != route[own]))
                {
                    continue;
                }
                let (mut structure, mut features) = (structure.to_owned(), features.to_owned());
                if structure.has_field("interlace-mode") || unstated.is_none() || self.deinterlaces(route[0]) {
                    structure.set("interlace-mode", route[1 - own].to_str());
                }
                if route[0] != route[1] {
                    structure.remove_field("field-order");
                }
                if let Ok(rate) = structure.value("framerate").cloned()
                    && self.deinterlaces(route[0])
                    && self.fields == FieldSelection::All
                {
                    structure.set_value("framerate", scaled(&rate, [[2, 1], [1, 2]][own]));
                }
                if !features.is_any() {
                    features.remove(gst_video::CAPS_FEATURE_FORMAT_INTERLACED);
                    if route[1 - own] == VideoInterlaceMode::Alternate {
                        features.add(gst_video::CAPS_FEATURE_FORMAT_INTERLACED);
                    }
                }
                result.merge_structure_full(structure, Some(features));
            }
        }
        result
    }

    pub fn is_interlaced(&self, info: &VideoInfo, buffer: &gst::BufferRef) -> bool {
        self.mode == DeinterlaceMode::Interlaced
            || info.interlace_mode() != VideoInterlaceMode::Mixed
            || buffer.video_flags().intersects(Flags::INTERLACED | Flags::ONEFIELD)
    }

    /// The parities of the fields that a buffer shows, in their order. `last` is that of the field before them.
    pub fn parities(&self, info: &VideoInfo, buffer: &gst::BufferRef, last: Option<u32>) -> ArrayVec<u32, 3> {
        let (flags, mode) = (buffer.video_flags(), info.interlace_mode());
        let flagged = u32::from(!flags.contains(Flags::TFF));
        let first = match (self.order, info.field_order()) {
            _ if flags.contains(Flags::ONEFIELD) => return [flagged].into_iter().collect(),
            (FieldOrder::Tff, _) => 0,
            (FieldOrder::Bff, _) => 1,
            _ if mode == VideoInterlaceMode::Mixed && flags.contains(Flags::INTERLACED) => flagged,
            (_, VideoFieldOrder::TopFieldFirst) => 0,
            (_, VideoFieldOrder::BottomFieldFirst) => flagged,
            _ if mode == VideoInterlaceMode::Interleaved || flags.contains(Flags::INTERLACED) => flagged,
            // Nothing says that it is interlaced at all, and most video has its top field first.
            _ => 0,
        };
        match mode {
            VideoInterlaceMode::Alternate => [last.map_or(first, |last| last ^ 1)].into_iter().collect(),
            _ => [first, first ^ 1, first].into_iter().take(2 + usize::from(flags.contains(Flags::RFF))).collect(),
        }
    }
}
