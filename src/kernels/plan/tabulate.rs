// SPDX-License-Identifier: MPL-2.0
//! The launch that computes the weights of static geometry once, for all its frames. See `separable.cu`.

use super::launch::Plan;
use crate::cuda::LaunchConfig;
use crate::kernels::abi::layers::{Axis, CELL, Params, THREADS, Tabulation};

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
    pub fn add(&mut self, plan: &mut Plan, axis: &Axis, first: u32, down: bool, window: Option<u32>) -> u32 {
        let axis = Axis { first: axis.first - first, last: axis.last - first, table_at: 0, layout: [0; 2], ..*axis };
        let same = |known: &&Tabulation| {
            (known.down, known.window) == (down.into(), window.unwrap_or(0))
                && Axis { table_at: 0, ..known.axis } == axis
        };
        if let Some(known) = self.tables.iter().find(same) {
            return known.axis.table_at;
        }
        let table_at = plan.weights_bytes;
        plan.weights_bytes += (window.unwrap_or(axis.folded_taps()) + 1) * self.pitch();
        self.tables.push(Tabulation {
            axis: Axis { table_at, ..axis },
            down: down.into(),
            window: window.unwrap_or(0),
            unused: [0; 2],
        });
        table_at
    }

    pub fn launch(&self, plan: &mut Plan) -> (LaunchConfig, Params) {
        let blocks = [self.tables.len() as u32, self.samples / THREADS, 1];
        let config = LaunchConfig { blocks, threads: [THREADS, 1], shared_bytes: 0, overlaps: false };
        (config, Params { prelude: plan.push(&self.tables), weights_pitch: self.pitch(), ..Default::default() })
    }
}
