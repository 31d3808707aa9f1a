// SPDX-License-Identifier: MPL-2.0
//! The GStreamer glue that elements share: the [`Transform`] class for those with one pad on each
//! side, and [`aggregator`] for those with many inputs.

pub mod aggregator;
pub mod device;
pub mod handoff;
pub mod options;
pub mod property;
pub mod transform;

pub use transform::{Negotiated, PadFormat, Transform, TransformImpl};

/// Inside `impl ElementImpl`: the element's long name, class and description.
macro_rules! metadata {
    ($name:literal, $class:literal, $description:literal $(,)?) => {
        fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
            static METADATA: std::sync::LazyLock<gst::subclass::ElementMetadata> = std::sync::LazyLock::new(|| {
                gst::subclass::ElementMetadata::new($name, $class, $description, "The gst-plugin-cuda contributors")
            });
            Some(&METADATA)
        }
    };
}
pub(super) use metadata;

/// Inside `impl ElementImpl`: the pad templates, from anything that iterates over them.
macro_rules! pad_templates {
    ($templates:expr) => {
        fn pad_templates() -> &'static [gst::PadTemplate] {
            static TEMPLATES: std::sync::LazyLock<Vec<gst::PadTemplate>> =
                std::sync::LazyLock::new(|| Vec::from_iter($templates));
            &TEMPLATES
        }
    };
}
pub(super) use pad_templates;
