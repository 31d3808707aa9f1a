// SPDX-License-Identifier: MPL-2.0
//! One pass through a file with GStreamer's demuxers and parsers, which lists the packets of its first video track.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};
use parking_lot::{Condvar, Mutex};

use super::store::{Location, Store};
use super::{Failure, Result, Signals, container, factories};
use crate::bitstream::{Headers, Key, Syntax};
use crate::quicktime;

/// A demuxer's packet is a part of one of its last few reads.
const RECENT_READS: usize = 4;
const QUICKTIME: [&str; 2] = ["video/quicktime", "application/x-3gp"];
const CUT_SHORT: &str = "the file is cut short";

pub struct Packet {
    pub location: Location,
    pub headers: Headers,
    /// Its place in [`Track::caps`].
    pub caps: u32,
    /// The time at which it is shown, or else decoded.
    pub time: Option<i64>,
    pub has_pts: bool,
    pub is_flagged_key: bool,
    /// Whether an edit list leaves it out.
    pub is_edited_out: bool,
    /// Whether packets were lost just before it.
    pub follows_loss: bool,
}

#[derive(Default)]
pub struct Track {
    pub store: Store,
    pub packets: Vec<Packet>,
    pub caps: Vec<gst::Caps>,
    pub orientation: String,
    /// The time at which the packet that is shown last ends.
    pub end: Option<i64>,
    /// Why it ends before it should.
    pub cut: Option<String>,
    pub is_transport_stream: bool,
}

#[derive(Default)]
struct State {
    track: Track,
    container: Option<gst::Structure>,
    segment: gst::FormattedSegment<gst::ClockTime>,
    syntax: Option<Syntax>,
    /// The addresses of each, its offset in the file, and the buffer that keeps those addresses its own.
    reads: VecDeque<(Range<usize>, u64, gst::Buffer)>,
    file: Option<Arc<File>>,
    /// See [`container::transport_gaps`].
    gaps: Vec<u64>,
    /// How many of the next packets may border on the last gap: one in the parser, one in the demuxer, and the next.
    doubtful: u8,
    has_video: bool,
    has_other_track: bool,
    error: Option<String>,
    is_over: bool,
    /// A pad does not keep its peer alive.
    end: Option<gst::Pad>,
}

#[derive(Default)]
struct Scan {
    state: Mutex<State>,
    changed: Condvar,
}

impl State {
    fn container_is(&self, names: &[&str]) -> bool {
        self.container.as_ref().is_some_and(|container| names.contains(&container.name().as_str()))
    }

    /// A read ends at each gap, so that the packets which come next are those round it.
    fn note_read(&mut self, buffer: &mut gst::Buffer) {
        let (offset, later) = (buffer.offset(), self.gaps.partition_point(|&gap| gap <= buffer.offset()));
        if self.gaps[..later].last() == Some(&offset) {
            self.doubtful = 3;
        }
        if let Some(length) = self.gaps.get(later).map(|gap| (gap - offset) as usize).filter(|&to| to < buffer.size()) {
            buffer.make_mut().set_size(length);
        }
        if let Ok(bytes) = buffer.map_readable() {
            self.reads.truncate(RECENT_READS - 1);
            self.reads.push_front((
                bytes.as_ptr() as usize..bytes.as_ptr() as usize + bytes.len(),
                offset,
                buffer.clone(),
            ));
        }
    }

    fn locate(&mut self, bytes: &[u8]) -> std::io::Result<Location> {
        let start = bytes.as_ptr() as usize;
        match self.reads.iter().find(|(read, ..)| read.start <= start && start + bytes.len() <= read.end) {
            Some((read, offset, _)) => {
                let offset = offset + (start - read.start) as u64;
                Ok(Location { offset, size: bytes.len() as u32, is_copied: false })
            }
            None => self.track.store.copy(bytes),
        }
    }

    fn add(&mut self, buffer: &gst::BufferRef) -> std::result::Result<(), String> {
        let bytes = buffer.map_readable().map_err(|error| error.to_string())?;
        let syntax = self.syntax.ok_or("its video track has no format")?;
        let location =
            self.locate(&bytes).map_err(|error| format!("its packets cannot be copied to TMPDIR: {error}"))?;
        // Other demuxers' segments say nothing of the file, and may change as they find its tracks.
        let (has_edits, time) = (self.container_is(&QUICKTIME), buffer.pts().or(buffer.dts()));
        let time = if has_edits { self.segment.to_running_time_full(time) } else { time.map(gst::Signed::Positive) };
        let time = time.and_then(|time| i64::try_from(time).ok());
        let is_outside = |pts| Some(pts) < self.segment.start() || self.segment.stop().is_some_and(|stop| pts >= stop);
        let is_edited_out = has_edits && buffer.pts().is_some_and(is_outside);
        let follows_loss = buffer.flags().contains(gst::BufferFlags::DISCONT)
            && self.container_is(&["video/mpegts", "video/x-matroska", "video/webm"])
            && !self.track.packets.is_empty();
        let is_flagged_key = !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT);
        let mut headers = syntax.read(&bytes, is_flagged_key);
        // A byte stream has its parameter sets nowhere else.
        if syntax.has_nal_units() && syntax.length_size.is_none() && !headers.has_parameters {
            headers.key = Key::No;
        }
        if let Some((time, duration)) = time.zip(buffer.duration()).filter(|_| !is_edited_out) {
            self.track.end = self.track.end.max(Some(time.saturating_add_unsigned(duration.nseconds())));
        }
        self.track.packets.push(Packet {
            location,
            headers,
            caps: self.track.caps.len() as u32 - 1,
            time,
            has_pts: buffer.pts().is_some(),
            is_flagged_key,
            is_edited_out,
            follows_loss: follows_loss || self.doubtful > 0,
        });
        self.doubtful = self.doubtful.saturating_sub(1);
        Ok(())
    }

    fn set_caps(&mut self, caps: gst::Caps) {
        self.syntax = Some(Syntax::of(&caps));
        if self.track.caps.last() != Some(&caps) {
            self.track.caps.push(caps);
        }
    }

    fn follow(&mut self, event: &gst::Event) {
        match event.view() {
            gst::EventView::Caps(event) => self.set_caps(event.caps_owned()),
            gst::EventView::Segment(event) => {
                self.segment = event.segment().downcast_ref().cloned().unwrap_or_default();
            }
            gst::EventView::Tag(event) => {
                if let Some(tag) = event.tag().get::<gst::tags::ImageOrientation>() {
                    self.track.orientation = tag.get().into();
                }
            }
            _ => (),
        }
    }
}

impl Scan {
    fn end(&self, error: Option<String>) {
        let mut state = self.state.lock();
        state.error = state.error.take().or(error);
        state.is_over = true;
        self.changed.notify_all();
    }

    /// Lists what passes `pad`. With `keys_only`, only key frames go on.
    fn record(self: &Arc<Self>, pad: &gst::Pad, keys_only: bool) {
        let this = self.clone();
        pad.add_probe(PadProbeType::BUFFER | PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
            if let Some(buffer) = info.buffer() {
                let added = this.state.lock().add(buffer);
                added.unwrap_or_else(|error| this.end(Some(error)));
                if keys_only && buffer.flags().contains(gst::BufferFlags::DELTA_UNIT) {
                    return PadProbeReturn::Handled;
                }
            } else if let Some(event) = info.event() {
                this.state.lock().follow(event);
            }
            PadProbeReturn::Ok
        });
    }

    /// The pad that ends the chain. With `completes`, its caps are those of the packet that was listed last.
    fn last_pad(self: &Arc<Self>, caps: &gst::Caps, completes: bool) -> Result<gst::Pad> {
        let template = gst::PadTemplate::new("sink", gst::PadDirection::Sink, gst::PadPresence::Always, caps)?;
        let this = Arc::downgrade(self);
        let follow = move |_: &gst::Pad, _: Option<&gst::Object>, event: gst::Event| {
            match (this.upgrade(), event.view()) {
                (Some(this), gst::EventView::Eos(_)) => this.end(None),
                (Some(this), gst::EventView::Caps(event)) if completes => {
                    let mut state = this.state.lock();
                    state.set_caps(event.caps_owned());
                    let Track { packets, caps, .. } = &mut state.track;
                    packets.last_mut().into_iter().for_each(|packet| packet.caps = caps.len() as u32 - 1);
                }
                _ => (),
            }
            true
        };
        let pad = gst::Pad::builder_from_template(&template).chain_function(|_, _, _| Ok(gst::FlowSuccess::Ok));
        let pad = pad.event_function(follow).build();
        pad.set_active(true)?;
        self.state.lock().end = Some(pad.clone());
        Ok(pad)
    }

    /// Links the video track. Where the container holds whole frames, they are listed as they lie in the file, and a
    /// parser sees only the key frames, for what their headers add to the caps.
    fn take_track(self: &Arc<Self>, bin: &gst::Bin, pad: &gst::Pad, caps: &gst::Caps, is_demuxed: bool) -> Result<()> {
        let (syntax, fields) = (Syntax::of(caps), caps.structure(0).ok_or("a track has no format")?);
        let is_stream = !is_demuxed || self.state.lock().container_is(&["video/mpegts", "video/mpeg"]);
        if !is_stream && !syntax.has_nal_units() {
            self.record(pad, false);
            return link(pad, &self.last_pad(&gst::Caps::new_any(), false)?);
        }
        let missing = || format!("no parser for {} is installed (gst-plugins-bad has most)", fields.name());
        let parser = factories::parser(caps).ok_or_else(missing)?.create().build()?;
        let is_framed = syntax.length_size.is_some();
        let mut wanted = gst::Caps::new_empty_simple(fields.name());
        if syntax.has_nal_units() {
            wanted.make_mut().set("alignment", "au");
            wanted.make_mut().set("stream-format", fields.get::<&str>("stream-format").unwrap_or("byte-stream"));
            parser.set_property("config-interval", if is_framed { 0 } else { -1 });
        }
        let output = parser.static_pad("src").ok_or("the parser has no output")?;
        self.record(if is_framed { pad } else { &output }, is_framed);
        add(bin, &parser)?;
        link(&output, &self.last_pad(&wanted, is_framed)?)?;
        start(pad, &parser)
    }

    fn plug(self: &Arc<Self>, pad: &gst::Pad, caps: &gst::Caps, is_demuxed: bool) -> Result<()> {
        let bin = pad.parent_element().and_then(|element| element.parent()).and_downcast::<gst::Bin>();
        let (Some(bin), Some(fields)) = (bin, caps.structure(0)) else { return Ok(()) };
        if let Some(factory) = factories::demuxer(caps).filter(|_| !is_demuxed) {
            let file = self.state.lock().file.clone().filter(|_| fields.has_name("video/mpegts"));
            let gaps = file.map_or(Ok(Vec::new()), |file| container::transport_gaps(&file, fields))?;
            let mut state = self.state.lock();
            (state.container, state.gaps) = (Some(fields.to_owned()), gaps);
            drop(state);
            let (demuxer, this) = (factory.create().build()?, self.clone());
            quicktime::mend(&demuxer);
            add(&bin, &demuxer)?;
            demuxer.connect_pad_added(move |_, pad| {
                this.plug_or_end(pad, &pad.current_caps().unwrap_or_else(|| pad.query_caps(None)), true);
            });
            if let Some(only) = demuxer.static_pad("src") {
                self.state.lock().has_video = true;
                self.record(&only, false);
                link(&only, &self.last_pad(&gst::Caps::new_any(), false)?)?;
            }
            let this = self.clone();
            demuxer.connect_no_more_pads(move |_| {
                if !this.state.lock().has_video {
                    this.end(None);
                }
            });
            return start(pad, &demuxer);
        }
        if !["video/", "image/"].iter().any(|kind| fields.name().starts_with(kind)) {
            self.state.lock().has_other_track = true;
            return if is_demuxed { Ok(()) } else { Err(format!("it has no video: it is {}", fields.name()).into()) };
        }
        let is_first = !std::mem::replace(&mut self.state.lock().has_video, true);
        if is_first { self.take_track(&bin, pad, caps, is_demuxed) } else { Ok(()) }
    }

    fn plug_or_end(self: &Arc<Self>, pad: &gst::Pad, caps: &gst::Caps, is_demuxed: bool) {
        if let Err(Failure::Cause(cause)) = self.plug(pad, caps, is_demuxed) {
            self.end(Some(cause));
        }
    }

    fn note_reads(self: &Arc<Self>, pad: &gst::Pad) {
        let this = self.clone();
        pad.add_probe(PadProbeType::BUFFER, move |_, info| {
            info.buffer_mut().into_iter().for_each(|buffer| this.state.lock().note_read(buffer));
            PadProbeReturn::Ok
        });
    }

    fn wait(&self, signals: &mut Signals) -> Result<()> {
        while self.changed.wait_while_for(&mut self.state.lock(), |state| !state.is_over, Signals::INTERVAL).timed_out()
        {
            signals.check()?;
        }
        Ok(())
    }

    fn run(self: &Arc<Self>, source: &gst::Element, signals: &mut Signals) -> Result<()> {
        let (pipeline, typefind) = (gst::Pipeline::new(), gst::ElementFactory::make("typefind").build()?);
        pipeline.add_many([source, &typefind])?;
        source.link(&typefind)?;
        let this = self.clone();
        typefind.connect("have-type", false, move |values| {
            let (typefind, caps) = (values[0].get::<gst::Element>().ok()?, values[2].get().ok()?);
            this.plug_or_end(&typefind.static_pad("src")?, &caps, false);
            None
        });
        let this = self.clone();
        pipeline.bus().ok_or("the pipeline has no bus")?.set_sync_handler(move |_, message| {
            if let gst::MessageView::Error(error) = message.view() {
                this.end(Some(error.error().to_string()));
            }
            gst::BusSyncReply::Drop
        });
        let result = match pipeline.set_state(gst::State::Paused) {
            Ok(gst::StateChangeSuccess::NoPreroll) => Err("it is a live stream, which gstcuda.Pipeline plays".into()),
            Ok(_) => self.wait(signals),
            Err(_) => Err(self.state.lock().error.take().unwrap_or("it cannot be read".into()).into()),
        };
        let _ = pipeline.set_state(gst::State::Null);
        // Until the demuxer has stopped, it may add a parser.
        for _ in 0..2 {
            pipeline.children().iter().for_each(|element| _ = element.set_state(gst::State::Null));
        }
        result
    }
}

fn link(from: &gst::Pad, to: &gst::Pad) -> Result<()> {
    from.link_full(to, gst::PadLinkCheck::empty()).map(drop).map_err(|error| error.to_string().into())
}

/// The bin may still be starting. If it started a demuxer too, it and the thread of `typefind` would wait for each other.
fn add(bin: &gst::Bin, element: &gst::Element) -> Result<()> {
    element.set_locked_state(true);
    Ok(bin.add(element)?)
}

/// Starts `element` behind `pad`. One that fails says why on the bus.
fn start(pad: &gst::Pad, element: &gst::Element) -> Result<()> {
    link(pad, &element.static_pad("sink").ok_or("an element has no input")?)?;
    element.set_state(gst::State::Paused).map(drop).map_err(|_| format!("{} did not start", element.name()).into())
}

pub enum Origin<'a> {
    File(&'a Path),
    Uri(&'a str),
}

pub fn scan(origin: Origin, signals: &mut Signals) -> Result<Track> {
    let scan = Arc::new(Scan::default());
    let (source, file) = match origin {
        Origin::File(path) => {
            let (store, file) = Store::of_file(path)?;
            if file.metadata()?.len() == 0 {
                return Err("it is empty".into());
            }
            let (file, mut state) = (Arc::new(file), scan.state.lock());
            (state.track.store, state.file) = (store, Some(file.clone()));
            // GStreamer takes only paths that are UTF-8.
            let location = format!("/proc/self/fd/{}", file.as_raw_fd());
            let source = gst::ElementFactory::make("filesrc").property("location", location).build()?;
            source.src_pads().iter().for_each(|pad| scan.note_reads(pad));
            (source, Some(file))
        }
        Origin::Uri(uri) => (gst::Element::make_from_uri(gst::URIType::Src, uri, None)?, None),
    };
    scan.run(&source, signals)?;
    let mut state = std::mem::take(&mut *scan.state.lock());
    let is_cut = file.zip(state.container.as_ref()).is_some_and(|(file, kind)| container::is_cut_short(&file, kind));
    state.track.is_transport_stream = state.container_is(&["video/mpegts"]);
    state.track.cut = if is_cut { Some(CUT_SHORT.into()) } else { state.error };
    if state.track.packets.is_empty() {
        let lacks_video = !state.has_video && state.has_other_track && state.container.is_some();
        return Err(state.track.cut.filter(|_| !lacks_video).unwrap_or("it has no video".into()).into());
    }
    Ok(state.track)
}
