// SPDX-License-Identifier: MPL-2.0
//! A GStreamer plugin that uploads, converts and downloads video in CUDA memory.

pub mod api;
mod cuda;
mod elements;
mod interop;
mod kernels;
mod memory;
mod negotiation;
mod video;

use std::sync::LazyLock;

use api::plugin_init;

static CAT: LazyLock<gst::DebugCategory> =
    LazyLock::new(|| gst::DebugCategory::new("rscuda", gst::DebugColorFlags::empty(), Some("CUDA memory elements")));

gst::plugin_define!(
    rscuda,
    env!("CARGO_PKG_DESCRIPTION"),
    plugin_init,
    concat!(env!("CARGO_PKG_VERSION"), "-", env!("COMMIT_ID")),
    "MPL",
    env!("CARGO_PKG_NAME"),
    env!("CARGO_PKG_NAME"),
    env!("CARGO_PKG_NAME"),
    env!("BUILD_REL_DATE")
);
