// SPDX-License-Identifier: MPL-2.0
//! A frame on the device as kernels see it, whoever owns it.

use super::abi;
use crate::video::media::Picture;
use crate::video::media::format::CHANNELS;
use crate::video::media::layout::Planes;

#[derive(Debug, Clone, Copy)]
pub struct PlaneView {
    pub address: u64,
    pub pitch: usize,
    /// The bytes that may be read from the start of the last row.
    pub room: usize,
}

pub type View = Planes<PlaneView>;

/// The power of two, up to 16, that every row starts on.
pub fn alignment(view: &View) -> u32 {
    1 << view.iter().fold(16, |bits, plane| bits | plane.address | plane.pitch as u64).trailing_zeros()
}

/// Each channel's plane in a picture or in one of its fields, from the frame's origin.
#[derive(Clone)]
pub struct Channels {
    shapes: [Option<(usize, abi::Plane)>; CHANNELS],
    field: Option<u32>,
}

impl Channels {
    pub fn new(picture: &Picture, field: Option<u32>) -> Self {
        let mut shapes = [None; CHANNELS];
        for (c, channel) in picture.format.present() {
            let size = [0, 1].map(|axis| picture.grid(c, axis, field).covering(0..picture.size[axis]).end);
            let row_bytes = picture.format.row_bytes(channel.plane, picture.size[0]) as u32;
            shapes[c] = Some((channel.plane, abi::Plane { size, row_bytes, ..Default::default() }));
        }
        Channels { shapes, field }
    }

    pub fn size(&self) -> [u32; 2] {
        self.shapes[0].map(|(_, plane)| plane.size).unwrap_or_default()
    }

    pub fn of(&self, view: &View) -> [abi::Plane; CHANNELS] {
        self.shapes.map(|shape| {
            let Some((index, plane)) = shape else { return abi::Plane::default() };
            let PlaneView { address, pitch, .. } = view[index];
            let first_row = u64::from(self.field.unwrap_or(0)) * pitch as u64;
            abi::Plane {
                address: address + first_row,
                pitch: (pitch << u32::from(self.field.is_some())) as u32,
                ..plane
            }
        })
    }
}
