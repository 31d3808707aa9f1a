// SPDX-License-Identifier: MPL-2.0

//! Codes to signals to R'G'B', and back.

use gst_video::{VideoColorMatrix, VideoColorRange, VideoFormat, VideoInfo};

use super::ALPHA;

#[derive(Clone, Copy)]
pub struct Coding {
    depths: [u32; 4],
    limited: bool,
    /// Kr and Kb, or none for RGB.
    luma: Option<(f64, f64)>,
}

impl Coding {
    pub fn new(info: &VideoInfo) -> Self {
        let colorimetry = info.colorimetry();
        let luma = (!info.is_rgb()).then(|| match colorimetry.matrix() {
            VideoColorMatrix::Bt601 => (0.299, 0.114),
            VideoColorMatrix::Bt709 => (0.2126, 0.0722),
            VideoColorMatrix::Bt2020 => (0.2627, 0.0593),
            VideoColorMatrix::Fcc => (0.30, 0.11),
            VideoColorMatrix::Smpte240m => (0.212, 0.087),
            other => panic!("{other:?} is no matrix for {}", info.name()),
        });
        Self {
            depths: std::array::from_fn(|c| info.format_info().depth().get(c).copied().unwrap_or(0)),
            limited: colorimetry.range() == VideoColorRange::Range16_235 && info.format() != VideoFormat::Rgb16,
            luma,
        }
    }

    /// An alpha that the format lacks runs from 0 to 1.
    fn largest(&self, channel: usize) -> f64 {
        f64::from((1u32 << self.depths[channel].max(1)) - 1)
    }

    /// The code of a zero signal, and the number of codes in a unit.
    fn zero_and_span(&self, channel: usize) -> (f64, f64) {
        let largest = self.largest(channel);
        let unit = (largest + 1.0) / 256.0;
        let chroma = self.luma.is_some() && matches!(channel, 1 | 2);
        match (self.limited && channel != ALPHA, chroma) {
            (true, false) => (16.0 * unit, 219.0 * unit),
            (true, true) => (128.0 * unit, 224.0 * unit),
            (false, false) => (0.0, largest),
            (false, true) => (128.0 * unit, largest),
        }
    }

    pub fn signal(&self, channel: usize, code: f64) -> f64 {
        let (zero, span) = self.zero_and_span(channel);
        (code - zero) / span
    }

    pub fn code(&self, channel: usize, signal: f64) -> f64 {
        let (zero, span) = self.zero_and_span(channel);
        zero + signal * span
    }

    pub fn clamp(&self, channel: usize, code: f64) -> f64 {
        code.clamp(0.0, self.largest(channel))
    }

    pub fn rgb(&self, channels: [f64; 3]) -> [f64; 3] {
        let Some((kr, kb)) = self.luma else {
            return channels;
        };
        let [y, cb, cr] = channels;
        let (r, b) = (y + 2.0 * (1.0 - kr) * cr, y + 2.0 * (1.0 - kb) * cb);
        [r, (y - kr * r - kb * b) / (1.0 - kr - kb), b]
    }

    pub fn channels(&self, rgb: [f64; 3]) -> [f64; 3] {
        let Some((kr, kb)) = self.luma else {
            return rgb;
        };
        let [r, g, b] = rgb;
        let y = kr * r + (1.0 - kr - kb) * g + kb * b;
        [y, 0.5 * (b - y) / (1.0 - kb), 0.5 * (r - y) / (1.0 - kr)]
    }
}
