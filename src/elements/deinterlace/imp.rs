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
use super::settings::Settings;
use crate::elements::base::property::{self, Properties};
use crate::elements::base::{Negotiated, PadFormat, Transform, TransformImpl, metadata, pad_templates, transform};
use crate::memory::{self, Kind};
use crate::negotiation::caps;
use crate::video::job::deinterlace::FEWEST_ROWS;
use crate::video::media::Picture;
use crate::video::refuse;

/// Stands in for the frame rate of a stream that states none. No interlaced standard is slower.
const SLOWEST: gst::Fraction = gst::Fraction::from_integer(25);

#[derive(Default)]
pub struct Deinterlace {
    wanted: Mutex<Settings>,
    /// Those that the stream goes by. They follow the wanted ones between two buffers.
    active: Mutex<Option<Settings>>,
    /// The input's interlace mode and frame rate, and the output's picture.
    stream: Mutex<Option<(VideoInterlaceMode, gst::Fraction, Picture)>>,
    history: Mutex<History>,
}

impl Deinterlace {
    fn settings(&self) -> Settings {
        self.active.lock().unwrap_or(*self.wanted.lock())
    }

    fn picture(&self) -> Option<Picture> {
        self.stream.lock().map(|(.., picture)| picture)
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

#[glib::object_subclass]
impl ObjectSubclass for Deinterlace {
    const NAME: &'static str = "GstRsCudaDeinterlace";
    type Type = super::Deinterlace;
    type ParentType = Transform;
}

static PROPERTIES: Properties<Deinterlace> =
    Properties::new(|| Settings::table().locked(|own: &Deinterlace| &own.wanted));

impl ObjectImpl for Deinterlace {
    property::methods!(PROPERTIES);
}

impl GstObjectImpl for Deinterlace {}

impl ElementImpl for Deinterlace {
    metadata!(
        "CUDA deinterlacer",
        "Filter/Effect/Video/Deinterlace/Hardware",
        "Makes progressive frames of interlaced video in CUDA memory"
    );

    pad_templates!({
        let either = [caps::convertible(), caps::alternate(caps::convertible())].into_iter().collect();
        caps::templates(&either, &either)
    });
}

impl BaseTransformImpl for Deinterlace {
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
        if let (true, gst::PadDirection::Src, gst::QueryViewMut::Latency(query)) =
            (answered, direction, query.view_mut())
        {
            let ((live, least, most), own) = (query.result(), self.latency());
            query.set(live, least.saturating_add(own), most.opt_saturating_add(own));
        }
        answered
    }
}

impl TransformImpl for Deinterlace {
    const OPERATION: &'static str = "deinterlace a frame";
    const COPIES_CROPS: bool = true;

    fn opposite_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        self.settings().opposite_caps(direction, caps)
    }

    fn configure(&self, input: &PadFormat, output: &PadFormat) -> memory::Result<bool> {
        let (info, settings) = (&input.shape.info, self.settings());
        let (mode, height) = (info.interlace_mode(), info.height());
        if mode == VideoInterlaceMode::Alternate && height < FEWEST_ROWS {
            refuse!("alternate fields need a frame of {FEWEST_ROWS} rows, and this has {height}");
        }
        let mut progressive = output.caps.clone();
        progressive.make_mut().set("interlace-mode", "progressive");
        let picture = Picture::from_caps(&progressive, &PadFormat::new(&progressive)?.shape.info)?;
        self.change_latency(|| *self.stream.lock() = Some((mode, info.fps(), picture)));
        Ok(!settings.deinterlaces(mode) && input.caps == output.caps)
    }

    fn takes_crops(&self, downstream_does: bool) -> bool {
        downstream_does
    }

    fn process(&self, negotiated: &mut Negotiated, mut buffer: gst::Buffer) -> memory::Result<Option<gst::Buffer>> {
        let (settings, picture) = (self.settings(), self.picture().ok_or(gst::FlowError::NotNegotiated)?);
        let [input, output] = [negotiated.input, negotiated.output].map(|pad| pad.shape.info.interlace_mode());
        if settings.deinterlaces(input) {
            let backwards = self.obj().segment().rate() < 0.0;
            self.history.lock().add(negotiated, &settings, &picture, buffer, backwards)?;
            return self.next_output(negotiated);
        }
        let part = negotiated.part(&buffer, negotiated.downstream.crops)?;
        if part.window.is_some() {
            buffer = negotiated.transfer(&buffer, &part, Kind::Device)?;
        }
        if input != output && buffer.video_flags().intersects(FIELD_FLAGS) {
            buffer.make_mut().unset_video_flags(FIELD_FLAGS);
        }
        Ok(Some(buffer))
    }

    fn next_output(&self, negotiated: &mut Negotiated) -> memory::Result<Option<gst::Buffer>> {
        self.picture().map_or(Ok(None), |picture| self.history.lock().next(negotiated, &self.settings(), &picture))
    }
}
