// SPDX-License-Identifier: MPL-2.0
//! Frames between processes, in the protocol of nvcodec's `cudaipcsink` and `cudaipcsrc`.
//!
//! The sender opens with CONFIG. The receiver asks for each frame with NEED-DATA, confirms it with
//! READ-DONE and gives it back with RELEASE. The sender ends with EOS, and the receiver with FIN.

mod annotations;
mod client;
pub mod clock;
mod export;
mod import;
pub mod metas;
mod server;
mod socket;
mod subscriber;
mod values;
pub mod wire;

use gst::glib;

pub use client::{Client, Delivery};
pub use export::Export;
pub use server::Server;
pub use subscriber::SharedFrame;

pub const DEFAULT_ADDRESS: &str = "/tmp/gst.cuda.ipc";

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaIpcMode")]
pub enum Mode {
    #[default]
    #[enum_value(name = "Legacy IPC handles", nick = "legacy")]
    Legacy,
    #[enum_value(name = "Virtual memory, passed as file descriptors", nick = "mmap")]
    Mmap,
}
