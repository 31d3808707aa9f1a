// SPDX-License-Identifier: MPL-2.0

//! Overlays and regions to attach to buffers. An area is x, y, width and height.

use gst_video::{
    VideoOverlayComposition, VideoOverlayCompositionMeta, VideoOverlayFormatFlags, VideoOverlayRectangle,
    VideoRegionOfInterestMeta,
};

use super::{Frame, caps};

/// Device caps whose buffers carry overlays.
pub fn carrying(caps: &gst::Caps) -> gst::Caps {
    let mut caps = caps.clone();
    let features = gst::CapsFeatures::new(["memory:CUDAMemory", "meta:GstVideoOverlayComposition"]);
    caps.make_mut().set_features_simple(Some(features));
    caps
}

/// From R, G, B and alpha for each place.
pub fn bgra([width, height]: [u32; 2], mut colour: impl FnMut(usize, usize) -> [u8; 4]) -> Frame {
    let mut frame = Frame::zeroed(&caps::info(&caps::host("BGRA", width, height)));
    for (n, pixel) in frame.bytes.chunks_mut(4).enumerate() {
        let [r, g, b, a] = colour(n % width as usize, n / width as usize);
        pixel.copy_from_slice(&[b, g, r, a]);
    }
    frame
}

pub fn rectangle(pixels: &Frame, [x, y, width, height]: [i32; 4], premultiplied: bool) -> VideoOverlayRectangle {
    let mut buffer = gst::Buffer::from_mut_slice(pixels.bytes.clone());
    pixels.add_video_meta(buffer.make_mut());
    let flags =
        if premultiplied { VideoOverlayFormatFlags::PREMULTIPLIED_ALPHA } else { VideoOverlayFormatFlags::empty() };
    VideoOverlayRectangle::new_raw(&buffer, x, y, width as u32, height as u32, flags)
}

pub fn attach<'a>(buffer: &mut gst::Buffer, rectangles: impl IntoIterator<Item = &'a VideoOverlayRectangle>) {
    VideoOverlayCompositionMeta::add(buffer.make_mut(), &VideoOverlayComposition::new(rectangles).unwrap());
}

pub fn add_region(buffer: &mut gst::Buffer, area: [i32; 4], label: &str, confidence: Option<f64>, track: Option<u64>) {
    let [x, y, width, height] = area.map(|number| number as u32);
    let mut detection = gst::Structure::new_empty("detection");
    detection.set_if_some("confidence", confidence);
    detection.set_if_some("track", track);
    VideoRegionOfInterestMeta::add(buffer.make_mut(), label, (x, y, width, height)).add_param(detection);
}
