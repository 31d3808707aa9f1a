// SPDX-License-Identifier: MPL-2.0

//! Inputs of a compositor join, leave, move and change their caps, among seeks and state changes in a seeded order.
//! All the while, the top of its canvas must show one input's numbered frames.

use std::sync::Arc;

use gst::prelude::*;
use gst_video::VideoRegionOfInterestMeta;

use super::{Run, Watched, numbered};
use crate::support::{self, Isolated, caps, sim};
use crate::transfer::raw::Picture;

const LAUNCH: &str = "\
    videotestsrc name=source pattern=black ! video/x-raw,format=RGBA,width=16,height=8 ! rscudaupload ! \
    rscudacompositor name=wall sink_0::operator=source ! video/x-raw(memory:CUDAMemory),format=RGBA,width=16 ! \
    queue max-size-buffers=2 ! fakesink name=sink async=false";

#[derive(Default)]
struct Seen {
    frames: usize,
    faults: Vec<String>,
}

/// The frame's number travels as a region's id.
fn observe(run: &Run) -> Arc<Watched<Seen>> {
    numbered::stamp(run, 0);
    run.watch("source", "src", |buffer, _| {
        let number = buffer.offset() as i32;
        VideoRegionOfInterestMeta::add(buffer.make_mut(), "number", (0, 0, 1, 1)).set_id(number);
    });
    let seen = Arc::<Watched<Seen>>::default();
    let noted = seen.clone();
    run.watch("sink", "sink", move |buffer, caps| {
        let number = buffer.meta::<VideoRegionOfInterestMeta>().map(|region| region.id() as u64);
        let wanted = number.map(|number| numbered::picture(number, &caps::info(&caps::host("RGBA", 16, 8))));
        let right = Picture::try_read(buffer, &caps::info(caps))
            .zip(wanted)
            .is_some_and(|(got, top)| got.0.starts_with(&top.0));
        noted.change(|seen| {
            seen.frames += 1;
            seen.faults.extend((!right).then(|| format!("frame {number:?} at {:?}, {caps}", buffer.pts())));
        });
    });
    seen
}

/// An input below the numbered one.
struct Camera {
    bin: gst::Bin,
    pad: gst::Pad,
}

impl Camera {
    fn join(run: &Run, rng: &mut fastrand::Rng) -> Camera {
        let launch = "videotestsrc name=camera ! capsfilter name=format caps-change-mode=delayed ! rscudaupload";
        let (bin, wall) = (gst::parse::bin_from_description(launch, true).unwrap(), run.element("wall"));
        let camera = Camera { bin, pad: wall.request_pad_simple("sink_%u").unwrap() };
        camera.pad.set_property("ypos", 8);
        camera.bin.by_name("format").unwrap().set_property("caps", Self::caps(rng));
        run.pipeline.add(&camera.bin).unwrap();
        camera.bin.static_pad("src").unwrap().link(&camera.pad).unwrap();
        camera.bin.sync_state_with_parent().unwrap();
        camera
    }

    fn caps(rng: &mut fastrand::Rng) -> gst::Caps {
        let plain = caps::host(rng.choice(["NV12", "BGRA"]).unwrap(), rng.u32(1..24), rng.u32(1..12));
        caps::with(&plain, rng.choice(["", "framerate=10/1", "interlace-mode=interleaved,height=8"]).unwrap())
    }

    /// The source's own thread makes the change, between two frames.
    fn change_caps(&self, rng: &mut fastrand::Rng) {
        let (filter, caps) = (self.bin.by_name("format").unwrap(), Self::caps(rng));
        self.bin.by_name("camera").unwrap().static_pad("src").unwrap().add_probe(
            gst::PadProbeType::BUFFER,
            move |_, _| {
                filter.set_property("caps", &caps);
                gst::PadProbeReturn::Remove
            },
        );
    }

    /// Its source may find that it has lost its peer, which nobody is to hear of.
    fn leave(self, run: &Run) {
        self.bin.by_name("camera").unwrap().set_bus(None);
        run.element("wall").release_request_pad(&self.pad);
        self.bin.set_state(gst::State::Null).unwrap();
        run.pipeline.remove(&self.bin).unwrap();
    }
}

fn shuffle_events(steps: usize) {
    let (mut rng, run, mut cameras, mut history) = (support::rng(), Run::new(LAUNCH), Vec::<Camera>::new(), Vec::new());
    let (seen, wall) = (observe(&run), run.element("wall"));
    let enter = |state| assert!(run.pipeline.set_state(state).is_ok(), "{:?}", run.errors());
    let advance = |frames, history: &[u8]| {
        enter(gst::State::Playing);
        let start = seen.0.lock().frames;
        support::repeat_until(&format!("frames after the steps {history:?}"), || {
            assert!(run.errors().is_empty(), "{:?} after the steps {history:?}", run.errors());
            seen.0.lock().frames >= start + frames
        });
    };
    for _ in 0..steps {
        history.push(rng.u8(..12));
        let chosen = rng.choice(0..cameras.len());
        match (history[history.len() - 1], chosen) {
            (0 | 1, _) => {
                // GstAggregator loses track of a flush that meets an input's first events.
                advance(4, &history);
                wall.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::from_seconds(rng.u64(..100))).unwrap();
            }
            (2, _) => enter(gst::State::Paused),
            (3, _) => run.stop(rng.choice([gst::State::Ready, gst::State::Null]).unwrap()),
            (4 | 5, _) if cameras.len() < 4 => cameras.push(Camera::join(&run, &mut rng)),
            (6, Some(index)) => cameras.remove(index).leave(&run),
            (7, Some(index)) => cameras[index].change_caps(&mut rng),
            (8, Some(index)) => {
                let pad = &cameras[index].pad;
                ["xpos", "width", "height"].into_iter().for_each(|name| pad.set_property(name, rng.i32(-9..30)));
                pad.set_property("alpha", rng.f64());
                pad.set_property("zorder", rng.u32(..5));
            }
            (9, _) => {
                wall.set_property("profiling", rng.bool());
                wall.set_property_from_str("background", &rng.u8(..4).to_string());
                wall.static_pad("src").unwrap().send_event(gst::event::Reconfigure::new());
            }
            _ => advance(rng.usize(1..6), &history),
        }
    }
    advance(6, &history);
    let errors = run.finish();
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(seen.0.lock().faults, [""; 0]);
    drop((cameras, wall));
    sim::assert_all_released();
}

#[test]
fn every_frame_is_right() {
    support::with_and_without_libgstcuda(|| shuffle_events(200 * support::effort()));
}

#[test]
fn the_leaks_tracer_finds_nothing() {
    Isolated::default().run_tracing_leaks(|| shuffle_events(100 * support::effort()));
}
