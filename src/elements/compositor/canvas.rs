// SPDX-License-Identifier: MPL-2.0
//! Makes a job of the pads' frames, and draws it.

use std::sync::Arc;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;

use super::CompositorPad;
use super::layout::{Extent, Grid};
use super::settings::{BackgroundMode, LayoutMode, Operator, PadSettings, Settings};
use super::stream::{Period, StreamCaps};
use crate::kernels::Compiling;
use crate::memory::{Error, Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::{caps, regions};
use crate::runtime::{Counter, OutputPool, Overlays, Queue};
use crate::video::Refusal;
use crate::video::job::geometry::Area;
use crate::video::job::{self, Blend, Layer, Pass, Source};
use crate::video::media::Rect;
use crate::video::media::layout::Located;

/// A pad that has joined, and what it brings to one output frame.
pub struct PadFrame<'a> {
    pub pad: &'a CompositorPad,
    stream: Arc<StreamCaps>,
    settings: PadSettings,
    frame: Option<gst::Buffer>,
    /// The parity of the field that is due, if the frame is interlaced.
    field: u32,
}

impl<'a> PadFrame<'a> {
    /// `None` before its caps, and after its last frame.
    pub fn of(pad: &'a CompositorPad, buffer: Option<gst::Buffer>, output: Option<Period>) -> Option<Self> {
        let ended = buffer.is_none() && pad.is_eos();
        let mut state = pad.imp().state.lock();
        state.shown = None;
        let unfinished = state.unfinished.take();
        let mut stream = state.stream(buffer.as_ref()).filter(|_| !ended)?;
        // The base class turns a gap event into an empty buffer.
        let mut frame = buffer.filter(|buffer| !buffer.flags().contains(gst::BufferFlags::GAP) || buffer.size() > 0);
        let settings = state.settings;
        drop(state);
        let due_of = |frame: &Option<gst::Buffer>, stream: &StreamCaps| {
            let interlaced = frame.as_ref().filter(|_| stream.picture.interlaced);
            interlaced.map(|frame| stream.due_field(frame, &pad.segment(), output)).unwrap_or_default()
        };
        let mut due = due_of(&frame, &stream);
        if let Some((previous, its_stream)) = unfinished.filter(|_| due.early) {
            (frame, stream) = (Some(previous), its_stream);
            due = due_of(&frame, &stream);
        }
        if due.unfinished {
            pad.imp().state.lock().unfinished = frame.clone().map(|frame| (frame, stream.clone()));
        }
        Some(PadFrame { pad, stream, settings, frame, field: due.parity })
    }

    fn extent(&self, size: [u32; 2]) -> Extent {
        Extent { size, pixel_aspect: self.stream.picture.pixel_aspect }
    }

    /// The layer that it makes, as the frame numbered `number`, unless nothing of it would show.
    fn layer(
        &self,
        (buffer, located): (&gst::Buffer, &Located),
        number: usize,
        settings: &Settings,
        output: &StreamCaps,
        place: impl FnOnce(&Extent) -> Area,
    ) -> Option<Layer> {
        let crop = self.settings.margins.cut(located.crop.unwrap_or(Rect::whole(located.size))).ok()?;
        let picture = self.stream.picture.in_buffer(buffer, self.stream.shape.info.interlace_mode(), located.size);
        let source = Source { crop, filter: settings.filter, ..Source::whole(number, &picture) };
        let area = place(&self.extent(crop.size));
        let layer = Layer {
            alpha: self.settings.alpha as f32,
            blend: if self.settings.operator == Operator::Source { Blend::Source } else { Blend::Over },
            ..Layer::new(source.with_fields(self.stream.fields(buffer, self.field, &source, area, output)), area)
        };
        // As in `compositor`, an alpha of 0 turns a pad off whatever its operator.
        (layer.alpha > 0.0 && layer.visible(output.picture.size).is_some()).then_some(layer)
    }
}

fn pass(output: &StreamCaps, settings: &Settings, layers: Vec<Layer>) -> Pass {
    let background = match settings.background {
        BackgroundMode::Checker => job::Background::Checker,
        BackgroundMode::Black => job::Background::Colour(0xff00_0000),
        BackgroundMode::White => job::Background::Colour(0xffff_ffff),
        BackgroundMode::Transparent => job::Background::Colour(0),
    };
    Pass::new(&output.picture, background, layers)
}

/// Belongs to the streaming thread.
pub struct Canvas {
    pub queue: Queue,
    output: Option<StreamCaps>,
    downstream: DownstreamAllocation,
    pool: Option<OutputPool>,
    /// Of the buffer that is about to be drawn.
    target: Option<Frame>,
}

impl Canvas {
    pub fn new(queue: Queue) -> Self {
        Canvas { queue, output: None, downstream: DownstreamAllocation::default(), pool: None, target: None }
    }

    pub fn output(&self) -> Option<&StreamCaps> {
        self.output.as_ref()
    }

    pub fn set_output(&mut self, output: StreamCaps) {
        (self.output, self.pool) = (Some(output), None);
    }

    pub fn set_allocation(&mut self, downstream: DownstreamAllocation) {
        (self.downstream, self.pool) = (downstream, None);
    }

    /// Starts compiling what an input will need, wherever it is put. Before the output has caps, that is not known.
    pub fn prepare(&mut self, input: &StreamCaps, settings: &Settings) -> Result<Option<Compiling>> {
        let Some(output) = &self.output else { return Ok(None) };
        let source = Source { filter: settings.filter, ..Source::whole(0, &input.picture) };
        let layer = Layer::new(source, Rect::whole(output.picture.size).into());
        let text = caps::has_overlays(&input.caps).then(|| Overlays::sample(1)).transpose()?;
        self.queue.prepare(pass(output, settings, [layer].into_iter().chain(text).collect())).map(Some)
    }

    /// The buffer that the next [`Canvas::draw`] fills.
    pub fn acquire(&mut self) -> Result<gst::Buffer> {
        let output = self.output.as_ref().ok_or(gst::FlowError::NotNegotiated)?;
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(OutputPool::new(&self.queue, &self.downstream, Kind::Device, &output.caps)?),
        };
        let (buffer, frame) = pool.acquire(&self.queue)?;
        self.target = Some(frame);
        Ok(buffer)
    }

    /// `inputs` come lowest first.
    pub fn draw(&mut self, inputs: &[PadFrame], settings: &Settings, buffer: &mut gst::BufferRef) -> Result<()> {
        let (output, target) = self.output.as_ref().zip(self.target.take()).ok_or(gst::FlowError::NotNegotiated)?;
        let grid = (settings.layout == LayoutMode::Grid && !inputs.is_empty()).then(|| {
            let extents = inputs.iter().map(|input| input.extent(input.stream.picture.size));
            Grid::new(extents.collect(), settings.columns, &output.picture)
        });
        let (mut layers, mut frames) = (Vec::with_capacity(inputs.len()), Vec::with_capacity(inputs.len()));
        // Overlays wait until a tile covers them. Between the tiles, each change of kind would be a launch.
        let mut overlays: Vec<Layer> = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let Some(frame) = &input.frame else { continue };
            let named = |refusal| Error::from(Refusal(format!("on {}, {refusal}", input.pad.name())));
            let located = input.stream.shape.locate(frame).map_err(named)?;
            let place = |extent: &Extent| match &grid {
                Some(grid) => grid.place(index as u32, extent),
                None => extent.place(&input.settings, output.picture.pixel_aspect)[1],
            };
            let Some(layer) = input.layer((frame, &located), frames.len(), settings, output, place) else { continue };
            let shown = |layer: &Layer| layer.area.within(output.picture.size);
            if overlays.iter().filter_map(shown).any(|rect| shown(&layer).is_some_and(|tile| tile.meets(&rect))) {
                layers.append(&mut overlays);
            }
            frames.push(self.queue.on_device(frame, &located.layout)?);
            layers.push(layer.clone());
            if let Some(mut placement) = layer.placement() {
                // A property of the pad must not wait for an upload.
                let mut uploads = std::mem::take(&mut input.pad.imp().state.lock().overlays);
                let own = uploads.layers(&mut self.queue, frame, &placement, &output.picture, &mut frames)?;
                overlays.extend(own.into_iter().map(|own| Layer { alpha: own.alpha * layer.alpha, ..own }));
                input.pad.imp().state.lock().overlays = uploads;
                regions::place(frame, buffer, &placement, [&input.stream.shape.info, &output.shape.info]);
                // Upstream counts from its own crop.
                let origin = located.crop.map_or([0; 2], |crop| crop.start);
                placement.crop.start = [0, 1].map(|axis| placement.crop.start[axis] - origin[axis]);
                input.pad.imp().state.lock().shown = Some((placement, layer.hides()));
            }
        }
        layers.append(&mut overlays);
        self.queue.draw(pass(output, settings, layers), &frames, &target)?;
        self.queue.stats.add(Counter::Frames, 1);
        Ok(())
    }
}
