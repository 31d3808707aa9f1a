// SPDX-License-Identifier: MPL-2.0

//! Plays a launch line to its end, and records what reaches each sink.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gst::prelude::*;
use gst_video::{VideoInfo, VideoRegionOfInterestMeta};

use crate::reference::Samples;
use crate::support::{Frame, caps};

pub const CUDA: &str = "video/x-raw(memory:CUDAMemory)";
/// The source that [`run`] feeds.
pub const SOURCE: &str = "appsrc name=source format=time";
/// Lets no query through but for raw video in host memory, so what comes before it decides alone.
pub const ALONE: &str = "identity drop-allocation=true";
const PERIOD: gst::ClockTime = gst::ClockTime::from_mseconds(40);

/// One buffer at a sink.
pub struct Received {
    pub caps: gst::Caps,
    pub times: [Option<gst::ClockTime>; 2],
    pub frame: Frame,
    pub regions: Vec<[u32; 4]>,
}

impl Received {
    pub fn size(&self) -> [u32; 2] {
        [self.frame.info.width(), self.frame.info.height()]
    }

    pub fn is_on_host(&self) -> bool {
        self.caps.features(0).is_some_and(|features| features.to_string() == "memory:SystemMemory")
    }
}

/// A dark slope that brightens from frame to frame, with a red box on it that is also a region of interest.
pub fn picture(caps: &gst::Caps, number: u64) -> gst::Sample {
    let caps = caps::with(caps, "framerate=25/1");
    let info: VideoInfo = caps::info(&caps);
    let [width, height] = [info.width(), info.height()].map(|side| side as usize);
    let [left, top, across, down] = [width * 3 / 8, height / 2, width / 4, height / 4].map(|length| length & !1);
    let code = |c: usize, x: usize, y: usize| {
        let scale = |own: u32, whole: usize| whole.div_ceil(own as usize);
        let (x, y) = (x * scale(info.comp_width(c as u8), width), y * scale(info.comp_height(c as u8), height));
        let grey = (20 + 50 * x / width + 20 * y / height + 12 * number as usize) as f64;
        let inside = (left..left + across).contains(&x) && (top..top + down).contains(&y);
        match (info.is_yuv(), inside) {
            (true, true) => [81.0, 90.0, 240.0, 255.0][c],
            (true, false) => [grey, 128.0, 128.0, 255.0][c],
            (false, true) => [255.0, 0.0, 0.0, 255.0][c],
            (false, false) => [grey, grey, grey, 255.0][c],
        }
    };
    let mut buffer = gst::Buffer::from_mut_slice(Samples::from_fn(&info, code).write(&info).bytes);
    let region = (left as u32, top as u32, across as u32, down as u32);
    VideoRegionOfInterestMeta::add(buffer.make_mut(), "box", region);
    buffer.make_mut().set_pts(PERIOD * number);
    buffer.make_mut().set_duration(PERIOD);
    gst::Sample::builder().buffer(&buffer).caps(&caps).build()
}

fn keep_alone(element: &gst::Element) {
    element.static_pad("sink").unwrap().add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, info| {
        let Some(gst::QueryViewMut::Caps(query)) = info.query_mut().map(|query| query.view_mut()) else {
            return gst::PadProbeReturn::Ok;
        };
        let host = caps::open("");
        let within = |filter: &gst::CapsRef| filter.intersect_with_mode(&host, gst::CapsIntersectMode::First);
        query.set_result(&query.filter().map_or(host.clone(), within));
        gst::PadProbeReturn::Handled
    });
}

pub type Sinks = BTreeMap<String, Vec<Received>>;

/// By the sinks' names. A failure is the text of the first error or warning.
pub fn run(launch: &str, input: &[gst::Sample]) -> Result<Sinks, String> {
    run_with(launch, input, |_| ())
}

/// `prepare` gets the pipeline before it starts.
pub fn run_with(launch: &str, input: &[gst::Sample], prepare: impl FnOnce(&gst::Bin)) -> Result<Sinks, String> {
    let pipeline = gst::parse::launch_full(launch, None, gst::ParseFlags::FATAL_ERRORS);
    let pipeline: gst::Bin = pipeline.map_err(|error| error.to_string())?.downcast().unwrap();
    let identities = pipeline.iterate_all_by_element_factory_name("identity").into_iter().flatten();
    identities.filter(|element| element.property("drop-allocation")).for_each(|element| keep_alone(&element));
    let sinks = Arc::new(Mutex::new(Sinks::new()));
    for sink in pipeline.iterate_sinks().into_iter().flatten() {
        sink.set_properties(&[("sync", &false), ("async", &false)]);
        if sink.is::<gst_app::AppSink>() {
            sink.set_property("wait-on-eos", false);
        }
        let (sinks, name) = (sinks.clone(), sink.name().to_string());
        sinks.lock().unwrap().insert(name.clone(), Vec::new());
        sink.static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
            let (buffer, caps) = (info.buffer().unwrap(), pad.current_caps().unwrap());
            let regions = buffer.iter_meta::<VideoRegionOfInterestMeta>().map(|meta| meta.rect().into()).collect();
            let (times, frame) = ([buffer.pts(), buffer.duration()], Frame::from_buffer(buffer, &caps::info(&caps)));
            sinks.lock().unwrap().get_mut(&name).unwrap().push(Received { caps, times, frame, regions });
            gst::PadProbeReturn::Ok
        });
    }
    prepare(&pipeline);

    let started = pipeline.set_state(gst::State::Playing);
    if let Some(source) = pipeline.by_name("source").and_downcast::<gst_app::AppSrc>().filter(|_| started.is_ok()) {
        // A failure is on the bus.
        let _ = input.iter().try_for_each(|sample| source.push_sample(sample).map(drop));
        let _ = source.end_of_stream();
    }
    let (bus, ends) =
        (pipeline.bus().unwrap(), [gst::MessageType::Eos, gst::MessageType::Error, gst::MessageType::Warning]);
    let end = bus.timed_pop_filtered(gst::ClockTime::from_seconds(120), &ends);
    pipeline.set_state(gst::State::Null).unwrap();
    match end.as_ref().map(|message| message.view()) {
        Some(gst::MessageView::Eos(_)) => Ok(std::mem::take(&mut sinks.lock().unwrap())),
        Some(gst::MessageView::Error(it)) => Err(format!("{}: {}", it.error(), it.debug().unwrap_or_default())),
        Some(gst::MessageView::Warning(it)) => Err(format!("{}: {}", it.error(), it.debug().unwrap_or_default())),
        _ => Err("it never ended".into()),
    }
}
