// SPDX-License-Identifier: MPL-2.0
//! Beside nvcodec and OpenGL.

mod clip;
pub mod encoder;
mod encoding;
mod exchange;
#[cfg(feature = "gl")]
mod gl;
pub mod libgstcuda;
mod names;
mod nvcodec;

use gst::prelude::*;

use crate::support::{Frame, caps};

/// Plays a launch line to its end, and returns what reached its `appsink name=sink`.
pub fn play(launch: &str) -> (gst::Pipeline, Vec<Frame>) {
    play_with(launch, |sample| Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&sample.caps_owned().unwrap())))
}

/// The pipeline is back in NULL, with its statistics and its warnings.
pub fn play_with<T>(launch: &str, read: impl Fn(gst::Sample) -> T) -> (gst::Pipeline, Vec<T>) {
    let pipeline = gst::parse::launch(launch).unwrap().downcast::<gst::Pipeline>().unwrap();
    let sink = pipeline.by_name("sink").unwrap().downcast::<gst_app::AppSink>().unwrap();
    sink.set_sync(false);
    sink.set_max_buffers(3);
    pipeline.set_auto_flush_bus(false);
    let _ = pipeline.set_state(gst::State::Playing);
    let results = std::iter::from_fn(|| sink.try_pull_sample(gst::ClockTime::from_seconds(30))).map(read).collect();
    let ended = sink.is_eos();
    pipeline.set_state(gst::State::Null).unwrap();
    let bus = pipeline.bus().unwrap();
    for message in bus.iter_filtered(&[gst::MessageType::Error, gst::MessageType::Warning]).collect::<Vec<_>>() {
        assert_eq!(message.type_(), gst::MessageType::Warning, "{launch}: {message:?}");
        bus.post(message).unwrap();
    }
    assert!(ended, "{launch} stalled");
    (pipeline, results)
}

#[track_caller]
fn assert_same(got: &[Frame], expected: &[Frame], what: &str) {
    assert!(!expected.is_empty() && got.len() == expected.len(), "{what}: {} frames for {}", got.len(), expected.len());
    got.iter().zip(expected).for_each(|(got, expected)| got.assert_same_picture(expected, what));
}

#[track_caller]
pub fn assert_stayed_on_the_device(element: &gst::Element) {
    for counter in ["through-host", "staged", "peer-copies", "cpu-maps"] {
        assert_eq!(crate::support::stat(element, counter), 0, "{counter} of {}", element.name());
    }
}
