// SPDX-License-Identifier: MPL-2.0

//! The other elements that draw overlays.

use gst::prelude::*;
use gst_video::VideoOverlayCompositionMeta;

use super::{assert_drawn, drawer, drawing};
use crate::picture::table::{DIRECTIONS, is_quarter_turn};
use crate::robust::Run;
use crate::support::overlays::{self, attach, bgra, rectangle};
use crate::support::{self, Chain, Frame, caps};

#[test]
fn overlays_are_cropped_and_turned_with_the_picture_and_keep_off_its_borders() {
    support::init();
    let (mut rng, input) = (support::rng(), caps::host("RGBx", 40, 30));
    let frame = Frame::noise(&caps::info(&input), &mut rng);
    let rectangles = [[-3, -2, 17, 11], [25, 19, 20, 13], [12, 9, 7, 5], [0, 20, 3, 3]].map(|area| {
        rectangle(&bgra([area[2] as u32, area[3] as u32], |_, _| [(); 4].map(|()| rng.u8(..))), area, false)
    });
    for direction in DIRECTIONS {
        // The crop is 30x20, and is not scaled.
        let output =
            if is_quarter_turn(direction) { caps::device("BGRx", 28, 30) } else { caps::device("BGRx", 30, 28) };
        let convert =
            format!("rscudaconvert video-direction={direction} crop-left=4 crop-right=6 crop-top=3 crop-bottom=7");
        let [got, expected] = [convert.clone(), format!("rscudaoverlay ! {convert}")].map(|launch| {
            let (mut chain, mut buffer) = (drawer(&launch, &input, &output), frame.to_device_buffer());
            attach(&mut buffer, &rectangles);
            let output = chain.process(buffer);
            assert!(output.meta::<VideoOverlayCompositionMeta>().is_none());
            chain.read(&output)
        });
        got.assert_same_picture(&expected, direction);
    }
}

#[test]
fn a_scaler_draws_overlays_at_the_size_of_its_output() {
    support::init();
    let (mut rng, input) = (support::rng(), caps::host("RGBx", 20, 10));
    let (pixels, black) = (bgra([12, 9], |_, _| [rng.u8(..), 0, 0, 255]), Frame::zeroed(&caps::info(&input)));
    let (mut chain, mut buffer) =
        (drawer("rscudascale", &input, &caps::device("RGBx", 60, 30)), black.to_device_buffer());
    attach(&mut buffer, [&rectangle(&pixels, [5, 2, 4, 3], false)]);
    let got = chain.process_and_read(buffer);
    let mut exact = drawing(&Frame::zeroed(&got.info));
    exact.over([15, 6, 12, 9], |x, y| [f64::from(super::pixel(&pixels, x, y)[2]) / 255.0, 0.0, 0.0, 1.0]);
    assert_drawn(&got, &exact, "three times the size");
}

#[test]
fn elements_that_would_pass_a_frame_on_draw_on_it_and_leave_a_shared_one_alone() {
    support::init();
    let (mut rng, host) = (support::rng(), caps::host("NV12", 32, 16));
    let (frame, device) = (Frame::noise(&caps::info(&host), &mut rng), caps::on_device(&host));
    let mut exact = drawing(&frame);
    exact.over([3, 5, 9, 6], |_, _| [1.0, 0.0, 1.0, 0.6]);
    for (element, output) in [("rscudaconvert", &device), ("rscudadownload", &device), ("rscudadownload", &host)] {
        let (mut chain, mut buffer) = (drawer(element, &host, output), frame.to_device_buffer());
        attach(&mut buffer, [&rectangle(&bgra([9, 6], |_, _| [255, 0, 255, 153]), [3, 5, 9, 6], false)]);
        let shared = chain.process(buffer.clone());
        chain.read(&buffer).assert_same_picture(&frame, "the shared frame");
        for output in [shared, chain.process(buffer)] {
            assert!(output.meta::<VideoOverlayCompositionMeta>().is_none());
            assert_drawn(&chain.read(&output), &exact, element);
        }
    }
}

#[test]
fn a_converter_passes_on_overlays_that_its_caps_do_not_announce() {
    support::init();
    let (input, output) = (caps::device("RGBA", 16, 16), caps::device("BGRA", 16, 16));
    let (mut chain, black) = (Chain::new("rscudaconvert", &input, &output), Frame::zeroed(&caps::info(&input)));
    let mut buffer = black.to_device_buffer();
    attach(&mut buffer, [&rectangle(&bgra([4, 4], |_, _| [255; 4]), [0, 0, 4, 4], false)]);
    let output = chain.process(buffer);
    assert!(output.meta::<VideoOverlayCompositionMeta>().is_some());
    assert_eq!(super::pixel(&chain.read(&output), 1, 1), [0; 4]);
}

#[test]
fn a_compositor_keeps_overlays_on_their_tiles_and_under_the_next() {
    support::init();
    let (input, output) = (overlays::carrying(&caps::host("RGBx", 40, 20)), caps::host("RGBx", 64, 32));
    // Three black tiles at half their size: the second covers a part of the first, and the third is half transparent.
    let places = [[2, 2], [16, 8], [40, 20]];
    let pads = places
        .iter()
        .zip(0..)
        .map(|([x, y], n)| format!("sink_{n}::xpos={x} sink_{n}::ypos={y} sink_{n}::width=20 sink_{n}::height=10 "));
    let sources = (0..3).map(|n| format!(" appsrc name=source{n} format=time caps=\"{input}\" ! wall.sink_{n}"));
    let run = Run::new(&format!(
        "rscudacompositor name=wall {} sink_2::alpha=0.5 ! rscudadownload ! {output} ! appsink name=sink {}",
        pads.collect::<String>(),
        sources.collect::<String>()
    ));
    run.pipeline.set_state(gst::State::Playing).unwrap();
    let mut exact = drawing(&Frame::zeroed(&caps::info(&output)));
    for (n, [x, y]) in places.into_iter().enumerate() {
        let (mut buffer, mut colour) = (Frame::zeroed(&caps::info(&input)).to_device_buffer(), [0, 0, 0, 255]);
        colour[n] = 255;
        attach(&mut buffer, [&rectangle(&bgra([7, 5], |_, _| colour), [10, 6, 90, 90], true)]);
        buffer.make_mut().set_pts(gst::ClockTime::ZERO);
        let source = run.element(&format!("source{n}")).downcast::<gst_app::AppSrc>().unwrap();
        source.push_buffer(buffer).and_then(|_| source.end_of_stream()).unwrap();
        let ([r, g, b, _], alpha) = (super::shares(colour), if n == 2 { 0.5 } else { 1.0 });
        exact.over([x, y, 20, 10], |_, _| [0.0, 0.0, 0.0, alpha]);
        exact.over([x + 5, y + 3, 15, 7], |_, _| [r, g, b, alpha]);
    }
    let sink = run.element("sink").downcast::<gst_app::AppSink>().unwrap();
    let sample =
        sink.try_pull_sample(gst::ClockTime::from_seconds(120)).unwrap_or_else(|| panic!("{:?}", run.errors()));
    assert_drawn(&Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&output)), &exact, "a wall");
}
