// SPDX-License-Identifier: MPL-2.0
//! Frames of a file by their numbers. Nothing here holds the GIL.

mod container;
mod decoder;
mod factories;
mod index;
mod pool;
mod scan;
mod session;
mod store;
mod video;

use std::time::{Duration, Instant};

use gst::glib;
use pyo3::prelude::*;

pub use video::{Batch, Video, abandon_decoders};

enum Failure {
    /// Why the file cannot be read. Its name is added later.
    Cause(String),
    Raised(PyErr),
}

type Result<T> = std::result::Result<T, Failure>;

macro_rules! causes {
    ($($type:ty),*) => {
        $(impl From<$type> for Failure {
            fn from(cause: $type) -> Self {
                Failure::Cause(cause.to_string())
            }
        })*
    };
}

causes!(&str, String, std::io::Error, glib::Error, glib::BoolError);

/// Lets Ctrl-C end long work.
struct Signals(Instant);

impl Signals {
    const INTERVAL: Duration = Duration::from_millis(200);

    fn new() -> Self {
        Signals(Instant::now())
    }

    fn check(&mut self) -> Result<()> {
        if self.0.elapsed() < Self::INTERVAL {
            return Ok(());
        }
        self.0 = Instant::now();
        Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(())).map_err(Failure::Raised)
    }
}

fn size(caps: &gst::CapsRef) -> Option<[u32; 2]> {
    let side = |name| u32::try_from(caps.structure(0)?.get::<i32>(name).ok()?).ok().filter(|&side| side > 0);
    Some([side("width")?, side("height")?])
}
