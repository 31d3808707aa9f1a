// SPDX-License-Identifier: MPL-2.0

//! Machines where the plugin cannot run say why, and can still inspect it.

use std::process::Command;

use super::{Complaint, errors_of};
use crate::support::{self, Isolated, sim};

const SCALE: &str = "videotestsrc num-buffers=2 ! video/x-raw,format=NV12,width=64,height=32 ! rscudaupload ! \
                     rscudaconvert antialias=false ! rscudadownload ! video/x-raw,width=32,height=16 ! fakesink";

#[track_caller]
fn first_error(launch: &str, words: &[&str]) -> Complaint {
    let errors = errors_of(launch);
    assert!(errors.first().is_some_and(|error| error.says(words)), "no {words:?} in {errors:?}");
    errors[0].clone()
}

#[test]
fn with_no_driver_the_start_fails_and_names_it() {
    Isolated::default().without_driver().run(|| {
        // Not even passthrough runs.
        for launch in [SCALE, "videotestsrc num-buffers=1 ! rscudaupload ! fakesink"] {
            assert!(
                first_error(launch, &["NVIDIA driver", "libcuda.so.1"]).error.matches(gst::ResourceError::NotFound)
            );
        }
    });
}

#[test]
fn with_no_driver_every_element_can_be_inspected() {
    Isolated::default().without_driver().run(|| {
        for name in ["upload", "download", "convert", "convertscale", "scale"] {
            let output = Command::new("gst-inspect-1.0").arg(format!("rscuda{name}")).output().unwrap();
            let [text, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            assert!(output.status.success(), "{name}: {errors}");
            for word in ["memory:CUDAMemory", "cuda-device-id", "stream-priority", "profiling", "stats", "Filter/"] {
                assert!(text.contains(word), "no {word} in {text}");
            }
        }
    });
}

/// Any other library stands for the toolkit's stub. libgstcuda would bring the driver in by itself.
#[test]
fn a_stub_under_the_unversioned_name_is_passed_over() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let other = maps.split_whitespace().find(|word| word.contains("/libglib-2.0.so")).unwrap();
    let (folder, rest) = (tempfile::tempdir().unwrap(), std::env::var_os("LD_LIBRARY_PATH"));
    std::os::unix::fs::symlink(other, folder.path().join("libcuda.so")).unwrap();
    let folders = [folder.path().into()].into_iter().chain(rest.iter().flat_map(std::env::split_paths));
    let stubbed =
        Isolated::default().without_libgstcuda().env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    let mut folder = Some(folder);
    stubbed.run(|| {
        // The child has made a folder too, and exits without dropping it.
        folder.take();
        assert!(errors_of(SCALE).is_empty(), "{:?}", errors_of(SCALE));
    });
}

#[test]
fn an_old_driver_is_named_with_its_version() {
    if sim::require() {
        let old = Isolated::default().env("CUDA_SIM_DRIVER_VERSION", "10020");
        old.run(|| drop(first_error(SCALE, &["too old", "10.2", "11.2"])));
    }
}

#[test]
fn a_machine_with_no_gpu_says_so() {
    let none = Isolated::default().env("CUDA_SIM_DEVICES", "0").env("CUDA_VISIBLE_DEVICES", "-1");
    none.run(|| drop(first_error(SCALE, &["cuInit", "CUDA_ERROR_NO_DEVICE"])));
}

#[test]
fn a_missing_symbol_is_named() {
    if sim::require() {
        Isolated::default().with_simulator("incomplete").run(|| drop(first_error(SCALE, &["has no cuLinkComplete"])));
    }
}

#[test]
fn a_device_that_does_not_exist_is_named_with_the_count() {
    support::init();
    for element in ["rscudaupload", "rscudaconvert", "rscudadownload"] {
        for id in [99, i32::MAX] {
            let launch = SCALE.replace(element, &format!("{element} cuda-device-id={id}"));
            let complaint = first_error(&launch, &[&format!("no CUDA device {id}"), "the driver shows"]);
            assert!(
                complaint.element.starts_with(element) || complaint.element.contains(&element[2..]),
                "{complaint:?}"
            );
        }
    }
}
