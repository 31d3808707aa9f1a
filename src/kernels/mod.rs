// SPDX-License-Identifier: MPL-2.0
//! The kernels, and the code that turns a job into launches of them.

mod abi;
mod compiler;
mod compose;
mod debayer;
mod deinterlace;
mod descriptor;
mod direct;
mod grade;
mod kind;
mod launch;
mod plan;
mod planner;
mod program;
mod ptx;
mod reduce;
mod sample;
mod separable;
mod tabulate;
#[cfg(test)]
mod tests;
mod view;
mod warp;

use std::sync::Arc;

pub use compiler::Compiling;
pub use deinterlace::can_deinterlace;
pub use program::Program;
pub use view::{PlaneView, View};

use crate::cuda::{self, Context, Scratch, Stream};
use crate::video::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cuda(#[from] cuda::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the kernel {0} cannot be specialised: {1}")]
    Template(&'static str, String),
}

type Result<T> = std::result::Result<T, Error>;

macro_rules! templates {
    ($($constant:ident = $name:literal,)*) => {
        $(static $constant: ptx::Template = ptx::Template::new($name, include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx")));)*
    };
}

templates! {
    COMPOSE = "compose",
    DEINTERLACE = "deinterlace",
    DEBAYER = "debayer",
    DIRECT4 = "direct4",
    DIRECT8 = "direct8",
    DIRECT12 = "direct12",
    DIRECT_LUT = "direct_lut",
    REDUCE = "reduce",
    SEPARABLE = "separable",
    WARP = "warp",
}

/// Does ahead of a converter's first frame what need not wait for its caps. Only the first call takes time.
pub fn prepare(context: &Context, stream: &Arc<Stream>) -> cuda::Result<()> {
    [&DIRECT4, &DIRECT8, &SEPARABLE].into_iter().for_each(ptx::Template::prepare);
    context.load_compiler()?;
    Scratch::new(context, stream, 1).map(drop)
}

/// Which kernel made a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Path {
    Direct,
    Separable,
    Compose,
    Deinterlace,
    Debayer,
    Warp,
}

/// How a job was carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    pub path: Path,
    /// By a kernel that was compiled for its geometry.
    pub specialised: bool,
}
