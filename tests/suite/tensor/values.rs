// SPDX-License-Identifier: MPL-2.0

//! A batch's numbers against the reference, and the settings that are refused.

use super::Rig;
use crate::reference::{self, Geometry, Options, Rect, Samples};
use crate::support::{self, Frame, caps};

const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
const STD: [f64; 3] = [0.229, 0.224, 0.225];

fn check(data_type: &str, layout: &str, order: &str, [width, height]: [usize; 2], scaling: &str, inputs: &[gst::Caps]) {
    let mut rng = support::rng();
    let normalised = if data_type == "uint8" { "" } else { "mean=\"<0.485,0.456,0.406>\" std=\"<0.229,0.224,0.225>\"" };
    let properties = format!(
        "width={width} height={height} data-type={data_type} layout={layout} channel-order={order} {normalised} {scaling}"
    );
    let rig = Rig::new(&properties, inputs, false);
    let frames: Vec<_> = inputs.iter().map(|caps| Frame::noise(&caps::info(caps), &mut rng)).collect();
    frames.iter().enumerate().for_each(|(source, frame)| rig.push(source, frame, 0));
    let batch = rig.pull();
    let dims = if layout == "nchw" { [inputs.len(), 3, height, width] } else { [inputs.len(), height, width, 3] };
    assert_eq!(batch.dims(), dims.map(|dim| dim as i32));
    let values = batch.values();
    assert_eq!(values.len(), dims.iter().product::<usize>());

    let (rgb, options) = (caps::host("RGB", width as u32, height as u32), Options::parse(scaling));
    for (slot, (frame, input)) in frames.iter().zip(inputs).enumerate() {
        let whole = Rect::whole(&frame.info);
        let picture = Geometry::new(whole, &frame.info, &caps::info(&rgb), &options).picture;
        let field = |name| batch.slots[slot].get::<i32>(name).unwrap() as u32;
        assert_eq!(["x", "y", "width", "height"].map(field), [picture.x, picture.y, picture.width, picture.height]);

        let expected = reference::convert(&Samples::read(frame), whole, input, &caps::info(&rgb), &options);
        for (index, &value) in values[slot * 3 * width * height..][..3 * width * height].iter().enumerate() {
            let (c, pixel) = if layout == "nchw" {
                (index / (width * height), index % (width * height))
            } else {
                (index % 3, index / 3)
            };
            let exact = expected.planes[if order == "rgb" { c } else { 2 - c }].values[pixel];
            // The converter's own bound is 0.1 of a code, and the rest is the type's rounding.
            let (code, rounding) = match data_type {
                "uint8" => (value, 0.5),
                "float16" => ((value * STD[c] + MEAN[c]) * 255.0, value.abs() / 2048.0 * STD[c] * 255.0),
                _ => ((value * STD[c] + MEAN[c]) * 255.0, 0.0),
            };
            assert!(
                (code - exact).abs() <= 0.1 + rounding,
                "{properties}: {input}: channel {c} of pixel {pixel} is {code}, not {exact}"
            );
        }
    }
}

#[test]
fn every_type_layout_and_order_matches_the_reference() {
    support::init();
    let inputs = [caps::host("NV12", 96, 54), caps::host("BGRA", 17, 40), caps::host("I420_10LE", 31, 29)];
    for data_type in ["float32", "float16", "uint8"] {
        for (layout, order, size) in
            [("nchw", "rgb", [32, 32]), ("nchw", "bgr", [31, 29]), ("nhwc", "rgb", [31, 29]), ("nhwc", "bgr", [32, 32])]
        {
            check(data_type, layout, order, size, "border-color=0xff7210e0", &inputs);
        }
    }
}

#[test]
fn scaling_properties_and_awkward_inputs_match_the_reference() {
    support::init();
    let inputs = [
        caps::host("NV12", 64, 48),
        caps::host("GRAY8", 1, 1),
        caps::host("YUY2", 32, 24),
        caps::with(&caps::host("I420", 40, 24), "interlace-mode=interleaved,pixel-aspect-ratio=4/3"),
        caps::with(&caps::host("P010_10LE", 48, 20), "colorimetry=bt2100-pq"),
    ];
    for scaling in ["antialias=false", "method=lanczos add-borders=false", "method=nearest-neighbour"] {
        check("float32", "nchw", "rgb", [32, 24], scaling, &inputs);
    }
    check("float16", "nhwc", "rgb", [32, 24], "antialias=false", &inputs);
    check("float16", "nchw", "rgb", [1, 1], "", &inputs[..3]);
}

#[test]
fn impossible_settings_are_refused_with_their_numbers() {
    support::init();
    let input = [caps::host("RGB", 4, 4)];
    for (properties, words) in [
        ("mean=\"<0.5,0.5>\"", "3 numbers each, but they are [0.5, 0.5]"),
        ("std=\"<1.0,0.0,1.0>\"", "not finite"),
        ("data-type=uint8 mean=\"<0.5,0.5,0.5>\"", "uint8 holds plain codes"),
    ] {
        let error = Rig::new(properties, &input, false).error();
        assert!(error.contains(words), "{error}");
    }
    let rig = Rig::new("width=16384 height=16384", &[input[0].clone(), input[0].clone()], false);
    (0..2).for_each(|source| rig.push(source, &Frame::zeroed(&caps::info(&input[0])), 0));
    let error = rig.error();
    assert!(error.contains("[2, 3, 16384, 16384]"), "{error}");
}
