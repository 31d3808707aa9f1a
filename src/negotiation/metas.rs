// SPDX-License-Identifier: MPL-2.0
//! What goes from an input buffer to its output, and navigation events on the way back.

use std::ops::ControlFlow;

use gst::glib;
use gst::meta::{CustomMeta, MetaTransformCopy};
use gst_video::{VideoInfo, VideoRegionOfInterestMeta};

use crate::memory::keep_meta;
use crate::video::job::geometry::{Area, Placement};
use crate::video::media::Rect;

const PLACEMENT: &str = "GstRsCudaPlacementMeta";

pub fn register() {
    if !CustomMeta::is_registered(PLACEMENT) {
        CustomMeta::register(PLACEMENT, &["video", "size", "orientation"]);
    }
}

/// The metas that are not about the buffer's own memory.
fn portable(buffer: &gst::BufferRef) -> impl Iterator<Item = gst::MetaRef<'_, gst::Meta>> {
    buffer.iter_meta::<gst::Meta>().filter(|meta| {
        !meta.flags().contains(gst::MetaFlags::POOLED)
            && !meta.has_tag::<gst::meta::tags::Memory>()
            && !meta.has_tag::<gst::meta::tags::MemoryReference>()
    })
}

fn copy_times(from: &gst::BufferRef, to: &mut gst::BufferRef) -> Result<(), glib::BoolError> {
    from.copy_into(to, gst::BufferCopyFlags::FLAGS | gst::BufferCopyFlags::TIMESTAMPS, ..)
}

/// A meta that cannot be copied has said so by having no transform.
fn copy_meta(meta: &gst::MetaRef<gst::Meta>, to: &mut gst::BufferRef) {
    let _ = meta.transform(to, &MetaTransformCopy::new(..));
}

/// For an output that holds the same pixels.
pub fn copy(from: &gst::BufferRef, to: &mut gst::BufferRef) -> Result<(), glib::BoolError> {
    portable(from).for_each(|meta| copy_meta(&meta, to));
    copy_times(from, to)
}

/// The fields of the placement meta, and of a slot in a batch.
pub fn describe(placement: &Placement, fields: &mut gst::StructureRef) {
    const PICTURE: [&glib::GStr; 4] = [glib::gstr!("x"), glib::gstr!("y"), glib::gstr!("width"), glib::gstr!("height")];
    const CROP: [&glib::GStr; 4] =
        [glib::gstr!("source-x"), glib::gstr!("source-y"), glib::gstr!("source-width"), glib::gstr!("source-height")];
    for (names, Area { start, size }) in [(PICTURE, placement.picture), (CROP, placement.crop.into())] {
        names
            .into_iter()
            .zip(start.into_iter().chain(size.map(|side| side as i32)))
            .for_each(|(name, value)| fields.set_with_static(name, value));
    }
    fields.set_with_static(glib::gstr!("video-direction"), placement.orientation.direction());
}

/// Whether `fields` are just what [`describe`] would write.
#[allow(deprecated, reason = "its successor is not in GStreamer 1.22")]
fn describes(placement: &Placement, fields: &gst::StructureRef) -> bool {
    let Placement { picture, crop, orientation } = placement;
    let mut numbers =
        [picture.start.map(|edge| edge as u32), picture.size, crop.start, crop.size].into_iter().flatten();
    let check = |_, value: &glib::Value| {
        let same = numbers
            .next()
            .map_or_else(|| value.get() == Ok(orientation.direction()), |number| value.get() == Ok(number as i32));
        if same { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    fields.n_fields() == 9 && fields.foreach(check)
}

fn follow_region(region: &VideoRegionOfInterestMeta, to: &mut gst::BufferRef, placement: &Placement, frame: [u32; 2]) {
    let (x, y, width, height) = region.rect();
    if let Some(Rect { start, size }) = placement.output_region(Rect { start: [x, y], size: [width, height] }, frame) {
        let mut moved = VideoRegionOfInterestMeta::add(to, region.roi_type(), (start[0], start[1], size[0], size[1]));
        moved.set_id(region.id());
        moved.set_parent_id(region.parent_id());
        region.params().for_each(|param| moved.add_param(param.to_owned()));
    }
}

/// For the converter's output. `infos` are the input's and the output's.
pub fn follow(
    from: &gst::BufferRef,
    to: &mut gst::BufferRef,
    placement: &Placement,
    infos: [&VideoInfo; 2],
) -> Result<(), glib::BoolError> {
    let [source, target] = infos.map(|info| Rect::whole([info.width(), info.height()]));
    let only_scaled = *placement == Placement { crop: source, picture: target.into(), orientation: Default::default() };
    // Building the placement meta takes as long as the rest of a frame's CPU work, so it is used again.
    let inherits = only_scaled && source == target && CustomMeta::from_buffer(from, PLACEMENT).is_ok();
    let mut placed = inherits;
    match CustomMeta::from_mut_buffer(to, PLACEMENT) {
        Ok(kept) if !inherits && describes(placement, kept.structure()) => placed = true,
        Ok(stale) => stale.remove()?,
        Err(_) => (),
    }
    for meta in portable(from).filter(|meta| meta.downcast_ref::<gst_video::VideoCropMeta>().is_none()) {
        let tags = meta.tags();
        let within = |allowed: &[&str]| tags.iter().all(|tag| allowed.contains(&tag.as_str()));
        let is_placement = meta.try_as_custom_meta().is_some_and(|custom| custom.has_name(PLACEMENT));
        if within(&["video"]) || (within(&["video", "size", "orientation"]) && only_scaled && source == target) {
            copy_meta(&meta, to);
        } else if let Some(region) = meta.downcast_ref::<VideoRegionOfInterestMeta>() {
            follow_region(region, to, placement, target.size);
        } else if within(&["video", "size", "orientation"]) && only_scaled && !is_placement {
            let _ = meta.transform(to, &gst_video::video_meta::VideoMetaTransformScale::new(infos[0], infos[1]));
        }
    }
    if !placed {
        let mut meta = CustomMeta::add(to, PLACEMENT)?;
        describe(placement, meta.mut_structure());
        keep_meta(meta.upcast_mut());
    }
    copy_times(from, to)
}

/// Maps a pointer's position in the output to the source.
pub fn map_navigation(event: &mut gst::Event, placement: &Placement) {
    let position = |fields: &gst::StructureRef| Some([fields.get("pointer_x").ok()?, fields.get("pointer_y").ok()?]);
    if let Some(point) = event.structure().and_then(position) {
        let ([x, y], fields) = (placement.source_point(point), event.make_mut().structure_mut());
        fields.set("pointer_x", x);
        fields.set("pointer_y", y);
    }
}
