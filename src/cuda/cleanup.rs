// SPDX-License-Identifier: MPL-2.0
//! Failures in `drop`, which has no caller to return them to.
//!
//! Each one is logged, and the innermost [`watching`] on its thread learns of the first.

use std::cell::Cell;
use std::sync::OnceLock;

use super::{Error, Result};

static LOG: OnceLock<fn(&Error)> = OnceLock::new();

thread_local! {
    static FIRST: Cell<Option<Error>> = const { Cell::new(None) };
}

pub fn log_with(log: fn(&Error)) {
    LOG.get_or_init(|| log);
}

pub fn note(result: Result<()>) {
    if let Err(error) = result {
        LOG.get().inspect(|log| log(&error));
        FIRST.set(FIRST.take().or(Some(error)));
    }
}

/// Runs `work`, and returns also the first failure among the things that it dropped.
pub fn watching<T>(work: impl FnOnce() -> T) -> (T, Option<Error>) {
    let outer = FIRST.take();
    (work(), FIRST.replace(outer))
}
