// SPDX-License-Identifier: MPL-2.0
//! `video/x-bayer`: a sensor's mosaic, which lies in memory as a grey frame does.

use gst_video::{VideoFormat, VideoInfo};

use crate::video::{Refusal, refuse};

pub const MEDIA_TYPE: &str = "video/x-bayer";

/// Each with the column and the row of its red sample.
const ORDERS: [(&str, [u32; 2]); 4] = [("bggr", [1, 1]), ("gbrg", [0, 1]), ("grbg", [1, 0]), ("rggb", [0, 0])];

/// The most that a driver aligns its rows to, as a power of two.
const WIDEST_ALIGNMENT: u32 = 9;
/// What a driver may pad a whole buffer to.
const PAGE: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bayer {
    /// Where red is in each 2x2 square. Blue is opposite.
    pub red: [u32; 2],
    /// Samples deeper than 8 bits are in the low bits of 16.
    pub depth: u32,
    pub big_endian: bool,
}

/// Every format, with its name.
pub fn formats() -> impl Iterator<Item = (String, Bayer)> {
    let deep = [10, 12, 14, 16].into_iter().flat_map(|depth| ["le", "be"].map(|end| (depth, format!("{depth}{end}"))));
    [(8, String::new())].into_iter().chain(deep).flat_map(|(depth, suffix)| {
        ORDERS
            .map(|(order, red)| (order.to_owned() + &suffix, Bayer { red, depth, big_endian: suffix.ends_with("be") }))
    })
}

impl Bayer {
    /// `None` for caps of another media type.
    pub fn from_caps(caps: &gst::CapsRef) -> Result<Option<Bayer>, Refusal> {
        let Some(fields) = caps.structure(0).filter(|fields| fields.has_name(MEDIA_TYPE)) else { return Ok(None) };
        match formats().find(|(name, _)| fields.get("format") == Ok(name.as_str())) {
            Some((_, bayer)) => Ok(Some(bayer)),
            None => refuse!("the caps name no Bayer format: {caps}"),
        }
    }

    /// The grey frame that has the same bytes. GStreamer's Bayer elements pad a row to four samples.
    pub fn video_info(&self, caps: &gst::CapsRef) -> Option<VideoInfo> {
        let format = match (self.depth, self.big_endian) {
            (8, _) => VideoFormat::Gray8,
            (_, false) => VideoFormat::Gray16Le,
            (_, true) => VideoFormat::Gray16Be,
        };
        let mut grey = caps.structure(0)?.to_owned();
        grey.set_name("video/x-raw");
        grey.set("format", format.to_str());
        grey.remove_fields(["colorimetry", "chroma-site"]);
        let info = VideoInfo::from_caps(&gst::Caps::from(grey)).ok()?;
        let stride = info.width().next_multiple_of(4) * self.depth.div_ceil(8);
        let size = stride as usize * info.height() as usize;
        VideoInfo::builder_from_info(&info).stride(&[stride as i32]).size(size).build().ok()
    }
}

/// The stride of the rows in a buffer of `size` bytes with no meta: `v4l2src` passes its driver's rows on with no word
/// of theirs. `standard` is GStreamer's stride. A size that fits several is refused.
pub fn stride_by_size(size: usize, standard: usize, row_bytes: usize, rows: usize) -> Result<usize, Refusal> {
    if size == standard * rows || rows == 1 {
        return Ok(standard);
    }
    let aligned = (0..=WIDEST_ALIGNMENT).map(|shift| row_bytes.next_multiple_of(1 << shift));
    let mut strides: Vec<usize> = aligned.chain([standard]).filter(|stride| stride * rows <= size).collect();
    let is_exact = |stride: &usize| stride * rows == size;
    let likely: &dyn Fn(&usize) -> bool = if strides.iter().any(is_exact) {
        &|stride| is_exact(stride) || (stride * rows).next_multiple_of(PAGE) == size
    } else {
        // Rows of any other length, or the usual ones with spare rows or the rest of a page after them.
        strides.extend(Some(size / rows).filter(|stride| is_exact(stride) && *stride >= row_bytes));
        &|stride| size.is_multiple_of(*stride) || size.is_multiple_of(PAGE)
    };
    if strides.iter().any(likely) {
        strides.retain(likely);
    }
    strides.sort_unstable();
    strides.dedup();
    match strides[..] {
        [] => Ok(standard),
        [stride] => Ok(stride),
        _ => refuse!(
            "a Bayer buffer of {size} bytes has no GstVideoMeta, and its {rows} rows could be any of {strides:?} bytes \
             apart: set cudadebayer's stride, which `v4l2-ctl --get-fmt-video` gives as Bytes per Line"
        ),
    }
}
