// SPDX-License-Identifier: MPL-2.0
//! Two faults of `qtdemux` before GStreamer 1.28, which are avoided by changing a number in a box that it reads.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gst::prelude::*;
use gst::{ClockTime, PadProbeReturn, PadProbeType};

/// The contents of the boxes of one kind in a part of `bytes`.
fn boxes<'a>(bytes: &'a [u8], mut within: Range<usize>, kind: &'a [u8; 4]) -> impl Iterator<Item = Range<usize>> + 'a {
    let next = move || {
        let (length, own) = bytes.get(within.clone())?.first_chunk::<8>()?.split_first_chunk()?;
        let (start, length) = (within.start, u32::from_be_bytes(*length) as usize);
        within.start += Some(length).filter(|length| (8..=within.len()).contains(length))?;
        Some((own == kind).then_some(start + 8..within.start))
    };
    std::iter::from_fn(next).flatten()
}

/// Of a movie's or a track's header: the ticks in a second, the duration in those, and where that is.
fn duration(bytes: &[u8], header: Range<usize>) -> Option<(u64, u64, Range<usize>)> {
    let (at, width) = if bytes.get(header.start) == Some(&1) { (header.start + 20, 8) } else { (header.start + 12, 4) };
    let place = Some(at + 4..at + 4 + width).filter(|place| place.end <= header.end)?;
    let number = |place: Range<usize>| bytes[place].iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    Some((number(at..at + 4), number(place.clone()), place)).filter(|(rate, ticks, _)| *rate > 0 && *ticks > 0)
}

/// It ends a track at the first key frame whose own time is past the movie's duration. Where an edit list leaves out the
/// start, as in a file that FFmpeg has cut, that loses the last frames. So if `buffer` is the `moov` box of such a
/// file, this makes the movie as long as its longest track, and returns its true duration.
fn lengthen(buffer: &mut gst::Buffer) -> Option<ClockTime> {
    let bytes = buffer.map_readable().ok().filter(|bytes| bytes.get(4..8) == Some(b"moov"))?;
    let movie = boxes(&bytes, 0..bytes.len(), b"moov").next()?;
    // The header of a fragmented file counts only the first fragment.
    let movie = boxes(&bytes, movie.clone(), b"mvex").next().is_none().then_some(movie)?;
    let (rate, ticks, place) = duration(&bytes, boxes(&bytes, movie.clone(), b"mvhd").next()?)?;
    let media = boxes(&bytes, movie, b"trak").flat_map(|track| boxes(&bytes, track, b"mdia"));
    let tracks = media.flat_map(|media| boxes(&bytes, media, b"mdhd")).filter_map(|header| duration(&bytes, header));
    let longest = tracks.filter_map(|(own, ticks, _)| ticks.mul_div_ceil(rate, own)).max()?;
    let longest = Some(longest).filter(|&longest| longest > ticks && longest < 1 << (8 * place.len() - 1))?;
    drop(bytes);
    buffer.make_mut().map_writable().ok()?[place.clone()].copy_from_slice(&longest.to_be_bytes()[8 - place.len()..]);
    ClockTime::SECOND.mul_div_floor(ticks, rate)
}

/// After a seek into the first fragment, it takes the time at which that is shown, from the index, for the time at which
/// it is decoded. So if `buffer` is that index, this sets each track's first time to 0.
fn start_index_at_zero(buffer: &mut gst::Buffer) -> Option<()> {
    let bytes = buffer.map_readable().ok().filter(|bytes| bytes.get(4..8) == Some(b"mfra"))?;
    let tracks = boxes(&bytes, 0..bytes.len(), b"mfra").flat_map(|index| boxes(&bytes, index, b"tfra"));
    let first_time = |track: Range<usize>| {
        let width = if *bytes.get(track.start)? == 1 { 8 } else { 4 };
        Some(track.start + 16..track.start + 16 + width).filter(|place| place.end <= track.end)
    };
    let places: Vec<_> = tracks.filter_map(first_time).collect();
    drop(bytes);
    let mut bytes = buffer.make_mut().map_writable().ok()?;
    places.into_iter().for_each(|place| bytes[place].fill(0));
    Some(())
}

/// Does nothing to any other element.
pub fn mend(element: &gst::Element) {
    let is_affected = gst::version() < (1, 28, 0, 0) && element.factory().is_some_and(|own| own.name() == "qtdemux");
    let Some(input) = element.static_pad("sink").filter(|_| is_affected) else { return };
    let true_duration = Arc::new(OnceLock::new());
    let found = true_duration.clone();
    input.add_probe(PadProbeType::PULL | PadProbeType::BUFFER, move |_, info| {
        if let Some(buffer) = info.buffer_mut() {
            lengthen(buffer).inspect(|&duration| _ = found.set(duration));
            start_index_at_zero(buffer);
        }
        PadProbeReturn::Ok
    });
    element.connect_pad_added(move |_, pad| {
        let Some(&duration) = true_duration.get() else { return };
        pad.add_probe(PadProbeType::QUERY_UPSTREAM | PadProbeType::PULL, move |_, info| {
            if let Some(gst::QueryViewMut::Duration(query)) = info.query_mut().map(|query| query.view_mut())
                && query.format() == gst::Format::Time
            {
                query.set(duration);
            }
            PadProbeReturn::Ok
        });
    });
}
