// SPDX-License-Identifier: MPL-2.0
//! Draws with Vulkan, converts with `cudaconvert`, and reads the result with Vulkan again. Semaphores
//! order all of it on the GPU: the CPU first waits when it checks the pixels, at the end.
//!
//! ```text
//! cargo run --release --example vulkan
//! ```

mod gpu;
mod scene;

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::time::Duration;

use gst::prelude::*;
use gstrscuda::api::external::{Export, Memory, Region, Semaphore, SemaphoreKind};
use gstrscuda::api::{self, Context};

use gpu::{Gpu, SharedSemaphore};
use scene::{FRAME_BYTES, HEIGHT, Scene, Target, WIDTH};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const FRAMES: usize = 30;
/// Vulkan draws into one target while CUDA reads another.
const TARGETS: usize = 3;

/// `appsrc ! cudaconvert ! appsink`, from RGBA to BGRA in exportable memory.
struct Converter {
    pipeline: gst::Pipeline,
    input: gst_app::AppSrc,
    output: gst_app::AppSink,
}

fn caps(format: &str) -> gst::Caps {
    let caps = gst::Caps::builder("video/x-raw").features(["memory:CUDAMemory"]).field("format", format);
    caps.field("width", WIDTH as i32).field("height", HEIGHT as i32).build()
}

impl Converter {
    fn new(context: &Context) -> Result<Self> {
        let own = context.clone();
        let input = gst_app::AppSrc::builder().caps(&caps("RGBA")).build();
        let output = gst_app::AppSink::builder().caps(&caps("BGRA")).sync(false).build();
        output.set_property("enable-last-sample", false);
        output.static_pad("sink").ok_or("no pad")?.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, move |_, probe| {
            match probe.query_mut().map(|query| query.view_mut()) {
                Some(gst::QueryViewMut::Allocation(query)) => match own.offer_exportable_pool(query) {
                    Ok(()) => gst::PadProbeReturn::Handled,
                    Err(_) => gst::PadProbeReturn::Drop,
                },
                _ => gst::PadProbeReturn::Ok,
            }
        });
        let (pipeline, convert) = (gst::Pipeline::new(), gst::ElementFactory::make("cudaconvert").build()?);
        let elements = [input.upcast_ref(), &convert, output.upcast_ref()];
        pipeline.add_many(elements)?;
        gst::Element::link_many(elements)?;
        pipeline.set_context(&context.to_gst());
        pipeline.set_state(gst::State::Playing)?;
        Ok(Converter { pipeline, input, output })
    }

    /// Returns as soon as the work is queued.
    fn convert(&self, frame: gst::Buffer) -> Result<gst::Buffer> {
        self.input.push_buffer(frame)?;
        let sample = self.output.try_pull_sample(gst::ClockTime::from_seconds(10));
        sample.and_then(|sample| sample.buffer_owned()).ok_or_else(|| {
            let error = self.pipeline.bus().and_then(|bus| bus.pop_filtered(&[gst::MessageType::Error]));
            format!("no frame came: {error:?}").into()
        })
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

/// One semaphore, as each side has it.
struct Link {
    vulkan: SharedSemaphore,
    cuda: Semaphore,
}

impl Link {
    fn new(gpu: &Gpu, context: &Context, kind: SemaphoreKind) -> Result<Self> {
        let vulkan = gpu.semaphore(kind == SemaphoreKind::Timeline)?;
        Ok(Link { cuda: Semaphore::import(context, vulkan.descriptor.as_fd(), kind)?, vulkan })
    }
}

struct Slot {
    target: Target,
    memory: Memory,
    drawn: Link,
    free: Link,
}

impl Slot {
    fn new(scene: &Scene, context: &Context, linear: bool, kind: SemaphoreKind) -> Result<Self> {
        let target = scene.target(linear)?;
        let region = Region { descriptor: target.descriptor.as_fd(), size: target.size, offset: 0, dedicated: true };
        let memory = match linear {
            true => Memory::linear(context, region, &caps("RGBA"), &[(0, WIDTH * 4)])?,
            false => Memory::image(context, region, &caps("RGBA"), false)?,
        };
        let (drawn, free) = (Link::new(scene.gpu, context, kind)?, Link::new(scene.gpu, context, kind)?);
        Ok(Slot { target, memory, drawn, free })
    }

    /// Draws a frame, and wraps it before Vulkan has started on it.
    fn draw(&self, scene: &Scene, frame: usize) -> Result<gst::Buffer> {
        let turn = (frame / TARGETS) as u64;
        if !self.memory.wait_returned(Duration::from_secs(10))? {
            return Err("the pipeline still holds this target's last frame".into());
        }
        let free = (turn > 0).then_some((&self.free.vulkan, turn));
        scene.draw(&self.target, frame, free, (&self.drawn.vulkan, turn + 1))?;
        Ok(self.memory.frame(Some((&self.drawn.cuda, turn + 1)), Some((&self.free.cuda, turn + 1)))?)
    }
}

/// Vulkan to CUDA. The converted frames are kept, and downloaded at the end.
fn feed(scene: &Scene, context: &Context, linear: bool, kind: SemaphoreKind) -> Result<()> {
    let slots = (0..TARGETS).map(|_| Slot::new(scene, context, linear, kind)).collect::<Result<Vec<_>>>()?;
    let converter = Converter::new(context)?;
    let converted = (0..FRAMES).map(|frame| converter.convert(slots[frame % TARGETS].draw(scene, frame)?));
    for (frame, buffer) in converted.collect::<Result<Vec<_>>>()?.iter().enumerate() {
        let stride = buffer.meta::<gst_video::VideoMeta>().ok_or("no GstVideoMeta")?.stride()[0];
        scene::check_bgra(frame, &buffer.map_readable()?, stride as usize)?;
    }
    Ok(())
}

/// Vulkan to CUDA and back. Each converted frame returns to its pool before Vulkan has read it.
fn round_trip(scene: &Scene, context: &Context) -> Result<()> {
    let (gpu, kind) = (scene.gpu, SemaphoreKind::Timeline);
    let slots = (0..TARGETS).map(|_| Slot::new(scene, context, true, kind)).collect::<Result<Vec<_>>>()?;
    let (complete, read) = (Link::new(gpu, context, kind)?, Link::new(gpu, context, kind)?);
    let (converter, mut imports) = (Converter::new(context)?, HashMap::new());
    let results = gpu.host_buffer(FRAMES * FRAME_BYTES)?;
    for (frame, value) in (0..FRAMES).zip(1..) {
        let buffer = converter.convert(slots[frame % TARGETS].draw(scene, frame)?)?;
        let export = Export::new(&buffer, &caps("BGRA"), Some((&complete.cuda, value)))?;
        let source = match imports.get(&export.id()) {
            Some(&source) => source,
            None => gpu.import_buffer(export.descriptor().try_clone_to_owned()?, export.size())?,
        };
        imports.insert(export.id(), source);
        let semaphores = [(&complete.vulkan, value), (&read.vulkan, value)];
        scene.read(source, export.planes()[0], (results.buffer, frame * FRAME_BYTES), semaphores)?;
        export.release((&read.cuda, value))?;
    }
    let bytes = gpu.read(&results)?;
    bytes.chunks(FRAME_BYTES).enumerate().try_for_each(|(frame, bytes)| scene::check_bgra(frame, bytes, WIDTH * 4))
}

fn main() -> Result<()> {
    api::register()?;
    let context = Context::primary(0)?;
    let gpu = Gpu::new(context.device_uuid()?)?;
    let (scene, mut failures) = (Scene::new(&gpu)?, 0);
    let mut report = |what: &str, result: Result<()>| match result {
        Ok(()) => println!("{what}: {FRAMES} frames are bit-exact"),
        Err(error) => {
            println!("{what}: FAILED: {error}");
            failures += 1;
        }
    };
    for kind in [SemaphoreKind::Binary, SemaphoreKind::Timeline] {
        report(&format!("From a buffer, {kind:?} semaphores"), feed(&scene, &context, true, kind));
        report(&format!("From an image, {kind:?} semaphores"), feed(&scene, &context, false, kind));
    }
    report("Back to Vulkan", round_trip(&scene, &context));
    if failures == 0 { Ok(()) } else { Err(format!("{failures} checks failed").into()) }
}
