// SPDX-License-Identifier: MPL-2.0
//! The two launches that filter a layer with a large ratio ahead of its tiles. See `reduce.cu`.

use super::launch::Plan;
use super::planner::Planner;
use super::variant::Variant;
use crate::cuda::LaunchConfig;
use crate::kernels::abi::layers::{Axis, Params, Planes, Reduction, THREADS};
use crate::video::job::Layer;

const LINES: u32 = 4;
/// The number of the set that reads the first launch's floats.
const FLOATS: u32 = 4;
/// Threads that keep a large GPU busy.
const ENOUGH_THREADS: u32 = 200_000;
const GRID_DEPTH: usize = 65535;

impl Reduction {
    fn new(plan: &mut Plan, axis: Axis, along: usize, lines: u32) -> Self {
        let mut size = [lines; 2];
        size[along] = axis.last - axis.first + 1;
        let (result, pitch) = plan.reserve(size);
        let mut reduction = Reduction { axis, along: along as u32, lines, result, pitch, ..Default::default() };
        reduction.lanes_log2 = (axis.taps / 64)
            .max(ENOUGH_THREADS / reduction.teams())
            .clamp(1, axis.taps.div_ceil(4).min(THREADS))
            .ilog2();
        reduction
    }

    fn teams(&self) -> u32 {
        (self.axis.last - self.axis.first + 1) * self.lines.div_ceil(LINES)
    }
}

/// Those of one launch group, for the first launch and for the second.
#[derive(Default)]
pub struct Reductions([Vec<Reduction>; 2]);

impl Reductions {
    /// Returns the offset and the pitch of the set's samples in scratch memory.
    pub fn add(
        &mut self,
        plan: &mut Plan,
        set: usize,
        axes: &[Axis; 2],
        (frame, planes): (u32, Planes),
        weighted: bool,
    ) -> (u64, u32) {
        // Taps across are neighbours in memory, so they go first unless that would leave far more to keep.
        let along = usize::from(axes[1].step.abs() / 2 > axes[0].step.abs());
        let (own, other) = (axes[along], axes[1 - along]);
        let first = Reduction::new(plan, own, along, other.high - other.low + 1);
        self.0[0].push(Reduction {
            planes,
            set: set as u32,
            frame,
            weighted: weighted.into(),
            first_line: other.low,
            ..first
        });

        let mut second = Reduction { set: FLOATS, ..Reduction::new(plan, other, 1 - along, own.last - own.first + 1) };
        let skipped = u64::from(other.low) * if along == 0 { first.pitch.into() } else { 16 };
        (second.planes.offset[0], second.planes.pitch[0]) = (first.result.wrapping_sub(skipped), first.pitch);
        self.0[1].push(second);
        (second.result, second.pitch)
    }

    pub fn is_empty(&self) -> bool {
        self.0[0].is_empty()
    }

    /// Adds the launches, for layers that are like `first`.
    pub fn launch(&self, planner: &mut Planner, variant: &Variant, first: Option<&Layer>) {
        for reductions in self.0.iter().flat_map(|stage| stage.chunks(GRID_DEPTH)) {
            let blocks = reductions.iter().map(|each| each.teams().div_ceil(THREADS >> each.lanes_log2)).max();
            let config = LaunchConfig {
                blocks: [blocks.unwrap_or(1), 1, reductions.len() as u32],
                threads: [THREADS, 1],
                shared_bytes: THREADS * (LINES + 1) * 16,
                overlaps: false,
            };
            let params = Params { prelude: planner.plan.push(reductions), ..Default::default() };
            planner.plan.launches.push(planner.launch(variant, &variant.reduce, first, config, &params));
        }
    }
}
