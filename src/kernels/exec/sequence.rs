// SPDX-License-Identifier: MPL-2.0
//! A plan with its modules and its memory on the device, and one run of it.

use std::sync::Arc;

use crate::cuda::{self, Context, LaunchConfig, ScratchBuffer, Stream, Texels};
use crate::kernels::abi::view::{self, Images};
use crate::kernels::jit::{Compiler, Module, Result};
use crate::kernels::plan::{self, Addresses, Plan};
use crate::video::job::Pass;
use crate::video::media::lut::Lut;

/// What a job is run with.
pub struct Frames<'a> {
    pub images: Images,
    /// No unfinished kernel of the stream writes an input, so the job may start while the last one ends.
    pub complete: bool,
    /// A texture of one of the inputs, which lives as long as that.
    pub texture: &'a dyn Fn(usize, Texels) -> cuda::Result<u64>,
    /// Whether the stream cannot wait for a kernel. It is asked only when one is missing.
    pub is_live: &'a dyn Fn() -> bool,
}

/// A LUT's copy on the device.
#[derive(Default)]
struct DeviceLut {
    memory: ScratchBuffer,
    /// With whether it is packed.
    holds: Option<(Arc<Lut>, bool)>,
    /// The number of the job that last used it.
    used: u64,
}

/// What all the plans of one stream share.
pub struct Workspace {
    pub context: Arc<Context>,
    pub stream: Arc<Stream>,
    /// How many it has begun.
    pub jobs: u64,
    scratch: ScratchBuffer,
    rest_of_list: ScratchBuffer,
    luts: Vec<DeviceLut>,
    list: Vec<u64>,
    parameter: Vec<u64>,
}

impl Workspace {
    pub fn new(context: &Arc<Context>, stream: &Arc<Stream>) -> Self {
        let (jobs, scratch, rest_of_list, luts, list, parameter) = Default::default();
        Workspace {
            context: context.clone(),
            stream: stream.clone(),
            jobs,
            scratch,
            rest_of_list,
            luts,
            list,
            parameter,
        }
    }

    /// Queues a table's copy, unless it is there, in the place of one that this job has not used.
    fn upload(&mut self, lut: &Arc<Lut>, packed: bool, [first, second]: [&[u8]; 2]) -> Result<u64> {
        let holds = |own: &DeviceLut| own.holds.as_ref().is_some_and(|own| Arc::ptr_eq(&own.0, lut) && own.1 == packed);
        let found = self.luts.iter().position(holds);
        let index = found.or_else(|| self.luts.iter().position(|own| own.used != self.jobs)).unwrap_or(self.luts.len());
        self.luts.resize_with(self.luts.len().max(index + 1), DeviceLut::default);
        let own = &mut self.luts[index];
        let kept = own.holds.take().filter(|_| found.is_some());
        let (table, _) = own.memory.reserve(&self.context, &self.stream, first.len() + second.len())?;
        if kept.is_none() {
            // SAFETY: the memory has room for both, and only this stream's work uses it.
            unsafe {
                self.stream.send(table, first).and_then(|()| self.stream.send(table + first.len() as u64, second))
            }?;
        }
        (own.holds, own.used) = (kept.or_else(|| Some((lut.clone(), packed))), self.jobs);
        Ok(table)
    }
}

#[derive(Default)]
pub struct Sequence {
    pub plan: Plan,
    /// One for each launch.
    pub modules: Vec<Module>,
    /// A faster one that is not compiled yet, and whether any that is has been taken.
    pub faster: (Option<Module>, bool),
    pub memory: ScratchBuffer,
    /// The memory holds the plan's table.
    sent: bool,
}

impl Sequence {
    pub fn new(plan: Plan, compiler: &mut Compiler) -> Self {
        let mut faster = (None, false);
        let module = |launch: &plan::Launch| match launch.faster.as_ref().map(|kernel| compiler.module(kernel)) {
            Some(module) if module.is_loaded() => {
                faster.1 = true;
                module
            }
            missing => {
                faster.0 = missing.or(faster.0.take());
                compiler.module(&launch.kernel)
            }
        };
        let modules = plan.launches.iter().map(module).collect();
        Sequence { plan, modules, faster, ..Default::default() }
    }

    pub fn uncompiled(&self) -> Option<&Module> {
        self.modules.iter().find(|module| !module.is_loaded())
    }

    /// `overlaps` lets it start while the launch before it ends.
    ///
    /// # Safety
    /// The plan is for this pass and for these images' layouts. They are memory of the workspace's context, and stay so
    /// until the work is done.
    pub unsafe fn run(
        &mut self,
        workspace: &mut Workspace,
        pass: &Pass,
        frames: &Frames,
        overlaps: bool,
    ) -> Result<()> {
        let Sequence { plan, modules, memory, sent, .. } = self;
        let grade = |layer| {
            Ok((
                layer,
                plan::grade(pass, &pass.layers[layer], |lut, packed, parts| workspace.upload(lut, packed, parts))?,
            ))
        };
        let grades: Vec<_> = plan.graded_layers().map(grade).collect::<Result<_>>()?;
        let Workspace { context, stream, list, parameter, .. } = workspace;
        list.clear();
        list.extend(frames.images.views.iter().map(view::base));
        for &(input, texels) in &plan.textures {
            list.push((frames.texture)(input, Texels { address: texels.address.wrapping_add(list[input]), ..texels })?);
        }

        let (table, rest) = (
            bytemuck::cast_slice(&plan.table),
            bytemuck::cast_slice(list.get(Addresses::INLINE..).unwrap_or_default()),
        );
        let (sends, weights) = (!*sent && plan.reads_table(), table.len().next_multiple_of(128));
        let table_bytes = if sends { weights + plan.weights_bytes as usize } else { 0 };
        let (table_at, _) = memory.reserve(context, stream, table_bytes)?;
        let (scratch, _) = workspace.scratch.reserve(context, stream, plan.scratch_bytes as usize)?;
        let (rest_of_list, _) = workspace.rest_of_list.reserve(context, stream, rest.len())?;
        for (address, bytes) in [(rest_of_list, rest), (table_at, if sends { table } else { &[] })] {
            // SAFETY: the memory has room, and only this stream's work uses it.
            (!bytes.is_empty()).then(|| unsafe { stream.send(address, bytes) }).transpose()?;
        }

        let at = Addresses {
            list,
            rest_of_list,
            table: table_at,
            weights: table_at + weights as u64,
            scratch,
            grades: &grades,
        };
        let overlaps = overlaps && !(sends && plan.weights_bytes > 0);
        for (launch, module) in plan.launches.iter().zip(modules).filter(|(launch, _)| sends || !launch.once) {
            launch.bind(&at, parameter);
            let config = LaunchConfig { overlaps: launch.config.overlaps && overlaps, ..launch.config };
            // SAFETY: the caller's promise, and the planner's. The plan's own memory is freed in the stream's order.
            unsafe { module.load()?.launch(stream, &config, &parameter[..]) }?;
        }
        *sent |= sends;
        Ok(())
    }
}
