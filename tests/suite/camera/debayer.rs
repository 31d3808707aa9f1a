// SPDX-License-Identifier: MPL-2.0

//! `cudadebayer`.

use gst::prelude::*;

use super::raw::{self, as_grey, bayer};
use super::{Worst, assert_fails, on_maxwell_and_hopper};
use crate::picture::table::{self, colour_fields, length, pick};
use crate::reference::mosaic::Development;
use crate::reference::{Plane, Samples};
use crate::support::{self, Chain, Frame, Layout, caps, isolated, sim, stat};

const METHODS: [&str; 3] = ["directional", "malvar", "bilinear"];
const MATRIX: [f64; 9] = [1.6, -0.45, -0.15, -0.3, 1.5, -0.2, 0.05, -0.55, 1.5];

/// It takes device buffers that hold grey frames.
fn chain(development: &Development, size: [u32; 2], output: &gst::Caps) -> Chain {
    let launch = format!("rscudadebayer name=it white-level={} {}", development.white_level, development.properties());
    Chain::new(&launch, &caps::on_device(&bayer(&development.format, size[0], size[1])), &caps::on_device(output))
}

fn developed(rng: &mut fastrand::Rng, plain: Development) -> Development {
    Development {
        black_level: (plain.largest() / 16.0).round() + 0.25,
        white_balance: [1.0 + rng.f64(), 0.9, 1.0 + rng.f64()],
        matrix: rng.bool().then_some(MATRIX),
        srgb: rng.bool(),
        ..plain
    }
}

/// On noise, whose padding bits are noise too, in a frame from the uploader and in one with any alignment.
fn check(worst: &mut Worst, rng: &mut fastrand::Rng, development: &Development, size: [u32; 2], to: &str) {
    let output = caps::with(&caps::host(to, size[0], size[1]), &colour_fields(rng, to));
    let (info, _) = as_grey(&development.format, size[0], size[1]);
    let (mosaic, mut chain) = (Frame::noise(&info, rng), chain(development, size, &output));
    let got = chain.process_and_read(mosaic.to_pitched_device_buffer());
    let expected = development.apply(&Samples::read(&mosaic).planes[0], &got.info);
    let class = format!("{}{}", development.method, if development.srgb { ", sRGB" } else { "" });
    // The sRGB curve is 13 times as steep near black, which shows a float's error in 16 bits.
    let bound = if got.info.comp_depth(0) <= 12 {
        0.52
    } else if development.srgb {
        0.9
    } else {
        0.6
    };
    worst.note(&class, &got, &expected, bound, &format!("{development:?} to {output}"));
    let ragged = mosaic.with_layout(Layout::ragged(&info, pick(rng, &[1, 2, 4]), rng), rng);
    assert!(
        Samples::read(&chain.process_and_read(ragged.to_device_buffer())) == Samples::read(&got),
        "{development:?} to {output}"
    );
    assert_eq!(stat(&chain.element("it"), "debayer"), 2);
}

fn sweep(stride: usize) {
    support::init();
    let (mut rng, mut worst, mut sources) = (support::rng(), Worst::default(), raw::formats());
    rng.shuffle(&mut sources);
    for (index, to) in table::formats().into_iter().enumerate().step_by(stride) {
        let plain = Development::plain(&sources[index % sources.len()], pick(&mut rng, &METHODS));
        let development = if rng.bool() { plain } else { developed(&mut rng, plain) };
        let size = [length(&mut rng, 150), length(&mut rng, 40)];
        check(&mut worst, &mut rng, &development, size, to);
    }
    worst.report();
}

#[test]
fn every_bayer_format_and_every_output_is_within_its_bound() {
    sweep(1);
}

#[test]
fn ptxas_assembles_it() {
    on_maxwell_and_hopper(|| sweep(3));
}

#[test]
fn every_method_is_right_at_every_edge() {
    support::init();
    let (mut rng, mut worst) = (support::rng(), Worst::default());
    for (index, width) in [1, 2, 3, 4, 5, 6, 7, 17, 18, 19, 20, 133].into_iter().enumerate() {
        for (method, to) in METHODS.into_iter().zip(["NV12", "RGBA", "Y41B"].into_iter().cycle().skip(index)) {
            let height = pick(&mut rng, &[1, 2, 3, 4, 5, 13, 14, 15, 16, 35]);
            check(
                &mut worst,
                &mut rng,
                &Development::plain(["rggb", "gbrg12be"][index % 2], method),
                [width, height],
                to,
            );
        }
    }
    worst.report();
}

fn through(development: &Development, mosaic: impl Fn(usize, usize) -> f64, size: [u32; 2]) -> Samples {
    let (info, _) = as_grey(&development.format, size[0], size[1]);
    let input = Samples::from_fn(&info, |_, x, y| mosaic(x, y)).write(&info).to_pitched_device_buffer();
    Samples::read(&chain(development, size, &caps::open("format=RGB")).process_and_read(input))
}

#[test]
fn the_stages_come_in_their_order() {
    support::init();
    let swap = [0.0, 0.0, 0.5, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0];
    let plain = Development::plain("grbg10le", "directional");
    let development =
        Development { black_level: 23.0, white_balance: [2.0, 1.0, 4.0], matrix: Some(swap), srgb: true, ..plain };
    // 0.09, 0.002 and 0.3 of full scale. Blue is clipped before the matrix halves it.
    let output = through(&development, |x, y| [113.0, 25.0, 323.0][development.colour_at(x as i64, y as i64)], [9, 7]);
    assert_eq!(output.planes, [188.0, 7.0, 118.0].map(|code| Plane::from_fn(9, 7, |_, _| code)));
}

#[test]
fn a_saturated_sensor_is_white() {
    support::init();
    let plain = Development::plain("rggb12le", "directional");
    for (code, development) in [
        (4095.0, Development { white_balance: [1.0, 0.5, 0.8], ..plain.clone() }),
        (
            3840.0,
            Development { white_level: 3840.0, black_level: 240.0, white_balance: [1.9, 1.0, 1.6], ..plain.clone() },
        ),
    ] {
        assert_eq!(
            through(&development, |_, _| code, [9, 7]).planes,
            [(); 3].map(|()| Plane::from_fn(9, 7, |_, _| 255.0))
        );
    }
    let half = through(&Development { white_level: 3840.0, black_level: 240.0, ..plain }, |_, _| 1680.0, [9, 7]);
    assert_eq!(half.planes[1].at(4, 3), 102.0);
}

#[test]
fn it_scales_where_downstream_asks_and_regions_follow() {
    support::init();
    let (mut rng, mut worst, development) = (support::rng(), Worst::default(), Development::plain("grbg", "malvar"));
    let mosaic = Frame::noise(&as_grey("grbg", 64, 48).0, &mut rng);
    for (to, [width, height], region) in
        [("NV12", [32, 24], (4, 2, 8, 6)), ("RGBA", [96, 72], (12, 6, 24, 18)), ("RGB", [48, 24], (12, 2, 8, 6))]
    {
        let (mut chain, mut input) =
            (chain(&development, [64, 48], &caps::host(to, width, height)), mosaic.to_device_buffer());
        gst_video::VideoRegionOfInterestMeta::add(input.make_mut(), "face", (8, 4, 16, 12));
        let output = chain.process(input);
        assert_eq!(output.meta::<gst_video::VideoRegionOfInterestMeta>().unwrap().rect(), region);
        let got = chain.read(&output);
        worst.note("", &got, &development.apply(&Samples::read(&mosaic).planes[0], &got.info), 0.6, to);
    }
}

#[test]
fn the_orders_are_those_of_gstreamers_test_source() {
    support::init();
    for order in ["bggr", "gbrg", "grbg", "rggb"] {
        let launch = format!(
            "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffff0000 ! \
             video/x-bayer,format={order},width=30,height=10 ! rscudaupload ! rscudadebayer ! rscudadownload ! \
             video/x-raw ! appsink name=sink"
        );
        let sample = super::first_sample(&launch);
        assert_eq!(caps::info(&sample.caps_owned().unwrap()).name(), "RGBx");
        assert_eq!(*sample.buffer().unwrap().map_readable().unwrap(), [255, 0, 0, 255].repeat(300), "{order}");
    }
}

#[test]
fn on_a_real_picture_directional_beats_malvar_which_beats_bilinear() {
    support::init();
    let Some(frame) = super::clip_frame("RGB", [640, 360]) else { return };
    let original = Samples::read(&frame);
    let [directional, malvar, bilinear] = METHODS.map(|method| {
        let development = Development::plain("rggb", method);
        let mosaic = |x, y| original.planes[development.colour_at(x as i64, y as i64)].at(x, y);
        let output = through(&development, mosaic, [640, 360]);
        let pairs = output.planes.iter().zip(&original.planes).flat_map(|(a, b)| a.values.iter().zip(&b.values));
        10.0 * (255.0 * 255.0 * 640.0 * 360.0 * 3.0 / pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>()).log10()
    });
    support::report(&format!("MEASURED: {directional:.1}, {malvar:.1} and {bilinear:.1} dB"));
    assert!(directional > malvar + 1.0 && malvar > bilinear + 3.0);
}

#[test]
fn a_deep_mosaic_keeps_its_bits_where_downstream_is_open() {
    support::init();
    let mut chain = chain(&Development::plain("rggb12le", "malvar"), [8, 8], &caps::open(""));
    let mut input = gst::Buffer::from_mut_slice([0x23, 0x01].repeat(64));
    input.make_mut().set_pts(gst::ClockTime::SECOND);
    gst_video::VideoRegionOfInterestMeta::add(input.make_mut(), "box", (1, 2, 3, 4));
    let output = chain.process(input);
    assert_eq!(output.meta::<gst_video::VideoRegionOfInterestMeta>().unwrap().rect(), (1, 2, 3, 4));
    let frame = chain.read(&output);
    assert_eq!((output.pts(), frame.info.name()), (Some(gst::ClockTime::SECOND), "RGBA64_LE"));
    assert_eq!(Samples::read(&frame).planes[0].at(3, 3), 4657.0);
}

#[test]
fn new_levels_on_each_frame_compile_nothing() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let development = Development { matrix: Some(MATRIX), ..Development::plain("rggb", "directional") };
        let mut chain = chain(&development, [8, 8], &caps::open("format=RGB"));
        for n in 0..20 {
            let element = chain.element("it");
            element.set_property("black-level", f64::from(n));
            element.set_property("white-balance", gst::Array::new([1.0, 2.0 * (255.0 - f64::from(n)) / 255.0, 1.0]));
            element.set_property("color-matrix", gst::Array::new([1, n, 0, 0, 1, 0, 0, 0, 1]));
            let output = chain.process_and_read(gst::Buffer::from_mut_slice([100; 64]));
            assert_eq!(Samples::read(&output).planes[1].at(2, 2), f64::from(2 * (100 - n)));
        }
        assert_eq!(sim::calls("cuLinkComplete"), 1);
    });
}

#[test]
fn bad_numbers_are_errors_that_name_their_property() {
    support::init();
    for (properties, words) in [
        ("white-balance=<1,1>", "white-balance takes 3 numbers, but it has 2"),
        ("white-balance=<1,-1,1>", "white-balance is [1.0, -1.0, 1.0], but each gain must be 0 to 256"),
        ("white-balance=<1,1,inf>", "value 3 of white-balance is not a finite number"),
        ("color-matrix=<1,0,0,0,1,0>", "color-matrix takes 9 numbers, but it has 6"),
        ("color-matrix=<1,0,0,0,nan,0,0,0,1>", "value 5 of color-matrix is not a finite number"),
        ("color-matrix=<0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9>", "color-matrix is singular"),
        ("white-level=256", "white-level is 256, but it must be above black-level, and at most 255"),
        ("black-level=255", "black-level is 255, but samples of 8 bits go up to 255"),
    ] {
        let launch = format!(
            "videotestsrc ! video/x-bayer,format=rggb ! rscudaupload ! rscudadebayer name=it {properties} ! fakesink"
        );
        assert_fails(&launch, &[words]);
    }
}
