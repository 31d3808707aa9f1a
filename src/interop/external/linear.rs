// SPDX-License-Identifier: MPL-2.0
//! Rows of pixels, which pipelines read where they are.

use std::sync::Arc;
use std::time::Duration;

use gst_video::VideoInfo;
use parking_lot::{Condvar, Mutex};

use super::{Log, Point};
use crate::cuda::{ExternalBuffer, Stream};
use crate::memory::{Error, Gpu, ImportedFrame, Result, Surface, submit};
use crate::video::refuse;

#[derive(Default)]
struct State {
    out: bool,
    /// Why the last signal could not be queued.
    failure: Option<Error>,
}

/// One frame is out at a time. A second's wait could end up in front of the first's readers on the
/// GPU, while the other API waits for those.
pub struct Linear {
    imported: Arc<ImportedFrame>,
    stream: Arc<Stream>,
    state: Mutex<State>,
    returned: Condvar,
}

impl Linear {
    /// # Safety
    /// `buffer` has `info`'s size from `offset` on.
    pub unsafe fn new(gpu: &Arc<Gpu>, buffer: ExternalBuffer, offset: u64, info: VideoInfo) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise. The owner learns of our fences through the signal.
        let surface =
            unsafe { Surface::fenced(&gpu.context, buffer.address() + offset, info.size(), Box::new(buffer)) };
        let imported = Arc::new(ImportedFrame::new(&[surface], Some(info), gpu, Some(Arc::new(Log))));
        let stream = Stream::new(&gpu.context, 0)?;
        Ok(Arc::new(Linear { imported, stream, state: Mutex::default(), returned: Condvar::new() }))
    }

    /// Queues `work` after all other work on the memory, and before any later.
    fn between_uses(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        Ok(submit(&self.stream, [], [self.imported.surface()], || work(&self.stream))?.1.settle(true)?)
    }

    pub fn frame(self: &Arc<Self>, ready: Point, done: Point) -> Result<gst::Buffer> {
        let mut state = self.state.lock();
        if state.out {
            refuse!("the memory's last frame is still in the pipeline: wait until it is returned");
        }
        state.failure.take().map_or(Ok(()), Err)?;
        self.between_uses(|stream| ready.wait(stream))?;
        let own = self.clone();
        let buffer = self.imported.read_only_buffer(move |_| {
            let failure = own.between_uses(|stream| done.signal(stream)).err();
            *own.state.lock() = State { out: false, failure };
            own.returned.notify_all();
        })?;
        state.out = true;
        Ok(buffer)
    }

    pub fn wait_returned(&self, timeout: Duration) -> Result<bool> {
        let mut state = self.state.lock();
        self.returned.wait_while_for(&mut state, |state| state.out, timeout);
        state.failure.take().map_or(Ok(!state.out), Err)
    }
}
