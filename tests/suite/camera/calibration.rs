// SPDX-License-Identifier: MPL-2.0

//! Calibration files as people save them.

use gst::prelude::*;

use super::warp::chain;
use super::{Worst, assert_fails};
use crate::reference::lens::{IDENTITY, Lens};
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

/// The same with no rectification and no camera for the output.
fn alone() -> Lens {
    Lens { new_camera: lens().camera, rectification: IDENTITY, ..lens() }
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("tests/data/calibrations/{name}")).unwrap()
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
    assert_means(CLEAN.split("rectification_matrix").next().unwrap(), "", &alone());
    let wider =
        Lens { new_camera: [30.0, 0.0, 40.0, 0.0, 30.0, 30.0, 0.0, 0.0, 1.0], distortion: Vec::new(), ..lens() };
    assert_means(CLEAN, "new-camera-matrix=<30,0,40,0,30,30,0,0,1> distortion=<0,0,0,0>", &wider);
}

#[test]
fn a_warp_writes_the_format_that_downstream_asks_for_even_if_nothing_moves() {
    support::init();
    let (mut worst, input) =
        (Worst::default(), caps::with(&caps::host("NV12", 80, 60), "colorimetry=bt709,chroma-site=jpeg"));
    let source = Frame::noise(&caps::info(&input), &mut support::rng());
    for (properties, lens) in [("calibration=tests/data/camera.yaml", lens()), ("", Lens::new([80, 60], 1.0, &[]))] {
        for format in ["RGBA", "Y444_10LE"] {
            let got = chain(properties, &input, &caps::open(&format!("format={format}"))).process_frame(&source);
            assert_eq!((got.info.name(), got.info.width(), got.info.height()), (format, 80, 60));
            worst.note(
                "",
                &got,
                &lens.convert(&Samples::read(&source), Rect::whole(&got.info), &input, &got.info),
                0.6,
                format,
            );
        }
    }
}

#[test]
fn opencvs_files_are_read_with_their_model() {
    support::init();
    for name in ["opencv.xml", "opencv.json", "opencv.yaml"] {
        let text = sample(name);
        assert_means(&text, "", &alone());
        assert_means(format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")), "", &alone());
        assert_means(
            text.replace("camera_matrix", "Camera_Matrix").replace("image_width", "image_Width"),
            "",
            &alone(),
        );
        let fisheye =
            text.replace("model>0", "model>1").replace("model\": 0", "model\": 1").replace("model: 0", "model: 1");
        assert_means(fisheye, "", &Lens { fisheye: true, ..alone() });
    }
    assert_means(
        sample("opencv.json").replace("Mon Jan", "file://a\\\"/*").replace("\"rows\"", "/* 1,\n2 */ \"rows\""),
        "",
        &alone(),
    );
    assert_means(
        CLEAN.replace("distortion_model: plumb_bob", "camera_model: equidistant"),
        "",
        &Lens { fisheye: true, ..lens() },
    );
    let json = sample("opencv.json").replace("Mon", "\\ud83d\\udcf7").replace("model\": 0", "model\": 0.0");
    assert_means(json, "", &alone());
    assert_means(format!("{CLEAN}camera_model: Logitech C920"), "", &lens());
}

#[test]
fn a_chain_gives_the_camera_that_is_asked_for() {
    support::init();
    let fisheye = Lens { fisheye: true, distortion: vec![-0.03, 0.012, -0.004, 0.0006], ..alone() };
    assert_means(sample("kalibr.yaml"), "", &alone());
    assert_means(sample("kalibr.yaml"), "camera=1", &fisheye);
    assert_means(sample("kalibr.yaml").replace("cam0:", "cam10:"), "camera=1", &fisheye);
    assert_means(sample("kalibr.yaml").replace("cam0:", "left:").replace("cam1:", "right:"), "camera=1", &fisheye);
}

#[test]
fn a_file_with_no_size_is_for_the_frames_that_come() {
    support::init();
    let [fx, _, cx, _, fy, cy, ..] = lens().camera;
    let small = [("452.5", fx), ("323.25", cx), ("451.75", fy), ("236.5", cy)]
        .iter()
        .fold(sample("python.yaml"), |text, (old, new)| text.replace(old, &new.to_string()));
    assert_means(&small, "", &alone());
    // Its `R` is a pose, its `roi` is OpenCV's, and its `width` is the chessboard's.
    let others = "R: [0,1,0,1,0,0,0,0,1]\nroi: [4, 4, 60, 40]\nwidth: 9\nheight: 6\n";
    assert_means(small.replace("camera_matrix", "K").replace("dist_coeff", "D") + others, "", &alone());
}

#[test]
fn a_camera_infos_window_and_binning_apply() {
    support::init();
    let info = sample("camera_info.yaml");
    assert_means(info.repeat(2), "", &lens());
    let coefficients = &info[info.find("\nd:").unwrap()..info.find("\nk:").unwrap()];
    assert_means(info.replace(coefficients, "\nd: []"), "", &Lens { distortion: Vec::new(), ..lens() });

    // 320x120 pixels from (100, 200), in bins of 4x2.
    let window =
        [("x_offset", 100), ("y_offset", 200), ("  width", 320), ("  height", 120), ("binning_x", 4), ("binning_y", 2)];
    let text =
        window.iter().fold(info, |text, (key, value)| text.replace(&format!("{key}: 0"), &format!("{key}: {value}")));
    let binned = |fx: f64, cx: f64, fy: f64, cy: f64| {
        [fx / 4.0, 0.0, (cx - 101.5) / 4.0, 0.0, fy / 2.0, (cy - 200.5) / 2.0, 0.0, 0.0, 1.0]
    };
    let (camera, new_camera) = (binned(452.5, 323.25, 451.75, 236.5), binned(400.0, 325.5, 400.0, 235.5));
    assert_means(text, "", &Lens { camera, new_camera, ..lens() });
}

#[test]
fn a_bad_file_while_playing_is_a_warning_and_the_old_one_stays() {
    support::init();
    let (host, good) = (caps::host("GRAY8", 80, 60), "tests/data/camera.yaml");
    let mut chain = chain(&format!("calibration={good}"), &host, &host);
    let (it, source) = (chain.element("it"), Frame::noise(&caps::info(&host), &mut support::rng()));
    let (first, (wide, _)) = (chain.process_frame(&source), saved(CLEAN.replace("480", "360")));
    for (name, value, cause) in [
        ("calibration", "missing.yaml", "No such file"),
        ("calibration", "tests/data/invert.ptx", "calibration tests/data/invert.ptx"),
        ("camera", "1", "camera is 1, but its cameras are numbered 0 to 0"),
        ("calibration", wide.path().to_str().unwrap(), "another shape than 80x60"),
    ] {
        assert_eq!((it.property::<String>("calibration"), it.property::<u32>("camera")), (good.into(), 0));
        it.set_property_from_str(name, value);
        (0..2).for_each(|_| chain.process_frame(&source).assert_same_picture(&first, value));
        let said = chain.complaints();
        assert!(said.matches("it keeps its lens").count() == 1 && said.contains(cause), "{said}");
    }
    it.set_property("calibration", "");
    chain.process_frame(&source).assert_same_picture(&source, "no calibration");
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
        (CLEAN.replace("image_width: 640\n", ""), "only one side of the picture, and no image_width"),
        (CLEAN.replace("480", "-480"), "image_height must be a number of pixels"),
        (CLEAN.replace("480", "360"), "calibration is for 640x360, which is another shape than 320x240"),
        (CLEAN.replace("distortion_coefficients", "lens"), "it has no distortion_coefficients"),
        (
            CLEAN.replace("projection_matrix", "projection_matix"),
            "line 21: `projection_matix` is not a known key. Is it `projection_matrix`?",
        ),
        (CLEAN.replace("camera_matrix", "camera_martix"), "`camera_martix` is not a known key. Is it `camera_matrix`?"),
        (CLEAN.replace("distortion_model", "distorsion_model"), "Is it `distortion_model`?"),
        (format!("{CLEAN}fisheye_model: 1"), "fisheye_model and distortion_model disagree"),
        (sample("kalibr.yaml").replace("pinhole", "omni"), "line 3: camera_model is `omni`"),
        (sample("opencv.xml").replace("451.75", "451,75"), "line 14: camera_matrix.data has `451,75`"),
        (sample("opencv.xml").replace("</dt>", ""), "it is not XML"),
        ("camera_matrix: !!python/object/apply:numpy.ndarray {state: [1]}".into(), "tolist()"),
        ("<a>".repeat(50_000) + &"</a>".repeat(50_000), "nested more than 16 deep"),
        ("[1,".repeat(300_000), "more than 300000 values"),
        (CLEAN[..200].into(), ": line "),
        (CLEAN.repeat(2), "line 36: distortion_model is there twice"),
        ("a: &a [1]\nK: *a\n".into(), "line 2: write the numbers of K out"),
        ("- ".repeat(100_000), "nested more than 16 deep"),
        ("#".repeat(5 << 20), "the limit is 4194304"),
        (String::new(), "it has no camera_matrix"),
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
