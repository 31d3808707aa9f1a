// SPDX-License-Identifier: MPL-2.0
//! Crop, orientation and borders: which part of the source lands where. Pairs are `[x, y]`.

use std::fmt;

use gst_video::VideoOrientationMethod as Direction;

use crate::video::media::Rect;
use crate::video::{Refusal, refuse};

/// Pixels to cut from a picture's sides. None is negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Margins {
    pub left: i32,
    pub right: i32,
    pub top: i32,
    pub bottom: i32,
}

impl Margins {
    /// What is left of `whole`.
    pub fn cut(&self, whole: Rect) -> Result<Rect, Refusal> {
        let [left, right, top, bottom] = [self.left, self.right, self.top, self.bottom].map(i32::unsigned_abs);
        let [width, height] = whole.size;
        let size =
            [width.saturating_sub(left).saturating_sub(right), height.saturating_sub(top).saturating_sub(bottom)];
        if size.contains(&0) {
            refuse!(
                "crop-left={left} crop-right={right} crop-top={top} crop-bottom={bottom} leave nothing of {width}x{height}"
            );
        }
        Ok(Rect { start: [whole.start[0] + left, whole.start[1] + top], size })
    }
}

/// A rectangle that may hang off any edge of the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Area {
    pub start: [i32; 2],
    pub size: [u32; 2],
}

impl Area {
    /// The part of it in a frame of `size`, if there is one.
    pub fn within(&self, size: [u32; 2]) -> Option<Rect> {
        let edge = |axis: usize, length: u32| {
            (i64::from(self.start[axis]) + i64::from(length)).clamp(0, size[axis].into()) as u32
        };
        let start = [0, 1].map(|axis| edge(axis, 0));
        let size = [0, 1].map(|axis| edge(axis, self.size[axis]) - start[axis]);
        (!size.contains(&0)).then_some(Rect { start, size })
    }
}

impl From<Rect> for Area {
    fn from(rect: Rect) -> Self {
        Area { start: rect.start.map(|edge| edge.min(i32::MAX as u32) as i32), size: rect.size }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{} at ({}, {})", self.size[0], self.size[1], self.start[0], self.start[1])
    }
}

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
    pub picture: Area,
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

    /// The inverse of [`Placement::source_point`].
    pub fn output_point(&self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| {
            let origin = f64::from(self.picture.start[axis]);
            let travelled = point[self.orientation.source_axis(axis)] - self.source_along(axis, origin);
            origin + if self.orientation.mirrors[axis] { -travelled } else { travelled } / self.scale(axis)
        })
    }

    /// The smallest part of the picture that covers what is left of `region` after the crop, in an output of `size`.
    pub fn output_region(&self, region: Rect, size: [u32; 2]) -> Option<Rect> {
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
            out.start[axis] = out.start[axis].saturating_add_unsigned(low as u32);
            out.size[axis] = (high - low) as u32;
        }
        out.within(size)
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
