// SPDX-License-Identifier: MPL-2.0
//! The debug category.

use std::sync::LazyLock;

pub static CAT: LazyLock<gst::DebugCategory> =
    LazyLock::new(|| gst::DebugCategory::new("rscuda", gst::DebugColorFlags::empty(), Some("CUDA memory elements")));
