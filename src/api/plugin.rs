// SPDX-License-Identifier: MPL-2.0
//! The plugin's description, and the entry points that GStreamer looks for.

use super::copies::plugin_init;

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
