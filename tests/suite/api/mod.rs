// SPDX-License-Identifier: MPL-2.0

//! The interface for applications. In each `unsafe` call, the stream and the memory are the `App`'s.

mod driver;
mod holding;

use std::sync::mpsc;

use gst::glib;
use gst::prelude::*;
use gstrscuda::api::{Context, Frame};

use crate::support::{self, Chain, Layout, caps, rows};
use driver::App;

fn primary() -> Context {
    support::init();
    Context::primary(0).unwrap()
}

fn uploader(host: &gst::Caps) -> Chain {
    Chain::new("rscudaupload", host, &caps::on_device(host))
}

fn visible(frame: &support::Frame) -> Vec<u8> {
    let planes = 0..frame.info.n_planes() as usize;
    planes.flat_map(|plane| (0..rows(&frame.info, plane)).flat_map(move |y| frame.row(plane, y))).copied().collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, glib::Error>, words: &str) {
    let error = result.err().expect("a refusal");
    assert!(error.matches(gst::StreamError::Format) && error.message().contains(words), "{error}");
}

#[test]
fn a_frame_is_complete_for_the_callers_stream_and_is_not_reused_under_it() {
    let (context, mut rng) = (primary(), support::rng());
    for format in ["NV12", "I420", "RGB", "P010_10LE"] {
        let (host, app) = (caps::host(format, 37, 21), App::new(context.as_raw(), 1 << 16));
        let (mut chain, picture) = (uploader(&host), support::Frame::noise(&caps::info(&host), &mut rng));
        let frame = Frame::readable(&chain.process(picture.to_buffer()), &chain.output_caps()).unwrap();
        assert_eq!((frame.raw_context(), frame.device()), (context.as_raw(), 0));
        let size = unsafe { frame.on_stream(app.stream(), |planes| app.queue_gather(planes)) }.unwrap();
        let first = frame.planes()[0].address;
        drop(frame);

        let mut reused = false;
        for _ in 0..8 {
            let later = chain.process(support::Frame::zeroed(&picture.info).to_buffer());
            assert_eq!(later.map_readable().unwrap()[0], 0);
            reused |= Frame::readable(&later, &chain.output_caps()).unwrap().planes()[0].address == first;
        }
        assert!(reused);
        assert!(app.read(size) == visible(&picture), "{format}");
    }
}

#[test]
fn downstream_sees_what_was_written_in_place() {
    let (context, host) = (primary(), caps::host("GRAY8", 16, 4));
    let (app, device) = (App::new(context.as_raw(), 1), caps::on_device(&host));
    let mut buffer = uploader(&host).process(support::Frame::zeroed(&caps::info(&host)).to_buffer());
    assert_eq!(buffer.map_readable().unwrap()[0], 0);
    let frame = Frame::writable(buffer.get_mut().unwrap(), &device).unwrap();
    unsafe { frame.on_stream(app.stream(), |planes| app.queue_fill(planes[0].address, 7, 16)) }.unwrap();
    drop(frame);
    assert_eq!(buffer.map_readable().unwrap()[..16], [7; 16]);

    let mut sharing = buffer.copy();
    assert_refused(Frame::writable(sharing.make_mut(), &device), "shared");
}

#[test]
fn wrapped_memory_is_read_after_the_callers_work_and_then_given_back() {
    let (context, mut rng) = (primary(), support::rng());
    for (format, width) in [("NV12", 64), ("NV12", 37), ("I420", 37), ("RGB", 5), ("RGBP", 32)] {
        let host = caps::host(format, width, 22);
        let (device, info) = (caps::on_device(&host), caps::info(&host));
        for layout in [Layout::standard(&info), Layout::ragged(&info, 1, &mut rng)] {
            let picture = support::Frame::noise(&info, &mut rng).with_layout(layout.clone(), &mut rng);
            let app = App::new(context.as_raw(), layout.size);
            app.queue_write(&picture.bytes);
            let planes = layout.offsets.iter().zip(&layout.strides);
            let planes: Vec<_> =
                planes.map(|(&offset, &stride)| (app.memory + offset as u64, stride as usize)).collect();
            let (owner, returned) = mpsc::channel::<()>();
            let buffer = unsafe { context.wrap(&device, &planes, app.stream(), owner) }.unwrap();
            assert_eq!(returned.try_recv(), Err(mpsc::TryRecvError::Empty));
            assert_eq!(Frame::readable(&buffer, &device).unwrap().planes()[0].address, planes[0].0);

            let mut chain = Chain::new("rscudadownload name=download", &device, &host);
            let output = chain.process(buffer);
            support::Frame::from_buffer(&output, &info).assert_same_picture(&picture, format);
            assert_eq!(support::stat(&chain.element("download"), "through-host"), 0);
            assert_eq!(
                returned.recv_timeout(std::time::Duration::from_secs(60)),
                Err(mpsc::RecvTimeoutError::Disconnected)
            );
        }
    }
}

#[test]
fn a_pipeline_runs_in_the_applications_context() {
    support::init();
    driver::with_own_context(|raw| {
        let context = unsafe { Context::from_raw(raw) }.unwrap();
        assert_eq!(Context::from_gst(&context.to_gst()).unwrap().as_raw(), raw);
        let launch = "videotestsrc num-buffers=1 pattern=white ! video/x-raw,format=NV12,width=8,height=8 ! rscudaupload \
                      ! rscudaconvert ! appsink name=sink caps=video/x-raw(memory:CUDAMemory),format=RGB";
        let pipeline = gst::parse::launch(launch).unwrap().downcast::<gst::Pipeline>().unwrap();
        pipeline.set_context(&context.to_gst());
        pipeline.set_state(gst::State::Playing).unwrap();
        let sample = pipeline.by_name("sink").and_downcast::<gst_app::AppSink>().unwrap().pull_sample().unwrap();
        pipeline.set_state(gst::State::Null).unwrap();

        let frame = Frame::readable(sample.buffer().unwrap(), sample.caps().unwrap()).unwrap();
        assert_eq!(frame.raw_context(), raw);
        let app = App::new(raw, 192);
        let size = unsafe { frame.on_stream(app.stream(), |planes| app.queue_gather(planes)) }.unwrap();
        assert_eq!(app.read(size), [255; 192]);
    });
}

#[test]
fn the_primary_context_by_its_handle_is_the_same_object_to_nvcodec() {
    let context = primary();
    let object = |context: &Context| context.to_gst().structure().get::<gst::Object>("gst.cuda.context").ok();
    if object(&context).is_none() {
        return support::skip("libgstcuda is not installed");
    }
    assert_eq!(object(&unsafe { Context::from_raw(context.as_raw()) }.unwrap()), object(&context));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (context, host) = (primary(), caps::host("NV12", 64, 32));
    let (app, device) = (App::new(context.as_raw(), 64 * 48), caps::on_device(&host));
    let picture = support::Frame::zeroed(&caps::info(&host));
    assert_refused(Frame::readable(&picture.to_buffer(), &host), "not in CUDA device memory");
    assert_refused(Frame::readable(&picture.to_device_buffer(), &caps::device("NV12", 64, 64)), "64x64");
    assert_refused(Context::from_gst(&gst::Context::new("other", false)), "holds no CUDA context");
    assert_refused(unsafe { Context::from_raw(std::ptr::null_mut()) }, "null");
    assert!(Context::primary(99).err().unwrap().message().contains("no CUDA device 99"));

    let wrap = |caps: &gst::Caps, planes: &[(u64, usize)]| unsafe { context.wrap(caps, planes, app.stream(), ()) };
    let luma = (app.memory, 64);
    assert_refused(wrap(&device, &[luma]), "1 planes were given");
    assert_refused(wrap(&device, &[luma, (app.memory, 63)]), "stride of 63");
    assert_refused(wrap(&device, &[luma, (picture.bytes.as_ptr() as u64, 64)]), "not device memory");
    assert_refused(wrap(&caps::open("format=NV12"), &[luma]), "raw video");
}
