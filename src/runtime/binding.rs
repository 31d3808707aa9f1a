// SPDX-License-Identifier: MPL-2.0
//! The common properties, and the context that an element holds from READY on.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::Queue;
use super::flush::FlushSignal;
use super::stats::Stats;
use crate::cuda::cleanup;
use crate::log::CAT;
use crate::memory::{Gpu, Kind, Observer, Pool, Result};
use crate::negotiation::allocation;
use crate::negotiation::context::{self, Search};

/// What is read when the element starts.
pub struct DeviceSettings {
    /// -1 leaves the choice to the neighbours.
    pub device_id: i32,
    pub priority: i32,
}

impl Default for DeviceSettings {
    fn default() -> Self {
        DeviceSettings { device_id: -1, priority: 0 }
    }
}

/// Any thread may use it.
#[derive(Default)]
pub struct DeviceBinding {
    pub settings: Mutex<DeviceSettings>,
    pub profiling: Arc<AtomicBool>,
    gpu: Mutex<Option<Arc<Gpu>>>,
    pub flush: Arc<FlushSignal>,
    pub stats: Arc<Stats>,
}

impl DeviceBinding {
    pub fn read_stats(&self) -> gst::Structure {
        self.stats.read(self.gpu().and_then(|gpu| gpu.context.scratch_usage().ok()).unwrap_or_default())
    }

    fn gpu(&self) -> Option<Arc<Gpu>> {
        self.gpu.lock().clone()
    }

    fn search<'a>(&self, element: &'a gst::Element) -> Search<'a> {
        Search { element, device: self.settings.lock().device_id.try_into().ok() }
    }

    /// Gives failures somewhere to go.
    fn introduce(&self, element: &gst::Element) {
        self.stats.element.set(Some(element));
        cleanup::log_with(|error| gst::error!(CAT, "Could not free GPU resources: {error}"));
    }

    /// Done for READY, so that nvcodec's decoders find the primary context, and again at each start,
    /// since the device or the context may have been set in between.
    fn open(&self, element: &gst::Element) -> Result<Arc<Gpu>> {
        self.introduce(element);
        let search = self.search(element);
        let gpu = match search.given()?.or(self.gpu().filter(|gpu| search.suits(gpu))) {
            Some(gpu) => gpu,
            None => search.among_neighbours()?.map_or_else(|| search.request_or_create(), Ok)?,
        };
        *self.gpu.lock() = Some(gpu.clone());
        Ok(gpu)
    }

    /// Wraps the parent class's state change.
    pub fn change_state(
        &self,
        element: &gst::Element,
        transition: gst::StateChange,
        parent: impl FnOnce() -> std::result::Result<gst::StateChangeSuccess, gst::StateChangeError>,
    ) -> std::result::Result<gst::StateChangeSuccess, gst::StateChangeError> {
        match transition {
            gst::StateChange::NullToReady => {
                if let Err(error) = self.open(element) {
                    self.stats.failed("open the GPU", &error);
                    return Err(gst::StateChangeError);
                }
            }
            gst::StateChange::PausedToReady => self.flush.set_flushing(true),
            _ => (),
        }
        self.stats.watching(|| {
            let result = parent();
            match transition {
                gst::StateChange::PausedToReady => self.stats.stop_timing(),
                gst::StateChange::ReadyToNull => drop(self.gpu.lock().take()),
                _ => (),
            }
            result
        })
    }

    /// Gives `begin` a new queue. A failure of either has been posted with its cause when this returns.
    pub fn start<T>(
        &self,
        element: &gst::Element,
        begin: impl FnOnce(Queue) -> Result<T>,
    ) -> std::result::Result<T, gst::ErrorMessage> {
        self.stats.reset();
        let priority = self.settings.lock().priority;
        let queue =
            self.open(element).and_then(|gpu| Queue::new(gpu, priority, &self.flush, &self.stats, &self.profiling));
        queue.and_then(begin).map_err(|error| {
            self.stats.failed("start", &error);
            gst::error_msg!(gst::CoreError::StateChange, ["{error}"])
        })
    }

    /// Answers upstream's allocation query with a pool of `kind`, in any layout.
    pub fn propose(
        &self,
        query: &mut gst::query::Allocation,
        kind: Kind,
    ) -> std::result::Result<(), gst::LoggableError> {
        self.propose_with(query, |gpu, observer| Pool::new(kind, gpu, observer))
    }

    /// As [`DeviceBinding::propose`], with a new pool of the caller's.
    pub fn propose_with(
        &self,
        query: &mut gst::query::Allocation,
        pool: impl FnOnce(&Arc<Gpu>, &Arc<dyn Observer>) -> Pool,
    ) -> std::result::Result<(), gst::LoggableError> {
        let gpu = self.gpu().ok_or_else(|| gst::loggable_error!(CAT, "The GPU is not open"))?;
        let observer: Arc<dyn Observer> = self.stats.clone();
        allocation::offer(query, &pool(&gpu, &observer)).map_err(|error| gst::loggable_error!(CAT, "{error}"))
    }

    /// Answers a query for the CUDA context. Returns false for any other, and if a neighbour should.
    pub fn answer(&self, element: &gst::Element, query: &mut gst::QueryRef) -> bool {
        let gst::QueryViewMut::Context(query) = query.view_mut() else { return false };
        if !context::is_asked_for(query) {
            return false;
        }
        // Downstream elements start first. One that is tied to a device must lead them all the same.
        let search = self.search(element);
        let find =
            || match self.gpu().filter(|gpu| search.suits(gpu)).map_or_else(|| search.given(), |gpu| Ok(Some(gpu)))? {
                None if search.device.is_some() => search.request_or_create().map(Some),
                found => Ok(found),
            };
        let gpu = find().unwrap_or_else(|error| {
            self.introduce(element);
            self.stats.failed("open the GPU", &error);
            None
        });
        gpu.inspect(|gpu| query.set_context(&context::describe(gpu, false))).is_some()
    }
}
