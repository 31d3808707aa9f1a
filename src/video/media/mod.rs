// SPDX-License-Identifier: MPL-2.0
//! What a picture is: formats, layouts, colour, light and tensors.

pub mod bayer;
pub mod calibration;
pub mod colorimetry;
pub mod colour;
pub mod cube;
pub mod drm;
pub mod format;
pub mod layout;
pub mod light;
pub mod lut;
mod matrix;
mod picture;
mod rect;
pub mod tensor;

pub use picture::{Floats, Picture, default_site};
pub use rect::Rect;
