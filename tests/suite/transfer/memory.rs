// SPDX-License-Identifier: MPL-2.0

//! Maps, copies and shares of device memory, and how long it lives.

use gst::ffi::{GST_MAP_READ, GST_MAP_WRITE};
use gst::prelude::*;
use gst_video::VideoInfo;

use super::raw::Picture;
use super::{round_trip, uploader};
use crate::support::driver::{MAP_CUDA, Primary, mapped};
use crate::support::{self, Chain, caps, sim, stat, with_and_without_libgstcuda};

/// Its rows fill the device's pitch, so the memory holds just the picture.
fn grey() -> (gst::Caps, VideoInfo) {
    let caps = caps::host("GRAY8", 512, 8);
    (caps.clone(), caps::info(&caps))
}

fn uploaded(rng: &mut fastrand::Rng) -> (Chain, gst::Buffer, Picture) {
    support::init_bare();
    let (caps, info) = grey();
    let (mut chain, picture) = (uploader(&caps), Picture::noise(&info, rng));
    let buffer = chain.process(picture.plain(&info));
    (chain, buffer, picture)
}

fn downloaded(buffer: &gst::Buffer) -> Picture {
    let (caps, info) = grey();
    Picture::read(&Chain::new("rscudadownload", &caps::on_device(&caps), &caps).process(buffer.clone()), &info)
}

fn on_device(gpu: &Primary, memory: &gst::MemoryRef) -> Picture {
    Picture(mapped(memory, GST_MAP_READ | MAP_CUDA, |address| gpu.read(address, memory.size())).unwrap())
}

#[test]
fn each_side_sees_what_the_other_wrote() {
    with_and_without_libgstcuda(|| {
        let (gpu, mut rng) = (Primary::enter(0), support::rng());
        let (chain, mut buffer, picture) = uploaded(&mut rng);
        let info = grey().1;
        assert_eq!(on_device(&gpu, buffer.peek_memory(0)), picture);
        assert_eq!(stat(&chain.element("upload"), "cpu-maps"), 0);
        for _ in 0..2 {
            assert_eq!(Picture::read(&buffer, &info), picture);
            assert_eq!(stat(&chain.element("upload"), "cpu-maps"), 1);
        }

        for step in 0..24 {
            let picture = Picture::noise(&info, &mut rng);
            if rng.bool() {
                picture.write(buffer.get_mut().unwrap(), &info);
            } else {
                let write = |address| gpu.write(address, &picture.0);
                mapped(buffer.peek_memory(0), GST_MAP_WRITE | MAP_CUDA, write).unwrap();
            }
            let seen = match rng.u8(..4) {
                0 => Picture::read(&buffer, &info),
                1 => on_device(&gpu, buffer.peek_memory(0)),
                2 => Picture::read(&buffer.copy_deep().unwrap(), &info),
                _ => downloaded(&buffer),
            };
            assert_eq!(seen, picture, "step {step}");
        }
    });
}

#[test]
fn a_write_only_map_keeps_the_bytes_that_it_leaves() {
    with_and_without_libgstcuda(|| {
        let (gpu, mut rng) = (Primary::enter(0), support::rng());
        support::init_bare();
        let (mut chain, info) = (uploader(&grey().0), grey().1);
        // Past the pool's size, so that some have an old frame's copy on the host.
        for round in 0..8 {
            let mut picture = Picture::noise(&info, &mut rng);
            let mut buffer = chain.process(picture.plain(&info));
            if round % 2 == 1 {
                rng.fill(&mut picture.0);
                mapped(buffer.peek_memory(0), GST_MAP_WRITE | MAP_CUDA, |address| gpu.write(address, &picture.0));
            }
            for mut buffer in [buffer.copy_deep().unwrap(), std::mem::take(&mut buffer)] {
                let mut picture = picture.clone();
                picture.0[2000..2008].fill(7);
                buffer.get_mut().unwrap().copy_from_slice(2000, &[7; 8]).unwrap();
                assert_eq!(downloaded(&buffer), picture, "round {round}");
            }
        }
    });
}

#[test]
fn a_write_only_map_of_a_frame_fresh_from_its_pool_downloads_nothing() {
    with_and_without_libgstcuda(|| {
        support::init_bare();
        let (host, info) = grey();
        let (device, picture) = (caps::on_device(&host), Picture::noise(&info, &mut support::rng()));
        let chain = Chain::new("rscudadownload name=download", &device, &host);
        let pool = super::offered_pool(&chain, &device);
        pool.set_active(true).unwrap();
        for _ in 0..4 {
            let frame = gstrscuda::api::Frame::writable(pool.acquire_buffer(None).unwrap().make_mut(), &device);
            // SAFETY: null is the default stream. The frame then counts as written on the device.
            unsafe { frame.unwrap().on_stream(std::ptr::null_mut(), |_| ()) }.unwrap();
        }
        let buffer = pool.acquire_buffer(None).unwrap();
        let copies = || sim::present().then(|| sim::calls("cuMemcpy2DAsync"));
        let before = copies();
        // SAFETY: the map is writable, and as large as the picture.
        let fill = |address| unsafe { (address as *mut u8).write_bytes(7, picture.0.len()) };
        mapped(buffer.peek_memory(0), GST_MAP_WRITE, fill).unwrap();
        assert_eq!((copies(), stat(&chain.element("download"), "cpu-maps")), (before, 0));
        assert_eq!(downloaded(&buffer), Picture(vec![7; picture.0.len()]));
        pool.set_active(false).unwrap();
    });
}

#[test]
fn copies_stay_on_the_device_and_are_their_own() {
    with_and_without_libgstcuda(|| {
        let gpu = Primary::enter(0);
        let (chain, mut buffer, picture) = uploaded(&mut support::rng());
        let (whole, part) = (buffer.copy_deep().unwrap(), buffer.peek_memory(0).copy_range(700..1901));
        assert_eq!(stat(&chain.element("upload"), "cpu-maps"), 0);
        buffer.get_mut().unwrap().map_writable().unwrap().fill(0);
        assert_eq!(downloaded(&buffer), Picture(vec![0; picture.0.len()]));
        assert_eq!(on_device(&gpu, whole.peek_memory(0)), picture);
        assert_eq!(on_device(&gpu, &part).0, picture.0[700..1901]);
    });
}

#[test]
fn a_share_shows_its_part_and_keeps_the_frame_from_being_reused() {
    with_and_without_libgstcuda(|| {
        let (gpu, mut rng) = (Primary::enter(0), support::rng());
        let (mut chain, buffer, picture) = uploaded(&mut rng);
        let share = buffer.peek_memory(0).share(700..1901);
        let inner = share.share(100..200);
        drop(buffer);
        for _ in 0..8 {
            let next = Picture::noise(&grey().1, &mut rng);
            assert_eq!(Picture::read(&chain.process(next.plain(&grey().1)), &grey().1), next);
        }
        assert_eq!(on_device(&gpu, &share).0, picture.0[700..1901]);
        assert_eq!(inner.map_readable().unwrap()[..], picture.0[800..900]);
        assert_eq!(inner.copy_range(10..20).map_readable().unwrap()[..], picture.0[810..820]);
        assert!(mapped(&share, GST_MAP_WRITE, drop).is_none());
    });
}

#[test]
fn pinned_memory_ignores_the_device_flag() {
    support::init();
    let (caps, info) = grey();
    let output = round_trip(&caps).process(Picture::noise(&info, &mut support::rng()).plain(&info));
    let address = |flags| mapped(output.peek_memory(0), flags, |address| address).unwrap();
    assert_eq!(address(GST_MAP_READ | MAP_CUDA), address(GST_MAP_READ));
}

/// Nothing but the buffers keeps the context alive here.
#[test]
fn buffers_outlive_their_pipeline_and_are_freed_on_any_thread() {
    with_and_without_libgstcuda(|| {
        let (chain, device, picture) = uploaded(&mut support::rng());
        let (caps, info) = grey();
        let mut other = round_trip(&caps);
        let pinned = other.process(picture.plain(&info));
        // Messages on a bus would keep their elements, and the context.
        [chain, other].into_iter().for_each(|chain| chain.bus.set_flushing(true));
        for buffer in [device, pinned] {
            let (picture, info) = (picture.clone(), info.clone());
            let check = move || {
                assert_eq!(Picture::read(&buffer.copy_deep().unwrap(), &info), picture);
                assert_eq!(Picture::read(&buffer, &info), picture);
                drop(buffer);
                assert!(support::driver::current_context().is_null());
            };
            std::thread::spawn(check).join().unwrap();
        }
        sim::assert_all_released();
    });
}
