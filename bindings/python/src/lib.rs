// SPDX-License-Identifier: MPL-2.0
//! `gstcuda._native`, under the typed classes of the `gstcuda` package.

mod appsink;
mod appsrc;
mod array;
mod description;
mod dlpack;
mod fork;
mod pipeline;
mod plugin;
mod property;
mod region;
mod running;
mod sample;
mod slot;
mod source;

use gst::glib;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(gstcuda, Error, PyRuntimeError, "A failure of a pipeline or of the GPU.");

fn raised(error: glib::Error) -> PyErr {
    let text = error.message().to_owned();
    if error.matches(gst::StreamError::Format) { invalid(text) } else { Error::new_err(fork::explained(text)) }
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pyfunction]
fn register(py: Python) -> PyResult<()> {
    py.detach(|| plugin::get().map(drop))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Error, pipeline::Pipeline, register, sample::Sample, sample::View};
}
