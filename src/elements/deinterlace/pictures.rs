// SPDX-License-Identifier: MPL-2.0
//! Draws an output, which has the input's format unless downstream asked for another.

use crate::elements::base::PadFormat;
use crate::memory::{Frame, Result};
use crate::runtime::Queue;
use crate::video::job::Options;
use crate::video::job::deinterlace::Deinterlace;
use crate::video::media::layout::Shape;
use crate::video::media::{Picture, Rect};

/// Both as progressive frames.
#[derive(Clone, Copy)]
pub struct Pictures {
    pub input: Picture,
    output: Picture,
}

impl Pictures {
    pub fn new(input: &PadFormat, output: &PadFormat) -> Result<Self> {
        let [input, output] = [input, output].map(|pad| {
            let mut caps = pad.caps.clone();
            caps.make_mut().set("interlace-mode", "progressive");
            Picture::from_caps(&caps, &Shape::from_caps(&caps)?.info)
        });
        let input = input?;
        Ok(Pictures { input, output: Picture { pixel_aspect: input.pixel_aspect, ..output? } })
    }

    pub fn differ(&self) -> bool {
        self.input != self.output
    }

    /// A frame is larger than its caps say while its crop goes on.
    fn sized(&self, size: [u32; 2]) -> [Picture; 2] {
        [self.input, self.output].map(|picture| Picture { size, ..picture })
    }

    pub fn deinterlace(
        &self,
        queue: &mut Queue,
        fields: Deinterlace,
        frames: &[Frame],
        size: [u32; 2],
        target: &Frame,
    ) -> Result<()> {
        let [input, output] = self.sized(size);
        queue.draw(Options::default().pass(&output, vec![fields.layer(&input)]), frames, target)
    }

    /// For a frame that is progressive already.
    pub fn convert(&self, queue: &mut Queue, frame: &Frame, size: [u32; 2], target: &Frame) -> Result<()> {
        if !self.differ() {
            return queue.copy(frame, target);
        }
        let [input, output] = self.sized(size);
        queue.draw(Options::default().convert(&input, Rect::whole(size), &output), std::slice::from_ref(frame), target)
    }
}
