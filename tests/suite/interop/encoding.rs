// SPDX-License-Identifier: MPL-2.0
//! What reaches nvcodec's encoders. The tests of IPC and of external memory have more of these.

use gst::ffi::GST_MAP_WRITE;
use gstrscuda::api;

use super::encoder::Encoder;
use crate::support::driver::{MAP_CUDA, cuda, mapped};
use crate::support::{self, Chain, Frame, Layout, caps, isolated, sim};
use crate::transfer::uploader;

#[test]
fn a_frame_is_written_before_the_encoder_reads_it() {
    support::init();
    let (input, mut rng) = (caps::host("NV12", 96, 64), support::rng());
    for (launch, format) in [
        ("rscudaupload", "NV12"),
        ("rscudaupload ! rscudaconvert", "Y444"),
        ("rscudaupload ! rscudaconvert ! tee name=t ! queue ! fakesink async=false t. ! queue", "RGBA"),
    ] {
        let output = caps::host(format, 96, 64);
        let (device, frames) =
            (caps::on_device(&output), [(); 16].map(|()| Frame::noise(&caps::info(&input), &mut rng)));
        for adopts_stream in [false, true] {
            let Some(mut encoder) = Encoder::new() else { return };
            encoder.adopts_stream = adopts_stream;
            let mut to_host = Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", &input, &output);
            let expected = frames.each_ref().map(|frame| to_host.process_frame(frame));
            let mut chain = Chain::new(launch, &input, &device);
            for (index, (frame, expected)) in frames.iter().zip(&expected).enumerate() {
                let buffer = chain.process(frame.to_buffer());
                encoder.encode(&buffer, &device).assert_same_picture(expected, &format!("{launch}, frame {index}"));
                encoder.delay_next_write(&buffer, &device);
            }
            assert_eq!(encoder.copies, 0, "{launch}");
            // A queue may fall behind and keep its buffers.
            assert!(launch.contains("queue") || encoder.registrations < 8, "{launch}: no memory came twice");
        }
    }
}

/// Writes `buffer` again and again in each way that an application can, and encodes it each time.
fn rewrite(encoder: &mut Encoder, mut buffer: gst::Buffer, caps: &gst::Caps) {
    encoder.encode(&buffer, caps);
    let size = buffer.size();
    for value in 1..=9 {
        encoder.delay_next_write(&buffer, caps);
        match value % 3 {
            0 => buffer.get_mut().unwrap().map_writable().unwrap().fill(value),
            1 => {
                let frame = api::Frame::writable(buffer.get_mut().unwrap(), caps).unwrap();
                let fill =
                    |planes: &[api::Plane]| cuda!(cuMemsetD8Async(planes[0].address, value, size, encoder.other));
                // SAFETY: the stream is of the frame's context.
                unsafe { frame.on_stream(encoder.other.cast(), fill) }.unwrap();
            }
            _ => {
                let fill = |address| cuda!(cuMemsetD8Async(address, value, size, std::ptr::null_mut()));
                mapped(buffer.peek_memory(0), GST_MAP_WRITE | MAP_CUDA, fill).unwrap();
            }
        }
        let encoded = encoder.encode(&buffer, caps);
        assert!(encoded.bytes.iter().all(|&byte| byte == value), "write {value}");
    }
    assert_eq!(encoder.copies, 0);
}

#[test]
fn what_an_application_writes_in_place_reaches_the_encoder() {
    let Some(mut encoder) = Encoder::new() else { return };
    // Its rows fill the device's pitch.
    let host = caps::host("NV12", 512, 4);
    let buffer = uploader(&host).process(Frame::zeroed(&caps::info(&host)).to_buffer());
    rewrite(&mut encoder, buffer.copy_deep().unwrap(), &caps::on_device(&host));
    rewrite(&mut encoder, buffer, &caps::on_device(&host));
}

#[test]
fn wrapped_memory_reaches_the_encoder_complete_with_or_without_rows_between_its_planes() {
    let Some(mut encoder) = Encoder::new() else { return };
    let (device, mut rng) = (caps::device("NV12", 64, 30), support::rng());
    for (rows, copies) in [(30, 0), (32, 1)] {
        let (offsets, size) = (vec![0, 64 * rows], 64 * (rows + 15));
        let layout = Layout { offsets, strides: vec![64; 2], size, memory_per_plane: false };
        let picture = Frame::noise(&caps::info(&device), &mut rng).with_layout(layout, &mut rng);
        // It serves as memory of the application's own, which is filled late.
        let (source, owner) = (picture.to_device_buffer(), picture.to_device_buffer());
        let [from, to] = [&source, &owner]
            .map(|buffer| mapped(buffer.peek_memory(0), GST_MAP_WRITE | MAP_CUDA, |address| address).unwrap());
        cuda!(cuMemsetD8Async(to, 0, size, encoder.other));
        cuda!(cuStreamSynchronize(encoder.other));
        encoder.stall();
        cuda!(cuMemcpyDtoDAsync_v2(to, from, size, encoder.other));
        let (context, planes) = (api::Context::primary(0).unwrap(), [(to, 64), (to + 64 * rows as u64, 64)]);
        // SAFETY: the planes lie in the owner's memory, and the stream is of the context.
        let buffer = unsafe { context.wrap(&device, &planes, encoder.other.cast(), owner) }.unwrap();
        encoder.encode(&buffer, &device).assert_same_picture(&picture, &format!("{rows} rows"));
        assert_eq!(encoder.copies, copies);
    }
}

/// Alone, since another test could be given the address that has just been freed.
#[test]
fn device_memory_outlasts_the_encoders_registration() {
    isolated(|| {
        let Some(mut encoder) = Encoder::new() else { return };
        let host = caps::host("NV12", 64, 32);
        let buffer = uploader(&host).process(Frame::zeroed(&caps::info(&host)).to_buffer());
        for buffer in [buffer.copy_deep().unwrap(), buffer] {
            encoder.encode(&buffer, &caps::on_device(&host));
        }
        assert_eq!(encoder.undone(), vec![true; encoder.registrations]);
        assert_eq!(encoder.copies, 0);
    });
}

#[test]
fn a_chain_of_our_own_pays_nothing_for_the_encoder() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let (input, output) = (caps::device("NV12", 32, 16), caps::device("RGBA", 32, 16));
        let frame = Frame::zeroed(&caps::info(&input)).to_device_buffer();
        let mut chain = Chain::new("rscudaconvert", &input, &output);
        let mut run = || {
            (0..64).for_each(|_| drop(chain.process(frame.clone())));
            ["cuStreamWaitEvent", "cuEventRecord"].map(sim::calls)
        };
        let (_, before, after) = (run(), run(), run());
        // The bound on work in flight records one event in 32 frames, and then 16 after it has waited for one.
        assert!(after[0] == before[0] && after[1] - before[1] <= 34, "{before:?} became {after:?}");
    });
}
