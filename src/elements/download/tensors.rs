// SPDX-License-Identifier: MPL-2.0
//! Downloads tensors, which have none of the video layout that the base class expects.

use crate::memory::{Kind, Result};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::caps::Memory;
use crate::negotiation::metas;
use crate::runtime::{OutputPool, Queue};
use crate::video::media::tensor::{self, Tensor};

/// `caps` and every tensor, on the device or on the host.
pub fn besides(mut caps: gst::Caps) -> gst::Caps {
    caps.make_mut().extend([Memory::Cuda, Memory::System].map(|memory| tensor::any(memory.feature())));
    caps
}

pub struct Tensors {
    tensor: Tensor,
    output: gst::Caps,
    pub passes: bool,
    pool: Option<OutputPool>,
}

impl Tensors {
    /// `None` for a stream of anything else.
    pub fn new(input: &gst::Caps, output: &gst::Caps) -> Result<Option<Self>> {
        let tensor = tensor::is_described_by(input).then(|| Tensor::from_caps(input)).transpose()?;
        let passes = Memory::of(input) == Memory::of(output);
        Ok(tensor.map(|tensor| Tensors { tensor, output: output.clone(), passes, pool: None }))
    }

    pub fn process(&mut self, queue: &mut Queue, buffer: gst::Buffer) -> Result<gst::Buffer> {
        if self.passes {
            return Ok(buffer);
        }
        let layout = self.tensor.locate(&buffer)?;
        let source = queue.reach(&buffer, &layout, true)?;
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(OutputPool::new(queue, &DownstreamAllocation::default(), Kind::Pinned, &self.output)?),
        };
        let (mut output, target) = pool.acquire(queue)?;
        queue.copy(&source, &target)?;
        metas::copy(&buffer, output.make_mut())?;
        Ok(output)
    }
}
