// SPDX-License-Identifier: MPL-2.0
//! What happens to a source's colours between sampling and blending. No size bears on it.

use crate::video::media::Picture;
use crate::video::media::colour::Recolour;
use crate::video::media::format::{ALPHA, Format};
use crate::video::media::light::{Light, RemapMode, ToneMapping};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ColourOptions {
    pub gamma: RemapMode,
    pub primaries: RemapMode,
    pub tone_mapping: ToneMapping,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Operations {
    pub recolour: Recolour,
    /// The source has alpha, and there is a use for it.
    pub takes_alpha: bool,
}

impl Operations {
    pub fn new(source: &Picture, target: &Picture, options: &ColourOptions, blends: bool) -> Self {
        let ColourOptions { gamma, primaries, tone_mapping } = *options;
        let light = Light::between(&source.colour.encoding, &target.colour.encoding, gamma, primaries, tone_mapping);
        Operations {
            recolour: Recolour::new((&source.colour, &source.format), (&target.colour, &target.format), light),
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
