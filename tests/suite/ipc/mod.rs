// SPDX-License-Identifier: MPL-2.0

//! `cudaipcsink` and `cudaipcsrc`, against real processes and against scripted peers.

mod annotations;
mod ends;
mod exchange;
mod peer;
mod receivers;
mod script;
mod senders;
mod socket;

use std::path::PathBuf;
use std::time::Duration;

const MODES: [&str; 2] = ["legacy", "mmap"];
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A socket path of the test's own.
struct Address(tempfile::TempDir);

impl Address {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("socket")
    }

    /// A launch line for one of the two elements.
    fn launch(&self, factory: &str, rest: &str) -> String {
        format!("{factory} name=ipc address={} {rest}", self.path().display())
    }
}
