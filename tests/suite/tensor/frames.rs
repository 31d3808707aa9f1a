// SPDX-License-Identifier: MPL-2.0

//! `batch-mode=frames`.

use gst::ClockTime;
use gst::prelude::*;

use super::values::{Form, PLAIN};
use super::{PATIENCE, Rig, SMALL, flat, levels, square};
use crate::reference::{Options, Rect};
use crate::support::{self, Frame, caps};

fn rig(properties: &str, streams: usize, live: bool) -> Rig {
    Rig::new(&format!("{SMALL} batch-mode=frames batch-size=3 {properties}"), &vec![square(8); streams], live)
}

#[test]
fn consecutive_frames_stack_and_the_last_batch_is_partly_valid() {
    let rig = rig("", 1, false);
    for index in 0..14 {
        let mut buffer = flat(8, 1 + index).to_buffer();
        buffer.make_mut().set_duration(ClockTime::from_mseconds(40));
        rig.push_buffer(0, buffer, 40 * u64::from(index));
    }
    rig.sources[0].end_of_stream().unwrap();
    for first in [0, 3, 6, 9, 12] {
        let (batch, valid) = (rig.pull(), (14 - first).min(3));
        assert_eq!(levels(&batch), [0, 1, 2].map(|slot| (slot < valid).then_some(1 + first + slot)));
        let time = |frames: u8| Some(ClockTime::from_mseconds(40 * u64::from(frames)));
        assert_eq!((batch.pts, batch.buffer.duration()), (time(first), time(valid)));
        assert_eq!(batch.slots[1].get("pts").ok(), time(first + 1));
    }
    rig.end();
}

#[test]
fn slots_at_any_alignment_match_the_reference() {
    support::init();
    let (mut rng, input) = (support::rng(), caps::host("NV12", 30, 22));
    for data_type in ["uint8", "float16"] {
        let form = Form { data_type, size: [7, 5], ..PLAIN };
        let rig = Rig::new(
            &format!("batch-mode=frames batch-size=5 {}", form.properties()),
            std::slice::from_ref(&input),
            false,
        );
        let frames = [(); 5].map(|()| Frame::noise(&caps::info(&input), &mut rng));
        frames.iter().for_each(|frame| rig.push(0, frame, 0));
        let batch = rig.pull();
        for (slot, frame) in frames.iter().enumerate() {
            form.check(&batch, slot, (frame, &input), Rect::whole(&frame.info), &Options::parse(""));
        }
    }
}

#[test]
fn each_stream_has_its_own_stack_which_outlives_its_pad() {
    let rig = rig("", 2, false);
    for index in 0..4 {
        (0..2).for_each(|source| rig.push(source.into(), &flat(8, 10 * source + index), index.into()));
    }
    assert_eq!([rig.pull(), rig.pull()].each_ref().map(levels), [[0, 1, 2].map(Some), [10, 11, 12].map(Some)]);
    support::repeat_until("the last frames", || support::stat(&rig.tensor, "separable") == 8);
    rig.tensor.release_request_pad(&rig.tensor.static_pad("sink_1").unwrap());
    rig.sources[0].end_of_stream().unwrap();
    assert_eq!([rig.pull(), rig.pull()].each_ref().map(levels), [[Some(13), None, None], [Some(3), None, None]]);
}

#[test]
fn a_live_stack_goes_out_after_the_timeout() {
    let rig = rig("batch-timeout=20000000", 1, true);
    for index in 0..2 {
        rig.push(0, &flat(8, 5 + index), index.into());
        assert_eq!(levels(&rig.pull()), [Some(5 + index), None, None]);
    }
    rig.end();
}

#[test]
fn a_seek_starts_a_new_stack() {
    support::init();
    let source = "videotestsrc ! video/x-raw,format=NV12,width=16,height=16,framerate=10/1 ! rscudaupload";
    let launch = format!(
        "{source} ! rscudatensor {SMALL} batch-mode=frames batch-size=7 ! appsink name=sink sync=false max-buffers=1"
    );
    let pipeline = gst::parse::launch(&launch).unwrap().downcast::<gst::Pipeline>().unwrap();
    let sink = pipeline.by_name("sink").and_downcast::<gst_app::AppSink>().unwrap();
    pipeline.set_state(gst::State::Playing).unwrap();
    for [target, next] in [[0, 7000], [7000, 3000], [3000, 3100], [3100, 0]] {
        let sample = sink.try_pull_sample(PATIENCE).unwrap();
        let slots = gstrscuda::api::slots(sample.buffer().unwrap());
        let times: Vec<_> = slots.iter().map(|slot| slot.pts.unwrap().mseconds()).collect();
        assert_eq!(times, [0, 1, 2, 3, 4, 5, 6].map(|index| target + 100 * index));
        pipeline.seek_simple(gst::SeekFlags::FLUSH, ClockTime::from_mseconds(next)).unwrap();
    }
    pipeline.set_state(gst::State::Null).unwrap();
}
