// SPDX-License-Identifier: MPL-2.0

//! A missing `cudaupload` or `cudadownload` is named.

use std::sync::{Arc, Mutex};

use super::run::{SOURCE, picture, run};
use crate::support::{self, caps, isolated};

#[test]
fn a_link_that_fails_for_want_of_a_copy_says_so_in_the_log() {
    isolated(|| {
        support::init();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        gst::log::remove_default_log_function();
        gst::log::set_active(true);
        gst::log::set_threshold_for_name("rscuda", gst::DebugLevel::Warning);
        gst::log::add_log_function(move |_, _, _, _, _, _, message| {
            written.lock().unwrap().push_str(message.get().as_deref().map_or("", |text| text.as_str()))
        });
        for (launch, missing) in [
            ("videotestsrc ! rscudaconvert ! rscudadownload ! fakesink", Some("cudaupload")),
            ("videotestsrc ! video/x-raw,format=NV12 ! rscudawarp ! fakesink", Some("cudaupload")),
            ("videotestsrc ! queue ! rscudascale ! fakesink", Some("cudaupload")),
            ("videotestsrc ! rscudaupload ! rscudaconvert ! video/x-raw,format=RGB ! fakesink", Some("cudadownload")),
            ("videotestsrc ! rscudaupload ! rscudaconvert ! queue ! videoflip ! fakesink", Some("cudadownload")),
            ("videotestsrc ! rscudaupload ! rscudacompositor ! video/x-raw ! fakesink", Some("cudadownload")),
            ("videotestsrc ! rscudaupload ! queue ! rscudaconvert ! rscudadownload ! video/x-raw ! fakesink", None),
            ("videotestsrc ! rscudaupload ! rscudaconvert ! fakesink  videotestsrc ! videoflip ! fakesink", None),
        ] {
            let linked = gst::parse::launch_full(launch, None, gst::ParseFlags::FATAL_ERRORS).is_ok();
            let said = std::mem::take(&mut *log.lock().unwrap());
            let named = ["cudaupload", "cudadownload"].into_iter().filter(|name| said.contains(&format!("put {name}")));
            assert_eq!((linked, named.collect()), (missing.is_none(), Vec::from_iter(missing)), "{launch}: {said}");
        }
    });
}

#[test]
fn host_frames_that_come_after_the_link_are_refused_with_advice() {
    support::init();
    let input = [picture(&caps::host("I420", 16, 16), 0)];
    for element in ["rscudaconvert", "rscudacompositor", "rscudatensor"] {
        let cause = run(&format!("{SOURCE} ! {element} ! fakesink"), &input).err().unwrap();
        assert!(cause.contains("put cudaupload"), "{element}: {cause}");
    }
}
