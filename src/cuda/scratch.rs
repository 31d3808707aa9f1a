// SPDX-License-Identifier: MPL-2.0
//! Stream-ordered memory, or plain memory on a device that has no memory pools.

use std::sync::Arc;

use super::driver::{call, fetch, sys};
use super::pool::Pool;
use super::{Context, DeviceMemory, Result, Stream, cleanup};

impl Context {
    /// The scratch pool's used and reserved bytes.
    pub fn scratch_usage(&self) -> Result<(u64, u64)> {
        use sys::CUmemPool_attribute::*;
        let Some(pool) = self.pool.lock().clone() else { return Ok((0, 0)) };
        let read = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: both attributes are 64-bit numbers.
            unsafe { call!(cuMemPoolGetAttribute(pool.raw.0, attribute, (&raw mut bytes).cast())) }.map(|()| bytes)
        };
        self.handle.with(|| Ok((read(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?, read(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?)))
    }
}

/// Memory for the work of one stream. It may be dropped as soon as that work is queued.
pub struct Scratch {
    stream: Arc<Stream>,
    address: u64,
    source: Source,
}

#[expect(dead_code, reason = "only held")]
enum Source {
    Pool(Arc<Pool>),
    /// Dropping the scratch memory then sleeps until the stream's work is done.
    Plain(DeviceMemory),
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
        context.handle.create(make, |_, address| Scratch {
            stream: stream.clone(),
            address,
            source: Source::Pool(pool.clone()),
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Source::Plain(_) = self.source {
            return cleanup::note(self.stream.mark().and_then(|fence| fence.sync_patiently()));
        }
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
