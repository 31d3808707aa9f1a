// SPDX-License-Identifier: MPL-2.0
//! What happens to a source's colours between sampling and blending. No size bears on it.

use std::sync::Arc;

use crate::video::media::Picture;
use crate::video::media::colour::Recolour;
use crate::video::media::format::{ALPHA, Format};
use crate::video::media::light::{Light, RemapMode, ToneMapping};
use crate::video::media::lut::Lut;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ColourOptions {
    pub gamma: RemapMode,
    pub primaries: RemapMode,
    pub tone_mapping: ToneMapping,
}

/// A gain and then a LUT. Their values are the data of a launch, so no new one is compiled for.
#[derive(Debug, Clone, Default)]
pub struct Grade {
    /// Multiplies the signal, about black.
    pub gain: Option<f64>,
    pub lut: Option<Arc<Lut>>,
    /// There is a LUT, if only the identity, in place of the automatic tone and gamut mapping.
    pub replaces_mapping: bool,
}

impl Grade {
    /// All that a kernel is compiled for.
    pub fn kind(&self) -> [bool; 3] {
        [self.is_set(), self.lut.is_some(), self.replaces_mapping]
    }

    pub fn is_set(&self) -> bool {
        self.gain.is_some() || self.lut.is_some()
    }

    pub fn is_identity(&self) -> bool {
        self.gain.is_none_or(|gain| gain == 1.0) && self.lut.is_none()
    }
}

/// Equal grades are carried out by the same launches, whatever their values.
impl PartialEq for Grade {
    fn eq(&self, other: &Self) -> bool {
        let shape = |lut: &Lut| (lut.shaper.is_some(), lut.packed.as_ref().map(|packed| packed.words.len()));
        self.kind() == other.kind() && self.lut.as_deref().map(shape) == other.lut.as_deref().map(shape)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Operations {
    pub recolour: Recolour,
    /// A [`Grade`] changes the matrices, from one launch to the next.
    pub graded: bool,
    /// The source has alpha, and there is a use for it.
    pub takes_alpha: bool,
}

impl Operations {
    pub fn new(source: &Picture, target: &Picture, options: &ColourOptions, grade: &Grade, blends: bool) -> Self {
        let ColourOptions { gamma, primaries, tone_mapping } = *options;
        let [gamma, primaries] = [gamma, primaries]
            .map(|mode| if grade.replaces_mapping && mode == RemapMode::Auto { RemapMode::None } else { mode });
        let light = Light::between(&source.colour.encoding, &target.colour.encoding, gamma, primaries, tone_mapping);
        Operations {
            recolour: Recolour::new(
                (&source.colour, &source.format),
                (&target.colour, &target.format),
                grade.lut.is_some(),
                light,
            ),
            graded: grade.is_set(),
            takes_alpha: source.format.has_alpha() && (blends || target.format.has_alpha()),
        }
    }

    /// A bit for each source channel that is sampled on the target's pixel grid and on its chroma grid, in two
    /// classes: those with a sample for each pixel, and subsampled chroma.
    pub fn members(&self, source: &Format, target: &Format) -> [[u32; 2]; 2] {
        let alpha = u32::from(self.takes_alpha) << ALPHA;
        let needs = match target.is_subsampled() {
            false => [self.recolour.inputs_of(0..3) | alpha, 0],
            // A subsampled source is widened before it is weighted.
            true if source.is_subsampled() => [self.recolour.inputs_of(0..1) | alpha, self.recolour.inputs_of(1..3)],
            true => [0..1, 1..3].map(|outputs| self.recolour.inputs_of(outputs) | alpha),
        };
        let chroma = if source.is_subsampled() { 0b0110 } else { 0 };
        needs.map(|needs| [needs & !chroma, needs & chroma])
    }
}
