// SPDX-License-Identifier: MPL-2.0

//! What safe code can do to a buffer while a frame of it is alive.

use gstrscuda::api::Frame;

use super::driver::App;
use super::{assert_refused, primary, uploader};
use crate::support::{self, Chain, caps};

fn zeroed(chain: &mut Chain) -> gst::Buffer {
    chain.process(support::Frame::zeroed(&caps::info(&grey())).to_buffer())
}

fn grey() -> gst::Caps {
    caps::host("GRAY8", 16, 1)
}

fn fill(app: &App, frame: &Frame, value: u8) {
    unsafe { frame.on_stream(app.stream(), |planes| app.queue_fill(planes[0].address, value, 16)) }.unwrap();
}

fn read(app: &App, frame: &Frame) -> Vec<u8> {
    app.read(unsafe { frame.on_stream(app.stream(), |planes| app.queue_gather(planes)) }.unwrap())
}

#[test]
fn the_callers_mutable_reference_stays_good() {
    let (app, mut chain) = (App::new(primary().as_raw(), 16), uploader(&grey()));
    for writing in [false, true] {
        let (mut owned, caps) = (zeroed(&mut chain), chain.output_caps());
        let buffer = owned.get_mut().unwrap();
        let frame = if writing { Frame::writable(buffer, &caps) } else { Frame::readable(buffer, &caps) }.unwrap();
        // SAFETY: the buffer is alive.
        assert_ne!(unsafe { gst::ffi::gst_mini_object_is_writable(buffer.as_ptr().cast()) }, 0);
        gst_video::VideoCropMeta::add(buffer, (0, 0, 8, 1));
        buffer.remove_all_memory();
        drop(owned);
        assert_eq!(read(&app, &frame), [0; 16]);
    }
}

#[test]
fn a_frame_that_is_being_written_is_not_shared() {
    let (app, mut chain) = (App::new(primary().as_raw(), 16), uploader(&grey()));
    let (mut owned, caps) = (zeroed(&mut chain), chain.output_caps());
    let buffer = owned.get_mut().unwrap();
    let frame = Frame::writable(buffer, &caps).unwrap();
    assert_refused(Frame::writable(buffer, &caps), "not writable");
    let (copy, mut other) = (buffer.copy(), gst::Buffer::new());
    other.make_mut().append_memory(buffer.memory(0).unwrap());
    fill(&app, &frame, 7);
    assert_eq!(read(&app, &Frame::readable(buffer, &caps).unwrap()), [7; 16]);
    drop(frame);
    assert_eq!([&copy, &other, &owned].map(|buffer| buffer.map_readable().unwrap()[0]), [0, 0, 7]);
    Frame::writable(owned.get_mut().unwrap(), &caps).unwrap();
}

#[test]
fn a_frame_that_is_being_read_does_not_change() {
    let (app, mut chain) = (App::new(primary().as_raw(), 16), uploader(&grey()));
    let (mut owned, caps) = (zeroed(&mut chain), chain.output_caps());
    let buffer = owned.get_mut().unwrap();
    let frame = Frame::readable(buffer, &caps).unwrap();
    assert_refused(Frame::writable(buffer, &caps), "shared");
    buffer.map_writable().unwrap().fill(7);
    assert_eq!((read(&app, &frame), buffer.map_readable().unwrap()[0]), (vec![0; 16], 7));
}

#[test]
fn a_frame_keeps_its_buffer_from_the_pool_until_the_last_is_dropped() {
    let (app, mut chain) = (App::new(primary().as_raw(), 16), uploader(&grey()));
    let (mut buffer, caps) = (zeroed(&mut chain), chain.output_caps());
    let (raw, written) = (buffer.as_ptr(), Frame::writable(buffer.get_mut().unwrap(), &caps).unwrap());
    fill(&app, &written, 7);
    let frame = Frame::readable(&buffer, &caps).unwrap();
    drop((buffer, written));
    let mut comes_again = || (0..8).any(|_| zeroed(&mut chain).as_ptr() == raw);
    assert!(!comes_again());
    assert_eq!(read(&app, &frame), [7; 16]);
    drop(frame);
    assert!(comes_again());
}

#[test]
fn work_queued_before_a_panic_is_waited_for() {
    let (app, mut chain) = (App::new(primary().as_raw(), 16), uploader(&grey()));
    let mut buffer = zeroed(&mut chain);
    assert_eq!(buffer.map_readable().unwrap()[0], 0);
    let frame = Frame::writable(buffer.get_mut().unwrap(), &chain.output_caps()).unwrap();
    let work = |planes: &[gstrscuda::api::Plane]| {
        app.queue_fill(planes[0].address, 7, 16);
        std::panic::resume_unwind(Box::new(()))
    };
    let run = || unsafe { frame.on_stream::<()>(app.stream(), work) };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_err());
    drop(frame);
    assert_eq!(buffer.map_readable().unwrap()[0], 7);
}
