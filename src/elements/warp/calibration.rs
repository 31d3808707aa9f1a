// SPDX-License-Identifier: MPL-2.0
//! The file behind `calibration` and `camera`. The thread that starts the element reads it, or from then on the one
//! that sets either property, so a stream never waits for a disk and never ends for a bad file.

use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use crate::video::Refusal;
use crate::video::media::calibration::{Calibration, StoredCalibration};

#[derive(Clone, Default)]
pub struct Choice {
    pub path: Option<String>,
    pub camera: u32,
}

type Loaded = Option<Arc<StoredCalibration>>;

impl Choice {
    fn read(&self) -> Result<Loaded, Refusal> {
        let path = self.path.as_deref().filter(|path| !path.is_empty());
        path.map(|path| StoredCalibration::read(path.as_ref(), self.camera).map(Arc::new)).transpose()
    }
}

#[derive(Default)]
struct InUse {
    latest: Loaded,
    /// What the last frame had, if the latest is another.
    earlier: Option<Loaded>,
    has_served: bool,
    warned: bool,
}

#[derive(Default)]
pub struct CalibrationFile {
    /// With whether the element has started. The streaming thread does not take this lock.
    choice: Mutex<(Choice, bool)>,
    in_use: Mutex<InUse>,
}

fn warn(element: &gst::Element, cause: &Refusal) {
    let text = format!("{} keeps its lens: {cause}", element.name());
    gst::element_warning!(element, gst::StreamError::Format, ("{text}"));
}

impl CalibrationFile {
    pub fn choice(&self) -> Choice {
        self.choice.lock().0.clone()
    }

    /// Once the element has started, a change that leads to a bad file is a warning, and is not made.
    pub fn change(&self, element: &gst::Element, change: impl FnOnce(&mut Choice)) {
        let mut state = self.choice.lock();
        let mut choice = state.0.clone();
        change(&mut choice);
        match state.1.then(|| choice.read()).transpose() {
            Ok(loaded) => {
                let in_use = &mut *self.in_use.lock();
                let replaced = loaded.map(|loaded| std::mem::replace(&mut in_use.latest, loaded));
                in_use.earlier = in_use.earlier.take().or(replaced).filter(|_| in_use.has_served);
                (state.0, in_use.warned) = (choice, false);
            }
            Err(cause) => {
                // A handler of the message may read the property.
                drop(state);
                warn(element, &cause);
            }
        }
    }

    pub fn start(&self) -> Result<(), Refusal> {
        let mut state = self.choice.lock();
        *self.in_use.lock() = InUse { latest: state.0.read()?, ..InUse::default() };
        state.1 = true;
        Ok(())
    }

    pub fn stop(&self) {
        self.choice.lock().1 = false;
    }

    /// Gives `plan` the calibration for frames of `size`. For as long as a new one does not suit them, the one before
    /// it serves, with one warning.
    pub fn apply<T>(
        &self,
        element: &gst::Element,
        size: [u32; 2],
        plan: impl Fn(Option<&Calibration>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let with = |loaded: &Loaded| plan(loaded.as_ref().map(|stored| stored.for_frames(size)).as_ref());
        let mut in_use = self.in_use.lock();
        let cause = match with(&in_use.latest) {
            Ok(planned) => {
                (in_use.earlier, in_use.has_served) = (None, true);
                return Ok(planned);
            }
            Err(cause) => cause,
        };
        let Some(Ok(planned)) = in_use.earlier.as_ref().map(with) else { return Err(cause) };
        if !std::mem::replace(&mut in_use.warned, true) {
            drop(in_use);
            warn(element, &cause);
        }
        Ok(planned)
    }
}
