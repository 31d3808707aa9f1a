// SPDX-License-Identifier: MPL-2.0

//! Which frames come out and when: flags, times, caps, events and pools.

use gst::ClockTime;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags as Flags, VideoCaptionMeta, VideoCaptionType, VideoTimeCodeMeta};

use super::{TFF, chain, pull_all, run};
use crate::reference::Samples;
use crate::support::{self, Chain, caps, isolated, sim};

const MS: ClockTime = ClockTime::MSECOND;
const TOP_FIRST: Flags = Flags::INTERLACED.union(Flags::TFF);

fn input(fields: &str) -> gst::Caps {
    caps::with(&caps::with(&caps::host("GRAY8", 8, 8), "framerate=25/1"), fields)
}

/// Frame `number` of 25 a second. Its top field is flat at 20 times one more than that, and its bottom field 10 above.
fn frame(number: u64, flags: Flags) -> gst::Buffer {
    let mut buffer =
        gst::Buffer::from_mut_slice(Vec::from_iter((0..64).map(|at| (number as u8 + 1) * 20 + at / 8 % 2 * 10)));
    buffer.make_mut().set_pts(number * 40 * MS);
    buffer.make_mut().set_video_flags(flags);
    buffer
}

/// The level of each output, which must be flat.
fn levels(chain: &Chain, outputs: &[gst::Buffer]) -> Vec<u8> {
    let level = |buffer: &gst::Buffer| {
        let values = Samples::read(&chain.read(buffer)).planes.remove(0).values;
        assert!(values.iter().all(|&value| value == values[0]), "{values:?}");
        assert!(!buffer.video_flags().intersects(TOP_FIRST | Flags::RFF | Flags::ONEFIELD));
        values[0] as u8
    };
    outputs.iter().map(level).collect()
}

fn times(outputs: &[gst::Buffer]) -> Vec<[u64; 2]> {
    outputs.iter().map(|buffer| [buffer.pts(), buffer.duration()].map(|time| time.unwrap().mseconds())).collect()
}

#[test]
fn flags_caps_and_properties_choose_the_fields() {
    support::init();
    let (interleaved, mixed, none) = ("interlace-mode=interleaved", "interlace-mode=mixed", Flags::empty());
    let repeats = [TOP_FIRST | Flags::RFF, Flags::INTERLACED];
    let cases: [(_, _, _, &[u8]); _] = [
        (TFF, "", [none; 2], &[20, 30, 40, 50]),
        (interleaved, "", [none; 2], &[30, 20, 50, 40]),
        (mixed, "", [TOP_FIRST, Flags::INTERLACED], &[20, 30, 50, 40]),
        (TFF, "field-order=bff", [TOP_FIRST; 2], &[30, 20, 50, 40]),
        (interleaved, "field-order=tff", [none; 2], &[20, 30, 40, 50]),
        ("", "mode=interlaced", [none; 2], &[20, 30, 40, 50]),
        (mixed, "mode=interlaced field-order=bff", [none; 2], &[30, 20, 50, 40]),
        (mixed, "", repeats, &[20, 30, 20, 50, 40]),
        (interleaved, "", [Flags::TOP_FIELD, Flags::BOTTOM_FIELD], &[20, 50]),
        (mixed, "fields=top", repeats, &[20, 40]),
        (TFF, "fields=bottom", [none, Flags::TOP_FIELD], &[30, 40]),
    ];
    for ((fields, properties, flags, expected), method) in
        cases.iter().flat_map(|case| [(case, "bwdif"), (case, "linear")])
    {
        let mut chain = chain(&format!("method={method} {properties}"), &input(fields));
        let outputs = run(&mut chain, [0, 1].map(|number| frame(number, flags[number as usize])));
        // bwdif mixes in the other fields, so only `linear` gives one field's level.
        assert_eq!(outputs.len(), expected.len(), "{fields} {properties}");
        if method == "linear" {
            assert_eq!(levels(&chain, &outputs), *expected, "{fields} {properties}");
        }
        let rate = if properties.contains("fields=") { 25 } else { 50 };
        let (output, wanted) = (chain.output_caps(), input(&format!("framerate={rate}/1")));
        assert_eq!(caps::info(&output), caps::info(&wanted), "{fields} {properties}");
        assert!(!output.structure(0).unwrap().has_field("field-order"));
    }
}

#[test]
fn fields_share_their_frames_time() {
    support::init();
    let steady = [[0, 20], [20, 20], [40, 20], [60, 20]];
    for (fields, properties, expected) in [
        (TFF, "", &steady[..]),
        (&format!("{TFF},framerate=0/1"), "", &steady),
        (TFF, "fields=bottom", &[[0, 40], [40, 40]]),
    ] {
        assert_eq!(times(&run(&mut chain(properties, &input(fields)), [0, 1].map(|n| frame(n, TOP_FIRST)))), expected);
    }
    let mut repeating = frame(0, TOP_FIRST | Flags::RFF);
    repeating.make_mut().set_duration(48 * MS);
    assert_eq!(times(&run(&mut chain("", &input(TFF)), [repeating])), [[0, 16], [16, 16], [32, 16]]);

    let mut ntsc = chain("", &input(&format!("{TFF},framerate=30000/1001")));
    let outputs = run(&mut ntsc, [frame(0, TOP_FIRST)]);
    assert_eq!(caps::info(&ntsc.output_caps()).fps(), gst::Fraction::new(60000, 1001));
    assert_eq!(outputs[1].pts(), outputs[0].duration());
    assert_eq!(outputs[1].pts().opt_add(outputs[1].duration()), Some(33_366_667 * ClockTime::NSECOND));
}

#[test]
fn played_backwards_the_later_field_comes_first() {
    support::init();
    let (mut chain, mut segment) = (chain("method=linear", &input(TFF)), gst::FormattedSegment::<ClockTime>::new());
    segment.set_rate(-1.0);
    segment.set_stop(80 * MS);
    chain.harness.push_event(gst::event::Segment::new(&segment));
    let outputs = run(&mut chain, [1, 0].map(|number| frame(number, TOP_FIRST)));
    assert_eq!(
        (levels(&chain, &outputs), times(&outputs)),
        (vec![50, 40, 30, 20], vec![[60, 20], [40, 20], [20, 20], [0, 20]])
    );
}

#[test]
fn latency_is_what_a_frame_waits() {
    support::init();
    for (fields, properties, frames) in
        [(TFF, "", 1), (TFF, "method=yadif fields=top", 1), (TFF, "method=linear", 0), ("", "", 0)]
    {
        let mut chain = chain(properties, &input(fields));
        chain.harness.set_live(true);
        chain.harness.set_upstream_latency(5 * MS);
        chain.push(frame(0, TOP_FIRST));
        assert_eq!(chain.harness.query_latency(), Some((5 + 40 * frames) * MS), "{properties}");
        assert_eq!(chain.harness.buffers_received() == 0, frames == 1);
        chain.push(frame(1, TOP_FIRST));
        assert!(chain.harness.buffers_received() > 0);
    }
}

#[test]
fn progressive_frames_are_not_changed() {
    support::init();
    let woven = support::Frame::from_buffer(&frame(1, Flags::empty()), &caps::info(&input("")));
    let mut mixed = chain("", &input("interlace-mode=mixed"));
    let outputs = run(&mut mixed, [frame(0, TOP_FIRST), frame(1, Flags::empty()), frame(2, TOP_FIRST)]);
    assert_eq!(times(&outputs)[2..], [[40, 20], [60, 20], [80, 20], [100, 20]]);
    outputs[2..4].iter().for_each(|output| mixed.read(output).assert_same_picture(&woven, "in a mixed stream"));

    for (fields, properties) in [("", ""), ("interlace-mode=progressive", "fields=top"), (TFF, "mode=disabled")] {
        let (mut chain, buffer) =
            (chain(properties, &caps::on_device(&input(fields))), woven.to_pitched_device_buffer());
        assert_eq!(chain.process(buffer.clone()).as_ptr(), buffer.as_ptr());
        let output = caps::info(&chain.output_caps());
        assert_eq!((output.is_interlaced(), output.fps()), (false, 25.into()));
    }
}

#[test]
fn downstream_gets_the_rate_that_it_asks_for() {
    support::init();
    for (properties, wanted, offered) in
        [("", "50/1", "25/1"), ("", "60000/1001", "30000/1001"), ("fields=top", "50/1", "50/1")]
    {
        let launch = format!(
            "videotestsrc num-buffers=3 ! video/x-raw,interlace-mode=interleaved,width=16,height=16,format=NV12 ! \
             rscudaupload name=upload ! rscudadeinterlace {properties} ! rscudadownload ! video/x-raw,framerate={wanted} ! appsink name=sink"
        );
        let (_, samples) = crate::interop::play_with(&launch, |sample| sample.buffer().unwrap().duration().unwrap());
        let rate: Vec<u64> = offered.split('/').map(|part| part.parse().unwrap()).collect();
        assert_eq!(samples.len(), if properties.is_empty() { 6 } else { 3 });
        assert_eq!(samples.into_iter().sum::<ClockTime>().useconds(), 3_000_000 * rate[1] / rate[0]);
    }
}

/// With a neighbour from before the break, bwdif would not give a flat picture back.
#[test]
fn a_break_loses_no_frame_and_mixes_in_no_old_picture() {
    support::init();
    let segment = || gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new());
    for kind in ["discont", "segment", "gap", "caps", "drain", "flush", "property"] {
        let mut chain = chain("", &input(TFF));
        (0..2).for_each(|_| chain.push(frame(0, TOP_FIRST)));
        let mut after = frame(5, TOP_FIRST);
        match kind {
            "discont" => after.make_mut().set_flags(gst::BufferFlags::DISCONT),
            "segment" => assert!(chain.harness.push_event(segment())),
            "gap" => assert!(chain.harness.push_event(gst::event::Gap::new(80 * MS, 40 * MS))),
            "caps" => chain.harness.set_src_caps(input(&format!("{TFF},framerate=30/1"))),
            "drain" => drop(chain.harness.srcpad().unwrap().peer_query(&mut gst::query::Drain::new())),
            "property" => chain.element("deinterlace").set_property_from_str("method", "yadif"),
            _ => {
                let events = [gst::event::FlushStart::new(), gst::event::FlushStop::new(true), segment()];
                events.into_iter().for_each(|event| assert!(chain.harness.push_event(event)));
            }
        }
        let outputs = run(&mut chain, [after]);
        let (old, new) = outputs.split_at(outputs.len() - 2);
        assert_eq!(old.len(), if kind == "flush" { 2 } else { 4 }, "{kind}");
        let woven = support::Frame::from_buffer(&frame(0, TOP_FIRST), &caps::info(&input("")));
        old.iter().for_each(|output| chain.read(output).assert_same_picture(&woven, kind));
        assert_eq!(levels(&chain, new), [120, 130], "{kind}");
        let marked = outputs.iter().map(|output| output.flags().contains(gst::BufferFlags::DISCONT));
        assert!(marked.enumerate().all(|(index, marked)| marked == (kind == "discont" && index == 4)), "{kind}");
    }
}

#[test]
fn a_new_rate_starts_after_the_old_frames() {
    support::init();
    let mut chain = chain("", &input(TFF));
    chain.push(frame(0, TOP_FIRST));
    chain.element("deinterlace").set_property_from_str("fields", "top");
    assert_eq!(times(&run(&mut chain, [1, 2].map(|n| frame(n, TOP_FIRST)))), [[0, 20], [20, 20], [40, 40], [80, 40]]);
    assert_eq!(caps::info(&chain.output_caps()).fps(), 25.into());
}

#[test]
fn captions_and_timecodes_come_once_and_regions_with_each_field() {
    support::init();
    let labelled = |number: u64| {
        let mut buffer = frame(number, TOP_FIRST);
        let code = gst_video::ValidVideoTimeCode::new(
            25.into(),
            None,
            gst_video::VideoTimeCodeFlags::empty(),
            0,
            0,
            0,
            number as u32,
            0,
        );
        VideoTimeCodeMeta::add(buffer.make_mut(), &code.unwrap());
        VideoCaptionMeta::add(buffer.make_mut(), VideoCaptionType::Cea608Raw, &[number as u8, 0x80]);
        gst_video::VideoRegionOfInterestMeta::add(buffer.make_mut(), "face", (1, 1, 2, 2));
        buffer
    };
    for (properties, step) in [("", 2), ("fields=bottom", 1)] {
        let outputs = run(&mut chain(properties, &input(TFF)), (0..3).map(labelled));
        assert_eq!(outputs.len(), 3 * step);
        for (index, output) in outputs.iter().enumerate() {
            let expected = Vec::from_iter((index % step == 0).then_some(index / step));
            assert_eq!(
                Vec::from_iter(output.iter_meta::<VideoCaptionMeta>().map(|meta| meta.data()[0] as usize)),
                expected
            );
            assert_eq!(
                Vec::from_iter(output.iter_meta::<VideoTimeCodeMeta>().map(|meta| meta.tc().frames() as usize)),
                expected
            );
            assert_eq!(output.iter_meta::<gst_video::VideoRegionOfInterestMeta>().count(), 1);
        }
    }
}

#[test]
fn a_pool_of_one_buffer_is_never_starved() {
    support::init();
    let device = caps::on_device(&input(TFF));
    let (mut bounded, mut query) = (chain("", &device), gst::query::Allocation::new(Some(&device), true));
    assert!(bounded.harness.srcpad().unwrap().peer_query(&mut query));
    let (pool, size, ..) = query.allocation_pools().next().unwrap();
    let (pool, at_once) =
        (pool.unwrap(), gst::BufferPoolAcquireParams::with_flags(gst::BufferPoolAcquireFlags::DONTWAIT));
    let mut config = pool.config();
    config.set_params(Some(&device), size, 1, 1);
    pool.set_config(config).unwrap();
    pool.set_active(true).unwrap();
    let decode = |number: u64| {
        let (mut buffer, source) = (pool.acquire_buffer(Some(&at_once)).unwrap(), frame(number, TOP_FIRST));
        let info = caps::info(&device);
        crate::transfer::raw::Picture::read(&source, &info).write(buffer.make_mut(), &info);
        buffer.make_mut().set_pts(source.pts());
        buffer
    };
    let mut free = chain("", &input(TFF));
    let (got, expected) = (run(&mut bounded, (0..5).map(decode)), run(&mut free, (0..5).map(|n| frame(n, TOP_FIRST))));
    assert_eq!(times(&got), times(&expected));
    got.iter()
        .zip(&expected)
        .for_each(|(got, expected)| bounded.read(got).assert_same_picture(&free.read(expected), "copied"));
    pool.set_active(false).unwrap();
}

#[test]
fn a_steady_stream_allocates_nothing_and_an_unlinked_one_hoards_nothing() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let mut chain = chain("", &input("interlace-mode=mixed"));
        let play = |chain: &mut Chain| {
            for number in 0..120 {
                let _ = chain.harness.push(frame(0, if number % 4 == 0 { Flags::empty() } else { TOP_FIRST }));
                pull_all(chain);
            }
            sim::allocations(0)
        };
        let warm = play(&mut chain);
        assert_eq!((play(&mut chain), support::stat(&chain.element("deinterlace"), "frames")), (warm, 478));
        let output = chain.bin.static_pad("src").unwrap();
        output.unlink(&output.peer().unwrap()).unwrap();
        assert!(play(&mut chain) <= warm + 3);
    });
}

#[test]
fn the_converter_names_this_element() {
    support::init();
    let progressive = caps::on_device(&caps::open("interlace-mode=progressive"));
    for (launch, input) in
        [("rscudaconvert", caps::on_device(&input(TFF))), ("rscudaupload ! rscudascale", input("interlace-mode=mixed"))]
    {
        let mut chain = Chain::new(launch, &input, &progressive);
        assert_eq!(chain.harness.push(frame(0, TOP_FIRST)), Err(gst::FlowError::NotNegotiated));
        assert!(chain.complaints().contains("put cudadeinterlace first"), "{launch}");
    }
}
