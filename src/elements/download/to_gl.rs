// SPDX-License-Identifier: MPL-2.0
//! The downloader's output in GL memory.

use gst_video::VideoFrameRef;

use crate::elements::base::Negotiated;
use crate::elements::base::transform::Part;
use crate::interop::gl::GlFrame;
use crate::memory::{ActivePool, Kind, Result};
use crate::negotiation::gl;
use crate::runtime::Counter;

/// Lasts for one negotiation.
pub struct Textures {
    offered: Option<(gst::BufferPool, u32, u32)>,
    pool: Option<ActivePool>,
}

impl Textures {
    pub fn new(query: &gst::query::Allocation) -> Self {
        let offered = query.allocation_pools().find_map(|(pool, _, min, max)| Some((pool?, min, max)));
        Textures { offered, pool: None }
    }

    pub fn fill(
        &mut self,
        element: &gst::Element,
        negotiated: &mut Negotiated,
        buffer: &gst::Buffer,
        part: &Part,
    ) -> Result<gst::Buffer> {
        let (output, context) = (negotiated.output, negotiated.queue.gpu.context.clone());
        if part.size != output.shape.size() {
            crate::video::refuse!("a cropped frame of {:?} cannot go to OpenGL: put cudaconvert first", part.size);
        }
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(gl::pool(element, self.offered.take(), &output.caps)?),
        };
        let mut textures = negotiated.queue.flush.acquire(pool)?;
        let detour = match GlFrame::new(&textures, &output.shape.locate(&textures)?.layout, &context)? {
            Ok(target) => {
                let source = negotiated.queue.on_device(buffer, &part.layout)?;
                // SAFETY: the source is on the device, with the work submitted on it. The textures are ours alone.
                negotiated
                    .queue
                    .copy_with(Some(&source), None, |stream| unsafe { target.copy_from(&source, stream) })?;
                None
            }
            Err(reason) => Some(reason),
        };
        if let Some(reason) = detour {
            negotiated.queue.stats.warn_through_host(reason);
            let (pinned, info) = (negotiated.transfer(buffer, part, Kind::Pinned)?, &output.shape.info);
            negotiated.queue.stats.slower(Counter::ThroughHost, reason);
            let mut target = VideoFrameRef::from_buffer_ref_writable(textures.make_mut(), info)?;
            VideoFrameRef::from_buffer_ref_readable(pinned.as_ref(), info)?.copy(&mut target)?;
        }
        negotiated.copy_metas(buffer, part, textures.make_mut())?;
        Ok(textures)
    }
}
