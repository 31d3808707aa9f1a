// SPDX-License-Identifier: MPL-2.0
//! Jobs on a queue.

use super::{Counter, Queue};
use crate::kernels::{Compiling, Program, View};
use crate::memory::{Error, Frame, Residence, Result};
use crate::video::job::{Background, Job, Layer, MAX_LAYERS};
use crate::video::media::Picture;

impl Queue {
    fn take_program(&mut self) -> Result<Box<Program>> {
        self.program.take().map_or_else(|| Ok(Program::new(&self.gpu.context, &self.stream)?.into()), Ok)
    }

    /// Starts compiling, on another thread, what a job that may come would need.
    pub fn prepare(&mut self, job: &Job) -> Result<Compiling> {
        let program = self.take_program()?;
        Ok(self.program.insert(program).prepare(job)?)
    }

    /// Queues any number of layers, or none, over what `target` holds.
    pub fn draw_over(
        &mut self,
        mut layers: Vec<Layer>,
        frames: &[Frame],
        picture: &Picture,
        target: &Frame,
    ) -> Result<()> {
        while !layers.is_empty() {
            let upper = layers.split_off(layers.len().min(MAX_LAYERS));
            self.draw(&Job::new(picture, Background::Target, std::mem::replace(&mut layers, upper)), frames, target)?;
        }
        Ok(())
    }

    /// Queues a job. `frames` are those that its layers number, from [`Queue::on_device`] or of our own.
    pub fn draw(&mut self, job: &Job, frames: &[Frame], target: &Frame) -> Result<()> {
        let is_here =
            |frame: &Frame| matches!(frame.residence(), Residence::Device(context) if context.is(&self.gpu.context));
        if !frames.iter().chain([target]).all(is_here) {
            return Err(Error::Failed("a frame is not in this context's device memory".into()));
        }
        let views: Vec<View> = frames.iter().map(Frame::view).collect();
        let mut program = self.take_program()?;
        let outcome = self.submit(frames, [target], |stream| {
            let settled = !frames.iter().flat_map(Frame::surfaces).any(|surface| surface.is_being_written_on(stream));
            // SAFETY: the frames are of this context, and the work is submitted on them.
            Ok(unsafe { program.run(job, &views, &target.view(), settled) }?)
        });
        self.program = Some(program);
        let outcome = outcome?;
        self.stats.add(outcome.path.into(), 1);
        self.stats.add(Counter::Specialised, outcome.specialised.into());
        self.stats.add(Counter::Bytes, frames.iter().map(Frame::bytes).sum::<usize>() as u64);
        Ok(())
    }
}
