// SPDX-License-Identifier: MPL-2.0
//! Where graphics that are attached to a frame go when the frame is cropped, turned and scaled.

use super::geometry::{Area, Placement};
use crate::video::media::Rect;

/// Positions are held to this, so that an area's size fits its type.
const FAR: f64 = (1u32 << 30) as f64;

impl Placement {
    /// For a frame that stays as it is.
    pub fn unchanged(size: [u32; 2]) -> Placement {
        Placement { crop: Rect::whole(size), picture: Rect::whole(size).into(), orientation: Default::default() }
    }

    /// Where an area of the source goes, to the nearest pixel, if any of it shows in an output of `size`.
    pub fn output_area(&self, area: Area, size: [u32; 2]) -> Option<Area> {
        let (mut out, shown) = (area, self.picture.within(size).filter(|_| !area.size.contains(&0))?);
        for axis in 0..2 {
            let along = self.orientation.source_axis(axis);
            let start = f64::from(area.start[along]) - f64::from(self.crop.start[along]);
            let mut edges = [start, start + f64::from(area.size[along])];
            if self.orientation.mirrors[axis] {
                edges = [edges[1], edges[0]].map(|edge| f64::from(self.crop.size[along]) - edge);
            }
            let placed = |edge: f64| f64::from(self.picture.start[axis]) + edge / self.scale(axis);
            let [low, high] = edges.map(|edge| placed(edge).round().clamp(-FAR, FAR));
            if edges[1] <= 0.0 {
                return None;
            }
            (out.start[axis], out.size[axis]) = (low as i32, (high - low).max(1.0) as u32);
        }
        out.within(size).is_some_and(|rect| rect.meets(&shown)).then_some(out)
    }

    /// Keeps an [`output_area`](Placement::output_area) off the borders and off other pictures. Gives the part of its
    /// `pixels`, which run along the output's axes, that is left, and where that goes.
    pub fn confine(&self, mut area: Area, pixels: [u32; 2], size: [u32; 2]) -> (Rect, Area) {
        let (mut crop, shown) = (Rect::whole(pixels), self.picture.within(size).unwrap_or(Rect::whole(size)));
        for axis in 0..2 {
            let (start, length, count) =
                (i64::from(area.start[axis]), i64::from(area.size[axis]), i64::from(pixels[axis]));
            // The output's own edges cut a layer exactly.
            let low = if shown.start[axis] > 0 { start.max(shown.start[axis].into()) } else { start };
            let high =
                if shown.end(axis) < size[axis] { i64::from(shown.end(axis)) } else { i64::MAX }.min(start + length);
            let [first, end] = [low, high].map(|edge| (2 * (edge - start) * count + length) / (2 * length));
            let first = first.min(count - 1);
            let end = end.max(first + 1);
            crop.start[axis] = if self.orientation.mirrors[axis] { count - end } else { first } as u32;
            (crop.size[axis], area.start[axis], area.size[axis]) =
                ((end - first) as u32, low as i32, (high - low) as u32);
        }
        (crop, area)
    }
}
