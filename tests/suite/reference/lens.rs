// SPDX-License-Identifier: MPL-2.0

//! `cudawarp`, as `docs/camera.md` and the manual of OpenCV's `initUndistortRectifyMap` define it.

use gst_video::VideoInfo;

use super::mosaic::array;
use super::{ALPHA, Coding, Options, Plane, Rect, Samples, grids, has_alpha};
use crate::support::caps;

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
        self.follow(u, v).filter(|&(_, radius)| !self.has_folded(radius)).map(|(at, _)| at)
    }

    /// Whether the distorted radius stops growing, by more than the other terms can undo, on the way out to this one.
    fn has_folded(&self, radius: f64) -> bool {
        let [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4] =
            std::array::from_fn(|n| self.distortion.get(n).copied().unwrap_or(0.0));
        let below = |r: f64| 1.0 + r * r * (k4 + r * r * (k5 + r * r * k6));
        let bent = |r: f64| match self.fisheye {
            true => r * (1.0 + r * r * (k1 + r * r * (k2 + r * r * (p1 + r * r * p2)))),
            false => r * (1.0 + r * r * (k1 + r * r * (k2 + r * r * k3))) / below(r),
        };
        let (linear, cubic) = (6.0 * p1.hypot(p2) + 2.0 * s1.hypot(s3), 4.0 * s2.hypot(s4));
        let end = if self.fisheye { radius.atan() } else { radius };
        (1..=16).map(|n| end * f64::from(n) / 16.0).any(|r| {
            let slope = (bent(r + 1e-6) - bent(r - 1e-6)) / 2e-6;
            if self.fisheye { slope <= 0.0 } else { below(r) <= 0.0 || slope <= r * (linear + cubic * r * r) }
        })
    }

    /// Where the model puts an output pixel, folded or not, and the radius of its ray.
    fn follow(&self, u: f64, v: f64) -> Option<([f64; 2], f64)> {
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
            .map(|at| (at, r))
    }

    /// How far the filter widens along each axis of the source, for an output position that lies `at` a pixel of that.
    fn widths(&self, u: f64, v: f64, at: [f64; 2]) -> [f64; 2] {
        let [right, below] =
            [self.follow(u + 1.0, v), self.follow(u, v + 1.0)].map(|next| next.map_or([1e9; 2], |next| next.0));
        [0, 1].map(|a| match (right[a] - at[a]).hypot(below[a] - at[a]) {
            footprint if footprint <= 1.25 || self.method == "nearest-neighbour" => 1.0,
            footprint if footprint < 1.5 => 2.0 * footprint - 1.5,
            footprint => footprint.min(64.0),
        })
    }

    /// The samples near a position, and their weights, which add up to one.
    fn taps(&self, at: f64, width: f64) -> Vec<(f64, f64)> {
        let weight = |tap: f64| match (self.method, (tap - at).abs() / width) {
            ("nearest-neighbour", _) => f64::from(u8::from(tap == (at + 0.5 + 2f64.powi(-16)).floor())),
            ("bilinear", d) => (1.0 - d).max(0.0),
            (_, d) if d < 1.0 => 1.5 * d.powi(3) - 2.5 * d * d + 1.0,
            (_, d) if d < 2.0 => -0.5 * d.powi(3) + 2.5 * d * d - 4.0 * d + 2.0,
            _ => 0.0,
        };
        let reach = (2.0 * width).ceil() as i32;
        let taps = (1 - reach..=reach).map(|n| at.floor() + f64::from(n));
        let total: f64 = taps.clone().map(weight).sum();
        taps.map(|tap| (tap, weight(tap) / total)).filter(|(_, weight)| *weight != 0.0).collect()
    }

    /// The picture's share of a sample along an axis, on which it has this many pixels.
    fn coverage(&self, at: f64, width: f64, pixels: f64) -> f64 {
        match self.method {
            "nearest-neighbour" => f64::from(u8::from((0.0..pixels).contains(&self.taps(at, 1.0)[0].0))),
            _ => [at + 0.5, pixels - 0.5 - at].iter().map(|inside| (inside / width + 0.5).clamp(0.0, 1.0)).product(),
        }
    }

    /// The warped picture in the source's own format, not rounded, and its caps. If `alpha` is wanted it has a plane of that.
    pub fn warp(
        &self,
        source: &Samples,
        crop: Rect,
        input: &gst::Caps,
        size: [u32; 2],
        alpha: bool,
    ) -> (Samples, gst::Caps) {
        let from = caps::info(input);
        if alpha && has_alpha(&from) && grids(&from, 1)[0].pixels > 1 {
            let whole = [source.planes[0].width, source.planes[0].height].map(|side| side as u32);
            let wide = super::like(input, "AYUV64", whole);
            let widened = super::widened(source, crop, &from, &caps::info(&wide));
            return self.warp(&widened, crop, &wide, size, alpha);
        }
        let output = super::like(input, from.name(), size);
        let (coding, [border_alpha, rgb @ ..]) =
            (Coding::new(&from), self.border.to_be_bytes().map(|byte| f64::from(byte) / 255.0));
        let (start, length) = ([crop.x, crop.y].map(f64::from), [crop.width, crop.height].map(f64::from));
        let opacity = |x: usize, y: usize| {
            source.planes.get(ALPHA).filter(|_| alpha).map_or(1.0, |plane| coding.signal(ALPHA, plane.at(x, y)))
        };
        let plane = |channel: usize| {
            let border = if channel == ALPHA {
                0.0
            } else {
                coding.clamp(channel, coding.code(channel, coding.channels(rgb)[channel]))
            };
            let grids = grids(&from, channel);
            let (pitch, offset) = (grids.map(|grid| f64::from(grid.pixels)), grids.map(|grid| grid.offset()));
            let [width, height] = [0, 1].map(|a| size[a].div_ceil(grids[a].pixels) as usize);
            Plane::computed(width, height, |x, y| {
                let (u, v) = (x as f64 * pitch[0] + offset[0], y as f64 * pitch[1] + offset[1]);
                // Of the picture's part: its weight, and its weighted distance from the border's code.
                let (mut covered, mut weight, mut sum) = (0.0, 0.0, 0.0);
                if let Some(at) = self.source(u, v) {
                    let widths = self.widths(u, v, at);
                    covered = self.coverage(at[0], widths[0], length[0]) * self.coverage(at[1], widths[1], length[1]);
                    let [across, down] = [0, 1].map(|a| -> Vec<_> {
                        let [first, last] =
                            [start[a], start[a] + length[a] - 1.0].map(|pixel| (pixel / pitch[a]).floor());
                        let taps = if covered > 0.0 {
                            self.taps((at[a] + start[a] - offset[a]) / pitch[a], widths[a])
                        } else {
                            vec![]
                        };
                        taps.into_iter().map(|(tap, weight)| (tap.clamp(first, last) as usize, weight)).collect()
                    });
                    for (&(x, a), &(y, b)) in down.iter().flat_map(|row| across.iter().map(move |column| (column, row)))
                    {
                        let own = covered * a * b * opacity(x, y);
                        weight += own;
                        sum += if channel == ALPHA { 0.0 } else { own * (source.planes[channel].at(x, y) - border) };
                    }
                }
                let total = if alpha { weight + (1.0 - covered) * border_alpha } else { 1.0 };
                let code =
                    if channel == ALPHA { coding.code(ALPHA, total) } else { border + sum / total.max(1.0 / 1024.0) };
                coding.clamp(channel, code)
            })
        };
        let colours = 0..source.planes.len().min(ALPHA);
        (Samples { planes: colours.chain(alpha.then_some(ALPHA)).map(plane).collect() }, output)
    }

    /// The output's codes, clamped but not rounded.
    pub fn convert(&self, source: &Samples, crop: Rect, input: &gst::Caps, to: &VideoInfo) -> Samples {
        let (warped, caps) = self.warp(source, crop, input, [to.width(), to.height()], has_alpha(to));
        super::convert(&warped, Rect::whole(to), &caps, to, &Options::parse("add-borders=false"))
    }

    /// The same, for an output that has the source's format.
    pub fn apply(&self, source: &Samples, crop: Rect, to: &VideoInfo) -> Samples {
        self.convert(source, crop, &to.to_caps().unwrap(), to)
    }
}
