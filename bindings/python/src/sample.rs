// SPDX-License-Identifier: MPL-2.0
//! A pulled frame, and the views of it that consumers import.

use std::sync::Arc;

use gst::glib::translate::{IntoGlib, from_glib_none};
use gst::meta::{MetaTransformCopy, tags};
use gst::prelude::*;
use gstrscuda::api::{self, DeviceCopy};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::array::{self, Array};
use crate::dlpack::{self, DEFAULT_STREAM};
use crate::fork::{self, ProcessLocal};
use crate::plugin::{self, Frame};
use crate::region::{self, Region};
use crate::{invalid, raised, slot};

/// A consumer's use of a frame. The memory's next writer waits for what it has queued by its end.
pub struct Loan {
    sample: Sample,
    stream: usize,
    _stream_owner: Option<Py<PyAny>>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the stream outlives the consumer's tensor, as the package documents.
        // A deleter cannot fail, and the cause shows in the next use of the GPU.
        let _ = unsafe { self.sample.0.frame.release(self.stream) };
    }
}

#[pyclass(frozen, module = "gstcuda._native")]
pub struct View {
    sample: Sample,
    /// `None` for the whole frame.
    plane: Option<usize>,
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
        self.sample.device()
    }

    /// The same part of a dense copy of the frame.
    fn dense(&self, py: Python) -> PyResult<View> {
        self.sample.dense(py)?.view(self.plane).ok_or_else(|| invalid("the copy is not one array"))
    }

    /// `stream` is `None` for a consumer that orders its own reads.
    fn export(&self, py: Python, stream: Option<usize>, stream_owner: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        fork::check()?;
        // SAFETY: DLPack's consumer passes a stream of its own.
        py.detach(|| stream.map_or(Ok(()), |stream| unsafe { self.sample.0.frame.acquire(stream) }))?;
        // The deleter may run on another thread, so the default stream stands in for a per-thread one.
        let stream = stream.filter(|&stream| stream > 2).unwrap_or(DEFAULT_STREAM);
        let loan = Loan { sample: self.sample.clone(), stream, _stream_owner: stream_owner };
        dlpack::export(py, self.array.clone(), self.sample.device(), ProcessLocal::new(loan))
    }
}

struct Contents {
    frame: Frame,
    planes: Vec<Array>,
    buffer: gst::Buffer,
    caps: gst::Caps,
}

/// A buffer in device memory, with its caps. Clones share it.
#[derive(Clone)]
#[pyclass(frozen, module = "gstcuda._native")]
pub struct Sample(Arc<ProcessLocal<Contents>>);

impl Sample {
    pub fn new(buffer: gst::Buffer, caps: gst::Caps) -> PyResult<Self> {
        let frame = plugin::get()?.frame(&buffer, &caps)?;
        if !frame.is_in_primary_context()? {
            return Err(invalid(
                "the frame is in another CUDA context than the device's primary one, which PyTorch and CuPy use: \
                 put rscudaupload after the decoder, which then shares that one",
            ));
        }
        if buffer.meta::<gst_video::VideoCropMeta>().is_some() {
            return Err(invalid("the frame has a crop that is still to be applied: put cudaconvert before the sink"));
        }
        let planes =
            frame.planes().iter().zip(array::forms(&caps)?).map(|(plane, form)| array::of_plane(plane, form)).collect();
        Ok(Sample(Arc::new(ProcessLocal::new(Contents { frame, planes, buffer, caps }))))
    }

    pub fn from_gst(sample: &gst::Sample) -> PyResult<Self> {
        let (buffer, caps) = (sample.buffer_owned().zip(sample.caps_owned()))
            .ok_or_else(|| invalid("the sample lacks a buffer or caps"))?;
        Self::new(buffer, caps)
    }

    pub fn device(&self) -> u32 {
        self.0.frame.device()
    }

    pub fn gst_caps(&self) -> &gst::Caps {
        &self.0.caps
    }

    pub fn arrays(&self) -> &[Array] {
        &self.0.planes
    }

    fn view(&self, plane: Option<usize>) -> Option<View> {
        let array = plane.map_or_else(|| array::whole(self.arrays()), |plane| self.arrays().get(plane).cloned())?;
        Some(View { sample: self.clone(), plane, array })
    }

    /// Makes the default stream wait for the frame, which then waits for that stream when the result is dropped.
    pub fn lend(&self) -> PyResult<Loan> {
        // SAFETY: every context has the default stream.
        unsafe { self.0.frame.acquire(DEFAULT_STREAM) }?;
        Ok(Loan { sample: self.clone(), stream: DEFAULT_STREAM, _stream_owner: None })
    }

    /// Gives a buffer with the same picture this one's times, flags and metas.
    fn label(&self, mut buffer: gst::Buffer) -> PyResult<gst::Buffer> {
        let (from, to) = (&self.0.buffer, buffer.make_mut());
        from.copy_into(to, gst::BufferCopyFlags::FLAGS | gst::BufferCopyFlags::TIMESTAMPS, ..).map_err(invalid)?;
        for meta in from.iter_meta::<gst::Meta>() {
            if !meta.has_tag::<tags::Memory>() && !meta.has_tag::<tags::MemoryReference>() {
                // A meta that cannot be copied has said so by having no transform.
                let _ = meta.transform(to, &MetaTransformCopy::new(..));
            }
        }
        Ok(buffer)
    }

    /// Another buffer over the frame, which keeps this one out of its pool. Its readers also wait for the default
    /// stream, where the script may have drawn on it.
    pub fn share(&self) -> PyResult<gst::Buffer> {
        // SAFETY: the loan holds the frame.
        self.label(unsafe { plugin::get()?.wrap(self.device(), &self.0.caps, &self.0.frame.planes(), self.lend()?) }?)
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
        py.detach(|| Sample::from_gst(&sample))
    }

    fn dense(&self, py: Python) -> PyResult<Sample> {
        py.detach(|| {
            let (plugin, loan) = (plugin::get()?, self.lend()?);
            // SAFETY: the loan lets the default stream read the frame.
            let copy = unsafe { DeviceCopy::dense(self.device(), &self.0.frame.planes()) }.map_err(raised)?;
            drop(loan);
            let planes = copy.planes().to_vec();
            // SAFETY: the copy owns its planes.
            let buffer = unsafe { plugin.wrap(self.device(), &self.0.caps, &planes, copy) }?;
            Sample::new(self.label(buffer)?, self.0.caps.clone())
        })
    }

    #[getter]
    fn caps(&self) -> String {
        self.0.caps.to_string()
    }

    #[getter]
    fn format(&self) -> Option<&str> {
        self.0.caps.structure(0)?.get("format").ok()
    }

    #[getter]
    pub fn pts(&self) -> Option<u64> {
        self.0.buffer.pts().map(gst::ClockTime::nseconds)
    }

    #[getter]
    fn planes(&self) -> Vec<View> {
        (0..).map_while(|plane| self.view(Some(plane))).collect()
    }

    #[getter]
    fn whole(&self) -> Option<View> {
        self.view(None)
    }

    #[getter]
    fn regions(&self) -> Vec<Region<i32>> {
        api::regions(&self.0.buffer).into_iter().map(region::fields).collect()
    }

    #[getter]
    fn slots(&self) -> Vec<slot::Fields<'_>> {
        api::slots(&self.0.buffer).into_iter().map(slot::fields).collect()
    }
}
