// SPDX-License-Identifier: MPL-2.0

//! Devices that lack an optional capability: the core works, and the rest names what is missing.

use super::errors_of;
use crate::support::{self, Chain, Frame, Isolated, caps, sim};

const CAPABILITIES: [&str; 4] = ["pools", "virtual-memory", "ipc", "host-registration"];

fn convert_and_batch() {
    let input = caps::with(&caps::host("NV12", 64, 32), "colorimetry=bt709");
    let white = Frame { bytes: [vec![235; 2048], vec![128; 1024]].concat(), ..Frame::zeroed(&caps::info(&input)) };
    for (settings, width) in [("", 64), ("antialias=false", 32), ("method=lanczos", 24), ("method=area", 2)] {
        let launch = format!("rscudaupload ! rscudaconvert {settings} ! rscudadownload");
        let mut chain = Chain::new(&launch, &input, &caps::host("RGBA", width, width / 2));
        // The converter goes, and frees what its kernel needs, with that still queued.
        let output = chain.process(white.to_buffer());
        let info = caps::info(&chain.output_caps());
        drop(chain);
        assert!(Frame::from_buffer(&output, &info).bytes.iter().all(|&byte| byte == 255), "{settings}");
    }
    let batch = "videotestsrc num-buffers=2 ! rscudaupload ! rscudatensor width=8 height=8 ! rscudadownload ! fakesink";
    assert!(errors_of(batch).is_empty(), "{:?}", errors_of(batch));
}

#[test]
fn each_is_withheld_in_turn() {
    if !sim::require() {
        return;
    }
    for without in CAPABILITIES.map(String::from).into_iter().chain([CAPABILITIES.join(",")]) {
        Isolated::default().env("CUDA_SIM_WITHOUT", without).run(|| {
            support::init();
            convert_and_batch();
            let (without, folder) = (std::env::var("CUDA_SIM_WITHOUT").unwrap(), tempfile::tempdir().unwrap());
            for (mode, capability, words) in
                [("legacy", "ipc", "has no CUDA IPC"), ("mmap", "virtual-memory", "has no virtual memory management")]
            {
                let sink = format!("rscudaipcsink ipc-mode={mode} address={}/socket", folder.path().display());
                for source in ["", "! rscudaupload ! video/x-raw(memory:CUDAMemory)"] {
                    let errors = errors_of(&format!("videotestsrc num-buffers=1 {source} ! {sink} sync=false"));
                    let named = errors.first().map(|error| error.says(&[words, mode]));
                    assert_eq!(named, without.contains(capability).then_some(true), "{mode} {source}: {errors:?}");
                }
            }
            assert_eq!(sim::violations(), 0);
        });
    }
}
