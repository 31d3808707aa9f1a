// SPDX-License-Identifier: MPL-2.0

//! The converters' `crop-*` properties.

use gst::prelude::*;
use gst_controller::prelude::*;
use gst_video::VideoRegionOfInterestMeta;

use super::case::Case;
use super::tally::assert_right;
use crate::reference::Rect;
use crate::support::{self, Chain, caps};

fn crop(chain: &Chain, [left, right, top, bottom]: [i32; 4]) {
    chain.element("convert").set_properties(&[
        ("crop-left", &left),
        ("crop-right", &right),
        ("crop-top", &top),
        ("crop-bottom", &bottom),
    ]);
}

#[test]
fn they_cut_inside_a_crop_meta_and_before_a_turn() {
    support::init();
    let case = Case::new("NV12", (64, 48), "RGBA", (30, 40)).set("video-direction=90r");
    let (source, with_meta) = (case.noise(&mut support::rng()), case.clone().cropped(Rect::new(5, 3, 50, 40)));
    let mut chain = with_meta.start();
    for ([left, right, top, bottom], rect) in
        [([1, 2, 3, 4], Rect::new(6, 6, 47, 33)), ([0, 49, 39, 0], Rect::new(5, 42, 1, 1))]
    {
        crop(&chain, [left, right, top, bottom]);
        let output = chain.process_and_read(with_meta.buffer(&source));
        assert_right(&case.clone().cropped(rect), &source, &output);
    }
}

#[test]
fn an_open_size_follows_them_and_an_untagged_stream_keeps_its_colours() {
    support::init();
    // Above 576 rows the defaults are BT.709 and mpeg2 siting.
    let case = Case::unscaled("NV12", "NV12", (16, 600));
    let source = case.noise(&mut support::rng());
    for element in ["rscudaconvert", "rscudascale"] {
        let launch = format!("rscudaupload ! {element} name=convert");
        let mut chain = Chain::new(&launch, &case.input, &caps::on_device(&caps::open("")));
        for (margins, size) in
            [([0; 4], (16, 600)), ([2, 4, 100, 400], (10, 100)), ([4, 2, 400, 100], (10, 100)), ([0; 4], (16, 600))]
        {
            crop(&chain, margins);
            let output = chain.process_frame(&source);
            assert_eq!((output.info.width(), output.info.height()), size);
            assert_eq!(
                (output.info.colorimetry(), output.info.chroma_site()),
                (source.info.colorimetry(), source.info.chroma_site())
            );
            let (left, top) = (margins[0] as usize, margins[2] as usize);
            assert_eq!(output.row(1, 7), &source.row(1, top / 2 + 7)[left..][..size.0 as usize]);
        }
    }
}

#[test]
fn they_follow_a_control_source_and_so_do_regions_and_navigation() {
    support::init();
    let case = Case::new("I420", (80, 40), "RGB", (40, 40)).set("add-borders=false");
    let (source, mut chain) = (case.noise(&mut support::rng()), case.chain());
    let (convert, ramp) = (chain.element("convert"), gst_controller::InterpolationControlSource::new());
    ramp.set_mode(gst_controller::InterpolationMode::Linear);
    assert!(ramp.set(gst::ClockTime::ZERO, 0.0) && ramp.set(gst::ClockTime::from_seconds(4), 40.0));
    convert
        .add_control_binding(&gst_controller::DirectControlBinding::new_absolute(&convert, "crop-left", &ramp))
        .unwrap();
    let mut last = None;
    for second in 0..=4 {
        let (mut buffer, left) = (source.to_buffer(), second as u32 * 10);
        buffer.make_mut().set_pts(gst::ClockTime::from_seconds(second));
        VideoRegionOfInterestMeta::add(buffer.make_mut(), "face", (50, 5, 10, 10));
        let output = last.insert(chain.process(buffer));
        assert_right(&case.clone().cropped(Rect::new(left, 0, 80 - left, 40)), &source, &chain.read(output));
    }
    assert_eq!(last.unwrap().meta::<VideoRegionOfInterestMeta>().unwrap().rect(), (10, 5, 10, 10));

    chain.harness.push_upstream_event(gst::event::Navigation::new(
        gst_video::NavigationEvent::new_mouse_move(3.0, 4.0).structure(),
    ));
    let events = std::iter::from_fn(|| chain.harness.try_pull_upstream_event());
    let moved = events.filter_map(|event| gst_video::NavigationEvent::parse(&event).ok()).last();
    assert_eq!(moved, Some(gst_video::NavigationEvent::new_mouse_move(43.0, 4.0)));
}

#[test]
fn a_crop_that_leaves_nothing_is_an_error_with_the_numbers() {
    support::init();
    let case = Case::new("NV12", (64, 48), "RGBA", (32, 32));
    let source = case.noise(&mut support::rng());
    for playing in [false, true] {
        let mut chain = case.clone().set(if playing { "" } else { "crop-top=40 crop-bottom=2147483647" }).chain();
        if playing {
            chain.process_frame(&source);
            crop(&chain, [0, 0, 40, i32::MAX]);
        }
        assert!(chain.harness.push(source.to_buffer()).is_err());
        let complaints = chain.complaints();
        assert!(complaints.contains("crop-top=40 crop-bottom=2147483647 leave nothing of 64x48"), "{complaints}");
    }
}
