// SPDX-License-Identifier: MPL-2.0

//! Layouts, depths and sizes.

use std::collections::BTreeMap;

use super::case::Case;
use super::table::{self, format_info};
use super::tally::{Tally, assert_right};
use crate::reference::{Rect, Samples, has_clean_padding_bits};
use crate::support::{self, Chain, Frame, Layout, caps};

#[test]
fn the_reference_reads_what_it_writes() {
    support::init_bare();
    let mut rng = support::rng();
    for format in table::formats() {
        let info = caps::info(&caps::host(format, 13, 5));
        let code = |c: usize, _, _| f64::from(rng.u32(..1 << info.comp_depth(c as u8)));
        let samples = Samples::from_fn(&info, code);
        let frame = samples.write(&info);
        assert_eq!(Samples::read(&frame), samples, "{format}");
        assert!(has_clean_padding_bits(&frame), "{format}");
    }
    for format in ["RGBx", "P010_10LE", "I420_12LE", "Y210", "v210"] {
        let junk = Frame::noise(&caps::info(&caps::host(format, 13, 5)), &mut rng);
        assert!(!has_clean_padding_bits(&junk), "{format}");
    }
}

#[test]
fn repacking_is_lossless() {
    support::init();
    let mut rng = support::rng();
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for format in table::formats() {
        let info = format_info(format);
        let sampling = [info.depth(), info.w_sub(), info.h_sub()].map(<[u32]>::to_vec);
        families.entry((info.is_rgb(), sampling)).or_default().push(format);
    }
    for family in families.values().filter(|family| family.len() > 1) {
        for (from, to) in family.iter().zip(family.iter().cycle().skip(1)) {
            let case = Case::unscaled(from, to, (67, 9));
            let source = case.noise(&mut rng);
            let output = case.run(&source);
            assert!(Samples::read(&output) == Samples::read(&source), "{case}");
            assert!(has_clean_padding_bits(&output), "{case}");
        }
    }
}

#[test]
fn limited_range_shifts_exactly_between_depths() {
    support::init();
    for (from, to, gain) in [
        ("NV12", "P010_10LE", 4.0),
        ("I420", "I420_12LE", 16.0),
        ("NV12", "P016_LE", 256.0),
        ("P010_10LE", "I420_10LE", 1.0),
        ("I420_10LE", "P010_10LE", 1.0),
        ("P010_10LE", "NV12", 0.25),
    ] {
        let codes = 1 << format_info(from).depth()[0];
        let largest = f64::from((1 << format_info(to).depth()[0]) - 1);
        let ramp = |_, x: usize, _| (x % codes) as f64;
        let output = Case::unscaled(from, to, (2048, 2)).run_on(ramp);
        for plane in &output.planes {
            for x in 0..plane.width {
                let exact = (ramp(0, x, 0) * gain).min(largest);
                assert!((plane.at(x, 0) - exact).abs() <= 0.5, "{from} to {to} at {x}");
            }
        }
    }
}

#[test]
fn full_range_stretches_between_depths() {
    support::init();
    let output = Case::unscaled("GRAY8", "GRAY16_LE", (256, 1)).run_on(|_, x, _| x as f64);
    let expected: Vec<_> = (0..256).map(|code| f64::from(code * 257)).collect();
    assert_eq!(output.planes[0].values, expected);
}

#[test]
fn odd_sizes_have_a_right_last_row_and_column() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for size in [(321, 241), (3, 3), (1, 1)] {
        for (from, to) in [("I420", "RGBA"), ("NV12", "RGB"), ("BGRx", "NV12"), ("RGB", "I420")] {
            tally.noise(&Case::unscaled(from, to, size), &mut rng);
        }
    }
    tally.finish();
}

#[test]
fn every_layout_is_accepted_and_a_plain_sink_gets_the_default_one() {
    support::init();
    let mut rng = support::rng();
    let case = Case::unscaled("I420", "NV12", (37, 21));
    let launch = "rscudaupload ! rscudaconvert ! rscudadownload";
    let mut chain = Chain::new(launch, &case.input, &case.output);
    for memory_per_plane in [false, true] {
        let source = case.noise(&mut rng);
        let layout = Layout { memory_per_plane, ..Layout::ragged(&source.info, 1, &mut rng) };
        let buffer = chain.process(source.with_layout(layout, &mut rng).to_buffer());
        let mut output = chain.read(&buffer);
        output.layout = Layout::standard(&output.info);
        assert_right(&case, &source, &output);
    }
}

#[test]
fn zeros_below_the_picture_leave_no_green_edge() {
    support::init();
    let colour = [180.0, 100.0, 160.0];
    let allocation = Case::unscaled("NV12", "NV12", (32, 1088));
    let mut frame = allocation.paint(|c, _, y| {
        let rows = if c == 0 { 1080 } else { 540 };
        if y < rows { colour[c] } else { 0.0 }
    });
    let crop = Rect::new(0, 0, 32, 1080);
    for by_crop_meta in [true, false] {
        for (height, filter) in [(1080, ""), (720, "method=lanczos"), (540, "antialias=false")] {
            let mut case = Case::new("NV12", (32, 1080), "Y444", (32 * height / 1080, height))
                .colorimetry("bt709", "bt709")
                .set(filter)
                .set("add-borders=false");
            if by_crop_meta {
                case = case.cropped(crop);
            } else {
                frame.info = case.source_info();
            }
            let mut chain = case.chain_from(&caps::on_device(&case.input));
            let output = Samples::read(&chain.process_and_read(case.device_buffer(&frame)));
            for (plane, code) in output.planes.iter().zip(colour) {
                assert!(plane.values.iter().all(|&value| value == code), "{case}");
            }
        }
    }
}
