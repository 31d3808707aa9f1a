// SPDX-License-Identifier: MPL-2.0
//! Device and pinned memory as GStreamer sees it, and the ordering of work on it.
//!
//! *Foreign* memory belongs to someone who knows nothing of our fences, so its buffer is held until the GPU is done.
//!
//! # Lock order
//!
//! A thread that holds a lock takes only those further down this list.
//!
//! 1. An element's streaming state, and then its other locks. An external frame's state. The IPC server's state.
//! 2. The registration record of a pageable memory. Under it, those of memories that have been freed.
//! 3. A [`StreamSlot`].
//! 4. The state of one [`Surface`], never of two. It holds the surface's textures too.
//! 5. A context's utility stream.
//! 6. A stream's timeline.
//! 7. The locks under which none of ours is taken: a context's spare events, a stream's pace, a pool's recipe, an
//!    imported frame's spare memory and its current use, the insertion of [`Qdata`], and the flush signal.
//!
//! Releasing a buffer may free its memory, which takes 2 to 7 and tells its owner. So no buffer or memory is released
//! under any of those.

pub mod allocator;
mod frame;
mod import;
mod pool;
mod qdata;
mod registration;
mod staging;
mod surface;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

pub use frame::{Frame, Residence};
pub use import::ImportedFrame;
pub use pool::{ActivePool, Kind, Pool, is_from_bounded_pool, keep_meta};
pub use qdata::Qdata;
pub use registration::{Registrar, registered_bytes};
pub use staging::Stager;
pub use surface::{Surface, submit};
pub use watch::{LibraryStream, StreamSlot};

use crate::cuda::{self, Context, Owner};
use crate::kernels;
use crate::video::Refusal;

/// Maps the device pointer, as `GST_MAP_CUDA` does.
pub const MAP_CUDA: u32 = 1 << 17;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cuda(#[from] cuda::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Failed(String),
    /// Nothing to report: a flush, or a failure whose cause has been posted.
    #[error("{0}")]
    Flow(#[from] gst::FlowError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<kernels::Error> for Error {
    fn from(error: kernels::Error) -> Self {
        match error {
            kernels::Error::Cuda(error) => Error::Cuda(error),
            kernels::Error::Refused(refusal) => Error::Refused(refusal),
            other => Error::Failed(other.to_string()),
        }
    }
}

impl From<gst::glib::BoolError> for Error {
    fn from(error: gst::glib::BoolError) -> Self {
        Error::Failed(error.message.into())
    }
}

pub const FREEING: &str = "free GPU resources";

/// Hears of what happens to an element's memory in other elements' hands.
pub trait Observer: Send + Sync {
    fn failed(&self, operation: &str, error: &Error);
    /// Any thread may free memory, whatever locks it holds.
    fn failed_to_free(&self, error: Error) {
        self.failed(FREEING, &error);
    }
    fn read_by_cpu(&self);
}

impl dyn Observer + '_ {
    /// Runs `work`, and hears of a failure to free something that it drops.
    pub fn watching<T>(&self, work: impl FnOnce() -> T) -> T {
        let (result, failure) = cuda::cleanup::watching(work);
        failure.into_iter().for_each(|error| self.failed_to_free(error.into()));
        result
    }
}

/// Another library, whose elements take only memory of its own type.
pub trait Library: Send + Sync {
    /// Its object for the context.
    fn context(&self) -> &gst::Object;
    /// The same, as a value of the object's own type.
    fn context_value(&self) -> gst::glib::SendValue;
    /// A stream for its memories to have. `None` if they have none, and so are mapped for each frame.
    fn new_stream(&self) -> Result<Option<LibraryStream>>;
    /// A memory of its type for the frame at `address`, from an allocator with [`allocator::hook`]s.
    /// `owner` is kept until the library has let go of all that it made of the address.
    fn wrap(
        &self,
        info: &gst_video::VideoInfo,
        address: u64,
        stream: Option<&LibraryStream>,
        owner: Owner,
    ) -> Result<gst::Memory>;
    /// The surface of a memory that it allocated, with the work that writes it.
    fn adopt(&self, memory: &gst::MemoryRef) -> Result<Option<Arc<Surface>>>;
}

/// The context that a pipeline runs in.
pub struct Gpu {
    pub context: Arc<Context>,
    pub library: Option<Box<dyn Library>>,
    /// For the memories that their producer does not write again.
    stream: StreamSlot,
}

impl Gpu {
    pub fn new(context: Arc<Context>, library: Option<Box<dyn Library>>) -> Arc<Self> {
        Arc::new(Gpu { context, library, stream: StreamSlot::default() })
    }
}

/// Runs a callback that C called. A panic must not cross back, so it counts as a failure.
fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok().flatten()
}
