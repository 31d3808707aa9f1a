// SPDX-License-Identifier: MPL-2.0
//! Jobs and weights, with no pixels.

use super::filter::{Filter, Method};
use super::geometry::{Area, Margins, Orientation};
use super::*;
use crate::video::media::{Picture, Rect, lut};

pub fn picture(format: &str, width: u32, height: u32, fields: &str) -> Picture {
    gst::init().unwrap();
    let caps: gst::Caps = format!("video/x-raw,format={format},width={width},height={height}{fields}").parse().unwrap();
    Picture::from_caps(&caps, &gst_video::VideoInfo::from_caps(&caps).unwrap()).unwrap()
}

/// A cube of so many points a side, all of one grey.
pub fn look(points: u32) -> Operation {
    let cube = lut::Table { points, domain: [[0.0, 1.0]; 3], rows: vec![[0.5; 4]; points.pow(3) as usize] };
    Operation::Lut(lut::Lut::new(None, Some(cube)).unwrap().into())
}

fn convert(from: &Picture, to: &Picture) -> Pass {
    Options::default().convert(from, Rect::whole(from.size), to)
}

/// The filter of a job's first layer, from a class to a grid.
fn axis(job: &Pass, pass: [usize; 2], axis: usize) -> filter::Axis {
    job.layers[0].source().unwrap().axis(job.layers[0].area, &job.target, None, pass, axis)
}

fn weights(job: &Pass, pass: [usize; 2], along: usize, sample: u32) -> (i64, Vec<f64>) {
    let (first, weights) = axis(job, pass, along).box_weights(sample);
    (first, weights.collect())
}

#[test]
fn a_letterbox_is_one_layer() {
    let job = convert(&picture("NV12", 1920, 1080, ""), &picture("RGB", 640, 640, ""));
    assert_eq!(
        job.to_string(),
        "RGB 640x640 on Border(ff000000); 1920x1080 at (0, 0) of NV12 1920x1080 (Progressive) to 640x360 at (0, 140) in slot 0"
    );
}

#[test]
fn only_the_same_bytes_pass_through() {
    let plain = picture("NV12", 64, 48, "");
    assert!(convert(&plain, &plain).is_identity());
    for other in [",colorimetry=bt709", ",chroma-site=mpeg2", ",pixel-aspect-ratio=2/1"] {
        assert!(!convert(&plain, &picture("NV12", 64, 48, other)).is_identity(), "{other}");
    }
}

#[test]
fn chroma_is_averaged_down_and_interpolated_up() {
    let rgb = picture("RGB", 64, 48, "");
    let [cosited, centred] = ["mpeg2", "jpeg"].map(|site| picture("I420", 64, 48, &format!(",chroma-site={site}")));
    assert_eq!(weights(&convert(&rgb, &cosited), [1, 0], 0, 3), (5, vec![0.25, 0.5, 0.25]));
    assert_eq!(weights(&convert(&rgb, &centred), [1, 0], 0, 3), (6, vec![0.5, 0.5]));
    assert_eq!(weights(&convert(&cosited, &rgb), [0, 1], 0, 6), (3, vec![1.0]));
    assert_eq!(weights(&convert(&cosited, &rgb), [0, 1], 1, 6), (2, vec![0.25, 0.75]));
}

#[test]
fn a_filter_widens_only_with_antialiasing() {
    let (from, to) = (picture("NV12", 1920, 1080, ""), picture("NV12", 640, 360, ""));
    for (method, antialias, reach) in [
        (Method::Bilinear, true, 3.0),
        (Method::Bilinear, false, 1.0),
        (Method::Lanczos, true, 9.0),
        (Method::Area, true, 2.0),
    ] {
        let job = Options { filter: Filter { method, antialias }, ..Default::default() }.convert(
            &from,
            Rect::whole(from.size),
            &to,
        );
        let across = axis(&job, [0, 0], 0);
        assert_eq!((across.centre(10), across.step(), across.reach()), (31.0, 3.0, reach), "{method:?}");
    }
}

#[test]
fn a_quarter_turn_reads_the_other_axis_backwards() {
    let options = Options { orientation: Orientation::from_tag("rotate-90").unwrap(), ..Default::default() };
    let crop = Rect { start: [4, 10], size: [20, 30] };
    let across = axis(&options.convert(&picture("RGB", 64, 48, ""), crop, &picture("RGB", 30, 20, "")), [0, 0], 0);
    assert_eq!((across.centre(0), across.step(), across.readable()), (39.0, -1.0, 10..40));
}

#[test]
fn a_grid_samples_only_what_it_depends_on() {
    let members = |from, to, fields| {
        let job = convert(&picture(from, 64, 48, ""), &picture(to, 32, 24, fields));
        let source = job.layers[0].source().unwrap();
        job.colour_transform(&job.layers[0], source).members(&source.picture.format, &job.target.format)
    };
    assert_eq!(members("NV12", "NV12", ""), [[0b0001, 0], [0, 0b0110]]);
    assert_eq!(members("NV12", "NV12", ",colorimetry=bt709"), [[0b0001, 0b0110], [0, 0b0110]]);
    assert_eq!(members("NV12", "GRAY8", ""), [[0b0001, 0], [0, 0]]);
    assert_eq!(members("RGBA", "RGB", ""), [[0b0111, 0], [0, 0]]);
    assert_eq!(members("RGBA", "A420", ""), [[0b1111, 0], [0b1111, 0]]);
}

#[test]
fn jobs_that_differ_in_an_operations_value_are_not_equal() {
    let plain = picture("NV12", 64, 48, "");
    let with_gain = |gain| {
        let mut pass = convert(&plain, &plain);
        pass.layers[0].operations.push(Operation::Gain(gain));
        Job::from(pass)
    };
    assert_eq!(with_gain(0.5), with_gain(0.5));
    assert_ne!(with_gain(0.5), with_gain(2.0));
}

#[test]
fn absurd_areas_and_margins_do_not_overflow() {
    let area = |start, size| {
        Area { start: [start, 0], size: [size, 1] }.within([100, 1]).map(|rect| (rect.start[0], rect.size[0]))
    };
    assert_eq!(
        [area(i32::MIN, u32::MAX), area(-5, 10), area(i32::MAX, u32::MAX), area(3, 0)],
        [Some((0, 100)), Some((0, 5)), None, None]
    );
    assert!(Margins { left: i32::MAX, right: i32::MAX, ..Default::default() }.cut(Rect::whole([8, 8])).is_err());
}
