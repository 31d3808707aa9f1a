// SPDX-License-Identifier: MPL-2.0

//! RGBA frames in which every pixel tells the frame's number, so that a stale or torn one shows.

use std::sync::atomic::{AtomicU64, Ordering};

use gst_video::{VideoFormat, VideoInfo};

use super::Run;
use crate::support::caps;
use crate::transfer::raw::Picture;

pub fn picture(number: u64, info: &VideoInfo) -> Picture {
    let pixel = |index: u32| {
        let [r, g, b, a] = (number as u32 ^ index << 20).wrapping_add(index).wrapping_mul(0x9e37_79b1).to_le_bytes();
        match info.format() {
            VideoFormat::Rgba => [r, g, b, a],
            VideoFormat::Bgra => [b, g, r, a],
            VideoFormat::Argb => [a, r, g, b],
            other => panic!("numbered frames are not {other}"),
        }
    };
    Picture((0..info.width() * info.height()).flat_map(pixel).collect())
}

/// Overwrites the frames of the element called `source`. The number goes in each buffer's offset too.
pub fn stamp(run: &Run, first: u64) {
    let next = AtomicU64::new(first);
    run.watch("source", "src", move |buffer, caps| {
        let (number, info, buffer) = (next.fetch_add(1, Ordering::Relaxed), caps::info(caps), buffer.make_mut());
        picture(number, &info).write(buffer, &info);
        buffer.set_offset(number);
    });
}

pub fn is_intact(buffer: &gst::Buffer, info: &VideoInfo) -> bool {
    Picture::try_read(buffer, info) == Some(picture(buffer.offset(), info))
}
