// SPDX-License-Identifier: MPL-2.0
//! Fills a batch's slots, and says what each one holds.

use std::collections::HashMap;

use gst::glib::gstr;
use gst::meta::CustomMeta;
use gst::prelude::*;
use gst_base::AggregatorPad;

use super::settings::Settings;
use crate::memory::{Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::metas;
use crate::runtime::{Counter, OutputPool, Queue};
use crate::video::job::geometry::Placement;
use crate::video::job::{Fields, Job, Options};
use crate::video::media::layout::Shape;
use crate::video::media::tensor::Tensor;
use crate::video::media::{Picture, Rect};

const META: &str = "GstRsCudaBatchMeta";

pub fn register_meta() {
    if !CustomMeta::is_registered(META) {
        CustomMeta::register(META, &[]);
    }
}

/// What one pad brings to a batch.
pub struct Slot {
    pub pad: AggregatorPad,
    pub frame: Option<gst::Buffer>,
    pub running_time: Option<gst::ClockTime>,
}

impl Slot {
    fn describe(&self, placement: Option<Placement>) -> gst::glib::SendValue {
        let mut fields = gst::Structure::new_empty_from_static(gstr!("slot"));
        fields.set_with_static(gstr!("pad"), self.pad.name());
        fields.set_with_static(gstr!("valid"), placement.is_some());
        if let Some((frame, placement)) = self.frame.as_ref().zip(placement) {
            fields.set_with_static(gstr!("pts"), frame.pts());
            fields.set_with_static(gstr!("running-time"), self.running_time);
            metas::describe(&placement, &mut fields);
        }
        gst::glib::SendValue::from_owned(fields)
    }
}

/// The negotiated batch, and its pool.
struct Output {
    tensor: Tensor,
    pool: OutputPool,
}

/// Belongs to the streaming thread.
pub struct Batcher {
    pub queue: Queue,
    pub settings: Settings,
    target: Picture,
    inputs: HashMap<AggregatorPad, (Shape, Picture)>,
    output: Option<Output>,
}

impl Batcher {
    pub fn new(queue: Queue, settings: Settings) -> Result<Self> {
        Ok(Batcher { queue, target: settings.picture()?, settings, inputs: HashMap::new(), output: None })
    }

    pub fn set_input(&mut self, pad: &AggregatorPad, caps: &gst::CapsRef) -> Result<()> {
        let shape = Shape::from_caps(caps)?;
        let picture = Picture::from_caps(caps, &shape.info)?;
        self.inputs.retain(|known, _| known.parent().is_some());
        self.inputs.insert(pad.clone(), (shape, picture));
        Ok(())
    }

    pub fn set_output(&mut self, tensor: Tensor, caps: &gst::Caps, downstream: &DownstreamAllocation) -> Result<()> {
        self.output = None;
        self.inputs.retain(|known, _| known.parent().is_some());
        let pool = OutputPool::new(&self.queue, downstream, Kind::Device, caps)?;
        self.output = Some(Output { tensor, pool });
        Ok(())
    }

    /// Whether the output was negotiated for this many slots.
    pub fn holds(&self, slots: usize) -> bool {
        self.output.as_ref().is_some_and(|output| output.tensor.size() as usize == slots * self.settings.slot_bytes())
    }

    /// Queues zeros for each run of slots that have no frame.
    fn clear_empty(&mut self, slots: &[Slot], batch: &Frame) -> Result<()> {
        let mut address = batch.planes()[0].offset as u64;
        for run in slots.chunk_by(|a, b| a.frame.is_some() == b.frame.is_some()) {
            let size = run.len() * self.settings.slot_bytes();
            if run[0].frame.is_none() {
                // SAFETY: the slots lie in the batch, and the work is submitted on its surface.
                self.queue.submit([], [batch], |stream| Ok(unsafe { stream.clear(address, size) }?))?;
            }
            address += size as u64;
        }
        Ok(())
    }

    pub fn make(&mut self, slots: &[Slot], options: &Options) -> Result<gst::Buffer> {
        let output = self.output.as_ref().filter(|_| self.holds(slots.len())).ok_or(gst::FlowError::NotNegotiated)?;
        let (mut buffer, batch) = output.pool.acquire(&self.queue)?;
        let (mut frames, mut layers, mut described) = (Vec::new(), Vec::new(), Vec::new());
        for (index, slot) in slots.iter().enumerate() {
            let Some(input) = &slot.frame else {
                described.push(slot.describe(None));
                continue;
            };
            let (shape, picture) = self.inputs.get(&slot.pad).ok_or(gst::FlowError::NotNegotiated)?;
            let located = shape.locate(input)?;
            let picture = picture.in_buffer(input, shape.info.interlace_mode(), located.size);
            let fields = if picture.interlaced { Fields::Woven } else { Fields::Progressive };
            let crop = located.crop.unwrap_or(Rect::whole(located.size));
            let mut layer = options.layer(frames.len(), &picture, crop, fields, &self.target);
            layer.slot = index as u32;
            described.push(slot.describe(layer.placement()));
            layers.push(layer);
            frames.push(self.queue.on_device(input, &located.layout)?);
        }
        self.clear_empty(slots, &batch)?;
        if !frames.is_empty() {
            let job = Job { slots: Some(slots.len() as u32), ..options.job(&self.target, layers) };
            self.queue.draw(&job, &frames, &batch)?;
        }
        self.queue.stats.add(Counter::Frames, frames.len() as u64);
        // Recorded later, the batch's fence would cover the next batches too.
        self.queue.stream.fence().settle(true)?;
        let mut meta = CustomMeta::add(buffer.make_mut(), META)?;
        meta.mut_structure().set_with_static(gstr!("slots"), gst::Array::from_values(described));
        Ok(buffer)
    }
}
