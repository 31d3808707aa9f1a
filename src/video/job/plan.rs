// SPDX-License-Identifier: MPL-2.0
//! Turns two picture descriptions and the options into the steps of a conversion.

use gst::glib;

use super::filter::{Axis, Grid, Method};
use super::geometry::{Orientation, Placement, letterbox};
use crate::video::media::colour::{Colour, Recolour};
use crate::video::media::format::{ALPHA, AYUV64, CHANNELS, is_chroma};
use crate::video::media::light::{Light, RemapMode, ToneMapping};
use crate::video::media::{Picture, Rect};
use crate::video::{Refusal, check_size, refuse};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDither")]
pub enum Dither {
    #[default]
    #[enum_value(name = "Round to the nearest code", nick = "none")]
    None,
    #[enum_value(name = "Ordered 8x8 Bayer dither", nick = "bayer")]
    Bayer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Options {
    pub method: Method,
    pub antialias: bool,
    pub add_borders: bool,
    /// ARGB.
    pub border_colour: u32,
    pub orientation: Orientation,
    pub dither: Dither,
    pub gamma: RemapMode,
    pub primaries: RemapMode,
    pub tone_mapping: ToneMapping,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            method: Method::default(),
            antialias: true,
            add_borders: true,
            border_colour: 0xff00_0000,
            orientation: Orientation::default(),
            dither: Dither::default(),
            gamma: RemapMode::default(),
            primaries: RemapMode::default(),
            tone_mapping: ToneMapping::default(),
        }
    }
}

impl Picture {
    /// Where a channel's samples lie along an axis.
    pub fn grid(&self, channel: usize, axis: usize, field: Option<u32>) -> Grid {
        Grid::new(self.format.shift_of(channel)[axis], self.cosited[axis], field.filter(|_| axis == 1))
    }
}

/// One launch: a whole frame, or one field of it.
#[derive(Debug, Clone)]
pub struct Step {
    pub source: Picture,
    pub target: Picture,
    pub placement: Placement,
    pub field: Option<u32>,
    pub recolour: Recolour,
    pub options: Options,
}

impl Step {
    fn each_field(source: Picture, target: Picture, placement: Placement, options: Options) -> Vec<Step> {
        let light = Light::between(
            &source.colour.encoding,
            &target.colour.encoding,
            options.gamma,
            options.primaries,
            options.tone_mapping,
        );
        let recolour = Recolour::new((&source.colour, &source.format), (&target.colour, &target.format), light);
        let fields = if source.interlaced { (0..target.size[1].min(2)).map(Some).collect() } else { vec![None] };
        let step = |field| Step { source, target, placement, field, recolour: recolour.clone(), options };
        fields.into_iter().map(step).collect()
    }

    pub fn premultiplies(&self) -> bool {
        self.source.format.has_alpha() && self.target.format.has_alpha() && self.placement.scales()
    }

    pub fn has_borders(&self) -> bool {
        self.placement.picture != Rect::whole(self.target.size)
    }

    /// A bit for each source channel wanted on the output's pixel grid, and on its chroma grid.
    pub fn needs(&self) -> [u32; 2] {
        let alpha = u32::from(self.source.format.has_alpha() && self.target.format.has_alpha()) << ALPHA;
        if !self.target.format.is_subsampled() {
            return [self.recolour.inputs_of(0..3) | alpha, 0];
        }
        let weighting = if self.premultiplies() { alpha } else { 0 };
        [self.recolour.inputs_of(0..1) | alpha, self.recolour.inputs_of(1..3) | weighting]
    }

    /// 1 for a source channel that is subsampled, else 0.
    pub fn class_of(&self, channel: usize) -> usize {
        usize::from(is_chroma(channel) && self.source.format.is_subsampled())
    }

    /// The source channels of `class` that `grid` needs.
    pub fn members(&self, grid: usize, class: usize) -> impl Iterator<Item = usize> {
        let needs = self.needs()[grid];
        (0..CHANNELS).filter(move |&c| needs >> c & 1 == 1 && self.class_of(c) == class)
    }

    /// The filter from a class of source channels to a grid, along an axis of the output.
    pub fn axis(&self, grid: usize, class: usize, axis: usize) -> Axis {
        // Channel 0 stands for the pixel grid and for class 0, and channel 1 for the others.
        let from = self.source.grid(class, self.placement.orientation.source_axis(axis), self.field);
        let to = self.target.grid(grid, axis, self.field);
        Axis::new(self.placement, axis, from, to, self.options.method, self.options.antialias)
    }

    /// The border's colour, as shares of each channel's largest code.
    pub fn border(&self) -> [f64; CHANNELS] {
        let [a, r, g, b] = self.options.border_colour.to_be_bytes().map(|part| f64::from(part) / 255.0);
        let codes = self.target.colour.encode(&self.target.format).apply([r, g, b]);
        let share = |c: usize| (codes[c] / self.target.format.channels[c].largest()).clamp(0.0, 1.0);
        [share(0), share(1), share(2), a]
    }
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub placement: Placement,
    /// Steps from the source to a scratch frame, which `steps` then read. Usually none.
    pub widening: Vec<Step>,
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn new(source: &Picture, crop: Rect, target: &Picture, options: &Options) -> Result<Plan, Refusal> {
        check_size(source.size[0], source.size[1])?;
        check_size(target.size[0], target.size[1])?;
        if !crop.lies_in(source.size) {
            refuse!("the crop is {crop}, but the frame is {}x{}", source.size[0], source.size[1]);
        }
        let orientation = options.orientation;
        if source.interlaced && orientation.transposes {
            refuse!("interlaced video cannot take a quarter turn, which would mix its fields: deinterlace it first");
        }

        let mut picture = Rect::whole(target.size);
        if options.add_borders {
            let shown = orientation.turn([0, 1].map(|a| u128::from(crop.size[a]) * u128::from(source.pixel_aspect[a])));
            let shape = [0, 1].map(|axis| shown[axis] * u128::from(target.pixel_aspect[1 - axis]));
            let shift = target.format.shift;
            picture = letterbox(shape, target.size, [1 << shift[0], 1 << shift[1] << u32::from(source.interlaced)]);
        }
        let placement = Placement { crop, picture, orientation };
        // With fewer rows, one field could lack chroma.
        let source = Picture { interlaced: source.interlaced && crop.size[1] >= 4, ..*source };

        let steps = Step::each_field(source, *target, placement, *options);
        if !(steps[0].premultiplies() && source.format.is_subsampled()) {
            return Ok(Plan { placement, widening: Vec::new(), steps });
        }
        // Weighting by alpha needs a colour for each alpha sample.
        // Limited range has room for all of full range, and not the other way round.
        let colour = Colour { range: gst_video::VideoColorRange::Range16_235, ..source.colour };
        let wide = Picture { format: AYUV64, colour, size: crop.size, cosited: [false; 2], ..source };
        let whole = Rect::whole(crop.size);
        let unscaled = Placement { crop, picture: whole, orientation: Orientation::default() };
        Ok(Plan {
            placement,
            widening: Step::each_field(source, wide, unscaled, Options::default()),
            steps: Step::each_field(wide, *target, Placement { crop: whole, ..placement }, *options),
        })
    }

    /// Whether the output would be the same bytes as the source.
    pub fn is_identity(&self) -> bool {
        self.steps.iter().all(|Step { source, target, recolour, .. }| {
            (source.format, source.size, source.cosited) == (target.format, target.size, target.cosited)
                && self.placement.is_still()
                && self.placement.crop == Rect::whole(source.size)
                && recolour.is_identity(&source.format)
        })
    }
}
