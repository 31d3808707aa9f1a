// SPDX-License-Identifier: MPL-2.0
//! Properties that are arrays of numbers, as in `<1, 0, 0.5>`.

use gst::glib::{self, ParamSpec};
use gst::prelude::*;

/// It states no type for its elements: GLib would then drop a value that is not finite, with only a warning.
pub fn property(name: &str, nick: &str, blurb: &str) -> ParamSpec {
    gst::ParamSpecArray::builder(name).nick(nick).blurb(blurb).mutable_playing().build()
}

/// Whatever is no number becomes NaN.
pub fn read(value: &glib::Value) -> Vec<f64> {
    let number = |value: &glib::SendValue| value.transform::<f64>().ok()?.get().ok();
    let array = value.get::<gst::ArrayRef>();
    array.iter().flat_map(|array| array.iter()).map(|value| number(value).unwrap_or(f64::NAN)).collect()
}

pub fn value(numbers: &[f64]) -> glib::Value {
    gst::Array::new(numbers.iter().copied()).into()
}
