// SPDX-License-Identifier: MPL-2.0

//! `docs/overlay.md` in float64: colours laid over an SDR frame, pixel by pixel.

use gst_video::VideoInfo;

use super::colour::Coding;
use super::{ALPHA, Plane, Samples, has_alpha};

/// A frame with every channel at every pixel.
pub struct Drawing {
    info: VideoInfo,
    /// Codes, but alpha is a share.
    pixels: Vec<[f64; 4]>,
}

impl Drawing {
    pub fn new(samples: &Samples, info: &VideoInfo) -> Self {
        let (format, coding, width) = (info.format_info(), Coding::new(info), info.width() as usize);
        let code = |c: usize, x: usize, y: usize| samples.planes[c].at(x >> format.w_sub()[c], y >> format.h_sub()[c]);
        let pixel = |n: usize| {
            std::array::from_fn(|c| match c {
                _ if c >= samples.planes.len() => 1.0,
                ALPHA => coding.signal(c, code(c, n % width, n / width)),
                _ => code(c, n % width, n / width),
            })
        };
        Drawing { info: info.clone(), pixels: (0..width * info.height() as usize).map(pixel).collect() }
    }

    /// `colour` gives R'G'B' and alpha, from 0 to 1, for a place in the area, which may hang off the frame.
    pub fn over(&mut self, [left, top, width, height]: [i32; 4], colour: impl Fn(usize, usize) -> [f64; 4]) {
        let (coding, across) = (Coding::new(&self.info), self.info.width() as i32);
        for y in top.max(0)..(top + height).min(self.info.height() as i32) {
            for x in left.max(0)..(left + width).min(across) {
                let [r, g, b, alpha] = colour((x - left) as usize, (y - top) as usize);
                let pixel = &mut self.pixels[(y * across + x) as usize];
                let shows = pixel[ALPHA] * (1.0 - alpha);
                for c in (0..3.min(self.info.n_components() as usize)).filter(|_| alpha > 0.0) {
                    let code = coding.clamp(c, coding.code(c, coding.channels([r, g, b])[c]));
                    pixel[c] = (code * alpha + pixel[c] * shows) / (alpha + shows);
                }
                pixel[ALPHA] = alpha + shows;
            }
        }
    }

    /// A line of `line` pixels inside an area that lies in the frame.
    pub fn outline(&mut self, area: [i32; 4], line: usize, [r, g, b]: [f64; 3]) {
        let [width, height] = [area[2] as usize, area[3] as usize];
        self.over(area, |x, y| [r, g, b, f64::from(x.min(y).min(width - 1 - x).min(height - 1 - y) < line)]);
    }

    /// Not rounded. A chroma sample is the mean of its pixels by their alpha, with the frame's last ones repeated.
    pub fn samples(&self) -> Samples {
        let (format, coding) = (self.info.format_info(), Coding::new(&self.info));
        let [width, height] = [self.info.width(), self.info.height()].map(|side| side as usize);
        Samples::from_planes(&self.info, |c, columns, rows| {
            let [across, down] = [format.w_sub()[c], format.h_sub()[c]].map(|shift| 1usize << shift);
            Plane::from_fn(columns, rows, |x, y| {
                let at = |n: usize| {
                    (y * down + n / across).min(height - 1) * width + (x * across + n % across).min(width - 1)
                };
                let weight = |pixel: &[f64; 4]| if has_alpha(&self.info) { pixel[ALPHA] + 1e-12 } else { 1.0 };
                let pixels = (0..across * down).map(|n| &self.pixels[at(n)]);
                let mean =
                    pixels.clone().map(|pixel| pixel[c] * weight(pixel)).sum::<f64>() / pixels.map(weight).sum::<f64>();
                if c == ALPHA { coding.code(c, mean) } else { mean }
            })
        })
    }

    /// The largest distance of `got` from it, in steps, and the component, x and y of that.
    pub fn error(&self, got: &Samples) -> (f64, [usize; 3]) {
        let mut worst = (0.0, [0; 3]);
        for (c, (got, exact)) in got.planes.iter().zip(self.samples().planes).enumerate() {
            for (n, error) in got.values.iter().zip(&exact.values).map(|(a, b)| (a - b).abs()).enumerate() {
                if error > worst.0 || error.is_nan() {
                    worst = (error, [c, n % got.width, n / got.width]);
                }
            }
        }
        worst
    }
}
