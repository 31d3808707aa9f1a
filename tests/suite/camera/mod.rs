// SPDX-License-Identifier: MPL-2.0

//! Raw frames, lenses and the user's own kernel, against `docs/cameras.md` and `docs/kernel.md`.

mod dmabuf;
mod kernel;
mod raw;

use crate::robust::Run;

/// The first error of a pipeline, which must come from the element called `it`, and have all these words.
#[track_caller]
fn assert_fails(launch: &str, words: &[&str]) {
    let run = Run::new(launch);
    run.play();
    let errors = run.finish();
    let said = errors.first().is_some_and(|error| error.says(&[&["it could not"], words].concat()));
    assert!(said, "{launch} did not say {words:?}: {errors:#?}");
}
