// SPDX-License-Identifier: MPL-2.0

use std::sync::Arc;
use std::time::Duration;

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::base_src::CreateSuccess;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::elements::base::property::{self, Properties, table};
use crate::elements::base::{device, metadata, pad_templates};
use crate::interop::ipc::{Client, DEFAULT_ADDRESS, Delivery, clock};
use crate::memory::{self, Kind};
use crate::negotiation::allocation::DownstreamAllocation;
use crate::negotiation::caps::{self, Memory};
use crate::negotiation::metas;
use crate::runtime::{Counter, DeviceBinding, OutputPool, Queue};
use crate::video::refuse;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaIpcIOMode")]
enum IoMode {
    #[default]
    #[enum_value(name = "Copy each frame, and give it back at once", nick = "copy")]
    Copy,
    #[enum_value(name = "Push the sender's memory, read-only", nick = "import")]
    Import,
}

#[derive(Clone)]
struct Settings {
    address: String,
    io_mode: IoMode,
    deadline: u64,
    timeout: u32,
    buffer_size: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let address = DEFAULT_ADDRESS.into();
        Settings { address, io_mode: IoMode::default(), deadline: 20_000_000, timeout: 5, buffer_size: 3 }
    }
}

struct State {
    queue: Queue,
    io_mode: IoMode,
    downstream: DownstreamAllocation,
    /// For copies, made for the first.
    pool: Option<OutputPool>,
}

impl State {
    fn output(&mut self, Delivery { buffer, caps, shape, .. }: Delivery) -> memory::Result<gst::Buffer> {
        if self.io_mode == IoMode::Import {
            return Ok(buffer);
        }
        let queue = &mut self.queue;
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(OutputPool::new(queue, &self.downstream, Kind::Device, &caps)?),
        };
        let source = queue.reach(&buffer, &shape.locate(&buffer)?.layout, true)?;
        let (mut copy, target) = pool.acquire(queue)?;
        queue.copy(&source, &target)?;
        metas::copy(&buffer, copy.make_mut())?;
        Ok(copy)
    }
}

#[derive(Default)]
pub struct IpcSrc {
    device: DeviceBinding,
    settings: Mutex<Settings>,
    client: Mutex<Option<Arc<Client>>>,
    /// The sender's, from its first frame on.
    caps: Mutex<Option<gst::Caps>>,
    state: Mutex<Option<State>>,
}

#[glib::object_subclass]
impl ObjectSubclass for IpcSrc {
    const NAME: &'static str = "GstRsCudaIpcSrc";
    type Type = super::IpcSrc;
    type ParentType = gst_base::PushSrc;
}

static PROPERTIES: Properties<IpcSrc> = Properties::new(|| {
    let at_start = table!(Settings {
        "address" => address, "Address", "The path of the sender's Unix socket", ready();
        "io-mode" => io_mode, "I/O mode", "Whether to copy the sender's frames", ready();
        "connection-timeout" => timeout, "Connection timeout",
            "Seconds to wait for a sender to listen. 0 waits for ever", range(0, i32::MAX as u32), ready();
        "buffer-size" => buffer_size, "Buffer size",
            "Frames to keep while downstream is busy. Beyond that, the oldest is dropped",
            range(1, i32::MAX as u32), ready();
    });
    let latency = table!(Settings {
        "processing-deadline" => deadline, "Processing deadline", "The latency to report, in nanoseconds";
    });
    let latency = latency.changed_by(
        |own: &IpcSrc| &own.settings,
        |own, change| {
            change(&mut own.settings.lock());
            let _ = own.obj().post_message(gst::message::Latency::builder().src(&*own.obj()).build());
        },
    );
    let own = at_start.locked(|own: &IpcSrc| &own.settings).into_iter().chain(latency);
    device::properties(|own: &IpcSrc| &own.device).chain(own).collect()
});

impl ObjectImpl for IpcSrc {
    property::methods!(PROPERTIES);

    fn constructed(&self) {
        self.parent_constructed();
        let src = self.obj();
        src.set_live(true);
        src.set_format(gst::Format::Time);
        src.set_element_flags(gst::ElementFlags::PROVIDE_CLOCK | gst::ElementFlags::REQUIRE_CLOCK);
    }
}

impl GstObjectImpl for IpcSrc {}

impl ElementImpl for IpcSrc {
    metadata!("CUDA IPC source", "Source/Video", "Receives CUDA frames from another process");

    pad_templates!({
        let caps = caps::any_raw(&[Memory::Cuda]);
        gst::PadTemplate::new("src", gst::PadDirection::Src, gst::PadPresence::Always, &caps).ok()
    });

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.device.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition))
    }

    fn provide_clock(&self) -> Option<gst::Clock> {
        Some(gst::SystemClock::obtain())
    }
}

impl BaseSrcImpl for IpcSrc {
    fn start(&self) -> Result<(), gst::ErrorMessage> {
        let Settings { address, io_mode, timeout, buffer_size, .. } = self.settings.lock().clone();
        let queue = self.device.start(self.obj().upcast_ref(), Ok)?;
        let timeout = (timeout > 0).then(|| Duration::from_secs(timeout.into()));
        let client = Client::start(address.into(), timeout, buffer_size as usize, queue.gpu.clone(), queue.observer())
            .map_err(|error| gst::error_msg!(gst::ResourceError::OpenRead, ("Could not start receiving: {error}")))?;
        *self.client.lock() = Some(Arc::new(client));
        *self.state.lock() = Some(State { queue, io_mode, downstream: DownstreamAllocation::default(), pool: None });
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let client = self.client.lock().take();
        drop(client);
        drop(self.state.lock().take());
        *self.caps.lock() = None;
        Ok(())
    }

    fn unlock(&self) -> Result<(), gst::ErrorMessage> {
        self.set_flushing(true);
        Ok(())
    }

    fn unlock_stop(&self) -> Result<(), gst::ErrorMessage> {
        self.set_flushing(false);
        Ok(())
    }

    fn query(&self, query: &mut gst::QueryRef) -> bool {
        if let gst::QueryViewMut::Latency(latency) = query.view_mut() {
            let deadline = Some(self.settings.lock().deadline).filter(|&deadline| deadline != u64::MAX);
            latency.set(true, gst::ClockTime::from_nseconds(deadline.unwrap_or(0)), gst::ClockTime::NONE);
            return true;
        }
        self.device.answer(self.obj().upcast_ref(), query) || BaseSrcImplExt::parent_query(self, query)
    }

    fn caps(&self, filter: Option<&gst::Caps>) -> Option<gst::Caps> {
        let caps = self.caps.lock().clone().unwrap_or_else(|| self.obj().src_pad().pad_template_caps());
        Some(filter.map_or(caps.clone(), |filter| filter.intersect_with_mode(&caps, gst::CapsIntersectMode::First)))
    }

    fn negotiate(&self) -> Result<(), gst::LoggableError> {
        let caps = self.caps.lock().clone();
        Ok(caps.iter().try_for_each(|caps| self.obj().set_caps(caps))?)
    }

    fn decide_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        // BaseSrc would activate the first pool, which imports have no use for.
        let downstream = DownstreamAllocation::take(query);
        if let Some(state) = &mut *self.state.lock() {
            (state.pool, state.downstream) = (None, downstream);
        }
        Ok(())
    }
}

impl PushSrcImpl for IpcSrc {
    fn create(&self, _: Option<&mut gst::BufferRef>) -> Result<CreateSuccess, gst::FlowError> {
        let buffer = self.receive().map_err(|error| self.device.stats.fail("receive a frame", &error))?;
        Ok(CreateSuccess::NewBuffer(buffer))
    }
}

impl IpcSrc {
    fn set_flushing(&self, flushing: bool) {
        self.device.flush.set_flushing(flushing);
        self.client.lock().iter().for_each(|client| client.set_flushing(flushing));
    }

    fn receive(&self) -> memory::Result<gst::Buffer> {
        let (src, client) = (self.obj(), self.client.lock().clone().ok_or(gst::FlowError::Flushing)?);
        let delivery = client.next()?;
        self.device.stats.add(Counter::Dropped, delivery.dropped);
        self.device.stats.add(Counter::Imports, delivery.opened);

        let changed = self.caps.lock().replace(delivery.caps.clone()).as_ref() != Some(&delivery.caps);
        if changed && !(src.src_pad().peer_query_accept_caps(&delivery.caps) && src.negotiate()) {
            *self.caps.lock() = None;
            if src.src_pad().pad_flags().contains(gst::PadFlags::FLUSHING) {
                return Err(gst::FlowError::Flushing.into());
            }
            refuse!("downstream does not take the sender's caps: {}", delivery.caps);
        }
        let (pts, follows_gap) = (clock::to_running_time(src.upcast_ref(), delivery.time), delivery.dropped > 0);
        let mut buffer = self.state.lock().as_mut().ok_or(gst::FlowError::Flushing)?.output(delivery)?;
        buffer.make_mut().set_pts(pts);
        if follows_gap {
            buffer.make_mut().set_flags(gst::BufferFlags::DISCONT);
        }
        self.device.stats.add(Counter::Frames, 1);
        Ok(buffer)
    }
}
