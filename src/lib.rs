// SPDX-License-Identifier: MPL-2.0
//! A GStreamer plugin that uploads, converts and downloads video in CUDA memory.

pub mod api;
mod cuda;
mod elements;
mod interop;
mod kernels;
mod log;
mod memory;
mod negotiation;
mod runtime;
mod video;

// The engine's own tests need its private modules, and the suite's reference.
#[cfg(test)]
#[path = "../tests/engine/mod.rs"]
mod engine_tests;
#[cfg(test)]
extern crate self as gstrscuda;
#[cfg(test)]
use engine_tests::{reference, support};

pub use api::plugin::{plugin_desc, plugin_register_static};
