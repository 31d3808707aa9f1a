// SPDX-License-Identifier: MPL-2.0

//! The way through linear light: transfers, primaries and tone curves.

use gst_video::{
    VideoColorPrimaries as Primaries, VideoContentLightLevel, VideoInfo, VideoMasteringDisplayInfo,
    VideoTransferFunction as Transfer,
};

use super::Options;
use super::primaries::{GamutChange, Luminance};
use super::transfer::{Curve, WHITE_NITS};

pub struct Light {
    from: Curve,
    to: Curve,
    gamut: Option<GamutChange>,
    luminances: [Luminance; 2],
    source_peak: f64,
    tone_mapping: String,
}

pub fn is_hdr(transfer: Transfer) -> bool {
    matches!(transfer, Transfer::Smpte2084 | Transfer::AribStdB67)
}

fn is_unusual_transfer(transfer: Transfer) -> bool {
    is_hdr(transfer) || matches!(transfer, Transfer::Gamma10 | Transfer::Log100 | Transfer::Log316)
}

fn is_unusual_gamut(primaries: Primaries) -> bool {
    use Primaries::*;
    !matches!(primaries, Bt709 | Bt470bg | Smpte170m | Smpte240m | Ebu3213)
}

fn converts<T: Copy + PartialEq>(mode: &str, sides: [T; 2], unusual: fn(T) -> bool) -> bool {
    sides[0] != sides[1] && (mode == "remap" || mode == "auto" && sides.into_iter().any(unusual))
}

/// One side's transfer and primaries, with the unknown ones filled in.
fn resolve(own: &VideoInfo, other: &VideoInfo) -> (Transfer, Primaries) {
    let (own, other) = (own.colorimetry(), other.colorimetry());
    let transfer = match (own.transfer(), other.transfer()) {
        (Transfer::Unknown, other) if is_hdr(other) || other == Transfer::Unknown => Transfer::Bt709,
        (Transfer::Unknown, known) | (known, _) => known,
    };
    let primaries = match own.primaries() {
        Primaries::Unknown if is_hdr(transfer) => Primaries::Bt2020,
        Primaries::Unknown if is_hdr(other.transfer()) => Primaries::Bt709,
        Primaries::Unknown => other.primaries(),
        known => known,
    };
    (transfer, primaries)
}

fn pq_peak_nits(caps: &gst::Caps) -> f64 {
    let content = VideoContentLightLevel::from_caps(caps).map(|level| f64::from(level.max_content_light_level()));
    let mastering = VideoMasteringDisplayInfo::from_caps(caps)
        .map(|display| f64::from(display.max_display_mastering_luminance()) / 10000.0);
    let mut stated = [content, mastering].into_iter().flatten();
    stated.find(|&nits| nits > 0.0).unwrap_or(1000.0)
}

impl Light {
    /// `None` if neither the transfer nor the primaries are converted.
    pub fn new(input: &gst::Caps, from: &VideoInfo, to: &VideoInfo, options: &Options) -> Option<Self> {
        let (from, to) = (resolve(from, to), resolve(to, from));
        let new_transfer = converts(&options.gamma_mode, [from.0, to.0], is_unusual_transfer);
        let new_gamut = converts(&options.primaries_mode, [from.1, to.1], is_unusual_gamut);
        let target = if new_transfer { to.0 } else { from.0 };
        let decoder = Curve::new(from.0, is_hdr(target));
        (new_transfer || new_gamut).then(|| Self {
            from: decoder,
            to: Curve::new(target, is_hdr(from.0)),
            gamut: new_gamut.then(|| GamutChange::new(from.1, to.1)),
            luminances: [from.1, if new_gamut { to.1 } else { from.1 }].map(Luminance::new),
            source_peak: match decoder {
                Curve::Pq => pq_peak_nits(input) / WHITE_NITS,
                other => other.peak(),
            },
            tone_mapping: options.tone_mapping.clone(),
        })
    }

    pub fn apply(&self, signal: [f64; 3]) -> [f64; 3] {
        let mut light = self.from.decode(signal.map(|v| v.clamp(0.0, 1.0)), &self.luminances[0]);
        if let Some(gamut) = &self.gamut {
            light = gamut.apply(light);
        }
        let (level, peak) = (light.into_iter().fold(0.0, f64::max), self.to.peak());
        if self.source_peak > peak && level > 0.0 {
            let mapped = match &*self.tone_mapping {
                "bt2390" => eetf(level, self.source_peak, peak),
                "hable" => peak * hable(level.min(self.source_peak) / peak) / hable(self.source_peak / peak),
                _ => level,
            };
            light = light.map(|v| v * mapped / level);
        }
        self.to.encode(light.map(|v| v.clamp(0.0, peak)), &self.luminances[1])
    }
}

/// ITU-R BT.2390, with both blacks at zero.
fn eetf(level: f64, source_peak: f64, output_peak: f64) -> f64 {
    let span = Curve::Pq.encode_one(source_peak);
    let e = (Curve::Pq.encode_one(level) / span).min(1.0);
    let top = Curve::Pq.encode_one(output_peak) / span;
    let knee = (1.5 * top - 0.5).max(0.0);
    if e < knee {
        return level;
    }
    let t = (e - knee) / (1.0 - knee);
    let (t2, t3) = (t * t, t * t * t);
    let spline = (2.0 * t3 - 3.0 * t2 + 1.0) * knee + (t3 - 2.0 * t2 + t) * (1.0 - knee) + (3.0 * t2 - 2.0 * t3) * top;
    Curve::Pq.decode_one(spline * span)
}

/// The Uncharted 2 operator.
fn hable(x: f64) -> f64 {
    let (a, b, c, d, e, f) = (0.15, 0.50, 0.10, 0.20, 0.02, 0.30);
    (x * (a * x + c * b) + d * e) / (x * (a * x + b) + d * f) - e / f
}
