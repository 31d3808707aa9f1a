// SPDX-License-Identifier: MPL-2.0
//! Stream-ordered memory, or plain memory on a device that has no memory pools.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::driver::{call, fetch};
use super::pool::Pool;
use super::{Context, DeviceMemory, Result, Stream, cleanup};

impl Context {
    /// The scratch pool's used and reserved bytes.
    pub fn scratch_usage(&self) -> Result<(u64, u64)> {
        let pool = self.pool.lock().clone();
        pool.map_or(Ok((0, 0)), |pool| pool.usage())
    }
}

/// Memory for the work of one stream. It may be dropped as soon as that work is queued.
pub struct Scratch {
    stream: Arc<Stream>,
    address: u64,
    source: Source,
}

enum Source {
    /// With the bytes that were taken from it.
    Pool(Arc<Pool>, u64),
    /// Dropping the scratch memory then sleeps until the stream's work is done.
    Plain(#[expect(dead_code, reason = "only held")] DeviceMemory),
}

impl Scratch {
    pub fn new(context: &Context, stream: &Arc<Stream>, size: usize) -> Result<Self> {
        let pool = match &mut *context.pool.lock() {
            Some(pool) => pool.clone(),
            None if !context.handle.has_memory_pools()? => {
                let memory = DeviceMemory::new(context, size)?;
                return Ok(Scratch {
                    stream: stream.clone(),
                    address: memory.address(),
                    source: Source::Plain(memory),
                });
            }
            slot => slot.insert(Arc::new(Pool::new(&context.handle)?)).clone(),
        };
        // SAFETY: the pool and the stream are alive.
        let make = || unsafe { fetch!(cuMemAllocFromPoolAsync(size, pool.raw.0, stream.raw.0)) };
        context.handle.create(make, |_, address| {
            pool.used.fetch_add(size as u64, Ordering::Relaxed);
            Scratch { stream: stream.clone(), address, source: Source::Pool(pool.clone(), size as u64) }
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Source::Pool(pool, size) = &self.source else {
            return cleanup::note(self.stream.mark().and_then(|fence| fence.sync_patiently()));
        };
        pool.used.fetch_sub(*size, Ordering::Relaxed);
        // SAFETY: the allocation is ours, and only this stream's earlier work uses it.
        self.stream.context.release(|| unsafe { call!(cuMemFreeAsync(self.address, self.stream.raw.0)) });
    }
}

/// Scratch memory that is replaced when it is outgrown.
#[derive(Default)]
pub struct ScratchBuffer(Option<(Scratch, usize)>);

impl ScratchBuffer {
    /// Its address, and whether it is new.
    pub fn reserve(&mut self, context: &Context, stream: &Arc<Stream>, size: usize) -> Result<(u64, bool)> {
        let grows = size > self.0.as_ref().map_or(0, |(_, size)| *size);
        if grows {
            let size = size + size / 4;
            self.0 = None;
            self.0 = Some((Scratch::new(context, stream, size)?, size));
        }
        Ok((self.0.as_ref().map_or(0, |(scratch, _)| scratch.address()), grows))
    }
}
