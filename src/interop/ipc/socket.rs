// SPDX-License-Identifier: MPL-2.0
//! Unix sockets: the file that one listens on, and messages with descriptors.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::wire::Message;
use crate::video::{Refusal, refuse};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn unconnected() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)
}

/// Never blocks, and nor does the result.
pub fn connect(path: &Path) -> rustix::io::Result<OwnedFd> {
    let socket = unconnected()?;
    net::connect(&socket, &SocketAddrUnix::new(path)?).map(|()| socket)
}

/// Removes its file when it is dropped, unless another has taken the path.
pub struct Listener {
    pub socket: OwnedFd,
    path: PathBuf,
    identity: (u64, u64),
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

impl Listener {
    /// Replaces a socket that nobody listens on, and nothing else.
    pub fn bind(path: &Path, permissions: u32) -> io::Result<Listener> {
        if let Ok(file) = fs::symlink_metadata(path) {
            if !file.file_type().is_socket() {
                return Err(io::Error::other("a file that is not a socket is there"));
            }
            match connect(path) {
                Err(Errno::CONNREFUSED) => fs::remove_file(path)?,
                Ok(_) | Err(Errno::AGAIN) => return Err(io::Error::other("another sender is listening there")),
                Err(error) => return Err(error.into()),
            }
        }
        let socket = unconnected()?;
        net::bind(&socket, &SocketAddrUnix::new(path)?)?;
        let listener = Listener { socket, path: std::path::absolute(path)?, identity: identity(path)? };
        // Nobody can connect before `listen`, so the umask's permissions never apply.
        fs::set_permissions(path, fs::Permissions::from_mode(permissions))?;
        net::listen(&listener.socket, 64)?;
        Ok(listener)
    }

    pub fn accept(&self) -> rustix::io::Result<OwnedFd> {
        net::accept_with(&self.socket, FLAGS)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if identity(&self.path).is_ok_and(|identity| identity == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Wakes a thread from `poll`.
pub struct Wakeup(pub OwnedFd);

impl Wakeup {
    pub fn new() -> io::Result<Wakeup> {
        Ok(Wakeup(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn signal(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

pub fn send(socket: impl AsFd, bytes: &[u8], descriptor: Option<BorrowedFd>) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::io::retry_on_intr(|| net::sendmsg(&socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))
}

/// What has been read from a peer and not yet understood.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    pub descriptors: VecDeque<OwnedFd>,
}

impl Inbox {
    /// Reads once, without blocking. Returns false if the peer has gone.
    pub fn fill(&mut self, socket: impl AsFd) -> Result<bool, Refusal> {
        let (mut chunk, mut space) = ([0; 16 << 10], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let count = match net::recvmsg(socket, &mut [IoSliceMut::new(&mut chunk)], &mut control, flags) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(true),
            result => result.map_or(0, |received| received.bytes),
        };
        self.bytes.extend_from_slice(&chunk[..count]);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        if self.descriptors.len() > 1 {
            refuse!("{} descriptors came, but a frame has one", self.descriptors.len());
        }
        if count == 0 && !self.bytes.is_empty() {
            refuse!("the connection closed {} bytes into a message", self.bytes.len());
        }
        Ok(count > 0)
    }

    pub fn next(&mut self) -> Result<Option<Message>, Refusal> {
        Ok(Message::decode(&self.bytes)?.map(|(message, length)| {
            self.bytes.drain(..length);
            message
        }))
    }
}
