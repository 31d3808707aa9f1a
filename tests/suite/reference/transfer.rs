// SPDX-License-Identifier: MPL-2.0

//! Transfer functions. Linear 1 is SDR white, and 203 nits.

use gst_video::VideoTransferFunction as Transfer;

use super::primaries::Luminance;

pub const WHITE_NITS: f64 = 203.0;

// SMPTE ST 2084.
const M1: f64 = 2610.0 / 16384.0;
const M2: f64 = 2523.0 / 4096.0 * 128.0;
const C1: f64 = 3424.0 / 4096.0;
const C2: f64 = 2413.0 / 4096.0 * 32.0;
const C3: f64 = 2392.0 / 4096.0 * 32.0;

// ITU-R BT.2100.
const HLG_A: f64 = 0.178_832_77;
const HLG_B: f64 = 0.284_668_92;
const HLG_C: f64 = 0.559_910_73;
const HLG_GAMMA: f64 = 1.2;
const HLG_PEAK: f64 = 1000.0 / WHITE_NITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    Power(f64),
    /// A line up to `knee` in light, which is `signal_knee` in the signal, and then a power.
    Toed {
        slope: f64,
        knee: f64,
        signal_knee: f64,
        offset: f64,
        power: f64,
    },
    Log {
        decades: f64,
    },
    Pq,
    Hlg,
}

impl Curve {
    pub fn new(transfer: Transfer, opposite_hdr: bool) -> Self {
        use Transfer::*;
        let toed = |slope, knee, signal_knee, offset, power| Self::Toed { slope, knee, signal_knee, offset, power };
        match transfer {
            Bt601 | Bt709 | Bt202010 | Bt202012 if opposite_hdr => Self::Power(2.4),
            Bt601 | Bt709 | Bt202010 => toed(4.5, 0.018, 0.081, 0.099, 0.45),
            Bt202012 => toed(4.5, 0.0181, 0.08145, 0.0993, 0.45),
            Smpte240m => toed(4.0, 0.0228, 0.0913, 0.1115, 0.45),
            Srgb => toed(12.92, 0.003_130_8, 0.04045, 0.055, 1.0 / 2.4),
            Gamma10 => Self::Power(1.0),
            Gamma18 => Self::Power(1.8),
            Gamma20 => Self::Power(2.0),
            Gamma22 => Self::Power(2.2),
            Gamma28 => Self::Power(2.8),
            Adobergb => Self::Power(563.0 / 256.0),
            Log100 => Self::Log { decades: 2.0 },
            Log316 => Self::Log { decades: 2.5 },
            Smpte2084 => Self::Pq,
            AribStdB67 => Self::Hlg,
            other => panic!("{other:?} has no curve"),
        }
    }

    pub fn peak(self) -> f64 {
        match self {
            Self::Pq => 10000.0 / WHITE_NITS,
            Self::Hlg => HLG_PEAK,
            _ => 1.0,
        }
    }

    pub fn decode(self, signal: [f64; 3], primaries: &Luminance) -> [f64; 3] {
        let light = signal.map(|v| self.decode_one(v));
        if self != Self::Hlg {
            return light;
        }
        let gain = HLG_PEAK * primaries.of(light).powf(HLG_GAMMA - 1.0);
        light.map(|v| v * gain)
    }

    pub fn encode(self, mut light: [f64; 3], primaries: &Luminance) -> [f64; 3] {
        if self == Self::Hlg && primaries.of(light) > 0.0 {
            let gain = (primaries.of(light) / HLG_PEAK).powf(1.0 / HLG_GAMMA - 1.0) / HLG_PEAK;
            light = light.map(|v| v * gain);
        }
        light.map(|v| self.encode_one(v).min(1.0))
    }

    /// One channel, which for HLG gives scene light.
    pub fn decode_one(self, v: f64) -> f64 {
        match self {
            Self::Power(gamma) => v.powf(gamma),
            Self::Toed { slope, signal_knee, .. } if v < signal_knee => v / slope,
            Self::Toed { offset, power, .. } => ((v + offset) / (1.0 + offset)).powf(1.0 / power),
            Self::Log { .. } if v == 0.0 => 0.0,
            Self::Log { decades } => 10f64.powf(decades * (v - 1.0)),
            Self::Pq => {
                let root = v.powf(1.0 / M2);
                ((root - C1).max(0.0) / (C2 - C3 * root)).powf(1.0 / M1) * self.peak()
            }
            Self::Hlg if v <= 0.5 => v * v / 3.0,
            Self::Hlg => (((v - HLG_C) / HLG_A).exp() + HLG_B) / 12.0,
        }
    }

    pub fn encode_one(self, v: f64) -> f64 {
        match self {
            Self::Power(gamma) => v.powf(1.0 / gamma),
            Self::Toed { slope, knee, .. } if v < knee => v * slope,
            Self::Toed { offset, power, .. } => (1.0 + offset) * v.powf(power) - offset,
            Self::Log { decades } => (1.0 + v.log10() / decades).max(0.0),
            Self::Pq => {
                let power = (v / self.peak()).powf(M1);
                ((C1 + C2 * power) / (1.0 + C3 * power)).powf(M2)
            }
            Self::Hlg if v <= 1.0 / 12.0 => (3.0 * v).sqrt(),
            Self::Hlg => HLG_A * (12.0 * v - HLG_B).ln() + HLG_C,
        }
    }
}

#[test]
fn sdr_curves_are_gstreamers() {
    use gst::glib::translate::from_glib;
    use gst_video::ffi::{gst_video_transfer_function_decode, gst_video_transfer_function_encode};

    crate::support::init_bare();
    for number in (1..=13).chain([16]) {
        for v in (0..=255).map(|code| f64::from(code) / 255.0) {
            // SAFETY: pure functions of a valid enum value and a number.
            let (transfer, decoded, encoded) = unsafe {
                (
                    from_glib(number),
                    gst_video_transfer_function_decode(number, v),
                    gst_video_transfer_function_encode(number, v),
                )
            };
            let curve = Curve::new(transfer, false);
            assert!((curve.decode_one(v) - decoded).abs() < 5e-4, "{transfer:?} at {v}");
            assert!((curve.encode_one(v) - encoded).abs() < 5e-4, "{transfer:?} at {v}");
        }
    }
}
