// SPDX-License-Identifier: MPL-2.0

//! Crops that overhang the frame, and crops that end at the downloader.

use gst::prelude::*;
use gst_video::{VideoCropMeta, VideoRegionOfInterestMeta};

use crate::support::{self, Chain, Frame, caps, stat};

const CUDA: &str = "video/x-raw(memory:CUDAMemory)";

fn with_crop(frame: &Frame, crop: (u32, u32, u32, u32)) -> gst::Buffer {
    let mut buffer = frame.to_device_buffer();
    VideoCropMeta::add(buffer.make_mut(), crop);
    buffer
}

fn has_videocrop() -> bool {
    support::init();
    support::require("videocrop")
}

#[test]
fn a_crop_that_overhangs_is_the_same_as_its_part_in_the_frame() {
    support::init();
    let input = caps::device("NV12", 64, 48);
    let frame = Frame::noise(&caps::info(&input), &mut support::rng());
    let mut chain = Chain::new("rscudaconvert", &input, &caps::device("RGBA", 32, 32));
    for (overhanging, clipped) in [
        ((20, 0, 54, 48), (20, 0, 44, 48)),
        ((0, 40, 8, 9), (0, 40, 8, 8)),
        ((63, 47, u32::MAX, u32::MAX), (63, 47, 1, 1)),
    ] {
        let [got, expected] = [overhanging, clipped].map(|crop| chain.process_and_read(with_crop(&frame, crop)));
        got.assert_same_picture(&expected, &format!("{overhanging:?}"));
    }
}

#[test]
fn videocrop_on_the_device_gives_what_it_gives_on_the_host() {
    if !has_videocrop() {
        return;
    }
    let mut rng = support::rng();
    for (format, crop) in [
        ("NV12", "top=8"),
        ("NV12", "left=3 top=5 right=2"),
        ("I420", "left=6 top=2 bottom=3"),
        ("I420_10LE", "left=4 right=1"),
        ("Y444", "left=1 top=1"),
        ("YUY2", "left=4 top=3"),
        ("RGB", "left=7 right=1 bottom=9"),
        ("GRAY16_LE", "right=5"),
    ] {
        let (input, open) = (caps::host(format, 64, 40), caps::open(""));
        let frame = Frame::noise(&caps::info(&input), &mut rng);
        let expected = Chain::new(&format!("videocrop {crop}"), &input, &open).process_frame(&frame);
        // The second passes device memory through, to a sink that takes no crop.
        for output in [caps::on_device(&open), open] {
            let launch = format!("rscudaupload ! {CUDA} ! videocrop {crop} ! rscudadownload name=download");
            let mut chain = Chain::new(&launch, &input, &output);
            let buffer = chain.process(frame.to_buffer());
            assert!(buffer.meta::<VideoCropMeta>().is_none());
            chain.read(&buffer).assert_same_picture(&expected, &format!("{format} {crop} to {output}"));
            assert_eq!(stat(&chain.element("download"), "through-host"), 0);
        }
    }
}

#[test]
fn videocrop_may_change_while_it_plays() {
    if !has_videocrop() {
        return;
    }
    let input = caps::host("GRAY8", 64, 40);
    let frame = Frame { bytes: vec![77; 64 * 40], ..Frame::zeroed(&caps::info(&input)) };
    for rest in ["rscudadownload", "rscudaconvert add-borders=false ! rscudadownload"] {
        let launch = format!("rscudaupload ! {CUDA} ! videocrop name=crop left=2 ! {rest}");
        let mut chain = Chain::new(&launch, &input, &caps::open(""));
        chain.process(frame.to_buffer());
        // Between its negotiation and its frame, as another thread might.
        let crop = chain.element("crop");
        crop.static_pad("src").unwrap().add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |pad, info| {
            if info.query().unwrap().type_() == gst::QueryType::Allocation {
                let crop = pad.parent_element().unwrap();
                crop.set_property("left", crop.property::<i32>("left") + 4);
            }
            gst::PadProbeReturn::Ok
        });
        crop.set_property("left", 6);
        for _ in 0..3 {
            let output = chain.process_frame(&frame);
            assert!((0..40).all(|y| output.row(0, y).iter().all(|&byte| byte == 77)), "{rest}");
        }
    }
}

#[test]
fn regions_follow_a_crop_through_the_downloader() {
    support::init();
    let whole = Frame::zeroed(&caps::info(&caps::host("RGBA", 64, 40)));
    let mut buffer = with_crop(&whole, (8, 4, 32, 20));
    VideoRegionOfInterestMeta::add(buffer.make_mut(), "face", (10, 10, 5, 5));
    let output = caps::host("RGBA", 32, 20);
    let output = Chain::new("rscudadownload", &caps::on_device(&output), &output).process(buffer);
    assert_eq!(output.meta::<VideoRegionOfInterestMeta>().unwrap().rect(), (2, 6, 5, 5));
}

/// Only a conversion can start a row of YUY2 at an odd pixel.
#[test]
fn a_crop_that_no_copy_can_make_is_left_to_those_that_can() {
    if !has_videocrop() {
        return;
    }
    let input = caps::host("YUY2", 64, 40);
    let frame = Frame::noise(&caps::info(&input), &mut support::rng());
    let chain = |launch: String| Chain::new(&launch, &input, &caps::open(""));
    for launch in [
        format!("videocrop left=1 right=1 ! rscudaupload ! {CUDA} ! rscudadownload"),
        format!("rscudaupload ! {CUDA} ! videocrop left=1 right=1 ! rscudaconvert ! rscudadownload"),
    ] {
        assert_eq!(chain(launch).process_frame(&frame).info.width(), 62);
    }
    let mut chain = chain(format!("rscudaupload ! {CUDA} ! videocrop left=1 right=1 ! rscudadownload"));
    assert!(chain.harness.push(frame.to_buffer()).is_err());
    assert!(chain.complaints().contains("put cudaconvert first"));
}
