// SPDX-License-Identifier: MPL-2.0
//! The kernels, and the code that turns a plan into launches of them.

mod abi;
mod direct;
mod ptx;
mod resample;
mod sample;
mod tile;
mod view;

use std::sync::Arc;

pub use view::{PlaneView, View};

use crate::cuda::{self, Context, Geometry, Module, Scratch, Stream, TextureShape};
use crate::video::job::plan::{Plan, Step};
use crate::video::media::layout::Planes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cuda(#[from] cuda::Error),
    #[error("the kernel {0} cannot be specialised: {1}")]
    Template(&'static str, String),
}

type Result<T> = std::result::Result<T, Error>;

/// Gives a texture object over one of the source's planes, which lives as long as the frame.
pub type Textures<'a> = &'a dyn Fn(usize, &TextureShape) -> cuda::Result<u64>;

macro_rules! templates {
    ($($constant:ident = $name:literal,)*) => {
        $(static $constant: ptx::Template = ptx::Template::new($name, include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx")));)*
    };
}

templates! {
    DIRECT4 = "direct4",
    DIRECT8 = "direct8",
    DIRECT12 = "direct12",
    RESAMPLE4 = "resample4",
    RESAMPLE12 = "resample12",
    SAMPLE = "sample",
}

/// Does ahead of the first frame what need not wait for its caps. Only the first call takes time.
pub fn prepare(context: &Context, stream: &Arc<Stream>) -> cuda::Result<()> {
    [&DIRECT4, &DIRECT8, &RESAMPLE4, &SAMPLE].into_iter().for_each(ptx::Template::prepare);
    Scratch::new(context, stream, 1).map(drop)
}

/// Which kernel made a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Path {
    Direct,
    Texture,
    Separable,
}

/// The pairs of an output grid and a class of source channels that a step resamples.
fn passes(step: &Step) -> impl Iterator<Item = (usize, usize)> {
    [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().filter(|&(grid, class)| step.members(grid, class).next().is_some())
}

#[derive(Clone, Copy)]
struct Setting<'a> {
    context: &'a Context,
    stream: &'a Arc<Stream>,
    source_alignment: u32,
    target_alignment: u32,
    overlaps: bool,
}

/// What the three kinds of launch have in common.
struct Kernel {
    module: Arc<Module>,
    geometry: Geometry,
    target: view::Channels,
    output: abi::Output,
}

impl Kernel {
    fn new(
        setting: &Setting,
        step: &Step,
        template: &'static ptx::Template,
        spec: &impl bytemuck::Pod,
        geometry: Geometry,
    ) -> Result<Self> {
        let constants = bytemuck::cast_slice(std::slice::from_ref(spec));
        let ptx = || {
            template.specialise(constants, geometry.overlaps).map_err(|reason| Error::Template(template.name, reason))
        };
        let module = setting.context.module(template.name, constants, ptx)?;
        Ok(Kernel {
            module,
            geometry,
            target: view::Channels::new(&step.target, step.field),
            output: abi::Output::new(step),
        })
    }

    fn output(&self, target: &View) -> abi::Output {
        let mut output = self.output;
        output.plane = self.target.of(target);
        output
    }
}

enum Launch {
    Direct(Box<direct::Direct>),
    Texture(Box<sample::Sample>),
    Separable(Box<resample::Resample>),
}

/// All about two frames that the choice of kernel depends on.
#[derive(PartialEq)]
struct Fit {
    /// For each plane of the source, how its rows lie on a texture's alignment, and the room in the last.
    source: Planes<(u32, u32, usize)>,
    textures: bool,
    settled: bool,
    target_alignment: u32,
}

/// Layouts seen lately, each with its launch. A stream nearly always has one.
const REMEMBERED_FITS: usize = 8;

struct Stage {
    step: Step,
    launches: Vec<(Fit, Launch)>,
}

impl Stage {
    fn launch(
        &mut self,
        context: &Context,
        stream: &Arc<Stream>,
        source: &View,
        [textures, settled]: [bool; 2],
        target: &View,
    ) -> Result<&Launch> {
        let aligned = |value: u64| (value | 512).trailing_zeros();
        let fit = Fit {
            source: source
                .iter()
                .map(|plane| (aligned(plane.address), plane.pitch as u32, plane.room.min(plane.pitch + 96)))
                .collect(),
            textures,
            settled,
            target_alignment: view::alignment(target),
        };
        if let Some(index) = self.launches.iter().position(|(known, _)| *known == fit) {
            return Ok(&self.launches[index].1);
        }
        let setting = Setting {
            context,
            stream,
            source_alignment: view::alignment(source),
            target_alignment: fit.target_alignment,
            overlaps: settled && context.overlaps_launches()?,
        };
        let launch = if let Some(direct) = direct::Direct::new(&setting, &self.step, source)? {
            Launch::Direct(direct.into())
        } else if textures && let Some(sample) = sample::Sample::new(&setting, &self.step, source)? {
            Launch::Texture(sample.into())
        } else {
            Launch::Separable(resample::Resample::new(&setting, &self.step, source)?.into())
        };
        self.launches.truncate(REMEMBERED_FITS - 1);
        self.launches.insert(0, (fit, launch));
        Ok(&self.launches[0].1)
    }
}

/// Runs one plan on one stream.
pub struct Converter {
    context: Arc<Context>,
    stream: Arc<Stream>,
    widening: Vec<Stage>,
    wide: Option<(Scratch, View)>,
    stages: Vec<Stage>,
}

impl Converter {
    pub fn new(context: &Arc<Context>, stream: &Arc<Stream>, plan: &Plan) -> Result<Self> {
        let stages =
            |steps: &[Step]| steps.iter().map(|step| Stage { step: step.clone(), launches: Vec::new() }).collect();
        let mut wide = None;
        if let Some(Step { target, .. }) = plan.widening.first() {
            let pitch = target.format.row_bytes(0, target.size[0]).next_multiple_of(128);
            let scratch = Scratch::new(context, stream, pitch * target.size[1] as usize)?;
            let view = [PlaneView { address: scratch.address(), pitch, room: pitch }].into_iter().collect();
            wide = Some((scratch, view));
        }
        Ok(Converter {
            context: context.clone(),
            stream: stream.clone(),
            widening: stages(&plan.widening),
            wide,
            stages: stages(&plan.steps),
        })
    }

    /// Queues the conversion of one frame. `settled` says that no unfinished kernel of this stream writes the source.
    ///
    /// # Safety
    /// The views are frames of the plan's pictures, in this context, and stay so until the work is done.
    pub unsafe fn run(&mut self, source: &View, settled: bool, textures: Textures, target: &View) -> Result<Path> {
        let (context, stream) = (&self.context, &self.stream);
        let wide = self.wide.as_ref().map(|(_, view)| view);
        let first = self.widening.iter_mut().map(|stage| (stage, source, wide.unwrap_or(target)));
        let last = self.stages.iter_mut().map(|stage| (stage, wide.unwrap_or(source), target));
        let mut path = Path::Direct;
        for (stage, source, target) in first.chain(last) {
            // SAFETY: the caller's promise, and the scratch frame is freed in the stream's order.
            path = unsafe {
                match stage.launch(context, stream, source, [wide.is_none(), settled && wide.is_none()], target)? {
                    Launch::Direct(kernel) => kernel.launch(stream, source, target).map(|()| Path::Direct),
                    Launch::Texture(kernel) => kernel.launch(stream, source, textures, target).map(|()| Path::Texture),
                    Launch::Separable(kernel) => kernel.launch(stream, source, target).map(|()| Path::Separable),
                }
            }?;
        }
        Ok(path)
    }
}
