// SPDX-License-Identifier: MPL-2.0
//! The latest fields of a stream, and the output that each gives once its neighbours are there.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use gst::ClockTime;
use gst::buffer::BufferMetaForeachAction;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags as Flags, VideoInterlaceMode};

use super::pictures::Pictures;
use super::settings::{FieldSelection, Settings};
use crate::elements::base::Negotiated;
use crate::kernels;
use crate::memory::{self, Frame, Kind, Result};
use crate::negotiation::metas;
use crate::video::job::deinterlace::{Deinterlace, FEWEST_ROWS};
use crate::video::media::Picture;

pub const FIELD_FLAGS: Flags = Flags::INTERLACED.union(Flags::TFF).union(Flags::RFF).union(Flags::ONEFIELD);

/// What must come only once in a stream.
const ONCE: [&str; 4] = [
    "GstVideoCaptionMetaAPI",
    "GstVideoTimeCodeMetaAPI",
    "GstAncillaryMetaAPI",
    "GstVideoSEIUserDataUnregisteredMetaAPI",
];

/// One input buffer.
struct HeldFrame {
    frame: Frame,
    /// The buffer or, if the frame is a copy, one with only its times and metas.
    buffer: gst::Buffer,
    /// The frame's, and the rows that were cut from its top.
    shape: ([u32; 2], u32),
    interlaced: bool,
    /// The time that all its fields take.
    duration: Option<ClockTime>,
    /// From the input before it.
    spacing: Option<ClockTime>,
}

struct Field {
    input: Arc<HeldFrame>,
    parity: u32,
    /// If it becomes a frame: its place among those that its input gives, and their number.
    share: Option<[u64; 2]>,
}

#[derive(Default)]
pub struct History {
    fields: VecDeque<Field>,
    /// How many of them have had their turn.
    done: usize,
    /// The parity of the last one that came, and its buffer's time.
    latest: Option<(u32, Option<ClockTime>)>,
    has_given: bool,
    /// Nothing follows, so no field waits for its neighbours.
    pub ending: bool,
    /// A buffer that gave no frame, whose captions and timecode go with the next.
    skipped: Option<gst::Buffer>,
}

fn is_once(api: gst::glib::Type) -> bool {
    ONCE.contains(&api.name())
}

impl History {
    /// `backwards` says that the buffers come latest first.
    pub fn add(
        &mut self,
        negotiated: &mut Negotiated,
        settings: &Settings,
        picture: &Picture,
        buffer: gst::Buffer,
        backwards: bool,
    ) -> Result<()> {
        let (info, part) = (&negotiated.input.shape.info, negotiated.part(&buffer, negotiated.downstream.crops)?);
        let separate = info.interlace_mode() == VideoInterlaceMode::Alternate;
        let interlaced = settings.is_interlaced(info, &buffer) && (separate || part.size[1] >= FEWEST_ROWS);
        let parities = settings.parities(info, &buffer, self.latest.map(|(parity, _)| parity));
        // Frames that downstream did not ask for, after a push that failed.
        while self.done + settings.method.reach() < self.fields.len() {
            self.advance(settings);
        }

        let mut frame = negotiated.queue.on_device(&buffer, &part.layout)?;
        let readable = kernels::can_deinterlace(&frame.view(), &Picture { size: part.size, ..*picture });
        let holds = settings.method.reach() == 0 || (!frame.is_foreign() && !memory::is_from_bounded_pool(&buffer));
        if !holds || !readable {
            frame = negotiated.queue.duplicate(&frame, &part.layout)?;
        }
        let buffer = if holds && part.window.is_none() {
            buffer
        } else {
            let mut notes = gst::Buffer::new();
            negotiated.copy_metas(&buffer, &part, notes.make_mut())?;
            // The frame stays out of its pool only while its buffer does.
            if holds {
                gst::ParentBufferMeta::add(notes.make_mut(), &buffer);
            }
            notes
        };

        let (rate, count) = (info.fps(), parities.len() as u64);
        let nominal = ClockTime::SECOND.mul_div_round(count * rate.denom() as u64, (2 * rate.numer() as u64).max(1));
        let duration = buffer.duration().filter(|time| !time.is_zero()).or(nominal.filter(|_| rate.numer() > 0));
        let shape = (part.size, part.window.map_or(0, |window| window.start[1]));
        let spacing = self.latest.and_then(|(_, pts)| Some(pts?.absdiff(buffer.pts()?)));
        let input = Arc::new(HeldFrame { frame, buffer, shape, interlaced, duration, spacing });

        let wanted = u32::from(settings.fields == FieldSelection::Bottom);
        let chosen = parities.iter().position(|&parity| parity == wanted).or((!separate).then_some(0));
        for step in 0..parities.len() {
            let index = if backwards { parities.len() - 1 - step } else { step };
            let share = match settings.fields {
                FieldSelection::All => Some([index as u64, count]),
                _ => (chosen == Some(index)).then_some([0, 1]),
            };
            self.fields.push_back(Field { input: input.clone(), parity: parities[index], share });
            self.latest = Some((parities[index], input.buffer.pts()));
        }
        Ok(())
    }

    fn advance(&mut self, settings: &Settings) {
        let old = (self.done + 1).saturating_sub(settings.method.reach());
        self.fields.drain(..old);
        self.done = self.done + 1 - old;
    }

    /// The next frame, if its time has come.
    pub fn next(
        &mut self,
        negotiated: &mut Negotiated,
        settings: &Settings,
        pictures: &Pictures,
    ) -> Result<Option<gst::Buffer>> {
        let reach = settings.method.reach();
        while let Some(field) =
            self.fields.get(self.done).filter(|_| self.ending || self.done + reach < self.fields.len())
        {
            let output = match field.share {
                Some(share) => Some(self.output(negotiated, settings, pictures, share)?),
                None => None,
            };
            if output.is_some() {
                (self.skipped, self.has_given) = (None, true);
            } else if negotiated.input.shape.info.interlace_mode() == VideoInterlaceMode::Alternate {
                metas::copy(&field.input.buffer, self.skipped.insert(gst::Buffer::new()).make_mut())?;
            }
            self.advance(settings);
            if output.is_some() {
                return Ok(output);
            }
        }
        Ok(None)
    }

    /// The frames round the current field, each once, and the place among them of each of the five fields that suits.
    fn neighbours(&self) -> (Vec<Frame>, [Option<usize>; 5]) {
        let current = &self.fields[self.done];
        let suiting = |distance: isize| {
            let Field { input, parity, .. } = self.fields.get(self.done.checked_add_signed(distance)?)?;
            let alternates = !input.interlaced || (parity ^ current.parity) == distance as u32 & 1;
            (alternates && input.shape == current.input.shape).then_some(input)
        };
        let mut inputs: Vec<&Arc<HeldFrame>> = Vec::new();
        let places = [-2isize, -1, 0, 1, 2].map(|distance| {
            let input = suiting(distance.signum()).and(suiting(distance))?;
            inputs.extend(inputs.last().is_none_or(|last| !Arc::ptr_eq(last, input)).then_some(input));
            Some(inputs.len() - 1)
        });
        (inputs.iter().map(|input| input.frame.slice(0, 1)).collect(), places)
    }

    /// Of the current field's input. In a stream with no rate, it is the time to a neighbour.
    fn duration(&self) -> Option<ClockTime> {
        let input = &self.fields[self.done].input;
        let next = self.fields.range(self.done..).find(|other| !Arc::ptr_eq(&other.input, input));
        input.duration.or(next.and_then(|next| next.input.spacing)).or(input.spacing)
    }

    fn output(
        &self,
        negotiated: &mut Negotiated,
        settings: &Settings,
        pictures: &Pictures,
        [index, count]: [u64; 2],
    ) -> Result<gst::Buffer> {
        let Field { input, parity, .. } = &self.fields[self.done];
        let separate = negotiated.input.shape.info.interlace_mode() == VideoInterlaceMode::Alternate;
        let ((size, top), (frames, known)) = (input.shape, self.neighbours());
        let (mut output, target) = negotiated.acquire(Kind::Device, size)?;
        match Deinterlace::among(known).filter(|_| input.interlaced) {
            Some((places, alone)) => {
                let fields =
                    Deinterlace { method: settings.method, frames: places, parity: *parity, separate, top, alone };
                pictures.deinterlace(negotiated.queue, fields, &frames, size, &target)?;
            }
            None => pictures.convert(negotiated.queue, &input.frame, size, &target)?,
        }

        let buffer = output.make_mut();
        metas::copy(&input.buffer, buffer)?;
        if index > 0 {
            buffer.foreach_meta_mut(|meta| {
                ControlFlow::Continue(if is_once(meta.api()) {
                    BufferMetaForeachAction::Remove
                } else {
                    BufferMetaForeachAction::Keep
                })
            });
        }
        for meta in
            self.skipped.iter().flat_map(|skipped| skipped.iter_meta::<gst::Meta>()).filter(|meta| is_once(meta.api()))
        {
            if meta.api() != gst_video::VideoTimeCodeMeta::meta_api()
                || buffer.meta::<gst_video::VideoTimeCodeMeta>().is_none()
            {
                // One that cannot be copied has no transform.
                let _ = meta.transform(buffer, &gst::meta::MetaTransformCopy::new(..));
            }
        }
        buffer.unset_video_flags(FIELD_FLAGS);
        if self.has_given {
            buffer.unset_flags(gst::BufferFlags::DISCONT);
        }

        let whole = if separate && settings.fields != FieldSelection::All { 2 } else { 1 };
        let after = |index: u64| self.duration()?.mul_div_round(index * whole, count);
        buffer.set_pts(if index == 0 {
            input.buffer.pts()
        } else {
            input.buffer.pts().opt_checked_add(after(index)).ok().flatten()
        });
        buffer.set_duration(after(index + 1).opt_saturating_sub(after(index)));
        buffer.set_dts(None);
        if settings.fields == FieldSelection::All {
            buffer.set_offset(gst::format::Buffers::OFFSET_NONE);
            buffer.set_offset_end(gst::format::Buffers::OFFSET_NONE);
        }
        Ok(output)
    }
}
