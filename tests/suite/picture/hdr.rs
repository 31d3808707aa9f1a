// SPDX-License-Identifier: MPL-2.0

//! Transfers, primaries and tone mapping.

use super::case::Case;
use super::tally::{Tally, assert_right};
use crate::reference::Samples;
use crate::support::{self, Chain, caps};

const PQ: &str = "bt2100-pq";
const HLG: &str = "bt2100-hlg";
const MASTERED_AT_4000: &str =
    "mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:40000000:50";
const CONTENT_TO_600: &str = "content-light-level=(string)600:200";

/// The 10-bit limited-range codes of 203 nits: 58% of PQ and 75% of HLG (ITU-R BT.2408).
const PQ_WHITE: f64 = 573.0;
const HLG_WHITE: f64 = 721.0;

fn grey(case: &Case, luma: f64) -> [f64; 3] {
    let neutral = f64::from(1 << (case.source_info().comp_depth(0) - 1));
    let output = case.run_on(|c, _, _| if c == 0 { luma } else { neutral });
    [0, 1, 2].map(|c| output.planes[c].at(0, 0))
}

fn to_sdr(colorimetry: &str) -> Case {
    Case::unscaled("P010_10LE", "NV12", (4, 2)).colorimetry(colorimetry, "bt709")
}

#[test]
fn every_transfer_converts_both_ways() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for transfer in (1..=16).filter(|&transfer| transfer != 7) {
        let other = format!("1:1:{transfer}:1");
        for (input, output) in [("sRGB", &*other), (&other, "sRGB")] {
            let case = Case::unscaled("GBR_12LE", "GBR_12LE", (64, 16)).set("gamma-mode=remap");
            tally.noise(&case.colorimetry(input, output), &mut rng);
        }
    }
    tally.report("transfers");
}

#[test]
fn every_set_of_primaries_converts_both_ways() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for primaries in 2..=12 {
        let other = format!("1:1:7:{primaries}");
        for (input, output) in [("sRGB", &*other), (&other, "sRGB")] {
            let case = Case::unscaled("GBR_12LE", "GBR_12LE", (64, 16)).set("primaries-mode=remap");
            tally.noise(&case.colorimetry(input, output), &mut rng);
        }
    }
    tally.report("primaries");
}

#[test]
fn the_modes_decide_what_is_converted() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (input, output, properties) in [
        ("bt601", "2:3:7:1", ""),
        ("bt601", "2:3:7:1", "gamma-mode=remap"),
        ("bt601", "2:3:7:1", "primaries-mode=remap"),
        ("bt601", "2:3:7:1", "gamma-mode=remap primaries-mode=remap"),
        ("bt2020-10", "bt709", ""),
        ("bt2020-10", "bt709", "primaries-mode=none"),
        ("bt709", "2:3:1:1", ""),
        ("2:3:9:1", "bt709", ""),
        (PQ, "bt709", "primaries-mode=none"),
        (PQ, "bt709", "gamma-mode=none"),
        (PQ, "bt709", "gamma-mode=none primaries-mode=none"),
        ("2:3:0:0", "bt2020-10", "gamma-mode=remap primaries-mode=remap"),
        (PQ, "2:3:0:0", ""),
        ("2:3:0:0", HLG, ""),
        ("2:6:14:0", "bt709", ""),
    ] {
        let case = Case::unscaled("Y444", "Y444", (32, 16)).colorimetry(input, output);
        tally.noise(&case.set(properties), &mut rng);
    }
    tally.finish();
}

#[test]
fn tone_curves_follow_the_stated_peak() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    let both = format!("{MASTERED_AT_4000},{CONTENT_TO_600}");
    let unstated_content = format!("{MASTERED_AT_4000},content-light-level=(string)0:0");
    let dim = "content-light-level=(string)150:100";
    for curve in ["bt2390", "hable", "clip"] {
        for (input, fields, output) in [
            (PQ, "", "bt709"),
            (PQ, MASTERED_AT_4000, "bt709"),
            (PQ, &both, "bt709"),
            (PQ, &unstated_content, "bt709"),
            (PQ, dim, "bt709"),
            (PQ, MASTERED_AT_4000, HLG),
            (HLG, "", "bt709"),
        ] {
            let case = Case::unscaled("P010_10LE", "P010_10LE", (48, 16))
                .colorimetry(input, output)
                .fields(fields, "")
                .set(&format!("tone-mapping={curve}"));
            tally.noise(&case, &mut rng);
        }
    }
    tally.report("tone curves");
}

#[test]
fn hdr_converts_at_every_depth_and_while_scaling() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, input, to, output) in [
        ("P010_10LE", PQ, "NV12", "bt709"),
        ("P010_10LE", HLG, "BGRx", "sRGB"),
        ("I420_12LE", PQ, "Y444_12LE", "bt709"),
        ("P016_LE", PQ, "RGBA64_LE", "sRGB"),
        ("P016_LE", HLG, "P016_LE", PQ),
        ("v210", HLG, "P010_10LE", PQ),
        ("P010_10LE", PQ, "Y210", HLG),
        ("NV12", "bt709", "P010_10LE", PQ),
        ("RGBA", "sRGB", "Y410", HLG),
        ("RGB", "sRGB", "Y444_12LE", PQ),
        ("RGB", "sRGB", "ARGB64", "1:1:1:7"),
        ("P016_LE", "bt2020-10", "RGBA64_LE", "sRGB"),
    ] {
        for size in [(66, 34), (40, 24)] {
            let case = Case::new(from, (66, 34), to, size).colorimetry(input, output);
            tally.noise(&case, &mut rng);
        }
    }
    tally.report("depths");
}

#[test]
fn sdr_white_is_203_nits() {
    support::init();
    for (colorimetry, white) in [(PQ, PQ_WHITE), (HLG, HLG_WHITE)] {
        let up = Case::unscaled("NV12", "P010_10LE", (4, 2)).colorimetry("bt709", colorimetry);
        assert_eq!(grey(&up, 235.0), [white, 512.0, 512.0]);
        assert_eq!(grey(&up, 16.0), [64.0, 512.0, 512.0]);
        let down = to_sdr(colorimetry).set("tone-mapping=clip");
        assert_eq!(grey(&down, white), [235.0, 128.0, 128.0]);
    }
}

#[test]
fn a_203_nit_patch_is_tone_mapped() {
    support::init();
    // From a 1000-nit source, BT.2390 takes 203 nits to 159, which BT.1886 shows as code 214.
    for (colorimetry, white, peak) in [(PQ, PQ_WHITE, 723.0), (HLG, HLG_WHITE, 940.0)] {
        let case = to_sdr(colorimetry);
        assert_eq!(grey(&case, 64.0), [16.0, 128.0, 128.0]);
        assert_eq!(grey(&case, white), [214.0, 128.0, 128.0]);
        assert_eq!(grey(&case, peak), [235.0, 128.0, 128.0]);
    }
}

#[test]
fn a_tone_mapped_ramp_never_falls() {
    support::init();
    for curve in ["bt2390", "hable", "clip"] {
        let case = Case::unscaled("P010_10LE", "P010_10LE", (1024, 2))
            .colorimetry(PQ, "bt709")
            .set(&format!("tone-mapping={curve}"));
        let Samples { planes } = case.run_on(|c, x, _| if c == 0 { x as f64 } else { 512.0 });
        assert!(planes[0].values[..1024].is_sorted(), "{curve}");
    }
}

#[test]
fn open_colorimetry_becomes_sdr_at_8_bits_and_loses_the_hdr_fields() {
    support::init();
    let mut rng = support::rng();
    for (input, downstream, expected) in [
        (PQ, "format=NV12", "bt709"),
        (HLG, "format=NV12", "bt709"),
        (PQ, "format=BGRx", "sRGB"),
        (PQ, "format=P010_10LE,colorimetry=bt709", "bt709"),
        (PQ, "format=I420_10LE", PQ),
        (PQ, "format=NV12,colorimetry=bt2100-pq", PQ),
    ] {
        let fields = format!("colorimetry={input},{MASTERED_AT_4000},{CONTENT_TO_600}");
        let mut case = Case::unscaled("P010_10LE", "NV12", (16, 8)).fields(&fields, "");
        let launch = "rscudaupload ! rscudaconvert ! rscudadownload";
        let mut chain = Chain::new(launch, &case.input, &caps::open(downstream));
        let source = case.noise(&mut rng);
        let output = chain.process_frame(&source);
        case.output = chain.output_caps();

        assert_eq!(output.info.colorimetry().to_string(), expected, "{case}");
        for field in ["mastering-display-info", "content-light-level"] {
            let kept = case.output.structure(0).unwrap().has_field(field);
            assert_eq!(kept, expected == input, "{field} in {case}");
        }
        assert_right(&case, &source, &output);
    }
}
