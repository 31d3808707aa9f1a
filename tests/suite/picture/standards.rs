// SPDX-License-Identifier: MPL-2.0

//! HDR and gamut values from other implementations, which the reference and the plugin must both give.
//!
//! Codes are 12-bit full-range R'G'B'. The transfers and matrices are those of colour-science 0.4.7, and the tone
//! curves those of libplacebo 4.208.

use super::case::Case;
use super::tally::assert_right;
use crate::support;

const PQ: &str = "1:1:14:7";
const HLG: &str = "1:1:15:7";
const BT709: &str = "1:1:5:1";
const LINEAR_BT709: &str = "1:1:1:1";

/// The tables have two decimals.
const ROUNDED: f64 = 0.01;

type Row = ([u16; 3], [f64; 3]);

fn case(input: &str, output: &str) -> Case {
    support::init();
    Case::unscaled("GBR_12LE", "GBR_12LE", (8, 1)).colorimetry(input, output)
}

#[track_caller]
fn assert_gives(case: &Case, rows: &[Row], tolerance: f64) {
    let source = case.paint(|c, x, _| rows[x % rows.len()].0[c].into());
    let output = case.run(&source);
    let reference = case.expected(&source, &output.info);
    for (x, (input, theirs)) in rows.iter().enumerate() {
        let ours = [0, 1, 2].map(|c| reference.planes[c].at(x, 0));
        let agree = ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() <= tolerance);
        assert!(agree, "the reference takes {input:?} to {ours:.2?}, not {theirs:.2?}: {case}");
    }
    assert_right(case, &source, &output);
}

/// `eotf_BT2100_HLG` for a 1000-nit display, which includes the OOTF, then `eotf_inverse_BT2100_PQ`.
#[test]
fn hlg_to_pq_is_bt2100() {
    let rows = [
        ([100; 3], [163.02; 3]),
        ([2047; 3], [1808.12; 3]),
        ([4095; 3], [3078.73; 3]),
        ([4095, 0, 0], [2959.53, 0.0, 0.0]),
        ([600, 3500, 1500], [1052.12, 2629.18, 1671.56]),
        ([300, 900, 3900], [615.96, 1196.46, 2709.61]),
    ];
    assert_gives(&case(HLG, PQ), &rows, ROUNDED);
}

/// `eotf_BT2100_PQ`, then `eotf_inverse_BT2100_HLG`.
#[test]
fn pq_to_hlg_is_bt2100() {
    let rows = [
        ([200; 3], [120.81; 3]),
        ([1800; 3], [2029.30; 3]),
        ([3070; 3], [4082.77; 3]),
        ([2800, 1000, 500], [3866.58, 574.48, 196.66]),
        ([900, 2900, 2000], [435.56, 3890.50, 2162.16]),
        ([0, 1200, 2500], [0.0, 933.58, 3582.10]),
    ];
    assert_gives(&case(PQ, HLG), &rows, ROUNDED);
}

/// `eotf_BT1886` with white at 203 nits, `matrix_RGB_to_RGB` and PQ, both ways.
#[test]
fn sdr_and_pq_meet_in_display_light() {
    let up = [
        ([64; 3], [85.28; 3]),
        ([4095; 3], [2377.92; 3]),
        ([4095, 0, 0], [2180.78, 1339.16, 901.18]),
        ([0, 4095, 0], [1917.40, 2342.09, 1422.33]),
        ([0, 0, 4095], [1186.11, 805.94, 2330.85]),
    ];
    assert_gives(&case(BT709, PQ), &up, ROUNDED);
    let down = [
        ([300; 3], [201.57; 3]),
        ([2200, 1900, 1700], [3904.34, 2386.63, 1943.57]),
        ([1500, 1600, 2200], [1169.27, 1828.07, 3567.91]),
    ];
    assert_gives(&case(PQ, BT709).set("tone-mapping=clip"), &down, ROUNDED);
}

/// `pl_tone_map_sample` in nits, with both blacks at zero, and BT.2390's own knee offset of 0.5.
#[test]
fn the_tone_curves_are_libplacebos() {
    // It computes PQ in float32.
    const TOLERANCE: f64 = 0.15;
    const GREYS: [u16; 8] = [500, 1500, 2000, 2376, 2700, 3000, 3500, 4095];
    for (curve, source_nits, output, codes) in [
        ("bt2390", 1000, BT709, [350.51, 1630.14, 2808.03, 3696.02, 4030.20, 4094.43, 4095.04, 4095.04]),
        ("bt2390", 4000, BT709, [350.51, 1630.14, 2699.85, 3375.51, 3771.07, 3981.77, 4092.50, 4095.04]),
        ("bt2390", 4000, HLG, [312.40, 1452.92, 2432.11, 3067.75, 3555.59, 3910.59, 4090.92, 4095.03]),
        ("hable", 1000, BT709, [260.85, 1207.13, 2018.36, 2764.61, 3426.65, 3971.34, 4095.00, 4095.00]),
        ("hable", 4000, BT709, [225.31, 1042.64, 1743.33, 2387.90, 2959.73, 3430.21, 3968.69, 4095.00]),
        ("hable", 4000, HLG, [241.13, 1121.49, 1926.33, 2614.28, 3091.39, 3467.70, 3955.89, 4095.00]),
    ] {
        let case = case(PQ, output).fields(&format!("content-light-level=(string){source_nits}:200"), "");
        let rows: Vec<Row> = GREYS.into_iter().zip(codes).map(|(grey, code)| ([grey; 3], [code; 3])).collect();
        assert_gives(&case.set(&format!("tone-mapping={curve}")), &rows, TOLERANCE);
    }
}

/// `matrix_RGB_to_RGB` with Bradford's adaptation, from each of GStreamer's primaries to BT.709.
#[test]
fn the_gamut_matrices_are_colour_sciences() {
    #[rustfmt::skip]
    let matrices = [
        (2, [1.486157, -0.403555, -0.082602, -0.025101, 0.954025, 0.071076, -0.027224, -0.044095, 1.071319]),
        (3, [1.044043, -0.044043, 0.0, 0.0, 1.0, 0.0, 0.0, 0.011793, 0.988207]),
        (4, [0.939542, 0.050181, 0.010277, 0.017772, 0.965793, 0.016435, -0.001622, -0.004370, 1.005991]),
        (5, [0.939542, 0.050181, 0.010277, 0.017772, 0.965793, 0.016435, -0.001622, -0.004370, 1.005991]),
        (6, [1.346176, -0.339195, -0.006981, -0.047351, 1.066052, -0.018701, -0.021665, -0.061313, 1.082978]),
        (7, [1.660491, -0.587641, -0.072850, -0.124550, 1.132900, -0.008349, -0.018151, -0.100579, 1.118730]),
        (8, [1.398356, -0.398356, 0.0, 0.0, 1.0, 0.0, 0.0, -0.042929, 1.042929]),
        (9, [3.146658, -1.666464, -0.480194, -0.995522, 1.955757, 0.039765, 0.063595, -0.214563, 1.150968]),
        (10, [1.157516, -0.154962, -0.002554, -0.041500, 1.045568, -0.004068, -0.018050, -0.078578, 1.096628]),
        (11, [1.224940, -0.224940, 0.0, -0.042057, 1.042057, 0.0, -0.019638, -0.078636, 1.098274]),
        (12, [1.025252, -0.026548, 0.001295, 0.019394, 0.948028, 0.032578, -0.001770, -0.001442, 1.003212]),
    ];
    for (primaries, matrix) in matrices {
        // Three colours fix a matrix, and these are inside every gamut.
        let rows = [[2400, 1700, 1700], [1700, 2400, 1700], [1700, 1700, 2400]]
            .map(|rgb: [u16; 3]| (rgb, [0, 3, 6].map(|row| (0..3).map(|c| matrix[row + c] * f64::from(rgb[c])).sum())));
        assert_gives(&case(&format!("1:1:1:{primaries}"), LINEAR_BT709).set("primaries-mode=remap"), &rows, ROUNDED);
    }
}
