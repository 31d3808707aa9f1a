// SPDX-License-Identifier: MPL-2.0
//! Fills a batch's slots, and says what each one holds.

use std::collections::HashMap;

use gst::glib::gstr;
use gst::meta::CustomMeta;
use gst::prelude::*;
use gst_base::AggregatorPad;

use super::settings::Settings;
use crate::elements::base::Conversion;
use crate::memory::{Frame, Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::metas;
use crate::runtime::{Counter, OutputPool, Queue};
use crate::video::job::geometry::Placement;
use crate::video::job::plan::Options;
use crate::video::media::Picture;
use crate::video::media::layout::Shape;
use crate::video::media::tensor::Tensor;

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
    inputs: HashMap<AggregatorPad, (Shape, Conversion)>,
    output: Option<Output>,
}

impl Batcher {
    pub fn new(queue: Queue, settings: Settings) -> Result<Self> {
        Ok(Batcher { queue, target: settings.picture()?, settings, inputs: HashMap::new(), output: None })
    }

    pub fn set_input(&mut self, pad: &AggregatorPad, caps: &gst::CapsRef) -> Result<()> {
        let shape = Shape::from_caps(caps)?;
        let conversion =
            Conversion::new(Picture::from_caps(caps, &shape.info)?, shape.info.interlace_mode(), self.target);
        self.inputs.retain(|known, _| known.parent().is_some());
        self.inputs.insert(pad.clone(), (shape, conversion));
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

    /// Queues the slot that starts at `address` in `batch`.
    fn fill(&mut self, slot: &Slot, batch: &Frame, address: u64, options: &Options) -> Result<Option<Placement>> {
        let queue = &mut self.queue;
        let Some(buffer) = &slot.frame else {
            // SAFETY: the slot lies in the batch, and the work is submitted on its surface.
            queue.submit([], [batch], |stream| Ok(unsafe { stream.clear(address, self.settings.slot_bytes()) }?))?;
            return Ok(None);
        };
        let (shape, conversion) = self.inputs.get_mut(&slot.pad).ok_or(gst::FlowError::NotNegotiated)?;
        let located = shape.locate(buffer)?;
        let placement = conversion.plan(buffer, &located, options)?.placement;
        let source = queue.on_device(buffer, &located.layout)?;
        conversion.run(queue, &source, batch, &self.settings.view(address))?;
        queue.stats.add(Counter::Frames, 1);
        Ok(Some(placement))
    }

    pub fn make(&mut self, slots: &[Slot], options: &Options) -> Result<gst::Buffer> {
        let output = self.output.as_ref().filter(|_| self.holds(slots.len())).ok_or(gst::FlowError::NotNegotiated)?;
        let (mut buffer, batch) = output.pool.acquire(&self.queue)?;
        let addresses = (batch.planes()[0].offset as u64..).step_by(self.settings.slot_bytes());
        let mut described = Vec::with_capacity(slots.len());
        for (slot, address) in slots.iter().zip(addresses) {
            described.push(slot.describe(self.fill(slot, &batch, address, options)?));
        }
        // Recorded later, the batch's fence would cover the next batches too.
        self.queue.stream.fence().settle(true)?;
        let mut meta = CustomMeta::add(buffer.make_mut(), META)?;
        meta.mut_structure().set_with_static(gstr!("slots"), gst::Array::from_values(described));
        Ok(buffer)
    }
}
