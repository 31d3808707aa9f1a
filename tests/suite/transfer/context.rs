// SPDX-License-Identifier: MPL-2.0

//! Elements share one context, on the device that was asked for, and leave the caller's alone.

use std::ptr::null_mut;
use std::sync::Barrier;

use gst::ffi::GST_MAP_READ;
use gst::prelude::*;

use super::raw::Picture;
use super::uploader;
use crate::support::driver::{MAP_CUDA, Primary, cuda, current_context, mapped, sys};
use crate::support::{self, Chain, caps, sim, stat, with_and_without_libgstcuda};

const ELEMENTS: [&str; 3] = ["upload", "convert", "download"];

/// Swaps red and blue, with these settings for the three elements.
fn swap([upload, convert, download]: [&str; 3]) -> Chain {
    support::init_bare();
    let launch = format!(
        "rscudaupload name=upload {upload} ! rscudaconvert name=convert {convert} ! \
         rscudadownload name=download {download}"
    );
    let (input, output) = (caps::host("RGBA", 37, 21), caps::host("BGRA", 37, 21));
    let (mut chain, mut rng) = (Chain::new(&launch, &input, &output), support::rng());
    // More than a pool holds, and all queued before any is read.
    let pictures: Vec<Picture> = (0..8).map(|_| Picture::noise(&caps::info(&input), &mut rng)).collect();
    pictures.iter().for_each(|picture| chain.push(picture.plain(&caps::info(&input))));
    for mut picture in pictures {
        picture.0.chunks_mut(4).for_each(|pixel| pixel.swap(0, 2));
        assert_eq!(Picture::read(&chain.pull(), &caps::info(&output)), picture);
    }
    chain
}

fn crossings(chain: &Chain) -> [[u64; 2]; 3] {
    ELEMENTS.map(|name| ["peer-copies", "through-host"].map(|counter| stat(&chain.element(name), counter)))
}

fn context_of(buffer: &gst::Buffer) -> sys::CUcontext {
    let mut context: sys::CUcontext = null_mut();
    let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
    let ask = |address| cuda!(cuPointerGetAttribute((&raw mut context).cast(), attribute, address));
    mapped(buffer.peek_memory(0), GST_MAP_READ | MAP_CUDA, ask).unwrap();
    context
}

fn one_frame() -> gst::Buffer {
    support::init_bare();
    let caps = caps::host("GRAY8", 8, 8);
    uploader(&caps).process(gst::Buffer::from_mut_slice([0; 64]))
}

#[test]
fn one_context_is_announced_with_its_device_as_a_uint() {
    with_and_without_libgstcuda(|| {
        let chain = swap([""; 3]);
        assert_eq!(crossings(&chain), [[0; 2]; 3]);
        let announced = chain.bus.iter().filter_map(|message| match message.view() {
            gst::MessageView::HaveContext(have) => Some(have.context().structure().get::<u32>("cuda-device-id")),
            _ => None,
        });
        assert_eq!(announced.collect::<Vec<_>>(), [Ok(0)]);
    });
}

#[test]
fn frames_are_in_the_primary_context_whoever_starts_first() {
    with_and_without_libgstcuda(|| {
        let earlier = one_frame();
        let gpu = Primary::enter(0);
        assert_eq!(context_of(&earlier), gpu.context);
        drop(earlier);
        assert_eq!(context_of(&one_frame()), gpu.context);
        assert!(gpu.free_bytes() > 0, "the application's context outlives the plugin's use of it");
    });
}

#[test]
fn the_callers_own_context_stays_current() {
    with_and_without_libgstcuda(|| {
        let (primary, mut own) = (Primary::enter(0), null_mut());
        cuda!(cuCtxCreate_v2(&mut own, 0, 0));
        let chain = swap([""; 3]);
        assert_eq!(current_context(), own);
        assert_eq!(context_of(&one_frame()), primary.context);
        drop(chain);
        assert_eq!(current_context(), own);
        cuda!(cuCtxDestroy_v2(own));
        assert_eq!(current_context(), primary.context);
    });
}

#[test]
fn elements_that_start_on_several_threads_meet_in_one_context() {
    with_and_without_libgstcuda(|| {
        support::init_bare();
        let barrier = Barrier::new(8);
        let frames: Vec<gst::Buffer> = std::thread::scope(|scope| {
            let start = || (barrier.wait(), one_frame()).1;
            [(); 8].map(|()| scope.spawn(start)).map(|thread| thread.join().unwrap()).into()
        });
        let gpu = Primary::enter(0);
        assert!(frames.iter().all(|frame| context_of(frame) == gpu.context));
        if sim::present() {
            assert_eq!(sim::calls("cuDevicePrimaryCtxRetain"), 2, "one for the plugin and one for the test");
        }
    });
}

#[test]
fn a_context_query_that_succeeds_with_no_context_is_no_answer() {
    support::init();
    let [upload, sink] = ["rscudaupload", "fakesink"].map(|name| gst::ElementFactory::make(name).build().unwrap());
    upload.link(&sink).unwrap();
    upload
        .static_pad("src")
        .unwrap()
        .add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, _| gst::PadProbeReturn::Handled);
    upload.set_state(gst::State::Ready).unwrap();
    upload.set_state(gst::State::Null).unwrap();
}

#[test]
fn neighbours_follow_the_one_element_that_names_a_device() {
    if sim::require() {
        with_and_without_libgstcuda(|| {
            for leader in ELEMENTS {
                let chain = swap(ELEMENTS.map(|name| if name == leader { "cuda-device-id=1" } else { "" }));
                assert_eq!(crossings(&chain), [[0; 2]; 3]);
                assert!(sim::allocations(0) == 0 && sim::allocations(1) > 0, "{leader} leads");
                assert_eq!(sim::live("context"), 1);
            }
            assert_eq!(sim::violations(), 0);
        });
    }
}

#[test]
fn frames_cross_between_devices_by_peer_copy_or_through_the_host() {
    if sim::require() {
        with_and_without_libgstcuda(|| {
            let settings = ["cuda-device-id=0", "cuda-device-id=1", "cuda-device-id=0"];
            assert_eq!(crossings(&swap(settings)), [[0, 0], [8, 0], [8, 0]]);
            assert!(sim::calls("cuMemcpy3DPeerAsync") > 0);
            sim::set_peer_access(false);
            let peer_copies = sim::calls("cuMemcpy3DPeerAsync");
            assert_eq!(crossings(&swap(settings)), [[0, 0], [0, 8], [0, 8]]);
            assert_eq!((sim::calls("cuMemcpy3DPeerAsync"), sim::violations()), (peer_copies, 0));
        });
    }
}

#[test]
fn a_frame_written_by_the_cpu_crosses_between_devices() {
    if sim::require() {
        with_and_without_libgstcuda(|| {
            let (mut frame, caps) = (one_frame(), caps::host("GRAY8", 8, 8));
            let (info, mut rng) = (caps::info(&caps), support::rng());
            for peers in [true, false] {
                sim::set_peer_access(peers);
                let picture = Picture::noise(&info, &mut rng);
                picture.write(frame.get_mut().unwrap(), &info);
                let mut chain = Chain::new("rscudadownload cuda-device-id=1", &caps::on_device(&caps), &caps);
                assert_eq!(Picture::read(&chain.process(frame.clone()), &info), picture);
            }
            assert_eq!(sim::violations(), 0);
        });
    }
}

#[test]
fn the_device_can_change_between_runs() {
    if sim::require() {
        with_and_without_libgstcuda(|| {
            let mut chain = swap([""; 3]);
            chain.bin.set_state(gst::State::Ready).unwrap();
            ELEMENTS.iter().for_each(|name| chain.element(name).set_property("cuda-device-id", 1));
            chain.bin.set_state(gst::State::Playing).unwrap();
            let (before, caps) = (sim::allocations(0), caps::host("RGBA", 37, 21));
            chain.harness.push_event(gst::event::StreamStart::new("again"));
            chain.harness.set_src_caps(caps.clone());
            let output = chain.process(gst::Buffer::from_mut_slice(vec![9; 37 * 21 * 4]));
            assert_eq!(Picture::read(&output, &caps::info(&caps)), Picture(vec![9; 37 * 21 * 4]));
            assert_eq!((crossings(&chain), sim::allocations(0), sim::violations()), ([[0; 2]; 3], before, 0));
        });
    }
}
