// SPDX-License-Identifier: MPL-2.0
//! Finds the pipeline's CUDA context through GstContext, or makes it.
//!
//! With libgstcuda the context is nvcodec's `gst.cuda.context`. Without it there is no object that
//! others would accept under that name, so it has a type of our own.

use std::sync::Arc;

use gst::glib;
use gst::prelude::*;

use crate::cuda::Context;
use crate::interop::nvcodec;
use crate::memory::{Gpu, Result};

const NVCODEC_TYPE: &str = "gst.cuda.context";
const OWN_TYPE: &str = "gst.rscuda.context";

#[derive(Clone, glib::SharedBoxed)]
#[shared_boxed_type(name = "GstRsCudaGpu")]
struct SharedGpu(Arc<Gpu>);

fn context_type() -> &'static str {
    if nvcodec::library().is_some() { NVCODEC_TYPE } else { OWN_TYPE }
}

/// Makes a CUDA context one that pipelines can run in.
pub fn publish(context: Arc<Context>) -> Result<Arc<Gpu>> {
    match nvcodec::library() {
        Some(library) => library.publish(context),
        None => Ok(Gpu::new(context, None)),
    }
}

/// A context that is not `persistent` is forgotten when the pipeline goes to NULL.
pub fn describe(gpu: &Arc<Gpu>, persistent: bool) -> gst::Context {
    let name = context_type();
    let mut context = gst::Context::new(name, persistent);
    let fields = context.make_mut().structure_mut();
    fields.set("cuda-device-id", gpu.context.device_id());
    match &gpu.library {
        // nvcodec takes the value only if it has exactly the object's type.
        Some(library) => fields.set_value(name, library.context_value()),
        None => fields.set(name, SharedGpu(gpu.clone())),
    }
    context
}

/// The CUDA context that `context` holds, if any.
pub fn read(context: &gst::ContextRef) -> Result<Option<Arc<Gpu>>> {
    let fields = context.structure();
    match (nvcodec::library(), fields.get::<gst::Object>(NVCODEC_TYPE)) {
        (Some(library), Ok(object)) => library.join(&object).map(Some),
        _ => Ok(fields.get::<SharedGpu>(OWN_TYPE).ok().map(|shared| shared.0)),
    }
}

/// One element's search. `device` is `None` if any will do.
pub struct Search<'a> {
    pub element: &'a gst::Element,
    pub device: Option<u32>,
}

impl Search<'_> {
    pub fn suits(&self, gpu: &Arc<Gpu>) -> bool {
        self.device.is_none_or(|id| id == gpu.context.device_id())
    }

    fn read(&self, context: Option<gst::Context>) -> Result<Option<Arc<Gpu>>> {
        let gpu = context.map_or(Ok(None), |context| read(&context))?;
        Ok(gpu.filter(|gpu| self.suits(gpu)))
    }

    /// The context that was set on the element.
    pub fn given(&self) -> Result<Option<Arc<Gpu>>> {
        self.read(self.element.context(context_type()))
    }

    /// Asks downstream, then upstream.
    pub fn among_neighbours(&self) -> Result<Option<Arc<Gpu>>> {
        for pad in self.element.src_pads().into_iter().chain(self.element.sink_pads()) {
            let mut query = gst::query::Context::new(context_type());
            if pad.peer_query(&mut query)
                && let Some(gpu) = self.read(query.context_owned())?
            {
                return Ok(Some(gpu));
            }
        }
        Ok(None)
    }

    /// Asks the bins and the application, and failing that offers them the primary context.
    pub fn request_or_create(&self) -> Result<Arc<Gpu>> {
        let _ = self.element.post_message(gst::message::NeedContext::builder(context_type()).src(self.element).build());
        if let Some(gpu) = self.given()? {
            return Ok(gpu);
        }
        let gpu = publish(Context::primary(self.device.unwrap_or(0))?)?;
        let _ = self
            .element
            .post_message(gst::message::HaveContext::builder(describe(&gpu, false)).src(self.element).build());
        Ok(gpu)
    }
}

/// Whether `query` asks for the CUDA context.
pub fn is_asked_for(query: &gst::query::Context) -> bool {
    [NVCODEC_TYPE, OWN_TYPE].contains(&query.context_type()) && query.context_type() == context_type()
}
