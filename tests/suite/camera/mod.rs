// SPDX-License-Identifier: MPL-2.0

//! Raw frames, lenses and the user's own kernel, against `docs/camera.md` and `docs/kernel.md`.

mod calibration;
mod debayer;
mod dmabuf;
mod kernel;
mod raw;
mod warp;

use std::collections::BTreeMap;

use gst::prelude::*;

use crate::reference::Samples;
use crate::robust::Run;
use crate::support::{self, Frame, caps, on_maxwell_and_hopper};

/// The first error of a pipeline, which must come from the element called `it`, and have all these words.
#[track_caller]
fn assert_fails(launch: &str, words: &[&str]) {
    let run = Run::new(launch);
    run.play();
    let errors = run.finish();
    let said = errors.first().is_some_and(|error| error.says(&[&["it could not"], words].concat()));
    assert!(said, "{launch} did not say {words:?}: {errors:#?}");
}

/// The largest error in each class of case, in steps of the output.
#[derive(Default)]
struct Worst(BTreeMap<String, f64>);

impl Worst {
    #[track_caller]
    fn note(&mut self, class: &str, got: &Frame, expected: &Samples, bound: f64, case: &str) {
        let (error, place) = Samples::read(got).worst_error(expected);
        assert!(error <= bound, "{place}: {case}");
        let depth = if got.info.comp_depth(0) <= 12 { "up to 12" } else { "16" };
        let worst = self.0.entry(format!("{class}, to {depth} bits")).or_default();
        *worst = worst.max(error);
    }

    fn report(self) {
        for (class, error) in self.0 {
            support::report(&format!("MEASURED: {}: {class}: {error:.3} steps", support::test_name()));
        }
    }
}

/// The first sample of a pipeline that ends in an `appsink` called `sink`.
fn first_sample(launch: &str) -> gst::Sample {
    let run = Run::new(launch);
    run.pipeline.set_state(gst::State::Playing).unwrap();
    let sample =
        run.element("sink").downcast::<gst_app::AppSink>().unwrap().try_pull_sample(gst::ClockTime::from_seconds(120));
    sample.unwrap_or_else(|| panic!("{launch}: {:?}", run.errors()))
}

/// The test clip's first frame. `None`, and a skip, with no decoder.
fn clip_frame(format: &str, [width, height]: [u32; 2]) -> Option<Frame> {
    support::require("avdec_h264").then(|| {
        let sample = first_sample(&format!(
            "filesrc location=tests/data/bigbuckbunny.mp4 ! qtdemux ! avdec_h264 ! videoconvert ! videoscale ! \
             video/x-raw,format={format},width={width},height={height} ! appsink name=sink"
        ));
        Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&sample.caps_owned().unwrap()))
    })
}

/// The launch line of `docs/camera.md`, from another source.
#[test]
fn a_bayer_camera_reaches_a_models_batch() {
    support::init();
    let sample = first_sample(
        "videotestsrc pattern=solid-color foreground-color=0xffff0000 ! video/x-bayer,format=rggb,width=160,height=120 ! \
         rscudaupload ! rscudadebayer black-level=16 color-matrix=\"<0.5,0,0,0,1,0,0,0,1>\" encoding=srgb ! \
         rscudawarp calibration=tests/data/camera.yaml ! rscudatensor width=16 height=12 ! rscudadownload ! \
         tensor/strided ! appsink name=sink",
    );
    let values: Vec<f32> =
        sample.buffer().unwrap().map_readable().unwrap().chunks(4).map(bytemuck::pod_read_unaligned).collect();
    let centre = [0, 1, 2].map(|channel| (values[(channel * 12 + 6) * 16 + 8] * 255.0).round());
    assert_eq!(centre, [188.0, 0.0, 0.0]);
}
