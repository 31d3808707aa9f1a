// SPDX-License-Identifier: MPL-2.0

//! Seeks, flushes, state changes, renegotiation and property changes in a seeded order, while four
//! branches read, write, deinterlace and hoard numbered frames.

use std::sync::{Arc, mpsc};

use gst::prelude::*;
use gst_video::VideoInfo;

use super::{Run, Watched, decorated, numbered};
use crate::support::{self, Isolated, caps, sim};
use crate::transfer::raw::Picture;

/// The sinks do not preroll, since a `tee` can deadlock that with any allocation query.
const LAUNCH: &str = "\
    videotestsrc name=source pattern=black ! capsfilter name=size caps-change-mode=delayed ! identity name=pools ! \
    rscudaupload name=upload ! video/x-raw(memory:CUDAMemory) ! tee name=tee \
    tee. ! queue max-size-buffers=3 ! rscudaconvert name=convert ! capsfilter name=format caps-change-mode=delayed ! \
        rscudadownload name=download ! video/x-raw ! fakesink name=reader async=false \
    tee. ! OVERLAY ! queue name=writing max-size-buffers=2 ! rscudadownload ! video/x-raw ! fakesink name=writer async=false \
    tee. ! queue max-size-buffers=2 ! rscudadeinterlace name=deinterlace mode=interlaced fields=top ! \
        fakesink name=fields async=false \
    tee. ! queue max-size-buffers=1 ! fakesink name=hoarder async=false";
const SINKS: [&str; 4] = ["reader", "writer", "fields", "hoarder"];

#[derive(Default)]
struct Seen {
    frames: [usize; SINKS.len()],
    /// `None` after a flush or a restart, which may drop frames.
    last: [Option<u64>; SINKS.len()],
    hoard: Vec<(gst::Buffer, VideoInfo)>,
    faults: Vec<String>,
}

fn inverted(mut picture: Picture) -> Picture {
    picture.0.iter_mut().for_each(|byte| *byte = !*byte);
    picture
}

fn is_right(sink: &str, buffer: &gst::Buffer, info: &VideoInfo) -> bool {
    let (Some(got), plain) = (Picture::try_read(buffer, info), numbered::picture(buffer.offset(), info)) else {
        return false;
    };
    match sink {
        "reader" => got == plain || got.0.chunks(4).eq(plain.0.chunks(4).rev()),
        "writer" => got == inverted(decorated::picture(plain, buffer.offset(), info)),
        "fields" => {
            let row = info.width() as usize * 4;
            got.0.chunks(row).step_by(2).eq(plain.0.chunks(row).step_by(2))
        }
        _ => got == plain,
    }
}

fn observe(run: &Run, seen: &Arc<Watched<Seen>>) {
    numbered::stamp(run, 0);
    decorated::decorate(run);
    run.watch("writing", "src", |buffer, _| {
        buffer.make_mut().map_writable().unwrap().iter_mut().for_each(|byte| *byte = !*byte);
    });
    for (index, sink) in SINKS.into_iter().enumerate() {
        let (on_buffer, on_event) = (seen.clone(), seen.clone());
        run.watch(sink, "sink", move |buffer, caps| {
            let (info, number) = (caps::info(caps), buffer.offset());
            // The hoarder's frames are read later, and so are held with their work unfinished.
            let hoarded = sink == "hoarder" && on_buffer.0.lock().hoard.len() < 6;
            let right = hoarded || is_right(sink, buffer, &info);
            on_buffer.change(|seen| {
                let last = seen.last[index].replace(number);
                if !right || last.is_some_and(|last| number != last + 1) {
                    seen.faults.push(format!("{sink}: frame {number} after {last:?}, right: {right}, {caps}"));
                }
                seen.frames[index] += 1;
                seen.hoard.extend(hoarded.then(|| (buffer.clone(), info)));
            });
        });
        let pad = run.element(sink).static_pad("sink").unwrap();
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
            if info.event().unwrap().type_() == gst::EventType::Segment {
                on_event.change(|seen| seen.last[index] = None);
            }
            gst::PadProbeReturn::Ok
        });
    }
}

/// Changes a capsfilter that frames may be flowing through. It reads its caps on a query's way down and again on the
/// way back, and answers with nothing if they differ. So the source's thread makes the change, between two frames.
fn refilter(run: &Run, filter: &str, caps: gst::Caps) {
    let (filter, branch) = (run.element(filter), run.element("convert").static_pad("sink").unwrap());
    if run.pipeline.current_state() < gst::State::Paused {
        return filter.set_property("caps", caps);
    }
    run.element("source").static_pad("src").unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, _| {
        // The only other thread that asks.
        let _held = branch.stream_lock();
        filter.set_property("caps", &caps);
        gst::PadProbeReturn::Remove
    });
}

fn shuffle_events(steps: usize) {
    let (mut rng, run, seen) =
        (support::rng(), Run::new(&LAUNCH.replace("OVERLAY", decorated::OVERLAY)), Arc::<Watched<Seen>>::default());
    let (send, hoards) = mpsc::channel::<Vec<(gst::Buffer, VideoInfo)>>();
    let freer = std::thread::spawn(move || {
        hoards.into_iter().flatten().filter(|(buffer, info)| !numbered::is_intact(buffer, info)).count()
    });
    let free_hoard = || send.send(seen.change(|seen| std::mem::take(&mut seen.hoard))).unwrap();
    let resize = |width, height| refilter(&run, "size", caps::host("RGBA", width, height));
    let enter = |state| assert!(run.pipeline.set_state(state).is_ok(), "{:?}", run.errors());
    let advance = |frames, history: &[u8]| {
        enter(gst::State::Playing);
        let start = seen.0.lock().frames;
        support::repeat_until(&format!("frames after the steps {history:?}"), || {
            assert!(run.errors().is_empty(), "{:?} after the steps {history:?}", run.errors());
            seen.0.lock().frames.iter().zip(start).all(|(&now, start)| now >= start + frames)
        });
    };
    observe(&run, &seen);
    resize(16, 8);

    let mut history = Vec::new();
    for _ in 0..steps {
        history.push(rng.u8(..14));
        match history[history.len() - 1] {
            0 | 1 if run.pipeline.current_state() >= gst::State::Paused => {
                let position = gst::ClockTime::from_seconds(rng.u64(..100));
                run.element("source").seek_simple(gst::SeekFlags::FLUSH, position).unwrap();
            }
            2 => enter(gst::State::Paused),
            3 => run.stop(rng.choice([gst::State::Ready, gst::State::Null]).unwrap()),
            4 => resize(rng.u32(1..24), rng.u32(1..12)),
            5 => {
                let format = rng.choice(["RGBA", "BGRA", "ARGB"]).unwrap();
                refilter(&run, "format", caps::on_device(&caps::open(&format!("format={format}"))));
            }
            6 => run.element("convert").set_property_from_str("video-direction", if rng.bool() { "180" } else { "0" }),
            7 => {
                let element = run.element(rng.choice(["upload", "convert", "overlay", "download"]).unwrap());
                element.set_property("profiling", rng.bool());
                support::stat(&element, "gpu-time");
            }
            8 => {
                run.element("pools").set_property("drop-allocation", rng.bool());
                run.element("download").static_pad("src").unwrap().send_event(gst::event::Reconfigure::new());
            }
            9 => free_hoard(),
            10 => enter(gst::State::Playing),
            11 => {
                let name = rng.choice(["method", "field-order"]).unwrap();
                run.element("deinterlace").set_property_from_str(name, &rng.u8(..3).to_string());
            }
            _ => advance(rng.usize(1..6), &history),
        }
    }
    advance(6, &history);
    let errors = run.finish();
    free_hoard();
    drop(send);
    assert_eq!(freer.join().unwrap(), 0, "held frames changed");
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(seen.0.lock().faults, [""; 0]);
    sim::assert_all_released();
}

#[test]
fn every_frame_is_right() {
    support::with_and_without_libgstcuda(|| shuffle_events(300 * support::effort()));
}

#[test]
fn the_leaks_tracer_finds_nothing() {
    for child in [Isolated::default(), Isolated::default().without_libgstcuda()] {
        child.run_tracing_leaks(|| shuffle_events(100 * support::effort()));
    }
}

#[test]
fn allocation_queries_that_meet_a_stop_leak_nothing() {
    Isolated::default().run_tracing_leaks(|| {
        for _ in 0..20 {
            let host = caps::host("NV12", 16, 16);
            let mut chain = crate::transfer::uploader(&host);
            chain.process_frame(&support::Frame::noise(&caps::info(&host), &mut support::rng()));
            let (upload, asking) = (chain.element("upload"), std::sync::Barrier::new(2));
            let pad = upload.static_pad("sink").unwrap();
            let ask = || pad.query(&mut gst::query::Allocation::new(Some(&host), false));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    asking.wait();
                    while pad.current_caps().is_some() {
                        ask();
                    }
                });
                asking.wait();
                upload.set_state(gst::State::Ready).unwrap();
            });
        }
    });
}

#[test]
fn valgrind_finds_nothing() {
    if !sim::require() {
        return;
    }
    let valgrind = "valgrind -q --error-exitcode=1 --fair-sched=yes --leak-check=full --show-leak-kinds=definite \
                    --errors-for-leak-kinds=definite --suppressions=tests/suite/robust/valgrind.supp";
    let child = Isolated::default().env("ORC_CODE", "backup").env("G_SLICE", "always-malloc");
    child.under(&valgrind.split_whitespace().collect::<Vec<_>>()).run(|| shuffle_events(40 * support::effort()));
}
