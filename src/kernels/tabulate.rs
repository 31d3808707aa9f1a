// SPDX-License-Identifier: MPL-2.0
//! The launch that computes a steady job's weights once, for all its frames. See `separable.cu`.

use bytemuck::{Pod, Zeroable};

use super::compiler::Kernel;
use super::descriptor::{Axis, CELL, Params, THREADS, Table};
use super::kind::Kind;
use super::launch::Launch;
use crate::cuda::LaunchConfig;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tabulation {
    axis: Axis,
    down: u32,
    window: u32,
    unused: [u32; 2],
}

/// The tables of one launch, each for this many samples.
pub struct Tabulations {
    samples: u32,
    tables: Vec<Tabulation>,
}

impl Tabulations {
    /// For layers that cover `size` pixels. A block reads its whole tile's weights, also past the picture's edge.
    pub fn new(size: [u32; 2], cells_log2: [u32; 2]) -> Self {
        let tile = CELL << cells_log2[0].max(cells_log2[1]);
        Tabulations { samples: size[0].max(size[1]).next_multiple_of(tile.max(THREADS)), tables: Vec::new() }
    }

    pub fn pitch(&self) -> u32 {
        self.samples * 4
    }

    /// The offset of the weights from sample `first` on. Layers that differ only in their place share them.
    pub fn add(&mut self, table: &mut Table, axis: &Axis, first: u32, down: bool, window: Option<u32>) -> u32 {
        let axis = Axis { first: axis.first - first, last: axis.last - first, table_at: 0, layout: [0; 2], ..*axis };
        let same = |known: &&Tabulation| {
            (known.down, known.window) == (down.into(), window.unwrap_or(0))
                && Axis { table_at: 0, ..known.axis } == axis
        };
        if let Some(known) = self.tables.iter().find(same) {
            return known.axis.table_at;
        }
        let table_at = table.weights_bytes;
        table.weights_bytes += (window.unwrap_or(axis.folded_taps()) + 1) * self.pitch();
        self.tables.push(Tabulation {
            axis: Axis { table_at, ..axis },
            down: down.into(),
            window: window.unwrap_or(0),
            unused: [0; 2],
        });
        table_at
    }

    pub fn launch(&self, kind: &Kind, kernel: Kernel, table: &mut Table) -> Launch {
        let mut params = Params::zeroed();
        (params.prelude, params.weights_pitch) = (table.push(&self.tables), self.pitch());
        let blocks = [self.tables.len() as u32, self.samples / THREADS, 1];
        let config = LaunchConfig { blocks, threads: [THREADS, 1], shared_bytes: 0, overlaps: false };
        Launch::layers(kind, kernel, config, params).only_once()
    }
}
