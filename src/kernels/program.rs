// SPDX-License-Identifier: MPL-2.0
//! Runs jobs on one stream, with the passes that a format needs before or after the job's own.

use std::sync::Arc;

use super::compiler::{Compiler, Compiling};
use super::plan::{Growing, PlanCache};
use super::view::{self, View};
use super::{Outcome, Result};
use crate::cuda::{Context, Stream};
use crate::video::job::{Background, Content, Job, Layer, Options};
use crate::video::media::{Picture, Rect};
use crate::video::refuse;

/// Rows of scratch frames start on this, and every cell of theirs can be read whole.
const PITCH: usize = 384;

/// Belongs to one thread.
pub struct Program {
    plans: PlanCache,
    /// Scratch frames: the sources that are widened, and what is packed into v210.
    wide: Vec<Growing>,
    unpacked: Growing,
}

/// The same picture in another format.
fn repacking(from: &Picture, to: &Picture) -> Job {
    Options::default().convert(&Picture { interlaced: false, ..*from }, Rect::whole(from.size), to)
}

fn scratch_frame(plans: &PlanCache, memory: &mut Growing, picture: &Picture) -> Result<View> {
    let size = view::bytes(&view::stacked(picture, 0, PITCH));
    let (address, new) = memory.reserve(&plans.compiler, &plans.stream, size)?;
    if new {
        // SAFETY: the memory has that size, and only this stream's work uses it.
        unsafe { plans.stream.clear(address, size) }?;
    }
    Ok(view::stacked(picture, address, PITCH))
}

impl Program {
    pub fn new(context: &Arc<Context>, stream: &Arc<Stream>) -> Result<Self> {
        Ok(Program {
            plans: PlanCache::new(Compiler::new(context)?, stream),
            wide: Vec::new(),
            unpacked: Growing::default(),
        })
    }

    /// Starts compiling, on another thread, what a job with frames like a pool's needs at any geometry.
    pub fn prepare(&mut self, job: &Job) -> Result<Compiling> {
        let pooled = |picture: &Picture| view::stacked(picture, 0, PITCH);
        if job.target.format.triples {
            let unpacked = Picture { format: job.target.format.unpacked(), ..job.target };
            self.plans.prepare(&repacking(&unpacked, &job.target), &[pooled(&unpacked)], &pooled(&job.target))?;
            return self.prepare(&Job { target: unpacked, ..job.clone() });
        }
        let mut frames = Vec::new();
        for source in job.layers.iter().filter_map(Layer::source) {
            frames.resize(frames.len().max(source.frame + 1), View::new());
            frames[source.frame] = pooled(&source.picture);
        }
        let (mut widened, mut kernels) = (job.clone(), Vec::new());
        for layer in &mut widened.layers {
            let Some((widening, source)) = job.widening(layer, frames.len()) else { continue };
            kernels.extend(self.plans.prepare(&widening, &frames, &pooled(&widening.target))?.0);
            layer.content = Content::Frame(source);
            frames.push(pooled(&widening.target));
        }
        let target = if job.slots.is_some() { view::stacked(&job.target, 0, 1) } else { pooled(&job.target) };
        kernels.extend(self.plans.prepare(&widened, &frames, &target)?.0);
        Ok(Compiling(kernels))
    }

    /// Queues a job. A batch's `target` is one run of bytes. `settled` says that no unfinished kernel
    /// of this stream writes any of `frames`, so the job may start while the last one ends.
    ///
    /// # Safety
    /// The views are memory of this context, and stay so until the work is done. Nothing else uses the target meanwhile.
    pub unsafe fn run(&mut self, job: &Job, frames: &[View], target: &View, settled: bool) -> Result<Outcome> {
        let mut widened: Option<(Job, Vec<View>)> = None;
        for (index, layer) in job.layers.iter().enumerate() {
            let number = widened.as_ref().map_or(frames.len(), |(_, frames)| frames.len());
            let Some((widening, source)) = job.widening(layer, number) else { continue };
            self.wide.resize_with(self.wide.len().max(number - frames.len() + 1), Growing::default);
            let wide = scratch_frame(&self.plans, &mut self.wide[number - frames.len()], &widening.target)?;
            // SAFETY: the caller's promise, and the scratch frame is freed in the stream's order.
            unsafe { self.draw(&widening, frames, &wide, settled) }?;
            let (job, frames) = widened.get_or_insert_with(|| (job.clone(), frames.to_vec()));
            job.layers[index].content = Content::Frame(source);
            frames.push(wide);
        }
        let slot = job.slots.map(|slots| {
            let slot = view::stacked(&job.target, target.first().map_or(0, |plane| plane.address), 1);
            if target.first().is_none_or(|plane| plane.room < view::bytes(&slot) * slots as usize) {
                refuse!("the batch is smaller than its slots: {job}");
            }
            Result::Ok(slot)
        });
        let slot = slot.transpose()?;
        let (job, frames) = widened.as_ref().map_or((job, frames), |(job, frames)| (job, frames));
        // SAFETY: as above.
        unsafe { self.draw(job, frames, slot.as_ref().unwrap_or(target), settled && widened.is_none()) }
    }

    /// Only `direct` writes v210 and GRAY10_LE32, whose cells are 12 pixels wide. So any other job for those is packed afterwards.
    ///
    /// # Safety
    /// As for [`Program::run`].
    unsafe fn draw(&mut self, job: &Job, frames: &[View], target: &View, settled: bool) -> Result<Outcome> {
        // SAFETY: the caller's promise.
        if let Some(outcome) = unsafe { self.plans.run(job, frames, target, settled) }? {
            return Ok(outcome);
        }
        let picture = Picture { format: job.target.format.unpacked(), ..job.target };
        let unpacked = scratch_frame(&self.plans, &mut self.unpacked, &picture)?;
        let mut run = |job: &Job, frames: &[View], target: &View, settled| {
            // SAFETY: the caller's promise, and the scratch frame is freed in the stream's order.
            match unsafe { self.plans.run(job, frames, target, settled) }? {
                Some(outcome) => Result::Ok(outcome),
                None => refuse!("no kernel does this: {job}"),
            }
        };
        if job.background == Background::Target {
            run(&repacking(&job.target, &picture), std::slice::from_ref(target), &unpacked, false)?;
        }
        let outcome = run(&Job { target: picture, ..job.clone() }, frames, &unpacked, settled)?;
        run(&repacking(&picture, &job.target), &[unpacked], target, false)?;
        Ok(outcome)
    }
}
