// SPDX-License-Identifier: MPL-2.0
//! What happens to a source's colours between sampling and blending. No size bears on it.

use std::fmt;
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

impl ColourOptions {
    /// For a layer whose LUT takes the place of the automatic tone and gamut mapping.
    pub fn without_automatic_mapping(self) -> Self {
        let [gamma, primaries] =
            [self.gamma, self.primaries].map(|mode| if mode == RemapMode::Auto { RemapMode::None } else { mode });
        ColourOptions { gamma, primaries, ..self }
    }
}

/// Each works on the source's R'G'B'. Its values are the data of a launch, so no kernel is compiled for new ones.
#[derive(Debug, Clone)]
pub enum Operation {
    /// Multiplies the signal, about black.
    Gain(f64),
    Lut(Arc<Lut>),
}

impl Operation {
    pub fn lut(&self) -> Option<&Arc<Lut>> {
        if let Operation::Lut(lut) = self { Some(lut) } else { None }
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Operation::Gain(own), Operation::Gain(other)) => own == other,
            (Operation::Lut(own), Operation::Lut(other)) => Arc::ptr_eq(own, other) || own == other,
            _ => false,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Operation::Gain(gain) => write!(f, "gain {gain}"),
            Operation::Lut(_) => write!(f, "LUT"),
        }
    }
}

/// All that a kernel is compiled for, of the way from a source's codes to a target's.
#[derive(Debug, Clone, PartialEq)]
pub struct ColourTransform {
    pub recolour: Recolour,
    /// There are operations, which change the matrices from one launch to the next.
    pub graded: bool,
    pub takes_alpha: bool,
}

impl ColourTransform {
    pub fn new(
        [from, to]: [&Picture; 2],
        options: &ColourOptions,
        operations: &[Operation],
        takes_alpha: bool,
    ) -> Self {
        let ColourOptions { gamma, primaries, tone_mapping } = *options;
        let light = Light::between(&from.colour.encoding, &to.colour.encoding, gamma, primaries, tone_mapping);
        let has_lut = operations.iter().any(|operation| operation.lut().is_some());
        let recolour = Recolour::new((&from.colour, &from.format), (&to.colour, &to.format), has_lut, light);
        ColourTransform { recolour, graded: !operations.is_empty(), takes_alpha }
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
