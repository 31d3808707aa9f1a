// SPDX-License-Identifier: MPL-2.0
//! A job's launches for frames of given layouts, and the cache that keeps them while nothing moves.

use std::sync::Arc;

use super::compiler::{Compiler, Compiling};
use super::descriptor::{INLINE_WORDS, Table};
use super::kind::Kinds;
use super::launch::{Addresses, Launch};
use super::planner::Planner;
use super::view::{self, View};
use super::{Outcome, Path, Result, compose};
use crate::cuda::{Scratch, Stream};
use crate::video::job::{Job, Layer};

/// An element runs a few jobs for a frame, and a mixed stream alternates between two sets of them.
const REMEMBERED: usize = 8;
/// A job that has run this often has geometry that stays put.
const STEADY: u32 = 8;

struct Plan {
    job: Job,
    frames: Vec<View>,
    target: View,
    table: Table,
    /// Where the table is on the device, and whether it has been sent there.
    memory: (Growing, bool),
    /// Empty for v210, which only `direct` writes.
    general: Vec<Launch>,
    /// These give the same bytes sooner, and serve once they are compiled.
    specialised: Option<Vec<Launch>>,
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

    fn specialise(&self, compiler: &Compiler, kinds: &mut Kinds) -> Option<Vec<Launch>> {
        let mut launches = self.general.clone();
        let planner = &mut Planner { job: &self.job, frames: &self.frames, target: &self.target, compiler, kinds };
        let mut differs = self.job.stacks() && compose::draw_base_directly(planner, &mut launches).is_some();
        for launch in &mut launches {
            if let Some((kind, taps)) = &launch.taps {
                (launch.kernel, differs) = (kind.with_taps(compiler, taps), true);
            }
        }
        differs.then_some(launches)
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
}

impl PlanCache {
    pub fn new(compiler: Compiler, stream: &Arc<Stream>) -> Self {
        let (plans, kinds, scratch, more_frames) = Default::default();
        PlanCache { compiler, stream: stream.clone(), plans, kinds, scratch, more_frames }
    }

    /// `None` for a job to v210 that `direct` cannot do.
    fn plan(&mut self, job: &Job, frames: &[View], target: &View) -> Result<Option<Plan>> {
        let frames: Vec<View> = frames.iter().map(|view| view::relative(view).collect()).collect();
        let (target, known) = (view::relative(target).collect(), self.kinds.made);
        let planner =
            &mut Planner { job, frames: &frames, target: &target, compiler: &self.compiler, kinds: &mut self.kinds };
        planner.check()?;
        let (mut table, specialised) = (
            Table::default(),
            planner.direct().filter(|_| super::sample::tuning("DIRECT", 1) == 1 || job.target.format.triples),
        );
        let general = match job.target.format.triples {
            true if specialised.is_none() => return Ok(None),
            true => Vec::new(),
            false => planner.general(&mut table)?,
        };
        // A stream starts sooner with `direct`, which is the smaller kernel. The general one is compiled behind it.
        let starts = self.kinds.made > known && !general.iter().all(|launch| launch.kernel.is_loaded());
        let waits = specialised.is_some() && (starts || general.is_empty());
        let memory = Default::default();
        Ok(Some(Plan { job: job.clone(), frames, target, table, memory, general, specialised, waits, runs: 0 }))
    }

    /// Starts compiling what a job would need at any geometry.
    pub fn prepare(&mut self, job: &Job, frames: &[View], target: &View) -> Result<Compiling> {
        let mut kernels = Vec::new();
        if let Some(plan) = self.plan(job, frames, target)? {
            let launches = if plan.general.is_empty() { plan.specialised.unwrap_or_default() } else { plan.general };
            kernels.extend(launches.into_iter().map(|launch| launch.kernel));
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
        match self.plans.iter().position(|plan| plan.is_for(job, frames, target)) {
            Some(index) => self.plans[..=index].rotate_right(1),
            None => {
                let Some(mut plan) = self.plan(job, frames, target)? else { return Ok(None) };
                if let Some(oldest) = self.plans.drain(self.plans.len().min(REMEMBERED - 1)..).next() {
                    plan.memory.0 = oldest.memory.0;
                }
                self.plans.insert(0, plan);
            }
        }
        let PlanCache { compiler, stream, kinds, .. } = self;
        let plan = &mut self.plans[0];
        plan.runs = plan.runs.saturating_add(1);
        if plan.runs == super::sample::tuning("STEADY", STEADY) && plan.specialised.is_none() {
            plan.specialised = plan.specialise(compiler, kinds);
        }
        let missing = plan.specialised.iter().flatten().find(|launch| !launch.kernel.is_loaded());
        if let Some(launch) = missing.filter(|_| plan.runs >= STEADY && compiler.is_idle()) {
            compiler.start(&launch.kernel);
        }
        let specialised = plan.specialised.as_ref().filter(|_| plan.waits || missing.is_none());
        let launches = specialised.unwrap_or(&plan.general);

        let (scratch, _) = self.scratch.reserve(compiler, stream, plan.table.scratch_bytes as usize)?;
        let mut at = Addresses { frames, target: view::base(target), table: 0, more_frames: 0, scratch };
        if launches.iter().any(Launch::reads_table) {
            (at.table, _) = plan.memory.0.reserve(compiler, stream, size_of_val(&plan.table.words[..]))?;
            if !plan.memory.1 {
                // SAFETY: the memory has room, and only this stream's work uses it.
                unsafe { stream.send(at.table, bytemuck::cast_slice(&plan.table.words)) }?;
                plan.memory.1 = true;
            }
        }
        if let Some(more) = frames.get(INLINE_WORDS / 2..) {
            let bases: Vec<u64> = more.iter().map(view::base).collect();
            (at.more_frames, _) = self.more_frames.reserve(compiler, stream, size_of_val(&bases[..]))?;
            // SAFETY: as above.
            unsafe { stream.send(at.more_frames, bytemuck::cast_slice(&bases)) }?;
        }
        let source = job.layers.first().and_then(Layer::source).map_or(0, |source| source.frame);
        // SAFETY: the caller's promise. The plan's own memory is freed in the stream's order.
        launches.iter().try_for_each(|launch| unsafe { launch.run(stream, &at, source, settled) })?;
        if plan.waits && plan.runs == 1 {
            plan.general.iter().for_each(|launch| compiler.start(&launch.kernel));
        }
        let path = launches.last().map_or(Path::Compose, |launch| launch.path);
        Ok(Some(Outcome { path, specialised: specialised.is_some() }))
    }
}
