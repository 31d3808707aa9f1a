// SPDX-License-Identifier: MPL-2.0

//! The plugin needs nothing that is newer than CUDA 11.2.

use std::path::Path;

use super::errors_of;
use crate::support::driver::sys;
use crate::support::{self, Chain, Frame, Isolated, caps, sim};

/// The plugin does without these where they are missing. Only Hopper, which needs CUDA 11.8, gets the last.
const NEWER: [&str; 3] = ["cuDeviceGetUuid_v2", "cuFuncGetParamInfo", "cuLaunchKernelEx"];

fn on_the_oldest_driver(body: impl FnOnce()) {
    if sim::require() {
        let child = Isolated::default().with_simulator("oldest").without_libgstcuda();
        child.env("CUDA_SIM_COMPUTE_CAPABILITY", "86").run(|| {
            support::init();
            body();
            assert_eq!(sim::violations(), 0);
        });
    }
}

/// The driver's functions that the sources in a folder call.
fn calls_in(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return std::fs::read_dir(path).unwrap().flat_map(|entry| calls_in(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let last_word = |text: &str| text.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().map(String::from);
    let is_call = |word: &String| word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    text.split('(').filter_map(last_word).filter(is_call).collect()
}

#[test]
fn it_has_every_function_that_the_plugin_needs() {
    on_the_oldest_driver(|| {
        let mut missing = calls_in(Path::new("src/cuda"));
        // SAFETY: the symbols are not used.
        missing.retain(|name| unsafe { sys::culib().get::<*const ()>(name.as_str()) }.is_err());
        missing.sort();
        missing.dedup();
        assert_eq!(missing, NEWER, "see tests/cuda-sim/driver/oldest.map");
    });
}

#[test]
fn every_element_runs() {
    on_the_oldest_driver(|| {
        let folder = tempfile::tempdir().unwrap();
        let sink = |mode| format!("rscudaipcsink ipc-mode={mode} address={}/socket", folder.path().display());
        for rest in [
            "rscudaconvert ! video/x-raw(memory:CUDAMemory),format=RGB,width=96,height=48 ! rscudadownload ! fakesink",
            "rscudadeinterlace mode=interlaced ! rscudaoverlay ! rscudacompositor sink_0::alpha=0.5 ! fakesink",
            "rscudawarp homography=<1,0.1,0,0,1,0,0,0,1> ! rscudatensor width=8 height=8 ! rscudadownload ! fakesink",
            "rscudakernel location=tests/data/invert.ptx ! rscudadownload ! fakesink",
            &sink("legacy"),
            &sink("mmap"),
        ] {
            let source = "videotestsrc num-buffers=2 ! video/x-raw,format=NV12,width=64,height=32";
            let errors = errors_of(&format!("{source} ! rscudaupload profiling=true ! {rest} sync=false"));
            assert!(errors.is_empty(), "{rest}: {errors:?}");
        }
    });
}

#[test]
fn a_device_has_its_uuid() {
    on_the_oldest_driver(|| {
        let context = gstrscuda::api::Context::primary(1).unwrap();
        assert_eq!(&context.device_uuid().unwrap(), b"cuda-sim-device\x01");
    });
}

#[test]
fn scratch_memory_is_counted() {
    on_the_oldest_driver(|| {
        let (input, output) = (caps::host("RGBA", 400, 400), caps::device("RGBA", 4, 4));
        let mut chain = Chain::new("rscudaupload ! rscudaconvert name=convert", &input, &output);
        chain.process_frame(&Frame::zeroed(&caps::info(&input)));
        let [used, reserved] =
            ["scratch-used", "scratch-reserved"].map(|name| support::stat(&chain.element("convert"), name));
        assert!(used > 0 && reserved >= used, "{used} and {reserved}");
    });
}
