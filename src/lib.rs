// SPDX-License-Identifier: MPL-2.0
//! A GStreamer plugin that uploads, converts and downloads video in CUDA memory.

mod cuda;
mod elements;
mod interop;
mod kernels;
mod memory;
mod negotiation;
mod video;

use std::sync::LazyLock;

use elements::register;

static CAT: LazyLock<gst::DebugCategory> =
    LazyLock::new(|| gst::DebugCategory::new("rscuda", gst::DebugColorFlags::empty(), Some("CUDA memory elements")));

gst::plugin_define!(
    rscuda,
    env!("CARGO_PKG_DESCRIPTION"),
    register,
    concat!(env!("CARGO_PKG_VERSION"), "-", env!("COMMIT_ID")),
    "MPL",
    env!("CARGO_PKG_NAME"),
    env!("CARGO_PKG_NAME"),
    env!("CARGO_PKG_NAME"),
    env!("BUILD_REL_DATE")
);
