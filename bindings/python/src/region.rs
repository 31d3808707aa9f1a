// SPDX-License-Identifier: MPL-2.0
//! Boxes, which are pushed as region-of-interest metas.

use std::ops::ControlFlow;

use gst::buffer::BufferMetaForeachAction;
use gst::prelude::*;
use gst_video::{VideoInfo, VideoRegionOfInterestMeta};
use gstrscuda::api;
use pyo3::PyResult;

use crate::invalid;

/// The meta's parameter that holds `confidence` and `track`.
const DETECTION: &str = "detection";

/// The fields of `gstcuda.Region`: x, y, width, height, label, confidence and track.
pub type Region<T> = (T, T, T, T, Option<String>, Option<f64>, Option<u64>);

pub fn fields(api::Region { rect, label, confidence, track, .. }: api::Region) -> Region<i32> {
    (rect.x, rect.y, rect.width, rect.height, label.map(ToString::to_string), confidence, track)
}

/// The regions as records of `_BOX` in `_arrays.py`, and their labels.
pub fn records(regions: &[api::Region<'static>]) -> (Vec<u8>, Vec<&'static str>) {
    let mut bytes = Vec::new();
    for api::Region { rect, confidence, track, .. } in regions {
        let [x, y, width, height] = [rect.x, rect.y, rect.width, rect.height].map(|number| number as f32);
        bytes.extend([x, y, x + width, y + height].into_iter().flat_map(f32::to_ne_bytes));
        bytes.extend(confidence.unwrap_or(f64::NAN).to_ne_bytes());
        bytes.extend(track.unwrap_or(u64::MAX).to_ne_bytes());
    }
    (bytes, regions.iter().map(|region| region.label.map_or("", |label| label.as_str())).collect())
}

/// The start and the length of the pixels that a span touches, of `limit`.
fn covered(start: f64, length: f64, limit: u32) -> Option<(u32, u32)> {
    let [first, end] = [start.floor(), (start + length).ceil()].map(|edge| edge.clamp(0.0, limit.into()) as u32);
    (length > 0.0 && first < end).then(|| (first, end - first))
}

/// Replaces the buffer's regions. Each is clipped to the frame, and one that is outside it is left out.
pub fn write(buffer: &mut gst::BufferRef, caps: &gst::CapsRef, regions: &[Region<f64>]) -> PyResult<()> {
    let info = VideoInfo::from_caps(caps).map_err(|_| invalid(format!("only video has regions, not {caps}")))?;
    buffer.foreach_meta_mut(|meta| {
        let has_boxes =
            meta.api() == VideoRegionOfInterestMeta::meta_api() || meta.api().name() == "GstAnalyticsRelationMetaAPI";
        ControlFlow::Continue(if has_boxes { BufferMetaForeachAction::Remove } else { BufferMetaForeachAction::Keep })
    });
    for (index, &(x, y, width, height, ref label, confidence, track)) in regions.iter().enumerate() {
        if !(x + y + width + height).is_finite() || width < 0.0 || height < 0.0 {
            return Err(invalid(format!("region {index} is no box: it is {width} by {height}, at ({x}, {y})")));
        }
        let label = label.as_deref().unwrap_or_default();
        if label.contains('\0') {
            return Err(invalid(format!("the label of region {index} has a null character")));
        }
        if let Some(((x, width), (y, height))) = covered(x, width, info.width()).zip(covered(y, height, info.height()))
        {
            let mut meta = VideoRegionOfInterestMeta::add(buffer, label, (x, y, width, height));
            if confidence.is_some() || track.is_some() {
                let detection = gst::Structure::builder(DETECTION).field_if_some("confidence", confidence);
                meta.add_param(detection.field_if_some("track", track).build());
            }
        }
    }
    Ok(())
}
