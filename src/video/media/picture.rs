// SPDX-License-Identifier: MPL-2.0
//! All that a kernel has to know of a frame, but where its bytes are.

use std::fmt;

use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoChromaSite, VideoInfo, VideoInterlaceMode};

use super::colour::Colour;
use super::format::Format;
use crate::video::{Refusal, refuse};

/// Floating-point samples, each `value * gain + bias` for a value in [0, 1].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Floats {
    pub gain: [f64; 3],
    pub bias: [f64; 3],
    /// Samples of 16 bits are bfloat16, and not IEEE halves.
    pub bfloat: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Picture {
    pub format: Format,
    pub size: [u32; 2],
    pub pixel_aspect: [u32; 2],
    pub colour: Colour,
    pub cosited: [bool; 2],
    pub interlaced: bool,
    /// For an output only.
    pub floats: Option<Floats>,
}

/// The `chroma-site` of caps that have none.
pub fn default_site(height: u32) -> &'static str {
    if height > 576 { "mpeg2" } else { "jpeg" }
}

/// GStreamer 1.22's `VideoInfo` drops the siting of caps without colorimetry, and has no default for caps with it.
fn chroma_site(caps: &gst::CapsRef, info: &VideoInfo) -> VideoChromaSite {
    let stated = caps.structure(0).and_then(|fields| fields.get::<&str>("chroma-site").ok()?.parse().ok());
    stated.or(default_site(info.height()).parse().ok()).unwrap_or(VideoChromaSite::JPEG)
}

impl Picture {
    pub fn from_caps(caps: &gst::CapsRef, info: &VideoInfo) -> Result<Self, Refusal> {
        let Some(&format) = Format::named(info.format_info().name()) else {
            refuse!("{} is not a format that can be converted", info.format());
        };
        if matches!(info.interlace_mode(), VideoInterlaceMode::Alternate | VideoInterlaceMode::Fields) {
            refuse!("interlace-mode={} cannot be converted: interleave the fields first", info.interlace_mode());
        }
        let sites = [VideoChromaSite::H_COSITED, VideoChromaSite::V_COSITED];
        Ok(Picture {
            format,
            size: [info.width(), info.height()],
            pixel_aspect: [info.par().numer(), info.par().denom()].map(|part| part.max(1) as u32),
            colour: Colour::from_caps(caps, info),
            cosited: [0, 1].map(|axis| format.shift[axis] > 0 && chroma_site(caps, info).contains(sites[axis])),
            interlaced: info.is_interlaced(),
            floats: None,
        })
    }

    /// One frame of a stream of these. Its `size` may be larger if it has a crop, and a mixed stream flags its interlaced ones.
    pub fn in_buffer(&self, buffer: &gst::BufferRef, mode: VideoInterlaceMode, size: [u32; 2]) -> Picture {
        let flagged = mode != VideoInterlaceMode::Mixed || buffer.video_flags().contains(VideoBufferFlags::INTERLACED);
        Picture { size, interlaced: self.interlaced && flagged, ..*self }
    }
}

impl fmt::Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}x{}", self.format.name, self.size[0], self.size[1])
    }
}
