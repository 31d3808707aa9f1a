// SPDX-License-Identifier: MPL-2.0
//! Caps whose colorimetry is only partly stated.

use gst_video::{VideoColorMatrix as Matrix, VideoColorRange as Range, VideoColorimetry, VideoInfo};
use gst_video::{VideoColorPrimaries as Primaries, VideoTransferFunction as Transfer};

/// As `VideoInfo::from_caps`, which would leave a range unknown, and forget every field for an unknown
/// matrix. Here those two take their defaults, and the stated fields stay.
pub fn video_info(caps: &gst::CapsRef) -> Option<VideoInfo> {
    let info = VideoInfo::from_caps(caps).ok()?;
    let stated = caps.structure(0)?.get::<&str>("colorimetry").ok().and_then(|name| name.parse().ok());
    let forgotten = |stated: &VideoColorimetry| info.is_yuv() && stated.matrix() == Matrix::Unknown;
    let Some(stated) = stated.filter(|stated| forgotten(stated) || info.colorimetry().range() == Range::Unknown) else {
        return Some(info);
    };
    let range = match stated.range() {
        Range::Unknown if info.is_yuv() => Range::Range16_235,
        Range::Unknown => Range::Range0_255,
        range => range,
    };
    let silent = (stated.transfer(), stated.primaries()) == (Transfer::Unknown, Primaries::Unknown);
    let light = if silent { info.colorimetry() } else { stated };
    let whole = VideoColorimetry::new(range, info.colorimetry().matrix(), light.transfer(), light.primaries());
    let mut caps = caps.copy();
    caps.make_mut().set("colorimetry", whole.to_string());
    VideoInfo::from_caps(&caps).ok()
}
