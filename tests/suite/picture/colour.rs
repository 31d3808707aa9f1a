// SPDX-License-Identifier: MPL-2.0

//! Matrices, ranges, chroma siting and dither.

use super::case::Case;
use super::tally::Tally;
use crate::reference::{Plane, Samples};
use crate::support;

/// Grey, then full-strength white, red, green and blue.
const BARS: [[f64; 3]; 5] = [[128.0; 3], [255.0; 3], [255.0, 0.0, 0.0], [0.0, 255.0, 0.0], [0.0, 0.0, 255.0]];

/// The red, green and blue bars as Y'CbCr.
type Primaries = [[u8; 3]; 3];
const BT601: Primaries = [[81, 90, 240], [145, 54, 34], [41, 240, 110]];
const BT709: Primaries = [[63, 102, 240], [173, 42, 26], [32, 240, 118]];
const BT2020: Primaries = [[74, 97, 240], [164, 47, 25], [29, 240, 119]];
const BT601_FULL: Primaries = [[76, 85, 255], [150, 44, 21], [29, 255, 107]];
const BT709_FULL: Primaries = [[54, 99, 255], [182, 30, 12], [18, 255, 116]];
const BT2020_FULL: Primaries = [[67, 92, 255], [173, 36, 11], [15, 255, 118]];

fn first_row(samples: &Samples) -> Vec<[u8; 3]> {
    let pixel = |x| [0, 1, 2].map(|c| samples.planes[c].at(x, 0) as u8);
    (0..samples.planes[0].width).map(pixel).collect()
}

#[test]
fn bars_have_their_published_codes() {
    support::init();
    for (colorimetry, grey, white, primaries) in [
        ("2:4:7:1", 126, 235, BT601),
        ("2:3:7:1", 126, 235, BT709),
        ("2:6:7:1", 126, 235, BT2020),
        ("1:4:7:1", 128, 255, BT601_FULL),
        ("1:3:7:1", 128, 255, BT709_FULL),
        ("1:6:7:1", 128, 255, BT2020_FULL),
    ] {
        let there = Case::unscaled("RGB", "Y444", (5, 1)).colorimetry("sRGB", colorimetry);
        let yuv = first_row(&there.run_on(|c, x, _| BARS[x][c]));
        assert_eq!(yuv[..2], [[grey, 128, 128], [white, 128, 128]], "{colorimetry}");
        assert_eq!(yuv[2..], primaries, "{colorimetry}");

        let back = Case::unscaled("Y444", "RGB", (5, 1)).colorimetry(colorimetry, "sRGB");
        let rgb = first_row(&back.run_on(|c, x, _| f64::from(yuv[x][c])));
        assert_eq!(rgb[..2], [[128; 3], [255; 3]], "{colorimetry}");
    }
}

#[test]
fn untagged_caps_get_gstreamers_defaults() {
    support::init();
    for (height, bars) in [(576, BT601), (578, BT709)] {
        let case = Case::unscaled("Y444", "RGB", (3, height));
        let rgb = first_row(&case.run_on(|c, x, _| f64::from(bars[x][c])));
        for (got, wanted) in rgb.as_flattened().iter().zip(BARS[2..].as_flattened()) {
            assert!((f64::from(*got) - wanted).abs() <= 1.0, "{height} rows: {rgb:?}");
        }
    }
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for height in [576, 578] {
        for fields in ["", "colorimetry=bt709", "chroma-site=cosited"] {
            tally.noise(&Case::unscaled("NV12", "RGB", (8, height)).fields(fields, ""), &mut rng);
            tally.noise(&Case::unscaled("RGB", "NV12", (8, height)).fields("", fields), &mut rng);
        }
    }
    tally.finish();
}

#[test]
fn every_matrix_and_range_converts_to_every_other() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    let codings: Vec<_> = (1..=6)
        .flat_map(|matrix| [1, 2].map(|range| (matrix, format!("{range}:{matrix}:5:1"))))
        .map(|(matrix, name)| (if matrix == 1 { "GBR_12LE" } else { "Y444_12LE" }, name))
        .collect();
    for (from, input) in &codings {
        for (to, output) in &codings {
            let case = Case::unscaled(from, to, (16, 4)).colorimetry(input, output);
            tally.noise(&case, &mut rng);
        }
    }
    tally.report("matrices and ranges");
}

#[test]
fn one_differing_field_is_converted() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    let base = "colorimetry=bt709,chroma-site=mpeg2";
    for field in
        ["colorimetry=(string)1:3:5:1", "colorimetry=(string)2:4:5:1", "chroma-site=jpeg", "chroma-site=cosited"]
    {
        let case = Case::unscaled("NV12", "NV12", (32, 16)).fields(base, base);
        tally.noise(&case.clone().fields("", field), &mut rng);
        tally.noise(&case.fields(field, ""), &mut rng);
    }
    tally.finish();
}

#[test]
fn untagged_input_is_not_relabelled_on_its_way_to_the_converter() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for field in ["colorimetry=bt709", "chroma-site=cosited"] {
        tally.noise(&Case::unscaled("NV12", "NV12", (32, 16)).fields("", field), &mut rng);
    }
    tally.finish();
}

#[test]
fn super_white_survives_a_change_of_matrix() {
    support::init();
    let case = Case::unscaled("Y444", "Y444", (2, 1)).colorimetry("bt601", "bt709");
    let pixels = [[254, 128, 128], [1, 128, 128]];
    assert_eq!(first_row(&case.run_on(|c, x, _| f64::from(pixels[x][c]))), pixels);
}

#[test]
fn every_pixel_counts_towards_chroma() {
    support::init();
    for site in ["jpeg", "mpeg2"] {
        for by_rows in [true, false] {
            let case =
                Case::unscaled("BGRx", "NV12", (32, 16)).fields("", &format!("colorimetry=bt709,chroma-site={site}"));
            let stripes = |c: usize, x: usize, y: usize| BARS[2 + 2 * (if by_rows { y } else { x } % 2)][c];
            let output = case.run_on(stripes);
            assert_eq!(output, case.run_on(stripes));
            // Halfway between red and blue. A cosited first column leans to its clamped edge.
            for (plane, code) in output.planes[1..].iter().zip([171.0, 179.0]) {
                let inner = (1..plane.width).flat_map(|x| (0..plane.height).map(move |y| (x, y)));
                inner.for_each(|(x, y)| assert_eq!(plane.at(x, y), code, "{case}"));
            }
        }
    }
}

/// Where a rising edge lies in a row of samples, from the area under it.
fn edge(plane: &Plane, pixels: f64, first_position: f64) -> f64 {
    let (low, high) = (plane.at(0, 0), plane.at(plane.width - 1, 0));
    let below: f64 = (0..plane.width).map(|x| (high - plane.at(x, 0)) / (high - low)).sum();
    first_position + (below - 0.5) * pixels
}

#[test]
fn a_colour_edge_stays_in_place() {
    support::init();
    for (site, offset) in [("mpeg2", 0.0), ("jpeg", 0.5)] {
        let siting = format!("chroma-site={site}");
        for width in [64, 32, 48, 128] {
            let scale = f64::from(width) / 64.0;
            let step = |at: usize| move |c, x, _| if c == 1 && x >= at { 228.0 } else { 28.0 };
            let case = |from, to| Case::new(from, (64, 4), to, (width, 4)).set("add-borders=false");

            let down = case("Y444", "NV12").fields("", &siting).run_on(step(32));
            let error = edge(&down.planes[1], 2.0, offset) - (32.0 * scale - 0.5);
            assert!(error.abs() < 0.05, "to {site} at width {width}: {error}");

            let up = case("NV12", "Y444").fields(&siting, "").run_on(step(16));
            let error = edge(&up.planes[1], 1.0, 0.0) - ((31.5 + offset) * scale - 0.5);
            assert!(error.abs() < 0.05, "from {site} at width {width}: {error}");
        }
    }
}

#[test]
fn dither_keeps_the_mean_level() {
    support::init();
    let case = Case::unscaled("GRAY16_LE", "GRAY8", (8, 8)).set("dither=bayer");
    for sixty_fourths in [0, 1, 16, 37, 63] {
        let level = 100.0 + f64::from(sixty_fourths) / 64.0;
        let output = case.run_on(|_, _, _| level * 257.0);
        assert_eq!(output.planes[0].values.iter().sum::<f64>(), level * 64.0);
    }
}
