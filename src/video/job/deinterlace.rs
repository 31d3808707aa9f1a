// SPDX-License-Identifier: MPL-2.0
//! A progressive frame of one field.

use gst::glib;

use super::{Layer, Sampler, Source};
use crate::video::media::{Picture, Rect};

/// With fewer rows a field could lack chroma.
pub const FEWEST_ROWS: u32 = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDeinterlaceMethod")]
pub enum Method {
    #[default]
    #[enum_value(name = "Motion-adaptive, with Weston's three-field filter", nick = "bwdif")]
    Bwdif,
    #[enum_value(name = "Motion-adaptive, along edges", nick = "yadif")]
    Yadif,
    #[enum_value(name = "The mean of the rows above and below", nick = "linear")]
    Linear,
}

impl Method {
    /// The fields that it reads before the current one, and after it.
    pub fn reach(self) -> usize {
        if self == Method::Linear { 0 } else { 2 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deinterlace {
    pub method: Method,
    /// The frames that hold five fields in a row. Their parities alternate, and the middle one is shown.
    pub frames: [usize; 5],
    /// Of that one: 0 for the top field.
    pub parity: u32,
    /// Each frame has only its field's rows.
    pub separate: bool,
    /// The rows that have been cut from the top of each frame.
    pub top: u32,
    /// The other fields only stand in, so nothing counts as still.
    pub alone: bool,
}

impl Deinterlace {
    /// The frames to read, of those that there are. At a stream's ends, a field stands in for its mirror image in time.
    pub fn among(known: [Option<usize>; 5]) -> Option<([usize; 5], bool)> {
        let (current, mirrored) = (known[2]?, [0, 1, 2, 3, 4].map(|n| known[n].or(known[4 - n])));
        Some((mirrored.map(|frame| frame.unwrap_or(current)), mirrored.contains(&None)))
    }

    /// `frame` is what the fields make, in their own format.
    pub fn layer(self, frame: &Picture) -> Layer {
        Layer::new(Sampler::Fields(Source::whole(self.frames[2], frame), self), Rect::whole(frame.size).into())
    }
}
