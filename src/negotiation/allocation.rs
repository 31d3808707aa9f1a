// SPDX-License-Identifier: MPL-2.0
//! The allocation query: what we offer upstream, and what we take from downstream's answer.

use std::sync::Arc;

use gst::prelude::*;
use gst_video::{VideoCropMeta, VideoMeta};

use crate::memory::{ActivePool, Gpu, Kind, Observer, Pool, Result};

/// With this many buffers in turn, one is filled while one is copied and one waits.
const ROTATION: u32 = 3;

/// Offers a new pool, if one is wanted, and says that any layout is welcome.
pub fn offer(query: &mut gst::query::Allocation, pool: &Pool) -> Result<()> {
    if let (Some(caps), need_pool) = query.get_owned() {
        let size = pool.configure(&caps, 0, ROTATION, 0)?;
        query.add_allocation_pool(need_pool.then_some(pool), size, ROTATION, 0);
    }
    announce::<VideoMeta>(query);
    Ok(())
}

pub fn announce<M: MetaAPI>(query: &mut gst::query::Allocation) {
    if query.find_allocation_meta::<M>().is_none() {
        query.add_allocation_meta::<M>(None);
    }
}

/// What downstream answered.
#[derive(Default, Clone)]
pub struct DownstreamAllocation {
    pool: Option<Pool>,
    min: u32,
    max: u32,
    pub crops: bool,
}

impl DownstreamAllocation {
    pub fn read(query: &gst::query::Allocation) -> Self {
        let (pool, _, min, max) = query.allocation_pools().next().unwrap_or_default();
        let pool = pool.and_then(|pool| pool.downcast::<Pool>().ok());
        // Another pool's limit is about that pool's memory, not ours.
        let max = if pool.is_some() { max } else { 0 };
        DownstreamAllocation { pool, min, max, crops: query.find_allocation_meta::<VideoCropMeta>().is_some() }
    }

    /// As [`DownstreamAllocation::read`], and leaves no pool for a base class to activate and deactivate.
    pub fn take(query: &mut gst::query::Allocation) -> Self {
        let answer = Self::read(query);
        while query.allocation_pools().len() > 0 {
            query.remove_nth_allocation_pool(0);
        }
        answer
    }

    /// An active pool for `caps`: downstream's if it is one of ours, else a new one.
    pub fn pool(
        &self,
        kind: Kind,
        gpu: &Arc<Gpu>,
        observer: &Arc<dyn Observer>,
        caps: &gst::Caps,
        size: u32,
    ) -> Result<ActivePool> {
        let offered = self.pool.clone().filter(|pool| pool.is_for(kind, gpu));
        if let Some(pool) = offered.as_ref().filter(|pool| pool.is_active())
            && pool.config().params().is_some_and(|(configured, ..)| configured.as_ref() == Some(caps))
        {
            return Ok(ActivePool::new(pool.clone())?);
        }
        let pool = offered.filter(|pool| !pool.is_active()).unwrap_or_else(|| Pool::new(kind, gpu, observer));
        // Downloads into one buffer follow each other on one stream, so a second would overlap nothing.
        let min = if kind == Kind::Device { self.min.max(ROTATION) } else { self.min };
        pool.configure(caps, size, if self.max == 0 { min } else { min.min(self.max) }, self.max)?;
        // The pool has posted the cause.
        Ok(ActivePool::new(pool).map_err(|_| gst::FlowError::Error)?)
    }
}
