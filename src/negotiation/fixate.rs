// SPDX-License-Identifier: MPL-2.0
//! Picks an element's output where downstream leaves a choice. An element changes only what it must.
//!
//! The order of downstream's caps says little: a converter there puts first what it could pass through, and a `tee`
//! puts first what any one branch prefers. So the size stays if any of them allows that, and then the format, the
//! colorimetry and the pixel aspect ratio. That leaves each change to the last element that can make it.

use gst::prelude::*;
use gst_video::{VideoColorMatrix, VideoColorPrimaries, VideoColorimetry, VideoInfo, VideoTransferFunction};

use super::caps::HDR_FIELDS;
use super::fixate_size;
use crate::video::job::Options;
use crate::video::media::colorimetry::video_info;
use crate::video::media::default_site;
use crate::video::media::format::{Family, Format};
use crate::video::media::light::{RemapMode, is_hdr};

/// What converting between two formats throws away. The weights are nvcodec's.
fn loss(from: &Format, to: &Format) -> u32 {
    let changed = |differs: bool, worse: bool, penalty: u32| u32::from(differs) + if worse { penalty } else { 0 };
    let fallen = from.depth().saturating_sub(to.depth());
    u32::from(from != to)
        + 2 * u32::from(from.family != to.family)
        + changed(from.depth() != to.depth(), fallen > 0, 4 + fallen)
        + changed(from.has_alpha() != to.has_alpha(), from.has_alpha() && !to.has_alpha(), 8)
        + changed(from.shift[0] != to.shift[0], from.shift[0] < to.shift[0], 16)
        + changed(from.shift[1] != to.shift[1], from.shift[1] < to.shift[1], 32)
        + changed(false, from.family != Family::Grey && to.family == Family::Grey, 128)
}

fn formats(structure: &gst::StructureRef) -> Vec<&'static Format> {
    match structure.get::<gst::List>("format") {
        Ok(list) => list.iter().filter_map(|name| Format::named(name.get().ok()?)).collect(),
        Err(_) => structure.get("format").ok().and_then(Format::named).into_iter().collect(),
    }
}

/// The input's colorimetry, as far as the output's format can have it.
fn colorimetry(
    input: &VideoInfo,
    from: &Format,
    to: &Format,
    default: VideoColorimetry,
    options: &Options,
) -> VideoColorimetry {
    let own = input.colorimetry();
    let (mut range, mut matrix, mut transfer, mut primaries) =
        (own.range(), own.matrix(), own.transfer(), own.primaries());
    if from.family != to.family {
        range = default.range();
        if from.family == Family::Rgb && primaries == VideoColorPrimaries::Bt2020 {
            matrix = VideoColorMatrix::Bt2020;
        } else if from.family != Family::Yuv || to.family == Family::Rgb {
            matrix = default.matrix();
        }
    }
    if is_hdr(transfer) && to.depth() <= 8 && to != from && options.colour.gamma != RemapMode::None {
        (transfer, matrix) = match to.family {
            Family::Rgb => (VideoTransferFunction::Srgb, matrix),
            _ => (VideoTransferFunction::Bt709, VideoColorMatrix::Bt709),
        };
        if options.colour.primaries != RemapMode::None {
            primaries = VideoColorPrimaries::Bt709;
        }
    }
    if from.family == Family::Grey && transfer == VideoTransferFunction::Unknown && to.family != Family::Grey {
        return default;
    }
    VideoColorimetry::new(range, matrix, transfer, primaries)
}

/// Takes `wanted` if the field allows it. An absent field stays absent if that means the same.
fn prefer(to: &mut gst::StructureRef, field: &str, wanted: &str, is_implied: bool) {
    if to.has_field(field) {
        to.fixate_field_str(field, wanted);
    } else if !is_implied {
        to.set(field, wanted);
    }
}

/// Fixes the colour's fields, and says whether the colorimetry and the chroma siting had to change.
fn follow_colour(
    caps: &gst::Caps,
    to: &mut gst::StructureRef,
    formats: [&Format; 2],
    options: &Options,
) -> Option<[bool; 2]> {
    let (from, input) = (caps.structure(0)?, video_info(caps)?);
    let video_format = gst_video::VideoFormat::from_string(formats[1].name);
    // Only the height bears on the defaults.
    let default = VideoInfo::builder(video_format, 1, to.get::<i32>("height").ok()?.min(1080) as u32).build().ok()?;

    let wanted = colorimetry(&input, formats[0], formats[1], default.colorimetry(), options);
    prefer(to, "colorimetry", &wanted.to_string(), !from.has_field("colorimetry") && wanted == default.colorimetry());
    let implied = default_site(default.height());
    if formats[0].is_subsampled() && formats[0].shift == formats[1].shift {
        let site = from.get("chroma-site").unwrap_or(default_site(input.height()));
        let reads_the_same = site == implied && from.has_field("colorimetry") == to.has_field("colorimetry");
        prefer(to, "chroma-site", site, !from.has_field("chroma-site") && reads_the_same);
    } else if formats[1].is_subsampled() {
        // Beside a colorimetry field, GStreamer 1.22 would read an absent siting as centred.
        prefer(to, "chroma-site", implied, !to.has_field("colorimetry"));
    }

    to.fixate_field("colorimetry");
    let chosen = to.get::<&str>("colorimetry").ok().and_then(|name| name.parse::<VideoColorimetry>().ok());
    let chosen = chosen.unwrap_or(default.colorimetry());
    for field in HDR_FIELDS.into_iter().filter(|_| chosen.transfer() == input.colorimetry().transfer()) {
        if let (Ok(value), false) = (from.value(field), to.has_field(field)) {
            to.set_value(field, value.clone());
        }
    }
    let site = from.get("chroma-site").unwrap_or(default_site(input.height()));
    Some([chosen != wanted, formats[1].is_subsampled() && to.get("chroma-site").unwrap_or(implied) != site])
}

/// Fixes `allowed`, the caps opposite the fixed `caps`, as near to those as it can.
pub fn fixate(caps: &gst::Caps, mut allowed: gst::Caps, options: &Options) -> gst::Caps {
    let nearest = |(offer, features): (&gst::StructureRef, &gst::CapsFeaturesRef)| {
        let from = caps.structure(0)?;
        let source = *formats(from).first()?;
        let target = formats(offer).into_iter().min_by_key(|target| loss(source, target))?;
        let mut to = offer.to_owned();
        to.set("format", target.name);
        let [resized, reshaped] = fixate_size::fixate(from, &mut to, options)?;
        let recoloured = follow_colour(caps, &mut to, [source, target], options).unwrap_or([true; 2]);
        // Where one side must change, the other follows from the input, and not from what a later scaler would like.
        let dictated = ["width", "height"].iter().filter(|&&side| resized && offer.get::<i32>(side).is_ok()).count();
        Some(((resized, loss(source, target), recoloured, dictated, reshaped), (to, features.to_owned())))
    };
    if let Some((_, best)) = allowed.iter_with_features().filter_map(nearest).min_by_key(|(changes, _)| *changes) {
        allowed = [best].into_iter().collect();
    }
    allowed.fixate();
    allowed
}

/// The part of `allowed` that has these values, or all of it if none has. For what [`fixate`] cannot know.
pub fn keeping<'a>(allowed: gst::Caps, values: impl IntoIterator<Item = (&'a str, gst::glib::SendValue)>) -> gst::Caps {
    let wanted = gst::Structure::from_iter("video/x-raw", values);
    let wanted = gst::Caps::builder_full_with_any_features().structure(wanted).build();
    let kept = allowed.intersect_with_mode(&wanted, gst::CapsIntersectMode::First);
    if kept.is_empty() { allowed } else { kept }
}

/// [`keeping`], for a size.
pub fn keeping_size(allowed: gst::Caps, size: [u32; 2]) -> gst::Caps {
    let sides = size.map(|side| i32::try_from(side).unwrap_or(i32::MAX).to_send_value());
    keeping(allowed, ["width", "height"].into_iter().zip(sides))
}

/// For an element that changes no pixel: `caps` in the memory that `allowed` prefers. Fields that only
/// `allowed` has would relabel the picture, so they are added only if the peer of `pad` insists.
pub fn unchanged(caps: &gst::Caps, mut allowed: gst::Caps, pad: &gst::Pad) -> gst::Caps {
    allowed.fixate();
    let mut plain = allowed.clone();
    if let Some((own, other)) = caps.structure(0).zip(plain.make_mut().structure_mut(0)) {
        other.filter_map_in_place(|field, value| {
            (own.has_field(field.as_str()) || field.as_str() == "texture-target").then_some(value)
        });
    }
    if plain == allowed || pad.peer_query_accept_caps(&plain) { plain } else { allowed }
}
