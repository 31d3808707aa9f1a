// SPDX-License-Identifier: MPL-2.0

//! Seeks, state changes, new sizes and new properties in a seeded order, while a Bayer camera's frames go through a
//! kernel, the demosaicer and a warp. Each frame is one grey, which tells its number.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gst::prelude::*;

use super::{Run, Watched};
use crate::support::{self, Isolated, caps, sim};
use crate::transfer::raw::Picture;

/// From Bayer frames on the host to RGB on the device.
pub const ELEMENTS: &str = "\
    rscudaupload ! rscudakernel name=kernel location=tests/data/invert.ptx ! rscudadebayer name=debayer ! \
    rscudawarp name=warp homography=<1.5,0,0,0,1.5,0,0,0,1> ! video/x-raw(memory:CUDAMemory),format=RGB";

fn shuffle_events(steps: usize) {
    let launch = format!(
        "videotestsrc name=source pattern=black ! capsfilter name=size caps=video/x-bayer,width=8,height=8 \
         caps-change-mode=delayed ! identity name=pools ! {ELEMENTS} ! queue max-size-buffers=3 ! fakesink name=sink async=false"
    );
    let (mut rng, run, mut history) = (support::rng(), Run::new(&launch), Vec::new());
    let (next, seen) = (AtomicU64::new(0), Arc::<Watched<(usize, Vec<u64>)>>::default());
    run.watch("source", "src", move |buffer, _| {
        let (number, buffer) = (next.fetch_add(1, Ordering::Relaxed), buffer.make_mut());
        buffer.map_writable().unwrap().fill(number as u8);
        buffer.set_offset(number);
    });
    let noted = seen.clone();
    run.watch("sink", "sink", move |buffer, caps| {
        let right = Picture::read(buffer, &caps::info(caps)).0.iter().all(|&code| code == !buffer.offset() as u8);
        noted.change(|(frames, wrong)| (*frames += 1, wrong.extend((!right).then(|| buffer.offset()))));
    });
    let enter = |state| assert!(run.pipeline.set_state(state).is_ok(), "{:?}", run.errors());
    let set = |element: &str, name: &str, value: &str| run.element(element).set_property_from_str(name, value);
    for step in 1..=steps {
        history.push(if step == steps { 12 } else { rng.u8(..13) });
        match history[step - 1] {
            0 | 1 if run.pipeline.current_state() >= gst::State::Paused => {
                run.element("source")
                    .seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::from_seconds(rng.u64(..100)))
                    .unwrap();
            }
            2 => enter(gst::State::Paused),
            3 => run.stop(rng.choice([gst::State::Ready, gst::State::Null]).unwrap()),
            4 => {
                // The source's own thread makes the change, between two frames.
                let (filter, order) = (run.element("size"), rng.choice(["rggb", "gbrg"]).unwrap());
                let caps = format!("video/x-bayer,format={order},width={},height={}", rng.u32(1..24), rng.u32(1..12));
                run.element("source").static_pad("src").unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, _| {
                    filter.set_property_from_str("caps", &caps);
                    gst::PadProbeReturn::Remove
                });
            }
            5 => set("kernel", "in-place", &rng.bool().to_string()),
            6 => set("kernel", "function", "invert"),
            7 => set(rng.choice(["debayer", "warp"]).unwrap(), "method", &rng.u8(..3).to_string()),
            8 => set("warp", "homography", &format!("<{0},0,0,0,{0},0,0,0,1>", rng.u8(1..4))),
            9 => {
                set("pools", "drop-allocation", &rng.bool().to_string());
                run.element("warp").static_pad("src").unwrap().send_event(gst::event::Reconfigure::new());
            }
            _ => {
                enter(gst::State::Playing);
                let wanted = seen.0.lock().0 + rng.usize(1..6);
                support::repeat_until(&format!("frames after the steps {history:?}"), || {
                    assert!(run.errors().is_empty(), "{:?} after the steps {history:?}", run.errors());
                    seen.0.lock().0 >= wanted
                });
            }
        }
    }
    let errors = run.finish();
    assert!(errors.is_empty() && seen.0.lock().1.is_empty(), "{errors:?}, and wrong frames: {:?}", seen.0.lock().1);
    sim::assert_all_released();
}

#[test]
fn every_frame_is_right() {
    support::with_and_without_libgstcuda(|| shuffle_events(120 * support::effort()));
}

#[test]
fn the_leaks_tracer_finds_nothing() {
    Isolated::default().run_tracing_leaks(|| shuffle_events(60 * support::effort()));
}
