// SPDX-License-Identifier: MPL-2.0
//! The classes under `gstcuda.Video` and `gstcuda.clips`.

use std::path::PathBuf;

use gst::prelude::*;
use gstrscuda::api::{self, Context, Converter, Framing};
use parking_lot::Mutex;
use pyo3::prelude::*;

use super::index::Index;
use super::scan::{self, Origin};
use super::session::{Request, Session, Wanted};
use super::{Failure, Result, Signals, factories, pool, size};
use crate::fork::{self, ProcessLocal};
use crate::sample::Sample;
use crate::{Error, invalid, plugin, raised, secrets};

/// A batch that is being filled.
#[pyclass(frozen, module = "gstcuda._native")]
pub struct Batch {
    batch: ProcessLocal<api::Batch>,
    context: ProcessLocal<Context>,
}

#[pymethods]
impl Batch {
    /// `properties` are those of `cudatensor`.
    #[new]
    fn new(py: Python, device: u32, slots: usize, properties: Vec<(String, String)>) -> PyResult<Self> {
        py.detach(|| {
            plugin::get()?.primary(device)?;
            let context = Context::primary(device).map_err(raised)?;
            let batch = api::Batch::new(&context, slots, &properties).map_err(raised)?;
            Ok(Batch { batch: ProcessLocal::new(batch), context: ProcessLocal::new(context) })
        })
    }

    /// Draws a frame over the first slot.
    fn draw(&self, py: Python, frame: &Sample) -> PyResult<()> {
        py.detach(|| {
            fork::check()?;
            let frame = frame.uploaded(self.context.device())?;
            let buffer = frame.share(self.context.device())?;
            let framing = Framing { orientation: "", crop: [0.0, 0.0, 1.0, 1.0], flip: false };
            let mut converter = Converter::new(&self.context).map_err(raised)?;
            converter.draw((&buffer, frame.gst_caps()), &framing, (&self.batch, 0), None).map_err(raised)
        })
    }

    fn finish(&self, py: Python, caps: &str, pts: Option<u64>) -> PyResult<Sample> {
        py.detach(|| {
            fork::check()?;
            let caps: gst::Caps = caps.parse().map_err(invalid)?;
            let mut buffer = self.batch.finish(&caps).map_err(raised)?;
            buffer.make_mut().set_pts(pts.map(gst::ClockTime::from_nseconds));
            Sample::new(buffer, caps)
        })
    }
}

/// Which decoder a video takes.
struct Decoders {
    device: u32,
    /// `None` once the card has refused the video.
    hardware: Mutex<Option<gst::ElementFactory>>,
    software: Option<gst::ElementFactory>,
}

impl Decoders {
    /// The caps do not tell all that a card can lack, such as a depth or a chroma format. It then gives no frame.
    fn run<T>(
        &self,
        index: &Index,
        first: Option<&Wanted>,
        mut work: impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let hardware = self.hardware.lock().clone();
        if let Some(hardware) = hardware {
            match pool::with_session((&hardware, self.device), index, first, &mut work) {
                (Err(Failure::Cause(_)), false) if self.software.is_some() => (),
                (result, _) => return result,
            }
        }
        let missing = || format!("no decoder for {} is installed (gst-libav has most)", codec(index));
        let software = self.software.as_ref().ok_or_else(missing)?;
        pool::with_session((software, self.device), index, first, work).0.inspect(|_| *self.hardware.lock() = None)
    }
}

fn codec(index: &Index) -> &str {
    index.caps(index.first_key()).structure(0).map_or("", |fields| fields.name().as_str())
}

#[pyclass(frozen, module = "gstcuda._native")]
pub struct Video {
    #[pyo3(get)]
    name: String,
    index: Index,
    decoders: Decoders,
    /// Upright, of its first frame.
    #[pyo3(get)]
    size: [u32; 2],
    /// The width of an upright pixel over its height.
    #[pyo3(get)]
    pixel_aspect: f64,
}

fn named(name: &str, failure: Failure) -> PyErr {
    match failure {
        Failure::Cause(cause) => Error::new_err(secrets::hidden(&fork::explained(format!("{name}: {cause}")))),
        Failure::Raised(error) => error,
    }
}

impl Video {
    fn open(name: &str, origin: Origin, device: u32) -> Result<Video> {
        let mut signals = Signals::new();
        let mut index = Index::new(scan::scan(origin, &mut signals)?)?;
        let caps = index.caps(index.first_key()).clone();
        let hardware = Mutex::new(factories::hardware_decoder(&caps, device));
        let decoders = Decoders { device, hardware, software: factories::software_decoder(&caps) };
        if index.times_tell_order() {
            index.order_by_time()?;
        } else {
            let order = decoders.run(&index, None, |session| session.find_order(&index, &mut signals))?;
            index.order_as_decoded(&order)?;
        }
        let mut size = size(&caps).ok_or("its video has no size")?;
        let aspect = caps.structure(0).and_then(|fields| fields.get::<gst::Fraction>("pixel-aspect-ratio").ok());
        let aspect = aspect.filter(|aspect| aspect.numer() > 0).unwrap_or(1.into());
        let mut pixel_aspect = f64::from(aspect.numer()) / f64::from(aspect.denom());
        if ["rotate-90", "rotate-270"].iter().any(|turn| index.track.orientation.ends_with(turn)) {
            size.reverse();
            pixel_aspect = pixel_aspect.recip();
        }
        Ok(Video { name: secrets::hidden(name), index, decoders, size, pixel_aspect })
    }

    fn draw(&self, frames: &[usize], slot: usize, batch: &api::Batch, framing: Framing, goes_on: bool) -> Result<()> {
        let (index, mut signals) = (&self.index, Signals::new());
        let locate = |(&frame, slot): (&usize, usize)| {
            let (start, packet) = index.packets_of(frame)?;
            Ok(Wanted { frame, slot, start, packet, rank: index.ranks[packet as usize] })
        };
        let mut wanted = frames.iter().zip(slot..).map(locate).collect::<Result<Vec<_>>>()?;
        wanted.sort_by_key(|wanted| wanted.frame);
        let request = Request { index, store: index.track.store.open()?, wanted, batch, framing, goes_on };
        self.decoders.run(index, request.wanted.first(), |session| session.read(&request, &mut signals))
    }
}

#[pymethods]
impl Video {
    /// `name` is what errors call it. With no `path`, it is a URI.
    #[new]
    fn new(py: Python, name: &str, path: Option<PathBuf>, device: u32) -> PyResult<Self> {
        py.detach(|| {
            plugin::get()?.primary(device)?;
            let origin = path.as_deref().map_or(Origin::Uri(name), Origin::File);
            Video::open(name, origin, device).map_err(|failure| named(name, failure))
        })
    }

    /// Queues the drawing of frames over a batch's slots, from the one at `place` on. `framing` is a crop and a flip.
    fn read(
        &self,
        py: Python,
        frames: Vec<usize>,
        place: (Py<Batch>, usize),
        framing: ([f64; 4], bool),
        goes_on: bool,
    ) -> PyResult<()> {
        let ((batch, slot), (crop, flip)) = ((place.0.get(), place.1), framing);
        let framing = Framing { orientation: &self.index.track.orientation, crop, flip };
        py.detach(|| {
            fork::check()?;
            self.draw(&frames, slot, &batch.batch, framing, goes_on).map_err(|failure| named(&self.name, failure))
        })
    }

    fn __len__(&self) -> usize {
        self.index.times.len()
    }

    #[getter]
    fn times(&self) -> Vec<u8> {
        self.index.times.iter().flat_map(|time| time.to_ne_bytes()).collect()
    }

    #[getter]
    fn duration(&self) -> i64 {
        self.index.duration
    }

    #[getter]
    fn fps(&self) -> f64 {
        self.index.rate
    }

    /// The codec and the decoder, if that is not the card's.
    #[getter]
    fn in_software(&self) -> Option<(&str, String)> {
        let software = self.decoders.software.as_ref().filter(|_| self.decoders.hardware.lock().is_none())?;
        Some((codec(&self.index), software.name().into()))
    }

    /// Whether it holds a temporary file.
    #[getter]
    fn has_copies(&self) -> bool {
        self.index.track.store.has_copies()
    }
}

#[pyfunction]
pub fn abandon_decoders(py: Python) {
    py.detach(|| fork::check().map(|()| pool::abandon()).is_ok());
}
