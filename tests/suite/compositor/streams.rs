// SPDX-License-Identifier: MPL-2.0

//! Inputs over time: their rates, their caps, their coming and going, and what travels with them.

use gst::prelude::*;
use gst_video::{NavigationEvent, VideoCropMeta, VideoRegionOfInterestMeta};

use super::rig::{Feed, Rig, grey, set, time};
use super::scene::Tile;
use crate::support::{self, caps, isolated, sim, stat};

/// The base class takes the next frame's caps while the last one is still shown.
#[test]
fn a_slow_input_is_repeated_under_its_own_caps() {
    let rig = Rig::new("", "format=GRAY8,width=40,height=20");
    let (fast, (slow, mut first)) = ([rig.add_grey(10, [8, 8], "")], rig.add_grey(20, [8, 8], "xpos=10"));
    first.make_mut().set_pts(time(0));
    first.make_mut().set_duration(time(3));
    slow.source.push(first).unwrap();
    let (caps, second) = grey(30, 20, 12);
    slow.set_caps(&caps::host("RGB", 30, 30));
    slow.set_caps(&caps::with(&caps, "interlace-mode=interleaved"));
    assert_eq!(rig.step(&fast, 0).bounds(20), Some([10, 0, 8, 8]));
    slow.push(&second, 3);
    (1..3).for_each(|frame| assert_eq!(rig.step(&fast, frame).bounds(20), Some([10, 0, 8, 8])));
    // After new caps, the base class wants to see the next buffers too.
    fast[0].0.push(&fast[0].1, 3);
    [&fast[0].0, &slow].into_iter().for_each(Feed::end);
    let output = rig.pull();
    assert_eq!((output.bounds(30), output.buffer.pts()), (Some([10, 0, 20, 12]), Some(time(3))));
}

#[test]
fn an_open_output_follows_new_caps_and_old_frames_stay_whole() {
    let rig = Rig::new("", "");
    let inputs = [rig.add_grey(10, [8, 8], "")];
    let (old, (caps, buffer)) = (rig.step(&inputs, 0), grey(20, 30, 12));
    inputs[0].0.set_caps(&caps);
    inputs[0].0.push(&buffer, 1);
    inputs[0].0.end();
    assert_eq!([rig.pull().bounds(20), old.bounds(10)], [Some([0, 0, 30, 12]), Some([0, 0, 8, 8])]);
}

#[test]
fn a_gap_leaves_a_cell_empty_and_the_end_comes_with_the_last_input() {
    let rig = Rig::new("layout=grid", "");
    let inputs = [10, 20, 30].map(|code| rig.add_grey(code, [8, 8], "repeat-after-eos=true"));
    set(&inputs[1].0.pad, "repeat-after-eos=false");
    rig.step(&inputs, 0);
    inputs[0].0.source.push_event(gst::event::Gap::new(time(1), time(2) - time(1)));
    inputs[2].0.end();
    let output = rig.step(&inputs[1..2], 1);
    assert_eq!([10, 20, 30].map(|code| output.bounds(code)), [None, Some([8, 0, 8, 8]), Some([0, 8, 8, 8])]);
    inputs[..2].iter().for_each(|(feed, _)| feed.end());
    assert!(rig.next().is_none());
    assert_eq!(
        (stat(&rig.element, "frames"), stat(&rig.element, "compose"), stat(&rig.element, "cpu-maps")),
        (2, 2, 1)
    );
}

#[test]
fn a_camera_that_stalls_ends_or_never_starts_holds_up_no_other() {
    let rig = Rig::live("layout=grid", "width=16,height=16");
    let (_silent, inputs) = (rig.request(""), [10, 20, 30].map(|code| rig.add_grey(code, [8, 8], "")));
    set(&inputs[2].0.pad, "max-last-buffer-repeat=50000000");
    let shown = |running: &[(Feed, gst::Buffer)], frame| {
        running.iter().for_each(|(feed, buffer)| feed.push(buffer, frame));
        let output = rig.time_out();
        assert_eq!(output.buffer.pts(), Some(time(frame)));
        [10, 20, 30].map(|code| output.bounds(code).map(|[x, y, ..]| [x, y]))
    };
    let all = [[0, 0], [8, 0], [0, 8]].map(Some);
    assert_eq!([shown(&inputs, 0), shown(&inputs[..1], 1), shown(&inputs[..1], 2)], [all; 3]);
    assert_eq!(shown(&inputs[..1], 3), [all[0], all[1], None]);
    inputs[1].0.end();
    inputs[2].0.push(&inputs[2].1, 4);
    assert_eq!(shown(&inputs[..1], 4), [Some([0, 4]), None, Some([8, 4])]);
}

#[test]
fn an_inactive_pad_is_waited_for_once() {
    let rig = Rig::live("ignore-inactive-pads=true", "");
    let (_silent, inputs) = (rig.request(""), [rig.add_grey(10, [8, 8], "")]);
    inputs[0].0.push(&inputs[0].1, 0);
    rig.time_out();
    assert_eq!(rig.step(&inputs, 1).bounds(10), Some([0, 0, 8, 8]));
}

#[test]
fn a_live_wall_keeps_its_time_when_its_last_camera_goes() {
    let rig = Rig::live("force-live=true", "format=GRAY8,width=8,height=8,framerate=30/1");
    assert_eq!(rig.time_out().bounds(0), Some([0, 0, 8, 8]));
    let inputs = [rig.add_grey(10, [8, 8], "")];
    (1..4).for_each(|frame| assert!(rig.step(&inputs, frame).bounds(10).is_some()));
    inputs.into_iter().for_each(|(feed, _)| rig.remove(feed));
    let output = rig.time_out();
    assert_eq!((output.bounds(10), output.buffer.pts()), (None, Some(time(4))));
    assert!(rig.step(&[rig.add_grey(20, [8, 8], "")], 5).bounds(20).is_some());
}

#[test]
fn a_new_format_is_compiled_before_its_first_frame_comes() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        let rig = Rig::new("", "format=NV12,width=32,height=32");
        let mut inputs = vec![rig.add_grey(10, [8, 8], "")];
        (0..2).for_each(|frame| drop(rig.step(&inputs, frame)));
        support::repeat_until("`reduce`", || sim::calls("cuLinkComplete") == 4);
        // A new variant has a kernel for loads and one for textures, and its kernel for large ratios follows on another
        // thread. Widening A420 is a variant of its own, which has only loads.
        for (frame, (format, variants)) in (2..).zip([("BGRA", 1), ("A420", 2)]) {
            let tile = Tile::noise(caps::host(format, 8, 8), &mut support::rng()).at([1, 1], [20, 20]);
            let before = sim::calls("cuLinkComplete");
            inputs.push((rig.add(&tile.caps, &tile.properties()), tile.buffer()));
            let prepared = sim::calls("cuLinkComplete");
            rig.step(&inputs, frame);
            support::repeat_until("`reduce`", || {
                sim::calls("cuLinkComplete") >= prepared + variants && !support::is_compiling()
            });
            assert_eq!(
                [prepared - before, sim::calls("cuLinkComplete") - prepared],
                [variants + 1, variants],
                "{format}"
            );
        }
    });
}

#[test]
fn a_frame_in_host_memory_is_drawn_too() {
    let rig = Rig::new("", "");
    let inputs =
        [10, 20].map(|code| (rig.add_grey(0, [8, 8], &format!("xpos={code}")).0, gst::Buffer::from_slice([code; 64])));
    let output = rig.step(&inputs, 0);
    assert_eq!([10, 20].map(|code| output.bounds(code)), [Some([10, 0, 8, 8]), Some([20, 0, 8, 8])]);
    assert_eq!(stat(&rig.element, "through-host"), 2);
}

/// The whole output, an inset of a crop at half its size, and a veil over part of that.
fn inset() -> (Rig, [(Feed, gst::Buffer); 3]) {
    let rig = Rig::new("", "width=100,height=60");
    let mut inputs = [
        rig.add_grey(10, [100, 60], ""),
        rig.add_grey(20, [100, 60], "xpos=70 ypos=-5 width=40 height=20 crop-left=10"),
        rig.add_grey(30, [10, 10], "xpos=90 alpha=0.5"),
    ];
    VideoCropMeta::add(inputs[1].1.make_mut(), (4, 8, 90, 40));
    (rig, inputs)
}

#[test]
fn navigation_reaches_the_inputs_under_the_pointer() {
    let (rig, inputs) = inset();
    rig.step(&inputs, 0);
    let received = |event: NavigationEvent| {
        rig.sink.push_event(event.build());
        inputs.each_ref().map(|(feed, _)| feed.events.try_iter().find_map(|event| NavigationEvent::parse(&event).ok()))
    };
    let click = |x, y| Some(NavigationEvent::new_mouse_button_press(1, x, y));
    let after = |event: Option<NavigationEvent>| received(event.unwrap());
    assert_eq!(after(click(69.5, 3.0)), [click(69.5, 3.0), None, None]);
    assert_eq!(after(click(75.0, 3.0)), [None, click(20.0, 16.0), None]);
    assert_eq!(after(click(92.0, 1.0)), [None, click(54.0, 12.0), click(2.0, 1.0)]);
    assert_eq!(after(click(-1.0, f64::NAN)), [None, None, None]);
    assert!(received(NavigationEvent::new_key_press("a")).iter().all(Option::is_some));
}

#[test]
fn regions_follow_their_layer() {
    let (rig, mut inputs) = inset();
    VideoRegionOfInterestMeta::add(inputs[0].1.make_mut(), "car", (1, 2, 3, 4));
    for (label, rect) in [("face", (24, 28, 10, 8)), ("overhanging", (64, 8, 30, 20)), ("cropped", (0, 0, 14, 60))] {
        VideoRegionOfInterestMeta::add(inputs[1].1.make_mut(), label, rect);
    }
    // Enough for the pool's buffers to come round again.
    for frame in 0..5 {
        let buffer = rig.step(&inputs, frame).buffer;
        let regions: Vec<_> = buffer
            .iter_meta::<VideoRegionOfInterestMeta>()
            .map(|meta| format!("{} {:?}", meta.roi_type(), meta.rect()))
            .collect();
        assert_eq!(regions, ["car (1, 2, 3, 4)", "face (75, 5, 5, 4)", "overhanging (95, 0, 5, 5)"]);
    }
}

/// The even rows of frame `n` are `10 + 20 n`, and the odd ones 10 more.
#[test]
fn each_field_is_shown_at_its_time_if_the_rate_has_room() {
    let millisecond = gst::ClockTime::MSECOND;
    for (order, output, late, expected) in [
        ("top", "", 0, &[10, 20, 30, 40, 50, 60][..]),
        ("bottom", "", 0, &[20, 10, 40, 30, 60, 50]),
        ("top", "framerate=60/1", 8, &[10, 20, 30, 40, 50, 60]),
        ("top", "framerate=120/1", 0, &[10, 10, 20, 20, 30, 30, 40, 40]),
        ("top", "framerate=30/1", 0, &[10, 30, 50]),
    ] {
        let rig = Rig::new("", output);
        let fields = format!("interlace-mode=interleaved,field-order={order}-field-first");
        let caps = caps::with(&caps::host("GRAY8", 8, 8), &fields);
        let feed = rig.add(&caps, "");
        for number in 0..3 {
            let rows = (0..64).map(|index| 10 + 20 * number + index / 8 % 2 * 10);
            let mut buffer = gst::Buffer::from_slice(rows.collect::<Vec<u8>>());
            // As in Matroska, the times are whole milliseconds.
            buffer.make_mut().set_pts(millisecond * (time(number.into()).mseconds() + late));
            buffer.make_mut().set_duration(millisecond * 33);
            feed.source.push(buffer).unwrap();
        }
        feed.end();
        let shown = std::iter::from_fn(|| rig.next()).map(|output| output.samples().planes[0].at(3, 3) as u8);
        assert_eq!(shown.take(expected.len()).collect::<Vec<_>>(), expected, "{order} first, to {output}");
    }
}
