// SPDX-License-Identifier: MPL-2.0
//! The caps of linear DMABuf frames: with a plain format, or with `DMA_DRM` as from GStreamer 1.24 on.

use gst::prelude::*;

use super::caps::{self, Memory};
use crate::video::media::drm;

fn allows(fields: &gst::StructureRef, field: &str, name: &str) -> bool {
    fields.value(field).ok().is_none_or(|value| value.intersect(&name.to_value()).is_some())
}

/// One name, or a list of several. `None` for none.
fn choice(names: impl Iterator<Item = &'static str>) -> Option<gst::glib::SendValue> {
    match &names.collect::<Vec<_>>()[..] {
        [] => None,
        [name] => Some(name.to_send_value()),
        names => Some(gst::List::new(names.iter().copied()).to_send_value()),
    }
}

/// The `DMA_DRM` caps of the formats that `fields` allow.
fn as_drm(fields: &gst::StructureRef) -> Option<gst::Structure> {
    let linear = drm::LINEAR.into_iter().filter(|(_, format)| allows(fields, "format", format));
    let mut fields = fields.to_owned();
    fields.set_value(drm::FIELD, choice(linear.map(|(fourcc, _)| fourcc))?);
    fields.set("format", drm::FORMAT);
    Some(fields)
}

/// The reverse of [`as_drm`].
fn from_drm(fields: &gst::StructureRef) -> Option<gst::Structure> {
    let linear = drm::LINEAR.into_iter().filter(|(fourcc, _)| allows(fields, drm::FIELD, fourcc));
    let mut plain = allows(fields, "format", drm::FORMAT).then(|| fields.to_owned())?;
    plain.set_value("format", choice(linear.map(|(_, format)| format))?);
    plain.remove_field(drm::FIELD);
    Some(plain)
}

/// The raw video of `caps` that is in `from`, in `to`: as it is, and as `rename` has it.
fn moved(
    caps: &gst::Caps,
    [from, to]: [Memory; 2],
    rename: fn(&gst::StructureRef) -> Option<gst::Structure>,
) -> gst::Caps {
    let own = caps
        .iter_with_features()
        .filter(|(fields, features)| fields.has_name("video/x-raw") && (features.is_any() || from.is_in(features)));
    let both = own.flat_map(|(fields, _)| [(!fields.has_field(drm::FIELD)).then(|| fields.to_owned()), rename(fields)]);
    both.flatten().map(|fields| (fields, gst::CapsFeatures::new([to.feature()]))).collect()
}

/// What the DMABuf frames of `caps` are once they are on the device.
pub fn uploaded(caps: &gst::Caps) -> gst::Caps {
    moved(caps, [Memory::DmaBuf, Memory::Cuda], from_drm)
}

/// The DMABuf frames that give the device frames of `caps`.
pub fn sources(caps: &gst::Caps) -> gst::Caps {
    moved(caps, [Memory::Cuda, Memory::DmaBuf], as_drm)
}

pub fn template() -> gst::Caps {
    sources(&caps::any_raw(&[Memory::Cuda]))
}

/// `caps` with DMABuf behind every other memory. It is no faster, and before `DMA_DRM` a decoder's may be tiled with no word of it.
pub fn last(caps: gst::Caps) -> gst::Caps {
    if !caps.iter_with_features().any(|(_, features)| Memory::DmaBuf.is_in(features)) {
        return caps;
    }
    let mut parts: Vec<_> = caps.iter_with_features().collect();
    parts.sort_by_key(|(_, features)| Memory::DmaBuf.is_in(features));
    parts.into_iter().map(|(fields, features)| (fields.to_owned(), features.to_owned())).collect()
}
