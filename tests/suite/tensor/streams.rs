// SPDX-License-Identifier: MPL-2.0

//! Which frames make a batch, as streams stall, end, change, join and seek.

use gst::prelude::*;

use super::{PATIENCE, Rig, SMALL, flat, levels, square};
use crate::support::{self, sim};

#[test]
fn a_stream_that_ends_leaves_zeros_in_reused_batches() {
    let rig = Rig::new(SMALL, &[square(8), square(16)], false);
    for index in 0..12 {
        rig.push(0, &flat(8, 10 + index), 40 * u64::from(index) + 5);
        if index < 6 {
            rig.push(1, &flat(16, 100 + index), 40 * u64::from(index));
        } else {
            let _ = rig.sources[1].end_of_stream();
        }
        let (batch, time) = (rig.pull(), gst::ClockTime::from_mseconds(40 * u64::from(index) + 5));
        assert_eq!(levels(&batch), [Some(10 + index), (index < 6).then_some(100 + index)]);
        assert_eq!((batch.slots[0].get("pad"), batch.slots[0].get("pts")), (Ok("sink_0"), Ok(time)));
        assert_eq!(batch.pts, Some(time - gst::ClockTime::from_mseconds(if index < 6 { 5 } else { 0 })));
    }
    rig.end();
}

#[test]
fn a_stalled_live_source_holds_up_no_other() {
    let rig = Rig::new(SMALL, &[square(8), square(8)], true);
    for index in 0..3 {
        rig.push(1, &flat(8, 50 + index), index.into());
        assert_eq!(levels(&rig.pull()), [None, Some(50 + index)]);
    }
    // It comes back late, and the other one stalls.
    rig.push(0, &flat(8, 9), 0);
    let batch = rig.pull();
    assert_eq!((levels(&batch), batch.pts), (vec![Some(9), None], Some(gst::ClockTime::from_mseconds(2))));
}

#[test]
fn streams_may_change_size_join_and_leave() {
    let mut rig = Rig::new(SMALL, &[square(8)], false);
    rig.push(0, &flat(8, 1), 0);
    assert_eq!(levels(&rig.pull()), [Some(1)]);

    rig.sources[0].set_caps(Some(&square(20)));
    rig.add(&square(4));
    rig.push(0, &flat(20, 2), 40);
    rig.push(1, &flat(4, 3), 40);
    let batch = rig.pull();
    assert_eq!((levels(&batch), batch.dims()), (vec![Some(2), Some(3)], vec![2, 3, 8, 8]));
    assert_eq!(batch.slots[0].get("source-width"), Ok(20));

    rig.tensor.release_request_pad(&rig.tensor.static_pad("sink_0").unwrap());
    rig.push(1, &flat(4, 4), 80);
    let batch = rig.pull();
    assert_eq!((levels(&batch), batch.slots[0].get("pad")), (vec![Some(4)], Ok("sink_1")));
}

#[test]
fn it_seeks_and_restarts() {
    support::init();
    let source = "videotestsrc ! video/x-raw,format=NV12,width=16,height=16,framerate=10/1 ! rscudaupload ! tensor.";
    let launch = format!("rscudatensor name=tensor {SMALL} ! appsink name=sink {source} {source}");
    let pipeline = gst::parse::launch(&launch).unwrap().downcast::<gst::Pipeline>().unwrap();
    let sink = pipeline.by_name("sink").and_downcast::<gst_app::AppSink>().unwrap();
    let time = || sink.try_pull_preroll(PATIENCE).unwrap().buffer().unwrap().pts().unwrap().seconds();
    for _ in 0..2 {
        pipeline.set_state(gst::State::Paused).unwrap();
        assert_eq!(time(), 0);
        for target in [7, 3] {
            pipeline.state(PATIENCE).0.unwrap();
            pipeline.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::from_seconds(target)).unwrap();
            assert_eq!(time(), target);
        }
        pipeline.set_state(gst::State::Null).unwrap();
    }
}

#[test]
fn batch_size_fixes_the_shape_whatever_the_streams() {
    let mut rig = Rig::new(&format!("{SMALL} batch-size=2"), &[square(8)], false);
    rig.push(0, &flat(8, 1), 0);
    let batch = rig.pull();
    assert_eq!((levels(&batch), batch.slots[1].has_field("pad")), (vec![Some(1), None], false));
    (0..2).for_each(|_| rig.add(&square(8)));
    (0..3).for_each(|source| rig.push(source, &flat(8, 2 + source as u8), 40));
    assert_eq!([rig.pull(), rig.pull()].each_ref().map(levels), [[Some(2), Some(3)], [Some(4), None]]);
}

#[test]
fn a_batch_is_one_launch_and_one_more_for_the_slots_that_it_enlarges() {
    if !sim::require() {
        return;
    }
    support::isolated(|| {
        let mut rng = support::rng();
        for (properties, streams) in [("", 16), ("batch-mode=regions batch-size=64", 2)] {
            let inputs: Vec<_> = (0..streams).map(|index| square(16 + 4 * index)).collect();
            let rig = Rig::new(&format!("{SMALL} {properties}"), &inputs, false);
            let launches = || sim::calls("cuLaunchKernel") + sim::calls("cuLaunchKernelEx");
            for round in 0..3 {
                let before = launches();
                for source in 0..streams {
                    let mut buffer = flat(16 + 4 * source, 7).to_buffer();
                    for _ in 0..30 {
                        let rect = (rng.u32(..8), rng.u32(..8), rng.u32(1..20), rng.u32(1..20));
                        gst_video::VideoRegionOfInterestMeta::add(buffer.make_mut(), "", rect);
                    }
                    rig.push_buffer(source as usize, buffer, round);
                }
                let valid = rig.pull().slots.iter().filter(|slot| slot.get("valid") == Ok(true)).count();
                // The first enlargement also checks that gathers work.
                let wanted = if streams == 2 { (60, 2 + u64::from(round == 0)) } else { (16, 1) };
                assert_eq!((valid, launches() - before), wanted, "{properties}");
            }
        }
    });
}
