// SPDX-License-Identifier: MPL-2.0
//! The sender: a thread that listens and hears the receivers out.
//!
//! A frame is sent from the streaming thread to each receiver that has asked, which saves a wake-up.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::socket::{self, Listener, Wakeup};
use super::subscriber::{SharedFrame, Subscriber};
use super::{Mode, wire};

const MAX_RECEIVERS: usize = 64;
/// How long a stop waits for the receivers to take their last frames and give them back.
const LINGER: Duration = Duration::from_secs(2);
/// The pause after a failure that only time can mend, such as having no descriptor left.
const RETRY: Duration = Duration::from_millis(50);

#[derive(Default)]
struct State {
    /// Only the thread adds and removes them.
    subscribers: Vec<Subscriber>,
    /// What a new receiver starts with.
    newest: Option<Arc<SharedFrame>>,
    deadline: Option<Instant>,
}

struct Shared {
    state: Mutex<State>,
    wakeup: Wakeup,
}

/// Dropping it ends every receiver's stream.
pub struct Server {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// `complain` hears why a receiver was sent away.
    pub fn start(
        path: &Path,
        permissions: u32,
        mode: Mode,
        complain: impl Fn(&str) + Send + 'static,
    ) -> io::Result<Server> {
        let listener = Listener::bind(path, permissions)?;
        let shared = Arc::new(Shared { state: Mutex::default(), wakeup: Wakeup::new()? });
        let own = shared.clone();
        let thread = std::thread::Builder::new().name("rscuda-ipc-send".into()).spawn(move || {
            while own.serve(&listener, mode, &complain) {}
            own.state.lock().subscribers.iter_mut().for_each(Subscriber::dismiss);
        })?;
        Ok(Server { shared, thread: Some(thread) })
    }

    /// Returns how many receivers miss a frame to make room for this one.
    pub fn publish(&self, frame: SharedFrame) -> u64 {
        let (frame, mut state, mut missed) = (Arc::new(frame), self.shared.state.lock(), 0);
        for subscriber in &mut state.subscribers {
            missed += u64::from(subscriber.enqueue(&frame));
            subscriber.write(false);
        }
        if state.subscribers.iter().any(Subscriber::has_unsent) {
            self.shared.wakeup.signal();
        }
        state.newest = Some(frame);
        missed
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.state.lock().deadline = Some(Instant::now() + LINGER);
        self.shared.wakeup.signal();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// Sleeps until something happens. Returns whether each subscriber, then the listener, needs reading.
    fn sleep(&self, listener: &Listener) -> Vec<bool> {
        let state = self.state.lock();
        let interest = |unsent| if unsent { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let sockets: Vec<_> =
            state.subscribers.iter().map(|one| (one.socket.clone(), interest(one.has_unsent()))).collect();
        let left = state.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        drop(state);

        let own = [&listener.socket, &self.wakeup.0].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        let mut watched: Vec<_> =
            sockets.iter().map(|(socket, flags)| PollFd::new(socket, *flags)).chain(own).collect();
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        if poll(&mut watched, timeout.as_ref()).is_err_and(|error| error != Errno::INTR) {
            std::thread::sleep(RETRY);
        }
        let mut ready: Vec<_> = watched.iter().map(|one| !(one.revents() - PollFlags::OUT).is_empty()).collect();
        if ready.pop() == Some(true) {
            self.wakeup.clear();
        }
        ready
    }

    /// One round. Returns false after the last.
    fn serve(&self, listener: &Listener, mode: Mode, complain: &impl Fn(&str)) -> bool {
        let mut ready = self.sleep(listener);
        let arrival = ready
            .pop()
            .filter(|&ready| ready)
            .and_then(|_| listener.accept().inspect_err(|_| std::thread::sleep(RETRY)).ok());
        let (mut ready, mut complaints) = (ready.into_iter(), Vec::new());

        let mut state = self.state.lock();
        let State { subscribers, newest, deadline } = &mut *state;
        subscribers.retain_mut(|subscriber| {
            ready.next() != Some(true) || subscriber.read().map_err(|refusal| complaints.push(refusal.0)) == Ok(true)
        });
        match arrival {
            Some(socket) if subscribers.len() >= MAX_RECEIVERS => {
                // A new socket has room for it. If the receiver has left, nobody is to be told.
                let _ = socket::send(&socket, &wire::no_room(mode, MAX_RECEIVERS).encode(), None);
                complaints.push(format!("there are {MAX_RECEIVERS} already"))
            }
            Some(socket) => subscribers.push(Subscriber::new(socket, mode, newest.clone())),
            None => (),
        }
        subscribers.iter_mut().for_each(|subscriber| subscriber.write(deadline.is_some()));
        let over = deadline.is_some_and(|at| at <= Instant::now() || subscribers.iter().all(Subscriber::is_finished));
        drop(state);

        complaints.iter().for_each(|complaint| complain(complaint));
        !over
    }
}
