// SPDX-License-Identifier: MPL-2.0
//! Crop, orientation and borders: which part of the source lands where. Pairs are `[x, y]`.

use gst_video::VideoOrientationMethod as Direction;

use crate::video::media::Rect;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Orientation {
    /// The output's x runs along the source's y.
    pub transposes: bool,
    /// For each axis of the output, whether it runs backwards through the source.
    pub mirrors: [bool; 2],
}

const ORIENTATIONS: [(Direction, &str, bool, [bool; 2]); 8] = [
    (Direction::Identity, "rotate-0", false, [false, false]),
    (Direction::_90r, "rotate-90", true, [true, false]),
    (Direction::_180, "rotate-180", false, [true, true]),
    (Direction::_90l, "rotate-270", true, [false, true]),
    (Direction::Horiz, "flip-rotate-0", false, [true, false]),
    (Direction::Vert, "flip-rotate-180", false, [false, true]),
    (Direction::UlLr, "flip-rotate-270", true, [false, false]),
    (Direction::UrLl, "flip-rotate-90", true, [true, true]),
];

impl Orientation {
    /// `None` for `auto` and `custom`.
    pub fn of(direction: Direction) -> Option<Self> {
        let &(_, _, transposes, mirrors) = ORIENTATIONS.iter().find(|row| row.0 == direction)?;
        Some(Orientation { transposes, mirrors })
    }

    /// From the value of an `image-orientation` tag.
    pub fn from_tag(tag: &str) -> Option<Self> {
        Self::of(ORIENTATIONS.iter().find(|row| row.1 == tag)?.0)
    }

    pub fn direction(self) -> Direction {
        let row = ORIENTATIONS.iter().find(|row| (row.2, row.3) == (self.transposes, self.mirrors));
        row.map_or(Direction::Identity, |row| row.0)
    }

    /// The source's axis that an axis of the output runs along.
    pub fn source_axis(self, axis: usize) -> usize {
        axis ^ usize::from(self.transposes)
    }

    pub fn turn<T: Copy>(self, pair: [T; 2]) -> [T; 2] {
        [0, 1].map(|axis| pair[self.source_axis(axis)])
    }
}

/// The source's `crop`, turned by `orientation`, fills the output's `picture`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    pub crop: Rect,
    pub picture: Rect,
    pub orientation: Orientation,
}

impl Placement {
    /// Source pixels for each output pixel along an axis of the output.
    pub fn scale(&self, axis: usize) -> f64 {
        f64::from(self.orientation.turn(self.crop.size)[axis]) / f64::from(self.picture.size[axis])
    }

    pub fn scales(&self) -> bool {
        self.orientation.turn(self.crop.size) != self.picture.size
    }

    /// Whether every source pixel keeps its coordinates.
    pub fn is_still(&self) -> bool {
        self.crop == self.picture && self.orientation == Orientation::default()
    }

    /// Maps a coordinate along an axis of the output, where pixel `i` spans `i..i + 1`.
    pub fn source_along(&self, axis: usize, position: f64) -> f64 {
        let along = self.orientation.source_axis(axis);
        let travelled = (position - f64::from(self.picture.start[axis])) * self.scale(axis);
        if self.orientation.mirrors[axis] {
            f64::from(self.crop.end(along)) - travelled
        } else {
            f64::from(self.crop.start[along]) + travelled
        }
    }

    pub fn source_point(&self, point: [f64; 2]) -> [f64; 2] {
        self.orientation.turn([0, 1].map(|axis| self.source_along(axis, point[axis])))
    }

    /// The smallest part of the picture that covers what is left of `region` after the crop.
    pub fn output_region(&self, region: Rect) -> Option<Rect> {
        let mut out = self.picture;
        for axis in 0..2 {
            let along = self.orientation.source_axis(axis);
            let (from, length) = (u64::from(self.crop.start[along]), u64::from(self.crop.size[along]));
            let start = u64::from(region.start[along]);
            let [low, high] =
                [start, start + u64::from(region.size[along])].map(|edge| edge.clamp(from, from + length) - from);
            if low == high {
                return None;
            }
            let (low, high) = if self.orientation.mirrors[axis] { (length - high, length - low) } else { (low, high) };
            let extent = u64::from(self.picture.size[axis]);
            let (low, high) = (low * extent / length, (high * extent).div_ceil(length));
            out.start[axis] += low as u32;
            out.size[axis] = (high - low) as u32;
        }
        Some(out)
    }
}

/// The largest centred picture in `frame` whose sides are as `shape`'s, on multiples of `align`.
pub fn letterbox(shape: [u128; 2], frame: [u32; 2], align: [u32; 2]) -> Rect {
    let mut picture = Rect::whole(frame);
    for axis in 0..2 {
        // The length on this axis when the other is filled is `wanted / unit`.
        let (wanted, unit) = (u128::from(frame[1 - axis]) * shape[axis], shape[1 - axis]);
        if unit == 0 || wanted + unit > u128::from(frame[axis]) * unit {
            continue;
        }
        let n = u128::from(align[axis]);
        let length = ((2 * wanted + n * unit) / (2 * n * unit)).max(1) * n;
        picture.size[axis] = frame[axis].min(length as u32);
        picture.start[axis] = (frame[axis] - picture.size[axis]) / 2 / align[axis] * align[axis];
    }
    picture
}
