// SPDX-License-Identifier: MPL-2.0
//! Downloads tensors, which have none of the video layout that the base class expects.

use gst::prelude::*;

use crate::elements::base::{Counter, Session};
use crate::memory::{Kind, Pool, Result};
use crate::negotiation::allocation::Wishes;
use crate::negotiation::caps::Memory;
use crate::negotiation::metas;
use crate::video::tensor::{self, Tensor};

/// `caps` and every tensor, on the device or on the host.
pub fn besides(mut caps: gst::Caps) -> gst::Caps {
    caps.make_mut().extend([Memory::Cuda, Memory::System].map(|memory| tensor::any(memory.feature())));
    caps
}

pub struct Tensors {
    tensor: Tensor,
    output: gst::Caps,
    pub passes: bool,
    pool: Option<Pool>,
}

impl Tensors {
    /// `None` for a stream of anything else.
    pub fn new(input: &gst::Caps, output: &gst::Caps) -> Result<Option<Self>> {
        let tensor = tensor::is_described_by(input).then(|| Tensor::from_caps(input)).transpose()?;
        let passes = Memory::of(input) == Memory::of(output);
        Ok(tensor.map(|tensor| Tensors { tensor, output: output.clone(), passes, pool: None }))
    }

    pub fn process(&mut self, session: &mut Session, buffer: gst::Buffer) -> Result<gst::Buffer> {
        session.stats.add(Counter::Frames, 1);
        if self.passes {
            return Ok(buffer);
        }
        let layout = self.tensor.locate(&buffer)?;
        let source = session.reach(&buffer, &layout, true)?;
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(Wishes::default().pool(
                Kind::Pinned,
                &session.gpu,
                &session.observer(),
                &self.output,
                self.tensor.size(),
            )?),
        };
        let mut output = session.gate.acquire(pool.upcast_ref())?;
        session.copy(&buffer, &source, &session.own(&output, &layout)?)?;
        metas::copy(&buffer, output.make_mut())?;
        Ok(output)
    }
}

impl Drop for Tensors {
    fn drop(&mut self) {
        let _ = self.pool.as_ref().map(|pool| pool.set_active(false));
    }
}
