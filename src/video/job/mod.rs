// SPDX-License-Identifier: MPL-2.0
//! What to do with pictures. Every element describes its work as a [`Job`], and `kernels` carries that out.

mod attached;
pub mod debayer;
pub mod deinterlace;
pub mod filter;
pub mod geometry;
mod layer;
pub mod lens;
pub mod operations;
mod options;
pub mod phases;
#[cfg(test)]
mod tests;
pub mod warp;

use std::fmt;

use gst::glib;

pub use layer::{Blend, Content, Fields, Layer, Paint, Shape, Source};
pub use options::Options;

use self::operations::{Grade, Operations};
use super::media::format::AYUV64;
use super::media::{Picture, Rect};
use super::{Refusal, check_size, refuse};

/// A block keeps a bit for each in shared memory.
pub const MAX_LAYERS: usize = 1 << 17;
/// With two fields each, they are the third dimension of a grid.
pub const MAX_SLOTS: u32 = 16384;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDither")]
pub enum Dither {
    #[default]
    #[enum_value(name = "Round to the nearest code", nick = "none")]
    None,
    #[enum_value(name = "Ordered 8x8 Bayer dither", nick = "bayer")]
    Bayer,
}

/// What shows where no layer does. Colours are ARGB.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Background {
    /// Nothing is blended: each layer is a frame with a slot of its own, and has this round it, in the
    /// target's own primaries and transfer. A slot with no layer is left as it is.
    Border(u32),
    /// In sRGB, as a [`Paint`] is.
    Colour(u32),
    /// Grey squares of 8 pixels.
    Checker,
    /// What the target holds. Only the pixels near a layer are read and written.
    Target,
}

/// How a source's samples become the target's. Any but the first is for a job of one layer, in no batch.
#[derive(Debug, Clone, PartialEq)]
pub enum Sampler {
    /// By each layer's filter.
    Separable,
    /// Names its own frames, so the job has no layers.
    Deinterlace(deinterlace::Deinterlace),
    Debayer(debayer::Debayer),
    /// The map leads to the pixels of the whole frame, and the border shows outside the crop.
    Warp(Box<lens::Map>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    /// The lowest first.
    pub layers: Vec<Layer>,
    pub target: Picture,
    /// For a batch, how many such pictures lie one after the other, with no padding. It needs [`Background::Border`].
    pub slots: Option<u32>,
    pub background: Background,
    pub dither: Dither,
    pub sampler: Sampler,
    /// Only for one layer that [`Sampler::Separable`] reads.
    pub grade: Grade,
}

impl Job {
    pub fn new(target: &Picture, background: Background, layers: Vec<Layer>) -> Job {
        Job {
            layers,
            target: *target,
            slots: None,
            background,
            dither: Dither::None,
            sampler: Sampler::Separable,
            grade: Grade::default(),
        }
    }

    /// Whether its layers go over one another.
    pub fn stacks(&self) -> bool {
        !matches!(self.background, Background::Border(_))
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_size(self.target.size[0], self.target.size[1])?;
        let (slots, layers) = (self.slots.unwrap_or(1), self.layers.len());
        if layers > MAX_LAYERS || slots > MAX_SLOTS {
            refuse!("{layers} layers in {slots} slots are past the limits of {MAX_LAYERS} and {MAX_SLOTS}");
        }
        let misplaced = |layer: &Layer| layer.slot >= slots || !(self.stacks() || layer.source().is_some());
        if self.layers.iter().any(misplaced)
            || (self.grade.is_set() && (layers != 1 || self.stacks() || self.sampler != Sampler::Separable))
            || if self.stacks() { self.slots.is_some() } else { layers > slots as usize }
        {
            refuse!("the layers do not suit their target: {self}");
        }
        self.layers.iter().filter_map(Layer::source).try_for_each(|source| source.check(self.stacks()))
    }

    /// What happens to a source's colours on their way to the target.
    pub fn operations(&self, source: &Source) -> Operations {
        Operations::new(&source.picture, &self.target, &source.colour, &self.grade, self.stacks())
    }

    /// Whether a layer's colours are weighted by its alpha as they are filtered, so that transparent pixels do not bleed.
    pub fn weighs(&self, layer: &Layer) -> bool {
        let filters = layer.placement().is_some_and(|placement| placement.scales())
            || layer.source().is_some_and(|source| matches!(source.fields, Fields::One(_)))
            || (self.stacks() && self.target.format.is_subsampled());
        let straight = layer.source().is_some_and(|source| source.picture.format.has_alpha() && !source.premultiplied);
        straight
            && filters
            && !matches!(self.sampler, Sampler::Warp(_))
            && (self.stacks() || self.target.format.has_alpha())
    }

    /// Weighting needs a colour for each alpha sample. For a layer that lacks those, a job that gives
    /// them with no rounding, and the source that the layer then has, in the frame numbered `frame`.
    pub fn widening(&self, layer: &Layer, frame: usize) -> Option<(Job, Source)> {
        let source = layer.source().filter(|source| source.picture.format.is_subsampled() && self.weighs(layer))?;
        let colour = source.picture.colour.with_fraction_bits(16 - source.picture.format.depth());
        let picture = Picture { format: AYUV64, colour, cosited: [false; 2], ..source.picture };
        let fields = if source.fields == Fields::Progressive { source.fields } else { Fields::Woven };
        let unscaled = Source { crop: source.crop, fields, ..Source::whole(source.frame, &source.picture) };
        let job = Job::new(&picture, Background::Border(0), vec![Layer::new(unscaled, source.crop.into())]);
        Some((job, Source { frame, picture, ..*source }))
    }

    /// Whether the target would be the same bytes as the one source.
    pub fn is_identity(&self) -> bool {
        let ([layer], target) = (&self.layers[..], &self.target) else { return false };
        layer.source().is_some_and(|source @ Source { picture, .. }| {
            (picture.size, picture.cosited, picture.format) == (target.size, target.cosited, target.format)
                && (source.crop, layer.area) == (Rect::whole(target.size), source.crop.into())
                && source.orientation == Default::default()
                && !matches!(source.fields, Fields::One(_))
                && !self.stacks()
                && self.grade.is_identity()
                && self.operations(source).recolour.is_identity(&picture.format)
        })
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.slots.iter().try_for_each(|slots| write!(f, "{slots} x "))?;
        write!(f, "{} on {:x?}", self.target, self.background)?;
        self.layers.iter().try_for_each(|layer| write!(f, "; {layer}"))
    }
}
