// SPDX-License-Identifier: MPL-2.0
//! The sender's side of one connection. Nothing here blocks.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;

use super::socket::{self, Inbox};
use super::wire::{Message, Offer};
use super::{Export, Mode};
use crate::video::{Refusal, refuse};

/// The newest frames wait for a receiver that is busy, so that a burst loses none.
const MAX_WAITING: usize = 4;
/// A receiver that holds this many gets no more until it gives one back.
const MAX_HELD: usize = 16;

/// A finished frame, with what travels with it.
pub struct SharedFrame {
    pub export: Export,
    pub caps: Arc<str>,
    pub time: u64,
    pub metas: Vec<u8>,
}

pub struct Subscriber {
    pub socket: Arc<OwnedFd>,
    mode: Mode,
    inbox: Inbox,
    /// The rest of the one message that is being sent.
    outbox: Vec<u8>,
    /// The caps that it knows, from CONFIG on.
    caps: Option<Arc<str>>,
    waiting: VecDeque<Arc<SharedFrame>>,
    /// Sent, and not yet confirmed.
    offered: Option<Arc<SharedFrame>>,
    held: Vec<Arc<SharedFrame>>,
    asking: bool,
    /// A frame has come since it was last sent anything.
    news: bool,
    ended: bool,
}

impl Subscriber {
    pub fn new(socket: OwnedFd, mode: Mode, newest: Option<Arc<SharedFrame>>) -> Self {
        Subscriber {
            socket: Arc::new(socket),
            mode,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            caps: None,
            waiting: newest.into_iter().collect(),
            offered: None,
            held: Vec::new(),
            asking: false,
            news: false,
            ended: false,
        }
    }

    /// Returns whether it now misses an older frame.
    pub fn enqueue(&mut self, frame: &Arc<SharedFrame>) -> bool {
        self.news = true;
        self.waiting.push_back(frame.clone());
        self.waiting.len() > MAX_WAITING && self.waiting.pop_front().is_some()
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Whether a sender that is stopping has no more to wait for.
    pub fn is_finished(&self) -> bool {
        self.ended && !self.has_unsent() && self.offered.is_none() && self.held.is_empty()
    }

    /// Takes in what it has sent. Returns false once it has left.
    pub fn read(&mut self) -> Result<bool, Refusal> {
        let open = self.inbox.fill(&self.socket)?;
        while let Some(message) = self.inbox.next()? {
            match message {
                Message::NeedData if self.caps.is_some() && self.offered.is_none() => self.asking = true,
                Message::ReadDone if self.offered.is_some() && !self.has_unsent() => {
                    self.held.extend(self.offered.take())
                }
                Message::Release(name) => match self.held.iter().position(|frame| frame.export.handle.name == name) {
                    Some(index) => drop(self.held.remove(index)),
                    None => refuse!("it released a frame that is not among the {} that it holds", self.held.len()),
                },
                Message::Fin => return Ok(false),
                // It could not know of the end when it asked.
                Message::NeedData if self.ended => (),
                other => return Err(other.out_of_turn()),
            }
        }
        Ok(open)
    }

    fn next_message(&mut self, stopping: bool) -> Option<Message> {
        let config = |caps: &str| Message::Config { pid: std::process::id(), mode: self.mode, caps: caps.into() };
        let full = self.held.len() >= MAX_HELD;
        match (&self.caps, self.waiting.front()) {
            _ if self.ended => None,
            (_, next) if stopping && (next.is_none() || full) => {
                self.ended = true;
                Some(Message::Eos)
            }
            (None, Some(next)) => Some(config(self.caps.insert(next.caps.clone()))),
            _ if !self.asking => None,
            // nvcodec's receiver sends no release while it waits for an answer. CONFIG is an answer
            // that costs no frame, after which it releases what it can and asks again.
            (Some(caps), _) if full => self.news.then(|| config(caps)),
            _ => {
                let frame = self.offered.insert(self.waiting.pop_front()?);
                let changed = self.caps.replace(frame.caps.clone()).as_ref() != Some(&frame.caps);
                Some(Message::HaveData(Offer {
                    time: frame.time,
                    placement: frame.export.placement,
                    name: frame.export.handle.name,
                    caps: changed.then(|| frame.caps.to_string()),
                    metas: frame.metas.clone(),
                }))
            }
        }
    }

    /// Sends what is due, as far as the socket takes it. A broken socket shows in [`Subscriber::read`].
    pub fn write(&mut self, stopping: bool) {
        loop {
            if self.outbox.is_empty() {
                let Some(message) = self.next_message(stopping) else { return };
                (self.outbox, self.asking, self.news) = (message.encode(), false, false);
            }
            // The last byte carries the descriptor, by itself: nvcodec reads the others with a call
            // that would discard it.
            let offered = self.offered.as_ref().filter(|_| !self.ended);
            let sent = match offered.and_then(|frame| frame.export.handle.descriptor.as_ref()) {
                Some(descriptor) if self.outbox.len() == 1 => {
                    socket::send(&self.socket, &self.outbox, Some(descriptor.as_fd()))
                }
                Some(_) => socket::send(&self.socket, &self.outbox[..self.outbox.len() - 1], None),
                None => socket::send(&self.socket, &self.outbox, None),
            };
            match sent {
                Ok(count) => drop(self.outbox.drain(..count)),
                Err(Errno::AGAIN) => return,
                Err(_) => {
                    let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
                    return;
                }
            }
        }
    }

    /// Ends the stream now, without the frames that still wait.
    pub fn dismiss(&mut self) {
        self.waiting.clear();
        self.write(true);
    }
}
