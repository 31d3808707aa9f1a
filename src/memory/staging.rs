// SPDX-License-Identifier: MPL-2.0
//! Copies pageable frames into pinned memory, where the copy engine can read them.
//!
//! The driver would do this too, on one thread and while spinning. Registering a source's own
//! memory instead is not safe: nothing says when the source frees it or maps something else there.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Error, Frame, Result, Surface};
use crate::cuda::Context;
use crate::video::media::layout::{Layout, Plane};

/// Eight threads fill a PCIe 5 link.
const MOST_THREADS: usize = 8;
const SLICE_BYTES: usize = 3 << 20;
const BAND_BYTES: usize = 128 << 10;
/// Below this, waking other threads costs more than it saves.
const PARALLEL_BYTES: usize = 1 << 20;

/// The threads that help the streaming thread, which is one of `threads` itself.
fn start(threads: usize) -> std::result::Result<Arc<ThreadPool>, String> {
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads.saturating_sub(1).max(1))
        .thread_name(|_| "rscuda-stage".into())
        .build();
    pool.map(Arc::new).map_err(|error| format!("cannot start {threads} staging threads: {error}"))
}

/// Shared by every element that leaves the number to us, so that many streams do not multiply it.
static SHARED: LazyLock<std::result::Result<Arc<ThreadPool>, String>> =
    LazyLock::new(|| start(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS)));

#[derive(Default)]
pub struct Stager {
    threads: usize,
    helpers: Option<Arc<ThreadPool>>,
    /// The least recently used first. It grows to the number of frames in flight, which is bounded.
    slots: VecDeque<Arc<Surface>>,
}

impl Stager {
    /// 0 threads means as many as help.
    pub fn new(threads: usize) -> Self {
        Stager { threads, ..Self::default() }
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
        let work = Work::new(&slices);

        // This thread copies too. Were it to sleep instead, it would wake after the others had finished.
        let mut lead = || {
            slices.iter().zip(&work.unfinished).enumerate().try_for_each(|(index, ([_, slice], unfinished))| {
                while unfinished.load(Ordering::Acquire) > 0 {
                    if !work.copy_a_band() {
                        std::thread::yield_now();
                    }
                }
                send(slice, index, count)
            })
        };
        if self.threads == 1 || frame.bytes() < PARALLEL_BYTES {
            return lead();
        }
        let helpers = match &mut self.helpers {
            Some(helpers) => helpers,
            none => none
                .insert(if self.threads == 0 { SHARED.clone() } else { start(self.threads) }.map_err(Error::Failed)?),
        };
        helpers.in_place_scope(|scope| {
            (0..helpers.current_num_threads()).for_each(|_| scope.spawn(|_| while work.copy_a_band() {}));
            lead()
        })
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
}

impl Work {
    fn new(slices: &[[Frame; 2]]) -> Work {
        let mut work = Work { bands: Vec::new(), next: AtomicUsize::new(0), unfinished: Vec::new() };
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
            // SAFETY: the source is mapped and was checked against its buffer. The slot is idle and
            // dense, and each band goes to one thread.
            unsafe { std::ptr::copy_nonoverlapping(source as *const u8, target as *mut u8, together * from.row_bytes) };
        }
        self.unfinished[*slice].fetch_sub(1, Ordering::Release);
        true
    }
}
