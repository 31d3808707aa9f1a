// SPDX-License-Identifier: MPL-2.0
//! Pictures of one plane that an element keeps on the device: overlays, text, mosaics.

use std::sync::Arc;

use super::{Counter, Queue};
use crate::memory::{Frame, Result, Surface};
use crate::video::media::layout::Plane;
use crate::video::refuse;

/// Its memory goes back to the queue once it and its frames are dropped.
pub struct Bitmap {
    surface: Arc<Surface>,
    plane: Plane,
}

impl Bitmap {
    /// Rows start where kernels can read them 16 bytes at a time.
    pub fn pitch(row_bytes: usize) -> usize {
        row_bytes.next_multiple_of(16)
    }

    pub fn rows(&self) -> usize {
        self.plane.rows
    }

    pub fn frame(&self) -> Frame {
        Frame::in_surfaces([(self.plane, self.surface.clone())])
    }

    /// Its bytes as one row, which is how a batch is written.
    pub fn run(&self) -> Frame {
        let size = self.plane.rows * self.plane.stride as usize;
        let plane = Plane { offset: 0, stride: size as isize, row_bytes: size, rows: 1 };
        Frame::in_surfaces([(plane, self.surface.clone())])
    }
}

impl Queue {
    /// It holds anything at first. Sizes are rounded up, so that text which changes soon needs no allocation.
    pub fn bitmap(&mut self, row_bytes: usize, rows: usize) -> Result<Bitmap> {
        let pitch = Bitmap::pitch(row_bytes);
        let surface = self.staging_surface((pitch * rows).next_power_of_two())?;
        Ok(Bitmap { surface, plane: Plane { offset: 0, stride: pitch as isize, row_bytes, rows } })
    }

    /// Queues a copy of rows, which have the bitmap's pitch and are read before this returns.
    pub fn send(&mut self, bitmap: &Bitmap, first_row: usize, rows: &[u8]) -> Result<()> {
        let offset = first_row * bitmap.plane.stride as usize;
        if offset + rows.len() > bitmap.surface.size {
            refuse!("{} bytes from row {first_row} on do not fit a bitmap of {} rows", rows.len(), bitmap.rows());
        }
        self.stats.add(Counter::Bytes, rows.len() as u64);
        // SAFETY: the bytes fit the surface, and the work is submitted on it.
        self.submit([], [&bitmap.frame()], |stream| {
            Ok(unsafe { stream.send(bitmap.surface.address + offset as u64, rows) }?)
        })
    }
}
