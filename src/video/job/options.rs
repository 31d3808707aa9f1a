// SPDX-License-Identifier: MPL-2.0
//! The converters' options, and the layer and the pass that they make of a frame.

use super::filter::Filter;
use super::geometry::{Margins, Orientation, letterbox};
use super::operations::ColourOptions;
use super::{Background, Dither, Fields, Layer, Pass, Source};
use crate::video::media::{Picture, Rect};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Options {
    /// For the element to cut from each frame's own crop.
    pub margins: Margins,
    pub filter: Filter,
    pub add_borders: bool,
    /// ARGB.
    pub border_colour: u32,
    pub orientation: Orientation,
    pub dither: Dither,
    pub colour: ColourOptions,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            margins: Margins::default(),
            filter: Filter::default(),
            add_borders: true,
            border_colour: 0xff00_0000,
            orientation: Orientation::default(),
            dither: Dither::default(),
            colour: ColourOptions::default(),
        }
    }
}

impl Options {
    /// The crop of a frame, as large as it goes in `target`.
    pub fn layer(&self, frame: usize, picture: &Picture, crop: Rect, fields: Fields, target: &Picture) -> Layer {
        let Options { filter, orientation, colour, .. } = *self;
        let mut area = Rect::whole(target.size);
        if self.add_borders {
            let shown =
                orientation.turn([0, 1].map(|a| u128::from(crop.size[a]) * u128::from(picture.pixel_aspect[a])));
            let shape = [0, 1].map(|axis| shown[axis] * u128::from(target.pixel_aspect[1 - axis]));
            let shift = target.format.shift;
            area = letterbox(shape, target.size, [1 << shift[0], 1 << shift[1] << u32::from(fields == Fields::Woven)]);
        }
        let source = Source { crop, orientation, filter, colour, ..Source::whole(frame, picture) };
        Layer::new(source.with_fields(fields), area.into())
    }

    pub fn pass(&self, target: &Picture, layers: Vec<Layer>) -> Pass {
        Pass { dither: self.dither, ..Pass::new(target, Background::Border(self.border_colour), layers) }
    }

    /// One frame to another, field by field if it is interlaced.
    pub fn convert(&self, picture: &Picture, crop: Rect, target: &Picture) -> Pass {
        let fields = if picture.interlaced { Fields::Woven } else { Fields::Progressive };
        self.pass(target, vec![self.layer(0, picture, crop, fields, target)])
    }
}
