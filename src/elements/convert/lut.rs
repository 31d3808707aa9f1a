// SPDX-License-Identifier: MPL-2.0
//! The file behind the `lut` property. The thread that starts the element reads it, or from then on the one that sets
//! the property, so a stream never waits for a disk.

use std::path::Path;
use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use crate::video::Refusal;
use crate::video::job::{Operation, Options, Pass};
use crate::video::media::lut::Lut;
use crate::video::media::{Picture, Rect, cube};

/// A converter's gain and LUT.
#[derive(Default)]
pub struct Look {
    /// Once it has been set it is data, even while it is 1.
    pub gain: Option<f64>,
    lut: Option<Arc<Lut>>,
    /// There is a LUT, if only the identity, in place of the automatic tone and gamut mapping.
    replaces_mapping: bool,
}

impl Look {
    pub fn is_neutral(&self) -> bool {
        self.gain.is_none_or(|gain| gain == 1.0) && self.lut.is_none()
    }

    /// As [`Options::convert`], with this look.
    pub fn convert(&self, mut options: Options, picture: &Picture, crop: Rect, target: &Picture) -> Pass {
        if self.replaces_mapping {
            options.colour = options.colour.without_automatic_mapping();
        }
        let mut pass = options.convert(picture, crop, target);
        pass.layers[0]
            .operations
            .extend(self.gain.map(Operation::Gain).into_iter().chain(self.lut.clone().map(Operation::Lut)));
        pass
    }
}

#[derive(Default)]
struct State {
    path: Option<String>,
    started: bool,
}

/// The streaming thread does not use it.
#[derive(Default)]
pub struct LutFile(Mutex<State>);

/// Leaves `look` as it is if the file is bad.
fn load(path: Option<&str>, look: &Mutex<Look>) -> Result<(), String> {
    let lut = path.map(|path| cube::read(Path::new(path))).transpose()?.flatten().map(Arc::new);
    let mut look = look.lock();
    (look.lut, look.replaces_mapping) = (lut, path.is_some());
    Ok(())
}

impl LutFile {
    pub fn path(&self) -> Option<String> {
        self.0.lock().path.clone()
    }

    pub fn set(&self, element: &gst::Element, path: Option<String>, look: &Mutex<Look>) {
        let (mut state, path) = (self.0.lock(), path.filter(|path| !path.is_empty()));
        match if state.started { load(path.as_deref(), look) } else { Ok(()) } {
            Ok(()) => state.path = path,
            Err(cause) => {
                // A handler of the message may read the property.
                drop(state);
                let text = format!("{} keeps its look: the LUT {cause}", element.name());
                gst::element_warning!(element, gst::StreamError::Format, ("{text}"));
            }
        }
    }

    pub fn start(&self, look: &Mutex<Look>) -> Result<(), Refusal> {
        let mut state = self.0.lock();
        let loaded = load(state.path.as_deref(), look);
        state.started = loaded.is_ok();
        loaded.map_err(|cause| Refusal(format!("the LUT {cause}")))
    }

    pub fn stop(&self) {
        self.0.lock().started = false;
    }
}
