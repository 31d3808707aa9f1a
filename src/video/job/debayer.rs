// SPDX-License-Identifier: MPL-2.0
//! From a sensor's mosaic to R'G'B'. `docs/camera.md` defines it.

use gst::glib;
use gst_video::{VideoColorPrimaries, VideoTransferFunction};

use super::{Layer, Pass, Sampler, Source};
use crate::video::media::bayer::Bayer;
use crate::video::media::colour::Affine;
use crate::video::media::format::{planar, rgb};
use crate::video::media::{Picture, Rect, light};
use crate::video::{Refusal, numbers, refuse};

const MAX_GAIN: f64 = 256.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDebayerMethod")]
pub enum Method {
    #[default]
    #[enum_value(name = "Along edges, after Hamilton and Adams", nick = "directional")]
    Directional,
    #[enum_value(name = "Malvar, He and Cutler's linear filter", nick = "malvar")]
    Malvar,
    #[enum_value(name = "The mean of the nearest samples", nick = "bilinear")]
    Bilinear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDebayerEncoding")]
pub enum Encoding {
    #[default]
    #[enum_value(name = "The values stay as they are", nick = "none")]
    None,
    #[enum_value(name = "Linear light goes through the sRGB curve", nick = "srgb")]
    Srgb,
}

/// As the user gave them.
#[derive(Debug, Clone)]
pub struct Options {
    pub method: Method,
    pub black_level: f64,
    /// 0 for the largest code.
    pub white_level: f64,
    pub white_balance: Vec<f64>,
    pub matrix: Vec<f64>,
    pub encoding: Encoding,
}

impl Default for Options {
    fn default() -> Self {
        let (method, encoding) = Default::default();
        Options {
            method,
            black_level: 0.0,
            white_level: 0.0,
            white_balance: vec![1.0; 3],
            matrix: Vec::new(),
            encoding,
        }
    }
}

impl Options {
    /// `mosaic` is the grey frame that holds the samples.
    pub fn pass(&self, bayer: Bayer, mosaic: &Picture, target: &Picture) -> Result<Pass, Refusal> {
        let Options { method, black_level, white_level, encoding, .. } = *self;
        let white = f64::from((1u32 << bayer.depth) - 1);
        if !(0.0..=white - 1.0).contains(&black_level) {
            refuse!("black-level is {black_level}, but samples of {} bits go up to {white}", bayer.depth);
        }
        if white_level != 0.0 && !(black_level + 1.0..=white).contains(&white_level) {
            refuse!("white-level is {white_level}, but it must be above black-level, and at most {white}");
        }
        let white = if white_level == 0.0 { white } else { white_level };
        let balance: [f64; 3] = numbers::padded("white-balance", &self.white_balance, 3..=3)?;
        // A gain under 1 would tint what is saturated.
        let least = balance.into_iter().filter(|&gain| gain > 0.0).fold(1.0, f64::min);
        if !balance.iter().all(|gain| (0.0..=MAX_GAIN).contains(&(gain / least))) {
            refuse!("white-balance is {balance:?}, but each gain must be 0 to {MAX_GAIN}, and as many times another");
        }
        let debayer = Debayer {
            bayer,
            method,
            black_level,
            gains: balance.map(|gain| gain / least / (white - black_level)),
            matrix: numbers::optional_matrix("color-matrix", &self.matrix)?,
            encoding,
        };
        let options = super::Options::default();
        let layer = options.layer(0, mosaic, Rect::whole(mosaic.size), super::Fields::Progressive, target);
        let area = if mosaic.size == target.size { Rect::whole(target.size).into() } else { layer.area };
        Ok(options.pass(target, vec![Layer::new(Sampler::Mosaic(Source::whole(0, mosaic), debayer), area)]))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Debayer {
    pub bayer: Bayer,
    pub method: Method,
    pub black_level: f64,
    /// From codes above black to shares of full scale, for red, green and blue.
    pub gains: [f64; 3],
    pub matrix: Option<Affine>,
    pub encoding: Encoding,
}

impl Debayer {
    /// What the later stages take its pixels to be: R'G'B' whose largest code is 2^23, the unit of their sums.
    pub fn developed(&self, target: &Picture) -> Picture {
        let mut colour = target.colour.as_rgb().with_fraction_bits(23);
        if self.encoding == Encoding::Srgb {
            let (transfer, primaries) = (VideoTransferFunction::Srgb, VideoColorPrimaries::Bt709);
            colour.encoding = light::Encoding { transfer, primaries, peak: None };
        }
        Picture { format: rgb("developed", planar(24, &[0, 1, 2])), colour, cosited: [false; 2], ..*target }
    }
}
