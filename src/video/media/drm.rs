// SPDX-License-Identifier: MPL-2.0
//! The names that `DMA_DRM` caps have for linear frames. GStreamer 1.22 has no table of them.

/// The `format` of caps whose real one is in [`FIELD`].
pub const FORMAT: &str = "DMA_DRM";
/// A DRM fourcc, followed by a modifier unless the frame is linear.
pub const FIELD: &str = "drm-format";

/// DRM's fourcc, and GStreamer's name for the same bytes.
#[rustfmt::skip]
pub const LINEAR: [(&str, &str); 40] = [
    ("NV12", "NV12"), ("NV21", "NV21"), ("NV16", "NV16"), ("NV61", "NV61"), ("NV24", "NV24"),
    ("YU12", "I420"), ("YV12", "YV12"), ("YU16", "Y42B"), ("YU24", "Y444"), ("YU11", "Y41B"),
    ("YUYV", "YUY2"), ("YVYU", "YVYU"), ("UYVY", "UYVY"), ("VYUY", "VYUY"), ("AYUV", "VUYA"),
    ("P010", "P010_10LE"), ("P012", "P012_LE"), ("P016", "P016_LE"), ("Y210", "Y210"), ("Y410", "Y410"),
    ("S010", "I420_10LE"), ("S012", "I420_12LE"), ("S210", "I422_10LE"), ("S212", "I422_12LE"),
    ("AR24", "BGRA"), ("AB24", "RGBA"), ("BA24", "ARGB"), ("RA24", "ABGR"),
    ("XR24", "BGRx"), ("XB24", "RGBx"), ("BX24", "xRGB"), ("RX24", "xBGR"),
    ("RG24", "BGR"), ("BG24", "RGB"), ("RG16", "RGB16"), ("AR30", "BGR10A2_LE"), ("AB30", "RGB10A2_LE"),
    ("R8  ", "GRAY8"), ("R16 ", "GRAY16_LE"), ("R16 _BE", "GRAY16_BE"),
];

/// The same caps with GStreamer's name for the format. `None` unless they are `DMA_DRM` and linear.
pub fn plain(caps: &gst::CapsRef) -> Option<gst::Caps> {
    let mut fields = caps.structure(0).filter(|fields| fields.get("format") == Ok(FORMAT))?.to_owned();
    let (_, format) = LINEAR.iter().find(|(fourcc, _)| fields.get(FIELD) == Ok(*fourcc))?;
    fields.remove_field(FIELD);
    fields.set("format", format);
    Some(fields.into())
}
