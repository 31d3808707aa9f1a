// SPDX-License-Identifier: MPL-2.0
//! The pool of an element that gives out GL memory.

use gst::prelude::*;
use gst_gl::prelude::*;
use gst_gl::{GLBufferPool, GLContext, GLDisplay};

use crate::memory::{ActivePool, Error, Result};
use crate::video::media::layout::Shape;

/// A context of this type from downstream, or else from the bins and the application.
fn find(element: &gst::Element, name: &str) -> Option<gst::Context> {
    let mut query = gst::query::Context::new(name);
    if element.src_pads().iter().any(|pad| pad.peer_query(&mut query)) {
        return query.context_owned();
    }
    let _ = element.post_message(gst::message::NeedContext::builder(name).src(element).build());
    element.context(name)
}

fn context(element: &gst::Element) -> Result<GLContext> {
    let object = |name| find(element, name)?.structure().get::<GLContext>("context").ok();
    if let Some(context) = object("gst.gl.local_context") {
        return Ok(context);
    }
    let display =
        find(element, gst_gl::GL_DISPLAY_CONTEXT_TYPE).and_then(|context| context.gl_display()).unwrap_or_default();
    let shared = object("gst.gl.app_context");
    let context = GLDisplay::create_context(&display.object_lock(), shared.as_ref());
    context.map_err(|error| Error::Failed(format!("there is no OpenGL context: {error}")))
}

/// An active pool for `caps`: the one that downstream offered, if that is a GL pool.
pub fn pool(
    element: &gst::Element,
    offered: Option<(gst::BufferPool, u32, u32)>,
    caps: &gst::Caps,
) -> Result<ActivePool> {
    let (pool, min, max) = match offered.filter(|(pool, ..)| pool.is::<GLBufferPool>() && !pool.is_active()) {
        Some(offered) => offered,
        None => (GLBufferPool::new(&context(element)?).upcast(), 0, 0),
    };
    let mut config = pool.config();
    config.set_params(Some(caps), Shape::from_caps(caps)?.info.size() as u32, min, max);
    config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
    config.add_option(gst_gl::BUFFER_POOL_OPTION_GL_SYNC_META);
    pool.set_config(config)?;
    Ok(ActivePool::new(pool)?)
}
