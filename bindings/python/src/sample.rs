// SPDX-License-Identifier: MPL-2.0
//! A pulled frame, and the views of it that consumers import.

use std::sync::Arc;

use gst::glib::translate::{IntoGlib, from_glib_none};
use gst::meta::CustomMeta;
use gst::prelude::*;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::{self, Array};
use crate::dlpack::{self, DEFAULT_STREAM};
use crate::plugin::{self, Frame};

/// The strings, numbers and flags of a structure. A time that is not set is left out.
pub fn to_dict<'py>(py: Python<'py>, fields: &gst::StructureRef) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in fields.iter() {
        let name = name.as_str();
        if let Ok(number) = value.get::<i32>() {
            dict.set_item(name, number)?;
        } else if let Some(number) = value.get::<u64>().ok().filter(|&number| number != u64::MAX) {
            dict.set_item(name, number)?;
        } else if let Ok(flag) = value.get::<bool>() {
            dict.set_item(name, flag)?;
        } else if let Ok(text) = value.get::<&str>() {
            dict.set_item(name, text)?;
        }
    }
    Ok(dict)
}

/// A consumer's use of a frame. The memory's next writer waits for what it has queued by its end.
struct Loan {
    frame: Arc<Frame>,
    stream: usize,
    _stream_owner: Option<Py<PyAny>>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the stream outlives the consumer's tensor, as the package documents.
        // A deleter cannot fail, and the cause shows in the next use of the GPU.
        let _ = unsafe { self.frame.release(self.stream) };
    }
}

#[pyclass(frozen, module = "gstcuda._native")]
pub struct View {
    frame: Arc<Frame>,
    array: Array,
}

#[pymethods]
impl View {
    #[getter]
    fn shape(&self) -> Vec<i64> {
        self.array.shape.clone()
    }

    #[getter]
    fn dtype(&self) -> String {
        self.array.data_type.to_string()
    }

    #[getter]
    fn device(&self) -> u32 {
        self.frame.device()
    }

    /// `stream` is `None` for a consumer that orders its own reads.
    fn export(&self, py: Python, stream: Option<usize>, stream_owner: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        // SAFETY: DLPack's consumer passes a stream of its own.
        py.detach(|| stream.map_or(Ok(()), |stream| unsafe { self.frame.acquire(stream) }))?;
        // The deleter may run on another thread, so the default stream stands in for a per-thread one.
        let stream = stream.filter(|&stream| stream > 2).unwrap_or(DEFAULT_STREAM);
        let loan = Loan { frame: self.frame.clone(), stream, _stream_owner: stream_owner };
        dlpack::export(py, self.array.clone(), self.frame.device(), loan)
    }
}

#[pyclass(frozen, module = "gstcuda._native")]
pub struct Sample {
    frame: Arc<Frame>,
    planes: Vec<Array>,
    buffer: gst::Buffer,
    caps: gst::Caps,
}

impl Sample {
    pub fn new(sample: &gst::Sample) -> PyResult<Self> {
        let (buffer, caps) = (sample.buffer_owned().zip(sample.caps_owned()))
            .ok_or_else(|| PyValueError::new_err("the sample lacks a buffer or caps"))?;
        let frame = plugin::get()?.frame(&buffer, &caps)?;
        if !frame.is_in_primary_context()? {
            return Err(PyValueError::new_err(
                "the frame is in another CUDA context than the device's primary one, which PyTorch and CuPy use: \
                 put rscudaupload after the decoder, which then shares that one",
            ));
        }
        if buffer.meta::<gst_video::VideoCropMeta>().is_some() {
            return Err(PyValueError::new_err(
                "the frame has a crop that is still to be applied: put cudaconvert before the sink",
            ));
        }
        let planes =
            frame.planes().iter().zip(array::forms(&caps)?).map(|(plane, form)| array::of_plane(plane, form)).collect();
        Ok(Sample { frame: Arc::new(frame), planes, buffer, caps })
    }

    fn view(&self, array: Array) -> View {
        View { frame: self.frame.clone(), array }
    }
}

#[pymethods]
impl Sample {
    /// `boxed` is an instance of PyGObject's `Gst.Sample`.
    #[staticmethod]
    fn from_boxed(py: Python, boxed: &Bound<PyAny>) -> PyResult<Self> {
        /// The start of `PyGBoxed` in pygobject.h.
        #[repr(C)]
        struct Boxed {
            head: pyo3::ffi::PyObject,
            pointer: *mut gst::ffi::GstSample,
            type_: gst::glib::ffi::GType,
        }
        py.detach(|| plugin::get().map(drop))?;
        let size: usize = boxed.get_type().getattr("__basicsize__")?.extract()?;
        // SAFETY: the object has these bytes, and with that type in them it holds a sample.
        let sample: gst::Sample = unsafe {
            match (size >= size_of::<Boxed>()).then(|| &*boxed.as_ptr().cast::<Boxed>()) {
                Some(boxed) if boxed.type_ == gst::Sample::static_type().into_glib() && !boxed.pointer.is_null() => {
                    from_glib_none(boxed.pointer)
                }
                _ => return Err(PyTypeError::new_err("the object holds no GstSample")),
            }
        };
        py.detach(|| Sample::new(&sample))
    }

    #[getter]
    fn caps(&self) -> String {
        self.caps.to_string()
    }

    #[getter]
    fn format(&self) -> Option<&str> {
        self.caps.structure(0)?.get("format").ok()
    }

    #[getter]
    fn pts(&self) -> Option<u64> {
        self.buffer.pts().map(gst::ClockTime::nseconds)
    }

    #[getter]
    fn planes(&self) -> Vec<View> {
        self.planes.iter().map(|plane| self.view(plane.clone())).collect()
    }

    #[getter]
    fn whole(&self) -> Option<View> {
        array::whole(&self.planes).map(|array| self.view(array))
    }

    #[getter]
    fn slots<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let meta = CustomMeta::from_buffer(&self.buffer, "GstRsCudaBatchMeta").ok();
        let slots = meta.as_ref().and_then(|meta| meta.structure().get::<gst::ArrayRef>("slots").ok());
        let slots =
            slots.iter().flat_map(|slots| slots.iter()).filter_map(|slot| slot.get::<&gst::StructureRef>().ok());
        slots.map(|slot| to_dict(py, slot)).collect()
    }
}
