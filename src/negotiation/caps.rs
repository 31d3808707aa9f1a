// SPDX-License-Identifier: MPL-2.0
//! Pad templates, and the caps that can stand opposite given ones.

use gst::prelude::*;

use super::dmabuf;
use crate::video::media::bayer;
use crate::video::media::format::Format;

/// The fields that describe an HDR stream's mastering.
pub const HDR_FIELDS: [&str; 2] = ["mastering-display-info", "content-light-level"];

/// The feature of caps whose buffers carry overlays that are still to be drawn.
const OVERLAYS: &str = "meta:GstVideoOverlayComposition";
/// The feature of caps with `interlace-mode=alternate`.
const FIELDS: &str = "format:Interlaced";

/// The formats whose planes OpenGL holds byte for byte.
const GL_FORMATS: &str = "I420 YV12 NV12 NV21 P010_10LE P012_LE P016_LE Y444 BGRA RGBA RGBx BGRx ARGB ABGR RGB BGR \
                          BGR10A2_LE RGB10A2_LE YUY2 UYVY RGBP BGRP GBR GBRA VUYA";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Cuda,
    DmaBuf,
    Gl,
    System,
}

impl Memory {
    pub fn feature(self) -> &'static str {
        match self {
            Memory::Cuda => "memory:CUDAMemory",
            Memory::DmaBuf => "memory:DMABuf",
            Memory::Gl => "memory:GLMemory",
            Memory::System => "memory:SystemMemory",
        }
    }

    pub(super) fn is_in(self, features: &gst::CapsFeaturesRef) -> bool {
        let unnamed = || features.size() == 1 && features.contains(FIELDS);
        features.contains(self.feature()) || (self == Memory::System && unnamed())
    }

    /// Beside the feature for alternate fields, system memory goes unnamed.
    fn with(self, others: Vec<&str>) -> gst::CapsFeatures {
        let named = (self != Memory::System || others != [FIELDS]).then_some(self.feature());
        gst::CapsFeatures::new(named.into_iter().chain(others))
    }

    /// Whether some of `caps` are in this memory, and say so. Those that take any memory name none.
    pub fn is_named_by(self, caps: &gst::CapsRef) -> bool {
        caps.iter_with_features().any(|(_, features)| !features.is_any() && self.is_in(features))
    }

    /// Whether some of `caps` can be in this memory.
    pub fn is_allowed_by(self, caps: &gst::CapsRef) -> bool {
        caps.is_any() || caps.iter_with_features().any(|(_, features)| features.is_any() || self.is_in(features))
    }

    pub fn of(caps: &gst::CapsRef) -> Memory {
        let named = |memory: &Memory| caps.features(0).is_some_and(|features| memory.is_in(features));
        [Memory::Cuda, Memory::Gl, Memory::DmaBuf].into_iter().find(named).unwrap_or(Memory::System)
    }

    fn holding(self, formats: impl IntoIterator<Item = gst_video::VideoFormat>) -> gst::Caps {
        let caps = gst_video::VideoCapsBuilder::new().format_list(formats);
        if self == Memory::System { caps.build() } else { caps.features([self.feature()]).build() }
    }
}

/// Every raw format in each of these memories.
pub fn any_raw(memories: &[Memory]) -> gst::Caps {
    let gl_formats = GL_FORMATS.split_whitespace().map(gst_video::VideoFormat::from_string);
    let caps = |&memory: &Memory| match memory {
        Memory::Gl if !cfg!(feature = "gl") => gst::Caps::new_empty(),
        Memory::Gl => memory.holding(gl_formats.clone().filter(|&format| format != gst_video::VideoFormat::Unknown)),
        _ => memory.holding(gst_video::VideoFormat::iter_raw()),
    };
    memories.iter().map(caps).collect()
}

/// Every Bayer format in each of these memories.
pub fn any_bayer(memories: &[Memory]) -> gst::Caps {
    let caps = |memory: &Memory| {
        let names = gst::List::new(bayer::formats().map(|(name, _)| name));
        let caps = gst_video::VideoCapsBuilder::for_encoding(bayer::MEDIA_TYPE).field("format", names);
        if *memory == Memory::System { caps.build() } else { caps.features([memory.feature()]).build() }
    };
    memories.iter().map(caps).collect()
}

/// `caps`, which are of one memory, for streams with a field in each buffer.
pub fn alternate(mut caps: gst::Caps) -> gst::Caps {
    let features = Memory::of(&caps).with(vec![FIELDS]);
    caps.make_mut().set("interlace-mode", "alternate");
    caps.make_mut().set_features_simple(Some(features));
    caps
}

/// Every frame that a copy can move, in each of these memories. OpenGL has no Bayer frames, nor lone fields.
pub fn any_frame(memories: &[Memory]) -> gst::Caps {
    let plain: Vec<Memory> = memories.iter().copied().filter(|&memory| memory != Memory::Gl).collect();
    let fields = plain.iter().map(|&memory| alternate(any_raw(&[memory])));
    [any_raw(memories), any_bayer(&plain)].into_iter().chain(fields).collect()
}

/// The formats that can be converted, on the device.
pub fn convertible() -> gst::Caps {
    Memory::Cuda.holding(Format::available().map(|format| gst_video::VideoFormat::from_string(format.name)))
}

pub fn templates(sink: &gst::Caps, src: &gst::Caps) -> Vec<gst::PadTemplate> {
    [("sink", gst::PadDirection::Sink, sink), ("src", gst::PadDirection::Src, src)]
        .into_iter()
        .filter_map(|(name, direction, caps)| {
            gst::PadTemplate::new(name, direction, gst::PadPresence::Always, caps).ok()
        })
        .collect()
}

/// `caps` themselves, which means passthrough, and then their parts in one of `from` moved to each of `to`.
pub fn moved(caps: &gst::Caps, from: &[Memory], to: &[Memory]) -> gst::Caps {
    let mut result = caps.clone();
    for &memory in to {
        for (structure, features) in caps.iter_with_features() {
            if features.is_any() || from.iter().any(|memory| memory.is_in(features)) {
                let mut structure = structure.to_owned();
                structure.remove_field("texture-target");
                if memory == Memory::Gl {
                    structure.set("texture-target", "2D");
                }
                let kept = [FIELDS, OVERLAYS].into_iter().filter(|&name| !features.is_any() && features.contains(name));
                result.merge_structure_full(structure, Some(memory.with(kept.collect())));
            }
        }
    }
    result
}

pub fn has_overlays(caps: &gst::CapsRef) -> bool {
    caps.features(0).is_some_and(|features| features.contains(OVERLAYS))
}

/// `caps`, and then the parts of `carriers` that are in `memory`, with overlays attached.
pub fn and_overlays(caps: &gst::Caps, carriers: &gst::Caps, memory: Memory) -> gst::Caps {
    let mut result = caps.clone();
    for (structure, _) in carriers.iter_with_features().filter(|(_, features)| memory.is_in(features)) {
        result.merge_structure_full(structure.to_owned(), Some(gst::CapsFeatures::new([memory.feature(), OVERLAYS])));
    }
    result
}

/// The formats that can be converted, on the device, with overlays attached or without.
pub fn drawable() -> gst::Caps {
    and_overlays(&convertible(), &convertible(), Memory::Cuda)
}

/// For an element that draws overlays: what stands opposite the pad of `direction`, given what `plain` would.
pub fn drawing_overlays(
    direction: gst::PadDirection,
    caps: &gst::Caps,
    plain: impl FnOnce(&gst::Caps) -> gst::Caps,
) -> gst::Caps {
    if direction == gst::PadDirection::Src {
        let opposite = plain(caps);
        return and_overlays(&opposite, &opposite, Memory::Cuda);
    }
    let mut drawn = caps.clone();
    drawn.make_mut().iter_with_features_mut().for_each(|(_, features)| features.remove(OVERLAYS));
    plain(&drawn)
}

fn remove_colour(fields: &mut gst::StructureRef) {
    fields.remove_fields(["format", "colorimetry", "chroma-site"].into_iter().chain(HDR_FIELDS));
}

/// `caps`, and then the same with any format and colour.
pub fn or_recoloured(caps: &gst::Caps) -> gst::Caps {
    let mut result = caps.clone();
    for (fields, features) in caps.iter_with_features() {
        let mut fields = fields.to_owned();
        remove_colour(&mut fields);
        result.merge_structure_full(fields, Some(features.to_owned()));
    }
    result
}

/// `caps` with any size, and with any format and colour if `recolours`.
pub fn widened(caps: &gst::Caps, recolours: bool) -> gst::Caps {
    let mut result = gst::Caps::new_empty();
    for (structure, features) in caps.iter_with_features() {
        let mut structure = structure.to_owned();
        for side in ["width", "height"] {
            structure.set(side, gst::IntRange::new(1, i32::MAX));
        }
        if structure.has_field("pixel-aspect-ratio") {
            structure.set("pixel-aspect-ratio", gst::FractionRange::new((1, i32::MAX), (i32::MAX, 1)));
        }
        if recolours {
            remove_colour(&mut structure);
        }
        result.merge_structure_full(structure, Some(features.to_owned()));
    }
    result
}

/// `candidates` within `pad`'s template and `filter`, in the filter's order but for DMABuf.
pub fn within(candidates: &gst::Caps, pad: &gst::Pad, filter: Option<&gst::Caps>) -> gst::Caps {
    let possible = candidates.intersect_with_mode(&pad.pad_template_caps(), gst::CapsIntersectMode::First);
    let Some(filter) = filter else { return possible };
    dmabuf::last(filter.intersect_with_mode(&possible, gst::CapsIntersectMode::First))
}
