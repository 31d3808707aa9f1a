// SPDX-License-Identifier: MPL-2.0

//! Every method in every format, whatever the frames' layout.

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCropMeta, VideoInfo};

use super::{TFF, assert_right, chain, info_of, run};
use crate::reference::{self, Samples};
use crate::support::{self, Chain, Frame, Layout, caps};

const METHODS: [&str; 3] = ["bwdif", "yadif", "linear"];

fn formats() -> Vec<String> {
    let convert = gst::ElementFactory::make("rscudaconvert").build().unwrap();
    let template = convert.static_pad("sink").unwrap().pad_template_caps();
    template.structure(0).unwrap().get::<gst::List>("format").unwrap().iter().map(|name| name.get().unwrap()).collect()
}

/// Noise in which the left of each row is still, the middle flickers by a step, and the right changes altogether.
fn footage(info: &VideoInfo, rng: &mut fastrand::Rng) -> Vec<Frame> {
    let still = Frame::noise(info, rng);
    let stride = info.stride()[0] as usize;
    let mut frame = |_| {
        let mut frame = still.clone();
        for (at, byte) in frame.bytes.iter_mut().enumerate() {
            *byte ^= rng.u8(..) & [0, 1, 255, 255][at % stride * 4 / stride];
        }
        frame
    };
    (0..3).map(&mut frame).collect()
}

fn read_all(chain: &Chain, buffers: &[gst::Buffer]) -> Vec<Frame> {
    buffers.iter().map(|buffer| chain.read(buffer)).collect()
}

fn sweep() {
    support::init();
    let mut rng = support::rng();
    for (format, method) in formats().iter().flat_map(|format| METHODS.map(|method| (format, method))) {
        let (width, height, first) = (rng.u32(1..50), rng.u32(4..20), rng.usize(..2));
        let order = ["top", "bottom"][first];
        let fields = format!("interlace-mode=interleaved,field-order={order}-field-first");
        let input = caps::with(&caps::host(format, width, height), &fields);
        let (info, mut chain) = (caps::info(&input), chain(&format!("method={method}"), &caps::on_device(&input)));
        let frames = footage(&info, &mut rng);
        let place = |frame: &Frame| match rng.u8(..4) {
            0 => frame.with_layout(Layout::ragged(&info, 1 << rng.u8(..5), &mut rng), &mut rng).to_device_buffer(),
            _ => frame.to_pitched_device_buffer(),
        };
        let outputs = run(&mut chain, frames.iter().map(place));
        let (got, what) = (read_all(&chain, &outputs), format!("{method} of {input}"));
        let samples: Vec<_> = frames.iter().map(Samples::read).collect();
        assert_right(&got, &reference::deinterlace_stream(method, &samples, first, &info), &what);
        // A row's spare samples have no meaning, and GStreamer would not write them back.
        assert!(width % 12 != 0 || got.iter().all(reference::has_clean_padding_bits), "{what}");
    }
}

#[test]
fn every_format_agrees_with_the_reference() {
    sweep();
}

#[test]
fn ptxas_assembles_every_format_for_maxwell_and_hopper() {
    support::on_maxwell_and_hopper(sweep);
}

#[test]
fn frames_of_many_blocks_with_clean_padding_bits() {
    support::init();
    let mut rng = support::rng();
    for (format, method) in [("I420", "bwdif"), ("P010_10LE", "yadif"), ("v210", "yadif"), ("xRGB", "bwdif")] {
        let input = caps::with(&caps::host(format, 324, 48), TFF);
        let (info, mut chain) = (caps::info(&input), chain(&format!("method={method}"), &input));
        let frames = footage(&info, &mut rng);
        chain.harness.set_sink_caps(caps::on_device(&caps::open("")));
        let outputs = run(&mut chain, frames.iter().map(Frame::to_buffer));
        let (got, samples): (_, Vec<_>) = (read_all(&chain, &outputs), frames.iter().map(Samples::read).collect());
        assert_right(&got, &reference::deinterlace_stream(method, &samples, 0, &info), format);
        assert!(got.iter().all(reference::has_clean_padding_bits), "{format}");
    }
}

#[test]
fn bwdif_gives_a_still_picture_back_from_the_first_frame_to_the_last() {
    support::init();
    let input = caps::with(&caps::host("NV12", 32, 16), TFF);
    let (still, mut chain) = (Frame::noise(&caps::info(&input), &mut support::rng()), chain("", &input));
    let outputs = run(&mut chain, [(); 3].map(|()| still.to_buffer()));
    assert_eq!(outputs.len(), 6);
    read_all(&chain, &outputs).iter().for_each(|frame| frame.assert_same_picture(&still, "a still"));
}

#[test]
fn alternate_fields_give_what_interleaved_ones_do() {
    support::init();
    let mut rng = support::rng();
    for (format, height, flagged) in [("NV12", 16, true), ("UYVY", 9, true), ("I420", 14, false)] {
        let (info, mut input) =
            (info_of(format, 24, height), caps::with(&caps::host(format, 24, height), "interlace-mode=alternate"));
        input.make_mut().set_features_simple(Some(gst::CapsFeatures::new(["format:Interlaced"])));
        let frames: Vec<_> = footage(&info, &mut rng).iter().map(Samples::read).collect();
        let half = info_of(format, 24, height.div_ceil(2));
        let field = |number: usize| {
            let (planes, parity) = (&frames[number / 2].planes, number % 2);
            let rows = Samples::from_fn(&half, |c, x, y| planes[c].at(x, (y * 2 + parity).min(planes[c].height - 1)));
            let mut bytes = rows.write(&half).bytes;
            bytes.resize(VideoInfo::from_caps(&input).unwrap().size(), 0);
            let mut buffer = gst::Buffer::from_mut_slice(bytes);
            if flagged {
                buffer
                    .make_mut()
                    .set_video_flags([VideoBufferFlags::TOP_FIELD, VideoBufferFlags::BOTTOM_FIELD][parity]);
            }
            buffer
        };
        let mut chain = chain("", &input);
        let outputs = run(&mut chain, (0..6).map(field));
        assert_right(&read_all(&chain, &outputs), &reference::deinterlace_stream("bwdif", &frames, 0, &info), format);
        assert_eq!(caps::info(&chain.output_caps()).fps(), gst::Fraction::from(60));
    }
}

#[test]
fn a_crop_goes_on_or_is_cut_with_each_row_in_its_own_field() {
    support::init();
    let (whole, input) = (info_of("NV12", 32, 24), caps::on_device(&caps::with(&caps::host("NV12", 16, 12), TFF)));
    let frame = Samples::from_fn(&whole, |_, x, y| [40.0, 200.0][y % 2] + x as f64).write(&whole);
    for (top, goes_on) in [(0, false), (1, false), (2, false), (7, false), (3, true)] {
        let mut chain = chain("method=linear", &input);
        if goes_on {
            chain.accept_meta::<VideoCropMeta>();
            chain.harness.push_upstream_event(gst::event::Reconfigure::new());
        }
        let mut buffer = frame.to_device_buffer();
        VideoCropMeta::add(buffer.make_mut(), (6, top, 16, 12));
        let outputs = run(&mut chain, [buffer]);
        assert_eq!(outputs.len(), 2);
        for (output, level) in outputs.iter().zip([40.0, 200.0]) {
            assert_eq!(output.meta::<VideoCropMeta>().map(|crop| crop.rect()), goes_on.then_some((6, top, 16, 12)));
            let (info, left) = if goes_on { (whole.clone(), 0) } else { (caps::info(&input), 6) };
            let flat = Samples::from_fn(&info, |c, x, _| level + (x + (left >> c.min(1))) as f64);
            assert_eq!(Samples::read(&Frame::from_buffer(output, &info)), flat, "from row {top}");
        }
    }
}

#[test]
fn neighbours_are_the_fields_that_are_shown() {
    support::init();
    let (mut rng, input) = (support::rng(), caps::with(&caps::host("NV12", 16, 8), "interlace-mode=mixed"));
    let (info, bottom) = (caps::info(&input), VideoBufferFlags::INTERLACED);
    let top = bottom | VideoBufferFlags::TFF;
    let flags = [top | VideoBufferFlags::RFF, bottom, VideoBufferFlags::empty(), top, bottom];
    let frames = flags.map(|_| Frame::noise(&info, &mut rng));
    let flagged = frames.iter().zip(flags).map(|(frame, flags)| {
        let mut buffer = frame.to_buffer();
        buffer.make_mut().set_video_flags(flags);
        buffer
    });
    let mut chain = chain("", &input);
    let (outputs, samples) = (run(&mut chain, flagged), frames.each_ref().map(Samples::read));
    // The frames round each output and its parity. Two bottom fields in a row are no neighbours.
    let expected =
        ["--000 0", "-0001 1", "00011 0", "00112 1", "01122 0", "2", "2", "2233- 0", "233-- 1", "--44- 1", "-44-- 0"];
    let exact = |line: &str| match line.split_once(' ') {
        Some((round, parity)) => {
            let frames = std::array::from_fn(|n| round[n..=n].parse().ok().map(|frame: usize| &samples[frame]));
            reference::deinterlace("bwdif", frames, parity.parse().unwrap(), &info)
        }
        None => samples[2].clone(),
    };
    assert_right(&read_all(&chain, &outputs), &expected.map(exact), "a mixed stream");
}
