// SPDX-License-Identifier: MPL-2.0
//! One stream of a row: a source that pushes a ring of frames, the elements, and a sink.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use gst::prelude::*;
use parking_lot::Mutex;

use crate::rows::{Picture, Row, Source};
use crate::support::driver::{MAP_CUDA, mapped};
use crate::support::{self, Frame, caps};

pub const RING: usize = 8;
/// The sink keeps this many buffers, so that outputs leave the L2 cache.
pub const HELD: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Contender {
    Ours,
    Nvcodec,
    /// videoconvertscale on all cores.
    Cpu,
}

pub fn caps_of((format, [width, height]): Picture, on_device: bool) -> gst::Caps {
    let plain = caps::with(&caps::host(format, width, height), "pixel-aspect-ratio=1/1");
    if on_device { caps::on_device(&plain) } else { plain }
}

/// For runs so short that downloading the last frame would show. nvcodec's device map does not wait, which flatters it
/// a little.
pub fn finish_on_device(buffer: &gst::Buffer) {
    mapped(buffer.peek_memory(0), gst::ffi::GST_MAP_READ | MAP_CUDA, drop).unwrap();
}

fn launch_line(row: &Row, contender: Contender) -> String {
    let (prefix, properties) = match contender {
        Contender::Ours => ("rs", row.properties),
        Contender::Nvcodec => ("", if row.properties.starts_with("video-direction") { row.properties } else { "" }),
        Contender::Cpu => return format!("videoconvertscale n-threads=0{}", if row.queue { " ! queue" } else { "" }),
    };
    let parts = [
        (row.source != Source::Device, format!("{prefix}cudaupload {}", if row.converts() { "" } else { properties })),
        (row.converts(), format!("{prefix}cudaconvertscale {properties}")),
        (row.to_host, format!("{prefix}cudadownload")),
        (row.queue, "queue max-size-buffers=3 max-size-bytes=0 max-size-time=0".into()),
    ];
    parts.into_iter().filter_map(|(used, part)| used.then_some(part)).collect::<Vec<_>>().join(" ! ")
}

/// The frames that a row's streams push, and the context that they are in.
#[derive(Clone)]
pub struct Ring {
    buffers: Vec<gst::Buffer>,
    pub first: Arc<Frame>,
    context: Option<gst::Context>,
}

impl Ring {
    pub fn new(row: &Row, contender: Contender) -> Ring {
        let info = caps::info(&caps_of(row.from, false));
        let frames: Vec<Frame> =
            (0..RING).map(|seed| Frame::noise(&info, &mut fastrand::Rng::with_seed(seed as u64))).collect();
        let mut ring = Ring {
            buffers: frames.iter().map(Frame::to_buffer).collect(),
            first: Arc::new(frames[0].clone()),
            context: None,
        };
        if contender != Contender::Cpu {
            let upload =
                Row { source: Source::Pageable, to: row.from, to_host: false, queue: false, properties: "", ..*row };
            let mut chain = Chain::new(&upload, contender, &ring);
            let uploaded: Vec<_> =
                (0..if row.source == Source::Device { RING } else { 1 }).map(|_| chain.run(1)).collect();
            ring.context = chain.context();
            if row.source == Source::Device {
                ring.buffers = uploaded;
            }
        }
        ring
    }
}

#[derive(Default)]
struct Sink {
    held: VecDeque<gst::Buffer>,
    maps: bool,
    /// The buffers until the end of the run.
    awaited: usize,
}

pub struct Chain {
    pipeline: gst::Pipeline,
    pads: [gst::Pad; 2],
    ring: Ring,
    pool: Option<gst::BufferPool>,
    fresh: bool,
    sink: Arc<Mutex<Sink>>,
    last: mpsc::Receiver<gst::Buffer>,
    pushed: usize,
}

fn sink_pad(accepted: gst::Caps, sink: Arc<Mutex<Sink>>, last: mpsc::Sender<gst::Buffer>) -> gst::Pad {
    let template = gst::PadTemplate::new("sink", gst::PadDirection::Sink, gst::PadPresence::Always, &accepted).unwrap();
    gst::Pad::builder_from_template(&template)
        .event_function(|_, _, _| true)
        .query_function(|pad, parent, query| match query.view_mut() {
            gst::QueryViewMut::Allocation(allocation) => {
                allocation.add_allocation_meta::<gst_video::VideoMeta>(None);
                true
            }
            _ => gst::Pad::query_default(pad, parent, query),
        })
        .chain_function(move |_, _, buffer| {
            let mut sink = sink.lock();
            sink.awaited -= 1;
            if sink.maps {
                drop(buffer.map_readable().unwrap());
            }
            if sink.awaited == 0 {
                last.send(buffer.clone()).unwrap();
            }
            sink.held.push_back(buffer);
            if sink.held.len() > HELD {
                sink.held.pop_front();
            }
            Ok(gst::FlowSuccess::Ok)
        })
        .build()
}

impl Chain {
    /// Playing, with no caps yet.
    pub fn start(row: &Row, contender: Contender, ring: &Ring) -> Chain {
        let pipeline = gst::Pipeline::new();
        let elements: Vec<_> =
            launch_line(row, contender).split(" ! ").map(|part| gst::parse::launch(part).unwrap()).collect();
        pipeline.add_many(&elements).unwrap();
        ring.context.iter().for_each(|context| pipeline.set_context(context));
        elements.windows(2).for_each(|pair| pair[0].link(&pair[1]).unwrap());

        let (sink, (sender, last)) =
            (Arc::new(Mutex::new(Sink { maps: row.to_host, ..Sink::default() })), mpsc::channel());
        let pads =
            [gst::Pad::new(gst::PadDirection::Src), sink_pad(caps_of(row.to, !row.to_host), sink.clone(), sender)];
        pads.iter().for_each(|pad| pad.set_active(true).unwrap());
        pads[0].link(&elements[0].static_pad("sink").unwrap()).unwrap();
        elements[elements.len() - 1].static_pad("src").unwrap().link(&pads[1]).unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        pads[0].push_event(gst::event::StreamStart::new("bench"));
        Chain {
            pipeline,
            pads,
            ring: ring.clone(),
            pool: None,
            fresh: row.source == Source::Fresh,
            sink,
            last,
            pushed: 0,
        }
    }

    pub fn negotiate(&mut self, row: &Row) {
        let input = caps_of(row.from, row.source == Source::Device);
        self.pads[0].push_event(gst::event::Caps::new(&input));
        self.pads[0].push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        if row.source == Source::Pool {
            let mut query = gst::query::Allocation::new(Some(&input), true);
            assert!(self.pads[0].peer_query(&mut query));
            let (pool, size, min, max) = query.allocation_pools().next().unwrap();
            let pool = pool.unwrap();
            let mut config = pool.config();
            config.set_params(Some(&input), size, min, max);
            pool.set_config(config).unwrap();
            pool.set_active(true).unwrap();
            self.pool = Some(pool);
        }
    }

    pub fn new(row: &Row, contender: Contender, ring: &Ring) -> Chain {
        let mut chain = Chain::start(row, contender, ring);
        chain.negotiate(row);
        chain
    }

    fn context(&self) -> Option<gst::Context> {
        ["gst.cuda.context", "gst.rscuda.context"].into_iter().find_map(|name| {
            let mut query = gst::query::Context::new(name);
            self.pads[0].peer_query(&mut query).then(|| query.context_owned())?
        })
    }

    pub fn converter(&self) -> gst::Element {
        self.pipeline.children().into_iter().find(|element| element.has_property("add-borders")).unwrap()
    }

    pub fn output_caps(&self) -> gst::Caps {
        self.pads[1].current_caps().unwrap()
    }

    fn push(&mut self) {
        let frame = &self.ring.buffers[self.pushed % RING];
        let buffer = match &self.pool {
            // Neither `malloc` nor drawing the frame is the chain's time, so only the GstMemory is new.
            None if self.fresh => gst::Buffer::from_slice(frame.clone().into_mapped_buffer_readable().unwrap()),
            None => frame.clone(),
            Some(pool) => {
                let mut buffer = pool.acquire_buffer(None).unwrap();
                let mut map = buffer.get_mut().unwrap().map_writable().unwrap();
                // A real source draws each frame, but that time is not the chain's.
                if self.pushed < RING {
                    map.copy_from_slice(&frame.map_readable().unwrap());
                }
                drop(map);
                buffer
            }
        };
        self.pushed += 1;
        if let Err(flow) = self.pads[0].push(buffer) {
            panic!("{flow}: {:?}", self.pipeline.bus().unwrap().pop_filtered(&[gst::MessageType::Error]));
        }
    }

    /// Returns the last output, which may not be complete yet.
    pub fn push_all(&mut self, frames: usize) -> gst::Buffer {
        self.sink.lock().awaited = frames;
        (0..frames).for_each(|_| self.push());
        self.last.recv().unwrap()
    }

    /// Pushes frames, and returns the last one once the CPU can read it.
    pub fn run(&mut self, frames: usize) -> gst::Buffer {
        let last = self.push_all(frames);
        drop(last.map_readable().unwrap());
        last
    }

    pub fn run_on_device(&mut self, frames: usize) {
        finish_on_device(&self.push_all(frames));
    }

    /// Until every buffer in use exists and has come back, and the kernel for this geometry has been compiled.
    pub fn warm_up(&mut self) {
        for _ in 0..2 {
            (0..RING).for_each(|_| drop(self.run(1)));
            support::wait_for_compiles();
        }
        self.run(2 * RING);
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).unwrap();
        self.sink.lock().held.clear();
        self.pool.iter().for_each(|pool| pool.set_active(false).unwrap());
    }
}
