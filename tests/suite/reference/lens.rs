// SPDX-License-Identifier: MPL-2.0

//! `cudawarp`, as `docs/camera.md` and the manual of OpenCV's `initUndistortRectifyMap` define it.

use gst_video::VideoInfo;

use super::mosaic::array;
use super::{ALPHA, Coding, Plane, Rect, Samples, grids};

/// By rows.
pub type Matrix = [f64; 9];
pub const IDENTITY: Matrix = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];

fn times(m: &Matrix, v: [f64; 3]) -> [f64; 3] {
    [0, 3, 6].map(|row| m[row] * v[0] + m[row + 1] * v[1] + m[row + 2] * v[2])
}

/// The vector that `m` takes to `v`, by Cramer's rule.
fn solve(m: &Matrix, v: [f64; 3]) -> [f64; 3] {
    let determinant =
        |[a, b, c, d, e, f, g, h, i]: Matrix| a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g);
    [0, 1, 2].map(|column| {
        determinant(std::array::from_fn(|n| if n % 3 == column { v[n / 3] } else { m[n] })) / determinant(*m)
    })
}

#[derive(Clone, Debug)]
pub struct Lens {
    pub camera: Matrix,
    pub new_camera: Matrix,
    pub distortion: Vec<f64>,
    pub fisheye: bool,
    pub rectification: Matrix,
    pub homography: Matrix,
    pub method: &'static str,
    pub border: u32,
}

impl Lens {
    /// With its axis near the middle of a frame of this size. `focal` is in widths.
    pub fn new([width, height]: [u32; 2], focal: f64, distortion: &[f64]) -> Self {
        let [width, height] = [width, height].map(f64::from);
        let camera = [focal * width, 0.0, 0.507 * width, 0.0, 1.002 * focal * width, 0.491 * height, 0.0, 0.0, 1.0];
        Self {
            camera,
            new_camera: camera,
            distortion: distortion.into(),
            fisheye: false,
            rectification: IDENTITY,
            homography: IDENTITY,
            method: "bilinear",
            border: 0xff00_0000,
        }
    }

    pub fn properties(&self) -> String {
        let lists: [(&str, &[f64]); 5] = [
            ("camera-matrix", &self.camera),
            ("new-camera-matrix", &self.new_camera),
            ("distortion", &self.distortion),
            ("rectification", &self.rectification),
            ("homography", &self.homography),
        ];
        let lists: String = lists.iter().map(|(name, list)| format!("{name}={} ", array(list))).collect();
        let model = if self.fisheye { "fisheye" } else { "pinhole" };
        format!("{lists} model={model} method={} border-color={}", self.method, self.border)
    }

    /// The pixel of the source that an output pixel shows.
    pub fn source(&self, u: f64, v: f64) -> Option<[f64; 2]> {
        let [u, v, w] = solve(&self.homography, [u, v, 1.0]);
        let [x, y, z] = solve(&self.rectification, solve(&self.new_camera, [u / w, v / w, 1.0]));
        let (x, y) = (x / z, y / z);
        let [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tau_x, tau_y] =
            std::array::from_fn(|n| self.distortion.get(n).copied().unwrap_or(0.0));
        let r = x.hypot(y);
        let point = if self.fisheye {
            let theta = r.atan();
            let bent = theta * (1.0 + (1..).zip([k1, k2, p1, p2]).map(|(n, k)| k * theta.powi(2 * n)).sum::<f64>());
            (z > 0.0).then_some(if r == 0.0 { [0.0, 0.0, 1.0] } else { [x * bent / r, y * bent / r, 1.0] })?
        } else {
            let [r2, r4, r6] = [2, 4, 6].map(|n| r.powi(n));
            let radial = (1.0 + k1 * r2 + k2 * r4 + k3 * r6) / (1.0 + k4 * r2 + k5 * r4 + k6 * r6);
            let flat = [
                x * radial + 2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x) + s1 * r2 + s2 * r4,
                y * radial + p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y + s3 * r2 + s4 * r4,
                1.0,
            ];
            let ((sx, cx), (sy, cy)) = (tau_x.sin_cos(), tau_y.sin_cos());
            let turn = |v| {
                times(
                    &[cy, 0.0, -sy, 0.0, 1.0, 0.0, sy, 0.0, cy],
                    times(&[1.0, 0.0, 0.0, 0.0, cx, sx, 0.0, -sx, cx], v),
                )
            };
            let [r13, r23, r33] = turn([0.0, 0.0, 1.0]);
            times(&[r33, 0.0, -r13, 0.0, r33, -r23, 0.0, 0.0, 1.0], turn(flat))
        };
        let [fx, _, cx, _, fy, cy, ..] = self.camera;
        Some([fx * point[0] / point[2] + cx, fy * point[1] / point[2] + cy])
            .filter(|at| at.iter().all(|at| at.abs() < 1e9))
    }

    /// The samples near a position, and their weights.
    fn taps(&self, at: f64) -> impl Iterator<Item = (f64, f64)> + Clone {
        let weight = move |tap: f64| match (self.method, (tap - at).abs()) {
            ("nearest-neighbour", _) => f64::from(u8::from(tap == (at + 0.5 + 2f64.powi(-16)).floor())),
            ("bilinear", d) => (1.0 - d).max(0.0),
            (_, d) if d < 1.0 => 1.5 * d.powi(3) - 2.5 * d * d + 1.0,
            (_, d) => -0.5 * d.powi(3) + 2.5 * d * d - 4.0 * d + 2.0,
        };
        (-1..3)
            .map(move |n| at.floor() + f64::from(n))
            .map(move |tap| (tap, weight(tap)))
            .filter(|(_, weight)| *weight != 0.0)
    }

    /// The output's codes, clamped but not rounded.
    pub fn apply(&self, source: &Samples, crop: Rect, to: &VideoInfo) -> Samples {
        let (coding, [alpha, rgb @ ..]) =
            (Coding::new(to), self.border.to_be_bytes().map(|byte| f64::from(byte) / 255.0));
        let (start, length) = ([crop.x, crop.y].map(f64::from), [crop.width, crop.height].map(f64::from));
        // The border's share is that of the taps outside, as if the filter were no wider than the bilinear one.
        let rim = Self { method: if self.method == "catrom" { "bilinear" } else { self.method }, ..self.clone() };
        Samples::from_planes(to, |channel, width, height| {
            let signal = if channel == ALPHA { alpha } else { coding.channels(rgb)[channel] };
            let border = coding.clamp(channel, coding.code(channel, signal));
            let (pitch, offset) =
                (grids(to, channel).map(|grid| f64::from(grid.pixels)), grids(to, channel).map(|grid| grid.offset()));
            Plane::computed(width, height, |x, y| {
                let Some(at) = self.source(x as f64 * pitch[0] + offset[0], y as f64 * pitch[1] + offset[1]) else {
                    return border;
                };
                let inside = |a: usize| {
                    rim.taps(at[a])
                        .filter(|(tap, _)| (0.0..length[a]).contains(tap))
                        .map(|(_, weight)| weight)
                        .sum::<f64>()
                };
                let taps = |a: usize| {
                    let [first, last] = [start[a], start[a] + length[a] - 1.0].map(|pixel| (pixel / pitch[a]).floor());
                    self.taps((at[a] + start[a] - offset[a]) / pitch[a])
                        .map(move |(tap, weight)| (tap.clamp(first, last) as usize, weight))
                };
                let row = |y: usize| taps(0).map(|(x, weight)| weight * source.planes[channel].at(x, y)).sum::<f64>();
                let code: f64 = taps(1).map(|(y, weight)| weight * row(y)).sum();
                coding.clamp(channel, border + inside(0) * inside(1) * (code - border))
            })
        })
    }
}
