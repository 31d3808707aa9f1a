// SPDX-License-Identifier: MPL-2.0
//! Frames in another API's memory, ordered by its semaphores.

mod image;
mod linear;

use std::sync::Arc;

pub use image::Image;
pub use linear::Linear;

use crate::cuda::{ExternalSemaphore, Stream};
use crate::log::CAT;
use crate::memory::{Error, Observer, Result};

/// A semaphore to wait for or to signal, with its value. `None` does nothing.
pub struct Point(pub Option<(Arc<ExternalSemaphore>, u64)>);

impl Point {
    fn wait(&self, stream: &Stream) -> Result<()> {
        Ok(self.0.iter().try_for_each(|(semaphore, value)| semaphore.wait(*value, stream).map(drop))?)
    }

    fn signal(&self, stream: &Stream) -> Result<()> {
        Ok(self.0.iter().try_for_each(|(semaphore, value)| semaphore.signal(*value, stream).map(drop))?)
    }
}

/// For memory that belongs to no element.
pub struct Log;

impl Observer for Log {
    fn failed(&self, operation: &str, error: &Error) {
        gst::error!(CAT, "Could not {operation}: {error}");
    }

    fn read_by_cpu(&self) {
        gst::debug!(CAT, "A device frame was mapped for the CPU, which downloads it");
    }
}
