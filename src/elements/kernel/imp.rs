// SPDX-License-Identifier: MPL-2.0

use std::path::PathBuf;

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::elements::base::property::{self, Properties, table};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Frame, Kind};
use crate::negotiation::caps::{self, Memory};
use crate::runtime::{MAX_PARAMETERS, Queue, UserKernel};
use crate::video::numbers::padded;
use crate::video::refuse;

#[derive(Clone)]
struct Settings {
    location: Option<String>,
    function: Option<String>,
    parameters: Vec<f64>,
    in_place: bool,
    /// The kernel has to be loaded again.
    stale: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { location: None, function: None, parameters: Vec::new(), in_place: true, stale: true }
    }
}

impl Settings {
    fn read(&self, queue: &Queue) -> memory::Result<UserKernel> {
        let Some(path) = self.location.as_ref().map(PathBuf::from) else { refuse!("location is not set") };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        UserKernel::load(&queue.gpu.context, &path, self.function.as_deref().unwrap_or(&stem))
    }
}

#[derive(Default)]
pub struct Kernel {
    settings: Mutex<Settings>,
    kernel: Mutex<Option<UserKernel>>,
}

impl Kernel {
    /// The settings for one frame, with their kernel loaded. If that fails while playing, the old one stays.
    fn load(&self, queue: &Queue, kernel: &mut Option<UserKernel>) -> memory::Result<Settings> {
        let settings = {
            let mut own = self.settings.lock();
            Settings { stale: std::mem::take(&mut own.stale), ..own.clone() }
        };
        padded::<MAX_PARAMETERS>("parameters", &settings.parameters, 0..=MAX_PARAMETERS)?;
        if settings.stale || kernel.is_none() {
            match settings.read(queue) {
                Ok(new) => *kernel = Some(new),
                Err(cause) if kernel.is_some() => {
                    let name = self.obj().name();
                    gst::element_imp_warning!(self, gst::StreamError::Format, ("{name} keeps its kernel: {cause}"));
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(settings)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Kernel {
    const NAME: &'static str = "GstRsCudaKernel";
    type Type = super::Kernel;
    type ParentType = Transform;
}

static PROPERTIES: Properties<Kernel> = Properties::new(|| {
    let code = table!(Settings {
        "location" => location, "Location", "A PTX, cubin or fatbin file. It is code, and is trusted as such";
        "function" => function, "Function",
            "The kernel's name. Unless it is set, that is the file's name without its extension";
    });
    let launch = table!(Settings {
        "parameters" => parameters, "Parameters", "Up to 63 numbers, which the kernel gets as floats";
        "in-place" => in_place, "In place",
            "The kernel's input and output are one frame. Turn this off if it reads neighbouring pixels";
    });
    code.then(|settings| settings.stale = true).and(launch).locked(|own: &Kernel| &own.settings)
});

impl ObjectImpl for Kernel {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Kernel {}

impl ElementImpl for Kernel {
    metadata!("CUDA kernel", "Filter/Effect/Video/Hardware", "Runs your own CUDA kernel on each frame");

    pad_templates!({
        let frames = caps::any_frame(&[Memory::Cuda]);
        caps::templates(&caps::and_overlays(&frames, &caps::convertible(), Memory::Cuda), &frames)
    });
}

impl BaseTransformImpl for Kernel {
    transform::methods!();

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        drop(self.kernel.lock().take());
        self.parent_stop()
    }
}

impl TransformImpl for Kernel {
    const OPERATION: &'static str = "run its kernel";

    fn begin(&self, queue: &mut Queue) -> memory::Result<()> {
        self.load(queue, &mut self.kernel.lock()).map(drop)
    }

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::drawing_overlays(direction, caps, gst::Caps::clone)
    }

    fn configure(&self, _: &PadFormat, _: &PadFormat) -> memory::Result<bool> {
        Ok(false)
    }

    fn takes_crops(&self, _: bool) -> bool {
        true
    }

    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let buffer = negotiated.with_overlays(buffer)?;
        let mut kernel = self.kernel.lock();
        let Settings { parameters, in_place, .. } = self.load(negotiated.queue, &mut kernel)?;
        let kernel = kernel.as_ref().ok_or(gst::FlowError::Flushing)?;
        let (part, pts) = (negotiated.part(&buffer, false)?, buffer.pts());
        let run = |queue: &mut Queue, frames: [&Frame; 2]| kernel.run(queue, frames, part.size, pts, &parameters);

        let own = Frame::writable(&buffer, &part.layout, &negotiated.queue.gpu)?;
        if let Some(frame) = own.filter(|_| in_place && part.window.is_none()) {
            run(negotiated.queue, [&frame, &frame])?;
            return Ok(Some(buffer));
        }
        let source = negotiated.queue.on_device(&buffer, &part.layout)?;
        let (mut output, target) = negotiated.acquire(Kind::Device, part.size)?;
        if in_place {
            negotiated.queue.copy(&source, &target)?;
        }
        run(negotiated.queue, [if in_place { &target } else { &source }, &target])?;
        negotiated.copy_metas(&buffer, &part, output.make_mut())?;
        Ok(Some(output))
    }
}
