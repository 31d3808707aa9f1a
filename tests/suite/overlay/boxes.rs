// SPDX-License-Identifier: MPL-2.0

//! The boxes round regions.

use gst::prelude::*;

use super::{assert_drawn, colour_of, drawing, overlay, pixel, refusal};
use crate::support::analytics::{self, Graph, Node, RELATES_TO};
use crate::support::overlays::add_region;
use crate::support::{self, Frame, caps};

#[test]
fn a_box_lies_inside_its_region_and_inside_the_frame() {
    support::init();
    let (mut rng, caps, colour) = (support::rng(), caps::host("I420", 151, 75), colour_of("car", None));
    let (mut chain, frame) = (overlay("draw-labels=false", &caps), Frame::noise(&caps::info(&caps), &mut rng));
    for (width, area, shown) in [
        (0, [3, 5, 140, 66], [3, 5, 140, 66]),
        (4, [-7, 31, 90, 90], [0, 31, 83, 44]),
        (256, [65, 33, 7, 1], [65, 33, 7, 1]),
        (2, [i32::MIN, i32::MIN, -1, -1], [0, 0, 151, 75]),
    ] {
        chain.element("drawer").set_property("line-width", width as u32);
        let (mut buffer, mut exact) = (frame.to_device_buffer(), drawing(&frame));
        add_region(&mut buffer, area, "car", Some(0.5), None);
        exact.outline(shown, usize::max(width, 1), colour);
        assert_drawn(&chain.process_and_read(buffer), &exact, &format!("{area:?}"));
    }
}

#[test]
fn a_colour_goes_with_the_track_or_else_with_the_label() {
    support::init();
    assert_eq!(colour_of("person", Some(7)), colour_of("car", Some(7)));
    assert_eq!(colour_of("person", None), colour_of("person", None));
    let all_differ = |colours: Vec<[f64; 3]>| (0..colours.len()).all(|n| !colours[..n].contains(&colours[n]));
    assert!(all_differ((u64::MAX - 15..=u64::MAX).map(|track| colour_of("car", Some(track))).collect()));
    assert!(all_differ(["person", "car", "face"].map(|label| colour_of(label, None)).into()));
}

#[test]
fn detections_are_drawn_as_regions_of_interest_are() {
    support::init();
    if !analytics::require(24) {
        return;
    }
    let caps = caps::host("RGBA", 160, 64);
    let (mut chain, black) = (overlay("", &caps), Frame::zeroed(&caps::info(&caps)));
    let [mut detected, mut marked] = [(); 2].map(|()| black.to_device_buffer());
    let nodes = vec![Node::Detection([10, 20, 50, 30], "bus", 0.75, 0.0), Node::Track(123)];
    Graph(nodes, vec![(0, RELATES_TO, 1)]).add_to(&mut detected);
    add_region(&mut marked, [10, 20, 50, 30], "bus", Some(0.75), Some(123));
    let got = chain.process_and_read(detected);
    assert_eq!(pixel(&got, 10, 40)[3], 255);
    got.assert_same_picture(&chain.process_and_read(marked), "a detection");
}

#[test]
fn regions_are_drawn_up_to_the_limit_and_refused_past_it() {
    support::init();
    let caps = caps::host("RGBA", 128, 128);
    let mut chain = overlay("draw-labels=false", &caps);
    let mut buffer = Frame::zeroed(&caps::info(&caps)).to_device_buffer();
    (0..16384).for_each(|n| add_region(&mut buffer, [n % 128, n / 128, 1, 1], "dot", None, None));
    let mut output = chain.process(buffer);
    let got = chain.read(&output);
    assert!((0..16384).all(|n| pixel(&got, n % 128, n / 128)[3] == 255));
    add_region(&mut output, [0, 0, 1, 1], "dot", None, None);
    assert!(refusal(&mut chain, output).contains("16385 regions, but the limit is 16384"));
}
