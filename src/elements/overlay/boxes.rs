// SPDX-License-Identifier: MPL-2.0
//! Regions as layers: an outline, and a plate with the label, the confidence and the track.

use std::fmt::Write;

use arrayvec::{ArrayString, ArrayVec};

use super::atlas::{Atlas, Word};
use super::text::Metrics;
use crate::memory::Result;
use crate::negotiation::regions::Region;
use crate::video::job::geometry::Area;
use crate::video::job::{Layer, Paint, Shape};
use crate::video::media::Rect;

/// Each is light enough for [`INK`], and far in hue from its neighbours here.
const PALETTE: [u32; 16] = [
    0x00e676, 0xff6e9c, 0x40c4ff, 0xffd600, 0xc58cff, 0xff9e40, 0x18ffff, 0xc6ff00, 0xff7ae8, 0x64ffda, 0xff7961,
    0x8c9eff, 0xffff8d, 0x76d275, 0xffc1e3, 0xb3e5fc,
];
const INK: u32 = 0xff00_0000;

pub fn label(region: &Region) -> &str {
    region.label.map_or("", |label| label.as_str())
}

/// By its track or else by its label, and so the same in every frame, stream and run.
fn colour(region: &Region) -> u32 {
    let by_label = || label(region).bytes().fold(0u64, |hash, byte| (hash * 31 + u64::from(byte)) % 65521);
    0xff00_0000 | PALETTE[(region.track.unwrap_or_else(by_label) % PALETTE.len() as u64) as usize]
}

pub fn outline(region: &Region, shown: Rect, width: u32) -> Layer {
    Layer::new(Paint { colour: colour(region), shape: Shape::Outline(width) }, shown.into())
}

/// A caption's words, each with where it starts, and where the last ends.
///
/// Tracks are cut into pairs of digits. So however the boxes change, a stream has only its labels and 311 other strings.
fn caption(region: &Region, atlas: &mut Atlas, metrics: Metrics) -> Result<(ArrayVec<(Word, u32), 12>, u32)> {
    let (mut words, mut pen) = (ArrayVec::new(), 0);
    let mut add = |text: &str, space: u32| {
        let word = atlas.word(text)?;
        words.push((word, pen + space - metrics.margin));
        pen += space + word.width - 2 * metrics.margin;
        Result::Ok(())
    };
    if !label(region).is_empty() {
        add(label(region), metrics.space)?;
    }
    let mut text = ArrayString::<24>::new();
    if let Some(confidence) = region.confidence.filter(|confidence| !confidence.is_nan()) {
        let _ = write!(text, "{}%", (confidence.clamp(0.0, 1.0) * 100.0 + 0.5) as u32);
        add(&text, metrics.space)?;
    }
    if let Some(track) = region.track {
        text.clear();
        let _ = write!(text, "#{track}");
        let first = 3 - (text.len() + 1) % 2;
        add(&text[..first], metrics.space)?;
        (first..text.len()).step_by(2).try_for_each(|start| add(&text[start..start + 2], 0))?;
    }
    Ok((words, pen))
}

/// Adds the layers of a box's caption, whose masks are in frame 0. It stands on the box, or hangs inside it where
/// there is no room in `picture`.
pub fn add_caption(
    layers: &mut Vec<Layer>,
    (region, shown): (&Region, Rect),
    picture: Rect,
    atlas: &mut Atlas,
    metrics: Metrics,
) -> Result<()> {
    let (words, end) = caption(region, atlas, metrics)?;
    if words.is_empty() {
        return Ok(());
    }
    let size = [end + metrics.space, metrics.height];
    let above = shown.start[1].checked_sub(size[1]).filter(|&top| top >= picture.start[1]);
    let wanted = [shown.start[0], above.unwrap_or(shown.start[1])];
    let [left, top] =
        [0, 1].map(|a| wanted[a].min(picture.end(a).saturating_sub(size[a])).max(picture.start[a]) as i32);
    layers.push(Layer::new(Paint { colour: colour(region), shape: Shape::Fill }, Area { start: [left, top], size }));
    layers.extend(words.into_iter().map(|(Word { corner, width }, start)| {
        let area = Area { start: [left + start as i32, top], size: [width, size[1]] };
        Layer::new(Paint { colour: INK, shape: Shape::Mask { frame: 0, corner } }, area)
    }));
    Ok(())
}
