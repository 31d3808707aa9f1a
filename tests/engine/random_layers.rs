// SPDX-License-Identifier: MPL-2.0
//! Random layers, each beside the picture that the reference makes of it.

use std::sync::Arc;

use fastrand::Rng;

use super::device::{picture, pitched};
use crate::reference::lens::Lens;
use crate::reference::mosaic::Development;
use crate::reference::{self, Options, Rect, Samples};
use crate::support::{Frame, Layout, caps};
use crate::video::job::deinterlace::{self, Deinterlace};
use crate::video::job::filter::{Filter, Method};
use crate::video::job::geometry::{Area, Orientation};
use crate::video::job::{Layer, Operation, Paint, Sampler, Shape, Source, debayer, warp};
use crate::video::media::format::Format;
use crate::video::media::{self, bayer, lut};

pub fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

pub fn any_format(rng: &mut Rng) -> &'static str {
    pick(rng, &Format::available().map(|format| format.name).collect::<Vec<_>>())
}

/// What is left for the reference's last stage to do to a picture.
pub struct Expected {
    pub samples: Samples,
    pub caps: gst::Caps,
    pub crop: Rect,
    pub options: Options,
}

impl Expected {
    fn of(samples: Samples, caps: gst::Caps) -> Expected {
        Expected { crop: Rect::whole(&caps::info(&caps)), samples, caps, options: Options::parse("add-borders=false") }
    }

    /// Takes that stage now, to a picture that has every channel at each pixel.
    fn finished(&self, size: [u32; 2], rgb: bool, alpha: bool) -> Expected {
        let caps = match rgb || caps::info(&self.caps).is_rgb() {
            true => caps::host(if alpha { "RGBA" } else { "RGB" }, size[0], size[1]),
            false => reference::like(&self.caps, if alpha { "AYUV64" } else { "Y444_16LE" }, size),
        };
        Expected::of(reference::convert(&self.samples, self.crop, &self.caps, &caps::info(&caps), &self.options), caps)
    }
}

/// What a layer is made for.
pub struct Place<'a> {
    pub area: Area,
    pub stacks: bool,
    /// There is a use for its alpha.
    pub alpha: bool,
    /// The format that would let a kernel fuse it, if it is to be as large as the target and to have no operations.
    pub plain: Option<&'static str>,
    pub frames: &'a mut Vec<Frame>,
}

impl Place<'_> {
    /// Adds an input of noise, whose codes are multiples of `unit`.
    fn input(&mut self, rng: &mut Rng, format: &str, size: [u32; 2], unit: f64) -> (Source, Expected) {
        let caps = caps::host(format, size[0], size[1]);
        let info = caps::info(&caps);
        let noise = Samples::read(&Frame::noise(&info, rng));
        let samples = Samples {
            planes: noise.planes.iter().map(|plane| plane.map(|code| (code / unit).floor() * unit)).collect(),
        };
        let frame = samples.write(&info);
        let ragged = unit == 1.0 && rng.u8(..4) == 0;
        self.frames.push(if ragged {
            frame.with_layout(Layout::ragged(&info, 4, rng), rng)
        } else {
            pitched(&frame, rng)
        });
        (Source::whole(self.frames.len() - 1, &picture(&caps)), Expected::of(samples, caps))
    }

    fn sampler(&mut self, rng: &mut Rng, sort: usize) -> (Sampler, Expected) {
        let own = [rng.u32(8..40), rng.u32(2..8) * 4];
        let (format, size) = (self.plain.unwrap_or(any_format(rng)), self.plain.map_or(own, |_| self.area.size));
        match sort {
            0 => {
                let (source, expected) = self.input(rng, format, own, 1.0);
                (source.into(), expected)
            }
            1 => {
                // The mean of two even codes needs no rounding, which could go either way at a tie.
                let ((source, woven), parity) = (self.input(rng, format, size, 2.0), rng.usize(..2));
                let (method, frames) = (deinterlace::Method::Linear, [self.frames.len() - 1; 5]);
                let fields =
                    Deinterlace { method, frames, parity: parity as u32, separate: false, top: 0, alone: true };
                let frame =
                    reference::deinterlace("linear", [Some(&woven.samples); 5], parity, &caps::info(&woven.caps));
                (Sampler::Fields(source, fields), Expected::of(frame, woven.caps))
            }
            2 => {
                let ((source, mosaic), (name, bayer)) =
                    (self.input(rng, "GRAY8", size, 1.0), bayer::formats().nth(rng.usize(..4)).unwrap());
                let options = debayer::Options { method: debayer::Method::Malvar, ..Default::default() };
                let sampler = options.pass(bayer, &source.picture, &source.picture).unwrap().layers.remove(0).sampler;
                let Sampler::Mosaic(_, debayer) = sampler else { unreachable!() };
                let developed = Development::plain(&name, "malvar").develop(&mosaic.samples.planes[0]);
                (Sampler::Mosaic(source, debayer), Expected::of(developed, caps::host("RGB", size[0], size[1])))
            }
            3 => {
                let (source, input) = self.input(rng, format, own, 1.0);
                let ((sin, cos), zoom) = (rng.f64().sin_cos(), 0.4 + 1.6 * rng.f64());
                let homography = [
                    zoom * cos,
                    -zoom * sin,
                    8.0 * rng.f64(),
                    zoom * sin,
                    zoom * cos,
                    -5.0 * rng.f64(),
                    1e-3,
                    0.0,
                    1.0,
                ];
                // The reference has no grey with alpha.
                let alpha = self.alpha && !format.starts_with("GRAY");
                let border = rng.u32(..) | if alpha && rng.bool() { 0 } else { 0xff00_0000 };
                let (method, name) =
                    pick(rng, &[(warp::Method::Bilinear, "bilinear"), (warp::Method::Catrom, "catrom")]);
                let options = warp::Options {
                    homography: homography.into(),
                    method,
                    border_colour: border,
                    ..Default::default()
                };
                let map = options.map(None, [own, self.area.size]).unwrap();
                let layer = options.pass(&map, &source.picture, source.crop, &source.picture).unwrap().layers.remove(0);
                let (Sampler::Map(own_source, map), lens) = (layer.sampler, Lens::new(own, 1.0, &[])) else {
                    unreachable!()
                };
                let lens = Lens { homography, border, method: name, ..lens };
                let alpha = alpha && (source.picture.format.has_alpha() || border >> 24 != 0xff);
                let (warped, caps) = lens.warp(&input.samples, input.crop, &input.caps, self.area.size, alpha);
                (Sampler::Map(Source { image: source.image, ..own_source }, map), Expected::of(warped, caps))
            }
            4 => {
                let (cells, caps) = ([rng.u32(1..9), rng.u32(1..9)], caps::host("RGBx", 24, 24));
                let (source, input) = self.input(rng, "RGBx", [24; 2], 1.0);
                let area = Options::parse("add-borders=false method=area");
                let small = caps::host("ARGB64", cells[0], cells[1]);
                let means = reference::convert(&input.samples, input.crop, &caps, &caps::info(&small), &area);
                let options = Options::parse("add-borders=false method=nearest-neighbour");
                let means = Samples { planes: means.planes[..3].into() };
                (Sampler::Pixelate(source, cells), Expected { options, ..Expected::of(means, small) })
            }
            _ => {
                let (colour, [width, height]) = (rng.u32(..) | pick(rng, &[0x1000_0000, 0xff00_0000]), self.area.size);
                let (caps, codes) = (caps::host("RGBA", width, height), colour.rotate_left(8).to_be_bytes());
                let flat = Samples::from_fn(&caps::info(&caps), |c, _, _| codes[c].into());
                (Paint { colour, shape: Shape::Fill }.into(), Expected::of(flat, caps))
            }
        }
    }

    /// `sort` numbers the samplers.
    pub fn layer(&mut self, rng: &mut Rng, sort: usize) -> (Layer, Expected) {
        let (mut sampler, mut expected) = self.sampler(rng, sort);
        let size = self.area.size;
        let mut transposes = false;
        if let (Sampler::Filter(source) | Sampler::Fields(source, _) | Sampler::Mosaic(source, _), None) =
            (&mut sampler, self.plain)
        {
            let turns =
                [("identity", "rotate-0"), ("identity", "rotate-0"), ("horiz", "flip-rotate-0"), ("90r", "rotate-90")];
            let (direction, tag) = pick(rng, &turns);
            // Between two passes an overshoot is clipped, at a code that the reference does not model.
            let methods = [
                (Method::Bilinear, "bilinear"),
                (Method::Area, "area"),
                (Method::Bilinear, "bilinear"),
                (Method::Catrom, "catrom"),
            ];
            let ((method, name), antialias) =
                (pick(rng, &methods[..if direction == "90r" { 3 } else { 4 }]), rng.bool());
            let start = [rng.u32(..3), rng.u32(..3)];
            source.crop = media::Rect { start, size: [0, 1].map(|a| source.picture.size[a] - start[a] - rng.u32(..2)) };
            (source.filter, source.orientation) = (Filter { method, antialias }, Orientation::from_tag(tag).unwrap());
            expected.crop = Rect::new(start[0], start[1], source.crop.size[0], source.crop.size[1]);
            expected.options = Options::parse(&format!(
                "add-borders=false method={name} antialias={antialias} video-direction={direction}"
            ));
            transposes = source.orientation.transposes;
        }

        let mut layer = Layer::new(sampler, self.area);
        let (alpha, lists) = (self.alpha && layer.has_alpha(), ["", "", "", "g", "l", "gl", "ggl", "lg", "gll"]);
        let list = if self.plain.is_some() { "" } else { pick(rng, &lists) };
        // A stack takes a quarter turn in a pass of its own, with the operations up to a LUT if more follow that.
        if transposes && self.stacks && !list.trim_end_matches('l').contains('l') && !list.ends_with("ll") {
            expected = expected.finished(size, false, alpha);
        }
        for operation in list.chars() {
            if expected.options.lut.is_some() {
                expected = expected.finished(size, true, alpha);
            }
            if operation == 'g' {
                let gain = 0.5 + 0.7 * rng.f64();
                expected.options.gain *= gain;
                layer.operations.push(Operation::Gain(gain));
            } else {
                let look = reference::Lut::look(rng.usize(2..6));
                let cube = look.cube.as_ref().unwrap();
                let rows = cube.rows.iter().map(|&[r, g, b]| [r as f32, g as f32, b as f32, 0.0]).collect();
                let table = lut::Table { points: cube.points as u32, domain: [[0.0, 1.0]; 3], rows };
                layer.operations.push(Operation::Lut(Arc::new(lut::Lut::new(None, Some(table)).unwrap())));
                expected.options.lut = Some(look);
            }
        }
        (layer, expected)
    }
}
