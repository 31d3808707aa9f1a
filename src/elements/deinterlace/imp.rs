// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use gst_video::VideoInterlaceMode;
use gst_video::prelude::*;
use parking_lot::Mutex;

use super::history::{FIELD_FLAGS, History};
use super::pictures::Pictures;
use super::settings::Settings;
use crate::elements::base::property::{self, Properties};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Kind};
use crate::negotiation::{caps, fixate};
use crate::video::job::deinterlace::FEWEST_ROWS;
use crate::video::refuse;

/// Stands in for the frame rate of a stream that states none. No interlaced standard is slower.
const SLOWEST: gst::Fraction = gst::Fraction::from_integer(25);

#[derive(Default)]
pub struct Deinterlacer {
    wanted: Mutex<Settings>,
    /// Those that the stream goes by. They follow the wanted ones between two buffers.
    active: Mutex<Option<Settings>>,
    /// The input's interlace mode and frame rate, and the pictures.
    stream: Mutex<Option<(VideoInterlaceMode, gst::Fraction, Pictures)>>,
    history: Mutex<History>,
}

impl Deinterlacer {
    fn settings(&self) -> Settings {
        self.active.lock().unwrap_or(*self.wanted.lock())
    }

    fn pictures(&self) -> Option<Pictures> {
        self.stream.lock().map(|(.., pictures)| pictures)
    }

    /// A frame waits for the next one.
    fn latency(&self) -> gst::ClockTime {
        let settings = self.settings();
        let waiting =
            self.stream.lock().filter(|&(mode, ..)| settings.deinterlaces(mode) && settings.method.reach() > 0);
        let rate = waiting.map(|(_, rate, _)| if rate.numer() > 0 { rate } else { SLOWEST });
        rate.and_then(|rate| gst::ClockTime::SECOND.mul_div_ceil(rate.denom() as u64, rate.numer() as u64))
            .unwrap_or_default()
    }

    fn change_latency(&self, change: impl FnOnce()) {
        let before = self.latency();
        change();
        if self.latency() != before {
            self.post_message(gst::message::Latency::builder().src(&*self.obj()).build());
        }
    }

    /// Pushes the frames that wait for their neighbours, and forgets the past.
    fn drain(&self) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.history.lock().ending = true;
        let push_all = || {
            while let GenerateOutputSuccess::Buffer(buffer) = self.base().generate(self)? {
                self.obj().src_pad().push(buffer)?;
            }
            Ok(gst::FlowSuccess::Ok)
        };
        let result = push_all();
        self.forget();
        result
    }

    fn forget(&self) {
        self.base().device.stats.watching(|| *self.history.lock() = History::default());
    }

    /// Whether the pictures after an event cannot be neighbours of those before it, or may be long in coming.
    fn interrupts(&self, event: &gst::Event) -> bool {
        use gst::EventView::*;
        match event.view() {
            Caps(caps) => self.obj().sink_pad().current_caps().as_deref() != Some(caps.caps()),
            Eos(_) | Segment(_) | SegmentDone(_) | Gap(_) | StreamStart(_) | StreamGroupDone(_) => true,
            _ => gst_video::StillFrameEvent::parse(event).is_ok(),
        }
    }
}

/// Caps with no `interlace-mode` are progressive. An element upstream that accepts only subsets of the answer, as
/// `textoverlay` does, would refuse them if every structure had that field.
fn admit_unlabelled(query: &mut gst::query::Caps) {
    let unlabelled = query.filter().is_some_and(|filter| filter.iter().all(|it| !it.has_field("interlace-mode")));
    let Some(answer) = query.result_owned().filter(|_| unlabelled) else { return };
    let mut result = answer.clone();
    for (fields, features) in
        answer.iter_with_features().filter(|(it, _)| it.get("interlace-mode") == Ok("progressive"))
    {
        let mut fields = fields.to_owned();
        fields.remove_field("interlace-mode");
        result.merge_structure_full(fields, Some(features.to_owned()));
    }
    query.set_result(&result);
}

#[glib::object_subclass]
impl ObjectSubclass for Deinterlacer {
    const NAME: &'static str = "GstRsCudaDeinterlace";
    type Type = super::Deinterlacer;
    type ParentType = Transform;
}

static PROPERTIES: Properties<Deinterlacer> =
    Properties::new(|| Settings::table().locked(|own: &Deinterlacer| &own.wanted));

impl ObjectImpl for Deinterlacer {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Deinterlacer {}

impl ElementImpl for Deinterlacer {
    metadata!(
        "CUDA deinterlacer",
        "Filter/Effect/Video/Deinterlace/Hardware",
        "Makes progressive frames of interlaced video in CUDA memory"
    );

    pad_templates!({
        let either = [caps::convertible(), caps::alternate(caps::convertible())].into_iter().collect();
        caps::templates(&caps::and_overlays(&either, &caps::convertible(), caps::Memory::Cuda), &either)
    });
}

impl BaseTransformImpl for Deinterlacer {
    transform::methods!();

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.forget();
        (*self.active.lock(), *self.stream.lock()) = (None, None);
        self.parent_stop()
    }

    fn submit_input_buffer(&self, is_discont: bool, buffer: gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        let wanted = *self.wanted.lock();
        let changed = wanted != self.settings();
        if changed || buffer.flags().contains(gst::BufferFlags::DISCONT) {
            self.drain()?;
        }
        if changed {
            self.change_latency(|| *self.active.lock() = Some(wanted));
            self.obj().reconfigure_src();
        }
        self.parent_submit_input_buffer(is_discont, buffer)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        if event.type_() == gst::EventType::FlushStop {
            self.forget();
        } else if self.interrupts(&event) {
            // Whoever failed has posted the cause, and the next buffer meets the same fate.
            let _ = self.drain();
            if event.type_() == gst::EventType::Caps {
                self.change_latency(|| *self.active.lock() = Some(*self.wanted.lock()));
            }
        }
        self.parent_sink_event(event)
    }

    fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
        if direction == gst::PadDirection::Sink && matches!(query.view(), gst::QueryView::Drain(_)) {
            let _ = self.drain();
        }
        let answered = BaseTransformImplExt::parent_query(self, direction, query);
        match (answered, direction, query.view_mut()) {
            (true, gst::PadDirection::Src, gst::QueryViewMut::Latency(query)) => {
                let ((live, least, most), own) = (query.result(), self.latency());
                query.set(live, least.saturating_add(own), most.opt_saturating_add(own));
            }
            (true, gst::PadDirection::Sink, gst::QueryViewMut::Caps(query)) => admit_unlabelled(query),
            _ => (),
        }
        answered
    }
}

impl TransformImpl for Deinterlacer {
    const OPERATION: &'static str = "deinterlace a frame";
    const COPIES_CROPS: bool = true;

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps::drawing_overlays(direction, caps, |caps| {
            caps::or_recoloured(&self.settings().opposite_caps(direction, caps))
        })
    }

    /// It converts only if downstream cannot take the input's format and colour.
    fn fixate(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        let same = caps::drawing_overlays(direction, caps, |caps| self.settings().opposite_caps(direction, caps));
        match allowed.intersect_with_mode(&same, gst::CapsIntersectMode::First) {
            same if same.is_empty() => fixate::fixate(caps, allowed, &Default::default()),
            same => fixate::unchanged(caps, same, &self.base().opposite_pad(direction)),
        }
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        let (info, settings) = (&input.shape.info, self.settings());
        let (mode, height) = (info.interlace_mode(), info.height());
        if mode == VideoInterlaceMode::Alternate && height < FEWEST_ROWS {
            refuse!("alternate fields need a frame of {FEWEST_ROWS} rows, and this has {height}");
        }
        let pictures = Pictures::new(input, output)?;
        if pictures.differ() && output.shape.info.interlace_mode() == VideoInterlaceMode::Alternate {
            refuse!("with mode=disabled, alternate fields cannot be converted to {}", output.shape.info.format());
        }
        self.change_latency(|| *self.stream.lock() = Some((mode, info.fps(), pictures)));
        Ok(!settings.deinterlaces(mode) && input.caps == output.caps)
    }

    fn takes_crops(&self, downstream_does: bool) -> bool {
        downstream_does
    }

    fn process(&self, negotiated: &mut Negotiated, mut buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let (settings, pictures) = (self.settings(), self.pictures().ok_or(gst::FlowError::NotNegotiated)?);
        let [input, output] = [negotiated.input, negotiated.output].map(|pad| pad.shape.info.interlace_mode());
        buffer = negotiated.with_overlays(buffer)?;
        if settings.deinterlaces(input) {
            let backwards = self.obj().segment().rate() < 0.0;
            self.history.lock().add(negotiated, &settings, &pictures.input, buffer, backwards)?;
            return self.next_output(negotiated);
        }
        let part = negotiated.part(&buffer, negotiated.downstream.crops)?;
        if pictures.differ() {
            let frame = negotiated.queue.on_device(&buffer, &part.layout)?;
            let (mut converted, target) = negotiated.acquire(Kind::Device, part.size)?;
            pictures.convert(negotiated.queue, &frame, part.size, &target)?;
            negotiated.copy_metas(&buffer, &part, converted.make_mut())?;
            buffer = converted;
        } else if part.window.is_some() {
            buffer = negotiated.transfer(&buffer, &part, Kind::Device)?;
        }
        if input != output && buffer.video_flags().intersects(FIELD_FLAGS) {
            buffer.make_mut().unset_video_flags(FIELD_FLAGS);
        }
        Ok(Some(buffer))
    }

    fn next_output(&self, negotiated: &mut Negotiated) -> memory::Result<Option<gst::Buffer>> {
        self.pictures().map_or(Ok(None), |pictures| self.history.lock().next(negotiated, &self.settings(), &pictures))
    }
}
