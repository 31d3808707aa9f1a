// SPDX-License-Identifier: MPL-2.0
//! Pushes its own device memory through `cudaconvert`, and reads the result on its own stream.
//!
//! ```text
//! tools/run cargo run --example exchange
//! ```

use std::error::Error;
use std::ptr::null_mut;

use cudarc::driver::sys as cu;
use gst::prelude::*;
use gstrscuda::api::{self, Context, Frame};

const WIDTH: usize = 320;
const HEIGHT: usize = 240;

fn main() -> Result<(), Box<dyn Error>> {
    api::register()?;
    let context = Context::primary(0)?;
    let grey: gst::Caps = format!(
        "video/x-raw(memory:CUDAMemory),format=GRAY8,width={WIDTH},height={HEIGHT},framerate=30/1,colorimetry=1:4:0:0"
    )
    .parse()?;
    let rgba: gst::Caps = "video/x-raw(memory:CUDAMemory),format=RGBA".parse()?;
    let source = gst_app::AppSrc::builder().caps(&grey).format(gst::Format::Time).build();
    let convert = gst::ElementFactory::make("cudaconvert").build()?;
    let sink = gst_app::AppSink::builder().caps(&rgba).build();
    let (pipeline, elements) = (gst::Pipeline::new(), [source.upcast_ref(), &convert, sink.upcast_ref()]);
    pipeline.add_many(elements)?;
    gst::Element::link_many(elements)?;
    pipeline.set_context(&context.to_gst());
    pipeline.set_state(gst::State::Playing)?;

    let (mut stream, mut memory) = (null_mut(), 0);
    // SAFETY: the context is alive, and the pointers are to the results.
    unsafe {
        cu::cuCtxSetCurrent(context.as_raw().cast()).result()?;
        cu::cuStreamCreate(&mut stream, cu::CUstream_flags::CU_STREAM_NON_BLOCKING as u32).result()?;
        cu::cuMemAlloc_v2(&mut memory, WIDTH * HEIGHT).result()?;
    }
    for level in [0, 100, 255] {
        // Dropping the sender says that the memory may be written again.
        let (lease, returned) = std::sync::mpsc::channel::<()>();
        // SAFETY: the memory is of this context, and is left alone until the lease is dropped.
        let buffer = unsafe {
            cu::cuMemsetD8Async(memory, level, WIDTH * HEIGHT, stream).result()?;
            context.wrap(&grey, &[(memory, WIDTH)], stream.cast(), lease)?
        };
        source.push_buffer(buffer)?;

        let sample = sink.try_pull_sample(gst::ClockTime::from_seconds(30)).ok_or("no frame came")?;
        let frame = Frame::readable(sample.buffer().ok_or("no buffer")?, sample.caps().ok_or("no caps")?)?;
        let mut pixel = [0u8; 4];
        // SAFETY: the stream is of the frame's context, and the pixel is read after the copy is done.
        unsafe {
            let copy = |planes: &[api::Plane]| {
                cu::cuMemcpyDtoHAsync_v2(pixel.as_mut_ptr().cast(), planes[0].address, 4, stream)
            };
            frame.on_stream(stream.cast(), copy)?.result()?;
            cu::cuStreamSynchronize(stream).result()?;
        }
        println!("Grey {level} became RGBA {pixel:?}");
        assert_eq!(pixel, [level, level, level, 255]);
        returned.iter().for_each(drop);
    }
    pipeline.set_state(gst::State::Null)?;
    Ok(())
}
