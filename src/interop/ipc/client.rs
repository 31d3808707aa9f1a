// SPDX-License-Identifier: MPL-2.0
//! The receiver: a thread that connects, asks for frames and keeps the newest.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::import::Importer;
use super::socket::{self, Inbox, Wakeup};
use super::wire::{self, Message, Name, Offer};
use super::{Mode, metas};
use crate::memory::{Error, Gpu, Observer, Result};
use crate::video::media::layout::Shape;

const RECONNECT: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// A sender that has left a socket's worth of messages unread for this long is given up.
const SEND_TIMEOUT: Duration = Duration::from_secs(2);

/// A frame in the sender's memory, which it gets back when the buffer's memory is released.
pub struct Delivery {
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
    pub shape: Arc<Shape>,
    pub time: u64,
    /// The frames dropped and the allocations opened since the last delivery.
    pub dropped: u64,
    pub opened: u64,
}

/// Stays open for as long as any frame is out, since closing it gives them all back.
struct Connection(OwnedFd);

impl Connection {
    /// One write, so that threads cannot mix their messages. A failure shows on the reading side.
    fn send(&self, messages: &[Message]) {
        let bytes: Vec<u8> = messages.iter().flat_map(Message::encode).collect();
        if socket::send(&self.0, &bytes, None) != Ok(bytes.len()) {
            let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.send(&[Message::Fin]);
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Delivery>,
    /// Why no more frames will come.
    end: Option<Error>,
    flushing: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    stop: Wakeup,
}

/// Any thread may use it. Frames that are out stay valid when it is dropped.
pub struct Client {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Client {
    /// Tries to connect for `timeout`, and then keeps up to `capacity` frames.
    pub fn start(
        path: PathBuf,
        timeout: Option<Duration>,
        capacity: usize,
        gpu: Arc<Gpu>,
        observer: Arc<dyn Observer>,
    ) -> std::io::Result<Client> {
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), stop: Wakeup::new()? });
        let reader = Reader { shared: shared.clone(), path, capacity, gpu, observer };
        let thread = std::thread::Builder::new().name("rscuda-ipc-recv".into()).spawn(move || {
            let ended = reader.connect(timeout).and_then(|connection| reader.receive(&connection));
            reader.shared.state.lock().end = Some(ended.err().unwrap_or(gst::FlowError::Eos.into()));
            reader.shared.changed.notify_all();
        })?;
        Ok(Client { shared, thread: Some(thread) })
    }

    pub fn set_flushing(&self, flushing: bool) {
        self.shared.state.lock().flushing = flushing;
        self.shared.changed.notify_all();
    }

    /// Sleeps until there is a frame, a flush or an end.
    pub fn next(&self) -> Result<Delivery> {
        let mut state = self.shared.state.lock();
        self.shared
            .changed
            .wait_while(&mut state, |state| !state.flushing && state.queue.is_empty() && state.end.is_none());
        if state.flushing {
            return Err(gst::FlowError::Flushing.into());
        }
        let eos = || Error::Flow(gst::FlowError::Eos);
        state.queue.pop_front().ok_or_else(|| state.end.replace(eos()).unwrap_or_else(eos))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.shared.stop.signal();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Reader {
    shared: Arc<Shared>,
    path: PathBuf,
    capacity: usize,
    gpu: Arc<Gpu>,
    observer: Arc<dyn Observer>,
}

impl Reader {
    /// Sleeps until `socket` can be read, or for a moment if there is none. Fails on a stop.
    fn sleep(&self, socket: Option<&OwnedFd>) -> Result<()> {
        let stop = &self.shared.stop.0;
        let mut watched = [stop, socket.unwrap_or(stop)].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut watched, socket.is_none().then_some(&RECONNECT)))
            .map_err(|error| Error::Failed(format!("cannot wait for the sender: {error}")))?;
        if watched[0].revents().is_empty() { Ok(()) } else { Err(gst::FlowError::Flushing.into()) }
    }

    fn connect(&self, timeout: Option<Duration>) -> Result<Arc<Connection>> {
        let (start, path) = (Instant::now(), self.path.display());
        let failed = |error| Error::Failed(format!("cannot connect to {path}: {error}"));
        let socket = loop {
            match (socket::connect(&self.path), timeout.filter(|&timeout| start.elapsed() >= timeout)) {
                (Err(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN), None) => self.sleep(None)?,
                (Err(error), Some(timeout)) => {
                    return Err(Error::Failed(format!("no sender answered at {path} within {timeout:?}: {error}")));
                }
                (result, _) => break result.map_err(failed)?,
            }
        };
        rustix::io::ioctl_fionbio(&socket, false).map_err(failed)?;
        set_socket_timeout(&socket, Timeout::Send, Some(SEND_TIMEOUT)).map_err(failed)?;
        Ok(Arc::new(Connection(socket)))
    }

    fn next_message(&self, connection: &Connection, inbox: &mut Inbox) -> Result<Message> {
        loop {
            if let Some(message) = inbox.next()? {
                return Ok(message);
            }
            self.sleep(Some(&connection.0))?;
            if !inbox.fill(&connection.0)? {
                let path = self.path.display();
                return Err(Error::Failed(format!("the sender at {path} went away without ending the stream")));
            }
        }
    }

    /// Returns at the end of the stream.
    fn receive(&self, connection: &Arc<Connection>) -> Result<()> {
        let (mut inbox, mut importer, mut is_own_legacy) = (Inbox::default(), None::<Importer>, false);
        let renew = |importer: &mut Option<Importer>, caps: &str| -> Result<()> {
            let parsed = wire::parse_caps(caps)?;
            if importer.as_ref().is_none_or(|importer| importer.caps != parsed.0) {
                *importer = Some(Importer::new(&self.gpu, &self.observer, parsed));
            }
            Ok(())
        };
        loop {
            let message = self.next_message(connection, &mut inbox)?;
            if let (Message::HaveData(Offer { caps: Some(caps), .. }), Some(_)) = (&message, &importer) {
                renew(&mut importer, caps)?;
            }
            match (message, &mut importer) {
                (Message::Config { pid, mode, caps }, importer) => {
                    renew(importer, &caps)?;
                    is_own_legacy = pid == std::process::id() && mode == Mode::Legacy;
                    connection.send(&[Message::NeedData]);
                }
                (Message::HaveData(offer), Some(importer)) => {
                    let descriptor = inbox.descriptors.pop_front().filter(|_| matches!(offer.name, Name::Number(_)));
                    self.deliver(connection, importer, &offer, descriptor).map_err(|error| match error {
                        Error::Cuda(error) if is_own_legacy => {
                            Error::Failed(format!("{error}: within one process, the sender needs ipc-mode=mmap"))
                        }
                        other => other,
                    })?;
                }
                (Message::Eos, _) => return Ok(()),
                (other, _) => return Err(other.out_of_turn().into()),
            }
        }
    }

    fn deliver(
        &self,
        connection: &Arc<Connection>,
        importer: &mut Importer,
        offer: &Offer,
        descriptor: Option<OwnedFd>,
    ) -> Result<()> {
        let (frame, opened) = importer.import(offer, descriptor)?;
        // Before anyone can release the frame. nvcodec's sender ends only the streams of receivers
        // that are asking, so the next request goes with it.
        connection.send(&[Message::ReadDone, Message::NeedData]);
        let (connection, name) = (connection.clone(), offer.name);
        let mut buffer = frame.read_only_buffer(move |surface| {
            // After a failure, nothing reads the frame any more.
            let _ = surface.sync(true);
            connection.send(&[Message::Release(name)]);
        })?;
        metas::deserialize(&offer.metas, buffer.make_mut())?;

        let (caps, shape) = (importer.caps.clone(), importer.shape.clone());
        let mut state = self.shared.state.lock();
        state.queue.push_back(Delivery { buffer, caps, shape, time: offer.time, dropped: 0, opened: opened.into() });
        let oldest = (state.queue.len() > self.capacity).then(|| state.queue.pop_front()).flatten();
        if let Some((oldest, next)) = oldest.as_ref().zip(state.queue.front_mut()) {
            next.dropped += oldest.dropped + 1;
            next.opened += oldest.opened;
        }
        drop(state);
        self.shared.changed.notify_all();
        Ok(())
    }
}
