// SPDX-License-Identifier: MPL-2.0
//! What `separable` and `compose` are told of a job, as `layer.cuh` declares and explains it.

use bytemuck::{Pod, Zeroable};

use super::abi::{Conversion, Plane};
use crate::video::media::Rect;
use crate::video::media::format::CHANNELS;

pub const THREADS: u32 = 128;
pub const CELL: u32 = 4;
pub const INLINE_WORDS: usize = 152;

pub const PAINT: u32 = 1;
pub const MASKED: u32 = 2;
pub const REPLACES: u32 = 4;
pub const HIDES: u32 = 8;
pub const WEIGHTED: u32 = 16;
pub const PREMULTIPLIED: u32 = 32;
pub const REDUCED: u32 = 64;
pub const DENSE: u32 = 128;

/// The most that an entry can hold of a phase or of an outline's width.
pub const MOST_IN_ENTRY: u32 = 0xfff;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    pub members: u32,
    pub opens: u32,
    pub index: u32,
    pub per_cell: [u32; 2],
    pub taps: [u32; 2],
    pub windows: [u32; 2],
    pub place: [u32; CHANNELS],
    pub floats: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Spec {
    pub conversion: Conversion,
    /// Two classes for each of two grids.
    pub pass: [Pass; 4],
    pub passes: u32,
    pub method: u32,
    pub doubles: u32,
    pub transposes: u32,
    pub listed: u32,
    pub unitwise: u32,
    pub misaligned: u32,
    pub in_place: u32,
    pub pieces: u32,
    pub tabled: u32,
    pub repeats: u32,
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Params {
    pub target: [Plane; CHANNELS],
    pub slot_bytes: u64,
    pub table: u64,
    pub weights: u64,
    pub scratch: u64,
    pub frames: u64,
    pub cells_log2: [u32; 2],
    pub first_tile: u32,
    pub tiles: u32,
    pub prelude: u32,
    pub weights_pitch: u32,
    pub lanes_log2: u32,
    pub layers: u32,
    pub phase: u32,
    pub drawn: u32,
    pub fills: u32,
    pub entries: u32,
    pub background: [[u32; CHANNELS]; 2],
    pub words: [u32; INLINE_WORDS],
    pub grade: super::grade::Grade,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    start: u32,
    end: u32,
    bits: u32,
    pub body: u32,
}

impl Entry {
    pub fn new(rect: Rect, flags: u32, phase: u32, outline: u32, body: u32) -> Self {
        let (start, end) = (rect.start[0] | rect.start[1] << 16, rect.end(0) | rect.end(1) << 16);
        Entry { start, end, bits: flags | phase << 8 | outline << 20, body }
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub patch: u64,
    pub patch_pitch: u32,
    pub alpha: f32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Paint {
    pub head: Head,
    pub colour: [f32; 3],
    pub mask_pitch: u32,
    pub mask: u64,
    pub frame: u32,
    pub unused: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Planes {
    pub pitch: [u32; CHANNELS],
    pub offset: [u64; CHANNELS],
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layer {
    pub head: Head,
    pub frame: u32,
    pub slot: u32,
    pub field: u32,
    pub strip_log2: u32,
    pub planes: Planes,
}

#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    pub origin: i64,
    pub step: i64,
    pub first: u32,
    pub last: u32,
    pub low: u32,
    pub high: u32,
    pub width: f32,
    pub scale: [f32; 2],
    pub taps: u32,
    pub shift: u32,
    pub table_at: u32,
    pub layout: [u32; 2],
}

/// A plan's descriptors, and the scratch memory that they refer to.
#[derive(Default)]
pub struct Table {
    pub words: Vec<u32>,
    /// These follow the words on the device.
    pub weights_bytes: u32,
    pub scratch_bytes: u64,
}

impl Table {
    /// Returns its offset.
    pub fn push<T: Pod>(&mut self, items: &[T]) -> u32 {
        let offset = self.words.len() as u32 * 4;
        self.words.extend_from_slice(bytemuck::cast_slice(items));
        offset
    }

    pub fn set_entry(&mut self, index: usize, entry: Entry) {
        bytemuck::cast_slice_mut(&mut self.words[index * 4..][..4])[0] = entry;
    }

    /// The offset and the pitch of so many pixels of four floats, in scratch memory.
    pub fn reserve(&mut self, [width, height]: [u32; 2]) -> (u64, u32) {
        let offset = self.scratch_bytes;
        self.scratch_bytes += u64::from(width) * u64::from(height) * 16;
        (offset, width * 16)
    }
}
