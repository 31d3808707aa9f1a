// SPDX-License-Identifier: MPL-2.0
//! Properties, set from the text of a launch line and read as Python's values.

use gst::glib::{self, ParamFlags, translate::*};
use gst::prelude::*;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::invalid;

pub struct Property {
    owner: glib::Object,
    spec: glib::ParamSpec,
    path: String,
}

impl Property {
    /// `name` may begin with a pad's name or a child's, as in `sink_0::xpos`.
    pub fn find(element: &gst::Element, name: &str) -> PyResult<Self> {
        let (owner, last) = match name.rsplit_once("::") {
            None => (element.clone().upcast(), name),
            Some((child, last)) => {
                let pad = element.pads().into_iter().find(|pad| pad.name() == child).map(Cast::upcast);
                let proxy = element.dynamic_cast_ref::<gst::ChildProxy>().filter(|_| !name.contains('\0'));
                let owner = pad.or_else(|| proxy?.lookup(name).ok().map(|(owner, _)| owner));
                (owner.ok_or_else(|| invalid(format!("{} has no pad or child for {name}", element.name())))?, last)
            }
        };
        let specs = glib::Object::list_properties(&owner);
        let Some(spec) = specs.iter().find(|spec| spec.name() == last.replace('_', "-")).cloned() else {
            let names = specs.iter().map(|spec| spec.name()).collect::<Vec<_>>().join(", ");
            return Err(invalid(format!("{} has no property {name}; there are: {names}", element.name())));
        };
        Ok(Property { owner, spec, path: format!("{name} of {}", element.name()) })
    }

    pub fn get(&self) -> PyResult<glib::SendValue> {
        if !self.spec.flags().contains(ParamFlags::READABLE) {
            return Err(invalid(format!("{} cannot be read", self.path)));
        }
        // SAFETY: the values of GStreamer's properties belong to no thread.
        Ok(unsafe { self.owner.property_value(self.spec.name()).into_send_value() })
    }

    pub fn set(&self, text: &str) -> PyResult<()> {
        let (flags, path) = (self.spec.flags(), &self.path);
        if !flags.contains(ParamFlags::WRITABLE) {
            return Err(invalid(format!("{path} is read-only")));
        }
        let only_stopped = ParamFlags::CONSTRUCT_ONLY | gst::PARAM_FLAG_MUTABLE_READY | gst::PARAM_FLAG_MUTABLE_PAUSED;
        if flags.intersects(only_stopped) && !flags.contains(gst::PARAM_FLAG_MUTABLE_PLAYING) {
            return Err(invalid(format!("{path} cannot change while playing: give it in the description")));
        }
        let refused = || invalid(format!("{path} cannot be {text:?}. {}", self.spec.blurb().unwrap_or_default()));
        let mut value = match self.spec.value_type() {
            _ if text.contains('\0') => return Err(refused()),
            glib::Type::STRING => text.to_value(),
            _ => glib::Value::deserialize_with_pspec(text, &self.spec).map_err(|_| refused())?,
        };
        // GStreamer wraps a number that is too large for an unsigned type.
        let numbers = text.parse::<i128>().ok().zip(value.serialize().ok().and_then(|kept| kept.parse::<i128>().ok()));
        let is_wrapped = numbers.is_some_and(|(given, kept)| given != kept);
        // SAFETY: the value has the property's type.
        if is_wrapped
            || unsafe { glib::gobject_ffi::g_param_value_validate(self.spec.as_ptr(), value.to_glib_none_mut().0) } != 0
        {
            return Err(refused());
        }
        self.owner.set_property_from_value(self.spec.name(), &value);
        Ok(())
    }
}

/// An enum is its nick. What Python has no type for is its text in a launch line, or `None` if it has none.
pub fn to_python<'py>(py: Python<'py>, value: &glib::Value) -> PyResult<Bound<'py, PyAny>> {
    macro_rules! plain {
        ($($type:ty),*) => {
            $(if let Ok(plain) = value.get::<$type>() {
                return plain.into_bound_py_any(py);
            })*
        };
    }
    plain!(bool, i32, u32, i64, u64, f32, f64, Option<&str>);
    if let Some((_, known)) = glib::EnumValue::from_value(value) {
        known.nick().into_bound_py_any(py)
    } else if let Ok(array) = value.get::<gst::ArrayRef>() {
        array.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
    } else if let Ok(fields) = value.get::<Option<&gst::StructureRef>>() {
        fields.map(|fields| to_dict(py, fields)).transpose()?.into_bound_py_any(py)
    } else if let Ok(caps) = value.get::<Option<&gst::CapsRef>>() {
        caps.map(ToString::to_string).into_bound_py_any(py)
    } else {
        value.serialize().ok().as_deref().into_bound_py_any(py)
    }
}

/// A time that is not set is left out.
pub fn to_dict<'py>(py: Python<'py>, fields: &gst::StructureRef) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in fields.iter().filter(|(_, value)| value.get() != Ok(u64::MAX)) {
        dict.set_item(name.as_str(), to_python(py, value)?)?;
    }
    Ok(dict)
}
