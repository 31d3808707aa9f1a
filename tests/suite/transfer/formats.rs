// SPDX-License-Identifier: MPL-2.0

//! Copies are bit-exact, whatever the format, the layout and the memory.

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoAlignment, VideoInfo};

use super::raw::{Arrangement, Picture, every_format};
use super::{offered_pool, round_trip, uploader};
use crate::support::{self, Chain, caps, stat};

/// The chain's sink knows no meta, so the output is read in the default layout whatever it says.
#[track_caller]
fn check(chain: &mut Chain, input: gst::Buffer, picture: &Picture, info: &VideoInfo, what: &str) {
    let output = chain.process(input);
    let what = format!("{} {}x{}, {what}", info.format(), info.width(), info.height());
    assert_eq!(output.size(), info.size(), "{what}");
    let bytes = output.map_readable().unwrap();
    assert_eq!(&Picture::gather(&bytes, info, &Arrangement::standard(info)), picture, "{what}");
    assert_eq!(&Picture::read(&output, info), picture, "{what}, by its meta");
}

fn every_format_at(sizes: &[(u32, u32)], work: impl Fn(&gst::Caps, &VideoInfo, &mut fastrand::Rng)) {
    support::init();
    let mut rng = support::rng();
    for format in every_format() {
        for &(width, height) in sizes {
            let caps = caps::host(format, width, height);
            work(&caps, &caps::info(&caps), &mut rng);
        }
    }
}

fn from_pageable_memory(caps: &gst::Caps, info: &VideoInfo, rng: &mut fastrand::Rng) {
    let (mut chain, picture) = (round_trip(caps), Picture::noise(info, rng));
    check(&mut chain, picture.plain(info), &picture, info, "the default layout");
    for bottom_up in [false, true] {
        let mut arrangement = Arrangement::ragged(info, bottom_up, rng);
        let mut anywhere: Vec<usize> = (0..3).map(|_| rng.usize(..arrangement.size)).collect();
        anywhere.sort();
        for cuts in [arrangement.cuts.clone(), Vec::new(), anywhere] {
            arrangement.cuts = cuts;
            let picture = Picture::noise(info, rng);
            check(&mut chain, picture.arranged(info, &arrangement), &picture, info, &format!("{arrangement:?}"));
        }
    }
    assert_eq!(stat(&chain.element("upload"), "staged"), 7);
    assert_eq!(stat(&chain.element("download"), "through-host"), 0);
}

#[test]
fn every_format_in_any_layout() {
    every_format_at(&[(1, 1), (3, 3), (70, 34), (131, 67)], from_pageable_memory);
}

#[test]
fn every_format_without_libgstcuda() {
    support::Isolated::default().without_libgstcuda().run(|| every_format_at(&[(37, 21)], from_pageable_memory));
}

#[test]
fn every_format_can_be_read_on_the_device() {
    every_format_at(&[(37, 21)], |caps, info, rng| {
        let picture = Picture::noise(info, rng);
        let output = uploader(caps).process(picture.plain(info));
        assert!(output.n_memory() == 1 && output.meta::<gst_video::VideoMeta>().is_some(), "{caps}");
        assert_eq!(Picture::read(&output, info), picture, "{caps}");
    });
}

fn from_the_pinned_pool(caps: &gst::Caps, rng: &mut fastrand::Rng, adjust: impl Fn(&mut gst::BufferPoolConfig)) {
    let (mut chain, info) = (round_trip(caps), caps::info(caps));
    let pool = offered_pool(&chain, caps);
    let mut config = pool.config();
    adjust(&mut config);
    pool.set_config(config).unwrap();
    pool.set_active(true).unwrap();
    for _ in 0..4 {
        let (mut input, picture) = (pool.acquire_buffer(None).unwrap(), Picture::noise(&info, rng));
        picture.write(input.get_mut().unwrap(), &info);
        check(&mut chain, input, &picture, &info, "from the pinned pool");
    }
    assert_eq!(stat(&chain.element("upload"), "staged"), 0, "{caps}");
    pool.set_active(false).unwrap();
}

#[test]
fn every_format_from_the_pinned_pool() {
    every_format_at(&[(1, 1), (37, 21)], |caps, _, rng| from_the_pinned_pool(caps, rng, |_| ()));
}

/// libav asks for edges round the picture, aligned rows and an aligned start.
#[test]
fn the_pinned_pool_takes_a_decoders_alignment() {
    support::init();
    let mut rng = support::rng();
    for format in ["I420", "NV12", "Y42B", "I420_10LE", "GBR", "RGB", "RGB8P"] {
        let caps = caps::host(format, 321, 241);
        from_the_pinned_pool(&caps, &mut rng, |config| {
            config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_ALIGNMENT);
            config.set_video_alignment(&VideoAlignment::new(16, 33, 32, 47, &[63; 4]));
            config.set_allocator(
                gst::Allocator::NONE,
                Some(&gst::AllocationParams::new(gst::MemoryFlags::empty(), 63, 10, 64)),
            );
        });
    }
}

#[test]
fn rows_of_padding_below_the_picture_are_left_out() {
    support::init();
    let mut rng = support::rng();
    for format in ["NV12", "I420"] {
        let caps = caps::host(format, 1920, 1080);
        let (info, padded) = (caps::info(&caps), caps::info(&caps::host(format, 1920, 1088)));
        let (picture, arrangement) = (Picture::noise(&info, &mut rng), Arrangement::standard(&padded));
        let (mut chain, input) = (round_trip(&caps), picture.arranged(&info, &arrangement));
        check(&mut chain, input.clone(), &picture, &info, "in 1088 rows");
        let input = arrangement.wrap(&input.map_readable().unwrap(), &padded);
        check(&mut chain, input, &picture, &info, "with a meta for 1088 rows");
    }
}

#[test]
fn device_frames_in_any_layout_download() {
    support::init();
    let mut rng = support::rng();
    for format in ["I420", "NV12", "RGB", "P010_10LE"] {
        let caps = caps::host(format, 37, 21);
        let (info, mut chain) = (caps::info(&caps), Chain::new("rscudadownload", &caps::on_device(&caps), &caps));
        let frame = support::Frame::noise(&info, &mut rng);
        for memory_per_plane in [false, true] {
            let layout = support::Layout { memory_per_plane, ..support::Layout::ragged(&info, 1, &mut rng) };
            let input = frame.with_layout(layout, &mut rng).to_device_buffer();
            check(&mut chain, input, &Picture::read(&frame.to_buffer(), &info), &info, "on the device");
        }
    }
}

#[test]
fn any_number_of_staging_threads_gives_the_same_bytes() {
    support::init();
    let (mut rng, caps) = (support::rng(), caps::host("I420", 1283, 723));
    let info = caps::info(&caps);
    for threads in [0, 1, 2, 7] {
        let launch = format!("rscudaupload n-threads={threads} ! video/x-raw(memory:CUDAMemory) ! rscudadownload");
        let mut chain = Chain::new(&launch, &caps, &caps);
        let ragged = [false, true].map(|bottom_up| Arrangement::ragged(&info, bottom_up, &mut rng));
        for arrangement in ragged.into_iter().chain([Arrangement::standard(&info)]) {
            let picture = Picture::noise(&info, &mut rng);
            check(&mut chain, picture.arranged(&info, &arrangement), &picture, &info, &format!("{threads} threads"));
        }
    }
}
