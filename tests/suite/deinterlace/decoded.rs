// SPDX-License-Identifier: MPL-2.0

//! An interlaced H.264 file, as decoders give it.

use gst::prelude::*;

use super::assert_right;
use crate::interop::{assert_stayed_on_the_device, play};
use crate::reference::{self, Samples};
use crate::support::{self, stat};

const DEMUX: &str = "filesrc location=tests/data/interlaced.mp4 ! qtdemux ! h264parse";

/// `to_device` follows the decoder's name.
fn check(decoder: &str, to_device: &str) -> gst::Pipeline {
    let (_, decoded) = play(&format!("{DEMUX} ! {decoder} ! video/x-raw ! appsink name=sink"));
    assert_eq!(decoded.len(), 8);
    let (pipeline, got) = play(&format!(
        "{DEMUX} ! {decoder} {to_device} ! rscudadeinterlace name=deinterlace ! rscudaconvert name=convert ! \
         rscudadownload ! video/x-raw,format=YV12,interlace-mode=progressive,framerate=25/1 ! appsink name=sink"
    ));
    let frames: Vec<_> = decoded.iter().map(Samples::read).collect();
    assert_right(&got, &reference::deinterlace_stream("bwdif", &frames, 0, &decoded[0].info), to_device);
    assert_eq!(stat(&pipeline.by_name("deinterlace").unwrap(), "deinterlace"), 16);
    pipeline
}

#[test]
fn by_the_cpu() {
    support::init();
    if support::require("avdec_h264") && support::require("h264parse") {
        check("avdec_h264", "! rscudaupload");
    }
}

#[test]
fn by_nvh264dec_with_no_host_transfer() {
    support::init();
    if !support::require("nvh264dec") {
        return;
    }
    let has_few_surfaces = gst::ElementFactory::make("nvh264dec").build().unwrap().has_property("num-output-surfaces");
    for route in [""].into_iter().chain(has_few_surfaces.then_some("num-output-surfaces=2")) {
        let pipeline = check("nvh264dec", route);
        ["deinterlace", "convert"]
            .iter()
            .for_each(|name| assert_stayed_on_the_device(&pipeline.by_name(name).unwrap()));
    }
}
