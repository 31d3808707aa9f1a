// SPDX-License-Identifier: MPL-2.0
//! A pass's launches, which lack only the addresses of a run's memory.

use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::Pod;

use crate::cuda::{LaunchConfig, Texels};
use crate::kernels::abi::conversion::{Grade, Plane};
use crate::kernels::abi::layers::{Entry, INLINE_WORDS};
use crate::video::media::format::CHANNELS;

/// The sampler that drew a job. Of a job's passes, the latest in this order counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    #[default]
    Direct,
    Separable,
    Compose,
    Deinterlace,
    Debayer,
    Warp,
}

/// A file of `device`, with the constants that it is specialised for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    pub name: &'static str,
    pub constants: Arc<[u32]>,
}

impl Kernel {
    pub fn new(name: &'static str, spec: &impl Pod) -> Kernel {
        Kernel { name, constants: bytemuck::cast_slice(std::slice::from_ref(spec)).into() }
    }
}

/// What a run adds to a field of a parameter.
#[derive(Debug, Clone, Copy)]
pub(super) enum Relocation {
    /// One of [`Addresses::list`].
    Listed(usize),
    /// As many of those as a parameter has room for.
    List,
    RestOfList,
    Table,
    Weights,
    Scratch,
    /// The operations of the layer at this index.
    Grade(usize),
}

/// Where one run's memory is.
pub struct Addresses<'a> {
    /// Each image's base, and then each of the plan's textures.
    pub list: &'a [u64],
    /// A copy of the list from [`Addresses::INLINE`] on.
    pub rest_of_list: u64,
    pub table: u64,
    pub weights: u64,
    pub scratch: u64,
    /// By the index of each layer that [`Plan::graded_layers`] names.
    pub grades: &'a [(usize, Grade)],
}

impl Addresses<'_> {
    pub const INLINE: usize = INLINE_WORDS / 2;
}

/// Only a planner makes one, of a pass that it has checked. So the kernel touches only that pass's images.
pub struct Launch {
    pub kernel: Kernel,
    /// It gives the same bytes, for any geometry with nearly these ratios.
    pub faster: Option<Kernel>,
    pub config: LaunchConfig,
    /// It fills the plan's own memory, so only the first run needs it.
    pub once: bool,
    parameter: Vec<u64>,
    /// By their offsets in that.
    relocations: Vec<(usize, Relocation)>,
}

impl Launch {
    /// `parameter` is the kernel's.
    pub(super) fn new(kernel: Kernel, config: LaunchConfig, parameter: &impl Pod) -> Launch {
        let parameter = bytemuck::cast_slice(std::slice::from_ref(parameter)).into();
        Launch { kernel, faster: None, config, once: false, parameter, relocations: Vec::with_capacity(16) }
    }

    pub(super) fn relocate(mut self, fields: impl IntoIterator<Item = (usize, Relocation)>) -> Launch {
        self.relocations.extend(fields);
        self
    }

    /// For each channel's plane at `offset`, the place in the list of what its address counts from.
    pub(super) fn relocate_planes(self, offset: usize, listed: [usize; CHANNELS]) -> Launch {
        let address = |c: usize| offset + c * size_of::<Plane>() + offset_of!(Plane, address);
        self.relocate((0..CHANNELS).map(|c| (address(c), Relocation::Listed(listed[c]))))
    }

    /// Leaves in `words` the parameter for one run.
    pub fn bind(&self, at: &Addresses, words: &mut Vec<u64>) {
        words.clone_from(&self.parameter);
        for &(offset, relocation) in &self.relocations {
            let values: &[u64] = match relocation {
                Relocation::Listed(index) => &at.list[index..=index],
                Relocation::List => &at.list[..at.list.len().min(Addresses::INLINE)],
                Relocation::RestOfList => &[at.rest_of_list],
                Relocation::Table => &[at.table],
                Relocation::Weights => &[at.weights],
                Relocation::Scratch => &[at.scratch],
                Relocation::Grade(layer) => {
                    let grade = at.grades.iter().find(|(own, _)| *own == layer);
                    grade.map_or(&[], |(_, grade)| bytemuck::cast_slice(std::slice::from_ref(grade)))
                }
            };
            words[offset / 8..].iter_mut().zip(values).for_each(|(word, value)| *word = word.wrapping_add(*value));
        }
    }
}

#[derive(Default)]
pub struct Plan {
    pub launches: Vec<Launch>,
    pub path: Path,
    /// Each with its input. The address counts from that one's base.
    pub textures: Vec<(usize, Texels)>,
    /// The descriptors.
    pub table: Vec<u32>,
    /// These follow the descriptors on the device.
    pub weights_bytes: u32,
    pub scratch_bytes: u64,
}

impl Plan {
    fn relocations(&self) -> impl Iterator<Item = Relocation> {
        self.launches.iter().flat_map(|launch| &launch.relocations).map(|&(_, relocation)| relocation)
    }

    pub fn reads_table(&self) -> bool {
        self.relocations().any(|relocation| matches!(relocation, Relocation::Table))
    }

    pub fn graded_layers(&self) -> impl Iterator<Item = usize> {
        self.relocations()
            .filter_map(|relocation| if let Relocation::Grade(layer) = relocation { Some(layer) } else { None })
    }

    /// Adds descriptors, and returns their offset.
    pub(super) fn push<T: Pod>(&mut self, items: &[T]) -> u32 {
        let offset = self.table.len() as u32 * 4;
        self.table.extend_from_slice(bytemuck::cast_slice(items));
        offset
    }

    pub(super) fn set_entry(&mut self, index: usize, entry: Entry) {
        bytemuck::cast_slice_mut(&mut self.table[index * 4..][..4])[0] = entry;
    }

    /// The offset and the pitch of so many pixels of four floats, in scratch memory.
    pub(super) fn reserve(&mut self, [width, height]: [u32; 2]) -> (u64, u32) {
        let offset = self.scratch_bytes;
        self.scratch_bytes += u64::from(width) * u64::from(height) * 16;
        (offset, width * 16)
    }
}
