// SPDX-License-Identifier: MPL-2.0

//! A peer that sends whatever bytes a test says. It shares no code with the plugin.

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::net::{self, RecvAncillaryMessage, SendAncillaryMessage};

use super::{Address, PATIENCE};

pub const CONFIG: u8 = 1;
pub const NEED_DATA: u8 = 2;
pub const HAVE_DATA: u8 = 3;
pub const READ_DONE: u8 = 4;
pub const RELEASE_DATA: u8 = 5;
pub const HAVE_MMAP_DATA: u8 = 6;
pub const RELEASE_MMAP_DATA: u8 = 7;
pub const EOS: u8 = 8;
pub const FIN: u8 = 9;

/// Where the fields of a frame's payload start.
pub const SIZE: usize = 8;
pub const ALLOCATED: usize = 12;
pub const PITCH: usize = 16;
pub const OFFSETS: usize = 20;
pub const NAME: usize = 36;

pub fn header(kind: u8, size: usize) -> Vec<u8> {
    [&[kind][..], &(size as u32).to_ne_bytes(), &0xC0DA_10C0_u32.to_ne_bytes()].concat()
}

pub struct Packet {
    pub kind: u8,
    pub payload: Vec<u8>,
    pub descriptor: Option<OwnedFd>,
}

impl Packet {
    pub fn new(kind: u8, payload: &[u8]) -> Self {
        Self { kind, payload: payload.into(), descriptor: None }
    }

    pub fn config(caps: &str) -> Self {
        Self::new(CONFIG, &[&[0; 8], caps.as_bytes(), &[0]].concat())
    }

    pub fn bytes(&self) -> Vec<u8> {
        [header(self.kind, self.payload.len()), self.payload.clone()].concat()
    }

    pub fn with(&self, words: &[(usize, u32)]) -> Self {
        let mut changed = Self::new(self.kind, &self.payload);
        changed.descriptor = self.descriptor.as_ref().map(|descriptor| descriptor.try_clone().unwrap());
        words.iter().for_each(|&(at, word)| changed.payload[at..at + 4].copy_from_slice(&word.to_ne_bytes()));
        changed
    }

    /// In place of a frame's empty metas.
    pub fn with_metas(&self, metas: &[u8]) -> Self {
        let mut changed = self.with(&[(self.payload.len() - 4, metas.len() as u32)]);
        changed.payload.extend(metas);
        changed
    }

    /// What gives this frame back.
    pub fn release(&self) -> Self {
        match self.kind {
            HAVE_DATA => Self::new(RELEASE_DATA, &self.payload[NAME..NAME + 64]),
            HAVE_MMAP_DATA => Self::new(RELEASE_MMAP_DATA, &self.payload[NAME..NAME + 4]),
            other => panic!("a message of type {other} is no frame"),
        }
    }
}

pub struct Script(pub UnixStream);

impl Script {
    fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    pub fn connect(address: &Address) -> Self {
        Self::new(UnixStream::connect(address.path()).unwrap())
    }

    pub fn accept(address: &Address) -> Self {
        Self::new(UnixListener::bind(address.path()).unwrap().accept().unwrap().0)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn say(&mut self, kind: u8) {
        self.write(&header(kind, 0));
    }

    pub fn send(&mut self, packet: &Packet) {
        self.write(&packet.bytes());
        if let Some(descriptor) = &packet.descriptor {
            let (mut space, descriptors) = ([MaybeUninit::uninit(); 64], [descriptor.as_fd()]);
            let mut control = net::SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            net::sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty()).unwrap();
        }
    }

    /// Reads as nvcodec does: the message with plain reads, then one byte for the descriptor.
    pub fn read(&mut self) -> Packet {
        let mut head = [0; 9];
        self.0.read_exact(&mut head).unwrap();
        let size = u32::from_ne_bytes(head[1..5].try_into().unwrap()) as usize;
        assert_eq!(head[..], header(head[0], size));
        let mut packet = Packet::new(head[0], &vec![0; size]);
        self.0.read_exact(&mut packet.payload).unwrap();
        if packet.kind == HAVE_MMAP_DATA {
            let mut space = [MaybeUninit::uninit(); 64];
            let mut control = net::RecvAncillaryBuffer::new(&mut space);
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, net::RecvFlags::CMSG_CLOEXEC)
                .unwrap();
            let Some(RecvAncillaryMessage::ScmRights(mut sent)) = control.drain().next() else {
                panic!("no descriptor")
            };
            packet.descriptor = sent.next();
        }
        packet
    }

    #[track_caller]
    pub fn expect(&mut self, kind: u8) -> Packet {
        let packet = self.read();
        assert_eq!(packet.kind, kind);
        packet
    }

    /// Asks for a frame, and confirms it.
    #[track_caller]
    pub fn take(&mut self) -> Packet {
        self.say(NEED_DATA);
        let packet = self.read();
        assert!(matches!(packet.kind, HAVE_DATA | HAVE_MMAP_DATA), "a message of type {} came", packet.kind);
        self.say(READ_DONE);
        packet
    }
}
