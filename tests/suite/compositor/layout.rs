// SPDX-License-Identifier: MPL-2.0

//! Where the pictures go, and what the output is when downstream leaves that open.

use gst::prelude::*;
use gst_controller::prelude::*;

use super::rig::{Rig, bounds, grey, set, time};
use crate::picture::table::pick;
use crate::reference::Samples;
use crate::support::{self, Frame, caps};

/// The first frame of a launch line that ends in a compositor or a download.
fn first_frame(launch: &str) -> Frame {
    let pipeline =
        gst::parse::launch(&format!("{launch} ! appsink name=sink")).unwrap().downcast::<gst::Bin>().unwrap();
    let sink: gst_app::AppSink = pipeline.by_name("sink").and_downcast().unwrap();
    pipeline.set_state(gst::State::Paused).unwrap();
    let sample = sink.try_pull_preroll(gst::ClockTime::from_seconds(120)).expect(launch);
    pipeline.set_state(gst::State::Null).unwrap();
    Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&sample.caps_owned().unwrap()))
}

/// `compositor` rounds the sides of a picture that keeps its aspect ratio down, and twice.
#[test]
fn a_launch_line_puts_a_picture_where_compositor_does() {
    support::init();
    let mut rng = support::rng();
    for round in (0..40).filter(|_| support::require("compositor")) {
        let [input, output] = [(); 2].map(|()| pick(&mut rng, &["1/1", "1/1", "2/1", "4/3", "10/11", "1/2"]));
        let [width, height] =
            [(); 2].map(|()| if rng.u8(..3) == 0 { pick(&mut rng, &[0, -1]) } else { rng.i32(4..12) * 4 });
        let (x, y, policy) = (rng.i32(-3..20), rng.i32(-3..20), round % 2);
        let launch = |upload, element| {
            format!(
                "videotestsrc pattern=white ! video/x-raw,format=BGRx,width=32,height=24,pixel-aspect-ratio={input} ! \
                 {upload} ! {element} background=1 sink_0::xpos={x} sink_0::ypos={y} sink_0::width={width} \
                 sink_0::height={height} sink_0::operator=1 sink_0::sizing-policy={policy} ! \
                 video/x-raw(ANY),format=BGRx,pixel-aspect-ratio={output}"
            )
        };
        let ours = launch("rscudaupload", "rscudacompositor");
        let [got, wanted] = [&ours, &launch("identity", "compositor")].map(|launch| first_frame(launch));
        let [got, wanted] = [got, wanted].map(|frame| {
            let [x, y, width, height] = bounds(&Samples::read(&frame), 255).unwrap();
            [x, y, width, height, frame.info.width() as usize, frame.info.height() as usize]
        });
        assert!(got.iter().zip(wanted).all(|(a, b)| a.abs_diff(b) <= 2 * policy), "{got:?}, not {wanted:?}: {ours}");
    }
}

#[test]
fn a_picture_keeps_the_aspect_ratio_of_its_crop() {
    let rig = Rig::new("", "width=100,height=80");
    let inputs = [rig.add_grey(200, [40, 30], "xpos=5 ypos=7 width=61 height=60 sizing-policy=keep-aspect-ratio")];
    assert_eq!(rig.step(&inputs, 0).bounds(200), Some([5, 14, 61, 46]));
    set(&inputs[0].0.pad, "crop-left=12 crop-right=13");
    assert_eq!(rig.step(&inputs, 1).bounds(200), Some([20, 7, 30, 60]));
    set(&inputs[0].0.pad, "width=-1 height=0");
    assert_eq!(rig.step(&inputs, 2).bounds(200), Some([5, 7, 15, 30]));
}

#[test]
fn a_picture_with_nothing_to_show_is_skipped() {
    let rig = Rig::new("background=white", "width=20,height=20");
    let nothing = [
        "xpos=20",
        "ypos=-8",
        "alpha=0",
        "alpha=0 operator=source",
        "crop-left=4 crop-right=4",
        "crop-top=2147483647 crop-bottom=2147483647",
    ];
    let inputs = nothing.map(|properties| rig.add_grey(9, [8, 8], properties));
    assert!(rig.step(&inputs, 0).samples().planes[0].values.iter().all(|&code| code == 255.0));
    assert_eq!(support::stat(&rig.element, "bytes"), 0);
}

#[test]
fn extreme_pixel_aspect_ratios_do_not_overflow() {
    for (input, output) in [("2147483647/1", "1/2147483647"), ("1/2147483647", "2147483647/2147483646")] {
        for (layout, policy) in [("manual", "none"), ("manual", "keep-aspect-ratio"), ("grid", "none")] {
            let rig = Rig::new(&format!("layout={layout}"), &format!("width=9,height=9,pixel-aspect-ratio={output}"));
            let (caps, buffer) = grey(9, 8, 8);
            let huge = format!("xpos=2147483640 width=2147483647 height=2147483647 sizing-policy={policy}");
            let feed = rig.add(&caps::with(&caps, &format!("pixel-aspect-ratio={input}")), &huge);
            assert_eq!(rig.step(&[(feed, buffer)], 0).bounds(9).is_some(), layout == "grid");
        }
    }
}

#[test]
fn pads_are_children_and_follow_their_controllers() {
    let rig = Rig::new("", "width=40,height=10");
    let inputs = [rig.add_grey(100, [10, 10], ""), rig.add_grey(200, [10, 10], "")];
    let proxy = rig.element.dynamic_cast_ref::<gst::ChildProxy>().unwrap();
    assert_eq!((proxy.children_count(), proxy.child_by_name("src")), (2, None));
    assert_eq!(proxy.child_by_index(1).as_ref(), Some(inputs[1].0.pad.upcast_ref()));
    proxy.set_child_property("sink_0::xpos", 5);

    let slide = gst_controller::InterpolationControlSource::new();
    slide.set_mode(gst_controller::InterpolationMode::Linear);
    [(0, 0.0), (3, 30.0)].into_iter().for_each(|(frame, x)| assert!(slide.set(time(frame), x)));
    let pad = &inputs[1].0.pad;
    pad.add_control_binding(&gst_controller::DirectControlBinding::new_absolute(pad, "xpos", &slide)).unwrap();
    assert_eq!(rig.step(&inputs, 0).bounds(100), Some([10, 0, 5, 10]));
    proxy.set_child_property("sink_0::zorder", 9u32);
    assert_eq!(rig.step(&inputs, 1).bounds(200), Some([15, 0, 5, 10]));
    assert_eq!(rig.step(&inputs, 2).bounds(200), Some([20, 0, 10, 10]));
}

#[test]
fn a_grid_flows_again_as_inputs_join_and_leave() {
    let rig = Rig::new("layout=grid", "");
    let mut inputs = vec![rig.add_grey(10, [96, 48], "xpos=30 width=5")];
    let cells = |inputs: &[_], frame| {
        let output = rig.step(inputs, frame);
        assert_eq!(caps::info(&output.caps).size(), 96 * 48);
        [10, 20, 30, 40, 50].map(|code| output.bounds(code)).into_iter().flatten().collect::<Vec<_>>()
    };
    assert_eq!(cells(&inputs, 0), [[0, 0, 96, 48]]);
    inputs.push(rig.add_grey(20, [8, 8], ""));
    assert_eq!(cells(&inputs, 1), [[0, 12, 48, 24], [48, 0, 48, 48]]);
    inputs.push(rig.add_grey(30, [200, 50], ""));
    assert_eq!(cells(&inputs, 2), [[0, 0, 48, 24], [60, 0, 24, 24], [0, 30, 48, 12]]);
    inputs.extend([40, 50].map(|code| rig.add_grey(code, [16, 8], "")));
    assert_eq!(cells(&inputs, 3)[3..], [[0, 28, 32, 16], [32, 28, 32, 16]]);

    rig.remove(inputs.remove(0).0);
    inputs.remove(0).0.end();
    assert_eq!(cells(&inputs, 4), [[0, 6, 48, 12], [48, 0, 48, 24], [0, 24, 48, 24]]);
    set(&rig.element, "columns=1");
    set(&inputs[0].0.pad, "zorder=100");
    assert_eq!(cells(&inputs, 5), [[16, 32, 64, 16], [32, 0, 32, 16], [32, 16, 32, 16]]);
}

#[test]
fn a_grid_suits_its_canvas_and_shares_no_chroma_sample() {
    let rig = Rig::new("layout=grid", "format=NV12,width=130,height=22,colorimetry=(string)1:4:0:0");
    let inputs = [10, 20, 30, 40].map(|code| rig.add_grey(code, [16, 9], ""));
    let output = rig.step(&inputs, 0);
    assert_eq!([10, 40].map(|code| output.bounds(code)), [Some([0, 2, 32, 18]), Some([96, 2, 32, 18])]);

    // More columns than pixels.
    set(&rig.element, "columns=200");
    assert_eq!(rig.step(&inputs, 1).bounds(0), Some([0, 0, 130, 22]));
}

/// The output's caps for inputs with these fields and properties.
fn negotiated(properties: &str, output: &str, inputs: &[(&str, &str)]) -> String {
    let rig = Rig::new(properties, output);
    let base = caps::host("NV12", 64, 36);
    let feeds: Vec<_> =
        inputs.iter().map(|(fields, properties)| rig.add(&caps::with(&base, fields), properties)).collect();
    feeds.iter().for_each(super::rig::Feed::end);
    assert!(rig.next().is_none());
    let info = caps::info(&rig.sink.current_caps().unwrap());
    format!("{} {}x{} {} {}", info.name(), info.width(), info.height(), info.fps(), info.colorimetry())
}

#[test]
fn an_open_output_follows_the_largest_input() {
    let (plain, logo, hd) =
        (("", ""), ("format=BGRA,width=8,height=8,framerate=0/1", "xpos=60 ypos=-3"), ("width=1920,height=1080", ""));
    assert_eq!(negotiated("", "", &[logo, plain]), "NV12 68x36 30 bt601");
    assert_eq!(negotiated("", "", &[logo]), "BGRA 68x8 25 sRGB");
    assert_eq!(negotiated("", "", &[("format=GRAY8,width=99,framerate=60/1", ""), plain]), "NV12 99x36 60 bt601");
    assert_eq!(negotiated("", "width=64", &[plain, ("", "xpos=2147483647")]), "NV12 64x36 30 bt601");
    assert_eq!(negotiated("", "format={RGB,I420},width=[1,50]", &[plain]), "I420 50x36 30 bt601");
    assert_eq!(negotiated("background=transparent", "", &[plain]), "AYUV 64x36 30 bt601");

    assert_eq!(negotiated("layout=grid", "", &[hd, plain]), "NV12 3840x1080 30 bt709");
    assert_eq!(negotiated("layout=grid", "", &[hd; 9]), "NV12 3840x2160 30 bt709");
    assert_eq!(negotiated("layout=grid columns=1", "width=960", &[hd; 2]), "NV12 960x1080 30 bt709");
}

#[test]
fn an_open_output_is_hdr_only_if_every_input_is() {
    let (plain, hdr) = (("", ""), ("format=P010_10LE,width=80,colorimetry=bt2100-pq", ""));
    assert_eq!(negotiated("", "", &[plain, hdr]), "NV12 80x36 30 bt709");
    assert_eq!(negotiated("", "", &[("width=96", ""), hdr]), "NV12 96x36 30 bt601");
    assert_eq!(negotiated("", "format=P010_10LE", &[plain, hdr]), "P010_10LE 80x36 30 bt709");
    assert_eq!(negotiated("background=transparent", "", &[plain, hdr]), "AYUV 80x36 30 bt709");
    assert_eq!(negotiated("", "colorimetry=bt2100-pq", &[plain, hdr]), "P010_10LE 80x36 30 bt2100-pq");
    assert_eq!(negotiated("", "", &[hdr, hdr]), "P010_10LE 80x36 30 bt2100-pq");
    assert_eq!(negotiated("", "format=NV12", &[hdr, hdr]), "NV12 80x36 30 bt709");
}
