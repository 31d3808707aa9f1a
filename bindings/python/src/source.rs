// SPDX-License-Identifier: MPL-2.0
//! A source of a batch or a wall: all the elements that hang together in front of an aggregator's pad.

use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};
use gst_base::prelude::*;
use gst_base::{Aggregator, AggregatorPad};
use pyo3::PyResult;

use crate::{Error, description, invalid};

/// An aggregator that can do without any one of its inputs, which a muxer cannot.
pub fn as_mixer(element: &gst::Element) -> Option<&Aggregator> {
    let is_muxer = element.metadata(gst::ELEMENT_METADATA_KLASS).is_some_and(|class| class.contains("Mux"));
    element.downcast_ref().filter(|_| !is_muxer)
}

/// The child of `pipeline` that is or holds `object`.
pub fn outermost(pipeline: &gst::Pipeline, object: &gst::Object) -> Option<gst::Element> {
    let mut lineage = std::iter::successors(Some(object.clone()), GstObjectExt::parent);
    lineage.find(|object| object.has_as_parent(pipeline))?.downcast().ok()
}

/// Answers the latency query for an input that cannot, as one that is still connecting cannot. Without an answer the
/// aggregator has no deadline, and all its other inputs wait for that one.
pub fn answer_latency(pad: &gst::Pad) {
    pad.add_probe(PadProbeType::QUERY_UPSTREAM | PadProbeType::PUSH, |pad, info| {
        let Some(gst::QueryViewMut::Latency(latency)) = info.query_mut().map(|query| query.view_mut()) else {
            return PadProbeReturn::Ok;
        };
        // A query that is handled here would not reach the probes that wait for its answer, as `cudatensor`'s does.
        if pad.peer().is_some_and(|peer| peer.query(&mut gst::query::Latency::new())) {
            return PadProbeReturn::Ok;
        }
        latency.set(false, gst::ClockTime::ZERO, gst::ClockTime::NONE);
        PadProbeReturn::Handled
    });
}

/// The running time that an aggregator has reached.
fn now(mixer: &Aggregator) -> Option<gst::ClockTime> {
    if mixer.latency().is_some() {
        return mixer.current_running_time();
    }
    let segment = mixer.src_pad().segment().downcast::<gst::ClockTime>().ok()?;
    segment.to_running_time(segment.position())
}

/// Makes a stream that is not live, and so starts at 0, start at `time`.
fn start_at(output: &gst::Pad, time: gst::ClockTime) {
    output.add_probe(PadProbeType::EVENT_DOWNSTREAM, move |output, info| {
        if info.event().is_none_or(|event| event.type_() != gst::EventType::Caps) {
            return PadProbeReturn::Ok;
        }
        let mut latency = gst::query::Latency::new();
        if !(output.query(&mut latency) && latency.result().0) {
            output.set_offset(time.nseconds() as i64);
        }
        PadProbeReturn::Remove
    });
}

/// Links `output`, which is in the aggregator's bin, to a new pad of it.
pub fn link(output: &gst::Pad, mixer: &Aggregator) -> PyResult<gst::Pad> {
    if mixer.src_pad().pad_flags().contains(gst::PadFlags::EOS) {
        return Err(Error::new_err(format!("{} has ended, since all its sources have", mixer.name())));
    }
    let refused = |reason: &str| invalid(format!("{} {reason}", mixer.name()));
    let template = mixer.pad_template("sink_%u").ok_or_else(|| refused("has no sink_%u pads"))?;
    if !output.query_caps(None).can_intersect(template.caps()) {
        return Err(refused("takes nothing that the source gives: a CUDA element needs cudaupload before it"));
    }
    start_at(output, now(mixer).unwrap_or_default());
    let pad = mixer.request_pad(&template, None, None).ok_or_else(|| refused("gives no more pads"))?;
    answer_latency(&pad);
    output.link(&pad).inspect_err(|_| mixer.release_request_pad(&pad)).map_err(|error| refused(&error.to_string()))?;
    Ok(pad)
}

/// Unlinks a pad and empties it. On releasing it, GStreamer 1.22.0 would free a buffer or a query that the aggregator's
/// thread is looking at. A query that takes long is not being looked at: that thread is held up downstream.
fn empty(pad: &AggregatorPad) {
    const PATIENCE: Duration = Duration::from_millis(200);
    pad.peer().inspect(|peer| _ = peer.unlink(pad));
    // SAFETY: the lock lives as long as the pad, and is given back at once.
    let is_idle = || unsafe {
        let lock = &raw mut (*pad.upcast_ref::<gst::Pad>().as_ptr()).stream_rec_lock;
        let taken = gst::glib::ffi::g_rec_mutex_trylock(lock) != 0;
        taken.then(|| gst::glib::ffi::g_rec_mutex_unlock(lock)).is_some()
    };
    let start = Instant::now();
    loop {
        let is_last = is_idle() || start.elapsed() > PATIENCE;
        while pad.drop_buffer() {}
        if is_last {
            return;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Ends an aggregator that has no input, which would wait for ever.
pub fn end_if_idle(mixer: &Aggregator) {
    if mixer.num_sink_pads() == 0 {
        mixer.request_pad_simple("sink_%u").inspect(|pad| _ = pad.send_event(gst::event::Eos::new()));
    }
}

pub struct Source {
    /// That of its first element.
    pub name: String,
    /// Children of the pipeline.
    elements: Vec<gst::Element>,
    pads: Vec<(Aggregator, AggregatorPad)>,
}

impl Source {
    /// The source that `member`, a child of the pipeline, is part of. `delayed` are the links that are yet to be made.
    pub fn of(member: gst::Element, delayed: &[[gst::Element; 2]]) -> Option<Source> {
        let (mut elements, mut pads, mut next) = (Vec::new(), Vec::new(), vec![member]);
        while let Some(element) = next.pop() {
            if as_mixer(&element).is_some() {
                return None;
            }
            if elements.contains(&element) {
                continue;
            }
            for peer in element.pads().iter().filter_map(|pad| pad.peer()) {
                let Some(neighbour) = peer.parent_element() else { continue };
                match as_mixer(&neighbour).filter(|_| peer.direction() == gst::PadDirection::Sink) {
                    Some(mixer) => pads.push((mixer.clone(), peer.downcast().ok()?)),
                    None => next.push(neighbour),
                }
            }
            next.extend(delayed.iter().filter(|link| link.contains(&element)).flatten().cloned());
            elements.push(element);
        }
        let name = Self::name_of(&elements).filter(|_| !pads.is_empty())?;
        Some(Source { name, elements, pads })
    }

    pub fn name_of(elements: &[gst::Element]) -> Option<String> {
        let first = elements.iter().flat_map(description::elements).find(|element| element.num_sink_pads() == 0)?;
        Some(first.name().into())
    }

    pub fn is_in(&self, pipeline: &gst::Pipeline) -> bool {
        self.elements.iter().all(|element| element.has_as_parent(pipeline))
    }

    /// Keeps the pipeline's changes of state from it, and marks its errors from now on as effects of its end.
    pub fn condemn(&self) {
        self.elements.iter().for_each(|element| _ = element.set_locked_state(true));
    }

    /// Stops it and takes it out. It does not wait for the aggregator, which may be held up until the script pulls.
    pub fn remove(&self, pipeline: &gst::Pipeline) {
        self.condemn();
        for (mixer, pad) in &self.pads {
            empty(pad);
            mixer.release_request_pad(pad);
        }
        // From its sinks upstream, since a thread that pushes stops only when its receiver has.
        let mut sorted = pipeline.iterate_sorted();
        let sorted = std::iter::from_fn(|| {
            loop {
                match sorted.next() {
                    Err(gst::IteratorError::Resync) => sorted.resync(),
                    next => return next.ok()?,
                }
            }
        });
        for element in sorted.filter(|element| self.elements.contains(element)).collect::<Vec<_>>() {
            let _ = element.set_state(gst::State::Null);
        }
        let _ = pipeline.remove_many(&self.elements);
    }

    pub fn end_idle_mixers(&self) {
        self.pads.iter().for_each(|(mixer, _)| end_if_idle(mixer));
    }
}
