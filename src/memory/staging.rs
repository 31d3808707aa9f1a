// SPDX-License-Identifier: MPL-2.0
//! Copies pageable frames into pinned memory, where the copy engine can read them.
//!
//! The driver would do this too, on one thread and while spinning. No thread here spins.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread::Thread;

use super::{Error, Frame, Result, Surface};
use crate::cuda::Context;
use crate::video::media::layout::{Layout, Plane};

/// More would finish sooner, but each costs a wake-up and slows the others.
const MOST_THREADS: usize = 4;
const SLICE_BYTES: usize = 3 << 20;
const BAND_BYTES: usize = 128 << 10;
/// A thread is woken only for this much.
const THREAD_BYTES: usize = 1 << 20;

/// The threads that help the streaming thread. Each ends with its channel. A work-stealing pool's would spin.
type Helpers = Arc<[mpsc::Sender<Arc<Work>>]>;

/// The streaming thread is one of `threads` itself.
fn start(threads: usize) -> std::result::Result<Helpers, String> {
    let helper = |_| {
        let (sender, inbox) = mpsc::channel::<Arc<Work>>();
        let help = move || inbox.into_iter().for_each(|work| while work.copy_a_band() {});
        std::thread::Builder::new().name("rscuda-stage".into()).spawn(help).map(|_| sender)
    };
    let helpers: std::io::Result<Helpers> = (1..threads).map(helper).collect();
    helpers.map_err(|error| format!("cannot start {threads} staging threads: {error}"))
}

/// Shared by every element that leaves the number to us, so that many streams do not multiply it.
static SHARED: LazyLock<std::result::Result<Helpers, String>> =
    LazyLock::new(|| start(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS)));

#[derive(Default)]
pub struct Stager {
    threads: usize,
    helpers: Option<Helpers>,
    /// The least recently used first. It grows to the number of frames in flight, which is bounded.
    slots: VecDeque<Arc<Surface>>,
}

impl Stager {
    /// 0 threads means as many as help.
    pub fn new(threads: usize) -> Self {
        Stager { threads, ..Self::default() }
    }

    fn helpers(&mut self) -> Result<&Helpers> {
        Ok(match &mut self.helpers {
            Some(helpers) => helpers,
            none => none
                .insert(if self.threads == 0 { SHARED.clone() } else { start(self.threads) }.map_err(Error::Failed)?),
        })
    }

    fn slot(&mut self, context: &Arc<Context>, size: usize) -> Result<Arc<Surface>> {
        self.slots.retain(|slot| slot.size == size);
        match self.slots.front() {
            Some(oldest) if oldest.is_idle()? => self.slots.rotate_left(1),
            _ => self.slots.push_back(Surface::pinned(context, size)?),
        }
        Ok(self.slots[self.slots.len() - 1].clone())
    }

    /// Copies `frame`, which the CPU can read, into pinned memory. As each slice is complete, `send`
    /// gets it with its index and the number of slices, so that it crosses the bus during the rest.
    pub fn stage(
        &mut self,
        context: &Arc<Context>,
        frame: &Frame,
        mut send: impl FnMut(&Frame, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let layout = Layout { planes: frame.planes().iter().copied().collect() }.dense();
        let staged = Frame::in_surface(&self.slot(context, frame.bytes())?, &layout);
        let count = frame.bytes().div_ceil(SLICE_BYTES).min(frame.planes()[0].rows);
        let slices: Vec<_> = (0..count).map(|index| [frame, &staged].map(|side| side.slice(index, count))).collect();
        let (wanted, large) = ((frame.bytes() / THREAD_BYTES).saturating_sub(1), frame.bytes() > THREAD_BYTES);
        let work = Arc::new(Work::new(&slices, large));
        let copying = Copying(&work);
        if wanted > 0 {
            self.helpers()?.iter().take(wanted).for_each(|helper| drop(helper.send(work.clone())));
        }
        // This thread copies too. Were it to sleep instead, it would wake after the others had finished.
        slices.iter().enumerate().try_for_each(|(index, [_, slice])| {
            copying.0.finish(index);
            send(slice, index, count)
        })
    }
}

/// Dropping it finishes every band, so that no error and no panic leaves a helper on a frame that is no longer mapped.
struct Copying<'a>(&'a Work);

impl Drop for Copying<'_> {
    fn drop(&mut self) {
        (0..self.0.unfinished.len()).for_each(|slice| self.0.finish(slice));
    }
}

/// Rows that one thread copies in one go. The planes' offsets are addresses.
struct Band {
    slice: usize,
    planes: [Plane; 2],
    rows: Range<usize>,
}

/// One frame's bands, which threads take in order.
struct Work {
    bands: Vec<Band>,
    next: AtomicUsize,
    /// Bands, for each slice.
    unfinished: Vec<AtomicUsize>,
    /// It is woken as each slice is complete.
    streaming_thread: Thread,
    /// The frame would push everything else out of the cache.
    large: bool,
}

impl Work {
    fn new(slices: &[[Frame; 2]], large: bool) -> Work {
        let streaming_thread = std::thread::current();
        let mut work =
            Work { bands: Vec::new(), next: AtomicUsize::new(0), unfinished: Vec::new(), streaming_thread, large };
        for (slice, [from, to]) in slices.iter().enumerate() {
            let before = work.bands.len();
            for (&from, &to) in from.planes().iter().zip(to.planes()) {
                let height = (BAND_BYTES / from.row_bytes).max(1);
                let band =
                    |first: usize| Band { slice, planes: [from, to], rows: first..from.rows.min(first + height) };
                work.bands.extend((0..from.rows).step_by(height).map(band));
            }
            work.unfinished.push(AtomicUsize::new(work.bands.len() - before));
        }
        work
    }

    /// False if none is left to start.
    fn copy_a_band(&self) -> bool {
        let Some(Band { slice, planes: [from, to], rows }) = self.bands.get(self.next.fetch_add(1, Ordering::Relaxed))
        else {
            return false;
        };
        let together = if from.stride == to.stride { rows.len() } else { 1 };
        for row in rows.clone().step_by(together) {
            let [source, target] =
                [from, to].map(|plane| plane.offset.wrapping_add_signed(row as isize * plane.stride));
            let copy = if self.large { copy_past_the_cache } else { std::ptr::copy_nonoverlapping };
            // SAFETY: the source was checked against its buffer, and `stage` keeps it mapped until every band is
            // finished. The slot is idle and dense, and each band goes to one thread.
            unsafe { copy(source as *const u8, target as *mut u8, together * from.row_bytes) };
        }
        if self.unfinished[*slice].fetch_sub(1, Ordering::Release) == 1 {
            self.streaming_thread.unpark();
        }
        true
    }

    /// For the streaming thread: copies, or else sleeps, until a slice is complete.
    fn finish(&self, slice: usize) {
        while self.unfinished[slice].load(Ordering::Acquire) > 0 {
            if !self.copy_a_band() {
                std::thread::park();
            }
        }
    }
}

/// An ordinary store first reads its line, which is a third of a copy's traffic. Four parts go side by side, since the
/// processor's prefetching stops at the end of each page.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[cfg(target_arch = "x86_64")]
unsafe fn copy_past_the_cache(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let start = to.align_offset(64).min(bytes);
    let part = (bytes - start) / 256 * 64;
    let end = start + 4 * part;
    // SAFETY: the caller's promise. The streamed stores are aligned, and fenced before anyone hears of them.
    unsafe {
        std::ptr::copy_nonoverlapping(from, to, start);
        for line in (start..start + part).step_by(64) {
            for at in (0..16).map(|n| line + n / 4 * part + n % 4 * 16) {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        std::ptr::copy_nonoverlapping(from.add(end), to.add(end), bytes - end);
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
use std::ptr::copy_nonoverlapping as copy_past_the_cache;
