// SPDX-License-Identifier: MPL-2.0

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::sender::{self, Sender};
use crate::elements::base::property::{self, Properties, table};
use crate::elements::base::{device, metadata, pad_templates};
use crate::interop::ipc::{DEFAULT_ADDRESS, Mode, Server, clock};
use crate::memory::{Error, Kind};
use crate::negotiation::allocation;
use crate::negotiation::caps::{self, Memory};
use crate::runtime::DeviceBinding;

#[derive(Clone)]
struct Settings {
    address: String,
    mode: Mode,
    permissions: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { address: DEFAULT_ADDRESS.into(), mode: Mode::default(), permissions: 0o600 }
    }
}

#[derive(Default)]
pub struct IpcSink {
    device: DeviceBinding,
    settings: Mutex<Settings>,
    sender: Mutex<Option<Sender>>,
}

#[glib::object_subclass]
impl ObjectSubclass for IpcSink {
    const NAME: &'static str = "GstRsCudaIpcSink";
    type Type = super::IpcSink;
    type ParentType = gst_base::BaseSink;
}

static PROPERTIES: Properties<IpcSink> = Properties::new(|| {
    let table = table!(Settings {
        "address" => address, "Address", "The path of the Unix socket to listen on", ready();
        "ipc-mode" => mode, "IPC mode", "How receivers open the frames", ready();
        "permissions" => permissions, "Permissions",
            "The socket's mode, 0600 by default. Whoever can connect can read and write the frames",
            range(0, 0o777), ready();
    });
    device::properties(|own: &IpcSink| &own.device).chain(table.locked(|own: &IpcSink| &own.settings)).collect()
});

impl ObjectImpl for IpcSink {
    property::methods!(PROPERTIES);

    fn constructed(&self) {
        self.parent_constructed();
        self.obj().set_element_flags(gst::ElementFlags::PROVIDE_CLOCK | gst::ElementFlags::REQUIRE_CLOCK);
    }
}

impl GstObjectImpl for IpcSink {}

impl ElementImpl for IpcSink {
    metadata!("CUDA IPC sink", "Sink/Video", "Shares CUDA frames with other processes");

    pad_templates!({
        let caps =
            caps::and_overlays(&caps::any_raw(&[Memory::Cuda, Memory::System]), &caps::convertible(), Memory::Cuda);
        gst::PadTemplate::new("sink", gst::PadDirection::Sink, gst::PadPresence::Always, &caps).ok()
    });

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        // BaseSink starts for READY, which is too soon for properties that may change there.
        if transition == gst::StateChange::ReadyToPaused {
            self.listen().map_err(|message| {
                self.post_error_message(message);
                gst::StateChangeError
            })?;
        }
        let result =
            self.device.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition));
        if transition.next() <= gst::State::Ready {
            let sender = self.sender.lock().take();
            drop(sender);
        }
        result
    }

    fn provide_clock(&self) -> Option<gst::Clock> {
        Some(gst::SystemClock::obtain())
    }
}

impl BaseSinkImpl for IpcSink {
    fn unlock(&self) -> Result<(), gst::ErrorMessage> {
        self.device.flush.set_flushing(true);
        Ok(())
    }

    fn unlock_stop(&self) -> Result<(), gst::ErrorMessage> {
        self.device.flush.set_flushing(false);
        Ok(())
    }

    fn query(&self, query: &mut gst::QueryRef) -> bool {
        self.device.answer(self.obj().upcast_ref(), query) || BaseSinkImplExt::parent_query(self, query)
    }

    fn set_caps(&self, caps: &gst::Caps) -> Result<(), gst::LoggableError> {
        let result = self.sender.lock().iter_mut().try_for_each(|sender| sender.set_caps(caps));
        result.map_err(|error| self.device.stats.fail_negotiation("accept the caps", &error))
    }

    fn propose_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        let mode = self.settings.lock().mode;
        if query.get().0.map(Memory::of) != Some(Memory::Cuda) {
            return self.device.propose(query, Kind::Pinned);
        }
        // Either costs a copy of the frame.
        allocation::announce_crops_as_last_resort(query);
        allocation::announce_overlays_as_last_resort(query);
        self.device.propose_with(query, |gpu, observer| sender::pool(mode, gpu, observer))
    }

    fn render(&self, buffer: &gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        let sink = self.obj();
        loop {
            let segment = sink.segment().downcast::<gst::ClockTime>().ok();
            let running_time = segment.and_then(|segment| segment.to_running_time(buffer.pts().or(buffer.dts())));
            let time = clock::to_wire(sink.upcast_ref(), running_time.opt_saturating_add(sink.latency()));
            let sent = self.sender.lock().as_mut().ok_or(gst::FlowError::Flushing)?.send(buffer, time);
            match sent {
                Ok(()) => return Ok(gst::FlowSuccess::Ok),
                // A pause interrupts as a flush does, but the frame is still wanted after it.
                Err(Error::Flow(gst::FlowError::Flushing)) => sink.wait_preroll()?,
                Err(error) => return Err(self.device.stats.fail("share a frame", &error)),
            };
        }
    }
}

impl IpcSink {
    fn listen(&self) -> Result<(), gst::ErrorMessage> {
        let (Settings { address, mode, permissions }, sink) = (self.settings.lock().clone(), self.obj());
        drop(self.sender.lock().take());
        let (queue, weak) = (self.device.start(sink.upcast_ref(), Ok)?, sink.downgrade());
        let complain = move |reason: &str| {
            if let Some(sink) = weak.upgrade() {
                gst::element_warning!(sink, gst::ResourceError::Read, ("{} dropped a receiver: {reason}", sink.name()));
            }
        };
        let server = Server::start(address.as_ref(), permissions, mode, complain).map_err(|error| {
            gst::error_msg!(gst::ResourceError::OpenWrite, ("{} could not listen at {address}: {error}", sink.name()))
        })?;
        *self.sender.lock() = Some(Sender::new(server, queue, mode));
        Ok(())
    }
}
