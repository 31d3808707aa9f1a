// SPDX-License-Identifier: MPL-2.0

//! `.cube` files as programs save them, and broken ones.

use gst::prelude::*;

use super::case::Case;
use crate::reference::{Lut, Samples, Table};
use crate::support;

/// A temporary `.cube` file.
pub struct Saved(tempfile::NamedTempFile);

impl Saved {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let file = tempfile::Builder::new().suffix(".cube").tempfile().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Self(file)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn property(&self) -> String {
        format!("lut={}", self.path())
    }
}

/// Swaps red and blue, and halves green.
const ROWS: &str = "0 0 0\n0 0 1\n0 0.5 0\n0 0.5 1\n1 0 0\n1 0 1\n1 0.5 0\n1 0.5 1\n";

/// What a file makes of (200, 100, 40).
fn colour_through(file: impl AsRef<[u8]>) -> [f64; 3] {
    let lut = Saved::new(file);
    let output = Case::unscaled("RGB", "RGB", (1, 1)).set(&lut.property()).run_on(|c, _, _| [200.0, 100.0, 40.0][c]);
    [0, 1, 2].map(|c| output.planes[c].values[0])
}

#[test]
fn any_way_of_saving_gives_the_same_picture() {
    support::init();
    let clean = format!("LUT_3D_SIZE 2\n{ROWS}");
    for text in [
        clean.clone(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace(' ', "\t"),
        clean.replace('\n', "  \n\n   "),
        clean.replace('\n', " # 1, 2\n#\n"),
        clean.replace("0.5", "5.0E-01").replace(" 1\n", " +1.\n").replace("\n0 ", "\n-.0e0 "),
        clean.trim_end().into(),
        clean.to_lowercase(),
        format!("BMD_TITLE Gen 5, film\n; by a colourist\nLUT_3D_SIZE 2\nSONY_LOOK 1.0\n{ROWS}END\n"),
        format!("TITLE \"夕焼け #2, тёплый\"\n{clean}"),
        format!("DOMAIN_MIN 0 0 0\nLUT_3D_SIZE 2\nDOMAIN_MAX 1.0 1.0 1.0\nLUT_3D_INPUT_RANGE 0 1\n{ROWS}"),
    ] {
        assert_eq!(colour_through(&text), [40.0, 50.0, 200.0], "{text:?}");
    }
    assert_eq!(colour_through([b"TITLE \"\xe9t\xe9\"\n", clean.as_bytes()].concat()), [40.0, 50.0, 200.0]);
}

#[test]
fn ranges_apply_and_the_curves_come_first() {
    support::init();
    for (head, expected) in [
        ("DOMAIN_MAX 2 1 4", [10.0, 50.0, 100.0]),
        ("DOMAIN_MIN -1 0 0.5", [0.0, 50.0, 227.5]),
        ("LUT_3D_INPUT_RANGE 0 2", [20.0, 25.0, 100.0]),
        ("LUT_1D_INPUT_RANGE 0 2", [20.0, 25.0, 100.0]),
        ("LUT_IN_VIDEO_RANGE", [50.2, 50.8, 187.2]),
        ("LUT_OUT_VIDEO_RANGE", [28.1, 39.8, 214.9]),
        ("LUT_1D_SIZE 2\n1 0 0\n0 1 2", [80.0, 50.0, 55.0]),
        ("LUT_1D_SIZE 2\nDOMAIN_MAX 2 2 2\n0 0 0\n1 1 1", [20.0, 25.0, 100.0]),
        ("LUT_1D_SIZE 2\nLUT_1D_INPUT_RANGE 0 2\nLUT_3D_INPUT_RANGE 0 4\n0 0 0\n4 8 2", [10.0, 50.0, 100.0]),
    ] {
        let got = colour_through(format!("LUT_3D_SIZE 2\n{head}\n{ROWS}"));
        assert!((0..3).all(|c| (got[c] - expected[c]).abs() <= 0.6), "{head}: {got:?}");
    }
    // Clipped first, green would be 100.
    assert_eq!(colour_through("LUT_1D_SIZE 2\n0 -0.2 -1\n2 1.8 0\n"), [255.0, 149.0, 0.0]);
}

/// The first error of a converter that starts with this file.
fn refusal(path: &str) -> Option<String> {
    let (convert, bus) =
        (gst::ElementFactory::make("rscudaconvert").property("lut", path).build().unwrap(), gst::Bus::new());
    convert.set_bus(Some(&bus));
    let started = convert.set_state(gst::State::Paused).is_ok();
    convert.set_state(gst::State::Null).unwrap();
    let error = bus.iter().find_map(|message| match message.view() {
        gst::MessageView::Error(error) => Some(error.error().to_string()),
        _ => None,
    });
    bus.set_flushing(true);
    assert_eq!(started, error.is_none());
    error
}

#[test]
fn a_broken_file_is_named_with_its_line_and_cause() {
    support::init();
    let clean = format!("LUT_3D_SIZE 2\n{ROWS}");
    for (text, expected) in [
        (clean.replace("1 0.5 1\n", ""), "line 8: the file ends after 7 of its 8 rows"),
        (format!("{clean}1 1 1"), "line 10: there are more than the 8 rows"),
        (clean.replace('.', ","), "line 4: `0 0,5 0` has a comma"),
        (clean.replace("1 0 1", "nan 0 1").replace('\n', "\r\n"), "line 7: `nan` is not a finite number"),
        (clean.replace("1 0 1", "1 1e39 1"), "line 7: `1e39` is not a finite number"),
        (clean.replace("1 0 1", "1 0"), "line 7: `1 0` has 2 numbers, and not 3"),
        (ROWS.into(), "line 1: a row comes before LUT_1D_SIZE or LUT_3D_SIZE"),
        (String::new(), "line 1: the file ends with no LUT_1D_SIZE or LUT_3D_SIZE"),
        ("#\nLUT_3D_SIZE 145".into(), "line 2: LUT_3D_SIZE is `145`, but it must be 2 to 144"),
        ("LUT_1D_SIZE 4294967298".into(), "line 1: LUT_1D_SIZE is `4294967298`, but it must be 2 to 65536"),
        (format!("LUT_3D_SIZE 2\n{clean}"), "line 2: LUT_3D_SIZE comes twice"),
        (format!("#\nDOMAIN_MAX 1 0 1\n{clean}"), "line 2: the input runs from 0 to 0"),
        (format!("DOMAIN_MAX 1 1 1\nLUT_3D_INPUT_RANGE 0 2\n{clean}"), "line 2: DOMAIN_MIN and DOMAIN_MAX disagree"),
        (format!("LUT_2D_SIZE 2\n{ROWS}"), "line 1: `LUT_2D_SIZE` is not a keyword"),
        (format!("DOMAIN_MX 2 2 2\n{clean}"), "line 1: `DOMAIN_MX` is not a keyword of .cube files. Is it DOMAIN_MAX?"),
        (format!("DOMAIN_MAX=2 2 2\n{clean}"), "line 1: `DOMAIN_MAX=2` is not a keyword"),
        (clean.replace("1 0 1", "l 0 1"), "line 7: `l` is not a finite number"),
        ("BMD_TITLE a\n".repeat(5000), "line 4097: too much of it is not rows"),
        ("junk".repeat(1 << 20), "line 1: too much of it is not rows"),
        ("\n".repeat(1 << 20), "line 32769: too much of it is not rows"),
        (clean.chars().flat_map(|letter| [letter, '\0']).collect(), "line 1: it has zero bytes"),
        (format!("\u{fffd}#\0\n\0{clean}"), "line 1: it has zero bytes"),
    ] {
        let file = Saved::new(&text);
        let said = refusal(file.path()).unwrap_or_default();
        assert!(
            said.contains(&format!("could not start: the LUT {}, {expected}", file.path())),
            "{text:.200?}: {said}"
        );
    }
    let (huge, folder) = (Saved::new(""), tempfile::tempdir().unwrap());
    huge.0.as_file().set_len(1 << 30).unwrap();
    let folder = folder.path().to_str().unwrap();
    for (path, cause) in
        [(huge.path(), "the limit is"), (folder, "not a regular file"), (&format!("{folder}/x"), "os error 2")]
    {
        assert!(refusal(path).is_some_and(|said| said.contains(path) && said.contains(cause)), "{cause}");
    }
}

#[test]
fn a_random_cube_gives_its_own_rows_at_its_points() {
    support::init();
    let mut rng = support::rng();
    for points in [2, 4, 6, 16] {
        let cube = Table::of(3, points, [0.0, 1.0], |_| [(); 3].map(|()| f64::from(rng.u8(..)) / 255.0));
        let lut = Saved::new(Lut { shaper: None, cube: Some(cube.clone()) }.text());
        let case = Case::unscaled("RGB", "RGB", (points.pow(3) as u32, 1)).set(&lut.property());
        let output = case.run_on(|c, x, _| (x / points.pow(c as u32) % points * 255 / (points - 1)) as f64);
        assert_eq!(output, Samples::from_fn(&case.source_info(), |c, x, _| (cube.rows[x][c] * 255.0).round()));
    }
}

/// A mutated file is refused with its line, or else runs. On the simulator, a stray access is an error.
#[test]
fn fuzz() {
    support::init();
    let (mut rng, mut ran) = (support::rng(), 0);
    let clean = format!(
        "TITLE \"a\"\nLUT_1D_SIZE 2\nLUT_3D_SIZE 2\nDOMAIN_MIN 0 0 0\nLUT_3D_INPUT_RANGE 0 1\n0 0 0\n1 1 1\n{ROWS}"
    );
    let pieces =
        ["e38", "e-44", "-", "3", ".", " ", "\n", "\r", "#", ",", "\0", "é", "inf", "\nLUT_IN_VIDEO_RANGE\n", ""];
    let (case, rounds) = (Case::unscaled("NV12", "RGBA", (8, 2)), 300 * support::effort());
    let (mut chain, source) = (case.chain(), case.noise(&mut rng));
    for _ in 0..rounds {
        let mut bytes = clean.clone().into_bytes();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..bytes.len());
            bytes.splice(at..at + rng.usize(..2), rng.choice(pieces).unwrap().bytes());
        }
        let file = Saved::new(&bytes);
        chain.element("convert").set_property("lut", file.path());
        chain.process_frame(&source);
        let said = chain.complaints();
        assert!(said.is_empty() || said.contains(&format!("{}, line ", file.path())), "{bytes:?}: {said}");
        ran += usize::from(said.is_empty());
    }
    assert!((rounds / 20..rounds * 19 / 20).contains(&ran), "{ran}");
}
