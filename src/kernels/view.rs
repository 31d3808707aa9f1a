// SPDX-License-Identifier: MPL-2.0
//! A frame on the device as kernels see it, whoever owns it.

use super::abi;
use crate::video::job::filter::Grid;
use crate::video::media::Picture;
use crate::video::media::format::CHANNELS;
use crate::video::media::layout::Planes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlaneView {
    pub address: u64,
    pub pitch: usize,
    pub rows: usize,
    /// The bytes that may be read from the start of the last row.
    pub room: usize,
}

pub type View = Planes<PlaneView>;

/// What a plan's addresses count from, so that it serves every frame of one layout.
pub fn base(view: &View) -> u64 {
    view.first().map_or(0, |plane| plane.address & !15)
}

/// The planes as they lie from their [`base`].
pub fn relative(view: &View) -> impl Iterator<Item = PlaneView> {
    let base = base(view);
    view.iter().map(move |plane| PlaneView { address: plane.address.wrapping_sub(base), ..*plane })
}

/// The power of two, up to 16, that every row starts on.
pub fn alignment(view: &View) -> u32 {
    1 << view.iter().fold(16, |bits, plane| bits | plane.address | plane.pitch as u64).trailing_zeros()
}

/// A picture from `address` on, with its planes one after the other and their pitches multiples of `align`.
pub fn stacked(picture: &Picture, mut address: u64, align: usize) -> View {
    let place = |(row_bytes, rows): (usize, usize)| {
        let pitch = row_bytes.next_multiple_of(align);
        let plane = PlaneView { address, pitch, rows, room: pitch };
        address += (pitch * rows) as u64;
        plane
    };
    picture.format.planes(picture.size).map(place).collect()
}

pub fn bytes(view: &View) -> usize {
    view.iter().map(|plane| plane.pitch * plane.rows).sum()
}

/// Whether it has room for the picture.
pub fn holds(view: &View, picture: &Picture) -> bool {
    picture.format.planes(picture.size).enumerate().all(|(index, (row_bytes, rows))| {
        view.get(index).is_some_and(|plane| plane.rows >= rows && plane.pitch.min(plane.room) >= row_bytes)
    })
}

/// Each channel's plane in a picture that `view` holds, or in one of its fields.
pub fn channels(view: &View, picture: &Picture, field: Option<u32>) -> [abi::Plane; CHANNELS] {
    let mut planes = [abi::Plane::default(); CHANNELS];
    for (c, channel) in picture.format.present() {
        let PlaneView { address, pitch, .. } = view[channel.plane];
        planes[c] = abi::Plane {
            address: address.wrapping_add(u64::from(field.unwrap_or(0)) * pitch as u64),
            pitch: (pitch << u32::from(field.is_some())) as u32,
            size: [0, 1].map(|axis| Grid::of(picture, c, axis, field).covering(0..picture.size[axis]).end),
            row_bytes: picture.format.row_bytes(channel.plane, picture.size[0]) as u32,
        };
    }
    planes
}

/// Planes from a [`relative`] view, in the frame at `base`.
pub fn rebase(planes: &mut [abi::Plane; CHANNELS], base: u64) {
    planes.iter_mut().for_each(|plane| plane.address = plane.address.wrapping_add(base));
}
