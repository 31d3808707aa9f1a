// SPDX-License-Identifier: MPL-2.0

//! The values that the tests draw from.

use gst_video::{VideoFormat, VideoFormatInfo};

const FORMATS: &str = "\
    I420 YV12 NV12 NV21 A420 P010_10LE P012_LE P016_LE I420_10LE I420_12LE \
    Y42B NV16 NV61 YUY2 UYVY YVYU VYUY I422_10LE I422_12LE Y210 v210 Y41B \
    Y444 NV24 Y444_10LE Y444_12LE Y444_16LE AYUV VUYA Y410 AYUV64 \
    RGBA BGRA ARGB ABGR RGBx BGRx xRGB xBGR RGB BGR RGB16 RGB10A2_LE BGR10A2_LE RGBA64_LE ARGB64 \
    RGBP BGRP GBR GBRA GBR_10LE GBR_12LE GBR_16LE GRAY8 GRAY16_LE GRAY16_BE GRAY10_LE16 GRAY10_LE32";

pub const METHODS: [&str; 6] = ["bilinear", "nearest-neighbour", "area", "catrom", "mitchell", "lanczos"];
/// In the order of GstVideoOrientationMethod.
pub const DIRECTIONS: [&str; 8] = ["identity", "90r", "180", "90l", "horiz", "vert", "ul-lr", "ur-ll"];
pub const SITES: [&str; 4] = ["jpeg", "mpeg2", "cosited", "dv"];

/// The documented formats that the running GStreamer has.
pub fn formats() -> Vec<&'static str> {
    let known = |name: &&str| VideoFormat::from_string(name) != VideoFormat::Unknown;
    FORMATS.split_whitespace().filter(known).collect()
}

pub fn format_info(name: &str) -> VideoFormatInfo {
    VideoFormatInfo::from_format(VideoFormat::from_string(name))
}

pub fn is_quarter_turn(direction: &str) -> bool {
    matches!(direction, "90r" | "90l" | "ul-lr" | "ur-ll")
}

pub fn pick<T: Copy>(rng: &mut fastrand::Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

/// A length that is often tiny, or next to a multiple of a likely block size.
pub fn length(rng: &mut fastrand::Rng, largest: u32) -> u32 {
    match rng.u8(..8) {
        0 => rng.u32(1..=4),
        1..=3 => (pick(rng, &[8, 12, 16, 32, 48, 64, 128]) + rng.u32(..3) - 1).min(largest),
        _ => rng.u32(1..=largest),
    }
}

/// Caps fields for a random range, matrix and siting, with BT.709's transfer and primaries.
pub fn colour_fields(rng: &mut fastrand::Rng, format: &str) -> String {
    let info = format_info(format);
    let matrix = if info.is_rgb() { 1 } else { rng.u8(2..=6) };
    let colorimetry = format!("colorimetry=(string){}:{matrix}:5:1", rng.u8(1..=2));
    match (rng.u8(..5), info.is_yuv()) {
        (0, _) => String::new(),
        (_, true) => format!("{colorimetry},chroma-site={}", pick(rng, &SITES)),
        (_, false) => colorimetry,
    }
}

/// Each format once as a source and once as a target, or every pair under `TEST_ALL_PAIRS=1`.
pub fn pairs(rng: &mut fastrand::Rng) -> Vec<(&'static str, &'static str)> {
    let sources = formats();
    if std::env::var("TEST_ALL_PAIRS").is_ok_and(|value| value == "1") {
        let from = |&source| sources.iter().map(move |&target| (source, target));
        return sources.iter().flat_map(from).collect();
    }
    let mut targets = sources.clone();
    rng.shuffle(&mut targets);
    sources.into_iter().zip(targets).collect()
}
