// SPDX-License-Identifier: MPL-2.0

//! Short ways to write raw video caps.

use gst_video::VideoInfo;

const CUDA_MEMORY: &str = "memory:CUDAMemory";

/// Fixed system-memory caps, at 30 frames a second.
pub fn host(format: &str, width: u32, height: u32) -> gst::Caps {
    open(&format!("format={format},width={width},height={height},framerate=30/1,pixel-aspect-ratio=1/1"))
}

/// Fixed device-memory caps, at 30 frames a second.
pub fn device(format: &str, width: u32, height: u32) -> gst::Caps {
    on_device(&host(format, width, height))
}

/// System-memory caps with only these fields, as in `format=NV12,width=64`.
pub fn open(fields: &str) -> gst::Caps {
    with(&gst::Caps::new_empty_simple("video/x-raw"), fields)
}

/// `caps` with these fields added or replaced.
pub fn with(caps: &gst::Caps, fields: &str) -> gst::Caps {
    let mut caps = caps.clone();
    if !fields.is_empty() {
        let extra: gst::Structure = format!("fields,{fields}").parse().unwrap();
        for (name, value) in extra.iter() {
            caps.make_mut().set_value(name, value.clone());
        }
    }
    caps
}

pub fn on_device(caps: &gst::Caps) -> gst::Caps {
    let mut caps = caps.clone();
    caps.make_mut().set_features_simple(Some(gst::CapsFeatures::new([CUDA_MEMORY])));
    caps
}

/// Spells out the default colorimetry and siting first: GStreamer 1.22 misreads one without the other.
pub fn info(caps: &gst::Caps) -> VideoInfo {
    let info = VideoInfo::from_caps(caps).unwrap();
    if !info.is_yuv() {
        return info;
    }
    let mut caps = caps.clone();
    let fields = caps.make_mut().structure_mut(0).unwrap();
    fields.set("colorimetry", info.colorimetry().to_string());
    if !fields.has_field("chroma-site") {
        fields.set("chroma-site", if info.height() > 576 { "mpeg2" } else { "jpeg" });
    }
    VideoInfo::from_caps(&caps).unwrap()
}
