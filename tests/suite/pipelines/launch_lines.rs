// SPDX-License-Identifier: MPL-2.0

//! Ordinary launch lines in which one element's caps could mislead another. An element changes only what it must.

use gst::prelude::*;

use super::compare::compare;
use super::run::{ALONE, CUDA, Received, SOURCE, Sinks, picture, run, run_with};
use crate::support::{self, Chain, Frame, caps};

const SMALL: &str = "video/x-raw(memory:CUDAMemory),width=32,height=18";

fn frames(fields: &str) -> Vec<gst::Sample> {
    support::init();
    (0..3).map(|number| picture(&caps::with(&caps::host("I420", 64, 36), fields), number)).collect()
}

/// What follows the upload. Its sinks are `out` and `other`.
fn sinks(line: &str, input: &[gst::Sample]) -> Sinks {
    let launch = format!("{SOURCE} ! rscudaupload ! {CUDA} ! {line}");
    run(&launch, input).unwrap_or_else(|cause| panic!("{line}: {cause}"))
}

fn output(line: &str, input: &[gst::Sample]) -> Vec<Received> {
    sinks(&format!("{line} ! rscudadownload ! fakesink name=out"), input).remove("out").unwrap()
}

#[track_caller]
fn assert_same(got: &[Received], wanted: &[Received], line: &str) {
    assert_eq!(got.len(), wanted.len(), "{line}");
    for (got, wanted) in got.iter().zip(wanted) {
        assert_eq!((got.size(), got.frame.info.name()), (wanted.size(), wanted.frame.info.name()), "{line}");
        assert_eq!(got.frame.info.colorimetry(), wanted.frame.info.colorimetry(), "{line}");
        got.frame.assert_same_picture(&wanted.frame, line);
    }
}

#[test]
fn no_branch_of_a_tee_decides_for_the_others() {
    let input = frames("");
    let larger = format!("rscudascale ! {CUDA},width=48,height=28");
    for first in ["rscudaconvert", "rscudascale method=lanczos", "rscudawarp", "rscudacompositor"] {
        for (branch, other) in [
            ("identity", format!("rscudascale ! {SMALL}")),
            (&larger, format!("rscudascale ! {SMALL}")),
            ("identity", format!("rscudaconvert ! {CUDA},format=GRAY8")),
            ("identity", format!("rscudaconvert ! {CUDA},colorimetry=bt2020")),
            ("identity", format!("rscudascale ! {CUDA},pixel-aspect-ratio=2/1")),
        ] {
            let line = format!(
                "{first} ! tee name=t ! queue ! {other} ! fakesink name=other  \
                 t. ! queue ! {branch} ! rscudadownload ! fakesink name=out"
            );
            assert_same(&sinks(&line, &input)["out"], &output(branch, &input), &line);
        }
    }
}

#[test]
fn the_scaler_that_names_a_method_scales() {
    let input = frames("");
    let wanted = output(&format!("rscudascale method=lanczos ! {SMALL}"), &input);
    for line in [
        "rscudaconvert ! rscudascale method=lanczos",
        "rscudascale method=lanczos ! rscudaconvert",
        "rscudaconvert method=lanczos ! queue ! rscudascale",
        "rscudascale method=area ! rscudaconvert method=lanczos",
    ] {
        assert_same(&output(&format!("{line} ! {SMALL}"), &input), &wanted, line);
    }
}

#[test]
fn what_depends_on_the_size_is_done_before_a_later_scaler() {
    for (fields, first) in [
        ("interlace-mode=interleaved", "rscudaconvert ! rscudadeinterlace"),
        ("", "rscudawarp homography=\"<-1,0,63,0,1,0,0,0,1>\""),
        ("", "rscudaconvert ! rscudawarp homography=\"<-1,0,63,0,1,0,0,0,1>\""),
        ("", "rscudacompositor"),
    ] {
        let (input, whole) = (frames(fields), format!("{CUDA},width=64,height=36"));
        let wanted =
            output(&format!("{} ! {whole} ! rscudascale ! {SMALL}", first.replace("rscudaconvert ! ", "")), &input);
        for last in ["rscudascale", "rscudaconvert"] {
            assert_same(&output(&format!("{first} ! {last} ! {SMALL}"), &input), &wanted, first);
        }
    }
}

#[test]
fn a_compositor_follows_a_turn_that_is_tagged_after_the_caps() {
    let input = frames("");
    let launch = format!(
        "{SOURCE} ! rscudaupload ! rscudaconvert name=turn video-direction=auto ! rscudacompositor ! rscudadownload \
         ! fakesink name=out"
    );
    let tag_the_first = |pipeline: &gst::Bin| {
        let pad = pipeline.by_name("turn").unwrap().static_pad("sink").unwrap();
        pad.add_probe(gst::PadProbeType::BUFFER, |pad, _| {
            let mut tags = gst::TagList::new();
            tags.make_mut().add::<gst::tags::ImageOrientation>(&"rotate-90", gst::TagMergeMode::Replace);
            pad.send_event(gst::event::Tag::new(tags));
            gst::PadProbeReturn::Remove
        });
    };
    let got = run_with(&launch, &input, tag_the_first).unwrap();
    assert_same(&got["out"], &output("rscudaconvert video-direction=90r", &input), &launch);
}

#[test]
fn a_compositor_follows_a_source_that_grows() {
    let input = [&frames("width=16,height=12")[..1], &frames("")[1..]].concat();
    assert_same(&output("rscudaconvert ! rscudacompositor", &input), &output("identity", &input), "growing");
}

#[test]
fn a_download_is_in_host_memory_for_all_that_do_not_name_another() {
    let input = frames("");
    if !["videoconvert", "videorate", "timeoverlay", "videocrop"].into_iter().all(support::require) {
        return;
    }
    let text = "timeoverlay auto-resize=false font-desc=\"Sans Bold 16px\" xpad=0 ypad=0";
    let cropped = format!("{text} ! videocrop right=8");
    let both = format!("capsfilter caps=\"{CUDA};video/x-raw\"");
    for (line, twin) in [
        ("identity".into(), "identity"),
        ("queue ! videoconvert ! videorate".into(), "videorate"),
        ("tee".into(), "identity"),
        (format!("tee name=t ! queue ! {both} ! fakesink name=other  t. ! queue"), "identity"),
        ("videocrop left=20".into(), "videocrop left=20"),
        ("videocrop left=20 ! rscudaupload ! rscudadownload".into(), "videocrop left=20"),
        (format!("{cropped} ! rscudaupload ! rscudadownload"), &cropped),
        (text.into(), text),
        (format!("{text} ! rscudaupload ! rscudaconvert ! rscudadownload"), text),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let got = sinks(&format!("rscudadownload ! {line} ! filesink name=out location={:?}", file.path()), &input);
        let wanted = run(&format!("{SOURCE} ! {twin} ! {ALONE} ! fakesink name=out"), &input).unwrap();
        assert_eq!(compare(&got["out"], &wanted["out"], false), Ok(()), "{line}");
        let bytes: usize = wanted["out"].iter().map(|received| received.frame.info.size()).sum();
        assert_eq!(file.as_file().metadata().unwrap().len(), bytes as u64, "{line}");
    }
}

#[test]
fn a_download_passes_frames_on_to_those_that_name_cuda_memory() {
    let both = format!("capsfilter caps=\"{CUDA};video/x-raw\"");
    for line in [
        format!("{both} ! fakesink name=out"),
        format!("queue ! appsink name=out caps=\"{CUDA};video/x-raw\""),
        format!("tee name=t ! queue ! {both} ! fakesink name=out  t. ! queue ! {both} ! fakesink"),
        format!("tee name=t ! queue ! {CUDA} ! fakesink name=out  t. ! queue ! fakesink"),
    ] {
        assert!(!sinks(&format!("rscudadownload ! {line}"), &frames(""))["out"][0].is_on_host(), "{line}");
    }
}

#[test]
fn text_on_device_frames_is_drawn_by_whichever_element_comes_next() {
    let input = frames("");
    if !support::require("textoverlay") {
        return;
    }
    let text = "textoverlay text=HH auto-resize=false font-desc=\"Sans Bold 16px\" xpad=0 ypad=0";
    let kernel = concat!("rscudakernel location=\"", env!("CARGO_MANIFEST_DIR"), "/tests/data/invert.ptx\"");
    for next in [kernel, "rscudadeinterlace", &format!("rscudadeinterlace mode=interlaced ! {CUDA},format=RGBA")] {
        let wanted = output(&format!("{text} ! rscudaoverlay draw-regions=false ! {next}"), &input);
        assert_ne!(wanted[0].frame.bytes, output(next, &input)[0].frame.bytes);
        assert_same(&output(&format!("{text} ! {next}"), &input), &wanted, next);
    }
}

#[test]
fn the_elements_serve_as_playbins_video_filter() {
    support::init();
    if !["playbin", "qtdemux", "avdec_h264"].into_iter().all(support::require) {
        return;
    }
    let filter = "rscudaupload ! rscudadeinterlace ! rscudaconvert video-direction=auto ! rscudadownload";
    let uri = gst::glib::filename_to_uri(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/interlaced.mp4"), None);
    let launch = format!("playbin uri={} video-filter=\"{filter}\"", uri.unwrap());
    let (player, sink) = (gst::parse::launch(&launch).unwrap(), gst_app::AppSink::builder().build());
    player.set_property("video-sink", &sink);
    player.set_state(gst::State::Paused).unwrap();
    let sample = sink.try_pull_preroll(gst::ClockTime::from_seconds(120));
    player.set_state(gst::State::Null).unwrap();
    let sample = sample.unwrap();
    let info = caps::info(&sample.caps_owned().unwrap());
    assert_eq!((info.is_interlaced(), sample.buffer().unwrap().size()), (false, info.size()));
}

#[test]
fn the_deinterlacer_converts_only_where_downstream_asks() {
    for fields in ["interlace-mode=interleaved", "interlace-mode=mixed", "interlace-mode=progressive"] {
        let input = frames(&format!("{fields},colorimetry=bt601,chroma-site=jpeg"));
        let plain = output("rscudadeinterlace", &input);
        assert_same(&output(&format!("rscudadeinterlace ! {CUDA},format={{RGBA,I420}}"), &input), &plain, fields);
        for wanted in ["format=RGBA", "format=NV12", "colorimetry=bt709"] {
            let apart = format!("rscudadeinterlace ! {CUDA},format=I420 ! rscudaconvert ! {CUDA},{wanted}");
            let (got, apart) =
                (output(&format!("rscudadeinterlace ! {CUDA},{wanted}"), &input), output(&apart, &input));
            assert_eq!(compare(&got, &apart, true), Ok(()), "{fields} to {wanted}");
            // The two elements round twice, and a step of chroma is two of blue.
            for (got, apart) in got.iter().zip(&apart) {
                assert!(got.frame.bytes.iter().zip(&apart.frame.bytes).all(|(a, b)| a.abs_diff(*b) <= 2), "{wanted}");
            }
        }
    }
}

#[test]
fn a_crop_on_the_device_reaches_every_branch_of_a_tee() {
    let input = frames("");
    if !support::require("videocrop") {
        return;
    }
    let wanted = output("rscudaconvert crop-left=8", &input);
    for other in ["rscudadownload", "rscudaconvert", "rscudascale ! rscudadownload"] {
        let line = format!(
            "videocrop left=8 ! tee name=t ! queue ! {other} ! fakesink  t. ! queue ! rscudadownload ! fakesink name=out"
        );
        assert_same(&sinks(&line, &input)["out"], &wanted, &line);
    }
}

#[test]
fn a_kernel_that_cannot_be_loaded_while_playing_leaves_the_old_one() {
    support::init();
    let host = caps::host("GRAY8", 32, 8);
    let launch = "rscudaupload ! rscudakernel name=it location=tests/data/invert.ptx ! rscudadownload";
    let (mut chain, black) = (Chain::new(launch, &host, &host), Frame::zeroed(&caps::info(&host)));
    chain.process_frame(&black);
    chain.element("it").set_property("location", "missing.ptx");
    (0..2).for_each(|_| assert_eq!(chain.process_frame(&black).bytes, [255; 256]));
    assert_eq!(chain.complaints().matches("it keeps its kernel").count(), 1);
}

#[test]
fn an_open_side_follows_the_input_and_not_a_later_scaler() {
    let (input, first) = (frames(""), format!("rscudascale ! {CUDA},width=32,pixel-aspect-ratio=1/1"));
    let last = format!("rscudascale ! {CUDA},width=32,height=32");
    let wanted = output(&format!("{first},height=18 ! {last}"), &input);
    assert_same(&output(&format!("{first} ! {last}"), &input), &wanted, &first);
}

#[test]
fn text_is_drawn_on_a_shared_frame_with_a_crop() {
    let input = frames("");
    if !["textoverlay", "videocrop"].into_iter().all(support::require) {
        return;
    }
    let text = "videocrop left=8 ! textoverlay text=HH auto-resize=false font-desc=\"Sans Bold 16px\"";
    let wanted = output(text, &input);
    for next in ["rscudawarp", "rscudadeinterlace"] {
        let line = format!("tee name=t ! queue ! appsink  t. ! queue ! {text} ! {next}");
        assert_same(&output(&line, &input), &wanted, next);
    }
}
