// SPDX-License-Identifier: MPL-2.0
//! Where frames and encoded buffers leave a pipeline.

use gst::prelude::*;
use gst_app::AppSink;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::sample::Sample;
use crate::{description, invalid};

const PULL_SLICE: gst::ClockTime = gst::ClockTime::from_mseconds(20);
const SINK_FRAMES: u32 = 2;
const DEVICE_CAPS: &str = "video/x-raw(memory:CUDAMemory); tensor/strided(memory:CUDAMemory)";
/// In the other formats of these, a decoder also needs the caps.
const PACKET_CAPS: &str = "video/x-h264, stream-format=byte-stream; video/x-h265, stream-format=byte-stream";

#[derive(IntoPyObject)]
pub enum Output {
    Frame(Sample),
    Encoded(Vec<u8>),
}

fn is_raw(fields: &gst::StructureRef) -> bool {
    fields.has_name("video/x-raw") || fields.has_name("tensor/strided")
}

impl Output {
    pub fn new(sample: &gst::Sample) -> PyResult<Self> {
        match sample.buffer().zip(sample.caps()) {
            Some((buffer, caps)) if !caps.iter().any(is_raw) => {
                Ok(Output::Encoded(buffer.map_readable().map_err(invalid)?.to_vec()))
            }
            _ => Sample::from_gst(sample).map(Output::Frame),
        }
    }
}

/// What a sink takes of what `pad` offers: device memory if it can, and else anything but raw video.
fn wanted(pad: &gst::Pad) -> PyResult<gst::Caps> {
    let offered = pad.query_caps(None);
    for caps in [DEVICE_CAPS, PACKET_CAPS] {
        let caps: gst::Caps = caps.parse().map_err(invalid)?;
        if offered.can_intersect(&caps) {
            return Ok(caps);
        }
    }
    if offered.is_empty() || offered.iter().any(is_raw) {
        let name = pad.path_string();
        return Err(invalid(format!("{name} gives nothing in CUDA device memory: put cudaupload after it")));
    }
    Ok(gst::Caps::new_any())
}

/// The search for the frame that is shown at a time: the last that starts no later.
#[derive(Default)]
struct Seek {
    target: Option<gst::ClockTime>,
    held: Option<gst::Sample>,
}

pub struct Sink {
    pub element: AppSink,
    /// Its own, or that of the element whose output was left unlinked.
    pub name: String,
    takes_frames: bool,
    seek: Mutex<Seek>,
}

impl Sink {
    /// Every `appsink` in `bin`, with a new one for each output that is unlinked.
    pub fn all_in(bin: &gst::Bin) -> PyResult<Vec<Sink>> {
        let mut sinks = Vec::new();
        for element in bin.iterate_recurse().into_iter().flatten().filter_map(|sink| sink.downcast::<AppSink>().ok()) {
            let peer = element.static_pad("sink").and_then(|pad| pad.peer());
            let caps = element.caps().or_else(|| wanted(&peer?).ok());
            let caps = caps.map_or_else(|| DEVICE_CAPS.parse().map_err(invalid), Ok)?;
            sinks.push(Sink::new(element.name().into(), element, &caps));
        }
        for element in description::elements(bin) {
            let (pads, parent) = (element.src_pads(), element.parent().and_downcast::<gst::Bin>());
            for (pad, parent) in pads.iter().filter(|pad| !pad.is_linked()).zip(parent.iter().cycle()) {
                let (caps, sink) = (wanted(pad)?, AppSink::builder().sync(false).build());
                parent.add(&sink).map_err(invalid)?;
                element.link_pads(Some(&pad.name()), &sink, None).map_err(invalid)?;
                let name = element.name();
                sinks.push(Sink::new(
                    if pads.len() > 1 { format!("{name}.{}", pad.name()) } else { name.into() },
                    sink,
                    &caps,
                ));
            }
        }
        Ok(sinks)
    }

    fn new(name: String, element: AppSink, caps: &gst::Caps) -> Sink {
        let takes_frames = caps.iter().any(is_raw);
        element.set_property("enable-last-sample", false);
        element.set_max_buffers(if element.max_buffers() == 0 { SINK_FRAMES } else { element.max_buffers() });
        element.set_caps(Some(caps));
        // After a seek, packets must start at the key frame before it.
        element.set_drop_out_of_segment(takes_frames);
        Sink { element, name, takes_frames, seek: Mutex::default() }
    }

    /// Runs `seek` while nothing is pulled. The next frame is then the one that is shown at `target`.
    pub fn seeking(sinks: &[std::sync::Arc<Sink>], target: gst::ClockTime, seek: impl FnOnce() -> bool) -> bool {
        let states: Vec<_> = sinks.iter().map(|sink| sink.seek.lock()).collect();
        let done = seek();
        for (sink, mut state) in sinks.iter().zip(states).filter(|_| done) {
            *state = Seek { target: sink.takes_frames.then_some(target), held: None };
        }
        done
    }

    /// The stream time, which seeks are in, of a timestamp. They differ in a file whose first frame is not at 0.
    pub fn stream_time(&self, pts: gst::ClockTime) -> Option<gst::ClockTime> {
        let event = self.element.static_pad("sink")?.sticky_event::<gst::event::Segment>(0)?;
        match event.segment().downcast_ref::<gst::ClockTime>()?.to_stream_time_full(pts)? {
            gst::Signed::Positive(time) => Some(time),
            gst::Signed::Negative(_) => Some(gst::ClockTime::ZERO),
        }
    }

    /// The next sample, `Some(None)` at the end, or `None` after a short sleep.
    ///
    /// Containers round times, so the frame before a seek's target can seem to last into it. Only the next one tells.
    pub fn next(&self) -> Option<Option<gst::Sample>> {
        let mut seek = self.seek.lock();
        if seek.target.is_none() && seek.held.is_some() {
            return Some(seek.held.take());
        }
        // The sink changes its own sample after a flush, whoever else holds it.
        let Some(sample) = self.element.try_pull_sample(PULL_SLICE).map(|sample| sample.copy()) else {
            // A sink that has yet to start also says that it has ended.
            let ended = self.element.is_eos() && self.element.current_state() >= gst::State::Paused;
            let next = ended.then(|| seek.held.take());
            parking_lot::MutexGuard::unlock_fair(seek);
            return next;
        };
        let pts = sample.buffer().and_then(|buffer| buffer.pts());
        if pts.zip(seek.target).is_some_and(|(pts, target)| pts <= target) {
            seek.held = Some(sample);
            return None;
        }
        seek.target = None;
        Some(if seek.held.is_some() { seek.held.replace(sample) } else { Some(sample) })
    }
}
