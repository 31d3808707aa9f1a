// SPDX-License-Identifier: MPL-2.0

//! What an element waits for, what it does not, and that a flush always wakes it.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gst::ffi::GST_MAP_READ;
use gst::prelude::*;

use super::numbered;
use crate::support::driver::{MAP_CUDA, Primary, cuda, mapped, sys};
use crate::support::{self, Chain, caps, isolated, sim, with_and_without_libgstcuda};
use crate::transfer::raw::Picture;
use crate::transfer::{uploader, uploader_with_pool_of};

/// Its rows fill the device's pitch.
fn rgba() -> gst::Caps {
    caps::host("RGBA", 128, 4)
}

fn frame(number: u64) -> gst::Buffer {
    let info = caps::info(&rgba());
    let mut buffer = numbered::picture(number, &info).plain(&info);
    buffer.make_mut().set_offset(number);
    buffer
}

#[track_caller]
fn passes_a_frame(chain: &mut Chain, number: u64) {
    let output = chain.process(frame(number));
    assert!(output.offset() == number && numbered::is_intact(&output, &caps::info(&chain.output_caps())));
}

fn converter() -> Chain {
    Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", &rgba(), &caps::host("BGRA", 128, 4))
}

/// Pushes until that blocks, and expects `wake` to end it. Returns how many frames went in.
fn block(chain: &Chain, input: &gst::Buffer, is_blocked: impl Fn(u64) -> bool, wake: impl FnOnce()) -> u64 {
    let (pad, pushed) = (chain.harness.srcpad().unwrap(), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let pusher = scope.spawn(|| -> Result<(), gst::FlowError> {
            loop {
                pad.push(input.clone())?;
                assert!(pushed.fetch_add(1, Ordering::Relaxed) < 100, "nothing holds the element back");
            }
        });
        support::repeat_until("the element to block", || {
            pusher.is_finished() || is_blocked(pushed.load(Ordering::Relaxed))
        });
        // The outcome is the same either way, but the test is for an element that is asleep already.
        std::thread::sleep(Duration::from_millis(20));
        wake();
        assert_eq!(pusher.join().unwrap(), Err(gst::FlowError::Flushing));
    });
    pushed.into_inner()
}

fn start_flush(chain: &Chain) -> impl FnOnce() + use<> {
    let pad = chain.harness.srcpad().unwrap();
    move || assert!(pad.push_event(gst::event::FlushStart::new()))
}

fn end_flush(chain: &mut Chain) {
    chain.harness.push_event(gst::event::FlushStop::new(true));
    chain.harness.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
    while chain.harness.try_pull().is_some() {}
}

#[test]
fn a_flush_wakes_an_element_that_waits_for_a_stalled_gpu() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let device = caps::on_device(&rgba());
        let on_device = uploader(&rgba()).process(frame(0));
        for (mut chain, input) in [
            (uploader(&rgba()), frame(0)),
            (Chain::new("rscudaconvert", &device, &caps::device("BGRA", 128, 4)), on_device.clone()),
            (Chain::new("rscudadownload", &device, &rgba()), on_device.clone()),
        ] {
            for number in 1..3 {
                let waits = sim::calls("cuEventQuery");
                sim::hold(true);
                block(&chain, &input, |_| sim::calls("cuEventQuery") > waits + 50, start_flush(&chain));
                sim::hold(false);
                end_flush(&mut chain);
                passes_a_frame(&mut chain, number);
            }
            assert_eq!(chain.complaints(), "");
        }
    });
}

#[test]
fn a_flush_wakes_an_element_that_drains_a_stalled_gpu() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let mut chain = converter();
        sim::hold(true);
        chain.push(frame(0));
        let (pad, waits) = (chain.harness.srcpad().unwrap(), sim::calls("cuEventQuery"));
        let ending = std::thread::spawn(move || pad.push_event(gst::event::Eos::new()));
        support::repeat_until("the element to block", || sim::calls("cuEventQuery") > waits + 50);
        start_flush(&chain)();
        ending.join().unwrap();
        sim::hold(false);
        end_flush(&mut chain);
        passes_a_frame(&mut chain, 1);
    });
}

#[test]
fn a_flush_or_a_stop_wakes_an_element_that_waits_for_a_buffer() {
    support::init();
    let mut chain = uploader_with_pool_of(2, &rgba());
    assert_eq!(block(&chain, &frame(0), |pushed| pushed == 2, start_flush(&chain)), 2);
    end_flush(&mut chain);
    passes_a_frame(&mut chain, 1);
    let stop = || assert!(chain.element("upload").set_state(gst::State::Ready).is_ok());
    assert_eq!(block(&chain, &frame(0), |pushed| pushed == 2, stop), 2);
}

#[test]
fn a_long_kernel_on_the_default_stream_holds_nothing_up() {
    isolated(|| {
        support::init();
        let (gpu, mut chain) = (Primary::enter(0), converter());
        let spinner = gpu.spinner();
        // The driver may wait for the whole context when it loads or allocates.
        for numbers in [0..10, 10..20] {
            numbers.for_each(|number| passes_a_frame(&mut chain, number));
            support::wait_for_compiles();
        }
        spinner.spin(null_mut(), Duration::from_secs(3));
        (20..40).for_each(|number| passes_a_frame(&mut chain, number));
        // SAFETY: a context is current.
        assert_eq!(unsafe { sys::cuStreamQuery(null_mut()) }, sys::CUresult::CUDA_ERROR_NOT_READY);
    });
}

#[test]
fn a_dropped_frame_is_not_overwritten_under_the_consumers_slow_kernel() {
    const FRAMES: usize = 6;
    with_and_without_libgstcuda(|| {
        support::init();
        let (gpu, info, mut chain) = (Primary::enter(0), caps::info(&rgba()), uploader_with_pool_of(2, &rgba()));
        let (spinner, size, mut stream, mut results) = (gpu.spinner(), info.size(), null_mut(), 0);
        cuda!(cuStreamCreate(&mut stream, 0));
        cuda!(cuMemAlloc_v2(&mut results, FRAMES * size));
        let mut addresses = std::collections::HashSet::new();
        for number in 0..FRAMES {
            let output = chain.process(frame(number as u64));
            let consume = |address| {
                spinner.spin(stream, Duration::from_millis(50));
                cuda!(cuMemcpyDtoDAsync_v2(results + (number * size) as u64, address, size, stream));
                addresses.insert(address)
            };
            mapped(output.peek_memory(0), GST_MAP_READ | MAP_CUDA, consume).unwrap();
        }
        cuda!(cuStreamSynchronize(stream));
        assert_eq!(addresses.len(), 2);
        for (number, seen) in gpu.read(results, FRAMES * size).chunks(size).enumerate() {
            assert_eq!(Picture(seen.to_vec()), numbered::picture(number as u64, &info), "frame {number}");
        }
    });
}
