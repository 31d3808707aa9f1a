// SPDX-License-Identifier: MPL-2.0
//! The downloader's output in GL memory.

use gst::prelude::*;
use gst_video::VideoFrameRef;

use crate::elements::base::{Counter, Running};
use crate::interop::gl::GlFrame;
use crate::memory::{Frame, Kind, Result};
use crate::negotiation::{gl, metas};
use crate::video::layout::Located;

/// Lasts for one negotiation.
pub struct Textures {
    offered: Option<(gst::BufferPool, u32, u32)>,
    pool: Option<gst::BufferPool>,
}

impl Textures {
    pub fn new(query: &gst::query::Allocation) -> Self {
        let offered = query.allocation_pools().find_map(|(pool, _, min, max)| Some((pool?, min, max)));
        Textures { offered, pool: None }
    }

    pub fn fill(
        &mut self,
        element: &gst::Element,
        running: &mut Running,
        buffer: &gst::Buffer,
        located: &Located,
    ) -> Result<gst::Buffer> {
        let (output, context) = (running.output, running.session.gpu.context.clone());
        if located.size != output.shape.size() {
            crate::video::refuse!("a cropped frame of {:?} cannot go to OpenGL: put cudaconvert first", located.size);
        }
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(gl::pool(element, self.offered.take(), &output.caps)?),
        };
        let mut textures = running.session.gate.acquire(pool)?;
        let detour = match GlFrame::new(&textures, &output.shape.locate(&textures)?.layout, &context)? {
            Ok(target) => {
                let source = running.session.on_device(buffer, &located.layout)?;
                // SAFETY: the source is on the device, with the work submitted on it. The textures are ours alone.
                running.session.copy_with(buffer, [&source, &Frame::empty()], |stream| unsafe {
                    target.copy_from(&source, stream)
                })?;
                None
            }
            Err(reason) => Some(reason),
        };
        if let Some(reason) = detour {
            running.session.stats.warn_through_host(reason);
            let (pinned, info) = (running.transfer(buffer, located, Kind::Pinned)?, &output.shape.info);
            running.session.stats.slower(Counter::ThroughHost, reason);
            let mut target = VideoFrameRef::from_buffer_ref_writable(textures.make_mut(), info)?;
            VideoFrameRef::from_buffer_ref_readable(pinned.as_ref(), info)?.copy(&mut target)?;
        }
        metas::copy(buffer, textures.make_mut())?;
        Ok(textures)
    }
}

impl Drop for Textures {
    fn drop(&mut self) {
        self.pool.iter().for_each(|pool| drop(pool.set_active(false)));
    }
}
