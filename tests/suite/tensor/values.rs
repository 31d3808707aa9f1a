// SPDX-License-Identifier: MPL-2.0

//! A batch's numbers against the reference, and the settings that are refused.

use gst::prelude::*;

use super::{Batch, Rig, SMALL, flat, levels, square};
use crate::reference::{self, Geometry, Options, Rect, Samples};
use crate::support::{self, Frame, caps};

const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
const STD: [f64; 3] = [0.229, 0.224, 0.225];

/// The properties that shape a batch.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub data_type: &'a str,
    pub layout: &'a str,
    pub order: &'a str,
    pub size: [usize; 2],
}

impl Form<'_> {
    pub fn properties(&self) -> String {
        let Form { data_type, layout, order, size: [width, height] } = *self;
        let normalised = match (data_type, order) {
            ("uint8", _) => "",
            (_, "gray") => "mean=\"<0.485>\" std=\"<0.229>\"",
            _ => "mean=\"<0.485,0.456,0.406>\" std=\"<0.229,0.224,0.225>\"",
        };
        format!(
            "width={width} height={height} data-type={data_type} layout={layout} channel-order={order} {normalised}"
        )
    }

    /// Holds a slot to the reference's picture of a crop of a frame.
    pub fn check(
        &self,
        batch: &Batch,
        slot: usize,
        (frame, input): (&Frame, &gst::Caps),
        crop: Rect,
        options: &Options,
    ) {
        let Form { data_type, layout, order, size: [width, height] } = *self;
        let (slots, channels) = (batch.slots.len(), if order == "gray" { 1 } else { 3 });
        let dims = if layout == "nchw" { [slots, channels, height, width] } else { [slots, height, width, channels] };
        assert_eq!(batch.dims(), dims.map(|dim| dim as i32));
        let values = batch.values();
        assert_eq!(values.len(), dims.iter().product::<usize>());

        let target = match order {
            // Full range, BT.601's matrix, and sRGB.
            "gray" => caps::with(&caps::host("GRAY8", width as u32, height as u32), "colorimetry=1:4:7:1"),
            _ => caps::host("RGB", width as u32, height as u32),
        };
        let picture = Geometry::new(crop, &frame.info, &caps::info(&target), options).picture;
        for (prefix, Rect { x, y, width, height }) in [("", picture), ("source-", crop)] {
            let field = |name| batch.slots[slot].get::<i32>(&format!("{prefix}{name}")).unwrap() as u32;
            assert_eq!(["x", "y", "width", "height"].map(field), [x, y, width, height]);
        }

        let expected = reference::convert(&Samples::read(frame), crop, input, &caps::info(&target), options);
        for (index, &value) in values.chunks(channels * width * height).nth(slot).unwrap().iter().enumerate() {
            let (c, pixel) = if layout == "nchw" {
                (index / (width * height), index % (width * height))
            } else {
                (index % channels, index / channels)
            };
            let exact = expected.planes[if order == "bgr" { 2 - c } else { c }].values[pixel];
            // The converter's own bound is 0.1 of a code, and the rest is the type's rounding.
            let (code, rounding) = match data_type {
                "uint8" => (value, 0.5),
                "float16" => ((value * STD[c] + MEAN[c]) * 255.0, value.abs() / 2048.0 * STD[c] * 255.0),
                "bfloat16" => ((value * STD[c] + MEAN[c]) * 255.0, value.abs() / 256.0 * STD[c] * 255.0),
                _ => ((value * STD[c] + MEAN[c]) * 255.0, 0.0),
            };
            assert!(
                (code - exact).abs() <= 0.1 + rounding,
                "{} {options:?}: {crop:?} of {input}: channel {c} of pixel {pixel} is {code}, not {exact}",
                self.properties()
            );
        }
    }
}

pub const PLAIN: Form = Form { data_type: "float32", layout: "nchw", order: "rgb", size: [24, 20] };

fn check(data_type: &str, layout: &str, order: &str, size: [usize; 2], scaling: &str, inputs: &[gst::Caps]) {
    let (mut rng, form) = (support::rng(), Form { data_type, layout, order, size });
    let rig = Rig::new(&format!("{} {scaling}", form.properties()), inputs, false);
    let frames: Vec<_> = inputs.iter().map(|caps| Frame::noise(&caps::info(caps), &mut rng)).collect();
    frames.iter().enumerate().for_each(|(source, frame)| rig.push(source, frame, 0));
    let batch = rig.pull();
    assert_eq!(batch.slots.len(), inputs.len());
    for (slot, (frame, input)) in frames.iter().zip(inputs).enumerate() {
        let top_first = frame.info.field_order() == gst_video::VideoFieldOrder::TopFieldFirst;
        let options = Options { only_field: Some((!top_first).into()), ..Options::parse(scaling) };
        form.check(&batch, slot, (frame, input), Rect::whole(&frame.info), &options);
    }
}

#[test]
fn every_type_layout_and_order_matches_the_reference() {
    support::init();
    let inputs = [caps::host("NV12", 96, 54), caps::host("BGRA", 17, 40), caps::host("I420_10LE", 31, 29)];
    for data_type in ["float32", "float16", "bfloat16", "uint8"] {
        for (layout, order, size) in
            [("nchw", "rgb", [32, 32]), ("nchw", "bgr", [31, 29]), ("nhwc", "rgb", [31, 29]), ("nhwc", "bgr", [32, 32])]
        {
            check(data_type, layout, order, size, "border-color=0xff7210e0", &inputs);
        }
        let layout = if data_type == "float16" { "nhwc" } else { "nchw" };
        check(data_type, layout, "gray", [31, 29], "border-color=0xff7210e0", &inputs);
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
        caps::with(&caps::host("I420", 32, 24), "interlace-mode=interleaved,field-order=top-field-first"),
        caps::with(&caps::host("NV12", 64, 120), "interlace-mode=interleaved,field-order=top-field-first"),
        caps::with(&caps::host("P010_10LE", 48, 20), "colorimetry=bt2100-pq"),
    ];
    for scaling in ["antialias=false", "method=lanczos add-borders=false", "method=nearest-neighbour"] {
        check("float32", "nchw", "rgb", [32, 24], scaling, &inputs);
    }
    check("float16", "nhwc", "rgb", [32, 24], "antialias=false", &inputs);
    check("float32", "nchw", "gray", [32, 24], "video-direction=90l", &inputs);
    check("float16", "nchw", "rgb", [1, 1], "", &inputs[..3]);
}

#[test]
fn impossible_settings_are_refused_with_their_numbers() {
    support::init();
    let input = [caps::host("RGB", 4, 4)];
    for (properties, words) in [
        ("mean=\"<0.5,0.5>\"", "3 numbers each, but they are [0.5, 0.5]"),
        ("mean=\"<inf,0.5,0.5>\"", "value 1 of mean is not a finite number"),
        ("std=\"<1,nan,1>\"", "value 2 of std is not a finite number"),
        ("std=\"<1,1,half>\"", "value 3 of std is not a finite number"),
        ("channel-order=gray mean=\"<0.1,0.2,0.3>\"", "1 number each, but they are [0.1, 0.2, 0.3]"),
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

#[test]
fn an_interlaced_frame_gives_its_first_field() {
    use gst_video::{VideoBufferFlags as Flags, prelude::*};
    let rig = Rig::new(SMALL, &[caps::with(&square(8), "interlace-mode=mixed")], false);
    let mut frame = flat(8, 0);
    frame.bytes.chunks_mut(24).step_by(2).for_each(|row| row.fill(255));
    for (flags, level) in
        [(Flags::INTERLACED | Flags::TFF, Some(255)), (Flags::INTERLACED, Some(0)), (Flags::empty(), None)]
    {
        let mut buffer = frame.to_buffer();
        buffer.make_mut().set_video_flags(flags);
        rig.push_buffer(0, buffer, 0);
        match level {
            Some(_) => assert_eq!(levels(&rig.pull()), [level]),
            None => assert_eq!(rig.pull().bytes[..16], [[255; 8], [0; 8]].concat()),
        }
    }
}

#[test]
fn each_stream_follows_its_own_rotation_tag() {
    support::init();
    let (mut rng, input) = (support::rng(), caps::host("NV12", 48, 28));
    let rig = Rig::new(&format!("{} video-direction=auto", PLAIN.properties()), &vec![input.clone(); 3], false);
    let frame = Frame::noise(&caps::info(&input), &mut rng);
    let check = |directions: [&str; 3]| {
        (0..3).for_each(|source| rig.push(source, &frame, 0));
        let batch = rig.pull();
        for (slot, direction) in directions.into_iter().enumerate() {
            let options = Options::parse(&format!("video-direction={direction}"));
            PLAIN.check(&batch, slot, (&frame, &input), Rect::whole(&frame.info), &options);
            assert_eq!(batch.slots[slot].value("video-direction").unwrap().serialize().unwrap(), direction);
        }
    };
    check(["identity"; 3]);
    for (source, tag) in [(0, "rotate-90"), (2, "flip-rotate-0")] {
        let mut tags = gst::TagList::new();
        tags.make_mut().add::<gst::tags::ImageOrientation>(&tag, gst::TagMergeMode::Replace);
        assert!(rig.sources[source].static_pad("src").unwrap().push_event(gst::event::Tag::new(tags)));
    }
    check(["90r", "identity", "horiz"]);
    rig.tensor.set_property_from_str("video-direction", "180");
    check(["180"; 3]);
}
