// SPDX-License-Identifier: MPL-2.0

//! Filters, ratios and alpha, on each of the kernels.

use super::case::Case;
use super::table::METHODS;
use super::tally::Tally;
use crate::support::{self, Frame, Layout, caps, stat};

#[test]
fn every_method_at_many_ratios() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for method in METHODS {
        for antialias in [true, false] {
            for size in [(36, 20), (24, 10), (71, 39), (17, 7), (144, 80), (97, 23)] {
                let case = Case::new("NV12", (72, 40), "RGB", size)
                    .set(&format!("method={method} antialias={antialias} add-borders=false"));
                tally.noise(&case, &mut rng);
            }
        }
    }
    tally.report("methods");
}

#[test]
fn extreme_ratios() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (old, new) in
        [((4000, 6), (3, 2)), ((6, 4000), (2, 1)), ((300, 200), (1, 1)), ((1, 1), (300, 200)), ((2000, 2), (2, 500))]
    {
        for (from, to, properties) in [
            ("NV12", "I420", "method=bilinear"),
            ("RGBA", "RGBA64_LE", "method=lanczos"),
            ("P010_10LE", "RGB", "method=area video-direction=90r"),
        ] {
            let case = Case::new(from, old, to, new).set(properties);
            tally.noise(&case.set("add-borders=false"), &mut rng);
        }
    }
    tally.report("extreme ratios");
}

#[test]
fn misaligned_frames_take_the_general_kernel() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for size in [(64, 16), (32, 8)] {
        let case = Case::new("NV12", (64, 16), "RGBA", size).set("antialias=false");
        let layout = Layout { offsets: vec![1, 1101], strides: vec![67, 65], size: 1621, memory_per_plane: false };
        let source = case.noise(&mut rng).with_layout(layout, &mut rng);
        let mut chain = case.chain_from(&caps::on_device(&case.input));
        tally.compare(&case, &source, &chain.process_and_read(source.to_device_buffer()));
        assert_eq!(stat(&chain.element("convert"), "separable"), 1);
    }
    tally.finish();
}

#[test]
fn a_4k_checkerboard_shrinks_to_flat_grey() {
    support::init();
    let case = Case::new("GRAY8", (3840, 2160), "GRAY8", (400, 240)).set("add-borders=false");
    let mut frame = Frame::zeroed(&case.source_info());
    frame.bytes = [[0, 255].repeat(1920), [255, 0].repeat(1920)].concat().repeat(1080);
    let output = case.run(&frame);
    for y in 0..240 {
        // Clamping repeats a corner pixel under an eighth of the filter each way.
        let corners = usize::from(y == 0 || y == 239);
        let row = &output.row(0, y)[corners..400 - corners];
        assert!(row.iter().all(|code| matches!(code, 127 | 128)), "row {y}: {row:?}");
    }
}

#[test]
fn transparent_pixels_do_not_bleed() {
    support::init();
    let pixel = |x: usize| match x % 4 {
        0 => [0.0, 255.0, 0.0, 0.0],
        _ => [200.0, 0.0, 50.0, 255.0],
    };
    for method in ["bilinear", "area", "lanczos"] {
        for size in [(12, 3), (80, 20)] {
            let case = Case::new("RGBA", (32, 8), "BGRA", size).set(&format!("method={method}"));
            let output = case.run_on(|c, x, _| pixel(x)[c]);
            for x in (0..size.0 as usize).filter(|&x| output.planes[3].at(x, 0) > 0.0) {
                let colour = [0, 1, 2].map(|c| output.planes[c].at(x, 0));
                assert_eq!(colour, [200.0, 0.0, 50.0], "pixel {x} of {case}");
            }
        }
    }
}

#[test]
fn colours_are_weighted_by_alpha_in_every_kind_of_format() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, to) in [
        ("A420", "RGBA"),
        ("BGRA", "A420"),
        ("A420", "A420"),
        ("AYUV64", "Y410"),
        ("RGB10A2_LE", "GBRA"),
        ("ARGB64", "RGBA64_LE"),
    ] {
        for (size, method) in [((21, 13), "bilinear"), ((50, 41), "catrom")] {
            let case = Case::new(from, (35, 23), to, size).set(&format!("method={method}"));
            tally.noise(&case, &mut rng);
        }
    }
    tally.report("alpha");
}

#[test]
fn alpha_is_added_opaque_and_dropped_unblended() {
    support::init();
    let pixel = [10.0, 20.0, 30.0, 0.0];
    for (from, to, size, expected) in [
        ("RGBx", "ARGB", (8, 8), &[10.0, 20.0, 30.0, 255.0][..]),
        ("RGBA", "BGR", (4, 4), &pixel[..3]),
        ("RGBA", "ABGR", (8, 8), &pixel),
    ] {
        let output = Case::new(from, (8, 8), to, size).run_on(|c, _, _| pixel[c]);
        let got: Vec<_> = output.planes.iter().map(|plane| plane.at(1, 1)).collect();
        assert_eq!(got, expected, "{from} to {to}");
    }
}
