// SPDX-License-Identifier: MPL-2.0
//! What a compressed packet's headers say of it.
//!
//! GStreamer's parsers flag every intra picture as a key frame, also one that later pictures look past.

use memchr::memmem;

use crate::sps;

/// More zeros in a row than any slice or padding has, as where a download has left a hole.
const HOLE: [u8; 16] = [0; 16];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    H264,
    H265,
    Vp8,
    Vp9,
    Av1,
    Jpeg,
    Other,
}

/// Whether decoding can start at a packet.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    #[default]
    No,
    /// Pictures that follow it in the file and come before it on screen may need earlier ones.
    Open,
    Closed,
}

#[derive(Clone, Copy, Default)]
pub struct Headers {
    pub key: Key,
    /// Whether a decoder gives a frame for it.
    pub has_picture: bool,
    /// The temporal layer of a picture that no other of that layer refers to.
    pub unreferenced: Option<u8>,
    pub layer: u8,
    pub has_parameters: bool,
    /// What a sequence parameter set in it says.
    pub is_full_range: Option<bool>,
    pub is_malformed: bool,
    /// Whether a hole in the next packet may start in this one.
    pub ends_in_zero: bool,
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub codec: Codec,
    /// The bytes of the length before each NAL unit, where there are no start codes.
    pub length_size: Option<usize>,
}

/// Whether an H.264 SEI has a recovery point from which pictures are whole at once.
fn recovers_at_once(mut messages: &[u8]) -> bool {
    let number = |bytes: &mut &[u8]| {
        let full = bytes.iter().position(|&byte| byte != 255)?;
        let value = 255 * full + usize::from(bytes[full]);
        *bytes = &bytes[full + 1..];
        Some(value)
    };
    while let Some((kind, size)) = number(&mut messages).zip(number(&mut messages)) {
        if kind == 6 {
            return messages.first().is_some_and(|count| count & 0x80 != 0);
        }
        // The size does not count the 3 that follows each pair of zeros.
        let (mut left, mut zeros) = (size, 0);
        while let Some(&byte) = messages.first().filter(|_| left > 0) {
            left -= usize::from(zeros < 2 || byte != 3);
            zeros = if byte == 0 { zeros + 1 } else { 0 };
            messages = &messages[1..];
        }
    }
    false
}

impl Headers {
    fn note_unit(&mut self, codec: Codec, unit: &[u8]) {
        let Some(&first) = unit.first() else { return };
        if codec == Codec::H264 {
            match first & 31 {
                1..=4 => (self.has_picture, self.unreferenced) = (true, (first & 0x60 == 0).then_some(0)),
                5 => (self.has_picture, self.key) = (true, Key::Closed),
                6 if recovers_at_once(&unit[1..]) => self.key = self.key.max(Key::Open),
                7 => (self.has_parameters, self.is_full_range) = (true, sps::h264_full_range(unit)),
                8 => self.has_parameters = true,
                _ => (),
            }
        } else if let Some(&second) = unit.get(1).filter(|&&second| first & 1 == 0 && second >> 3 == 0) {
            match (first >> 1) & 63 {
                kind @ 0..=15 => {
                    (self.has_picture, self.layer) = (true, second & 7);
                    self.unreferenced = (kind % 2 == 0).then_some(self.layer);
                }
                17..=20 => (self.has_picture, self.key) = (true, Key::Closed),
                16 | 21 => (self.has_picture, self.key) = (true, Key::Open),
                33 => (self.has_parameters, self.is_full_range) = (true, sps::h265_full_range(unit)),
                32 | 34 => self.has_parameters = true,
                _ => (),
            }
        }
    }
}

impl Syntax {
    pub fn of(caps: &gst::CapsRef) -> Syntax {
        let Some(fields) = caps.structure(0) else { return Syntax { codec: Codec::Other, length_size: None } };
        let codec = match fields.name().as_str() {
            "video/x-h264" => Codec::H264,
            "video/x-h265" => Codec::H265,
            "video/x-vp8" => Codec::Vp8,
            "video/x-vp9" => Codec::Vp9,
            "video/x-av1" => Codec::Av1,
            "image/jpeg" => Codec::Jpeg,
            _ => Codec::Other,
        };
        let at = match fields.get::<&str>("stream-format") {
            Ok("avc" | "avc3") => Some(4),
            Ok("hvc1" | "hev1") => Some(21),
            _ => None,
        };
        let stated = |at: usize| fields.get::<gst::Buffer>("codec_data").ok()?.map_readable().ok()?.get(at).copied();
        Syntax { codec, length_size: at.map(|at| stated(at).map_or(4, |byte| usize::from(byte & 3) + 1)) }
    }

    pub fn has_nal_units(&self) -> bool {
        matches!(self.codec, Codec::H264 | Codec::H265)
    }

    /// Whether its pictures may be shown in another order than they are stored in.
    pub fn reorders(&self) -> bool {
        self.has_nal_units() || self.codec == Codec::Other
    }

    /// What the sequence parameter set in the caps' `codec_data` says.
    pub fn is_full_range(&self, caps: &gst::CapsRef) -> Option<bool> {
        let data = caps.structure(0)?.get::<gst::Buffer>("codec_data").ok()?.into_mapped_buffer_readable().ok()?;
        if self.codec == Codec::H264 {
            return sps::h264_full_range(data.get(8..).filter(|unit| unit.first().is_some_and(|kind| kind & 31 == 7))?);
        }
        let mut arrays = data.get(23..).filter(|_| self.codec == Codec::H265)?;
        let number =
            |bytes: &mut &[u8]| bytes.split_off(..2).map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]));
        loop {
            let kind = arrays.split_off_first()? & 63;
            for _ in 0..number(&mut arrays)? {
                let unit = number(&mut arrays).and_then(|length| arrays.split_off(..length))?;
                if kind == 33 {
                    return sps::h265_full_range(unit);
                }
            }
        }
    }

    /// `is_flagged` is whether the container or a parser takes it for a key frame.
    pub fn read(&self, packet: &[u8], is_flagged: bool) -> Headers {
        if !self.has_nal_units() {
            let is_jpeg = || packet.starts_with(b"\xff\xd8") && memmem::rfind(packet, b"\xff\xd9").is_some();
            let key = if self.reorders() { Key::Open } else { Key::Closed };
            return Headers {
                key: if is_flagged || self.codec == Codec::Jpeg { key } else { Key::No },
                has_picture: packet.first().is_some_and(|first| self.codec != Codec::Vp8 || first & 0x10 != 0),
                is_malformed: self.codec == Codec::Jpeg && !packet.is_empty() && !is_jpeg(),
                ..Headers::default()
            };
        }
        let mut headers = Headers { ends_in_zero: packet.last() == Some(&0), ..Headers::default() };
        match self.length_size {
            Some(size) => headers.is_malformed = self.read_units(packet, size, &mut headers).is_none(),
            None => {
                memmem::find_iter(packet, b"\0\0\x01").for_each(|at| headers.note_unit(self.codec, &packet[at + 3..]))
            }
        }
        headers.has_picture |= headers.is_malformed;
        if headers.key == Key::Open && !is_flagged {
            headers.key = Key::No;
        }
        headers
    }

    fn read_units(&self, mut packet: &[u8], size: usize, headers: &mut Headers) -> Option<()> {
        while !(packet.len() < HOLE.len() && packet.iter().all(|&byte| byte == 0)) {
            let (length, rest) = packet.split_at_checked(size)?;
            let length = length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
            let (unit, rest) = rest.split_at_checked(length).filter(|_| length > 0)?;
            headers.note_unit(self.codec, unit);
            if headers.has_picture && memmem::find(unit, &HOLE).is_some() {
                return None;
            }
            packet = rest;
        }
        Some(())
    }
}
