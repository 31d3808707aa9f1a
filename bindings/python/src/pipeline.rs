// SPDX-License-Identifier: MPL-2.0
//! A running pipeline. Every wait is short and without the GIL, so that signals get their turn.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst_app::{AppSink, AppSrc};
use pyo3::exceptions::{PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::sample::{Sample, to_dict};
use crate::{Error, array, dlpack, plugin};

const CUDA_MEMORY: &str = "memory:CUDAMemory";
const PULL_SLICE: gst::ClockTime = gst::ClockTime::from_mseconds(20);
const POLL: Duration = Duration::from_millis(1);
const SINK_FRAMES: u32 = 2;
const SOURCE_FRAMES: u64 = 16;

#[derive(Default)]
struct Outcome {
    /// The first error, since the later ones are its effects.
    error: OnceLock<String>,
    ended: AtomicBool,
    closed: AtomicBool,
}

impl Outcome {
    fn note(&self, message: &gst::Message, pipeline: Option<gst::Pipeline>) {
        match message.view() {
            gst::MessageView::Error(error) => {
                let source = message.src().map(|source| source.name()).unwrap_or_default();
                let details = error.debug().map(|details| format!("\n{details}")).unwrap_or_default();
                let _ = self.error.set(format!("{source}: {}{details}", error.error()));
            }
            gst::MessageView::Eos(_) => self.ended.store(true, Ordering::Release),
            gst::MessageView::Latency(_) => {
                pipeline.inspect(|pipeline| pipeline.call_async(|pipeline| drop(pipeline.recalculate_latency())));
            }
            _ => (),
        }
    }

    fn check(&self) -> PyResult<()> {
        self.error.get().map_or(Ok(()), |text| Err(Error::new_err(text.clone())))
    }
}

struct Source {
    element: AppSrc,
    pushed: AtomicU64,
}

impl Source {
    /// Without `pts`, frames follow each other at the caps' rate, unless the element stamps them.
    fn stamp(&self, caps: &gst::CapsRef, buffer: &mut gst::BufferRef, pts: Option<u64>) {
        let index = self.pushed.fetch_add(1, Ordering::Relaxed);
        let rate = caps.structure(0).and_then(|fields| fields.get::<gst::Fraction>("framerate").ok());
        let start = |index: u64| {
            let rate = rate.filter(|rate| rate.numer() > 0)?;
            (gst::ClockTime::SECOND * rate.denom() as u64).mul_div_floor(index, rate.numer() as u64)
        };
        let counted = start(index).filter(|_| !self.element.property::<bool>("do-timestamp"));
        buffer.set_pts(pts.and_then(|pts| gst::ClockTime::try_from(pts).ok()).or(counted));
        buffer.set_duration(start(index + 1).zip(start(index)).map(|(end, start)| end - start));
    }
}

impl AsRef<gst::Object> for Source {
    fn as_ref(&self) -> &gst::Object {
        self.element.upcast_ref()
    }
}

#[pyclass(frozen, module = "gstcuda._native")]
pub struct Pipeline {
    pipeline: gst::Pipeline,
    sinks: Vec<AppSink>,
    sources: Vec<Source>,
    device: u32,
    outcome: Arc<Outcome>,
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn device_caps() -> PyResult<gst::Caps> {
    format!("video/x-raw({CUDA_MEMORY}); tensor/strided({CUDA_MEMORY})").parse().map_err(invalid)
}

fn parse(description: &str) -> PyResult<gst::Pipeline> {
    if description.contains('\0') {
        return Err(invalid("the description has a null character"));
    }
    // Caps at the very end are no syntax until something follows them.
    let last_word = description.rsplit('!').next().and_then(|link| link.trim_start().split([' ', ',', '=']).next());
    let tail = if last_word.is_some_and(|word| word.contains('/')) { " ! identity" } else { "" };
    let element = gst::parse::launch_full(&format!("{description}{tail}"), None, gst::ParseFlags::FATAL_ERRORS)
        .map_err(invalid)?;
    let pipeline = element.downcast().or_else(|element| {
        let pipeline = gst::Pipeline::new();
        pipeline.add(&element).map(|()| pipeline).map_err(invalid)
    })?;
    if let Some(pad) = pipeline.find_unlinked_pad(gst::PadDirection::Src) {
        if !pad.query_caps(None).can_intersect(device_caps()?.as_ref()) {
            return Err(invalid(format!(
                "{} gives nothing in CUDA device memory: put cudaupload after it",
                pad.path_string()
            )));
        }
        let sink = gst::ElementFactory::make("appsink").property("sync", false).build().map_err(invalid)?;
        pipeline.add(&sink).map_err(invalid)?;
        sink.sink_pads().iter().try_for_each(|input| pad.link(input).map(drop)).map_err(invalid)?;
    }
    Ok(pipeline)
}

fn all<T: IsA<gst::Element>>(pipeline: &gst::Pipeline) -> Vec<T> {
    pipeline.iterate_recurse().into_iter().flatten().filter_map(|element| element.downcast().ok()).collect()
}

/// The element called `name`, or the only one.
fn choose<'a, T: AsRef<gst::Object>>(elements: &'a [T], kind: &str, name: Option<&str>) -> PyResult<&'a T> {
    let names = || elements.iter().map(|element| element.as_ref().name()).collect::<Vec<_>>().join(", ");
    match (elements, name) {
        ([], _) => Err(invalid(format!("the pipeline has no {kind}"))),
        ([only], None) => Ok(only),
        (_, None) => Err(invalid(format!("name one {kind} of these: {}", names()))),
        (_, Some(name)) => (elements.iter().find(|element| element.as_ref().name() == name))
            .ok_or_else(|| invalid(format!("no {kind} is called {name}; there are: {}", names()))),
    }
}

impl Pipeline {
    fn start(description: &str, device: u32) -> PyResult<Self> {
        let plugin = plugin::get()?;
        let pipeline = parse(description)?;
        pipeline.set_context(&plugin.primary(device)?);
        let (sinks, sources) = (all::<AppSink>(&pipeline), all::<AppSrc>(&pipeline));
        for sink in &sinks {
            sink.set_property("enable-last-sample", false);
            sink.set_max_buffers(if sink.max_buffers() == 0 { SINK_FRAMES } else { sink.max_buffers() });
            sink.set_caps(Some(&sink.caps().map_or_else(device_caps, Ok)?));
        }
        for source in &sources {
            source.set_format(gst::Format::Time);
            if let Some(mut caps) = source.caps().filter(|caps| !caps.is_any()) {
                caps.make_mut().set_features_simple(Some(gst::CapsFeatures::new([CUDA_MEMORY])));
                source.set_caps(Some(&caps));
            }
        }
        let (outcome, weak) = (Arc::<Outcome>::default(), pipeline.downgrade());
        let noted = outcome.clone();
        pipeline.bus().ok_or_else(|| invalid("the pipeline has no bus"))?.set_sync_handler(move |_, message| {
            noted.note(message, weak.upgrade());
            gst::BusSyncReply::Drop
        });
        let sources = sources.into_iter().map(|element| Source { element, pushed: 0.into() }).collect();
        Ok(Pipeline { pipeline, sinks, sources, device, outcome })
    }

    /// Repeats `attempt`, which sleeps a little when it has no result.
    fn until<T: Send>(
        &self,
        py: Python,
        timeout: Option<f64>,
        attempt: impl Fn() -> PyResult<Option<T>> + Sync,
    ) -> PyResult<T> {
        let start = Instant::now();
        loop {
            if let Some(result) = py.detach(&attempt)? {
                return Ok(result);
            }
            self.outcome.check()?;
            py.check_signals()?;
            if let Some(seconds) = timeout.filter(|&seconds| start.elapsed().as_secs_f64() >= seconds) {
                return Err(PyTimeoutError::new_err(format!("the pipeline did not get that far in {seconds} seconds")));
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.outcome.closed.load(Ordering::Acquire)
    }

    /// Sleeps until `condition` holds or the pipeline is closed.
    fn poll(&self, py: Python, timeout: Option<f64>, condition: impl Fn() -> bool + Sync) -> PyResult<()> {
        self.until(py, timeout, || {
            let met = self.is_closed() || condition();
            if !met {
                std::thread::sleep(POLL);
            }
            Ok(met.then_some(()))
        })?;
        self.outcome.check()
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python, description: &str, device: u32) -> PyResult<Self> {
        let this = py.detach(|| Self::start(description, device))?;
        if py.detach(|| this.pipeline.set_state(gst::State::Playing)).is_err() {
            this.outcome.check()?;
            return Err(Error::new_err("the pipeline did not start"));
        }
        Ok(this)
    }

    fn pull(&self, py: Python, sink: Option<&str>, timeout: Option<f64>) -> PyResult<Option<Sample>> {
        let sink = choose(&self.sinks, "appsink", sink)?;
        self.until(py, timeout, || match sink.try_pull_sample(PULL_SLICE) {
            Some(sample) => Ok(Some(Some(Sample::new(&sample)?))),
            None if self.is_closed() => Ok(Some(None)),
            // A sink that has yet to start also says that it has ended.
            None if sink.is_eos() && sink.current_state() >= gst::State::Paused => {
                self.outcome.check().map(|()| Some(None))
            }
            None => Ok(None),
        })
    }

    fn push(
        &self,
        py: Python,
        tensors: Vec<Bound<PyAny>>,
        source: Option<&str>,
        pts: Option<u64>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let chosen @ Source { element: source, .. } = choose(&self.sources, "appsrc", source)?;
        let caps =
            py.detach(|| source.caps()).ok_or_else(|| invalid(format!("{} needs a caps property", source.name())))?;
        let imported: PyResult<_> = tensors.iter().map(|tensor| dlpack::import(tensor, self.device)).collect();
        let (arrays, owners): (Vec<_>, Vec<_>) = imported?;
        let planes = array::to_planes(arrays, &caps)?;
        self.poll(py, timeout, || source.current_level_buffers() < SOURCE_FRAMES)?;
        py.detach(|| {
            // SAFETY: a DLPack tensor's memory lives until its deleter is called.
            let mut buffer = unsafe { plugin::get()?.wrap(self.device, &caps, &planes, owners) }?;
            chosen.stamp(&caps, buffer.make_mut(), pts);
            let pushed = if self.is_closed() { Err(gst::FlowError::Flushing) } else { source.push_buffer(buffer) };
            pushed.map(drop).map_err(|_| Error::new_err(format!("{} has ended, and takes no more", source.name())))
        })
    }

    fn end(&self, py: Python) {
        py.detach(|| self.sources.iter().for_each(|source| _ = source.element.end_of_stream()));
    }

    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.poll(py, timeout, || self.outcome.ended.load(Ordering::Acquire))
    }

    fn stats<'py>(&self, py: Python<'py>, element: &str) -> PyResult<Bound<'py, PyDict>> {
        let read = || {
            let element = all::<gst::Element>(&self.pipeline).into_iter().find(|known| known.name() == element)?;
            element.find_property("stats").and_then(|_| element.property_value("stats").get::<gst::Structure>().ok())
        };
        to_dict(py, &*py.detach(read).ok_or_else(|| invalid(format!("no element with stats is called {element}")))?)
    }

    fn close(&self, py: Python) {
        self.outcome.closed.store(true, Ordering::Release);
        // A streaming thread may need the GIL to let go of a pushed tensor.
        let _ = py.detach(|| self.pipeline.set_state(gst::State::Null));
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}
