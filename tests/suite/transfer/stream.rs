// SPDX-License-Identifier: MPL-2.0

//! Timestamps, flags and metas, seeks and caps changes, and a real clip.

use gst::prelude::*;
use gst::{BufferFlags, ClockTime};
use gst_video::{VideoCropMeta, VideoRegionOfInterestMeta};

use super::raw::Picture;
use super::round_trip;
use crate::robust::Run;
use crate::support::{self, Chain, caps, sim, stat, with_and_without_libgstcuda};

#[test]
fn times_flags_and_metas_survive_and_do_not_linger_in_the_pools() {
    support::init();
    let (caps, clock) = (caps::host("NV12", 64, 48), gst::Caps::new_empty_simple("timestamp/x-test"));
    let mut chain = round_trip(&caps);
    let flags = BufferFlags::DISCONT | BufferFlags::MARKER | BufferFlags::DELTA_UNIT | BufferFlags::GAP;
    for number in 0..10u64 {
        let (mut input, marked) = (support::Frame::zeroed(&caps::info(&caps)).to_buffer(), number % 3 == 0);
        let buffer = input.make_mut();
        if marked {
            buffer.set_pts(ClockTime::from_seconds(number + 1));
            buffer.set_dts(ClockTime::from_seconds(number));
            buffer.set_duration(ClockTime::from_mseconds(40));
            buffer.set_offset(number);
            buffer.set_offset_end(number + 1);
            buffer.set_flags(flags);
            gst::ReferenceTimestampMeta::add(buffer, &clock, ClockTime::from_seconds(number), None);
            VideoRegionOfInterestMeta::add(buffer, "face", (1, 2, 3, 4));
            VideoCropMeta::add(buffer, (2, 4, 32, 16));
            gst_video::VideoCaptionMeta::add(buffer, gst_video::VideoCaptionType::Cea608Raw, &[1, 2]);
        }
        let describe = |buffer: &gst::Buffer| {
            let times = (buffer.pts(), buffer.dts(), buffer.duration(), buffer.offset(), buffer.offset_end());
            let stamps: Vec<_> =
                buffer.iter_meta::<gst::ReferenceTimestampMeta>().map(|meta| meta.timestamp()).collect();
            let regions: Vec<_> = buffer.iter_meta::<VideoRegionOfInterestMeta>().map(|meta| meta.rect()).collect();
            let crops: Vec<_> = buffer.iter_meta::<VideoCropMeta>().map(|meta| meta.rect()).collect();
            let captions = buffer.iter_meta::<gst_video::VideoCaptionMeta>().count();
            (times, buffer.flags() & flags, stamps, regions, crops, captions)
        };
        let output = chain.process(input.clone());
        assert_eq!(describe(&output), describe(&input));
        assert_eq!(output.iter_meta::<gst_video::VideoMeta>().count(), 1);
    }
}

#[test]
fn caps_change_while_old_buffers_are_held_and_old_pools_go_in_the_end() {
    with_and_without_libgstcuda(|| {
        support::init();
        let (mut rng, first) = (support::rng(), caps::host("NV12", 64, 48));
        for (launch, output) in [
            ("rscudaupload", caps::on_device(&caps::open(""))),
            ("rscudaupload ! video/x-raw(memory:CUDAMemory) ! rscudadownload", caps::open("")),
        ] {
            let mut chain = Chain::new(launch, &first, &output);
            let mut cycle = || {
                let mut held = Vec::new();
                for (format, width, height) in [("RGBA", 33, 17), ("I420", 321, 241), ("I420", 3, 3), ("NV12", 64, 48)]
                {
                    let caps = caps::host(format, width, height);
                    chain.harness.set_src_caps(caps.clone());
                    for _ in 0..4 {
                        let picture = Picture::noise(&caps::info(&caps), &mut rng);
                        held.push((chain.process(picture.plain(&caps::info(&caps))), caps::info(&caps), picture));
                    }
                }
                held.into_iter().for_each(|(buffer, info, picture)| assert_eq!(Picture::read(&buffer, &info), picture));
                sim::present().then(|| sim::live("device-memory"))
            };
            assert_eq!(cycle(), cycle());
        }
    });
}

/// The first `count` frames of a pipeline that ends in an appsink.
fn pull(run: &Run, count: usize) -> Vec<(Option<ClockTime>, Picture)> {
    let sink = run.element("sink").downcast::<gst_app::AppSink>().unwrap();
    let frame = |_| {
        let sample = sink.try_pull_sample(ClockTime::from_seconds(60)).unwrap_or_else(|| panic!("{:?}", run.errors()));
        let (buffer, info) = (sample.buffer().unwrap(), caps::info(&sample.caps_owned().unwrap()));
        (buffer.pts(), Picture::read(buffer, &info))
    };
    (0..count).map(frame).collect()
}

/// Six frames from the start, and three after each of two seeks.
fn play_and_seek(launch: &str) -> (Run, Vec<(Option<ClockTime>, Picture)>) {
    let run = Run::new(&format!("{launch} ! appsink name=sink sync=false max-buffers=2"));
    run.pipeline.set_state(gst::State::Playing).unwrap();
    let mut frames = pull(&run, 6);
    for milliseconds in [600, 200] {
        let flags = gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE;
        run.pipeline.seek_simple(flags, ClockTime::from_mseconds(milliseconds)).unwrap();
        frames.extend(pull(&run, 3));
    }
    (run, frames)
}

const THERE_AND_BACK: &str = "rscudaupload name=upload ! video/x-raw(memory:CUDAMemory) ! rscudadownload ! video/x-raw";

#[test]
fn seeks_give_the_frames_that_they_give_without_the_gpu() {
    support::init();
    let source = "videotestsrc pattern=ball ! video/x-raw,format=I420,width=65,height=49";
    let (run, frames) = play_and_seek(&format!("{source} ! {THERE_AND_BACK}"));
    assert_eq!(frames, play_and_seek(source).1);
    assert_eq!(stat(&run.element("upload"), "staged"), 0, "videotestsrc takes the pinned pool");
}

#[test]
fn a_real_clip_decodes_uploads_converts_and_downloads() {
    support::init();
    let decoders = ["avdec_h264", "openh264dec", "nvh264dec"];
    if !decoders.iter().any(|name| gst::ElementFactory::find(name).is_some()) {
        return support::skip("no H.264 decoder is installed");
    }
    let source = "filesrc location=tests/data/bigbuckbunny.mp4 ! decodebin";
    let expected = play_and_seek(&format!("{source} ! video/x-raw")).1;
    assert_ne!(expected[0].1, expected[6].1);
    assert_eq!(play_and_seek(&format!("{source} ! {THERE_AND_BACK}")).1, expected);

    let small = "format=RGBA,width=96,height=54";
    let on_gpu =
        play_and_seek(&format!("{source} ! rscudaupload ! rscudaconvert ! rscudadownload ! video/x-raw,{small}"));
    let on_cpu = play_and_seek(&format!(
        "{source} ! video/x-raw ! videoconvert ! video/x-raw,format=RGBA ! videoscale method=bilinear2 ! video/x-raw,{small}"
    ));
    // Exactness is for the picture tests. The two filters differ a little, and a wrong frame a lot.
    for ((time, ours), (expected_time, theirs)) in on_gpu.1.iter().zip(&on_cpu.1) {
        let distance: usize = ours.0.iter().zip(&theirs.0).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(time == expected_time && distance < 3 * ours.0.len(), "at {time:?}, the frames differ by {distance}");
    }
}
