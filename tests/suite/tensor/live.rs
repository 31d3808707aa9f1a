// SPDX-License-Identifier: MPL-2.0

//! Live streams. A wait that must not happen is longer than the tests' patience, so no test is timed.

use gst::ClockTime;
use gst::prelude::*;

use super::{Rig, SMALL, flat, levels, square};
use crate::support::{self, caps};

const HOUR: ClockTime = ClockTime::from_seconds(3600);

fn camera(rate: u32) -> gst::Caps {
    caps::with(&square(8), &format!("framerate={rate}/1"))
}

fn latency(rig: &Rig) -> ClockTime {
    let mut query = gst::query::Latency::new();
    assert!(rig.tensor.static_pad("src").unwrap().query(&mut query));
    query.result().1
}

#[test]
fn a_camera_that_loses_frames_comes_back_into_step() {
    for properties in [format!("latency={}", HOUR.nseconds()), format!("batch-timeout={}", HOUR.nseconds())] {
        let rig = Rig::new(&format!("{SMALL} {properties}"), &[camera(25), camera(25), camera(0)], true);
        let lost = |source: u8, index: u8| (source == 1 && (3..8).contains(&index)) || (source == 2 && index == 10);
        for (source, phase) in [(0, 0), (1, 1), (2, 0)] {
            for index in (0..14).filter(|&index| !lost(source, index)) {
                rig.push(source.into(), &flat(8, index), 40 * u64::from(index) + phase);
            }
        }
        for index in 0..14 {
            assert_eq!(
                levels(&rig.pull()),
                [0, 1, 2].map(|source| (!lost(source, index)).then_some(index)),
                "{properties}"
            );
        }
        rig.end();
    }
}

#[test]
fn a_slow_camera_does_not_delay_a_fast_one() {
    for timeout in [None, Some(HOUR)] {
        let rig = Rig::new(SMALL, &[camera(25), camera(1)], true);
        rig.tensor.set_property("batch-timeout", timeout);
        rig.sources[1].set_latency(HOUR, ClockTime::NONE);
        rig.push(1, &flat(8, 100), 0);
        support::repeat_until("caps", || rig.tensor.static_pad("sink_1").unwrap().has_current_caps());
        let mut seen = Vec::new();
        // The slow camera's next frame is due at the 25th, and does not come.
        for index in 0..30 {
            rig.push(0, &flat(8, index), 40 * u64::from(index));
            while seen.last() != Some(&[Some(index), None]) && seen.last() != Some(&[Some(index), Some(100)]) {
                seen.push(levels(&rig.pull()).try_into().unwrap());
            }
        }
        assert_eq!(seen.iter().flatten().flatten().count(), 31);
        assert_eq!(latency(&rig), timeout.unwrap_or_default());
    }
}

#[test]
fn the_timeout_bounds_the_wait_whatever_the_latency() {
    let rig = Rig::new(&format!("{SMALL} batch-timeout={}", HOUR.nseconds()), &[camera(25), camera(25)], true);
    rig.sources.iter().for_each(|source| source.set_latency(HOUR, ClockTime::NONE));
    rig.push(0, &flat(8, 1), 0);
    assert!(rig.sink.try_pull_sample(ClockTime::from_mseconds(300)).is_none());
    rig.push(1, &flat(8, 2), 0);
    assert_eq!(levels(&rig.pull()), [Some(1), Some(2)]);

    rig.push(0, &flat(8, 3), 40);
    rig.tensor.set_property("batch-timeout", ClockTime::from_mseconds(10));
    assert_eq!(levels(&rig.pull()), [Some(3), None]);
    assert_eq!(latency(&rig), HOUR + ClockTime::from_mseconds(10));

    // A camera that has stalled is waited for once, and again when it is back. Its backlog goes out at once.
    rig.tensor.set_property("batch-timeout", HOUR);
    rig.push(0, &flat(8, 4), 80);
    assert_eq!(levels(&rig.pull()), [Some(4), None]);
    for (level, time) in [(5, 40), (6, 80)] {
        rig.push(1, &flat(8, level), time);
        assert_eq!(levels(&rig.pull()), [None, Some(level)]);
    }
    rig.push(0, &flat(8, 7), 120);
    assert!(rig.sink.try_pull_sample(ClockTime::from_mseconds(50)).is_none());
    rig.push(1, &flat(8, 8), 120);
    assert_eq!(levels(&rig.pull()), [Some(7), Some(8)]);
}
