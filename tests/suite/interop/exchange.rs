// SPDX-License-Identifier: MPL-2.0
//! Frames and contexts crossing between our elements and the real libgstcuda.

use gst::prelude::*;

use super::libgstcuda::{self, Theirs};
use super::{assert_same, assert_stayed_on_the_device};
use crate::support::driver::{MAP_CUDA, mapped, sys};
use crate::support::{self, Chain, Frame, Layout, caps, stat};

const READ: u32 = gst::ffi::GST_MAP_READ | MAP_CUDA;
const WRITE: u32 = gst::ffi::GST_MAP_WRITE | MAP_CUDA;

fn noise(caps: &gst::Caps) -> Vec<Frame> {
    let mut rng = support::rng();
    (0..12).map(|_| Frame::noise(&caps::info(caps), &mut rng)).collect()
}

/// A chain whose elements have the application's context.
fn chain(launch: &str, theirs: &Theirs, input: &gst::Caps, output: &gst::Caps) -> Chain {
    let chain = Chain::new(launch, input, output);
    chain.bin.set_state(gst::State::Ready).unwrap();
    chain.bin.set_context(&theirs.context());
    chain.bin.set_state(gst::State::Playing).unwrap();
    let (mut chain, stream) = (chain, gst::event::StreamStart::new("exchange"));
    chain.harness.push_event(stream);
    chain.harness.set_src_caps(input.clone());
    chain
}

fn layout_of(buffer: &gst::BufferRef) -> Layout {
    let meta = buffer.meta::<gst_video::VideoMeta>().unwrap();
    Layout {
        offsets: meta.offset().to_vec(),
        strides: meta.stride().to_vec(),
        size: buffer.size(),
        memory_per_plane: false,
    }
}

/// Fills a buffer of theirs by work that is still queued when it is pushed, where their rules allow that.
fn produce(theirs: &Theirs, pool: &gst::BufferPool, frame: &Frame) -> gst::Buffer {
    let buffer = pool.acquire_buffer(None).unwrap();
    let bytes = frame.with_layout(layout_of(&buffer), &mut support::rng()).bytes;
    // SAFETY: the memory has that many bytes, and a pageable source is read during the call.
    let write = |address| unsafe {
        sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), theirs.stream()).result().unwrap();
        if !theirs.has_streams() {
            sys::cuStreamSynchronize(theirs.stream()).result().unwrap();
        }
    };
    mapped(buffer.peek_memory(0), WRITE, |address| theirs.with(|| write(address))).unwrap();
    buffer
}

fn through_the_host(frames: &[Frame], input: &gst::Caps, output: &gst::Caps) -> Vec<Frame> {
    let mut chain = Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", input, output);
    frames.iter().map(|frame| chain.process_frame(frame)).collect()
}

/// Returns the converter, after checking what it made of their frames.
fn convert_theirs(producer: &Theirs, application: &Theirs) -> gst::Element {
    let (input, output) = (caps::host("NV12", 96, 64), caps::host("RGBA", 48, 32));
    let frames = noise(&input);
    let mut chain =
        chain("rscudaconvert name=convert ! rscudadownload", application, &caps::on_device(&input), &output);
    // With a pool of two, a buffer that was held too long would hang this, and one released too
    // soon would be overwritten.
    let pool = producer.pool(&caps::on_device(&input), 2);
    let outputs: Vec<_> = frames.iter().map(|frame| chain.process(produce(producer, &pool, frame))).collect();
    let got: Vec<_> = outputs.iter().map(|buffer| Frame::from_buffer(buffer, &caps::info(&output))).collect();
    assert_same(&got, &through_the_host(&frames, &input, &output), "their frames");
    pool.set_active(false).unwrap();
    chain.element("convert")
}

#[test]
fn a_late_producer_with_a_fixed_pool() {
    let Some(theirs) = Theirs::new() else { return };
    assert_stayed_on_the_device(&convert_theirs(&theirs, &theirs));
}

/// A decoder that has no stream hands its surfaces out so.
#[test]
fn a_late_producer_on_the_default_stream() {
    let Some(mut theirs) = Theirs::new() else { return };
    theirs.drop_stream();
    assert_stayed_on_the_device(&convert_theirs(&theirs, &theirs));
}

#[test]
fn frames_of_another_context_cross_on_the_device() {
    let Some((producer, application)) = Theirs::new().zip(Theirs::new()) else { return };
    let convert = convert_theirs(&producer, &application);
    assert_eq!((stat(&convert, "peer-copies"), stat(&convert, "through-host")), (12, 0));
}

#[test]
fn a_late_consumer_behind_a_tee() {
    let Some(theirs) = Theirs::new() else { return };
    let (input, output) = (caps::host("RGBA", 96, 64), caps::host("NV12", 96, 64));
    let frames = noise(&input);
    let launch = "rscudaupload ! rscudaconvert name=convert ! tee name=t ! fakesink async=false t. ! identity";
    let mut chain = chain(launch, &theirs, &input, &caps::on_device(&output));
    let pool = theirs.pool(&caps::on_device(&output), 0);

    // As their converter does, it queues its work and lets go of the frame at once.
    let consume = |frame: &Frame| {
        let (ours, copy) = (chain.process(frame.to_buffer()), pool.acquire_buffer(None).unwrap());
        assert_eq!(libgstcuda::describe(ours.peek_memory(0)).0, theirs.object);
        assert_eq!(Layout { size: copy.size(), ..layout_of(&ours) }, layout_of(&copy));
        // SAFETY: both memories have at least that many bytes.
        let queue =
            |to, from| unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, ours.size(), theirs.stream()) }.result().unwrap();
        mapped(ours.peek_memory(0), READ, |from| {
            mapped(copy.peek_memory(0), WRITE, |to| theirs.with(|| queue(to, from)))
        })
        .unwrap();
        copy
    };
    let copies: Vec<_> = frames.iter().map(consume).collect();
    let got: Vec<_> = copies.iter().map(|buffer| Frame::from_buffer(buffer, &caps::info(&output))).collect();
    assert_same(&got, &through_the_host(&frames, &input, &output), "our frames");
    assert_stayed_on_the_device(&chain.element("convert"));
    pool.set_active(false).unwrap();
}

/// nvh264enc takes a frame in place only if all of this holds.
#[test]
fn output_meets_the_encoders_conditions() {
    let Some(theirs) = Theirs::new() else { return };
    for format in ["NV12", "P010_10LE", "Y444", "Y444_16LE", "GBR", "VUYA", "RGBA", "BGRx", "RGB10A2_LE"] {
        let (input, output) = (caps::host("I420", 322, 242), caps::host(format, 322, 242));
        let frame = &noise(&input)[0];
        let mut chain = Chain::new("rscudaupload ! rscudaconvert", &input, &caps::on_device(&output));
        let buffer = chain.process(frame.to_buffer());
        assert_eq!(buffer.n_memory(), 1);

        // The encoder asks upstream for the context, and compares the objects.
        let (context, info) = libgstcuda::describe(buffer.peek_memory(0));
        let mut query = gst::query::Context::new("gst.cuda.context");
        assert!(chain.harness.sinkpad().unwrap().peer_query(&mut query));
        assert_eq!(libgstcuda::accept(chain.bin.upcast_ref(), query.context().unwrap()), Some(context));

        // It is told only the pointer, the size and the first stride.
        let pitch = info.stride()[0];
        assert!((info.width(), info.height()) == (322, 242) && pitch % 4 == 0, "{info:?}");
        let offsets: Vec<_> = (0..info.n_planes() as usize).map(|plane| plane * 242 * pitch as usize).collect();
        let layout =
            Layout { strides: vec![pitch; offsets.len()], offsets, size: buffer.size(), memory_per_plane: false };
        assert_eq!(layout_of(&buffer), layout);

        // It reads as soon as the map returns, in no order with our stream.
        let mut got = Frame { info: caps::info(&output), bytes: vec![0; layout.size], layout };
        // SAFETY: both sides have that many bytes.
        let mut read = |address| {
            unsafe { sys::cuMemcpyDtoH_v2(got.bytes.as_mut_ptr().cast(), address, buffer.size()) }.result().unwrap()
        };
        mapped(buffer.peek_memory(0), READ, |address| {
            let _primary = support::driver::Primary::enter(0);
            read(address)
        });
        got.assert_same_picture(&through_the_host(std::slice::from_ref(frame), &input, &output)[0], format);
        assert!(libgstcuda::is_cuda_memory(buffer.copy_deep().unwrap().peek_memory(0)));
    }
    drop(theirs);
}
