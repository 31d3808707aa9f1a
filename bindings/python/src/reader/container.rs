// SPDX-License-Identifier: MPL-2.0
//! Damage that demuxers pass over in silence: a file that is shorter than it says, and gaps in a transport stream.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

fn bytes<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// The end of the last box or chunk. What follows them and is none, such as a maker's trailer, does not count.
fn last_end(mut length_at: impl FnMut(u64) -> Option<u64>) -> u64 {
    let next = |&at: &u64| at.checked_add(length_at(at).filter(|&length| length >= 8)?);
    std::iter::successors(Some(0), next).last().unwrap_or(0)
}

fn quicktime_box(file: &File, at: u64) -> Option<u64> {
    const KINDS: [&[u8]; 12] =
        [b"ftyp", b"styp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"free", b"skip", b"wide", b"uuid", b"meta"];
    let kind = bytes::<4>(file, at + 4)?;
    match u32::from_be_bytes(bytes(file, at).filter(|_| KINDS.contains(&&kind[..]))?) {
        1 => bytes(file, at + 8).map(u64::from_be_bytes),
        length => Some(length.into()),
    }
}

fn riff_chunk(file: &File, at: u64) -> Option<u64> {
    let length = u32::from_le_bytes(bytes(file, at + 4).filter(|_| bytes(file, at) == Some(*b"RIFF"))?);
    (length != u32::MAX).then(|| 8 + u64::from(length))
}

/// An element with an identifier of four bytes, as the header, a segment and a cluster are. A recorder that cannot go
/// back leaves a segment's length unknown, and its children follow.
fn matroska_element(file: &File, at: u64) -> Option<u64> {
    let [kind, _, _, _, first] = bytes(file, at)?;
    let digits = u64::from(first.leading_zeros()) + 1;
    let coded = u64::from_be_bytes(bytes(file, at + 4).filter(|_| kind >> 4 == 1 && digits <= 8)?) >> (64 - 8 * digits);
    let unknown = (1 << (7 * digits)) - 1;
    Some(4 + digits + if coded & unknown == unknown { 0 } else { coded & unknown })
}

/// `container` is what `typefind` has found.
pub fn is_cut_short(file: &File, container: &gst::StructureRef) -> bool {
    let size = file.metadata().map_or(0, |about| about.len());
    match container.name().as_str() {
        "video/quicktime" | "application/x-3gp" => last_end(|at| quicktime_box(file, at)) > size,
        "video/x-matroska" | "video/webm" => last_end(|at| matroska_element(file, at)) > size,
        "video/x-msvideo" => last_end(|at| riff_chunk(file, at)) > size,
        "video/mpegts" => {
            let packet = container.get::<i32>("packetsize").map_or(188, |packet| packet as u64);
            // A packet of 192 bytes has its time in front of the sync byte.
            let sync = if packet == 192 { 188 } else { packet };
            let is_whole = |count: u64| size.checked_sub(sync + count * packet).and_then(|at| bytes(file, at));
            (0..3).any(|count| is_whole(count).is_some_and(|[byte]| byte != 0x47))
        }
        _ => false,
    }
}

/// The offsets at which a transport stream's video goes on after a gap, or where its packets lose their rhythm.
pub fn transport_gaps(mut file: &File, container: &gst::StructureRef) -> std::io::Result<Vec<u64>> {
    let size = container.get::<i32>("packetsize").map_or(188, |size| size.clamp(188, 208) as usize);
    file.rewind()?;
    let (mut reader, mut packet) = (BufReader::with_capacity(1 << 16, file), vec![0; size]);
    let (mut gaps, mut counters, mut at, mut is_in_step) = (Vec::new(), HashMap::new(), 0, false);
    while reader.read_exact(&mut packet).is_ok() {
        let was_in_step = std::mem::replace(&mut is_in_step, packet[0] == 0x47);
        let (pid, counter) = (u16::from_be_bytes([packet[1] & 31, packet[2]]), packet[3] & 15);
        let adaptation = if packet[3] & 0x20 == 0 { 0 } else { 1 + usize::from(packet[4]) };
        let is_announced = adaptation > 1 && packet[5] & 0x80 != 0;
        let starts_video =
            packet[1] & 0x40 != 0 && matches!(packet.get(4 + adaptation..), Some([0, 0, 1, 0xe0..=0xef, ..]));
        if is_in_step && packet[3] & 0x10 != 0 && (starts_video || counters.contains_key(&pid)) {
            let step = counters.insert(pid, counter).map_or(1, |last| counter.wrapping_sub(last) & 15);
            gaps.extend((packet[1] & 0x80 != 0 || step > 1 && !is_announced).then_some(at));
        }
        gaps.extend((was_in_step && !is_in_step && !counters.is_empty()).then_some(at));
        let length = if is_in_step { size } else { memchr::memchr(0x47, &packet).unwrap_or(size) };
        reader.seek_relative(length as i64 - size as i64)?;
        at += length as u64;
    }
    Ok(gaps)
}
