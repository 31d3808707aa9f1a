// SPDX-License-Identifier: MPL-2.0
//! The names that we share with nvcodec.

use gst::prelude::*;

use crate::support::{self, Isolated, isolated};

const NAMES: [&str; 5] = ["cudaupload", "cudadownload", "cudaconvert", "cudaconvertscale", "cudascale"];

fn is_ours(name: &str) -> bool {
    gst::ElementFactory::make(name).build().is_ok_and(|element| element.type_().name().starts_with("GstRsCuda"))
}

/// A child with the plain names left to nvcodec, and a registry to match.
pub fn without_plain_names() -> Isolated {
    let registry = std::env::temp_dir().join(format!("rscuda-test-registry-{}.bin", std::process::id()));
    Isolated::default().env("GST_RSCUDA_PLAIN_NAMES", "0").env("GST_REGISTRY", registry)
}

#[test]
fn they_stay_ours_when_another_plugin_registers_them() {
    isolated(|| {
        support::init_bare();
        let rival = gst::ElementFactory::make("identity").build().unwrap().type_();
        for name in NAMES {
            gst::Element::register(None, name, gst::Rank::PRIMARY, rival).unwrap();
            assert!(is_ours(name) && is_ours(&format!("rs{name}")), "{name}");
        }
    });
}

#[test]
fn they_stay_ours_after_the_decoder_has_loaded_nvcodec() {
    support::init();
    if support::require("nvh264dec") {
        gst::ElementFactory::make("nvh264dec").build().unwrap();
        assert!(NAMES.into_iter().all(is_ours));
    }
}

#[test]
fn a_variable_turns_them_off() {
    without_plain_names().run(|| {
        support::init_bare();
        assert!(NAMES.into_iter().all(|name| !is_ours(name) && is_ours(&format!("rs{name}"))));
    });
}

#[test]
fn nvcodecs_launch_lines_run() {
    support::init();
    let source = "videotestsrc num-buffers=2 ! video/x-raw,format=NV12,width=64,height=48";
    let size_of = |middle: &str| {
        let (_, frames) = super::play(&format!("{source} ! {middle} ! appsink name=sink"));
        (frames[1].info.format().to_string(), frames[1].info.width(), frames[1].info.height())
    };
    let cuda = "video/x-raw(memory:CUDAMemory)";
    for (middle, (format, width, height)) in [
        ("cudaupload cuda-device-id=0".to_owned(), ("NV12", 64, 48)),
        (format!("cudaupload ! cudaconvert ! {cuda},format=BGRx ! cudadownload ! video/x-raw"), ("BGRx", 64, 48)),
        (
            format!("cudaupload ! cudascale add-borders=false ! {cuda},width=32,pixel-aspect-ratio=1/1 ! cudadownload"),
            ("NV12", 32, 24),
        ),
        (
            "cudaupload ! cudaconvertscale video-direction=90r ! cudadownload ! video/x-raw,format=RGBP".into(),
            ("RGBP", 48, 64),
        ),
        // Its cudaconvert cannot scale, so a later element is left to.
        (
            "cudaupload ! cudaconvert ! cudascale ! cudadownload ! video/x-raw,format=I420,width=128,height=96".into(),
            ("I420", 128, 96),
        ),
    ] {
        assert_eq!(size_of(&middle), (format.into(), width, height), "{middle}");
    }
}
