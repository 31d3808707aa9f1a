// SPDX-License-Identifier: MPL-2.0
//! The table of pixel formats that the converter knows.

use gst_video::VideoFormat;

/// Channels are Y, U, V, A or R, G, B, A.
pub const CHANNELS: usize = 4;
pub const ALPHA: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Yuv,
    Rgb,
    Grey,
}

/// Where a channel's samples lie, counting little-endian bits from the start of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Channel {
    pub plane: usize,
    /// 0 if the format lacks the channel.
    pub depth: u32,
    pub step: u32,
    pub offset: u32,
}

impl Channel {
    /// The largest code; 1 for a channel that is absent.
    pub fn largest(&self) -> f64 {
        (2f64.powi(self.depth as i32) - 1.0).max(1.0)
    }

    /// The bits of a component and the components of a texel, which is all that lies from one sample to the next.
    /// No texel has three, so such a pixel is three texels.
    pub fn texel(&self) -> (u32, u32) {
        let bits = if self.depth == 8 { 8 } else { 16 };
        (bits, if self.step == 24 && bits == 8 { 1 } else { self.step / bits })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub name: &'static str,
    pub family: Family,
    /// Chroma subsampling across and down, as shifts.
    pub shift: [u32; 2],
    pub channels: [Channel; CHANNELS],
    /// Three 10-bit samples to a word: steps and offsets count samples, not bits.
    pub triples: bool,
    /// The two bytes of each sample are the other way round.
    pub big_endian: bool,
}

type Channels = [Channel; CHANNELS];

const fn channel(plane: usize, depth: u32, step: u32, offset: u32) -> Channel {
    Channel { plane, depth, step, offset }
}

const ABSENT: Channel = channel(0, 0, 0, 0);

/// The plane of each channel; samples are in the low bits of whole bytes.
pub const fn planar(depth: u32, planes: &[usize]) -> Channels {
    let mut channels = [ABSENT; CHANNELS];
    let mut c = 0;
    while c < planes.len() {
        channels[c] = channel(planes[c], depth, depth.next_multiple_of(8), 0);
        c += 1;
    }
    channels
}

/// The slot of each channel in a pixel of `slots`.
pub const fn packed(depth: u32, slots: u32, order: &[u32]) -> Channels {
    let mut channels = [ABSENT; CHANNELS];
    let mut c = 0;
    while c < order.len() {
        channels[c] = channel(0, depth, slots * depth, order[c] * depth);
        c += 1;
    }
    channels
}

/// Luma, then interleaved chroma with U in slot `u`; samples are in the high bits.
const fn semi_planar(depth: u32, u: u32) -> Channels {
    let slot = depth.next_multiple_of(8);
    let spare = slot - depth;
    let chroma = [u * slot + spare, (1 - u) * slot + spare];
    [
        channel(0, depth, slot, spare),
        channel(1, depth, 2 * slot, chroma[0]),
        channel(1, depth, 2 * slot, chroma[1]),
        ABSENT,
    ]
}

/// The slots of the first Y, U and V among the four of a pixel pair.
const fn pairs(depth: u32, slot: u32, [y, u, v]: [u32; 3]) -> Channels {
    let spare = slot.saturating_sub(depth);
    [
        channel(0, depth, 2 * slot, y * slot + spare),
        channel(0, depth, 4 * slot, u * slot + spare),
        channel(0, depth, 4 * slot, v * slot + spare),
        ABSENT,
    ]
}

/// Three 10-bit channels at these bits of a word, under two bits of alpha.
const fn ten_bit([a, b, c]: [u32; 3]) -> Channels {
    [channel(0, 10, 32, a), channel(0, 10, 32, b), channel(0, 10, 32, c), channel(0, 2, 32, 30)]
}

const fn yuv(name: &'static str, shift: [u32; 2], channels: Channels) -> Format {
    Format { name, family: Family::Yuv, shift, channels, triples: false, big_endian: false }
}

pub const fn rgb(name: &'static str, channels: Channels) -> Format {
    Format { family: Family::Rgb, ..yuv(name, S444, channels) }
}

const fn grey(name: &'static str, depth: u32) -> Format {
    Format { family: Family::Grey, ..yuv(name, S444, planar(depth, &[0])) }
}

const S420: [u32; 2] = [1, 1];
const S422: [u32; 2] = [1, 0];
const S411: [u32; 2] = [2, 0];
const S444: [u32; 2] = [0, 0];

/// Holds any YUV format without loss.
pub const AYUV64: Format = yuv("AYUV64", S444, packed(16, 4, &[1, 2, 3, 0]));

/// The samples of v210, with one to a word.
const Y210: Format = yuv("Y210", S422, pairs(10, 16, [0, 1, 3]));

/// The samples of GRAY10_LE32, with one to a word.
const GRAY10: Format = grey("GRAY10_LE16", 10);

/// The order breaks ties in fixation. It starts as nvcodec's does, so that the choices agree.
static FORMATS: &[Format] = &[
    yuv("I420", S420, planar(8, &[0, 1, 2])),
    yuv("YV12", S420, planar(8, &[0, 2, 1])),
    yuv("NV12", S420, semi_planar(8, 0)),
    yuv("NV21", S420, semi_planar(8, 1)),
    yuv("P010_10LE", S420, semi_planar(10, 0)),
    yuv("P012_LE", S420, semi_planar(12, 0)),
    yuv("P016_LE", S420, semi_planar(16, 0)),
    yuv("I420_10LE", S420, planar(10, &[0, 1, 2])),
    yuv("I420_12LE", S420, planar(12, &[0, 1, 2])),
    yuv("Y444", S444, planar(8, &[0, 1, 2])),
    yuv("Y444_10LE", S444, planar(10, &[0, 1, 2])),
    yuv("Y444_12LE", S444, planar(12, &[0, 1, 2])),
    yuv("Y444_16LE", S444, planar(16, &[0, 1, 2])),
    rgb("BGRA", packed(8, 4, &[2, 1, 0, 3])),
    rgb("RGBA", packed(8, 4, &[0, 1, 2, 3])),
    rgb("RGBx", packed(8, 4, &[0, 1, 2])),
    rgb("BGRx", packed(8, 4, &[2, 1, 0])),
    rgb("ARGB", packed(8, 4, &[1, 2, 3, 0])),
    rgb("ABGR", packed(8, 4, &[3, 2, 1, 0])),
    rgb("RGB", packed(8, 3, &[0, 1, 2])),
    rgb("BGR", packed(8, 3, &[2, 1, 0])),
    rgb("BGR10A2_LE", ten_bit([20, 10, 0])),
    rgb("RGB10A2_LE", ten_bit([0, 10, 20])),
    yuv("Y42B", S422, planar(8, &[0, 1, 2])),
    yuv("I422_10LE", S422, planar(10, &[0, 1, 2])),
    yuv("I422_12LE", S422, planar(12, &[0, 1, 2])),
    rgb("RGBP", planar(8, &[0, 1, 2])),
    rgb("BGRP", planar(8, &[2, 1, 0])),
    rgb("GBR", planar(8, &[2, 0, 1])),
    rgb("GBRA", planar(8, &[2, 0, 1, 3])),
    rgb("GBR_10LE", planar(10, &[2, 0, 1])),
    rgb("GBR_12LE", planar(12, &[2, 0, 1])),
    rgb("GBR_16LE", planar(16, &[2, 0, 1])),
    yuv("VUYA", S444, packed(8, 4, &[2, 1, 0, 3])),
    yuv("YUY2", S422, pairs(8, 8, [0, 1, 3])),
    yuv("UYVY", S422, pairs(8, 8, [1, 0, 2])),
    yuv("YVYU", S422, pairs(8, 8, [0, 3, 1])),
    yuv("VYUY", S422, pairs(8, 8, [1, 2, 0])),
    Y210,
    Format { triples: true, ..yuv("v210", S422, pairs(10, 1, [1, 0, 2])) },
    yuv("NV16", S422, semi_planar(8, 0)),
    yuv("NV61", S422, semi_planar(8, 1)),
    yuv("NV24", S444, semi_planar(8, 0)),
    yuv("Y41B", S411, planar(8, &[0, 1, 2])),
    yuv("A420", S420, planar(8, &[0, 1, 2, 3])),
    yuv("AYUV", S444, packed(8, 4, &[1, 2, 3, 0])),
    yuv("Y410", S444, ten_bit([10, 0, 20])),
    AYUV64,
    rgb("xRGB", packed(8, 4, &[1, 2, 3])),
    rgb("xBGR", packed(8, 4, &[3, 2, 1])),
    rgb("RGBA64_LE", packed(16, 4, &[0, 1, 2, 3])),
    rgb("ARGB64", packed(16, 4, &[1, 2, 3, 0])),
    rgb("RGB16", [channel(0, 5, 16, 11), channel(0, 6, 16, 5), channel(0, 5, 16, 0), ABSENT]),
    grey("GRAY8", 8),
    grey("GRAY16_LE", 16),
    Format { big_endian: true, ..grey("GRAY16_BE", 16) },
    GRAY10,
    Format { name: "GRAY10_LE32", channels: [channel(0, 10, 1, 0), ABSENT, ABSENT, ABSENT], triples: true, ..GRAY10 },
];

pub fn is_chroma(channel: usize) -> bool {
    channel == 1 || channel == 2
}

impl Format {
    /// The formats that the running GStreamer also knows.
    pub fn available() -> impl Iterator<Item = &'static Format> {
        FORMATS.iter().filter(|format| VideoFormat::from_string(format.name) != VideoFormat::Unknown)
    }

    pub fn named(name: &str) -> Option<&'static Format> {
        FORMATS.iter().find(|format| format.name == name)
    }

    /// The channels that it has, with their numbers.
    pub fn present(&self) -> impl Iterator<Item = (usize, &Channel)> {
        self.channels.iter().enumerate().filter(|(_, channel)| channel.depth > 0)
    }

    pub fn has_alpha(&self) -> bool {
        self.channels[ALPHA].depth > 0
    }

    /// For a format with three samples to a word, the one with the same samples in a word each.
    pub fn unpacked(&self) -> Format {
        if self.family == Family::Grey { GRAY10 } else { Y210 }
    }

    /// Whether each sample lies in one component of a texel that a texture can have.
    pub fn has_texels(&self) -> bool {
        self.present().all(|(_, channel)| {
            let (bits, components) = channel.texel();
            matches!(components, 1 | 2 | 4) && channel.offset % bits + channel.depth <= bits
        })
    }

    pub fn is_subsampled(&self) -> bool {
        self.shift != S444
    }

    pub fn depth(&self) -> u32 {
        self.channels[0].depth
    }

    pub fn shift_of(&self, channel: usize) -> [u32; 2] {
        if is_chroma(channel) { self.shift } else { S444 }
    }

    /// The samples of a channel, across and down, in a frame of `size` pixels.
    pub fn samples(&self, channel: usize, size: [u32; 2]) -> [u32; 2] {
        let shift = self.shift_of(channel);
        [0, 1].map(|axis| size[axis].div_ceil(1 << shift[axis]))
    }

    /// Each plane's row length in bytes and its rows, in a frame of `size` pixels.
    pub fn planes(&self, size: [u32; 2]) -> impl Iterator<Item = (usize, usize)> {
        (0..CHANNELS).map_while(move |plane| {
            let (c, _) = self.present().find(|(_, channel)| channel.plane == plane)?;
            Some((self.row_bytes(plane, size[0]), self.samples(c, size)[1] as usize))
        })
    }

    /// The bits of a 32-bit pixel that no channel has, if they are a whole byte. GStreamer reads that as alpha.
    pub fn filler(&self) -> u32 {
        let padded = !self.has_alpha() && self.present().all(|(_, channel)| (channel.depth, channel.step) == (8, 32));
        if padded { self.present().fold(!0, |bits, (_, channel)| bits & !(0xff << channel.offset)) } else { 0 }
    }

    /// The bytes that `width` pixels take in a row of `plane`, in whole groups.
    pub fn row_bytes(&self, plane: usize, width: u32) -> usize {
        if self.triples {
            let (pixels, bytes) = if self.family == Family::Grey { (3, 4) } else { (6, 16) };
            return width.div_ceil(pixels) as usize * bytes;
        }
        self.present()
            .filter(|(_, channel)| channel.plane == plane)
            .map(|(c, channel)| self.samples(c, [width, 1])[0] as usize * channel.step as usize / 8)
            .max()
            .unwrap_or(0)
    }
}
