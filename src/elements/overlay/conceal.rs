// SPDX-License-Identifier: MPL-2.0
//! Pixelation: each region becomes a few cells of its own means.

use crate::memory::{Frame, Result};
use crate::runtime::Queue;
use crate::video::job::{Layer, Sampler, Source};
use crate::video::media::format::{self, ALPHA};
use crate::video::media::{Picture, Rect};

/// Along a region's longer side, unless that makes them smaller than this many pixels.
const CELLS: u32 = Sampler::MOST_CELLS;

/// Draws a region of frame 0 in its own place.
pub fn layer(picture: &Picture, region: &Rect) -> Layer {
    let side = region.size[0].max(region.size[1]).div_ceil(CELLS).max(CELLS);
    let cells = region.size.map(|length| ((length + side / 2) / side).max(1));
    // A shape in the alpha channel would give as much away as one in the colours, so a mosaic is opaque.
    let mut source = Source { crop: *region, ..Source::whole(0, picture) };
    source.picture.format.channels[ALPHA] = format::planar(8, &[])[ALPHA];
    Layer::new(Sampler::Pixelate(source, cells), (*region).into())
}

pub fn pixelate(queue: &mut Queue, picture: &Picture, frame: &Frame, regions: &[Rect]) -> Result<()> {
    let layers = regions.iter().map(|region| layer(picture, region)).collect();
    queue.draw_over(layers, std::slice::from_ref(frame), picture, frame)
}
