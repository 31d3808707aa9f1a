// SPDX-License-Identifier: MPL-2.0
//! One line of text in any script, as a mask: HarfRust shapes it, Skrifa gives its outlines and Zeno fills them.

use harfrust::{Direction, ShapeOptions, ShaperFont};
use skrifa::font::glyph::outline::PathElement;
use skrifa::{DrawMemory, Font, ScalerFont};
use unicode_bidi::ParagraphBidiInfo;
use zeno::{Command, Point};

use super::fonts::Fonts;

/// A longer line ends in an ellipsis.
const MAX_CHARACTERS: usize = 128;

/// How lines lie in their masks at one font size, in pixels.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Metrics {
    size: u32,
    pub height: u32,
    /// On either side, for ink that overhangs.
    pub margin: u32,
    /// Between words.
    pub space: u32,
}

impl Metrics {
    pub fn new(size: u32) -> Metrics {
        Metrics { size, height: (size * 4).div_ceil(3), margin: size.div_ceil(8), space: size.div_ceil(3) }
    }
}

/// A line's outlines, from the left end of its mask.
pub struct Line {
    metrics: Metrics,
    path: Vec<Command>,
    pen: f32,
    /// A character that no font has. It is written as its code point.
    pub missing: Option<char>,
}

/// Joiners, marks of direction and variation selectors: they steer the shaper, and need no glyph.
fn is_invisible(character: char) -> bool {
    matches!(u32::from(character),
        0xad | 0x61c | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0xfe00..=0xfe0f | 0xfeff | 0xe0000..=0xe0fff)
}

impl Line {
    pub fn new(fonts: &mut Fonts, text: &str, metrics: Metrics) -> Line {
        let mut line = Line { metrics, path: Vec::new(), pen: metrics.margin as f32, missing: None };
        // What is shown, and the font of each of its bytes.
        let (mut shown, mut numbers) = (String::new(), Vec::new());
        let ellipsis = text.chars().nth(MAX_CHARACTERS).map(|_| '…');
        for character in text.chars().take(MAX_CHARACTERS).chain(ellipsis) {
            let character = if character.is_control() || character.is_whitespace() { ' ' } else { character };
            let before = numbers.last().copied().unwrap_or(0);
            let font = if is_invisible(character) { Some(before) } else { fonts.find(character, before) };
            match font {
                Some(_) => shown.push(character),
                None => shown += &format!("[U+{:04X}]", u32::from(*line.missing.insert(character))),
            }
            numbers.resize(shown.len(), font.unwrap_or(0));
        }
        if shown.is_empty() {
            return line;
        }
        let (levels, runs) = ParagraphBidiInfo::new(&shown, None).visual_runs(0..shown.len());
        for run in runs {
            let (backwards, mut start) = (levels[run.start].is_rtl(), run.start);
            let mut pieces: Vec<_> = (numbers[run].chunk_by(usize::eq))
                .map(|same| (same[0], &shown[start..][..same.len()], start += same.len()))
                .collect();
            if backwards {
                pieces.reverse();
            }
            for (number, piece, ()) in pieces {
                fonts.get(number).into_iter().for_each(|font| line.add(font, piece, backwards));
            }
        }
        line
    }

    /// What a broken font cannot give is left out.
    fn add(&mut self, font: &Font, text: &str, backwards: bool) {
        let mut buffer = harfrust::Buffer::new();
        buffer.push_str(text);
        buffer.set_direction(if backwards { Direction::RightToLeft } else { Direction::LeftToRight });
        buffer.guess_segment_properties();
        if harfrust::shape(&ShaperFont::new(font), &mut buffer, ShapeOptions::default()).is_err() {
            return;
        }
        let size = self.metrics.size as f32;
        let (scaler, unit) =
            (ScalerFont::unhinted(font.clone(), Some(size)), size / f32::from(font.units_per_em().max(1)));
        for (glyph, position) in buffer.glyph_infos().iter().zip(buffer.glyph_positions()) {
            let mut elements: Vec<PathElement> = Vec::new();
            let _ =
                scaler.outline(glyph.glyph_id.into()).map(|outline| outline.draw(DrawMemory::Scratch, &mut elements));
            // The baseline is one em down.
            let origin = [self.pen + position.x_offset as f32 * unit, size - position.y_offset as f32 * unit];
            let at = |x: f32, y: f32| Point::new(origin[0] + x, origin[1] - y);
            self.path.extend(elements.into_iter().map(|element| match element {
                PathElement::MoveTo { x, y } => Command::MoveTo(at(x, y)),
                PathElement::LineTo { x, y } => Command::LineTo(at(x, y)),
                PathElement::QuadTo { cx0, cy0, x, y } => Command::QuadTo(at(cx0, cy0), at(x, y)),
                PathElement::CurveTo { cx0, cy0, cx1, cy1, x, y } => {
                    Command::CurveTo(at(cx0, cy0), at(cx1, cy1), at(x, y))
                }
                PathElement::Close => Command::Close,
            }));
            self.pen += position.x_advance as f32 * unit;
        }
    }

    /// Of its mask, with both margins.
    pub fn width(&self) -> u32 {
        (self.pen.round() as u32).max(self.metrics.margin).saturating_add(self.metrics.margin)
    }

    /// The coverage of each pixel in the first `width` columns, row by row.
    pub fn mask(&self, width: u32) -> Vec<u8> {
        zeno::Mask::new(&self.path).size(width, self.metrics.height).render().0
    }
}
