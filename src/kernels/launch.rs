// SPDX-License-Identifier: MPL-2.0
//! One launch of a plan, which lacks only the addresses of a run's memory.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::compiler::Kernel;
use super::descriptor::Params;
use super::kind::Kind;
use super::sample::Sampler;
use super::view::{self, View};
use super::{Path, Result};
use crate::cuda::{LaunchConfig, Stream};

/// Longer tap loops are not unrolled.
const MOST_TAPS: u32 = 16;

/// A kernel's parameter that lacks only its addresses.
trait Bind: Send + Sync {
    /// # Safety
    /// As for [`Launch::run`].
    unsafe fn launch(&self, kernel: &Kernel, stream: &Stream, config: LaunchConfig, at: &Addresses) -> Result<()>;
}

impl<P, F: Fn(&Addresses) -> P + Send + Sync> Bind for F {
    unsafe fn launch(&self, kernel: &Kernel, stream: &Stream, config: LaunchConfig, at: &Addresses) -> Result<()> {
        // SAFETY: the caller's promise, and that of whoever made the launch.
        unsafe { kernel.launch(stream, config, &self(at)) }
    }
}

#[derive(Clone)]
enum Parameter {
    Own(Arc<dyn Bind>),
    /// With whether its descriptors are listed.
    Layers(Box<Params>, bool),
}

#[derive(Clone)]
pub struct Launch {
    pub path: Path,
    pub kernel: Kernel,
    config: LaunchConfig,
    parameter: Parameter,
    /// The taps that all its layers have, if they agree.
    pub taps: Option<(Arc<Kind>, ArrayVec<[u32; 2], 4>)>,
}

/// Where one run's memory is.
pub struct Addresses<'a> {
    pub frames: &'a [View],
    pub target: u64,
    pub table: u64,
    /// Of the frames' addresses that a parameter has no room for.
    pub more_frames: u64,
    pub scratch: u64,
}

impl Launch {
    /// For a kernel with a parameter of its own, which `bind` makes for each run.
    ///
    /// # Safety
    /// `P` is the kernel's parameter, and with it the kernel touches only the plan's frames and target.
    pub unsafe fn new<P>(
        path: Path,
        kernel: Kernel,
        config: LaunchConfig,
        bind: impl Fn(&Addresses) -> P + Send + Sync + 'static,
    ) -> Launch {
        Launch { path, kernel, config, parameter: Parameter::Own(Arc::new(bind)), taps: None }
    }

    pub fn layers(kind: &Kind, config: LaunchConfig, params: Params) -> Launch {
        let parameter = Parameter::Layers(params.into(), kind.spec.listed == 1);
        Launch { path: kind.path(), kernel: kind.kernel.clone(), config, parameter, taps: None }
    }

    /// Notes the layers that it samples.
    pub fn sampling<'a>(self, kind: &Arc<Kind>, samplers: impl Iterator<Item = &'a Sampler>) -> Launch {
        let mut each = samplers.filter_map(Sampler::taps);
        let taps = each
            .next()
            .filter(|first| first.iter().flatten().all(|&taps| taps <= MOST_TAPS) && each.all(|taps| taps == *first));
        Launch { taps: taps.map(|taps| (kind.clone(), taps)), ..self }
    }

    /// If it draws the first phase of a stack.
    pub fn first_phase(&mut self) -> Option<(&mut LaunchConfig, &mut Params)> {
        match &mut self.parameter {
            Parameter::Layers(params, _) if params.reductions == 0 && params.phase == 0 => {
                Some((&mut self.config, params))
            }
            _ => None,
        }
    }

    pub fn reads_table(&self) -> bool {
        matches!(&self.parameter, Parameter::Layers(params, listed) if *listed || params.reductions != 0)
    }

    /// # Safety
    /// As for [`super::Program::run`], and the addresses are those of the plan's memory.
    pub unsafe fn run(&self, stream: &Stream, at: &Addresses, source: usize, settled: bool) -> Result<()> {
        let config = LaunchConfig { overlaps: self.config.overlaps && settled, ..self.config };
        match &self.parameter {
            // SAFETY: the caller's promise.
            Parameter::Own(parameter) => unsafe { parameter.launch(&self.kernel, stream, config, at) },
            Parameter::Layers(params, listed) => {
                let mut params = **params;
                view::rebase(&mut params.target, at.target);
                (params.table, params.scratch) = (at.table, at.scratch);
                params.frames = if *listed { at.more_frames } else { view::base(&at.frames[source]) };
                for (words, base) in
                    params.words.chunks_exact_mut(2).zip(at.frames.iter().map(view::base)).filter(|_| *listed)
                {
                    words.copy_from_slice(&[base as u32, (base >> 32) as u32]);
                }
                // SAFETY: the caller's promise.
                unsafe { self.kernel.launch(stream, config, &params) }
            }
        }
    }
}
