// SPDX-License-Identifier: MPL-2.0
//! Kernels by their constants, and the threads that compile them ahead of need.

use std::sync::Arc;
use std::thread::JoinHandle;

use super::ptx::Template;
use super::{Error, Result};
use crate::cuda::{CachedModule, Context, LaunchConfig, Multiprocessors, Stream, cleanup};

/// A template with its constants. It is compiled once in a context, whoever asks.
#[derive(Clone)]
pub struct Kernel {
    template: &'static Template,
    module: Arc<CachedModule>,
    /// It can overlap the launch before it.
    overlaps: bool,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.module, &other.module)
    }
}

impl Kernel {
    pub fn is_loaded(&self) -> bool {
        self.module.is_loaded()
    }

    fn ptx(&self, constants: &[u32]) -> Result<String> {
        self.template.specialise(constants, self.overlaps).map_err(|reason| Error::Template(self.template.name, reason))
    }

    /// Compiles it first, or waits for whoever does, if it is not loaded. `config` may ask for an overlap on any GPU.
    ///
    /// # Safety
    /// `P` is the kernel's parameter, and all that the kernel touches lives until it has run.
    pub unsafe fn launch<P>(&self, stream: &Stream, config: LaunchConfig, parameter: &P) -> Result<()> {
        let module = self.module.load(|constants| self.ptx(constants))?;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            module.launch(stream, &LaunchConfig { overlaps: config.overlaps && self.overlaps, ..config }, parameter)
        }?)
    }
}

/// The kernels that a job needs, which may be on their way.
pub struct Compiling(pub(super) Vec<Kernel>);

impl Compiling {
    /// Sleeps until they are loaded. Any thread may.
    pub fn wait(self) -> Result<()> {
        self.0.iter().try_for_each(|kernel| kernel.module.load(|constants| kernel.ptx(constants)).map(drop))
    }
}

/// Belongs to one thread. Dropping it waits for the compiles that it started.
pub struct Compiler {
    pub context: Arc<Context>,
    /// Whether the GPU can overlap launches.
    pub overlaps: bool,
    pub multiprocessors: Multiprocessors,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Compiler {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let (overlaps, multiprocessors) = (context.overlaps_launches()?, context.multiprocessors()?);
        Ok(Compiler { context: context.clone(), overlaps, multiprocessors, threads: Vec::new() })
    }

    /// Compiles nothing yet.
    pub fn kernel(&self, template: &'static Template, spec: &impl bytemuck::Pod) -> Kernel {
        let constants = bytemuck::cast_slice(std::slice::from_ref(spec));
        Kernel { template, module: self.context.module(template.name, constants), overlaps: self.overlaps }
    }

    pub fn is_idle(&self) -> bool {
        self.threads.is_empty()
    }

    /// Has a kernel compiled on another thread, unless it is there or on its way.
    pub fn start(&mut self, kernel: &Kernel) {
        if kernel.module.claim() {
            let (kernel, context) = (kernel.clone(), self.context.clone());
            let compile = move || {
                let load = || kernel.module.load(|words| kernel.ptx(words)).map(|_| context.trim_modules());
                let (loaded, failure) = cleanup::watching(load);
                loaded.and(failure.map_or(Ok(()), |error| Err(error.into())))
            };
            // Without a thread, the kernel is compiled when it is needed.
            self.threads.extend(std::thread::Builder::new().name("rscuda-compile".into()).spawn(compile));
        }
    }

    /// Gives the failure of a compile that has ended.
    pub fn check(&mut self) -> Result<()> {
        self.threads
            .extract_if(.., |thread| thread.is_finished())
            .try_for_each(|thread| thread.join().unwrap_or(Ok(())))
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        for thread in self.threads.drain(..) {
            if let Ok(Err(Error::Cuda(error))) = thread.join() {
                cleanup::note(Err(error));
            }
        }
        self.context.trim_modules();
    }
}
