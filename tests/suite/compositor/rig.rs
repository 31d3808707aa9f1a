// SPDX-License-Identifier: MPL-2.0

//! A compositor with a pad of the test's own on each side, so that the test decides when everything happens.

use std::sync::mpsc;
use std::time::Duration;

use gst::prelude::*;

use crate::reference::Samples;
use crate::support::{self, Frame, caps};

pub const PATIENCE: Duration = Duration::from_secs(120);

/// The start of a frame, at the 30 a second that the suite's caps have.
pub fn time(frame: u64) -> gst::ClockTime {
    gst::ClockTime::SECOND * frame / 30
}

/// Sets properties as a launch line has them.
pub fn set(object: &impl IsA<gst::Object>, properties: &str) {
    for (name, value) in properties.split_whitespace().map(|word| word.split_once('=').unwrap()) {
        object.upcast_ref().set_property_from_str(name, value);
    }
}

/// A device frame of one grey, and its caps.
pub fn grey(code: u8, width: u32, height: u32) -> (gst::Caps, gst::Buffer) {
    support::init();
    let caps = caps::host("GRAY8", width, height);
    let mut frame = Frame::zeroed(&caps::info(&caps));
    frame.bytes.fill(code);
    (caps, frame.to_pitched_device_buffer())
}

/// The x, y, width and height of the smallest box that holds all of one code in a first plane.
pub fn bounds(samples: &Samples, code: u8) -> Option<[usize; 4]> {
    let plane = &samples.planes[0];
    let places = || (0..plane.values.len()).filter(|&i| plane.values[i] == f64::from(code));
    let (columns, rows) = (|| places().map(|i| i % plane.width), || places().map(|i| i / plane.width));
    let (x, y) = (columns().min()?, rows().min()?);
    Some([x, y, columns().max()? + 1 - x, rows().max()? + 1 - y])
}

/// One input, and the upstream events that have reached it.
pub struct Feed {
    pub pad: gst::Pad,
    pub source: gst::Pad,
    pub events: mpsc::Receiver<gst::Event>,
}

impl Feed {
    pub fn set_caps(&self, host: &gst::Caps) {
        self.source.push_event(gst::event::Caps::new(&caps::on_device(host)));
    }

    pub fn try_push(&self, buffer: &gst::Buffer, frame: u64) -> Result<gst::FlowSuccess, gst::FlowError> {
        let mut buffer = buffer.clone();
        buffer.make_mut().set_pts(time(frame));
        buffer.make_mut().set_duration(time(frame + 1) - time(frame));
        self.source.push(buffer)
    }

    #[track_caller]
    pub fn push(&self, buffer: &gst::Buffer, frame: u64) {
        self.try_push(buffer, frame).unwrap();
    }

    pub fn end(&self) {
        self.source.push_event(gst::event::Eos::new());
    }
}

pub struct Output {
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
}

impl Output {
    pub fn frame(&self) -> Frame {
        Frame::from_buffer(&self.buffer, &caps::info(&self.caps))
    }

    pub fn bounds(&self, code: u8) -> Option<[usize; 4]> {
        bounds(&self.samples(), code)
    }

    pub fn samples(&self) -> Samples {
        Samples::read(&self.frame())
    }
}

pub struct Rig {
    pub element: gst::Element,
    pub sink: gst::Pad,
    pub bus: gst::Bus,
    /// A live rig's time stands still until the test moves it.
    pub clock: Option<gst_check::TestClock>,
    /// `None` is the end of the stream.
    outputs: mpsc::Receiver<Option<Output>>,
}

impl Rig {
    /// `output` has the fields that downstream insists on.
    pub fn new(properties: &str, output: &str) -> Rig {
        Self::start(properties, output, None)
    }

    pub fn live(properties: &str, output: &str) -> Rig {
        support::init();
        Self::start(properties, output, Some(gst_check::TestClock::new()))
    }

    fn start(properties: &str, output: &str, clock: Option<gst_check::TestClock>) -> Rig {
        support::init();
        let (element, bus) =
            (gst::parse::launch(&format!("rscudacompositor name=wall {properties}")).unwrap(), gst::Bus::new());
        let accepted = caps::on_device(&caps::open(output));
        let template =
            gst::PadTemplate::new("sink", gst::PadDirection::Sink, gst::PadPresence::Always, &accepted).unwrap();
        let (frames, outputs) = mpsc::channel();
        let ends = frames.clone();
        let sink = gst::Pad::builder_from_template(&template)
            .event_function(move |_, _, event| event.type_() != gst::EventType::Eos || ends.send(None).is_ok())
            .chain_function(move |pad, _, buffer| {
                let caps = pad.current_caps().unwrap();
                frames
                    .send(Some(Output { buffer, caps }))
                    .map(|()| gst::FlowSuccess::Ok)
                    .or(Err(gst::FlowError::Flushing))
            })
            .build();
        sink.set_active(true).unwrap();
        element.static_pad("src").unwrap().link(&sink).unwrap();
        element.set_bus(Some(&bus));
        element.set_clock(clock.as_ref()).unwrap();
        element.set_state(gst::State::Playing).unwrap();
        Rig { element, sink, bus, clock, outputs }
    }

    /// A new pad, with no stream yet. The compositor waits for it.
    pub fn request(&self, properties: &str) -> Feed {
        let (pad, (sender, events), live) =
            (self.element.request_pad_simple("sink_%u").unwrap(), mpsc::channel(), self.clock.is_some());
        set(&pad, properties);
        let source = gst::Pad::builder(gst::PadDirection::Src)
            .event_function(move |_, _, event| sender.send(event).is_ok())
            .query_function(move |pad, parent, query| match query.view_mut() {
                gst::QueryViewMut::Latency(latency) => {
                    latency.set(live, gst::ClockTime::ZERO, None);
                    true
                }
                _ => gst::Pad::query_default(pad, parent, query),
            })
            .build();
        source.set_active(true).unwrap();
        source.link(&pad).unwrap();
        source.push_event(gst::event::StreamStart::new(&pad.name()));
        Feed { pad, source, events }
    }

    pub fn add(&self, host: &gst::Caps, properties: &str) -> Feed {
        let feed = self.request(properties);
        feed.set_caps(host);
        feed.source.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        feed
    }

    /// A new pad, and a frame of one grey for it.
    pub fn add_grey(&self, code: u8, [width, height]: [u32; 2], properties: &str) -> (Feed, gst::Buffer) {
        let (caps, buffer) = grey(code, width, height);
        (self.add(&caps, properties), buffer)
    }

    /// Gives each input its frame, and takes the output.
    #[track_caller]
    pub fn step(&self, inputs: &[(Feed, gst::Buffer)], frame: u64) -> Output {
        inputs.iter().for_each(|(feed, buffer)| feed.push(buffer, frame));
        self.pull()
    }

    pub fn remove(&self, feed: Feed) {
        self.element.release_request_pad(&feed.pad);
    }

    /// `None` at the end of the stream.
    #[track_caller]
    pub fn next(&self) -> Option<Output> {
        self.outputs.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no output: {:?}", self.posted(Duration::ZERO)))
    }

    #[track_caller]
    pub fn pull(&self) -> Output {
        self.next().unwrap_or_else(|| panic!("the stream ended: {:?}", self.posted(Duration::ZERO)))
    }

    /// For a live rig: lets the time for the next output run out.
    pub fn time_out(&self) -> Output {
        let (clock, mut output) = (self.clock.as_ref().unwrap(), None);
        support::repeat_until("an output", || {
            // The compositor pushes a frame before it waits for the next, so that wait is never ended here.
            let wait = clock.peek_next_pending_id();
            output = self.outputs.try_recv().ok().flatten();
            if let Some(wait) = wait.filter(|_| output.is_none()) {
                clock.set_time(wait.time().max(clock.time()));
                clock.process_id(&wait);
                // That has taken the reference, which its binding does not know.
                std::mem::forget(wait);
            }
            output.is_some()
        });
        output.unwrap()
    }

    fn posted(&self, patience: Duration) -> Option<String> {
        let kinds = [gst::MessageType::Error, gst::MessageType::Warning];
        match self.bus.timed_pop_filtered(gst::ClockTime::try_from(patience).unwrap(), &kinds)?.view() {
            gst::MessageView::Error(error) => Some(error.error().to_string()),
            gst::MessageView::Warning(warning) => Some(warning.error().to_string()),
            _ => None,
        }
    }

    /// Waits for an error or a warning, which must have all these words.
    #[track_caller]
    pub fn complains(&self, words: &[&str]) {
        let said = self.posted(PATIENCE).unwrap_or_default();
        assert!(said.starts_with("wall could not ") && words.iter().all(|word| said.contains(word)), "{said}");
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.element.set_state(gst::State::Null);
        self.bus.set_flushing(true);
    }
}
