// SPDX-License-Identifier: MPL-2.0
//! The two elements' descriptions and properties.

use std::sync::atomic::Ordering;

use gst::glib;
use gst::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::VideoOrientationMethod;

use super::Converter;
use super::direction::VideoDirection;
use crate::elements::base::{metadata, options, properties, transform};
use crate::log::CAT;

#[derive(Default)]
pub struct Convert;

#[glib::object_subclass]
impl ObjectSubclass for Convert {
    const NAME: &'static str = "GstRsCudaConvert";
    type Type = super::Convert;
    type ParentType = Converter;
    type Interfaces = (VideoDirection,);
}

impl ObjectImpl for Convert {
    fn constructed(&self) {
        self.parent_constructed();
        self.obj().upcast_ref::<Converter>().imp().recolours.store(true, Ordering::Relaxed);
    }

    properties!({
        let direction = glib::ParamSpecOverride::for_interface::<VideoDirection>("video-direction");
        [options::scaling(), options::cropping(), options::colour(), options::grading(), vec![direction]].concat()
    });

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        let object = self.obj();
        let converter = object.upcast_ref::<Converter>().imp();
        match value.get() {
            Ok(VideoOrientationMethod::Custom) => gst::warning!(CAT, imp = self, "Ignoring the custom direction"),
            Ok(direction) => converter.change(|settings| settings.direction = Some(direction)),
            Err(_) => converter.set_option(spec, value),
        }
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        let object = self.obj();
        let converter = object.upcast_ref::<Converter>().imp();
        let direction = || converter.settings.lock().direction.unwrap_or(VideoOrientationMethod::Identity).into();
        converter.option(spec).unwrap_or_else(direction)
    }
}

impl GstObjectImpl for Convert {}

impl BaseTransformImpl for Convert {
    transform::methods!(inherited);
}

impl ElementImpl for Convert {
    metadata!(
        "CUDA converter and scaler",
        "Filter/Converter/Video/Scaler/Colorspace/Effect/Hardware",
        "Changes the format, colour, size and orientation of video in CUDA memory, in one pass"
    );
}

#[derive(Default)]
pub struct Scale;

#[glib::object_subclass]
impl ObjectSubclass for Scale {
    const NAME: &'static str = "GstRsCudaScale";
    type Type = super::Scale;
    type ParentType = Converter;
}

impl ObjectImpl for Scale {
    properties!([options::scaling(), options::cropping(), options::grading()].concat());

    fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        self.obj().upcast_ref::<Converter>().imp().set_option(spec, value);
    }

    fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
        self.obj().upcast_ref::<Converter>().imp().option(spec).unwrap_or(spec.default_value().clone())
    }
}

impl GstObjectImpl for Scale {}

impl BaseTransformImpl for Scale {
    transform::methods!(inherited);
}

impl ElementImpl for Scale {
    metadata!("CUDA scaler", "Filter/Converter/Video/Scaler/Hardware", "Resizes video in CUDA memory");
}
