// SPDX-License-Identifier: MPL-2.0
//! Picks the output's caps where downstream leaves a choice.

use std::sync::Arc;

use gst::Fraction;
use gst_video::VideoFieldOrder;

use super::layout::{self, Extent};
use super::settings::{Background, Layout, Operator, PadSettings, Settings};
use super::stream::Stream;
use crate::negotiation::fixate;
use crate::video::job::Options;
use crate::video::job::geometry::Area;
use crate::video::media::Rect;
use crate::video::media::format::Family;
use crate::video::{MAX_SIDE, Refusal, refuse};

const SIDES: [&str; 2] = ["width", "height"];
const PAR: &str = "pixel-aspect-ratio";
/// With no input to go by.
const DEFAULT_SIZE: [u32; 2] = [320, 240];
const DEFAULT_RATE: i32 = 25;
/// A grid shrinks its pictures to stay within this, which any encoder takes.
const LARGEST_GRID: [u32; 2] = [3840, 2160];

pub struct Preferences<'a> {
    pub settings: Settings,
    /// Those that have caps, the lowest first.
    pub inputs: &'a [(Arc<Stream>, PadSettings)],
    pub pads: u32,
    /// The size that a grid has had so far.
    pub grid_size: Option<[u32; 2]>,
}

impl Preferences<'_> {
    fn extents(&self) -> impl Iterator<Item = (Extent, &PadSettings)> {
        self.inputs.iter().filter_map(|(stream, settings)| {
            let size = settings.margins.cut(Rect::whole(stream.picture.size)).ok()?.size;
            Some((Extent { size, pixel_aspect: stream.picture.pixel_aspect }, settings))
        })
    }

    /// Room for every picture, and up to the end of its rectangle, unless that lies beyond any canvas.
    fn manual_size(&self, pixel_aspect: [u32; 2]) -> Option<[u32; 2]> {
        let places = self.extents().map(|(extent, settings)| extent.place(settings, pixel_aspect));
        let near =
            places.filter(|[area, _]| area.start.iter().all(|&edge| edge < MAX_SIDE as i32) && !area.size.contains(&0));
        let end = |area: Area, axis: usize| area.size[axis].saturating_add_signed(area.start[axis]);
        near.map(|[area, picture]| larger([0, 1].map(|axis| end(area, axis)), picture.size)).reduce(larger)
    }

    /// A cell of the largest picture's size for each pad.
    fn grid_size(&self, pixel_aspect: [u32; 2]) -> Option<[u32; 2]> {
        let cell = self.extents().map(|(extent, _)| extent.corrected(extent.size, pixel_aspect)).reduce(larger)?;
        let (counts, limit) = (layout::dimensions(self.pads, self.settings.columns), larger(cell, LARGEST_GRID));
        let room = [0, 1].map(|a| f64::from(limit[a].min(MAX_SIDE)) / f64::from(counts[a]) / f64::from(cell[a]));
        let zoom = room[0].min(room[1]);
        let side = |length: u32| if zoom < 1.0 { (f64::from(length) * zoom + 1e-6) as u32 & !1 } else { length };
        Some([0, 1].map(|axis| side(cell[axis]).max(1) * counts[axis]))
    }

    fn fixate_size(&self, fields: &mut gst::StructureRef) {
        let par = fields.get::<Fraction>(PAR).map_or([1; 2], |par| [par.numer(), par.denom()].map(|n| n.max(1) as u32));
        let mut size = match self.settings.layout {
            Layout::Manual => self.manual_size(par),
            Layout::Grid => self.grid_size.or_else(|| self.grid_size(par)),
        }
        .unwrap_or(DEFAULT_SIZE);
        for axis in (0..2).filter(|_| self.settings.layout == Layout::Grid) {
            if let Ok(given) = fields.get::<i32>(SIDES[axis]) {
                let other = f64::from(size[1 - axis]) * f64::from(given) / f64::from(size[axis]);
                (size[axis], size[1 - axis]) = (given as u32, (((other / 2.0).round() * 2.0) as u32).max(1));
            }
        }
        for (side, length) in SIDES.into_iter().zip(size) {
            fields.fixate_field_nearest_int(side, length.try_into().unwrap_or(i32::MAX));
        }
    }

    /// The caps whose format and colour the output follows: the largest input's, with alpha if the canvas needs that.
    fn lead(&self) -> gst::Caps {
        let rank = |stream: &&Arc<Stream>| (stream.picture.format.family != Family::Grey, area(stream.picture.size));
        let Some(stream) = self.inputs.iter().rev().map(|(stream, _)| stream).max_by_key(rank) else {
            let format = if self.settings.background == Background::Transparent { "BGRA" } else { "NV12" };
            let [width, height] = DEFAULT_SIZE.map(|side| side as i32);
            return gst::Caps::builder("video/x-raw")
                .field("format", format)
                .field("width", width)
                .field("height", height)
                .build();
        };
        let cuts_a_hole = |(stream, pad): &(Arc<Stream>, PadSettings)| {
            pad.operator == Operator::Source
                && pad.alpha > 0.0
                && (pad.alpha < 1.0 || stream.picture.format.has_alpha())
        };
        let (mut caps, format) = (stream.caps.clone(), stream.picture.format);
        if !format.has_alpha()
            && (self.settings.background == Background::Transparent || self.inputs.iter().any(cuts_a_hole))
        {
            let names = if format.family == Family::Rgb { ["BGRA", "ARGB64"] } else { ["AYUV", "AYUV64"] };
            caps.make_mut().set("format", names[usize::from(format.depth() > 8)]);
        }
        caps
    }

    pub fn fixate(&self, allowed: &gst::Caps) -> Result<gst::Caps, Refusal> {
        let possible = gst::Structure::builder("video/x-raw")
            .field("framerate", gst::FractionRange::new((1, i32::MAX), (i32::MAX, 1)))
            .field("interlace-mode", gst::List::new(["progressive", "interleaved"]));
        let possible = gst::Caps::builder_full_with_any_features().structure(possible.build()).build();
        let mut caps = allowed.intersect_with_mode(&possible, gst::CapsIntersectMode::First);
        if caps.is_empty() {
            refuse!(
                "its frames have a rate above 0, and are progressive or interleaved, but downstream takes {allowed}"
            );
        }

        let infos = || self.inputs.iter().map(|(stream, _)| &stream.shape.info);
        let rate = infos().map(|info| info.fps()).filter(|rate| rate.numer() > 0).max();
        let order = infos().map(|info| info.field_order()).find(|&order| order != VideoFieldOrder::Unknown);
        for fields in caps.make_mut().iter_mut() {
            fields.fixate_field_nearest_fraction("framerate", rate.unwrap_or(DEFAULT_RATE.into()));
            fields.fixate_field_str("interlace-mode", "progressive");
            if fields.get("interlace-mode") == Ok("interleaved") {
                let order = order.unwrap_or(VideoFieldOrder::TopFieldFirst).to_str();
                fields.set_if("field-order", order, !fields.has_field("field-order"));
                fields.fixate_field_str("field-order", order);
            }
            fields.set_if(PAR, Fraction::from(1), !fields.has_field(PAR));
            fields.fixate_field_nearest_fraction(PAR, 1);
            self.fixate_size(fields);
        }
        Ok(fixate::fixate(&self.lead(), caps, &Options::default()))
    }
}

fn larger(a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
    [0, 1].map(|axis| a[axis].max(b[axis]))
}

fn area([width, height]: [u32; 2]) -> u32 {
    width * height
}
