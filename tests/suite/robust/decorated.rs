// SPDX-License-Identifier: MPL-2.0

//! Work of every kind for an overlay element, all under one opaque rectangle whose colour tells the frame's number.

use gst::prelude::*;
use gst_video::VideoInfo;

use super::Run;
use crate::support::overlays::{add_region, attach, bgra, rectangle};
use crate::transfer::raw::Picture;

pub const OVERLAY: &str = "rscudaoverlay name=overlay conceal=pixelate font-size=1";
const COVER: [u32; 2] = [8, 2];

fn colour(number: u64) -> [u8; 4] {
    [(number / 2) as u8, 0, 255, 255]
}

/// Attaches a region and the rectangle to each frame of the run's [`OVERLAY`], if it has one.
pub fn decorate(run: &Run) {
    if run.pipeline.by_name("overlay").is_some() {
        run.watch("overlay", "sink", |buffer, _| {
            let pixels = bgra(COVER, |_, _| colour(buffer.offset()));
            add_region(buffer, [0, 0, 2, 2], "", None, Some(buffer.offset() % 100));
            attach(buffer, [&rectangle(&pixels, [0, 0, COVER[0] as i32, COVER[1] as i32], true)]);
        });
    }
}

/// What becomes of an RGBA frame.
pub fn picture(mut picture: Picture, number: u64, info: &VideoInfo) -> Picture {
    for row in picture.0.chunks_mut(info.width() as usize * 4).take(COVER[1] as usize) {
        row.chunks_mut(4).take(COVER[0] as usize).for_each(|pixel| pixel.copy_from_slice(&colour(number)));
    }
    picture
}
