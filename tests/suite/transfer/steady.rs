// SPDX-License-Identifier: MPL-2.0

//! What a frame costs in driver calls, how far the elements run ahead, and that the waits matter.

use gst::prelude::*;

use super::raw::Picture;
use super::{offered_pool, round_trip};
use crate::support::{self, Chain, caps, isolated, sim, stat, with_and_without_libgstcuda};

const ONE_OFF: [&str; 12] = [
    "cuMemAlloc",
    "cuMemAllocPitch",
    "cuMemHostAlloc",
    "cuMemAllocFromPoolAsync",
    "cuMemFree",
    "cuMemcpyHtoDAsync",
    "cuModuleLoadData",
    "cuEventCreate",
    "cuTexObjectCreate",
    "cuStreamCreateWithPriority",
    "cuStreamSynchronize",
    "cuCtxSynchronize",
];

#[test]
fn a_steady_frame_creates_nothing() {
    if !sim::require() {
        return;
    }
    with_and_without_libgstcuda(|| {
        support::init_bare();
        let input = caps::host("NV12", 32, 16);
        let paths = [
            ("direct", "", caps::host("RGBA", 32, 16)),
            ("texture", "", caps::host("NV12", 48, 24)),
            ("separable", "", caps::host("NV12", 16, 8)),
            ("separable", "method=lanczos", caps::host("RGBA", 16, 8)),
        ];
        for ((path, settings, output), pinned) in paths.iter().flat_map(|path| [(path, false), (path, true)]) {
            let launch = format!("rscudaupload ! rscudaconvert name=convert {settings} ! rscudadownload");
            let mut chain = Chain::new(&launch, &input, output);
            let (pool, convert) = (offered_pool(&chain, &input), chain.element("convert"));
            pool.set_active(true).unwrap();
            let mut run = |frames| {
                for _ in 0..frames {
                    let mut buffer =
                        if pinned { pool.acquire_buffer(None).unwrap() } else { gst::Buffer::with_size(768).unwrap() };
                    buffer.get_mut().unwrap().map_writable().unwrap().fill(128);
                    chain.process(buffer).map_readable().unwrap();
                }
                ONE_OFF.map(|name| (name, sim::calls(name)))
            };
            support::repeat_until("a kernel for this geometry", || {
                run(1);
                stat(&convert, "specialised") > 0 && sim::live("module") >= 3 && !support::is_compiling()
            });
            let before = stat(&convert, path);
            assert_eq!(run(100), run(100), "{path}, pinned: {pinned}");
            assert_eq!(stat(&convert, path), before + 200);
            pool.set_active(false).unwrap();
        }
    });
}

/// The simulator runs nothing until it is waited for, so only the elements' own bound is at work.
#[test]
fn work_in_flight_is_bounded_when_nobody_reads() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init_bare();
        for (side, frames, most_staged) in [(16, 500, 64), (1024, 12, 4)] {
            let caps = caps::host("RGBA", side, side);
            let (mut chain, input) = (round_trip(&caps), support::Frame::zeroed(&caps::info(&caps)).to_buffer());
            let before = sim::live("host-memory");
            (0..frames).for_each(|_| drop(chain.process(input.clone())));
            let (pinned, events) = (sim::live("host-memory") - before, sim::live("event"));
            assert!(pinned <= most_staged + 1 && events <= 4 * 64, "{pinned} pinned frames, {events} events");
            assert!(sim::calls("cuEventQuery") > 0);
        }
    });
}

#[test]
fn one_wait_less_gives_wrong_pixels() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let (input, output, mut rng) = (caps::host("RGBA", 16, 8), caps::host("BGRA", 16, 8), support::rng());
        let mut is_right_without = |wait| {
            let mut chain = Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", &input, &output);
            let mut is_right = || {
                let mut picture = Picture::noise(&caps::info(&input), &mut rng);
                let converted = chain.process(picture.plain(&caps::info(&input)));
                picture.0.chunks_mut(4).for_each(|pixel| pixel.swap(0, 2));
                Picture::read(&converted, &caps::info(&output)) == picture
            };
            assert!((0..8).all(|_| is_right()));
            // The next frame's waits, in order: to reuse a buffer, and for the frame itself.
            let before = sim::calls("cuStreamWaitEvent");
            sim::ignore_wait(wait);
            let right = is_right();
            sim::ignore_wait(0);
            (right, sim::calls("cuStreamWaitEvent") - before)
        };
        let (right, waits) = is_right_without(0);
        assert!(right);
        let needed = (1..=waits).filter(|&wait| !is_right_without(wait as i64).0).count();
        assert_eq!(needed, 2, "of {waits} waits, the converter's and the downloader's for their input show at once");
    });
}
