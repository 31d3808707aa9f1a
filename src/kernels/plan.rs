// SPDX-License-Identifier: MPL-2.0
//! A job's launches for frames of given layouts, and the cache that keeps them while nothing moves.

use std::sync::Arc;

use super::compiler::{Compiler, Compiling, Kernel};
use super::descriptor::{INLINE_WORDS, Table};
use super::grade::DeviceLut;
use super::kind::Kinds;
use super::launch::{Addresses, Launch};
use super::planner::Planner;
use super::view::{self, View};
use super::{Outcome, Path, Result};
use crate::cuda::{Scratch, Stream};
use crate::video::job::{Job, Layer, Sampler};

/// An element runs a few jobs for a frame, and a mixed stream alternates between two sets of them.
const REMEMBERED: usize = 8;
/// A job that has run this often has geometry that stays put.
const STEADY: u32 = 8;

/// Launches that do a job, with what they read of their own.
#[derive(Default)]
struct Sequence {
    launches: Vec<Launch>,
    table: Table,
    memory: Growing,
    /// The memory holds the table.
    sent: bool,
}

impl Sequence {
    fn new(planner: &mut Planner) -> Result<Self> {
        let mut table = Table::default();
        Ok(Sequence { launches: planner.general(&mut table)?, table, ..Default::default() })
    }

    fn uncompiled(&self) -> Option<&Kernel> {
        self.launches.iter().map(|launch| &launch.kernel).find(|kernel| !kernel.is_loaded())
    }

    /// # Safety
    /// As for [`Launch::run`], but for the table's addresses.
    unsafe fn run(
        &mut self,
        compiler: &Compiler,
        stream: &Arc<Stream>,
        mut at: Addresses,
        source: usize,
        settled: bool,
    ) -> Result<()> {
        let sends = !self.sent && self.launches.iter().any(Launch::reads_table);
        if sends || self.sent {
            let words = size_of_val(&self.table.words[..]).next_multiple_of(128);
            (at.table, _) = self.memory.reserve(compiler, stream, words + self.table.weights_bytes as usize)?;
            at.weights = at.table + words as u64;
        }
        if sends {
            // SAFETY: the memory has room, and only this stream's work uses it.
            unsafe { stream.send(at.table, bytemuck::cast_slice(&self.table.words)) }?;
        }
        let settled = settled && !(sends && self.table.weights_bytes > 0);
        for launch in self.launches.iter().filter(|launch| sends || !launch.once) {
            // SAFETY: the caller's promise. The memory is freed in the stream's order.
            unsafe { launch.run(stream, &at, source, settled) }?;
        }
        self.sent |= sends;
        Ok(())
    }
}

struct Plan {
    job: Job,
    frames: Vec<View>,
    target: View,
    /// Empty for v210, which only `direct` writes.
    general: Sequence,
    /// These give the same bytes sooner, and serve once they are compiled.
    specialised: Option<Sequence>,
    /// The specialised ones are worth waiting for.
    waits: bool,
    runs: u32,
}

impl Plan {
    fn is_for(&self, job: &Job, frames: &[View], target: &View) -> bool {
        let same = |(known, view): (&View, &View)| view::relative(view).eq(known.iter().copied());
        self.job == *job
            && self.frames.len() == frames.len()
            && self.frames.iter().zip(frames).chain([(&self.target, target)]).all(same)
    }

    /// `None` if no other kernel would do it.
    fn specialise(&self, compiler: &Compiler, kinds: &mut Kinds) -> Result<Option<Sequence>> {
        let Plan { job, frames, target, general, .. } = self;
        let steady = Sequence::new(&mut Planner { job, frames, target, compiler, kinds, steady: true })?;
        let is_new = |launch: &Launch| !general.launches.iter().any(|known| known.kernel == launch.kernel);
        Ok(steady.launches.iter().any(is_new).then_some(steady))
    }
}

/// Scratch memory that is replaced when it is outgrown.
#[derive(Default)]
pub struct Growing(Option<(Scratch, usize)>);

impl Growing {
    /// Its address, and whether it is new.
    pub fn reserve(&mut self, compiler: &Compiler, stream: &Arc<Stream>, size: usize) -> Result<(u64, bool)> {
        let grows = size > self.0.as_ref().map_or(0, |(_, size)| *size);
        if grows {
            let size = size + size / 4;
            self.0 = None;
            self.0 = Some((Scratch::new(&compiler.context, stream, size)?, size));
        }
        Ok((self.0.as_ref().map_or(0, |(scratch, _)| scratch.address()), grows))
    }
}

/// The plans that one stream has run lately, the latest first.
pub struct PlanCache {
    pub compiler: Compiler,
    pub stream: Arc<Stream>,
    plans: Vec<Plan>,
    kinds: Kinds,
    scratch: Growing,
    more_frames: Growing,
    lut: DeviceLut,
}

impl PlanCache {
    pub fn new(compiler: Compiler, stream: &Arc<Stream>) -> Self {
        let (plans, kinds, scratch, more_frames, lut) = Default::default();
        PlanCache { compiler, stream: stream.clone(), plans, kinds, scratch, more_frames, lut }
    }

    /// `None` for a job to v210 that `direct` cannot do.
    fn plan(&mut self, job: &Job, frames: &[View], target: &View) -> Result<Option<Plan>> {
        let frames: Vec<View> = frames.iter().map(|view| view::relative(view).collect()).collect();
        let (target, known) = (view::relative(target).collect(), self.kinds.made);
        let planner = &mut Planner {
            job,
            frames: &frames,
            target: &target,
            compiler: &self.compiler,
            kinds: &mut self.kinds,
            steady: false,
        };
        planner.check()?;
        let specialised = planner.direct().map(|launches| Sequence { launches, ..Default::default() });
        let general = match job.target.format.triples && !matches!(job.sampler, Sampler::Deinterlace(_)) {
            true if specialised.is_none() => return Ok(None),
            true => Sequence::default(),
            false => Sequence::new(planner)?,
        };
        // A stream starts sooner with `direct`, which is the smaller kernel. The general one is compiled behind it.
        let starts = self.kinds.made > known && general.uncompiled().is_some();
        let waits = specialised.is_some() && (starts || general.launches.is_empty());
        Ok(Some(Plan { job: job.clone(), frames, target, general, specialised, waits, runs: 0 }))
    }

    /// Starts compiling what a job would need at any geometry.
    pub fn prepare(&mut self, job: &Job, frames: &[View], target: &View) -> Result<Compiling> {
        let mut kernels = Vec::new();
        if let Some(plan) = self.plan(job, frames, target)? {
            let needed =
                if plan.general.launches.is_empty() { plan.specialised.unwrap_or_default() } else { plan.general };
            kernels.extend(needed.launches.into_iter().map(|launch| launch.kernel));
        }
        kernels.iter().for_each(|kernel| self.compiler.start(kernel));
        Ok(Compiling(kernels))
    }

    /// `None` for a job to v210 that `direct` cannot do.
    ///
    /// # Safety
    /// As for [`super::Program::run`].
    pub unsafe fn run(&mut self, job: &Job, frames: &[View], target: &View, settled: bool) -> Result<Option<Outcome>> {
        self.compiler.check()?;
        // Not before the second job, so that a still picture does not wait for it.
        if !self.plans.is_empty() {
            self.kinds.complete(&mut self.compiler);
        }
        match self.plans.iter().position(|plan| plan.is_for(job, frames, target)) {
            Some(index) => self.plans[..=index].rotate_right(1),
            None => {
                let Some(mut plan) = self.plan(job, frames, target)? else { return Ok(None) };
                if let Some(oldest) = self.plans.drain(self.plans.len().min(REMEMBERED - 1)..).next() {
                    plan.general.memory = oldest.general.memory;
                }
                self.plans.insert(0, plan);
            }
        }
        let PlanCache { compiler, stream, kinds, .. } = self;
        let plan = &mut self.plans[0];
        plan.runs = plan.runs.saturating_add(1);
        if plan.runs == STEADY && plan.specialised.is_none() {
            plan.specialised = plan.specialise(compiler, kinds)?;
        }
        let missing = plan.specialised.as_ref().and_then(Sequence::uncompiled);
        if let Some(kernel) = missing.filter(|_| plan.runs >= STEADY && compiler.is_idle()) {
            compiler.start(kernel);
        }
        let specialised = plan.specialised.is_some() && (plan.waits || missing.is_none());
        let sequence = plan.specialised.as_mut().filter(|_| specialised).unwrap_or(&mut plan.general);

        let (scratch, _) = self.scratch.reserve(compiler, stream, sequence.table.scratch_bytes as usize)?;
        let grade = self.lut.grade(compiler, stream, job)?;
        let mut at =
            Addresses { frames, target: view::base(target), table: 0, weights: 0, more_frames: 0, scratch, grade };
        if let Some(more) = frames.get(INLINE_WORDS / 2..) {
            let bases: Vec<u64> = more.iter().map(view::base).collect();
            (at.more_frames, _) = self.more_frames.reserve(compiler, stream, size_of_val(&bases[..]))?;
            // SAFETY: the memory has room, and only this stream's work uses it.
            unsafe { stream.send(at.more_frames, bytemuck::cast_slice(&bases)) }?;
        }
        let source = job.layers.first().and_then(Layer::source).map_or(0, |source| source.frame);
        // SAFETY: the caller's promise. The scratch memory is freed in the stream's order.
        unsafe { sequence.run(compiler, stream, at, source, settled) }?;
        let path = sequence.launches.last().filter(|_| !job.stacks()).map_or(Path::Compose, |launch| launch.path);
        if plan.waits && plan.runs == 1 {
            plan.general.launches.iter().for_each(|launch| compiler.start(&launch.kernel));
        }
        Ok(Some(Outcome { path, specialised }))
    }
}
