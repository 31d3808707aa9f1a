// SPDX-License-Identifier: MPL-2.0
//! OpenGL. On the simulator the GL context is on no CUDA device, so frames go through the host.

use gst::prelude::*;

use super::{assert_same, play};
use crate::support::{self, Isolated, sim, stat};

const FORMATS: [&str; 5] = ["RGBA", "RGB", "NV12", "I420", "YUY2"];
const CUDA: &str = "video/x-raw(memory:CUDAMemory)";
const GL: &str = "video/x-raw(memory:GLMemory)";

fn with_gl(body: impl FnOnce()) {
    let window = if gst::version() < (1, 24, 0, 0) { "egl-device" } else { "surfaceless" };
    Isolated::default().env("GST_GL_PLATFORM", "egl").env("GST_GL_WINDOW", window).run(|| {
        support::init();
        if !support::require("gltestsrc") {
            return;
        }
        let probe = gst::parse::launch("gltestsrc num-buffers=1 ! fakesink").unwrap();
        let _ = probe.set_state(gst::State::Paused);
        let works = probe.state(gst::ClockTime::from_seconds(20)).0 == Ok(gst::StateChangeSuccess::Success);
        probe.set_state(gst::State::Null).unwrap();
        if works { body() } else { support::skip("this GStreamer cannot make an OpenGL context without a display") }
    });
}

/// Either every frame went through the host, with one warning, or none did.
fn assert_path(pipeline: &gst::Pipeline, frames: u64) {
    let warnings = pipeline.bus().unwrap().iter_filtered(&[gst::MessageType::Warning]).count();
    let expected = if sim::present() { (frames, 1) } else { (0, 0) };
    assert_eq!((stat(&pipeline.by_name("ours").unwrap(), "through-host"), warnings), expected);
}

#[test]
fn upload_is_bit_exact() {
    with_gl(|| {
        for format in FORMATS {
            let source = format!(
                "gltestsrc num-buffers=6 pattern=mandelbrot ! {GL},width=322,height=242 ! glcolorconvert ! {GL},format={format}"
            );
            let (pipeline, got) = play(&format!(
                "{source} ! rscudaupload name=ours ! {CUDA} ! rscudadownload ! video/x-raw ! appsink name=sink"
            ));
            assert_same(&got, &play(&format!("{source} ! gldownload ! video/x-raw ! appsink name=sink")).1, format);
            assert_path(&pipeline, 6);
        }
    });
}

#[test]
fn download_is_bit_exact() {
    with_gl(|| {
        // Read back as it is, drawn from by a shader, and with no GL element to offer a pool.
        let ends = [
            "gldownload ! video/x-raw",
            "glcolorconvert ! video/x-raw(memory:GLMemory),format=BGRA ! gldownload ! video/x-raw",
            "identity",
        ];
        for (format, end) in FORMATS.into_iter().flat_map(|format| ends.map(|end| (format, end))) {
            let source = format!(
                "videotestsrc num-buffers=6 pattern=zone-plate kx2=20 kt=9 ! video/x-raw,format={format},width=322,height=242"
            );
            let rest = format!("{GL},format={format} ! {end} ! appsink name=sink");
            let (pipeline, got) =
                play(&format!("{source} ! rscudaupload ! {CUDA} ! rscudadownload name=ours ! {rest}"));
            assert_same(&got, &play(&format!("{source} ! glupload ! {rest}")).1, &format!("{format}, {end}"));
            assert_path(&pipeline, 6);
        }
    });
}
