// SPDX-License-Identifier: MPL-2.0
//! What each kernel's launches are planned from.

use std::sync::Arc;

use super::compiler::Compiler;
use super::descriptor::Table;
use super::direct;
use super::kind::{Kind, Kinds, Placing};
use super::launch::Launch;
use super::sample::Sampler;
use super::view::{self, View};
use super::{Result, compose, debayer, separable, warp};
use crate::video::job::{self, Job, Layer, Source};
use crate::video::refuse;

/// The views count from their frames' bases.
pub struct Planner<'a> {
    pub job: &'a Job,
    pub frames: &'a [View],
    pub target: &'a View,
    pub compiler: &'a Compiler,
    pub kinds: &'a mut Kinds,
    /// The job's geometry stays put, so its launches may be made for that alone.
    pub steady: bool,
}

impl Planner<'_> {
    /// The power of two that every row of the target starts on, in every slot.
    pub fn target_alignment(&self) -> u32 {
        let slot = self.job.slots.map_or(0, |_| view::bytes(self.target));
        view::alignment(self.target).min(1 << (slot | 16).trailing_zeros())
    }

    pub fn kind(&mut self, placing: Placing, source: Option<&Source>) -> Arc<Kind> {
        let source = source.map(|source| (source, &self.frames[source.frame]));
        self.kinds.get(self.compiler, self.job, placing, self.target_alignment(), source)
    }

    pub fn sampler(&mut self, placing: Placing, layer: &Layer, source: &Source, field: Option<u32>) -> Sampler {
        Sampler::new(self.kind(placing, Some(source)), self.job, layer, source, &self.frames[source.frame], field)
    }

    /// The one point where a job is checked against its frames.
    pub fn check(&self) -> Result<()> {
        self.job.check()?;
        let lacking =
            |source: &&Source| !self.frames.get(source.frame).is_some_and(|view| view::holds(view, &source.picture));
        if self.job.layers.iter().filter_map(Layer::source).any(|source| lacking(&source))
            || !view::holds(self.target, &self.job.target)
        {
            refuse!("a frame is smaller than its picture: {}", self.job);
        }
        Ok(())
    }

    /// Of a job that draws one frame, in no batch.
    pub fn lone_source(&self) -> Result<&Source> {
        match &self.job.layers[..] {
            [Layer { content: job::Content::Frame(source), .. }] if self.job.slots.is_none() => Ok(source),
            _ => refuse!("its sampler takes one frame: {}", self.job),
        }
    }

    /// Launches that serve at any geometry, unless it is steady.
    pub fn general(&mut self, table: &mut Table) -> Result<Vec<Launch>> {
        match &self.job.sampler {
            job::Sampler::Deinterlace(fields) => super::deinterlace::plan(self, fields),
            job::Sampler::Separable if self.job.stacks() => compose::plan(self, table),
            job::Sampler::Separable => Ok(separable::plan(self, self.job.layers.iter(), table)),
            job::Sampler::Debayer(settings) => Ok(vec![debayer::plan(self, settings)?]),
            job::Sampler::Warp(map) => Ok(vec![warp::plan(self, map)?]),
        }
    }

    /// For a job that is a plain conversion.
    pub fn direct(&mut self) -> Option<Vec<Launch>> {
        let (job, [layer]) = (self.job, &self.job.layers[..]) else { return None };
        let source = layer
            .source()
            .filter(|_| job.sampler == job::Sampler::Separable && !job.stacks() && job.slots.is_none())?;
        source.target_fields(&job.target).iter().map(|&field| direct::plan(self, layer, source, field, &[])).collect()
    }
}
