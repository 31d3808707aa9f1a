// SPDX-License-Identifier: MPL-2.0
//! A frame on the device as kernels see it, whoever owns it.

use super::conversion::Plane;
use crate::video::job::Image;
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
    /// A texture can start where it does.
    pub bindable: bool,
}

pub type View = Planes<PlaneView>;

/// What a plan's addresses count from, so that it serves every frame of one layout.
pub fn base(view: &View) -> u64 {
    view.first().map_or(0, |plane| plane.address & !15)
}

/// The planes as they lie from their [`base`].
fn relative(view: &View) -> impl Iterator<Item = PlaneView> {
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
        let plane = PlaneView { address, pitch, rows, room: pitch, bindable: false };
        address += (pitch * rows) as u64;
        plane
    };
    picture.format.planes(picture.size).map(place).collect()
}

/// Those of a picture's rows, with their padding.
pub fn bytes(view: &View, picture: &Picture) -> usize {
    view.iter().zip(picture.format.planes(picture.size)).map(|(plane, (_, rows))| plane.pitch * rows).sum()
}

/// The bytes that may be read from the start of its first plane to the end of its last.
pub fn extent(view: &View) -> usize {
    let (Some(first), Some(last)) = (view.first(), view.last()) else { return 0 };
    last.address.wrapping_sub(first.address) as usize + last.rows.saturating_sub(1) * last.pitch + last.room
}

/// Whether it has room for the picture.
pub fn holds(view: &View, picture: &Picture) -> bool {
    picture.format.planes(picture.size).enumerate().all(|(index, (row_bytes, rows))| {
        view.get(index).is_some_and(|plane| plane.rows >= rows && plane.pitch.min(plane.room) >= row_bytes)
    })
}

/// Each channel's plane in a picture that `view` holds, or in one of its fields.
pub fn channels(view: &View, picture: &Picture, field: Option<u32>) -> [Plane; CHANNELS] {
    let mut planes = [Plane::default(); CHANNELS];
    for (c, channel) in picture.format.present() {
        let PlaneView { address, pitch, .. } = view[channel.plane];
        let [width, height] = [0, 1].map(|axis| Grid::of(picture, c, axis, field).covering(0..picture.size[axis]).end);
        planes[c] = Plane {
            address: address.wrapping_add(u64::from(field.unwrap_or(0)) * pitch as u64),
            pitch: (pitch << u32::from(field.is_some())) as u32,
            width,
            height,
            row_bytes: picture.format.row_bytes(channel.plane, picture.size[0]) as u32,
        };
    }
    planes
}

/// A job's inputs, then its output, then its temporaries.
#[derive(Clone)]
pub struct Images {
    pub views: Vec<View>,
    inputs: usize,
}

impl Images {
    pub fn new(inputs: impl IntoIterator<Item = View>, output: View) -> Images {
        let views: Vec<View> = inputs.into_iter().chain([output]).collect();
        Images { inputs: views.len() - 1, views }
    }

    /// Its place among the views. That of an input which is not there is past them all.
    pub fn index(&self, image: Image) -> usize {
        match image {
            Image::Input(index) if index < self.inputs => index,
            Image::Input(_) => usize::MAX,
            Image::Output => self.inputs,
            Image::Temporary(index) => self.inputs + 1 + index,
        }
    }

    pub fn get(&self, image: Image) -> Option<&View> {
        self.views.get(self.index(image))
    }

    /// Each as it lies from its [`base`].
    pub fn layouts(&self) -> Images {
        Images { views: self.views.iter().map(|view| relative(view).collect()).collect(), inputs: self.inputs }
    }

    pub fn has_layouts(&self, layouts: &Images) -> bool {
        (self.inputs, self.views.len()) == (layouts.inputs, layouts.views.len())
            && self.views.iter().zip(&layouts.views).all(|(view, layout)| relative(view).eq(layout.iter().copied()))
    }
}
