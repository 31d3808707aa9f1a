// SPDX-License-Identifier: MPL-2.0
//! Pixelation: a batch shrinks each region to a few cells, and a second job enlarges those in its place.

use crate::memory::{Frame, Result};
use crate::runtime::Queue;
use crate::video::job::filter::{Filter, Method};
use crate::video::job::{Background, Job, Layer, Source};
use crate::video::media::format::{self, ALPHA, Family};
use crate::video::media::{Picture, Rect};

/// Along a region's longer side, unless that makes them smaller than this many pixels.
const CELLS: u32 = 8;
/// Regions in one batch. Large ones take scratch memory while they shrink.
const SLOTS: usize = 256;

fn cells(region: &Rect) -> [u32; 2] {
    let side = region.size[0].max(region.size[1]).div_ceil(CELLS).max(CELLS);
    region.size.map(|length| ((length + side / 2) / side).max(1))
}

/// The job that shrinks `regions` of frame 0, and the one that draws them back from its batch.
pub fn jobs(picture: &Picture, regions: &[Rect]) -> [Job; 2] {
    let argb = format::rgb("ARGB64", format::AYUV64.channels);
    let format = if picture.format.family == Family::Rgb { argb } else { format::AYUV64 };
    let slot = Picture { format, size: [CELLS; 2], cosited: [false; 2], interlaced: false, ..*picture };
    let batch = Picture { size: [CELLS, CELLS * SLOTS as u32], ..slot };
    // A shape in the alpha channel would give as much away as one in the colours, so a mosaic is opaque.
    let opaque = |mut picture: Picture, crop, method| {
        picture.format.channels[ALPHA] = format::planar(8, &[])[ALPHA];
        Source { crop, filter: Filter { method, antialias: true }, ..Source::whole(0, &picture) }
    };
    let (shrinking, enlarging) = (regions.iter().zip(0..))
        .map(|(region, slot)| {
            let mosaic = Rect { start: [0, slot * CELLS], size: cells(region) };
            let shrunk = Layer::new(opaque(*picture, *region, Method::Area), Rect::whole(mosaic.size).into());
            let enlarged = Layer::new(opaque(batch, mosaic, Method::Nearest), (*region).into());
            (Layer { slot, ..shrunk }, enlarged)
        })
        .unzip();
    [
        Job { slots: Some(SLOTS as u32), ..Job::new(&slot, Background::Border(0), shrinking) },
        Job::new(picture, Background::Target, enlarging),
    ]
}

pub fn pixelate(queue: &mut Queue, picture: &Picture, frame: &Frame, regions: &[Rect]) -> Result<()> {
    for regions in regions.chunks(SLOTS) {
        let (mosaics, [shrink, enlarge]) =
            (queue.bitmap(CELLS as usize * 8, CELLS as usize * SLOTS)?, jobs(picture, regions));
        queue.draw(&shrink, std::slice::from_ref(frame), &mosaics.run())?;
        queue.draw(&enlarge, &[mosaics.frame()], frame)?;
    }
    Ok(())
}
