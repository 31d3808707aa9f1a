// SPDX-License-Identifier: MPL-2.0

//! `docs/compositor.md` in float64.

use gst_video::VideoInfo;

use super::colour::Coding;
use super::filter::Grid;
use super::light::Light;
use super::{ALPHA, Geometry, Options, Plane, Rect, Samples, Source, grids, has_alpha};
use crate::support::caps;

/// Three codes, and an alpha from 0 to 1. The colour is not weighted by it.
type Pixel = [f64; 4];

pub struct Layer<'a> {
    pub samples: &'a Samples,
    pub caps: &'a gst::Caps,
    pub crop: Rect,
    pub position: [i32; 2],
    pub size: [u32; 2],
    pub alpha: f64,
    /// The operator is `source`.
    pub replaces: bool,
    /// The parity of the only field that is read.
    pub field: Option<usize>,
}

/// The output's codes for R'G'B'. Grey has only the first.
fn encode(to: &VideoInfo, coding: &Coding, rgb: [f64; 3]) -> [f64; 3] {
    let signals = coding.channels(rgb);
    [0, 1, 2].map(|c| if c < to.n_components() as usize { coding.clamp(c, coding.code(c, signals[c])) } else { 0.0 })
}

impl Layer<'_> {
    /// The pixels of the output that it covers, along an axis.
    fn visible(&self, to: &VideoInfo, axis: usize) -> std::ops::Range<usize> {
        let (start, side) = (i64::from(self.position[axis]), i64::from([to.width(), to.height()][axis]));
        start.clamp(0, side) as usize..(start + i64::from(self.size[axis])).clamp(0, side) as usize
    }

    /// For each pixel that it covers, the sample of the output's `channel` grid that stands for that.
    fn convert(&self, to: &VideoInfo, channel: usize, options: &Options) -> impl Fn(usize, usize) -> Pixel + use<> {
        // Counted from so far outside the output, in whole chroma samples, no position is negative.
        let margin = self.position.map(|edge| edge.min(0).unsigned_abs().next_multiple_of(4));
        let [x, y] = [0, 1].map(|axis| margin[axis].wrapping_add_signed(self.position[axis]));
        let picture = Rect::new(x, y, self.size[0], self.size[1]);
        let geometry = Geometry {
            crop: self.crop,
            picture,
            direction: options.direction.clone(),
            interlaced: self.field.is_some(),
            only_field: self.field,
        };
        let (from, own) = (caps::info(self.caps), grids(to, channel));
        let subsampled = to.n_components() > 1 && grids(to, 1)[0].pixels > 1;
        let source =
            Source::new(self.samples, &from, &geometry, geometry.scales() || self.field.is_some() || subsampled);

        let spans = [0, 1].map(|axis| {
            let (pixels, group) = (self.visible(to, axis), own[axis].pixels as usize);
            pixels.start / group..pixels.end.div_ceil(group)
        });
        let resample = |(plane, grid): &(Plane, [Grid; 2])| {
            let axes = geometry.axes(*grid, own);
            let [across, down] = [0, 1].map(|axis| -> Vec<_> {
                let skipped = (margin[axis] / own[axis].pixels) as usize;
                spans[axis].clone().map(|sample| axes[axis].taps(skipped + sample, options)).collect()
            });
            let rows = Plane::from_fn(across.len(), plane.height, |x, y| {
                across[x].iter().map(|&(i, k)| k * plane.at(i, y)).sum()
            });
            Plane::from_fn(across.len(), down.len(), |x, y| down[y].iter().map(|&(i, k)| k * rows.at(x, i)).sum())
        };
        let planes: Vec<Plane> = source.channels.iter().map(resample).collect();

        let (light, decoder, encoder) =
            (Light::new(self.caps, &from, to, options), Coding::new(&from), Coding::new(to));
        let sample = |index: usize| {
            let at = |c: usize, absent: f64| planes.get(c).map_or(absent, |plane| plane.values[index]);
            let alpha = at(ALPHA, 1.0);
            let weight = if source.premultiplied { alpha.max(1.0 / 1024.0) } else { 1.0 };
            let rgb = options.operate(decoder.rgb([0, 1, 2].map(|c| at(c, 0.0) / weight)));
            let [a, b, c] = encode(to, &encoder, light.as_ref().map_or(rgb, |light| light.apply(rgb)));
            [a, b, c, alpha.clamp(0.0, 1.0) * self.alpha]
        };
        let samples: Vec<Pixel> = (0..spans[0].len() * spans[1].len()).map(sample).collect();
        move |x, y| {
            let [x, y] = [x / own[0].pixels as usize - spans[0].start, y / own[1].pixels as usize - spans[1].start];
            samples[y * spans[0].len() + x]
        }
    }

    fn draw(&self, canvas: &mut [Pixel], to: &VideoInfo, options: &Options) {
        let [columns, rows] = [0, 1].map(|axis| self.visible(to, axis));
        if columns.is_empty() || rows.is_empty() || self.alpha == 0.0 {
            return;
        }
        let (full, chroma) = (self.convert(to, 0, options), to.is_yuv().then(|| self.convert(to, 1, options)));
        for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
            let (mut over, under) = (full(x, y), &mut canvas[y * to.width() as usize + x]);
            chroma.iter().for_each(|chroma| over[1..3].copy_from_slice(&chroma(x, y)[1..3]));
            let shows = if has_alpha(to) { under[ALPHA] } else { 1.0 } * (1.0 - over[ALPHA]);
            if self.replaces {
                *under = over;
            } else if over[ALPHA] > 0.0 {
                (0..3).for_each(|c| under[c] = (over[c] * over[ALPHA] + under[c] * shows) / (over[ALPHA] + shows));
                under[ALPHA] = over[ALPHA] + shows;
            }
        }
    }
}

/// The background's even squares and its odd ones.
fn background(name: &str, to: &VideoInfo, options: &Options) -> [Pixel; 2] {
    let graphics = caps::host("RGB", 1, 1);
    let light = Light::new(&graphics, &caps::info(&graphics), to, options);
    let (greys, alpha) = match name {
        "black" => ([0.0; 2], 1.0),
        "white" => ([1.0; 2], 1.0),
        "checker" => ([80.0 / 255.0, 160.0 / 255.0], 1.0),
        "transparent" => ([0.0; 2], 0.0),
        other => panic!("{other} is no background"),
    };
    greys.map(|grey| {
        let [a, b, c] = encode(to, &Coding::new(to), light.as_ref().map_or([grey; 3], |light| light.apply([grey; 3])));
        [a, b, c, alpha]
    })
}

/// The output's codes, not rounded. `layers` come lowest first.
pub fn compose(layers: &[Layer], background_name: &str, to: &VideoInfo, options: &Options) -> Samples {
    compose_each(layers.iter().map(|layer| (layer, options)), background_name, to, options)
}

/// The same, for layers that each have options of their own. None takes a quarter turn.
pub fn compose_each<'a>(
    layers: impl Iterator<Item = (&'a Layer<'a>, &'a Options)>,
    background_name: &str,
    to: &VideoInfo,
    options: &Options,
) -> Samples {
    let ([width, height], squares) =
        ([to.width(), to.height()].map(|side| side as usize), background(background_name, to, options));
    let mut canvas: Vec<Pixel> = (0..width * height).map(|i| squares[(i % width / 8 + i / width / 8) % 2]).collect();
    layers.for_each(|(layer, options)| layer.draw(&mut canvas, to, options));

    let (coding, weighs) = (Coding::new(to), has_alpha(to));
    Samples::from_planes(to, |channel, columns, rows| {
        let [across, down] = grids(to, channel).map(|grid| grid.pixels as usize);
        Plane::from_fn(columns, rows, |x, y| {
            let pixel = |i: usize| {
                canvas[(y * down + i / across).min(height - 1) * width + (x * across + i % across).min(width - 1)]
            };
            let weight = |i| if weighs { pixel(i)[ALPHA] + 1e-30 } else { 1.0 };
            match channel {
                ALPHA => coding.code(ALPHA, pixel(0)[ALPHA]),
                _ => {
                    (0..across * down).map(|i| pixel(i)[channel] * weight(i)).sum::<f64>()
                        / (0..across * down).map(weight).sum::<f64>()
                }
            }
        })
    })
}
