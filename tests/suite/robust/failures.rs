// SPDX-License-Identifier: MPL-2.0

//! Every driver call of a run fails in its turn.

use std::sync::Arc;

use gst::ffi::GST_MAP_READ;
use parking_lot::Mutex;

use super::{Complaint, Run, decorated};
use crate::support::driver::{MAP_CUDA, Primary, cuda, current_context, mapped};
use crate::support::{self, Isolated, caps, sim};
use crate::transfer::raw::Picture;

const SOURCE: &str = "videotestsrc num-buffers=2 horizontal-speed=3 ! video/x-raw,format=NV12,width=16,height=8";

/// What an application may do with a frame. `None` if it is told that this failed.
type Reader = fn(&gst::Buffer, &gst_video::VideoInfo) -> Option<Picture>;

struct Trial {
    frames: Vec<Option<Picture>>,
    errors: Vec<Complaint>,
    /// Calls until the end of the stream or the first error.
    running_calls: u64,
    calls: u64,
}

fn trial(launch: &str, read: Reader) -> Trial {
    let (before, frames) = (sim::all_calls(), Arc::new(Mutex::new(Vec::new())));
    let (run, seen) = (Run::new(&format!("{SOURCE} ! {launch} ! fakesink name=sink")), frames.clone());
    run.watch("sink", "sink", move |buffer, caps| seen.lock().push(read(buffer, &caps::info(caps))));
    decorated::decorate(&run);
    run.play();
    let running_calls = sim::all_calls() - before;
    let errors = run.finish();
    Trial { frames: frames.lock().clone(), errors, running_calls, calls: sim::all_calls() - before }
}

/// The plugin's errors in GStreamer's log.
pub fn log() -> Arc<Mutex<String>> {
    let log = Arc::<Mutex<String>>::default();
    let lines = log.clone();
    gst::log::remove_default_log_function();
    gst::log::set_active(true);
    gst::log::set_threshold_for_name("rscuda", gst::DebugLevel::Error);
    gst::log::add_log_function(move |_, _, _, _, _, _, message| lines.lock().push_str(&message.get().unwrap()));
    log
}

/// The two ways in which a call is failed. The second sticks.
pub const FAILURES: [(i32, &str); 2] =
    [(sim::OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"), (sim::ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS")];

/// Whether the bus was told which call failed, and how. A sticky error that reaches a compile thread fails two threads'
/// calls, and either may be heard first. The failed call must then be in the log.
pub fn is_posted(errors: &[Complaint], call: &str, (code, name): (i32, &str), log: &str) -> bool {
    let raced = code == sim::ILLEGAL_ADDRESS && sim::failed_on(support::COMPILE_THREAD);
    errors.iter().any(|error| error.says(&[call, name]))
        || (raced && errors.first().is_some_and(|error| error.says(&[name])) && log.contains(call))
}

/// libgstcuda makes calls of its own, and when those fail, CUDA's error is only in its log.
fn sweep(launch: &str, read: Reader, with_libgstcuda: bool) {
    support::init_bare();
    let (contexts, log) = ([0, 1].map(Primary::enter), log());
    // A context that outlasts the runs keeps their events for use again.
    let kept = sim::live("module") > 0;
    let census = || sim::census().into_iter().filter(|&(kind, _)| !(kept && kind == "event")).collect::<Vec<_>>();
    let (idle, good) = (census(), trial(launch, read));
    assert!(good.errors.is_empty() && good.frames.iter().flatten().count() == 2, "{:?}", good.errors);
    assert_eq!(census(), idle);

    let (mut violations, mut failed) = (0, 0);
    // After the stream's end, libgstcuda frees what is its own and tells nobody of a failure.
    let last = if with_libgstcuda { good.running_calls } else { good.calls };
    for (nth, (code, name)) in (1..=last).flat_map(|nth| FAILURES.map(|kind| (nth, kind))) {
        log.lock().clear();
        let Some((call, Trial { frames, errors, .. })) = sim::failing(nth, code, || trial(launch, read)) else {
            continue;
        };
        let what = format!("call {nth} of {} ({call}) gave {name}: {errors:#?} {}", good.calls, log.lock());
        failed += 1;

        let posted = is_posted(&errors, &call, (code, name), &log.lock());
        // The context can outlast the elements, and then only the log is left to tell.
        let logged = nth > good.running_calls && log.lock().contains(&call);
        let unharmed = frames == good.frames;
        let explained = errors.first().is_some_and(|error| error.says(&[]));
        assert!(posted || logged || (with_libgstcuda && (unharmed || explained)), "{what}");
        assert!(frames.iter().zip(&good.frames).all(|(frame, good)| frame.is_none() || frame == good), "{what}");
        if with_libgstcuda && call == "cuCtxPushCurrent" {
            // libgstcuda pops a context even if its push failed. The other sweeps check our own pushes.
            cuda!(cuCtxSetCurrent(contexts[1].context));
            violations = sim::violations();
        }
        assert_eq!(current_context(), contexts[1].context, "{what}");
        assert_eq!((census(), sim::violations()), (idle.clone(), violations), "{what}");
    }
    assert_eq!(trial(launch, read).frames, good.frames);
    // The count of calls varies a little from run to run, so a run may end before its turn comes.
    assert!(failed > last * 3 / 2, "only {failed} failures of {} were met", 2 * last);
    support::report(&format!("MEASURED: {last} calls failed in turn, in two ways"));
}

fn sweep_alone(launch: &str, read: Reader) {
    if sim::require() {
        Isolated::default().without_libgstcuda().run(|| sweep(launch, read, false));
    }
}

fn by_cpu(buffer: &gst::Buffer, info: &gst_video::VideoInfo) -> Option<Picture> {
    Picture::try_read(buffer, info)
}

#[test]
fn from_the_pinned_pool_through_a_scaler_to_the_host() {
    let launch = "rscudaupload ! rscudaconvert antialias=false ! rscudadownload ! video/x-raw,width=8,height=4";
    sweep_alone(launch, by_cpu);
}

#[test]
fn from_pageable_memory_with_profiling_to_maps_and_copies() {
    let launch = "identity drop-allocation=true ! rscudaupload profiling=true ! video/x-raw(memory:CUDAMemory)";
    sweep_alone(launch, |buffer, info| {
        let mut copy = buffer.copy_deep().ok()?;
        // Of a buffer, GStreamer would follow a failed map with a copy and a second map.
        mapped(copy.make_mut().peek_memory(0), gst::ffi::GST_MAP_WRITE | GST_MAP_READ, drop)?;
        mapped(copy.peek_memory(0), GST_MAP_READ | MAP_CUDA, drop)?;
        Picture::try_read(&copy, info)
    });
}

#[test]
fn through_an_overlay_that_copies_conceals_and_draws() {
    let launch = format!("rscudaupload ! tee ! {} ! rscudadownload ! video/x-raw", decorated::OVERLAY);
    if sim::require() {
        Isolated::default().without_libgstcuda().run(|| {
            // A context that stays keeps its four kernels, which would take most of the time to compile again.
            support::init();
            trial(&launch, by_cpu);
            sweep(&launch, by_cpu, false);
        });
    }
}

#[test]
fn through_the_deinterlacer_and_a_lut() {
    let lut = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&lut, crate::reference::Lut::look(3).text()).unwrap();
    let look = format!("rscudaconvert gain=0.5 lut={}", lut.path().display());
    // The other rows depend on whether the next frame came.
    sweep_alone(&format!("rscudaupload ! {look} ! rscudadeinterlace mode=interlaced fields=top"), |buffer, info| {
        by_cpu(buffer, info).map(|picture| Picture(picture.0.chunks(16).step_by(2).flatten().copied().collect()))
    });
}

#[test]
fn through_a_compositor() {
    let launch = "rscudaupload ! tee name=tee ! wall.sink_0 tee. ! wall.sink_1 \
                  rscudacompositor name=wall sink_1::xpos=3 sink_1::width=9 sink_1::alpha=0.5";
    sweep_alone(launch, by_cpu);
}

#[test]
fn between_two_devices() {
    let launch = "rscudaupload cuda-device-id=1 ! video/x-raw(memory:CUDAMemory) ! \
                  rscudadownload cuda-device-id=0 ! video/x-raw";
    sweep_alone(launch, by_cpu);
}

#[test]
fn through_a_kernel_the_demosaicer_and_a_warp() {
    support::init_bare();
    if support::require("rgb2bayer") {
        sweep_alone(&format!("videoconvert ! rgb2bayer ! {}", super::camera::ELEMENTS), by_cpu);
    }
}

#[test]
fn in_the_memory_of_libgstcuda() {
    if sim::require() {
        let launch = "rscudaupload ! video/x-raw(memory:CUDAMemory)";
        support::isolated(|| sweep(launch, by_cpu, true));
    }
}
