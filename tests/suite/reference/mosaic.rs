// SPDX-License-Identifier: MPL-2.0

//! `cudadebayer`, as `docs/camera.md` defines it.

use gst_video::VideoInfo;

use super::{Options, Plane, Rect, Samples};
use crate::support::caps;

type Taps = [[f64; 5]; 5];

/// In eighths, from Malvar, He and Cutler, "High-quality linear interpolation for demosaicing of Bayer-patterned
/// color images", 2004: green at another colour, a colour at the green between two of it in a row, and red at blue.
#[rustfmt::skip]
const MALVAR: [Taps; 3] = [
    [[0., 0., -1., 0., 0.], [0., 0., 2., 0., 0.], [-1., 2., 4., 2., -1.], [0., 0., 2., 0., 0.], [0., 0., -1., 0., 0.]],
    [[0., 0., 0.5, 0., 0.], [0., -1., 0., -1., 0.], [-1., 4., 5., 4., -1.], [0., -1., 0., -1., 0.], [0., 0., 0.5, 0., 0.]],
    [[0., 0., -1.5, 0., 0.], [0., 2., 0., 2., 0.], [-1.5, 0., 6., 0., -1.5], [0., 2., 0., 2., 0.], [0., 0., -1.5, 0., 0.]],
];

#[derive(Clone, Debug)]
pub struct Development {
    /// The Bayer format's name.
    pub format: String,
    pub method: &'static str,
    pub black_level: f64,
    /// 0 for the largest code.
    pub white_level: f64,
    pub white_balance: [f64; 3],
    pub matrix: Option<[f64; 9]>,
    pub srgb: bool,
}

/// As a launch line has an array.
pub fn array(numbers: &[f64]) -> String {
    format!("\"<{}>\"", numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(","))
}

fn reflect(at: i64, size: usize) -> usize {
    let period = (2 * (size as i64 - 1)).max(1);
    at.rem_euclid(period).min(period - at.rem_euclid(period)) as usize
}

impl Development {
    pub fn plain(format: &str, method: &'static str) -> Self {
        Self {
            format: format.into(),
            method,
            black_level: 0.0,
            white_level: 0.0,
            white_balance: [1.0; 3],
            matrix: None,
            srgb: false,
        }
    }

    pub fn properties(&self) -> String {
        let Self { method, black_level, .. } = self;
        let (balance, matrix) = (array(&self.white_balance), self.matrix.map(|matrix| array(&matrix)));
        let matrix = matrix.map_or(String::new(), |matrix| format!("color-matrix={matrix}"));
        let encoding = if self.srgb { "srgb" } else { "none" };
        format!("method={method} black-level={black_level} white-balance={balance} {matrix} encoding={encoding}")
    }

    pub fn largest(&self) -> f64 {
        2f64.powi(self.format.get(4..6).map_or(8, |bits| bits.parse().unwrap())) - 1.0
    }

    /// 0 for red, 1 for green and 2 for blue.
    pub fn colour_at(&self, x: i64, y: i64) -> usize {
        "rgb".find(self.format.as_bytes()[(y.rem_euclid(2) * 2 + x.rem_euclid(2)) as usize] as char).unwrap()
    }

    fn demosaic(&self, sample: &impl Fn(i64, i64) -> f64, colour: usize, x: i64, y: i64) -> f64 {
        let own = self.colour_at(x, y);
        let mean_nearby = |value: &dyn Fn(i64, i64) -> f64| {
            let near = (0..9).map(|n| (x + n % 3 - 1, y + n / 3 - 1)).filter(|&(x, y)| self.colour_at(x, y) == colour);
            let (sum, count) = near.fold((0.0, 0.0), |(sum, count), (x, y)| (sum + value(x, y), count + 1.0));
            sum / count
        };
        let green = |x: i64, y: i64| {
            if self.colour_at(x, y) == 1 {
                return sample(x, y);
            }
            let along = |dx: i64, dy: i64| {
                let [a, b, c, d, e] = [-2, -1, 0, 1, 2].map(|n| sample(x + n * dx, y + n * dy));
                let change = (b - d).abs() + (2.0 * c - a - e).abs();
                ((b + d) / 2.0 + (2.0 * c - a - e) / 4.0, 1.0 / (change.powi(2) + 255f64.powi(-2)))
            };
            let (row, column) = (along(1, 0), along(0, 1));
            (row.0 * row.1 + column.0 * column.1) / (row.1 + column.1)
        };
        match self.method {
            _ if own == colour => sample(x, y),
            "bilinear" => mean_nearby(sample),
            "directional" if colour == 1 => green(x, y),
            "directional" => green(x, y) + mean_nearby(&|x, y| sample(x, y) - green(x, y)),
            _ => {
                let taps = &MALVAR[if colour == 1 { 0 } else { 1 + usize::from(own != 1) }];
                let turned = self.colour_at(x, y + 1) == colour;
                let tap = |i: usize, j: usize| if turned { taps[i][j] } else { taps[j][i] };
                (0..25).map(|n| tap(n % 5, n / 5) * sample(x + n as i64 % 5 - 2, y + n as i64 / 5 - 2)).sum::<f64>()
                    / 8.0
            }
        }
    }

    /// The output's codes, clamped but not rounded. Its transfer and primaries must be those of ordinary video.
    pub fn apply(&self, mosaic: &Plane, to: &VideoInfo) -> Samples {
        let rgb = caps::host("RGB", mosaic.width as u32, mosaic.height as u32);
        super::convert(&self.develop(mosaic), Rect::whole(&caps::info(&rgb)), &rgb, to, &Options::parse(""))
    }

    /// As 8-bit RGB that is not rounded.
    pub fn develop(&self, mosaic: &Plane) -> Samples {
        let white = if self.white_level == 0.0 { self.largest() } else { self.white_level };
        let least = self.white_balance.iter().filter(|&&gain| gain > 0.0).fold(1.0, |least, &gain| gain.min(least));
        let sample = |x: i64, y: i64| {
            let code = mosaic.at(reflect(x, mosaic.width), reflect(y, mosaic.height)) % (self.largest() + 1.0);
            (code - self.black_level) / (white - self.black_level) * self.white_balance[self.colour_at(x, y)] / least
        };
        let colours = [0, 1, 2].map(|colour| {
            let at = |x, y| self.demosaic(&sample, colour, x as i64, y as i64).clamp(0.0, 1.0);
            Plane::computed(mosaic.width, mosaic.height, at)
        });
        let rgb = caps::host("RGB", mosaic.width as u32, mosaic.height as u32);
        Samples::from_fn(&caps::info(&rgb), |c, x, y| {
            let mixed = |matrix: [f64; 9]| (0..3).map(|k| matrix[3 * c + k] * colours[k].at(x, y)).sum::<f64>();
            let light = self.matrix.map_or(colours[c].at(x, y), mixed).clamp(0.0, 1.0);
            255.0
                * match self.srgb {
                    false => light,
                    true if light <= 0.0031308 => 12.92 * light,
                    true => 1.055 * light.powf(1.0 / 2.4) - 0.055,
                }
        })
    }
}
