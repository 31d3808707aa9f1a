// SPDX-License-Identifier: MPL-2.0
//! Ends a pipeline's streams early, so that its muxers write what a file needs to play.

use gst::prelude::*;
use gst_app::AppSrc;

use crate::running::Running;
use crate::{description, source};

impl Running {
    pub fn writes_files(&self) -> bool {
        let is_file_sink = |element: gst::Element| {
            let is_descriptor = element.factory().is_some_and(|factory| factory.name() == "fdsink");
            element.is::<gst_base::BaseSink>() && (element.has_property("location") || is_descriptor)
        };
        self.pipeline.iterate_recurse().into_iter().flatten().any(is_file_sink)
    }

    /// What has been pushed or has left its source still goes through. What nobody pulls is dropped.
    pub fn end_all(&self) {
        let Ok(_changing) = self.change() else { return };
        for sink in self.sinks.lock().iter() {
            sink.element.set_drop(true);
            sink.element.set_wait_on_eos(false);
        }
        let cameras = self.cameras.lock().clone();
        for camera in &cameras {
            // It may be down, and what it says from here on is of no interest.
            camera.stop();
            camera.pad.send_event(gst::event::Eos::new());
        }
        let is_own = |element: &gst::Element| {
            element.element_flags().contains(gst::ElementFlags::SOURCE)
                && !cameras.iter().any(|camera| camera.holds(element.upcast_ref()))
        };
        for element in description::elements(&self.pipeline).into_iter().filter(is_own) {
            match element.downcast_ref::<AppSrc>() {
                Some(appsrc) => _ = appsrc.end_of_stream(),
                None => _ = element.send_event(gst::event::Eos::new()),
            }
        }
        self.mixers().iter().for_each(source::end_if_idle);
    }
}
