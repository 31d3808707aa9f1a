// SPDX-License-Identifier: MPL-2.0
//! Filter weights along one axis. `docs/conversion.md` defines them.

use std::f64::consts::PI;
use std::ops::Range;

use gst::glib;

use super::geometry::Placement;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaScaleMethod")]
pub enum Method {
    #[default]
    #[enum_value(name = "Bilinear", nick = "bilinear")]
    Bilinear,
    #[enum_value(name = "Nearest neighbour", nick = "nearest-neighbour")]
    Nearest,
    #[enum_value(name = "Average of the covered area", nick = "area")]
    Area,
    #[enum_value(name = "Catmull-Rom cubic", nick = "catrom")]
    Catrom,
    #[enum_value(name = "Mitchell-Netravali cubic", nick = "mitchell")]
    Mitchell,
    #[enum_value(name = "Lanczos, three lobes", nick = "lanczos")]
    Lanczos,
}

fn cubic(b: f64, c: f64, x: f64) -> f64 {
    if x < 1.0 {
        ((12.0 - 9.0 * b - 6.0 * c) * x + 12.0 * b + 6.0 * c - 18.0) * x * x + 6.0 - 2.0 * b
    } else {
        (((-b - 6.0 * c) * x + 6.0 * b + 30.0 * c) * x - 12.0 * b - 48.0 * c) * x + 8.0 * b + 24.0 * c
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

/// Weights smaller than this are rounding errors around a zero of the kernel.
const NEGLIGIBLE: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
struct Kernel {
    method: Method,
    width: f64,
}

impl Kernel {
    fn reach(&self) -> f64 {
        match self.method {
            Method::Nearest => 0.5,
            Method::Area => (self.width + 1.0) / 2.0,
            Method::Bilinear => self.width.max(1.0),
            Method::Catrom | Method::Mitchell => 2.0 * self.width.max(1.0),
            Method::Lanczos => 3.0 * self.width.max(1.0),
        }
    }

    /// In proportion only, for a distance within reach.
    fn weight(&self, distance: f64) -> f64 {
        let x = distance / self.width.max(1.0);
        match self.method {
            Method::Nearest => 1.0,
            Method::Area => (self.reach() - distance).min(self.width).min(1.0),
            Method::Bilinear => 1.0 - x,
            Method::Catrom => cubic(0.0, 0.5, x),
            Method::Mitchell => cubic(1.0 / 3.0, 1.0 / 3.0, x),
            Method::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// Samples along an axis: sample `i` lies at pixel `origin + i * pitch`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grid {
    shift: u32,
    cosited: bool,
    /// Only the rows of this parity count.
    field: Option<u32>,
}

impl Grid {
    pub fn new(shift: u32, cosited: bool, field: Option<u32>) -> Self {
        Grid { shift, cosited, field }
    }

    fn pitch(&self) -> f64 {
        f64::from(1u32 << self.shift << u32::from(self.field.is_some()))
    }

    fn origin(&self) -> f64 {
        let covered = f64::from(1u32 << self.shift);
        f64::from(self.field.unwrap_or(0)) * covered + if self.cosited { 0.0 } else { (covered - 1.0) / 2.0 }
    }

    /// The samples that cover these pixels.
    pub fn covering(&self, pixels: Range<u32>) -> Range<u32> {
        let own = |index: u32| self.field.map_or(index, |parity| (index + 1 - parity) / 2);
        own(pixels.start >> self.shift)..own(pixels.end.div_ceil(1 << self.shift))
    }
}

/// Consecutive taps, with weights that add up to one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Window {
    pub first: i64,
    pub weights: Vec<f64>,
}

/// How one grid of the source is resampled to one grid of the output, along one axis.
#[derive(Debug, Clone)]
pub struct Axis {
    placement: Placement,
    axis: usize,
    from: Grid,
    to: Grid,
    kernel: Kernel,
}

impl Axis {
    pub fn new(placement: Placement, axis: usize, from: Grid, to: Grid, method: Method, antialias: bool) -> Self {
        let scale = placement.scale(axis);
        let step = scale * to.pitch() / from.pitch();
        let kernel = match (scale == 1.0, antialias) {
            (true, _) => Kernel { method: Method::Area, width: step.max(1.0) },
            (false, true) => Kernel { method, width: step },
            (false, false) => Kernel { method, width: step / scale.max(1.0) },
        };
        Axis { placement, axis, from, to, kernel }
    }

    /// The source samples that may be read.
    pub fn readable(&self) -> Range<u32> {
        let (crop, along) = (self.placement.crop, self.placement.orientation.source_axis(self.axis));
        self.from.covering(crop.start[along]..crop.end(along))
    }

    /// The taps of an output sample as if the source had no edges.
    pub fn open_window(&self, sample: u32) -> Window {
        let pixel = self.to.origin() + f64::from(sample) * self.to.pitch();
        let centre =
            (self.placement.source_along(self.axis, pixel + 0.5) - 0.5 - self.from.origin()) / self.from.pitch();
        if self.kernel.method == Method::Nearest {
            return Window { first: (centre + 0.5 + NEGLIGIBLE).floor() as i64, weights: vec![1.0] };
        }
        let reach = self.kernel.reach() - NEGLIGIBLE;
        let (first, last) = ((centre - reach).ceil() as i64, (centre + reach).floor() as i64);
        let mut weights: Vec<f64> = (first..=last).map(|at| self.kernel.weight((at as f64 - centre).abs())).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Window { first, weights }
    }

    /// The taps of an output sample, with those beyond an edge folded onto the edge.
    fn window(&self, sample: u32) -> Window {
        let (open, readable) = (self.open_window(sample), self.readable());
        let clamp = |at: i64| at.clamp(readable.start.into(), i64::from(readable.end) - 1);
        let first = clamp(open.first);
        let mut weights = vec![0.0; (clamp(open.first + open.weights.len() as i64 - 1) - first + 1) as usize];
        for (at, weight) in (open.first..).zip(open.weights) {
            weights[(clamp(at) - first) as usize] += weight;
        }
        Window { first, weights }
    }

    /// The taps of `count` output samples. Those outside the picture repeat the nearest inside it.
    pub fn table(&self, count: usize) -> Table {
        let picture = self.placement.picture;
        let inside = self.to.covering(picture.start[self.axis]..picture.end(self.axis));
        let windows: Vec<Window> =
            (inside.start..inside.end.max(inside.start + 1)).map(|sample| self.window(sample)).collect();
        let taps = windows.iter().map(|window| window.weights.len()).max().unwrap_or(1);

        let last_start = i64::from(self.readable().end) - taps as i64;
        let mut table = Table { taps, first: Vec::with_capacity(count), weights: vec![0.0; count * taps] };
        for (sample, row) in table.weights.chunks_exact_mut(taps).enumerate() {
            let window = &windows[sample.saturating_sub(inside.start as usize).min(windows.len() - 1)];
            let first = window.first.min(last_start);
            row[(window.first - first) as usize..][..window.weights.len()].copy_from_slice(&window.weights);
            table.first.push(first as u32);
        }
        table
    }
}

/// Windows of one length that lie inside the source. Their starts are monotonic.
#[derive(Debug, Clone)]
pub struct Table {
    pub taps: usize,
    pub first: Vec<u32>,
    weights: Vec<f64>,
}

impl Table {
    pub fn weights(&self, sample: usize) -> &[f64] {
        &self.weights[sample * self.taps..][..self.taps]
    }
}
