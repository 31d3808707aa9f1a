// SPDX-License-Identifier: MPL-2.0

//! Bad input is refused with its cause, and with the pad that it came on.

use gst::prelude::*;

use super::rig::{Rig, grey};
use crate::support::caps;

#[test]
fn a_pad_past_the_limit() {
    let rig = Rig::new("", "");
    let pads: Vec<_> = std::iter::from_fn(|| rig.element.request_pad_simple("sink_%u")).take(3000).collect();
    assert_eq!(pads.len(), 2048);
    rig.complains(&["add a pad", "2048"]);
    rig.element.release_request_pad(&pads[7]);
    assert!(rig.element.request_pad_simple("sink_%u").is_some());
}

#[test]
fn caps_that_cannot_be_read() {
    for (fields, words) in [("width=16385", ["16385x8", "16384"]), ("interlace-mode=fields", ["fields", "interleave"])]
    {
        let (rig, (caps, buffer)) = (Rig::new("", ""), grey(9, 8, 8));
        assert!(rig.add(&caps::with(&caps, fields), "").try_push(&buffer, 0).is_err());
        rig.complains(&[&words[..], &["sink_0"]].concat());
    }
}

#[test]
fn an_output_that_cannot_be_made() {
    for (output, properties, words) in [
        ("width=8,height=16385", "", ["8x16385", "16384"]),
        ("", "xpos=9 width=2147483647", ["2147483656x8", "16384"]),
        ("", "xpos=20000", ["sink_0, at xpos=20000", "16384"]),
        ("width=8", "ypos=2147483647", ["ypos=2147483647", "16384"]),
        ("framerate=0/1", "", ["rate above 0", "0/1"]),
    ] {
        let rig = Rig::new("", output);
        let (feed, buffer) = rig.add_grey(9, [8, 8], properties);
        feed.push(&buffer, 0);
        rig.complains(&words);
    }
}

#[test]
fn a_buffer_that_does_not_hold_its_frame() {
    let mut cropped = gst::Buffer::from_slice([0; 64]);
    gst_video::VideoCropMeta::add(cropped.make_mut(), (8, 0, 2, 2));
    for (buffer, words) in [(gst::Buffer::from_slice([0; 63]), "63 bytes"), (cropped, "2x2 at (8, 0)")] {
        let rig = Rig::new("", "");
        let inputs = [rig.add_grey(9, [8, 8], ""), (rig.add_grey(9, [8, 8], "").0, buffer)];
        inputs.iter().for_each(|(feed, buffer)| feed.push(buffer, 0));
        rig.complains(&["sink_1", words]);
        assert!(rig.next().is_none());
    }
}

#[test]
fn a_stream_with_no_times() {
    let rig = Rig::new("", "");
    let (feed, mut buffer) = rig.add_grey(9, [8, 8], "");
    buffer.make_mut().set_pts(None);
    feed.source.push(buffer).unwrap();
    rig.complains(&["sink_0", "no timestamp"]);

    let rig = Rig::new("", "");
    let feed = rig.request("");
    feed.set_caps(&caps::host("GRAY8", 8, 8));
    feed.source.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::format::Bytes>::new()));
    rig.complains(&["sink_0", "Bytes", "time"]);
}
