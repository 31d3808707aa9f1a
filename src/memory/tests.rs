// SPDX-License-Identifier: MPL-2.0
//! What a panic leaves behind, and qdata. They need a driver or the simulator.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::{Frame, Qdata, Result, Stager, Surface, submit};
use crate::cuda::{Context, Stream};
use crate::video::media::layout::{Layout, Plane};

fn panic<T>() -> T {
    resume_unwind(Box::new(()))
}

/// # Safety
/// `size` bytes at `address` are mapped, and nothing writes them.
unsafe fn all_are(value: u8, address: u64, size: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address as *const u8, size) }.iter().all(|&byte| byte == value)
}

#[test]
fn a_panic_while_staging_leaves_no_band_to_copy() {
    gst::init().unwrap();
    let (context, row_bytes, rows) = (Context::primary(0).unwrap(), 4096, 2048);
    let layout = Layout { planes: [Plane { offset: 0, stride: 4096, row_bytes, rows }].into_iter().collect() };
    let frame = Frame::mapped(&gst::Buffer::from_slice(vec![7; row_bytes * rows]), &layout).unwrap();
    for threads in [1, 3] {
        let (mut stager, mut staged) = (Stager::new(threads), None);
        let send = |slice: &Frame, _, _| {
            staged = Some(slice.surfaces()[0].clone());
            panic()
        };
        assert!(catch_unwind(AssertUnwindSafe(|| stager.stage(&context, &frame, send))).is_err());
        let staged = staged.unwrap();
        // SAFETY: the surface is pinned, and staging is over.
        assert!(unsafe { all_are(7, staged.address, staged.size) });
    }
}

#[test]
fn work_that_panics_is_over_and_noted_before_its_frames_go() {
    let context = Context::primary(0).unwrap();
    let (stream, surface) = (Stream::new(&context, 0).unwrap(), Surface::device(&context, 16).unwrap());
    surface.map_on_host(true, false).unwrap();
    let work = || -> Result<()> {
        // SAFETY: the bytes are the surface's, and the work is submitted on it.
        unsafe { stream.send(surface.address, &[7; 16]) }?;
        panic()
    };
    assert!(catch_unwind(AssertUnwindSafe(|| submit(&stream, [], [&surface], work))).is_err());
    assert!(!surface.is_being_written_on(&stream));
    // SAFETY: the map has the surface's size.
    assert!(unsafe { all_are(7, surface.map_on_host(true, false).unwrap().0, 16) });
}

#[test]
fn qdata_is_never_replaced_and_goes_with_its_memory() {
    gst::init().unwrap();
    let (key, other, memory) = (Qdata::new(), Qdata::<Arc<u8>>::new(), gst::Memory::with_size(1));
    let values = [1, 2].map(Arc::new);
    assert_eq!(values.clone().map(|value| **key.get_or_insert(&memory, value)), [1, 1]);
    assert_eq!((other.get(&memory), values.each_ref().map(Arc::strong_count)), (None, [2, 1]));
    drop(memory);
    assert_eq!(Arc::strong_count(&values[0]), 1);
}
