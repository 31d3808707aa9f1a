// SPDX-License-Identifier: MPL-2.0
//! A demuxer's times, as they count from its first frame.

use gst::ClockTime;

use super::Segment;

#[derive(Clone, Copy)]
pub struct Seek {
    pub seqnum: gst::Seqnum,
    /// On our clock.
    pub target: ClockTime,
    /// How much earlier the demuxer is sent.
    pub margin: ClockTime,
}

#[derive(Clone, Copy, Default)]
pub enum Position {
    #[default]
    Start,
    Sought(Seek),
    /// By a seek that the script sent through PyGObject.
    Elsewhere,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Container {
    Quicktime,
    Matroska,
    #[default]
    Other,
}

/// What the tracks of one demuxer share.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// The stream time of the first frame.
    pub origin: Option<ClockTime>,
    /// Its timestamp, unless segments are a part of the file, as an MP4's edit list is.
    pub first_pts: Option<ClockTime>,
    pub container: Container,
    /// The part of the demuxer's duration that comes before it.
    pub lead: ClockTime,
    pub planned: Option<Seek>,
    pub position: Position,
}

impl Clock {
    pub fn origin(&self) -> ClockTime {
        self.origin.unwrap_or_default()
    }

    /// Takes a frame for the first, if it is in the segment.
    pub fn start(&mut self, segment: &Segment, pts: Option<ClockTime>) {
        self.origin = segment.to_stream_time(pts);
        self.first_pts = pts.filter(|_| self.container != Container::Quicktime && self.origin.is_some());
        let lead = match self.container {
            Container::Quicktime => self.origin.filter(|_| segment.time() > Some(ClockTime::ZERO)),
            Container::Matroska => self.first_pts,
            Container::Other => None,
        };
        self.lead = lead.unwrap_or_default();
    }

    /// A seek on our clock as one on the demuxer's.
    pub fn translate(&mut self, event: &gst::event::Seek) -> Option<gst::Event> {
        use gst::GenericFormattedValue::Time;
        let (rate, flags, start_type, Time(start), stop_type, Time(stop)) = event.get() else { return None };
        self.origin?;
        let own = self.planned.filter(|seek| seek.seqnum == event.seqnum());
        self.position = own.map_or(Position::Elsewhere, Position::Sought);
        let shift = |time: Option<ClockTime>, kind| {
            time.map(|time| match kind {
                gst::SeekType::Set => time.saturating_add(self.origin()),
                _ => time,
            })
        };
        let start = match own {
            Some(Seek { target, margin, .. }) if margin >= target => Some(ClockTime::ZERO),
            Some(Seek { margin, .. }) => shift(start, start_type).map(|start| start.saturating_sub(margin)),
            None => shift(start, start_type),
        };
        let seek = gst::event::Seek::builder(rate, flags, start_type, start, stop_type, shift(stop, stop_type));
        Some(seek.seqnum(event.seqnum()).build())
    }

    /// Makes a segment start at the seek's target, so that sound and the other tracks do not play the margin.
    pub fn narrow(&mut self, event: &gst::event::Segment) -> Option<gst::Event> {
        let mut segment: Segment = event.segment().downcast_ref().cloned()?;
        // `matroskademux` moves its stream time as it finds the tracks' starts.
        self.origin = segment.to_stream_time_full(self.first_pts).and_then(gst::Signed::positive).or(self.origin);
        let Position::Sought(seek) = self.position else { return None };
        let target = seek.target.saturating_add(self.origin());
        let start = segment.start()?.saturating_add(target.checked_sub(segment.time()?)?);
        segment.set_start(segment.stop().map_or(start, |stop| stop.min(start)));
        segment.set_time(target - (start - segment.start()?));
        segment.set_position(segment.start());
        segment.set_base(ClockTime::ZERO);
        Some(with_segment(event, &segment))
    }
}

pub fn with_segment(event: &gst::EventRef, segment: &Segment) -> gst::Event {
    gst::event::Segment::builder(segment).seqnum(event.seqnum()).build()
}
