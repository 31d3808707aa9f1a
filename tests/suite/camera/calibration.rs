// SPDX-License-Identifier: MPL-2.0

//! Calibration files as people save them.

use super::warp::chain;
use super::{Worst, assert_fails};
use crate::reference::lens::Lens;
use crate::reference::{Rect, Samples};
use crate::support::{self, Frame, caps};

const CLEAN: &str = include_str!("../../data/camera.yaml");
const FIVE: &str = "cols: 5\n  data: [-0.280000, 0.090000, 0.000800, -0.000500, 0.000000]";

/// The file's camera, at an eighth of its size.
fn lens() -> Lens {
    let eighth =
        |fx: f64, cx: f64, fy: f64, cy: f64| [fx, 0.0, cx - 3.5, 0.0, fy, cy - 3.5, 0.0, 0.0, 8.0].map(|n| n / 8.0);
    Lens {
        camera: eighth(452.5, 323.25, 451.75, 236.5),
        new_camera: eighth(400.0, 325.5, 400.0, 235.5),
        rectification: [0.9998, -0.02, 0.0, 0.02, 0.9998, 0.0, 0.0, 0.0, 1.0],
        ..Lens::new([1, 1], 1.0, &[-0.28, 0.09, 0.0008, -0.0005])
    }
}

fn saved(text: impl AsRef<[u8]>) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let property = format!("calibration={}", file.path().display());
    (file, property)
}

#[track_caller]
fn assert_means(text: impl AsRef<[u8]>, properties: &str, lens: &Lens) {
    let (mut worst, host, (_file, calibration)) = (Worst::default(), caps::host("GRAY16_LE", 80, 60), saved(&text));
    let source = Frame::noise(&caps::info(&host), &mut support::rng());
    let got = chain(&format!("{calibration} {properties}"), &host, &host).process_and_read(source.to_buffer());
    let expected = lens.apply(&Samples::read(&source), Rect::whole(&got.info), &got.info);
    worst.note("", &got, &expected, 0.6, &String::from_utf8_lossy(text.as_ref()));
}

#[test]
fn every_spelling_gives_the_clean_files_picture_scaled() {
    support::init();
    let opencv = CLEAN.replace("matrix:\n", "matrix: !!opencv-matrix\n").replace("  data:", "  dt: d\n  data:");
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n").trim_end()),
        CLEAN.replace('\n', "\r"),
        format!("# Kamera für außen\n---\n{}\n...\n", CLEAN.replace('\n', "  # a remark\n\n")),
        CLEAN
            .replace("0.     ", "0")
            .replace("452.5 ", "+4.525E+02")
            .replace("0.090000", ".09")
            .replace("0.000800", "'8e-4'"),
        CLEAN.replace("640", "640.0").replace("plumb_bob", "\"plumb_bob\"").replace(", ", ",\t"),
        CLEAN.replace(FIVE, "cols: 4\n  data:\n  - -0.28\n  - 0.09\n  - 0.0008\n  - -0.0005"),
        format!("%YAML:1.0\n---\n{}", opencv.replace("distortion_model: plumb_bob\n", "")),
        format!("%YAML:1.0\n{opencv}"),
        CLEAN.replace("projection_matrix:", "projection_matrix\u{a0}:").replace("\n  ", "\n\u{a0}\u{a0}"),
        format!("{CLEAN}roi: {{width: 0, image_width: 7}}\nviews:\n- {{error: 1}}\n- {{error: 2}}\n"),
    ] {
        assert_means(text, "", &lens());
    }
    assert_means([b"# Latin-1: \xfc\n", CLEAN.as_bytes()].concat(), "", &lens());
}

#[test]
fn each_model_is_read_and_properties_come_first() {
    support::init();
    let eight = [-0.28, 0.09, 0.0008, -0.0005, 0.01, 0.1, 0.02, 0.03];
    let rational =
        CLEAN.replace("plumb_bob", "rational_polynomial").replace(FIVE, &format!("cols: 8\n  data: {eight:?}"));
    assert_means(rational, "", &Lens { distortion: eight.into(), ..lens() });
    assert_means(CLEAN.replace("plumb_bob", "equidistant"), "", &Lens { fisheye: true, ..lens() });
    let alone = Lens { new_camera: lens().camera, rectification: crate::reference::lens::IDENTITY, ..lens() };
    assert_means(CLEAN.split("rectification_matrix").next().unwrap(), "", &alone);
    let wider =
        Lens { new_camera: [30.0, 0.0, 40.0, 0.0, 30.0, 30.0, 0.0, 0.0, 1.0], distortion: Vec::new(), ..lens() };
    assert_means(CLEAN, "new-camera-matrix=<30,0,40,0,30,30,0,0,1> distortion=<0,0,0,0>", &wider);
}

#[test]
fn a_file_that_cannot_be_right_is_refused_with_its_cause() {
    support::init();
    let utf16: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        (CLEAN.replace("-0.280000, 0.090000", "-0,28, 0,09"), "distortion_coefficients has 7 numbers for 1x5"),
        (CLEAN.replace("451.75", ".nan"), "line 8: camera_matrix.data has `.nan`"),
        (CLEAN.replace("452.5", "0"), "camera_matrix is singular"),
        (CLEAN.replace("400.  ", "0"), "projection_matrix is singular"),
        (CLEAN.replace("plumb_bob", "omni"), "line 10: distortion_model is `omni`"),
        (CLEAN.replace("image_width: 640\n", ""), "it has no image_width"),
        (CLEAN.replace("480", "-480"), "image_height must be a number of pixels"),
        (CLEAN.replace("480", "360"), "calibration is for 640x360, which is another shape than 320x240"),
        (CLEAN.replace("distortion_coefficients", "D"), "distortion_coefficients takes 4 to 14 numbers, but it has 0"),
        (CLEAN[..200].into(), ": line "),
        (CLEAN.repeat(2), "line 27: image_width is there twice"),
        ("a: &a [1]\nb: *a\n".into(), "line 2: write the numbers out"),
        ("- ".repeat(100_000), "nested more than 16 deep"),
        ("#".repeat(2 << 20), "the limit is 1048576"),
        (String::new(), "it has no image_width"),
    ];
    for (bytes, words) in texts.map(|(text, words)| (text.into_bytes(), words)).into_iter().chain([(utf16, "UTF-8")]) {
        let (_file, calibration) = saved(bytes);
        assert_fails(
            &format!("videotestsrc ! rscudaupload ! rscudawarp name=it {calibration} ! fakesink"),
            &["calibration", words],
        );
    }
    assert_fails(
        "videotestsrc ! rscudaupload ! rscudawarp name=it calibration=/dev/null ! fakesink",
        &["not a regular file"],
    );
}
