// SPDX-License-Identifier: MPL-2.0
//! One picture or one colour, and the rectangle of the target that it goes to.

use std::fmt;

use super::filter::{Axis, Filter, Grid};
use super::geometry::{Area, Orientation, Placement};
use super::operations::ColourOptions;
use crate::video::media::{Picture, Rect};
use crate::video::{Refusal, check_size, refuse};

/// How the rows of a source are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fields {
    Progressive,
    /// Each field goes to the target's field of the same parity. Not for layers that stack.
    Woven,
    /// The rows of this parity make the whole picture.
    One(u32),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Source {
    pub crop: Rect,
    /// Its place among the frames that the job is run with.
    pub frame: usize,
    pub picture: Picture,
    pub orientation: Orientation,
    pub fields: Fields,
    pub filter: Filter,
    pub colour: ColourOptions,
    /// Its colours are weighted by its alpha already.
    pub premultiplied: bool,
}

impl Source {
    /// Upright and progressive, with the default filter and colour options.
    pub fn whole(frame: usize, picture: &Picture) -> Source {
        Source {
            crop: Rect::whole(picture.size),
            frame,
            picture: *picture,
            orientation: Orientation::default(),
            fields: Fields::Progressive,
            filter: Filter::default(),
            colour: ColourOptions::default(),
            premultiplied: false,
        }
    }

    /// With fewer than four rows a field could lack chroma, so such a crop counts as progressive.
    pub fn with_fields(self, fields: Fields) -> Source {
        Source { fields: if self.crop.size[1] >= 4 { fields } else { Fields::Progressive }, ..self }
    }

    pub(super) fn check(&self, stacks: bool) -> Result<(), Refusal> {
        let (crop, [width, height]) = (self.crop, self.picture.size);
        check_size(width, height)?;
        if !crop.lies_in(self.picture.size) {
            refuse!("the crop is {crop}, but the frame is {width}x{height}");
        }
        if self.fields == Fields::Woven && self.orientation.transposes {
            refuse!(
                "interlaced video cannot take a quarter turn, which would mix its fields: put cudadeinterlace first"
            );
        }
        if self.with_fields(self.fields).fields != self.fields || (stacks && self.fields == Fields::Woven) {
            refuse!("a crop of {crop} cannot be read as {:?}", self.fields);
        }
        Ok(())
    }

    /// The target's fields that it is drawn in, one after the other.
    pub fn target_fields(&self, target: &Picture) -> &'static [Option<u32>] {
        if self.fields == Fields::Woven { &[Some(0), Some(1)][..target.size[1].min(2) as usize] } else { &[None] }
    }

    /// Its own field that is read for one of those.
    pub fn field(&self, target_field: Option<u32>) -> Option<u32> {
        if let Fields::One(parity) = self.fields { Some(parity) } else { target_field }
    }

    /// The filter from a class of its channels to a grid of `target`, along an axis of that.
    pub fn axis(
        &self,
        area: Area,
        target: &Picture,
        field: Option<u32>,
        [grid, class]: [usize; 2],
        axis: usize,
    ) -> Axis {
        // Channel 0 stands for the pixel grid and for class 0, and channel 1 for the others.
        let from = Grid::of(&self.picture, class, self.orientation.source_axis(axis), self.field(field));
        let placement = Placement { crop: self.crop, picture: area, orientation: self.orientation };
        Axis::new(placement, axis, from, Grid::of(target, grid, axis, field), self.filter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Fill,
    /// So many pixels wide, inside the part of the area that is in the target.
    Outline(u32),
    /// Through the bytes of a frame's first plane, one for each pixel from `corner` on.
    Mask {
        frame: usize,
        corner: [u32; 2],
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Paint {
    /// ARGB, in sRGB. On an HDR target its white is 203 nits.
    pub colour: u32,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a box would be an allocation for each layer of each frame")]
pub enum Content {
    Frame(Source),
    Paint(Paint),
}

impl From<Source> for Content {
    fn from(source: Source) -> Self {
        Content::Frame(source)
    }
}

impl From<Paint> for Content {
    fn from(paint: Paint) -> Self {
        Content::Paint(paint)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Blend {
    #[default]
    Over,
    /// Its colour and its alpha replace what is under it.
    Source,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layer {
    pub area: Area,
    /// Multiplies the content's own.
    pub alpha: f32,
    pub blend: Blend,
    pub slot: u32,
    pub content: Content,
}

impl Layer {
    pub fn new(content: impl Into<Content>, area: Area) -> Layer {
        Layer { area, alpha: 1.0, blend: Blend::Over, slot: 0, content: content.into() }
    }

    pub fn source(&self) -> Option<&Source> {
        if let Content::Frame(source) = &self.content { Some(source) } else { None }
    }

    pub fn placement(&self) -> Option<Placement> {
        self.source().map(|source| Placement { crop: source.crop, picture: self.area, orientation: source.orientation })
    }

    /// The part of a target of `size` that it can change.
    pub fn visible(&self, size: [u32; 2]) -> Option<Rect> {
        self.area.within(size).filter(|_| self.alpha > 0.0 || self.blend == Blend::Source)
    }

    /// Whether nothing under it shows through any of its area.
    pub fn hides(&self) -> bool {
        let opaque = match &self.content {
            Content::Frame(source) => !source.picture.format.has_alpha(),
            Content::Paint(Paint { colour, shape: Shape::Fill }) => colour >> 24 == 0xff,
            Content::Paint(_) => return false,
        };
        self.blend == Blend::Source || (opaque && self.alpha >= 1.0)
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.content {
            Content::Frame(Source { crop, picture, fields, .. }) => write!(f, "{crop} of {picture} ({fields:?})")?,
            Content::Paint(Paint { colour, shape }) => write!(f, "{colour:#010x} ({shape:?})")?,
        }
        write!(f, " to {} in slot {}", self.area, self.slot)
    }
}
