// SPDX-License-Identifier: MPL-2.0
//! With nvcodec's own elements, which exist only where there is a GPU.

use gst::prelude::*;

use super::names::without_plain_names;
use super::{assert_same, assert_stayed_on_the_device, libgstcuda, play, play_with};
use crate::support::{self, stat};

const DECODE: &str = "filesrc location=tests/data/bigbuckbunny.mp4 ! qtdemux ! h264parse ! nvh264dec";
const CUDA: &str = "video/x-raw(memory:CUDAMemory)";

#[test]
fn decoded_frames_stay_on_the_device() {
    support::init();
    if !support::require("nvh264dec") {
        return;
    }
    let rest =
        "rscudaconvert name=convert ! rscudadownload ! video/x-raw,format=RGB,width=320,height=180 ! appsink name=sink";
    let (_, expected) = play(&format!("{DECODE} ! video/x-raw ! rscudaupload ! {rest}"));
    assert_eq!(expected.len(), 132);
    let mut routes = vec![String::new(), "! tee name=t ! queue ! fakesink t. ! queue".into()];
    if gst::ElementFactory::make("nvh264dec").build().unwrap().has_property("num-output-surfaces") {
        // The decoder's own surfaces, which are padded and few.
        routes.push("num-output-surfaces=3".into());
    }
    for route in routes {
        let (pipeline, got) = play(&format!("{DECODE} {route} ! {rest}"));
        assert_same(&got, &expected, &route);
        assert_stayed_on_the_device(&pipeline.by_name("convert").unwrap());
    }
}

#[test]
fn an_appsink_gets_their_memory_type() {
    support::init();
    if support::require("nvh264dec") && libgstcuda::Theirs::new().is_some() {
        let launch = format!("{DECODE} ! rscudaconvert ! {CUDA},format=RGBA ! queue ! appsink name=sink");
        let (_, kinds) =
            play_with(&launch, |sample| libgstcuda::is_cuda_memory(sample.buffer().unwrap().peek_memory(0)));
        assert_eq!(kinds, [true; 132]);
    }
}

const SOURCE: &str =
    "videotestsrc num-buffers=20 pattern=zone-plate kx2=20 ky2=20 kt=9 ! video/x-raw,format=NV12,width=322,height=242";

#[test]
fn every_mixture_of_elements_gives_the_converters_own_result() {
    without_plain_names().run(|| {
        support::init();
        if !support::require("cudaconvertscale") {
            return;
        }
        for convert in ["", "rs"] {
            let route = |up, down| {
                let ends = "video/x-raw,format=RGBA,width=160,height=120 ! appsink name=sink";
                play(&format!(
                    "{SOURCE} ! {up}cudaupload ! {convert}cudaconvertscale ! queue ! {down}cudadownload ! {ends}"
                ))
                .1
            };
            let expected = route(convert, convert);
            for (up, down) in [("", ""), ("", "rs"), ("rs", ""), ("rs", "rs")] {
                assert_same(
                    &route(up, down),
                    &expected,
                    &format!("'{up}' upload, '{convert}' convert, '{down}' download"),
                );
            }
        }
    });
}

#[test]
fn our_output_feeds_their_elements() {
    without_plain_names().run(|| {
        support::init();
        let to_host = "cudadownload ! video/x-raw";
        for (element, rest) in [
            ("cudaconvertscale", format!("! {CUDA},format=BGRA,width=200,height=100 ! {to_host}")),
            ("cudacompositor", format!("! {CUDA},format=I420 ! {to_host}")),
            ("nvjpegenc", "! jpegdec".to_owned()),
        ] {
            if !support::require(element) {
                continue;
            }
            let ours = format!("{SOURCE} ! rscudaupload ! rscudaconvert name=convert ! {CUDA},format=I420");
            let (pipeline, got) = play(&format!("{ours} ! {element} {rest} ! appsink name=sink"));
            let (_, expected) = play(&format!(
                "{ours} ! rscudadownload ! video/x-raw ! cudaupload ! {CUDA} ! {element} {rest} ! appsink name=sink"
            ));
            assert_same(&got, &expected, element);
            assert_eq!(stat(&pipeline.by_name("convert").unwrap(), "cpu-maps"), 0, "{element}");
        }
    });
}
