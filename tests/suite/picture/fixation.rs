// SPDX-License-Identifier: MPL-2.0

//! What a converter chooses where downstream leaves it the choice.

use gst_video::VideoInfo;

use super::case::Case;
use super::tally::assert_right;
use crate::support::{self, Chain, Frame, caps, stat};

fn on_gpu(element: &str) -> String {
    format!("rscudaupload ! {element} ! rscudadownload")
}

fn choice(launch: &str, input: &gst::Caps, downstream: &str) -> VideoInfo {
    let mut chain = Chain::new(launch, input, &caps::open(downstream));
    chain.process_frame(&Frame::zeroed(&caps::info(input))).info
}

fn shape(info: &VideoInfo) -> (u32, u32, gst::Fraction) {
    (info.width(), info.height(), info.par())
}

fn aspect(info: &VideoInfo) -> f64 {
    f64::from(info.width() as i32 * info.par().numer()) / f64::from(info.height() as i32 * info.par().denom())
}

#[test]
fn sizes_are_videoconvertscales() {
    support::init();
    if !support::require("videoconvertscale") {
        return;
    }
    for par in ["1/1", "16/11"] {
        let input = caps::with(&caps::host("GRAY8", 64, 36), &format!("pixel-aspect-ratio={par}"));
        for size in [
            "width=[1,999]",
            "width=32",
            "height=25",
            "width=40,height=40",
            "width=[1,30]",
            "height=[50,90]",
            "width=[10,20],height=[30,40]",
            "width=50,height=[1,10]",
            "width=[70,80],height=12",
        ] {
            for par in ["", "=1/1", "=4/3", "=[1/2,2/1]"] {
                let downstream = match par {
                    "" => size.to_owned(),
                    par => format!("{size},pixel-aspect-ratio{par}"),
                };
                let ours = choice(&on_gpu("rscudaconvert"), &input, &downstream);
                let theirs = choice("videoconvertscale", &input, &downstream);
                // With a fixed pixel shape and a free size, GStreamer 1.22 applies that shape upside down.
                let distortion = |info| (aspect(info) / aspect(&caps::info(&input))).ln().abs();
                if distortion(&ours) + 0.1 > distortion(&theirs) {
                    assert_eq!(shape(&ours), shape(&theirs), "{input} to {downstream}");
                }
            }
        }
    }
}

#[test]
fn a_quarter_turn_swaps_the_size_and_the_pixel_shape() {
    support::init();
    let launch = on_gpu("rscudaconvert video-direction=90r");
    for (par, downstream, (width, height, new_par)) in [
        ("1/1", "", (36, 64, (1, 1))),
        ("4/3", "", (36, 64, (3, 4))),
        ("1/1", "width=18,pixel-aspect-ratio=1/1", (18, 32, (1, 1))),
        ("2/1", "height=64,pixel-aspect-ratio=1/1", (18, 64, (1, 1))),
    ] {
        let input = caps::with(&caps::host("GRAY8", 64, 36), &format!("pixel-aspect-ratio={par}"));
        let chosen = shape(&choice(&launch, &input, downstream));
        assert_eq!(chosen, (width, height, new_par.into()), "{par} to {downstream}");
    }
}

#[test]
fn the_format_that_loses_least_is_chosen() {
    support::init();
    for (input, offered, expected) in [
        ("NV12", "RGBA,I420,NV12", "NV12"),
        ("NV12", "RGBA,Y444,I420", "I420"),
        ("NV12", "GRAY8,RGB", "RGB"),
        ("P010_10LE", "NV12,P016_LE", "P016_LE"),
        ("P010_10LE", "NV12,I420_10LE", "I420_10LE"),
        ("RGBA", "RGB,AYUV", "AYUV"),
        ("RGBA", "NV12,BGRx,BGRA", "BGRA"),
        ("RGB", "NV12,YUY2,Y444", "Y444"),
        ("Y444", "NV12,YUY2", "YUY2"),
    ] {
        let downstream = format!("format={{{offered}}}");
        let chosen = choice(&on_gpu("rscudaconvert"), &caps::host(input, 8, 8), &downstream);
        assert_eq!(chosen.name(), expected, "{input} to one of {offered}");
    }
}

#[test]
fn open_colorimetry_follows_the_input() {
    support::init();
    let mut rng = support::rng();
    for (from, input, downstream, expected) in [
        ("NV12", "1:4:5:1", "format=I420", "1:4:5:1"),
        ("NV12", "bt709", "format=Y444", "bt709"),
        ("NV12", "bt2020-10", "format=P010_10LE", "bt2020-10"),
        ("RGB", "2:1:7:1", "format=BGRx", "2:1:7:1"),
        ("NV12", "bt709", "format=RGB", "1:1:5:1"),
        ("RGB", "sRGB", "format=NV12", "2:4:7:1"),
        ("NV12", "bt709", "format=I420,colorimetry={bt601,bt709}", "bt709"),
    ] {
        let mut case = Case::unscaled(from, from, (16, 8));
        case = case.fields(&format!("colorimetry=(string){input}"), "");
        let mut chain = Chain::new(&on_gpu("rscudaconvert"), &case.input, &caps::open(downstream));
        let source = case.noise(&mut rng);
        let output = chain.process_frame(&source);
        case.output = chain.output_caps();
        assert_eq!(output.info.colorimetry(), expected.parse().unwrap(), "{case}");
        assert_right(&case, &source, &output);
    }
}

#[test]
fn untagged_hd_keeps_its_meaning_when_shrunk() {
    support::init();
    let input = caps::host("NV12", 16, 720);
    for element in ["rscudaconvert", "rscudascale"] {
        let chosen = choice(&on_gpu(element), &input, "width=8,height=360");
        assert_eq!(chosen.colorimetry().to_string(), "bt709", "{element}");
    }
}

#[test]
fn open_siting_follows_the_input() {
    support::init();
    let input = caps::with(&caps::host("NV12", 16, 8), "chroma-site=cosited");
    let chosen = choice(&on_gpu("rscudaconvert"), &input, "format=I420");
    assert_eq!(chosen.chroma_site(), caps::info(&input).chroma_site());
}

#[test]
fn new_chroma_states_its_siting() {
    support::init();
    let input = caps::host("RGB", 8, 720);
    let mut chain = Chain::new(&on_gpu("rscudaconvert"), &input, &caps::open("format=NV12"));
    chain.process_frame(&Frame::zeroed(&caps::info(&input)));
    assert_eq!(chain.output_caps().structure(0).unwrap().get::<&str>("chroma-site"), Ok("mpeg2"));
}

#[test]
fn equal_caps_run_no_kernel() {
    support::init();
    let case = Case::unscaled("NV12", "NV12", (16, 8));
    let (source, mut chain) = (case.noise(&mut support::rng()), case.chain());
    chain.process_frame(&source).assert_same_picture(&source, "passthrough");
    for kernel in ["direct", "separable"] {
        assert_eq!(stat(&chain.element("convert"), kernel), 0);
    }
}

#[test]
fn the_other_names_compute_the_same() {
    support::init();
    for (element, format) in [("rscudascale", "NV12"), ("rscudaconvertscale", "RGB")] {
        let properties = "method=mitchell antialias=false border-color=0xff336699";
        let case = Case::new("NV12", (48, 20), format, (30, 30)).set(properties);
        let launch = on_gpu(&format!("{element} {properties}"));
        let source = case.noise(&mut support::rng());
        let output = Chain::new(&launch, &case.input, &case.output).process_frame(&source);
        assert_right(&case, &source, &output);
    }
}

#[test]
fn partly_stated_colorimetry_keeps_its_fields_and_takes_defaults_for_the_rest() {
    support::init();
    for (format, partly, whole) in [
        ("P010_10LE", "0:6:15:7", "bt2100-hlg"),
        ("P010_10LE", "0:6:14:0", "2:6:14:0"),
        ("P010_10LE", "0:0:14:7", "2:4:14:7"),
        ("NV12", "1:0:0:0", "1:4:16:4"),
        ("NV12", "0:3:5:1", "bt709"),
        ("RGB10A2_LE", "0:0:14:7", "1:1:14:7"),
    ] {
        let labelled = |name| caps::with(&caps::host(format, 32, 16), &format!("colorimetry=(string){name}"));
        let frame = Frame::noise(&caps::info(&labelled(whole)), &mut support::rng());
        for (fields, same_label) in [(format!("format={format},width=16"), true), ("format=RGBA".into(), false)] {
            let [(label, got), (whole_label, expected)] = [partly, whole].map(|name| {
                let mut chain = Chain::new(&on_gpu("rscudaconvert"), &labelled(name), &caps::open(&fields));
                let output = chain.process_frame(&frame);
                (chain.output_caps().structure(0).unwrap().get::<String>("colorimetry").ok(), output)
            });
            assert_eq!(label, whole_label, "{partly} to {fields}");
            assert!(!same_label || label.as_deref() == Some(whole), "{partly} became {label:?}");
            got.assert_same_picture(&expected, &format!("{partly} to {fields}"));
        }
    }
}
