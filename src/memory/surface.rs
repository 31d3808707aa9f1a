// SPDX-License-Identifier: MPL-2.0
//! One allocation, with its last write and its pending reads.
//!
//! A reader waits for the write, and a writer for both. GStreamer's reference counts keep a writer
//! from starting while anyone else holds the memory, so no lock spans the queueing of work.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::watch::Watcher;
use crate::cuda::{
    Context, DeviceMemory, Fence, Owner, PinnedMemory, Place, RegisteredMemory, Result, Rows, Stream, Texels, Texture,
    VirtualMemory, cleanup,
};

/// A surface that is used for frames of many sizes sheds its textures when it has more than this.
const MOST_TEXTURES: usize = 64;

/// The host's copy of device memory, made by the first CPU map.
struct Mirror {
    memory: PinnedMemory,
    current: bool,
    /// The CPU has written it, and the device does not have that yet.
    dirty: bool,
    upload: Option<Fence>,
}

#[derive(Default)]
struct State {
    write: Option<Fence>,
    reads: Vec<Fence>,
    mirror: Option<Mirror>,
    watchers: Vec<Watcher>,
    /// Each takes 4 us to make.
    textures: Vec<Texture>,
    /// Nothing has been written since it left its pool, so its bytes mean nothing.
    fresh: bool,
}

impl State {
    fn blockers(&self, writing: bool) -> impl Iterator<Item = &Fence> {
        self.write.iter().chain(self.reads.iter().filter(move |_| writing))
    }
}

/// Safe to share among threads. Dropping it sleeps until the work on it is done.
pub struct Surface {
    // The memory goes before its context.
    state: Mutex<State>,
    backing: Owner,
    pub context: Arc<Context>,
    pub address: u64,
    pub size: usize,
    pub on_device: bool,
    /// Its owner knows nothing of our fences, and may reuse it as soon as its buffer is released.
    pub foreign: bool,
}

impl Surface {
    fn new(
        context: &Arc<Context>,
        address: u64,
        size: usize,
        on_device: bool,
        foreign: bool,
        backing: Owner,
    ) -> Arc<Self> {
        Arc::new(Surface {
            state: Mutex::default(),
            backing,
            context: context.clone(),
            address,
            size,
            on_device,
            foreign,
        })
    }

    /// Cleared, so that row padding shows nobody's old frames.
    pub fn device(context: &Arc<Context>, size: usize) -> Result<Arc<Self>> {
        let memory = DeviceMemory::new(context, size)?;
        let surface = Self::new(context, memory.address(), size, true, false, Box::new(memory));
        surface.clear()?;
        Ok(surface)
    }

    /// As [`Surface::device`], in memory that can be exported as a descriptor.
    pub fn exportable(context: &Arc<Context>, size: usize) -> Result<Arc<Self>> {
        let memory = VirtualMemory::new(context, size)?;
        let (address, whole) = (memory.address(), memory.size());
        let surface = Self::new(context, address, size, true, false, Box::new(memory));
        let stream = context.utility_stream()?;
        // SAFETY: the surface outlives the work. Importers see the whole allocation, so all of it is cleared.
        submit(&stream, [], [&surface], || unsafe { stream.clear(address, whole) })?.1.settle(true)?;
        Ok(surface)
    }

    /// What owns the memory, if that is a `T`.
    pub fn backing<T: 'static>(&self) -> Option<&T> {
        self.backing.downcast_ref()
    }

    fn clear(self: &Arc<Self>) -> Result<()> {
        let stream = self.context.utility_stream()?;
        // SAFETY: the surface outlives the work that is submitted on it.
        submit(&stream, [], [self], || unsafe { stream.clear(self.address, self.size) })?.1.settle(true)
    }

    pub fn pinned(context: &Arc<Context>, size: usize) -> Result<Arc<Self>> {
        let memory = PinnedMemory::new(context, size)?;
        Ok(Self::new(context, memory.address(), size, false, false, Box::new(memory)))
    }

    /// Someone else's host memory. `charge` is dropped after it.
    pub(super) fn registered(
        context: &Arc<Context>,
        memory: RegisteredMemory,
        size: usize,
        charge: impl Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::new(context, memory.address(), size, false, true, Box::new((memory, charge)))
    }

    /// Someone else's device memory. `owner` is dropped once all work on it is done.
    ///
    /// # Safety
    /// `size` bytes at `address` belong to `context` for as long as the surface is used.
    pub unsafe fn foreign(context: &Arc<Context>, address: u64, size: usize, owner: Owner) -> Arc<Self> {
        Self::new(context, address, size, true, true, owner)
    }

    /// As [`Surface::foreign`], for an owner that waits for our fences before it writes.
    ///
    /// # Safety
    /// As for [`Surface::foreign`].
    pub unsafe fn fenced(context: &Arc<Context>, address: u64, size: usize, owner: Owner) -> Arc<Self> {
        Self::new(context, address, size, true, false, owner)
    }

    pub fn place(&self) -> Place<'_> {
        if self.on_device { Place::Device(&self.context) } else { Place::Host }
    }

    /// All its bytes as one row, from `offset`.
    pub fn run(&self, offset: usize) -> Rows<'_> {
        Rows { place: self.place(), address: self.address + offset as u64, pitch: self.size }
    }

    /// A texture of a part of it, for work that follows [`Surface::acquire`].
    pub fn texture(&self, texels: Texels) -> Result<u64> {
        let textures = &mut self.state.lock().textures;
        if let Some(texture) = textures.iter().find(|texture| texture.texels == texels) {
            return Ok(texture.handle());
        }
        let texture = Texture::new(&self.context, texels)?;
        let handle = texture.handle();
        textures.push(texture);
        Ok(handle)
    }

    /// Makes `stream` wait until it may read or write.
    pub fn acquire(&self, stream: &Stream, writing: bool) -> Result<()> {
        let mut state = self.state.lock();
        if writing && state.textures.len() > MOST_TEXTURES {
            state.blockers(true).try_for_each(Fence::sync_patiently)?;
            state.textures.clear();
        }
        let dirty = state.mirror.as_ref().is_some_and(|mirror| mirror.dirty);
        state.blockers(writing || dirty).try_for_each(|fence| stream.wait(fence))?;
        if let Some(mirror) = state.mirror.as_mut().filter(|_| dirty) {
            let from = Rows { place: Place::Host, address: mirror.memory.address(), pitch: self.size };
            // SAFETY: both have `size` bytes, and the fence keeps them from other use.
            unsafe { stream.copy(from, self.run(0), self.size, 1) }?;
            let upload = stream.mark()?;
            (mirror.dirty, mirror.upload) = (false, Some(upload.clone()));
            state.write = Some(upload);
        }
        Ok(())
    }

    /// Notes work that followed [`Surface::acquire`].
    pub fn release(&self, fence: &Fence, wrote: bool) -> Result<()> {
        let mut state = self.state.lock();
        if wrote {
            state.reads.clear();
            state.write = Some(fence.clone());
            state.mirror.iter_mut().for_each(|mirror| mirror.current = false);
            state.fresh = false;
            state.watchers.iter().try_for_each(|watcher| watcher.announce(fence))
        } else {
            // Readers that come and go must not pile up on a frame that is never written again.
            let crowded = state.reads.len() >= 64;
            state.reads.retain(|read| !(fence.covers(read) || (crowded && read.is_done() == Ok(true))));
            state.reads.push(fence.clone());
            Ok(())
        }
    }

    /// Tells `watcher` of each later write.
    pub(super) fn watch(&self, watcher: &Watcher) {
        let watchers = &mut self.state.lock().watchers;
        if !watchers.iter().any(|known| known.is(watcher)) {
            watchers.push(watcher.clone());
        }
    }

    pub(super) fn unwatch(&self, watcher: &Watcher) {
        self.state.lock().watchers.retain(|known| !known.is(watcher));
    }

    /// Notes that the bytes need not be kept for the next writer.
    pub(super) fn discard(&self) {
        self.state.lock().fresh = true;
    }

    /// Whether work on `stream` may still be writing it.
    pub fn is_being_written_on(&self, stream: &Stream) -> bool {
        self.state.lock().write.as_ref().is_some_and(|write| write.is_pending_on(stream))
    }

    /// Whether it could be written without a wait.
    pub fn is_idle(&self) -> Result<bool> {
        self.state.lock().blockers(true).try_fold(true, |idle, fence| Ok(idle && fence.is_done()?))
    }

    /// Sleeps until the CPU, or work that cannot be fenced, may read or write.
    pub fn sync(&self, writing: bool) -> Result<()> {
        let fences: Vec<Fence> =
            self.state.lock().blockers(writing).filter(|fence| !fence.has_passed()).cloned().collect();
        fences.iter().try_for_each(if writing { Fence::sync_patiently } else { Fence::sync })
    }

    /// The bytes' host address once they are ready, and whether that took a download.
    pub fn map_on_host(&self, reading: bool, writing: bool) -> Result<(u64, bool)> {
        if !self.on_device {
            return self.sync(writing).map(|()| (self.address, false));
        }
        // A writer may leave any byte as it is, and all of them go back to the device.
        let reading = reading || !self.state.lock().fresh;
        if reading {
            self.sync(false)?;
        }
        let mut state = self.state.lock();
        let mirror = match &mut state.mirror {
            Some(mirror) => mirror,
            none => none.insert(Mirror {
                memory: PinnedMemory::new(&self.context, self.size)?,
                current: false,
                dirty: false,
                upload: None,
            }),
        };
        if writing && let Some(upload) = &mirror.upload {
            upload.sync()?;
        }
        let downloads = reading && !mirror.current;
        if downloads {
            let stream = self.context.utility_stream()?;
            let to = Rows { place: Place::Host, address: mirror.memory.address(), pitch: self.size };
            // SAFETY: both have `size` bytes, the write has finished, and the copy ends under the lock.
            unsafe { stream.copy(self.run(0), to, self.size, 1) }?;
            stream.mark()?.sync()?;
        }
        mirror.current = true;
        mirror.dirty |= writing;
        let address = mirror.memory.address();
        state.fresh &= !writing;
        Ok((address, downloads))
    }

    /// Ends a CPU write. The upload waits until the device needs the bytes, unless a watcher would not ask.
    pub fn written_on_host(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.mirror.iter_mut().for_each(|mirror| mirror.dirty = true);
        let watched = !state.watchers.is_empty();
        drop(state);
        if watched { self.map_on_device(false).map(drop) } else { Ok(()) }
    }

    /// Notes a finished write by the memory's owner.
    pub fn written_elsewhere(&self) {
        self.state.lock().mirror.iter_mut().for_each(|mirror| mirror.current = false);
    }

    /// Sleeps until any stream at all may read or write the device memory.
    pub fn map_on_device(&self, writing: bool) -> Result<u64> {
        if self.state.lock().mirror.as_ref().is_some_and(|mirror| mirror.dirty) {
            self.sync(true)?;
            self.acquire(&*self.context.utility_stream()?, false)?;
        }
        self.sync(writing).map(|()| self.address)
    }

    /// Ends a device map. Whatever was queued on the default stream, or on a stream that is ordered
    /// with it as nvcodec's are, counts as work on the surface.
    pub fn unmap_on_device(&self, wrote: bool) -> Result<()> {
        self.release(&Stream::legacy(&self.context).mark()?, wrote)
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        // After a sticky error nothing runs any more. Any other failure deserves a second try,
        // since the memory is about to go.
        if let failure @ Err(_) = self.sync(true) {
            cleanup::note(failure);
            let _ = self.sync(true);
        }
    }
}

/// Queues `work` on `stream`, in order with all other work on these surfaces. One may be on both sides.
pub fn submit<'a, T, E: From<crate::cuda::Error>>(
    stream: &Arc<Stream>,
    reads: impl IntoIterator<Item = &'a Arc<Surface>, IntoIter: Clone>,
    writes: impl IntoIterator<Item = &'a Arc<Surface>, IntoIter: Clone>,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<(T, Fence), E> {
    let uses =
        reads.into_iter().map(|surface| (surface, false)).chain(writes.into_iter().map(|surface| (surface, true)));
    uses.clone().try_for_each(|(surface, writing)| surface.acquire(stream, writing))?;
    let result = catch_unwind(AssertUnwindSafe(work));
    // Work that failed may have queued a part of itself.
    let fence = stream.fence();
    let released = uses.map(|(surface, wrote)| surface.release(&fence, wrote)).fold(Ok(()), Result::and);
    let result = result.unwrap_or_else(|panic| {
        // Unwinding releases the caller's buffers, and the owner of foreign memory would reuse it at once.
        cleanup::note(fence.sync().or_else(|_| fence.sync()));
        resume_unwind(panic)
    });
    Ok((result?, released.map(|()| fence)?))
}
