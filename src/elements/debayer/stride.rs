// SPDX-License-Identifier: MPL-2.0
//! The `stride` property. It describes the camera's buffers, so the uploader asks downstream for it.

use gst::prelude::*;

use crate::elements::base::PadFormat;
use crate::elements::base::transform::Part;
use crate::memory::Result;

const QUERY: &str = "GstRsCudaBayerStride";
const FIELD: &str = "stride";

/// The stride that a demosaicer after `pad` has been given, or 0.
pub fn ask(pad: &gst::Pad) -> u32 {
    let mut query = gst::query::Custom::new(gst::Structure::new_empty(QUERY));
    pad.peer_query(&mut query);
    query.structure().and_then(|answer| answer.get(FIELD).ok()).unwrap_or(0)
}

/// False for any other query, and if there is no stride to tell.
pub fn answer(query: &mut gst::QueryRef, stride: impl FnOnce() -> u32) -> bool {
    let asked = query.type_() == gst::QueryType::Custom && query.structure().is_some_and(|own| own.has_name(QUERY));
    let stride = asked.then(stride).filter(|&stride| stride > 0);
    stride.map(|stride| query.structure_mut().set(FIELD, stride)).is_some()
}

/// The frame in a Bayer buffer whose rows are `stride` bytes apart. `None` for 0.
pub fn locate(input: &PadFormat, buffer: &gst::BufferRef, stride: u32) -> Result<Option<Part>> {
    if stride == 0 {
        return Ok(None);
    }
    let (mut layout, meta) = (input.shape.layout.clone(), buffer.meta::<gst_video::VideoMeta>());
    layout.planes[0].offset = meta.and_then(|meta| meta.offset().first().copied()).unwrap_or(0);
    layout.planes[0].stride = stride as isize;
    layout.check(buffer.size(), "cudadebayer's stride")?;
    Ok(Some(Part { layout, size: input.shape.size(), window: None }))
}
