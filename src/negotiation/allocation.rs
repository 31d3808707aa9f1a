// SPDX-License-Identifier: MPL-2.0
//! The allocation query: what we offer upstream, and what we take from downstream's answer.

use std::sync::{Arc, LazyLock};

use gst::meta::CustomMeta;
use gst::prelude::*;
use gst_video::{VideoCropMeta, VideoMeta, VideoOverlayCompositionMeta};

use super::caps::{self, Memory};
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
    if !takes::<M>(query) {
        query.add_allocation_meta::<M>(None);
    }
}

/// A meta API that no buffer has. It qualifies the announcement of crops, which parameters cannot do: a `tee` drops
/// every meta that has any. What a `tee` keeps is what all its branches announce.
macro_rules! marker {
    ($(#[$doc:meta])* $type:ident, $name:literal) => {
        $(#[$doc])*
        #[repr(transparent)]
        struct $type(gst::ffi::GstMeta);

        // SAFETY: there is never a value of the type.
        unsafe impl Send for $type {}
        // SAFETY: as above.
        unsafe impl Sync for $type {}
        // SAFETY: it wraps a GstMeta, and its API is registered.
        unsafe impl MetaAPI for $type {
            type GstType = gst::ffi::GstMeta;

            fn meta_api() -> gst::glib::Type {
                static API: LazyLock<gst::glib::Type> = LazyLock::new(|| marker_api($name));
                *API
            }
        }
    };
}

marker!(
    /// The crops are announced by elements of this plugin.
    OwnCrops,
    "GstRsCudaOwnCropsMeta"
);
marker!(
    /// Those elements can apply any crop, and not only those that a copy can make.
    AnyCrops,
    "GstRsCudaAnyCropsMeta"
);

fn marker_api(name: &str) -> gst::glib::Type {
    if !CustomMeta::is_registered(name) {
        CustomMeta::register(name, &[]);
    }
    CustomMeta::add(gst::Buffer::new().make_mut(), name).map_or(gst::glib::Type::INVALID, |meta| meta.api())
}

/// For an element that applies any crop.
pub fn announce_crops(query: &mut gst::query::Allocation) {
    announce_crops_as_last_resort(query);
    announce::<AnyCrops>(query);
}

/// Takes crops from an element that can do nothing but attach them, as `videocrop` in device memory.
/// Our own elements crop as if this had not been said.
pub fn announce_crops_as_last_resort(query: &mut gst::query::Allocation) {
    announce::<VideoMeta>(query);
    announce::<VideoCropMeta>(query);
    announce::<OwnCrops>(query);
}

/// Takes overlays if the query's caps have them on the device, where `textoverlay` can only attach them. One ahead of
/// an uploader goes on blending them itself, since it leaves its shaded background out of what it attaches.
pub fn announce_overlays_as_last_resort(query: &mut gst::query::Allocation) {
    if query.get().0.is_some_and(|caps| Memory::of(caps) == Memory::Cuda && caps::has_overlays(caps)) {
        announce::<VideoOverlayCompositionMeta>(query);
    }
}

fn takes<M: MetaAPI>(query: &gst::query::Allocation) -> bool {
    query.find_allocation_meta::<M>().is_some()
}

fn takes_any_crop(query: &gst::query::Allocation) -> bool {
    takes::<VideoCropMeta>(query) && (takes::<AnyCrops>(query) || !takes::<OwnCrops>(query))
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
        DownstreamAllocation { pool, min, max, crops: takes_any_crop(query) }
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
