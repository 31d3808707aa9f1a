// SPDX-License-Identifier: MPL-2.0
//! Transfer functions, primaries and tone curves. Light is relative to reference white.

use gst::glib;
use gst_video::{VideoColorPrimaries as Primaries, VideoTransferFunction as Transfer};

use super::matrix::Affine;

/// The nits of reference white (ITU-R BT.2408).
const WHITE: f64 = 203.0;
const HLG_PEAK: f64 = 1000.0;
const PQ_PEAK: f64 = 10000.0;
/// Most HDR10 is mastered for this.
const UNSTATED_PEAK: f64 = 1000.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaRemapMode")]
pub enum RemapMode {
    #[default]
    #[enum_value(name = "Convert where the difference is large", nick = "auto")]
    Auto,
    #[enum_value(name = "Never convert", nick = "none")]
    None,
    #[enum_value(name = "Convert any difference", nick = "remap")]
    Remap,
}

impl RemapMode {
    fn converts(self, differs: bool, large: bool) -> bool {
        differs && (self == RemapMode::Remap || (self == RemapMode::Auto && large))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaToneMapping")]
pub enum ToneMapping {
    #[default]
    #[enum_value(name = "ITU-R BT.2390 roll-off", nick = "bt2390")]
    Bt2390,
    #[enum_value(name = "Hable's filmic curve", nick = "hable")]
    Hable,
    #[enum_value(name = "Clip at the output's peak", nick = "clip")]
    Clip,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Curve {
    /// `slope * light` below the knee, else `(1 + lift) * light^(1 / exponent) - lift`.
    Power {
        exponent: f64,
        lift: f64,
        slope: f64,
        knee: f64,
    },
    Logarithm {
        decades: f64,
    },
    Pq,
    Hlg,
}

pub fn is_hdr(transfer: Transfer) -> bool {
    matches!(transfer, Transfer::Smpte2084 | Transfer::AribStdB67)
}

impl Curve {
    /// `displayed` picks the display's curve over the camera's where a standard has both.
    fn of(transfer: Transfer, displayed: bool) -> Curve {
        let gamma = |exponent| Curve::Power { exponent, lift: 0.0, slope: 1.0, knee: 0.0 };
        let camera = |lift, slope, knee| Curve::Power { exponent: 1.0 / 0.45, lift, slope, knee };
        match transfer {
            Transfer::Smpte2084 => Curve::Pq,
            Transfer::AribStdB67 => Curve::Hlg,
            Transfer::Log100 => Curve::Logarithm { decades: 2.0 },
            Transfer::Log316 => Curve::Logarithm { decades: 2.5 },
            Transfer::Gamma10 => gamma(1.0),
            Transfer::Gamma18 => gamma(1.8),
            Transfer::Gamma20 => gamma(2.0),
            Transfer::Gamma22 => gamma(2.2),
            Transfer::Gamma28 => gamma(2.8),
            Transfer::Adobergb => gamma(563.0 / 256.0),
            Transfer::Srgb => Curve::Power { exponent: 2.4, lift: 0.055, slope: 12.92, knee: 0.0031308 },
            Transfer::Smpte240m => camera(0.1115, 4.0, 0.0228),
            _ if displayed => gamma(2.4),
            Transfer::Bt202012 => camera(0.0993, 4.5, 0.0181),
            _ => camera(0.099, 4.5, 0.018),
        }
    }

    fn encode(self, light: f64) -> f64 {
        match self {
            Curve::Power { slope, knee, .. } if light < knee => light * slope,
            Curve::Power { exponent, lift, .. } => (1.0 + lift) * light.powf(exponent.recip()) - lift,
            Curve::Logarithm { decades } => (1.0 + light.log10() / decades).max(0.0),
            Curve::Pq => {
                let p = (light * WHITE / PQ_PEAK).powf(2610.0 / 16384.0);
                ((3424.0 / 4096.0 + 2413.0 / 128.0 * p) / (1.0 + 2392.0 / 128.0 * p)).powf(2523.0 / 32.0)
            }
            Curve::Hlg if light <= 1.0 / 12.0 => (3.0 * light).sqrt(),
            Curve::Hlg => 0.17883277 * (12.0 * light - 0.28466892).ln() + 0.55991073,
        }
    }

    fn peak(self, pq_nits: f64) -> f64 {
        match self {
            Curve::Pq => pq_nits / WHITE,
            Curve::Hlg => HLG_PEAK / WHITE,
            _ => 1.0,
        }
    }
}

/// From linear RGB to XYZ.
fn to_xyz(primaries: Primaries) -> Affine {
    const D65: [f64; 2] = [0.3127, 0.3290];
    const C: [f64; 2] = [0.310, 0.316];
    const P3: [[f64; 2]; 3] = [[0.680, 0.320], [0.265, 0.690], [0.150, 0.060]];
    let (corners, white) = match primaries {
        Primaries::Bt470m => ([[0.67, 0.33], [0.21, 0.71], [0.14, 0.08]], C),
        Primaries::Bt470bg => ([[0.64, 0.33], [0.29, 0.60], [0.15, 0.06]], D65),
        Primaries::Smpte170m | Primaries::Smpte240m => ([[0.630, 0.340], [0.310, 0.595], [0.155, 0.070]], D65),
        Primaries::Film => ([[0.681, 0.319], [0.243, 0.692], [0.145, 0.049]], C),
        Primaries::Bt2020 => ([[0.708, 0.292], [0.170, 0.797], [0.131, 0.046]], D65),
        Primaries::Adobergb => ([[0.64, 0.33], [0.21, 0.71], [0.15, 0.06]], D65),
        Primaries::Smptest428 => ([[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]], [1.0 / 3.0; 2]),
        Primaries::Smpterp431 => (P3, [0.314, 0.351]),
        Primaries::Smpteeg432 => (P3, D65),
        Primaries::Ebu3213 => ([[0.630, 0.340], [0.295, 0.605], [0.155, 0.077]], D65),
        _ => ([[0.64, 0.33], [0.30, 0.60], [0.15, 0.06]], D65),
    };
    let xyz = |[x, y]: [f64; 2]| [x, y, 1.0 - x - y];
    let directions = Affine::linear([0, 1, 2].map(|row| corners.map(|corner| xyz(corner)[row])));
    let gains = directions.inverse().apply(xyz(white).map(|part| part / white[1]));
    Affine::scaling(gains).then(&directions)
}

/// Between two sets of primaries, keeping white white by Bradford's adaptation.
fn gamut_change(from: &Affine, to: &Affine) -> Affine {
    let cones = Affine::linear([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]);
    let adapted = |to_xyz: &Affine| {
        let responses = to_xyz.then(&cones);
        responses.then(&Affine::scaling(responses.apply([1.0; 3]).map(f64::recip)))
    };
    adapted(from).then(&adapted(to).inverse())
}

/// What a picture's R'G'B' means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Encoding {
    pub transfer: Transfer,
    pub primaries: Primaries,
    /// The brightest that the content gets, in nits, where the caps say.
    pub peak: Option<f64>,
}

impl Encoding {
    fn with_unknowns_from(mut self, other: &Encoding) -> Self {
        if self.primaries == Primaries::Unknown {
            self.primaries = match (is_hdr(self.transfer), is_hdr(other.transfer)) {
                (true, _) => Primaries::Bt2020,
                (false, true) => Primaries::Bt709,
                (false, false) => other.primaries,
            };
        }
        if self.transfer == Transfer::Unknown {
            self.transfer = if is_hdr(other.transfer) { Transfer::Bt709 } else { other.transfer };
        }
        self
    }
}

/// A conversion through linear light. Pairs are the source's, then the output's.
#[derive(Debug, Clone, PartialEq)]
pub struct Light {
    pub curves: [Curve; 2],
    pub luminance: [[f64; 3]; 2],
    pub peaks: [f64; 2],
    pub gamut: Option<Affine>,
    pub tone: ToneMapping,
}

impl Light {
    /// `None` if the signal is to be left as it is.
    pub fn between(
        from: &Encoding,
        to: &Encoding,
        gamma: RemapMode,
        primaries: RemapMode,
        tone: ToneMapping,
    ) -> Option<Light> {
        let sides = [from.with_unknowns_from(to), to.with_unknowns_from(from)];
        let hdr = sides.iter().any(|side| is_hdr(side.transfer));
        let far =
            sides.iter().any(|side| matches!(side.transfer, Transfer::Gamma10 | Transfer::Log100 | Transfer::Log316));
        let mut curves = sides.map(|side| Curve::of(side.transfer, hdr));
        let transfers = gamma.converts(curves[0] != curves[1], hdr || far);

        let narrow =
            [Primaries::Bt709, Primaries::Bt470bg, Primaries::Smpte170m, Primaries::Smpte240m, Primaries::Ebu3213];
        let mut spaces = sides.map(|side| to_xyz(side.primaries));
        let remaps =
            primaries.converts(spaces[0] != spaces[1], sides.iter().any(|side| !narrow.contains(&side.primaries)));
        if !transfers && !remaps {
            return None;
        }
        if !transfers {
            curves[1] = curves[0];
        }
        if !remaps {
            spaces[1] = spaces[0];
        }

        let peaks = [curves[0].peak(from.peak.unwrap_or(UNSTATED_PEAK).min(PQ_PEAK)), curves[1].peak(PQ_PEAK)];
        Some(Light {
            curves,
            luminance: spaces.map(|space| [0, 1, 2].map(|c| space.0[1][c])),
            peaks,
            gamut: remaps.then(|| gamut_change(&spaces[0], &spaces[1])),
            tone: if peaks[0] > peaks[1] { tone } else { ToneMapping::Clip },
        })
    }

    /// From sRGB, as a frame in that would be converted by default.
    pub fn for_graphics(to: &Encoding) -> Option<Light> {
        let srgb = Encoding { transfer: Transfer::Srgb, primaries: Primaries::Bt709, peak: None };
        Light::between(&srgb, to, RemapMode::Auto, RemapMode::Auto, ToneMapping::Clip)
    }

    /// One of [`Light::for_graphics`] on the host, for a single colour.
    pub fn apply_to_graphics(&self, signal: [f64; 3]) -> [f64; 3] {
        let light = signal.map(|v| if v < 0.04045 { v / 12.92 } else { ((v + 0.055) / 1.055).powf(2.4) });
        let mut light = self.gamut.map_or(light, |gamut| gamut.apply(light)).map(|v| v.max(0.0));
        if self.curves[1] == Curve::Hlg {
            let luminance: f64 = light.iter().zip(self.luminance[1]).map(|(v, k)| v * k * WHITE / HLG_PEAK).sum();
            light = light.map(|v| v * WHITE / HLG_PEAK * luminance.max(1e-20).powf(1.0 / 1.2 - 1.0));
        }
        light.map(|v| self.curves[1].encode(v).clamp(0.0, 1.0))
    }

    /// The source's peak as a PQ signal, and the one further constant that the tone curve takes.
    pub fn tone_constants(&self) -> (f64, f64) {
        let pq = |light| Curve::Pq.encode(light);
        let hable = |x: f64| (x * (0.15 * x + 0.05) + 0.004) / (x * (0.15 * x + 0.5) + 0.06) - 0.02 / 0.3;
        let [source, output] = self.peaks;
        match self.tone {
            ToneMapping::Bt2390 => (pq(source), pq(output) / pq(source)),
            ToneMapping::Hable => (0.0, output / hable(source / output)),
            ToneMapping::Clip => (0.0, 0.0),
        }
    }
}
