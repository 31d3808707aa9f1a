// SPDX-License-Identifier: MPL-2.0
//! The uploader's input in GL memory.

use crate::elements::base::Negotiated;
use crate::elements::base::transform::Part;
use crate::interop::gl::GlFrame;
use crate::memory::{Kind, Result};
use crate::negotiation::metas;

/// `None` if the frame has to go through the host.
pub fn upload(negotiated: &mut Negotiated, buffer: &gst::Buffer, whole: &Part) -> Result<Option<gst::Buffer>> {
    let context = negotiated.queue.gpu.context.clone();
    let source = GlFrame::new(buffer, &whole.layout, &context)?;
    let Ok(source) = source.inspect_err(|reason| negotiated.queue.stats.warn_through_host(reason)) else {
        return Ok(None);
    };
    let (mut output, target) = negotiated.acquire(Kind::Device, whole.size)?;
    // SAFETY: the target is on the device, and the work is submitted on it.
    negotiated.queue.copy_with(None, Some(&target), |stream| unsafe { source.copy_to(&target, stream) })?;
    metas::copy(buffer, output.make_mut())?;
    Ok(Some(output))
}
