// SPDX-License-Identifier: MPL-2.0
//! Where frames and encoded buffers leave a pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use gst::prelude::*;
use gst_app::AppSink;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::sample::Sample;
use crate::{description, invalid};

const PULL_SLICE: gst::ClockTime = gst::ClockTime::from_mseconds(20);
const SINK_FRAMES: u32 = 2;
const DEVICE_CAPS: &str = "video/x-raw(memory:CUDAMemory); tensor/strided(memory:CUDAMemory)";
const HOST_CAPS: &str = "video/x-raw; tensor/strided";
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

/// Whether the last of our elements before `pad` is `cudadownload`, which can also pass device memory through.
fn follows_download(pad: &gst::Pad) -> bool {
    let upstream = |element: &gst::Element| match &element.sink_pads()[..] {
        [only] => only.peer()?.parent_element(),
        _ => None,
    };
    let names = std::iter::successors(pad.parent_element(), upstream).filter_map(|element| element.factory());
    let mut names = names.map(|factory| factory.name());
    names.find(|name| name.contains("cuda")).is_some_and(|name| name.ends_with("download"))
}

/// What a sink takes of what `pad` offers: device memory unless it has just left there, and then host memory.
fn wanted(pad: &gst::Pad) -> PyResult<gst::Caps> {
    let offered = pad.query_caps(None);
    let [first, second] = if follows_download(pad) { [HOST_CAPS, DEVICE_CAPS] } else { [DEVICE_CAPS, HOST_CAPS] };
    for caps in [first, PACKET_CAPS, second] {
        let caps: gst::Caps = caps.parse().map_err(invalid)?;
        if offered.can_intersect(&caps) {
            return Ok(caps);
        }
    }
    if offered.is_empty() || offered.iter().any(is_raw) {
        let name = pad.path_string();
        return Err(invalid(format!("{name} gives nothing in CUDA or host memory: put cudaupload after it")));
    }
    Ok(gst::Caps::new_any())
}

/// The search for the frame that is shown at a time: the last that starts no later.
#[derive(Default)]
struct Seek {
    target: Option<gst::ClockTime>,
    held: Option<gst::Sample>,
}

/// The frames that wait in a sink. Before GStreamer 1.28, `appsink` counts neither them nor those that it drops.
#[derive(Default)]
struct Backlog {
    waiting: AtomicI64,
    dropped: AtomicU64,
    is_live: Mutex<Option<bool>>,
}

impl Backlog {
    fn is_live(&self, pad: &gst::Pad) -> bool {
        let known = *self.is_live.lock();
        known.unwrap_or_else(|| {
            let mut latency = gst::query::Latency::new();
            let answer = pad.peer_query(&mut latency).then(|| latency.result().0);
            *self.is_live.lock() = answer;
            answer == Some(true)
        })
    }

    /// Has each live frame that finds the sink full push the oldest out.
    fn watch(self: &Arc<Self>, pad: &gst::Pad) {
        let this = self.clone();
        pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_FLUSH, move |pad, info| {
            if info.buffer().is_none() {
                this.waiting.store(0, Ordering::Relaxed);
            } else if let Some(sink) = pad.parent().and_downcast::<AppSink>()
                && this.waiting.fetch_add(1, Ordering::Relaxed) >= i64::from(sink.max_buffers())
                && this.is_live(pad)
            {
                // With none there, the sink has left some out by itself.
                let oldest = sink.try_pull_sample(gst::ClockTime::ZERO);
                this.waiting.fetch_sub(1, Ordering::Relaxed);
                this.dropped.fetch_add(oldest.is_some().into(), Ordering::Relaxed);
            }
            gst::PadProbeReturn::Ok
        });
    }
}

/// A copy whose timestamp is its stream's time. The sink changes its own sample after a flush, whoever else holds it.
fn on_stream_clock(sample: &gst::Sample) -> gst::Sample {
    let (mut copy, segment) =
        (sample.copy(), sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>()));
    if let Some((mut buffer, segment)) = sample.buffer_owned().zip(segment)
        && let Some(time) = segment
            .to_stream_time_full(buffer.pts())
            .map(|time: gst::Signed<gst::ClockTime>| time.positive().unwrap_or_default())
        && buffer.pts() != Some(time)
    {
        let shared = buffer.clone();
        buffer.make_mut().set_pts(time);
        // The first buffer stays out of its pool.
        gst::ParentBufferMeta::add(buffer.make_mut(), &shared);
        copy.make_mut().set_buffer(Some(&buffer));
    }
    copy
}

pub struct Sink {
    pub element: AppSink,
    /// Its own, or that of the element whose output was left unlinked.
    pub name: String,
    takes_frames: bool,
    seek: Mutex<Seek>,
    backlog: Arc<Backlog>,
}

impl Sink {
    /// Every `appsink` in `bin`, with a new one for each output that is unlinked. With `drops`, live frames do not pile up.
    pub fn all_in(bin: &gst::Bin, drops: bool) -> PyResult<Vec<Sink>> {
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
        // A packet cannot be left out, since those after it need it.
        for sink in sinks.iter().filter(|sink| drops && sink.takes_frames) {
            sink.element.sink_pads().iter().for_each(|pad| sink.backlog.watch(pad));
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
        Sink { element, name, takes_frames, seek: Mutex::default(), backlog: Arc::default() }
    }

    /// Runs `seek` while nothing is pulled. The next frame is then the one that is shown at `target`.
    pub fn seeking(sinks: &[Arc<Sink>], target: gst::ClockTime, seek: impl FnOnce() -> bool) -> bool {
        let states: Vec<_> = sinks.iter().map(|sink| sink.seek.lock()).collect();
        let done = seek();
        for (sink, mut state) in sinks.iter().zip(states).filter(|_| done) {
            *state = Seek { target: sink.takes_frames.then_some(target), held: None };
        }
        done
    }

    /// The frames that gave way to newer ones.
    pub fn dropped(&self) -> u64 {
        self.backlog.dropped.load(Ordering::Relaxed)
    }

    pub fn forget_liveness(&self) {
        *self.backlog.is_live.lock() = None;
    }

    /// The next sample, `Some(None)` at the end, or `None` after a short sleep.
    ///
    /// Containers round times, so the frame before a seek's target can seem to last into it. Only the next one tells.
    pub fn next(&self) -> Option<Option<gst::Sample>> {
        let mut seek = self.seek.lock();
        if seek.target.is_none() && seek.held.is_some() {
            return Some(seek.held.take());
        }
        let Some(sample) = self.element.try_pull_sample(PULL_SLICE).as_ref().map(on_stream_clock) else {
            // A sink that has yet to start also says that it has ended.
            let ended = self.element.is_eos() && self.element.current_state() >= gst::State::Paused;
            let next = ended.then(|| seek.held.take());
            parking_lot::MutexGuard::unlock_fair(seek);
            return next;
        };
        self.backlog.waiting.fetch_sub(1, Ordering::Relaxed);
        let pts = sample.buffer().and_then(|buffer| buffer.pts());
        // The script may have sought elsewhere since, through PyGObject.
        let start = sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>()?.time());
        if pts.zip(seek.target.filter(|&target| start == Some(target))).is_some_and(|(pts, target)| pts <= target) {
            seek.held = Some(sample);
            return None;
        }
        seek.target = None;
        Some(if seek.held.is_some() { seek.held.replace(sample) } else { Some(sample) })
    }
}
