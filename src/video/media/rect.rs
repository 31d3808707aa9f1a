// SPDX-License-Identifier: MPL-2.0
//! A part of a frame. Pairs are `[x, y]`.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rect {
    pub start: [u32; 2],
    pub size: [u32; 2],
}

impl Rect {
    pub fn whole(size: [u32; 2]) -> Self {
        Rect { start: [0, 0], size }
    }

    pub fn end(&self, axis: usize) -> u32 {
        self.start[axis] + self.size[axis]
    }

    pub fn meets(&self, other: &Rect) -> bool {
        (0..2).all(|axis| self.start[axis] < other.end(axis) && other.start[axis] < self.end(axis))
    }

    pub fn area(&self) -> u64 {
        u64::from(self.size[0]) * u64::from(self.size[1])
    }

    pub fn intersection(&self, other: &Rect) -> Option<Rect> {
        let start = [0, 1].map(|axis| self.start[axis].max(other.start[axis]));
        self.meets(other)
            .then(|| Rect { start, size: [0, 1].map(|axis| self.end(axis).min(other.end(axis)) - start[axis]) })
    }

    /// The smallest that holds both.
    pub fn union(&self, other: &Rect) -> Rect {
        let start = [0, 1].map(|axis| self.start[axis].min(other.start[axis]));
        Rect { start, size: [0, 1].map(|axis| self.end(axis).max(other.end(axis)) - start[axis]) }
    }

    /// The tiles of this size that it touches.
    pub fn in_tiles(&self, tile: [u32; 2]) -> Rect {
        let start = [0, 1].map(|axis| self.start[axis] / tile[axis]);
        Rect { start, size: [0, 1].map(|axis| self.end(axis).div_ceil(tile[axis]) - start[axis]) }
    }

    /// Whether it is a part, and not an empty one, of a frame of `size`.
    pub fn lies_in(&self, size: [u32; 2]) -> bool {
        (0..2).all(|a| self.size[a] > 0 && self.start[a].checked_add(self.size[a]).is_some_and(|end| end <= size[a]))
    }
}

impl fmt::Display for Rect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{} at ({}, {})", self.size[0], self.size[1], self.start[0], self.start[1])
    }
}
