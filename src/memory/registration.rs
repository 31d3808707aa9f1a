// SPDX-License-Identifier: MPL-2.0
//! Registers pageable memory that comes back, so that the copy engine reads it where it is. The pages are the
//! application's, so that happens only if it asks.
//!
//! A registration lives in its GstMemory's qdata, which is destroyed before the bytes are freed and before a wrapped
//! memory's owner is told. It also ends when the element that made it stops.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::{Error, Frame, Qdata, Result, Surface};
use crate::cuda::{Context, RegisteredMemory};
use crate::log::CAT;
use crate::video::media::layout::Layout;

/// A smaller frame is staged in less time than it takes to hold its buffer on another thread.
const SMALLEST_FRAME: usize = 256 << 10;
/// How often a memory's bytes are staged before it is registered: at first, and at most.
const ROUNDS: [usize; 2] = [2, 1024];
/// Ending a registration waits for the whole context, so one that serves fewer frames did not pay.
const WORTHWHILE_FRAMES: usize = 16;
/// Other allocators may give another address at each map.
const FIXED_ADDRESSES: [&str; 2] = ["SystemMemory", "RustGlobalAllocatorMemory"];

static BUDGET: LazyLock<usize> = LazyLock::new(|| {
    let mebibytes = std::env::var("GST_RSCUDA_REGISTER_MIB").ok().and_then(|text| text.trim().parse().ok());
    mebibytes.unwrap_or(1024usize).saturating_mul(1 << 20)
});
static SPENT: AtomicUsize = AtomicUsize::new(0);

/// In the whole process.
pub fn registered_bytes() -> usize {
    SPENT.load(Ordering::Relaxed)
}

/// Bytes of the budget.
struct Charge(usize);

impl Charge {
    fn new(bytes: usize) -> Option<Charge> {
        let spend = |spent: usize| spent.checked_add(bytes).filter(|&total| total <= *BUDGET);
        SPENT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).ok().map(|_| Charge(bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        SPENT.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// What is known of one memory and its shares.
#[derive(Default)]
struct Record {
    /// Bytes, since the last try to register it.
    staged: usize,
    refusals: u32,
    frames: usize,
    surface: Option<Arc<Surface>>,
}

/// Dropping it ends the registration. That happens under the lock, so that the bytes are not freed meanwhile.
#[derive(Default)]
struct Registration(Arc<Mutex<Record>>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.lock().surface = None;
    }
}

fn record_of(memory: &gst::MemoryRef) -> &Arc<Mutex<Record>> {
    static KEY: Qdata<Registration> = Qdata::new();
    &KEY.get(memory).unwrap_or_else(|| KEY.get_or_insert(memory, Registration::default())).0
}

/// Whether all of `bytes` are writable, private and in no file. A file's pages can be replaced under a registration.
fn is_anonymous(bytes: Range<usize>) -> std::io::Result<bool> {
    let maps = std::fs::read("/proc/self/maps")?;
    let anonymous = |line: &str| {
        let [range, "rw-p", _, _, "0", ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let (start, end) = range.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let extend = |reached, mapping: Range<usize>| if mapping.contains(&reached) { mapping.end } else { reached };
    Ok(String::from_utf8_lossy(&maps).lines().filter_map(anonymous).fold(bytes.start, extend) >= bytes.end)
}

/// # Safety
/// The bytes outlive the result.
unsafe fn register(context: &Arc<Context>, address: usize, size: usize) -> Result<Arc<Surface>> {
    let failed = |reason: &str| Error::Failed(reason.into());
    let charge = Charge::new(size).ok_or_else(|| failed("GST_RSCUDA_REGISTER_MIB leaves no room"))?;
    if !is_anonymous(address..address + size).map_err(|error| failed(&error.to_string()))? {
        return Err(failed("they are shared, read-only or mapped from a file"));
    }
    // SAFETY: the caller's promise.
    let memory = unsafe { RegisteredMemory::new(context, address as u64, size) }?;
    Ok(Surface::registered(context, memory, size, charge))
}

/// One element's registrations. It makes and uses none until it is enabled.
pub struct Registrar {
    enabled: bool,
    made: Vec<Registration>,
    rounds: usize,
}

impl Default for Registrar {
    fn default() -> Self {
        Registrar { enabled: false, made: Vec::new(), rounds: ROUNDS[0] }
    }
}

impl Registrar {
    /// Turning it off ends its registrations.
    pub fn set_enabled(&mut self, enabled: bool) {
        if enabled != self.enabled {
            *self = Registrar { enabled, ..Self::default() };
        }
    }

    /// A pageable frame where it is, if its memory is registered or has come back often enough to be. It holds `buffer`.
    pub fn frame(&mut self, context: &Arc<Context>, buffer: &gst::Buffer, layout: &Layout) -> Result<Option<Frame>> {
        let bytes: usize = layout.planes.iter().map(|plane| plane.row_bytes * plane.rows).sum();
        let direct = layout.planes.iter().all(|plane| plane.stride >= 0 && plane.holder(buffer).is_some());
        if !self.enabled || bytes < SMALLEST_FRAME || !direct {
            return Ok(None);
        }
        let surfaces: Vec<_> = buffer.iter_memories().map(|memory| self.surface(context, memory)).collect();
        Ok(Frame::in_memories(buffer, layout, |index| Ok(surfaces[index].clone()))?.map(|frame| frame.holding(buffer)))
    }

    /// Forgets the memories that are gone, and grows slower to register if they went too soon.
    fn review(&mut self) {
        for gone in self.made.extract_if(.., |registration| Arc::strong_count(&registration.0) == 1) {
            let paid = gone.0.lock().frames >= WORTHWHILE_FRAMES;
            self.rounds = if paid { self.rounds / 2 } else { self.rounds * 2 }.clamp(ROUNDS[0], ROUNDS[1]);
        }
    }

    fn surface(&mut self, context: &Arc<Context>, memory: &gst::MemoryRef) -> Option<Arc<Surface>> {
        let whole = memory.parent().unwrap_or(memory);
        if !FIXED_ADDRESSES.iter().any(|&name| whole.is_type(name)) {
            return None;
        }
        let address = memory.map_readable().ok()?.as_ptr() as usize - memory.offset();
        let shared = record_of(whole);
        let mut record = shared.lock();
        if record.surface.is_none() {
            self.review();
            // Bytes are counted, since a parent whose shares are each seen once does not come back.
            if record.staged / whole.size().max(1) < self.rounds << (3 * record.refusals).min(24) {
                record.staged += memory.size();
                return None;
            }
            record.staged = 0;
            // SAFETY: the memory's qdata drops the surface before the bytes go, and a frame of it holds its buffer.
            match unsafe { register(context, address, whole.maxsize()) } {
                Ok(surface) => record.surface = Some(surface),
                Err(error) => {
                    gst::info!(CAT, "Not registering {} bytes at {address:#x}: {error}", whole.maxsize());
                    record.refusals += 1;
                    return None;
                }
            }
            self.made.push(Registration(shared.clone()));
        }
        record.frames += 1;
        record.surface.clone().filter(|surface| surface.address == address as u64)
    }
}
