// SPDX-License-Identifier: MPL-2.0
//! One stream's conversion, planned again only when a frame or an option calls for it.

use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoInterlaceMode};

use crate::kernels::{Converter, View};
use crate::memory::{Frame, Result};
use crate::runtime::{Counter, Queue};
use crate::video::job::plan::{Options, Plan};
use crate::video::media::Picture;
use crate::video::media::Rect;
use crate::video::media::layout::Located;

struct Planned {
    key: (Picture, Rect, Options),
    plan: Plan,
    converter: Option<Converter>,
}

pub struct Conversion {
    source: Picture,
    mode: VideoInterlaceMode,
    target: Picture,
    /// The latest first. Two, because a mixed stream alternates between progressive and interlaced.
    planned: Vec<Planned>,
}

impl Conversion {
    pub fn new(source: Picture, mode: VideoInterlaceMode, target: Picture) -> Self {
        Conversion { source, mode, target, planned: Vec::new() }
    }

    /// The plan for this frame, which [`Conversion::run`] then follows.
    pub fn plan(&mut self, buffer: &gst::BufferRef, located: &Located, options: &Options) -> Result<&Plan> {
        let flagged =
            self.mode != VideoInterlaceMode::Mixed || buffer.video_flags().contains(VideoBufferFlags::INTERLACED);
        let source = Picture { size: located.size, interlaced: self.source.interlaced && flagged, ..self.source };
        let key = (source, located.crop.unwrap_or(Rect::whole(located.size)), *options);
        match self.planned.iter().position(|planned| planned.key == key) {
            Some(index) => self.planned.swap(0, index),
            None => {
                let plan = Plan::new(&key.0, key.1, &self.target, options)?;
                self.planned.truncate(1);
                self.planned.insert(0, Planned { key, plan, converter: None });
            }
        }
        Ok(&self.planned[0].plan)
    }

    /// Queues the planned frame, `source`, into `view`: the target picture within `target`.
    pub fn run(&mut self, queue: &mut Queue, source: &Frame, target: &Frame, view: &View) -> Result<()> {
        let Planned { plan, converter, .. } = self.planned.first_mut().ok_or(gst::FlowError::NotNegotiated)?;
        let converter = match converter {
            Some(converter) => converter,
            none => none.insert(Converter::new(&queue.gpu.context, &queue.stream, plan)?),
        };
        let settled = !source.surfaces().iter().any(|surface| surface.is_being_written_on(&queue.stream));
        let textures = |plane, shape: &_| source.texture(plane, shape);
        // SAFETY: the plan is for the layout that was checked against the source's buffer, the view
        // is of the target picture, and the work is submitted on both frames' surfaces.
        let convert = |_: &_| Ok(unsafe { converter.run(&source.view(), settled, &textures, view) }?);
        let path = queue.submit([source], [target], convert)?;
        queue.stats.add(path.into(), 1);
        queue.stats.add(Counter::Bytes, source.bytes() as u64);
        Ok(())
    }
}
