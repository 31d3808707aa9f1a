// SPDX-License-Identifier: MPL-2.0

//! GStreamer's own overlay elements, in whole pipelines.

use gst::prelude::*;

use crate::reference::Samples;
use crate::robust::Run;
use crate::support::overlays::{bgra, rectangle};
use crate::support::{self, Frame, caps, stat};

const TEXT: &str = "textoverlay text=\"Größe <b>42</b>\" font-desc=\"Sans 60\" color=0xc0ffd040";

/// The first frame after two that something is drawn on, and whether the GPU did that. No device frame may be mapped.
fn drawn_frame(format: &str, middle: &str, beside: &str) -> (Samples, bool) {
    let caps = caps::with(&caps::host(format, 192, 96), if format == "NV12" { "colorimetry=bt709" } else { "" });
    let run = Run::new(&format!(
        "videotestsrc pattern=solid-color foreground-color=0xff3060a0 ! {caps} ! {middle} ! {caps} ! \
         appsink name=sink sync=false max-buffers=1 {beside}"
    ));
    if let Some(element) = run.pipeline.by_name("composition") {
        let logo = rectangle(&bgra([30, 20], |x, y| [200, 30, 90, (x * 8 + y) as u8]), [9, 7, 30, 20], false);
        let composition = gst_video::VideoOverlayComposition::new([&logo]).unwrap();
        element.connect("draw", false, move |_| Some(composition.to_value()));
    }
    let sink = run.element("sink").downcast::<gst_app::AppSink>().unwrap();
    run.pipeline.set_state(gst::State::Playing).unwrap();
    let pull = |_| {
        let sample = sink.try_pull_sample(gst::ClockTime::from_seconds(120))?;
        assert_eq!(sample.caps().unwrap().features(0).unwrap().size(), 1, "{middle}");
        Some(Samples::read(&Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&caps))))
    };
    // `subtitleoverlay` lets frames by until it has built its renderer.
    let is_drawn = |frame: &Samples| frame.planes[0].values.iter().any(|&code| code != frame.planes[0].values[0]);
    let frame =
        (0..100_000).map_while(pull).skip(2).find(is_drawn).unwrap_or_else(|| panic!("{middle}: {:?}", run.errors()));
    let ours: Vec<_> = run.pipeline.children().into_iter().filter(|child| child.name().starts_with("rscuda")).collect();
    let total = |name| ours.iter().map(|element| stat(element, name)).sum::<u64>();
    assert_eq!([total("cpu-maps"), total("through-host")], [0, 0], "{middle}");
    (frame, total("compose") > 0)
}

fn distance(a: &Samples, b: &Samples, planes: usize) -> f64 {
    let pairs = a.planes.iter().zip(&b.planes).take(planes).flat_map(|(a, b)| a.values.iter().zip(&b.values));
    pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The CPU rounds down, where we round to the nearest. For YUV it also rounds its matrix's 8-bit result down, and it
/// takes chroma from one pixel of each four, so there only luma is compared.
fn agrees_with_the_cpu(overlays: &str, beside: &str) {
    for (format, planes, steps) in [("BGRx", 3, 1.0), ("NV12", 1, 2.0)] {
        let (by_cpu, _) = drawn_frame(format, overlays, beside);
        let (got, on_gpu) =
            drawn_frame(format, &format!("rscudaupload ! {overlays} ! rscudaoverlay ! rscudadownload"), beside);
        let distance = distance(&got, &by_cpu, planes);
        assert!(on_gpu && distance <= steps, "{overlays} on {format} is {distance} steps from the CPU's");
    }
}

#[test]
fn text_clocks_and_times_agree_with_the_cpu() {
    support::init();
    if support::require("textoverlay") {
        agrees_with_the_cpu(TEXT, "");
        agrees_with_the_cpu("clockoverlay time-format=noon font-desc=\"Sans 40\" ! timeoverlay valignment=bottom", "");
    }
}

#[test]
fn subtitles_agree_with_the_cpu() {
    support::init();
    if ["textoverlay", "subtitleoverlay", "subparse"].into_iter().all(support::require) {
        let file = tempfile::NamedTempFile::with_suffix(".srt").unwrap();
        std::fs::write(&file, "1\n00:00:00,000 --> 09:00:00,000\nHello <i>there</i>\n\n").unwrap();
        let subtitles = format!("filesrc location={} ! subparse ! subtitles.subtitle_sink", file.path().display());
        agrees_with_the_cpu("subtitleoverlay name=subtitles font-desc=\"Sans 50\"", &subtitles);
    }
}

#[test]
fn an_applications_composition_agrees_with_the_cpu() {
    support::init();
    if support::require("overlaycomposition") {
        agrees_with_the_cpu("overlaycomposition name=composition", "");
    }
}

#[test]
fn text_is_drawn_once_wherever_it_stands() {
    support::init();
    if !support::require("textoverlay") {
        return;
    }
    let (by_cpu, _) = drawn_frame("BGRx", TEXT, "");
    for (middle, on_gpu) in [
        ("CU ! TEXT ! rscudawarp ! rscudadownload", true),
        ("CU ! TEXT ! queue ! rscudaconvert ! rscudaoverlay ! rscudadownload", true),
        (
            "CU ! TEXT ! rscudaconvert ! video/x-raw(memory:CUDAMemory),format=RGB ! rscudaconvert ! rscudadownload",
            true,
        ),
        ("CU ! TEXT ! rscudadownload", true),
        ("CU ! TEXT ! rscudacompositor ! rscudadownload", true),
        // Where it can blend, it does, and so keeps its shaded background.
        ("TEXT ! rscudaupload ! rscudaoverlay ! rscudadownload", false),
        ("TEXT ! rscudaupload ! rscudaconvert ! rscudadownload", false),
        ("TEXT ! rscudaupload ! rscudadownload", false),
        ("rscudaupload ! TEXT ! rscudadownload", false),
        ("CU ! rscudadownload ! TEXT ! rscudaupload ! rscudaconvert ! rscudadownload", false),
    ] {
        let launch = middle.replace("CU !", "rscudaupload ! video/x-raw(memory:CUDAMemory) !").replace("TEXT", TEXT);
        let (got, was_on_gpu) = drawn_frame("BGRx", &launch, "");
        assert_eq!(was_on_gpu, on_gpu, "{middle}");
        assert!(distance(&got, &by_cpu, 3) <= f64::from(on_gpu), "{middle}");
    }
}

#[test]
fn a_shaded_background_from_ahead_of_the_uploader_is_there() {
    support::init();
    if support::require("textoverlay") {
        let shaded = format!("{TEXT} shaded-background=true");
        let [plain, by_cpu, got] =
            [TEXT, &shaded, &format!("{shaded} ! rscudaupload ! rscudaoverlay ! rscudadownload")]
                .map(|middle| drawn_frame("NV12", middle, "").0);
        assert!(distance(&got, &by_cpu, 3) == 0.0 && distance(&got, &plain, 1) > 20.0);
    }
}

#[test]
fn attached_text_is_warped_with_its_picture() {
    support::init();
    if support::require("textoverlay") {
        let warp = "rscudawarp homography=\"<-1,0,191,0,1,0,0,0,1>\" ! rscudadownload";
        let [by_cpu, got] = [format!("{TEXT} ! rscudaupload"), format!("rscudaupload ! {TEXT}")]
            .map(|start| drawn_frame("BGRx", &format!("{start} ! {warp}"), "").0);
        assert!(distance(&got, &by_cpu, 3) <= 1.0);
    }
}
