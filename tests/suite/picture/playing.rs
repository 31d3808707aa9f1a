// SPDX-License-Identifier: MPL-2.0

//! Changes in mid-stream.

use gst::prelude::*;

use super::case::Case;
use super::tally::{Tally, assert_right};
use crate::support::{self, Chain, caps};

/// Sets each property in turn on a playing converter, and checks the next frame.
fn change(mut case: Case, properties: &[&str]) {
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    let launch = "rscudaupload ! rscudaconvert name=convert ! rscudadownload";
    let mut chain = Chain::new(launch, &case.input, &case.output);
    chain.process_frame(&case.noise(&mut rng));
    for property in properties {
        let (name, value) = property.split_once('=').unwrap();
        chain.element("convert").set_property_from_str(name, value);
        let source = case.noise(&mut rng);
        let output = chain.process_frame(&source);
        case = case.set(property);
        tally.compare(&case, &source, &output);
    }
    tally.finish();
}

#[test]
fn geometry_properties_apply_to_the_next_frame() {
    support::init();
    let case = Case::new("NV12", (64, 32), "RGB", (24, 24));
    let properties = [
        "method=lanczos",
        "antialias=false",
        "border-color=0xff2080c0",
        "video-direction=90l",
        "add-borders=false",
        "method=nearest-neighbour",
    ];
    change(case, &properties);
}

#[test]
fn colour_properties_apply_to_the_next_frame() {
    support::init();
    let case = Case::unscaled("P010_10LE", "NV12", (32, 16)).colorimetry("bt2100-pq", "bt709");
    let properties = ["tone-mapping=hable", "dither=bayer", "primaries-mode=none", "gamma-mode=none"];
    change(case, &properties);
}

#[test]
fn a_turn_leaves_passthrough_and_renegotiates() {
    support::init();
    let case = Case::unscaled("RGB", "RGB", (20, 12));
    let launch = "rscudaupload ! rscudaconvert name=convert ! rscudadownload";
    let mut chain = Chain::new(launch, &case.input, &caps::open(""));
    let source = case.noise(&mut support::rng());
    for (direction, size) in
        [("identity", (20, 12)), ("horiz", (20, 12)), ("90r", (12, 20)), ("90l", (12, 20)), ("identity", (20, 12))]
    {
        chain.element("convert").set_property_from_str("video-direction", direction);
        let case = Case::new("RGB", (20, 12), "RGB", size);
        let case = case.set(&format!("video-direction={direction}"));
        assert_right(&case, &source, &chain.process_frame(&source));
    }
}

#[test]
fn the_input_may_change_under_a_fixed_output() {
    support::init();
    let mut rng = support::rng();
    let cases = [
        Case::new("NV12", (64, 32), "RGB", (24, 24)),
        Case::new("NV12", (30, 50), "RGB", (24, 24)),
        Case::new("NV12", (30, 50), "RGB", (24, 24)).fields("colorimetry=bt709", ""),
        Case::unscaled("RGB", "RGB", (24, 24)),
        Case::unscaled("I420", "RGB", (24, 24)),
    ];
    let mut chain = cases[0].chain();
    for case in &cases {
        chain.harness.set_src_caps(case.input.clone());
        let source = case.noise(&mut rng);
        assert_right(case, &source, &chain.process_frame(&source));
    }
}
