// SPDX-License-Identifier: MPL-2.0

//! `cudatensor` in each mode, under a failing driver, and under seeks, state changes and streams that come and go.

use std::sync::Arc;

use gst::prelude::*;
use gstrscuda::api;

use super::failures::{FAILURES, is_posted};
use super::{Run, Watched};
use crate::support::driver::Primary;
use crate::support::{self, Isolated, sim};

const MODES: [&str; 3] = ["streams", "regions", "frames"];

/// Each byte of a frame has the level that its time gives.
fn level(pts: Option<gst::ClockTime>) -> u8 {
    (pts.unwrap().mseconds() / 10 % 255) as u8 + 1
}

/// The frames have up to four boxes.
fn add_source(run: &Run, frames: i32, live: bool) -> gst::Element {
    let launch = format!(
        "videotestsrc name=source num-buffers={frames} is-live={live} ! \
         video/x-raw,format=RGB,width=8,height=8,framerate=100/1 ! rscudaupload name=upload"
    );
    let bin = gst::parse::bin_from_description(&launch, true).unwrap();
    bin.by_name("source").unwrap().static_pad("src").unwrap().add_probe(gst::PadProbeType::BUFFER, |_, info| {
        let buffer = info.buffer_mut().unwrap().make_mut();
        let level = level(buffer.pts());
        // A map fails only with the driver, and that has been posted.
        let Ok(()) = buffer.map_writable().map(|mut map| map.fill(level)) else { return gst::PadProbeReturn::Handled };
        (0..u32::from(level % 5)).for_each(|x| _ = gst_video::VideoRegionOfInterestMeta::add(buffer, "", (x, x, 4, 4)));
        gst::PadProbeReturn::Ok
    });
    // A copy of a buffer is of no pool, so `keep-frames` has to copy its pixels.
    bin.static_pad("src").unwrap().add_probe(gst::PadProbeType::BUFFER, |_, info| {
        info.buffer_mut()
            .filter(|buffer| level(buffer.pts()).is_multiple_of(2))
            .into_iter()
            .for_each(|buffer| *buffer = buffer.copy());
        gst::PadProbeReturn::Ok
    });
    run.pipeline.add(&bin).unwrap();
    bin.link(&run.element("tensor")).unwrap();
    bin.upcast()
}

#[derive(Default)]
struct Seen {
    batches: usize,
    valid: usize,
    wrong: Vec<String>,
}

/// Checks every slot that can be read, and the frame that is kept with it.
fn start(mode: &str) -> (Run, Arc<Watched<Seen>>) {
    let run = Run::new(&format!(
        "rscudatensor name=tensor width=4 height=4 data-type=uint8 batch-mode={mode} batch-size=3 keep-frames=true ! \
         rscudadownload ! tensor/strided ! fakesink name=sink async=false"
    ));
    let seen = Arc::<Watched<Seen>>::default();
    let noted = seen.clone();
    run.watch("sink", "sink", move |batch, _| {
        let (Ok(bytes), slots) = (batch.map_readable(), api::slots(batch)) else { return };
        let is_right = |(slot, bytes): &(&api::Slot, &[u8])| {
            let level = if slot.valid { level(slot.pts) } else { 0 };
            let kept = slot.frame.and_then(|frame| frame.buffer()?.peek_memory(0).map_readable().ok());
            *bytes == [level; 48] && kept.is_none_or(|kept| kept[..24] == [level; 24])
        };
        noted.change(|seen| {
            (seen.batches, seen.valid) =
                (seen.batches + 1, seen.valid + slots.iter().filter(|slot| slot.valid).count());
            seen.wrong.extend(
                slots.iter().zip(bytes.chunks(48)).filter(|pair| !is_right(pair)).map(|pair| format!("{pair:?}")),
            );
        });
    });
    (run, seen)
}

#[test]
fn every_driver_call_fails_in_its_turn() {
    if !sim::require() {
        return;
    }
    Isolated::default().without_libgstcuda().run(|| {
        support::init_bare();
        let _context = Primary::enter(0);
        let (idle, log) = (sim::census(), super::failures::log());
        for (mode, slots) in MODES.into_iter().zip([4, 1 + 2 + 3 + 4, 4]) {
            let trial = || {
                let ((run, seen), before) = (start(mode), sim::all_calls());
                add_source(&run, 4, false);
                run.play();
                let calls = sim::all_calls() - before;
                let errors = run.finish();
                (seen.change(std::mem::take), errors, calls)
            };
            let (good, errors, calls) = trial();
            assert!(
                errors.is_empty() && good.wrong.is_empty() && good.valid == slots,
                "{mode}: {errors:?} {:?}",
                good.wrong
            );
            // One in five, from a seeded start, since most calls push or pop the context.
            let stride = (5 / support::effort()).max(1);
            for nth in (1 + support::rng().u64(..stride as u64)..=calls).step_by(stride) {
                let failure = FAILURES[nth as usize % 2];
                log.lock().clear();
                let Some((call, (seen, errors, _))) = sim::failing(nth, failure.0, trial) else { continue };
                let what = format!("{mode}: call {nth} of {calls} ({call}): {errors:#?} {:?}", seen.wrong);
                // A run may make fewer calls than the first, and fail one as it ends. Only the log is then left to tell.
                let logged = seen.valid == slots && log.lock().contains(&call);
                assert!(seen.wrong.is_empty() && (logged || is_posted(&errors, &call, failure, &log.lock())), "{what}");
                assert_eq!((sim::census(), sim::violations()), (idle.clone(), 0), "{what}");
            }
        }
    });
}

fn shuffle_events(mode: &str, live: bool, steps: usize) {
    let (mut rng, (run, seen)) = (support::rng(), start(mode));
    let (tensor, mut sources, mut history) = (run.element("tensor"), vec![add_source(&run, -1, live)], Vec::new());
    let enter = |state| assert!(run.pipeline.set_state(state).is_ok(), "{:?}", run.errors());
    let advance = |history: &[u8]| {
        enter(gst::State::Playing);
        let start = seen.0.lock().batches;
        support::repeat_until(&format!("batches of {mode}, live: {live}, after the steps {history:?}"), || {
            assert!(run.errors().is_empty(), "{mode}: {:?} after the steps {history:?}", run.errors());
            seen.0.lock().batches >= start + 2
        });
    };
    for _ in 0..steps {
        history.push(rng.u8(..10));
        match history[history.len() - 1] {
            0 if !live => {
                advance(&history);
                tensor.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::from_seconds(rng.u64(..100))).unwrap();
            }
            1 => enter(gst::State::Paused),
            2 => run.stop(rng.choice([gst::State::Ready, gst::State::Null]).unwrap()),
            3 if sources.len() < 5 => {
                sources.push(add_source(&run, -1, live));
                sources[sources.len() - 1].sync_state_with_parent().unwrap();
            }
            4 if sources.len() > 1 => {
                let source = sources.swap_remove(rng.usize(..sources.len()));
                let pad = source.static_pad("src").unwrap().peer().unwrap();
                // It will find itself unlinked, and say so.
                source.set_bus(None);
                tensor.release_request_pad(&pad);
                source.set_state(gst::State::Null).unwrap();
                run.pipeline.remove(&source).unwrap();
            }
            5 => tensor.set_property("keep-frames", rng.bool()),
            6 => tensor.set_property("batch-timeout", rng.choice([0, 5_000_000, u64::MAX]).unwrap()),
            7 => {
                tensor.set_property_from_str("video-direction", rng.choice(["auto", "180", "90r"]).unwrap());
                tensor.static_pad("src").unwrap().send_event(gst::event::Reconfigure::new());
            }
            _ => advance(&history),
        }
    }
    advance(&history);
    let errors = run.finish();
    assert!(errors.is_empty(), "{mode}: {errors:?}");
    assert_eq!(seen.0.lock().wrong, [""; 0], "{mode}");
}

#[test]
fn every_slot_is_right_in_any_order_of_events_and_nothing_leaks() {
    Isolated::default().run_tracing_leaks(|| {
        for (mode, live) in MODES.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
            shuffle_events(mode, live, 50 * support::effort());
        }
        sim::assert_all_released();
    });
}
