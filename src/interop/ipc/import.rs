// SPDX-License-Identifier: MPL-2.0
//! Opens the sender's allocations, checks their layouts, and keeps them open for its next round.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use super::wire::{FIRST_LASTING_NUMBER, Name, Offer, Placement};
use crate::cuda::{IpcMemory, Owner, VirtualMemory};
use crate::memory::{Error, Gpu, ImportedFrame, Observer, Result, Surface};
use crate::video::media::layout::Shape;
use crate::video::refuse;

/// An allocation that this many frames have not used is closed: the sender may have freed it, and
/// its memory stays taken for as long as it is open here.
const PATIENCE: u64 = 64;

struct Entry {
    name: Name,
    placement: Placement,
    descriptor: Option<OwnedFd>,
    frame: Arc<ImportedFrame>,
    last_used: u64,
}

/// False too where the kernel will not say. All of the driver's descriptors have one inode.
fn is_same_file(one: &OwnedFd, other: &OwnedFd) -> bool {
    const KCMP_FILE: libc::c_long = 0;
    let [pid, one, other] = [std::process::id() as i32, one.as_raw_fd(), other.as_raw_fd()].map(libc::c_long::from);
    // SAFETY: takes no pointers.
    unsafe { libc::syscall(libc::SYS_kcmp, pid, pid, KCMP_FILE, one, other) == 0 }
}

impl Entry {
    fn is(&self, offer: &Offer, descriptor: Option<&OwnedFd>) -> bool {
        let lasting = !matches!(self.name, Name::Number(..FIRST_LASTING_NUMBER));
        (self.name, self.placement) == (offer.name, offer.placement)
            && (lasting || self.descriptor.as_ref().zip(descriptor).is_some_and(|(own, new)| is_same_file(own, new)))
    }
}

/// For one stream of frames with the same caps.
pub struct Importer {
    gpu: Arc<Gpu>,
    observer: Arc<dyn Observer>,
    pub caps: gst::Caps,
    pub shape: Arc<Shape>,
    /// The least recently used comes first.
    entries: VecDeque<Entry>,
    frames: u64,
}

impl Importer {
    pub fn new(gpu: &Arc<Gpu>, observer: &Arc<dyn Observer>, (caps, shape): (gst::Caps, Shape)) -> Self {
        let (gpu, observer) = (gpu.clone(), observer.clone());
        Importer { gpu, observer, caps, shape: Arc::new(shape), entries: VecDeque::new(), frames: 0 }
    }

    /// The frame, and whether it had to be opened.
    pub fn import(&mut self, offer: &Offer, descriptor: Option<OwnedFd>) -> Result<(Arc<ImportedFrame>, bool)> {
        self.frames += 1;
        let known = self.entries.iter().position(|entry| entry.is(offer, descriptor.as_ref()));
        let (frame, descriptor) = match known.and_then(|index| self.entries.remove(index)) {
            Some(entry) => (entry.frame, entry.descriptor),
            None => {
                self.entries.retain(|entry| entry.name != offer.name);
                let opened = match self.open(offer, descriptor.as_ref()) {
                    // The driver refuses a handle that overlaps an open one which the sender has freed.
                    Err(Error::Cuda(_)) if !self.entries.is_empty() => {
                        self.entries.clear();
                        self.open(offer, descriptor.as_ref())
                    }
                    other => other,
                };
                (opened?, descriptor)
            }
        };
        frame.surface().written_elsewhere();
        let Offer { name, placement, .. } = *offer;
        self.entries.push_back(Entry { name, placement, descriptor, frame: frame.clone(), last_used: self.frames });
        self.entries.retain(|entry| self.frames - entry.last_used < PATIENCE);
        Ok((frame, known.is_none()))
    }

    fn open(&self, offer: &Offer, descriptor: Option<&OwnedFd>) -> Result<Arc<ImportedFrame>> {
        let (Placement { size, allocated, pitch, offsets }, context) = (offer.placement, &self.gpu.context);
        let (size, allocated, mut layout) = (size as usize, allocated as usize, self.shape.layout.clone());
        for (plane, offset) in layout.planes.iter_mut().zip(offsets) {
            (plane.offset, plane.stride) = (offset as usize, pitch as isize);
        }
        if i32::try_from(pitch).is_err() {
            refuse!("the sender's frame has a pitch of {pitch} bytes");
        }
        layout.check(size, "the sender's layout")?;

        let (address, owner): (u64, Owner) = match (&offer.name, descriptor) {
            (Name::Handle(handle), _) => {
                let memory = IpcMemory::open(context, handle)?;
                (memory.address(), Box::new(memory))
            }
            (Name::Number(_), Some(descriptor)) => {
                let unit = context.granularity()?;
                if allocated < size || !allocated.is_multiple_of(unit) {
                    refuse!("the sender's allocation of {allocated} bytes is not {size} or more in units of {unit}");
                }
                let memory = VirtualMemory::import(context, descriptor.as_fd(), allocated).map_err(|error| {
                    Error::Failed(format!("the sender's descriptor does not map as {allocated} bytes: {error}"))
                })?;
                (memory.address(), Box::new(memory))
            }
            (Name::Number(_), None) => refuse!("a frame came without its descriptor"),
        };
        let extent = context.extent(address)?;
        if size > extent {
            refuse!("the sender's frame takes {size} bytes, but its memory has {extent}");
        }
        // SAFETY: the driver has mapped that many bytes, until `owner` is dropped.
        let surface = unsafe { Surface::foreign(context, address, size, owner) };
        let info = self.shape.info_with(&layout, size)?;
        Ok(Arc::new(ImportedFrame::new(&[surface], Some(info), &self.gpu, Some(self.observer.clone()))))
    }
}
