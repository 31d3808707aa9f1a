// SPDX-License-Identifier: MPL-2.0
//! One launch of a plan, which lacks only the addresses of a run's memory.

use std::sync::Arc;

use super::compiler::Kernel;
use super::descriptor::Params;
use super::grade::Grade;
use super::kind::Kind;
use super::view::{self, View};
use super::{Path, Result};
use crate::cuda::{LaunchConfig, Stream};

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
    /// It fills the plan's own memory, so only the first run needs it.
    pub once: bool,
}

/// Where one run's memory is.
pub struct Addresses<'a> {
    pub frames: &'a [View],
    pub target: u64,
    pub table: u64,
    pub weights: u64,
    /// Of the frames' addresses that a parameter has no room for.
    pub more_frames: u64,
    pub scratch: u64,
    pub grade: Grade,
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
        Launch { path, kernel, config, parameter: Parameter::Own(Arc::new(bind)), once: false }
    }

    /// `kernel` is the kind's, or one made from that.
    pub fn layers(kind: &Kind, kernel: Kernel, config: LaunchConfig, params: Params) -> Launch {
        let parameter = Parameter::Layers(params.into(), kind.spec.listed == 1);
        Launch { path: Path::Separable, kernel, config, parameter, once: false }
    }

    pub fn only_once(self) -> Launch {
        Launch { once: true, ..self }
    }

    pub fn reads_table(&self) -> bool {
        matches!(&self.parameter, Parameter::Layers(params, listed) if *listed || params.prelude != 0)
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
                (params.table, params.weights, params.scratch) = (at.table, at.weights, at.scratch);
                params.grade = at.grade;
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
