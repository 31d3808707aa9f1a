// SPDX-License-Identifier: MPL-2.0
//! The test clip through the launch lines that people write: all of it on NVDEC, or else two frames in software.

use std::cell::Cell;
use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use super::play_with;
use crate::reference::{self, Options, Rect, Samples};
use crate::robust::Run;
use crate::support::{self, Frame, caps, stat};

const FILE: &str = "filesrc location=tests/data/bigbuckbunny.mp4";

/// A launch line's start, its frames, and the last of those.
fn decoding(by_decodebin: bool) -> Option<(String, usize, (Frame, gst::Caps))> {
    support::init();
    let on_gpu = gst::ElementFactory::find("nvh264dec").is_some();
    let (decoder, frames) = match (on_gpu || support::require("avdec_h264"), on_gpu, by_decodebin) {
        (false, ..) => return None,
        (_, true, false) => ("qtdemux ! h264parse ! nvh264dec", 132),
        (_, true, true) => ("decodebin ! rscudaupload", 132),
        (_, false, _) => ("qtdemux ! identity eos-after=3 ! avdec_h264 ! rscudaupload", 2),
    };
    let start = format!("{FILE} ! {decoder}");
    let last = last_frame(&format!("{start} ! rscudadownload ! appsink name=sink"), frames).1;
    Some((start, frames, last))
}

fn last_frame(launch: &str, frames: usize) -> (gst::Pipeline, (Frame, gst::Caps)) {
    let seen = Cell::new(0);
    let (pipeline, read) = play_with(launch, |sample| {
        let caps = sample.caps_owned().unwrap();
        (seen.replace(seen.get() + 1) + 1 == frames)
            .then(|| (Frame::from_buffer(sample.buffer().unwrap(), &caps::info(&caps)), caps))
    });
    assert_eq!(read.len(), frames, "{launch}");
    (pipeline, read.into_iter().flatten().next().unwrap())
}

/// That `got` is one conversion of the decoded frame.
fn assert_made_from((source, caps): &(Frame, gst::Caps), got: &Frame, what: &str) {
    let exact =
        reference::convert(&Samples::read(source), Rect::whole(&source.info), caps, &got.info, &Options::parse(""));
    let (error, place) = Samples::read(got).worst_error(&exact);
    assert!(error <= 0.52, "{what}: {place}");
    support::report(&format!("MEASURED: the clip to {what}: {error:.3} steps"));
}

fn enlarge(by_decodebin: bool, output: &str) {
    let Some((start, frames, source)) = decoding(by_decodebin) else { return };
    let rest = format!("rscudaconvert name=convert ! rscudadownload ! video/x-raw,{output} ! appsink name=sink");
    let (pipeline, (got, _)) = last_frame(&format!("{start} ! {rest}"), frames);
    assert_eq!(stat(&pipeline.by_name("convert").unwrap(), "texture"), frames as u64);
    assert_made_from(&source, &got, output);
}

#[test]
fn the_readmes_first_command_reads_through_textures() {
    enlarge(true, "format=RGB,width=1920,height=1080");
}

#[test]
fn decoded_frames_are_enlarged_through_textures() {
    enlarge(false, "width=1920,height=1080");
    if gst::ElementFactory::find("nvh264dec").is_some() {
        enlarge(false, "format=RGBA,width=3840,height=2160");
    }
}

#[test]
fn a_recording_and_a_ladder_each_come_from_the_source() {
    let Some((start, frames, source)) = decoding(false) else { return };
    let sizes = [(1280, 720), (320, 180), (960, 540), (640, 360)];
    let branch = |(n, (width, height)): (usize, &(u32, u32))| {
        let scale = format!("rscudascale ! video/x-raw(memory:CUDAMemory),width={width},height={height} !");
        format!(" t. ! queue ! {} rscudadownload ! fakesink name=sink{n}", if n == 0 { "" } else { &scale })
    };
    let run = Run::new(&format!(
        "{start} ! rscudaconvert ! tee name=t{}",
        sizes.iter().enumerate().map(branch).collect::<String>()
    ));
    let outputs = [0, 1, 2, 3].map(|n| {
        let output = Arc::<Mutex<(usize, Option<Frame>)>>::default();
        let own = output.clone();
        run.watch(&format!("sink{n}"), "sink", move |buffer, caps| {
            let mut own = own.lock();
            *own = (own.0 + 1, Some(Frame::from_buffer(buffer, &caps::info(caps))));
        });
        output
    });
    run.play();
    assert!(run.finish().is_empty());
    for (output, size) in outputs.iter().zip(sizes) {
        let (count, Some(got)) = &*output.lock() else { panic!("{size:?} got no frame") };
        assert_eq!((*count, (got.info.width(), got.info.height())), (frames, size));
        assert_made_from(&source, got, &format!("a branch of {size:?}"));
    }
}
