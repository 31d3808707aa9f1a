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

pub use api::plugin::{plugin_desc, plugin_register_static};
