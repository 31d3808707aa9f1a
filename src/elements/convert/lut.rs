// SPDX-License-Identifier: MPL-2.0
//! The file behind the `lut` property. The thread that starts the element reads it, or from then on the one that sets
//! the property, so a stream never waits for a disk.

use std::path::Path;
use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use crate::video::Refusal;
use crate::video::job::operations::Grade;
use crate::video::media::cube;

#[derive(Default)]
struct State {
    path: Option<String>,
    started: bool,
}

/// The streaming thread does not use it.
#[derive(Default)]
pub struct LutFile(Mutex<State>);

/// Leaves `grade` as it is if the file is bad.
fn load(path: Option<&str>, grade: &Mutex<Grade>) -> Result<(), String> {
    let lut = path.map(|path| cube::read(Path::new(path))).transpose()?.flatten().map(Arc::new);
    let mut grade = grade.lock();
    (grade.lut, grade.replaces_mapping) = (lut, path.is_some());
    Ok(())
}

impl LutFile {
    pub fn path(&self) -> Option<String> {
        self.0.lock().path.clone()
    }

    pub fn set(&self, element: &gst::Element, path: Option<String>, grade: &Mutex<Grade>) {
        let (mut state, path) = (self.0.lock(), path.filter(|path| !path.is_empty()));
        match if state.started { load(path.as_deref(), grade) } else { Ok(()) } {
            Ok(()) => state.path = path,
            Err(cause) => {
                // A handler of the message may read the property.
                drop(state);
                let text = format!("{} keeps its look: the LUT {cause}", element.name());
                gst::element_warning!(element, gst::StreamError::Format, ("{text}"));
            }
        }
    }

    pub fn start(&self, grade: &Mutex<Grade>) -> Result<(), Refusal> {
        let mut state = self.0.lock();
        let loaded = load(state.path.as_deref(), grade);
        state.started = loaded.is_ok();
        loaded.map_err(|cause| Refusal(format!("the LUT {cause}")))
    }

    pub fn stop(&self) {
        self.0.lock().started = false;
    }
}
