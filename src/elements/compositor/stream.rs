// SPDX-License-Identifier: MPL-2.0
//! What a pad's caps say, and how its frames are read.

use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoFieldOrder};

use crate::video::Refusal;
use crate::video::job::geometry::Area;
use crate::video::job::{Fields, Source};
use crate::video::media::Picture;
use crate::video::media::layout::Shape;

/// An input's stream, or the output's.
pub struct Stream {
    pub caps: gst::Caps,
    pub shape: Shape,
    pub picture: Picture,
}

impl Stream {
    pub fn new(caps: &gst::Caps) -> Result<Self, Refusal> {
        let shape = Shape::from_caps(caps)?;
        Ok(Stream { picture: Picture::from_caps(caps, &shape.info)?, shape, caps: caps.clone() })
    }

    /// The parity of the field that is shown first.
    fn first_field(&self, buffer: Option<&gst::BufferRef>) -> u32 {
        match self.shape.info.field_order() {
            VideoFieldOrder::TopFieldFirst => 0,
            VideoFieldOrder::BottomFieldFirst => 1,
            _ => buffer.map_or(0, |buffer| (!buffer.video_flags().contains(VideoBufferFlags::TFF)).into()),
        }
    }

    /// An interlaced frame shows its first field. It keeps both where its rows, of chroma too, are copied one for one
    /// into the same fields of an interlaced output.
    pub fn fields(&self, buffer: &gst::BufferRef, source: &Source, area: Area, output: &Stream) -> Fields {
        let (Source { picture, crop, .. }, target) = (source, &output.picture);
        if !picture.interlaced {
            return Fields::Progressive;
        }
        let (first, moved) = (self.first_field(Some(buffer)), i64::from(area.start[1]) - i64::from(crop.start[1]));
        let rows = |picture: &Picture| (picture.interlaced, picture.format.shift[1], picture.cosited[1]);
        let copied = area.size[1] == crop.size[1] && moved % (2 << target.format.shift[1]) == 0;
        if copied && rows(picture) == rows(target) && first == output.first_field(None) {
            Fields::Progressive
        } else {
            Fields::One(first)
        }
    }
}
