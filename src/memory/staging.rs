// SPDX-License-Identifier: MPL-2.0
//! Copies pageable frames into pinned memory, where the copy engine can read them.
//!
//! The driver would do this too, on one thread and while spinning. Registering a source's own
//! memory instead is not safe: nothing says when the source frees it or maps something else there.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Error, Frame, Result, Surface};
use crate::cuda::Context;
use crate::video::layout::{Layout, Plane};

/// Eight threads fill a PCIe 5 link.
const MOST_THREADS: usize = 8;
const BAND_BYTES: usize = 256 << 10;
/// Below this, waking other threads costs more than it saves.
const PARALLEL_BYTES: usize = 1 << 20;

fn start(threads: usize) -> std::result::Result<Arc<ThreadPool>, String> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "rscuda-stage".into()).build();
    pool.map(Arc::new).map_err(|error| format!("cannot start {threads} staging threads: {error}"))
}

/// Shared by every element that leaves the number to us, so that many streams do not multiply it.
static SHARED: LazyLock<std::result::Result<Arc<ThreadPool>, String>> =
    LazyLock::new(|| start(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS)));

#[derive(Default)]
pub struct Stager {
    threads: usize,
    workers: Option<Arc<ThreadPool>>,
    /// The least recently used first. It grows to the number of frames in flight, which is bounded.
    slots: VecDeque<Arc<Surface>>,
}

impl Stager {
    /// 0 threads means as many as help.
    pub fn new(threads: usize) -> Self {
        Stager { threads, ..Self::default() }
    }

    fn slot(&mut self, context: &Arc<Context>, size: usize) -> Result<Arc<Surface>> {
        // The slices of a frame differ a little in size.
        self.slots.retain(|slot| (size..=2 * size).contains(&slot.size));
        match self.slots.front() {
            Some(oldest) if oldest.is_idle()? => self.slots.rotate_left(1),
            _ => self.slots.push_back(Surface::pinned(context, size + size / 16)?),
        }
        Ok(self.slots[self.slots.len() - 1].clone())
    }

    /// A pinned copy of `frame`, which the CPU can read.
    pub fn stage(&mut self, context: &Arc<Context>, frame: &Frame) -> Result<Frame> {
        let layout = Layout { planes: frame.planes().iter().copied().collect() }.dense();
        let slot = self.slot(context, frame.bytes())?;
        // SAFETY: the slot is idle, and nobody else can reach it.
        let mut rest = unsafe { std::slice::from_raw_parts_mut(slot.address as *mut u8, slot.size) };
        let mut bands = Vec::new();
        for plane in frame.planes() {
            let rows = (BAND_BYTES / plane.row_bytes).max(1);
            let whole = rest.split_off_mut(..plane.row_bytes * plane.rows).unwrap_or_default();
            bands.extend(
                whole.chunks_mut(rows * plane.row_bytes).enumerate().map(|(index, band)| (plane, index * rows, band)),
            );
        }
        let copy = |(plane, first, band): (&Plane, usize, &mut [u8])| {
            let run = if plane.stride == plane.row_bytes as isize { band.len() } else { plane.row_bytes };
            for (row, to) in (first..).zip(band.chunks_mut(run)) {
                let from = plane.offset.wrapping_add_signed(row as isize * plane.stride);
                // SAFETY: the frame keeps its rows mapped, and they were checked against the buffer.
                to.copy_from_slice(unsafe { std::slice::from_raw_parts(from as *const u8, run) });
            }
        };
        if self.threads == 1 || frame.bytes() < PARALLEL_BYTES {
            bands.into_iter().for_each(copy);
        } else {
            let workers = match &mut self.workers {
                Some(workers) => workers,
                none => none.insert(
                    if self.threads == 0 { SHARED.clone() } else { start(self.threads) }.map_err(Error::Failed)?,
                ),
            };
            workers.install(|| bands.into_par_iter().for_each(copy));
        }
        Ok(Frame::in_surface(&slot, &layout))
    }
}
