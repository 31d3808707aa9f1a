// SPDX-License-Identifier: MPL-2.0
//! How the separable kernel divides the output among blocks, and the tables that follow from that.

use super::abi::WEIGHT_SCALE;
use crate::video::job::filter::Table;
use crate::video::job::plan::Step;
use crate::video::media::format::Format;

pub const THREADS: u32 = 256;
const BATCH: u32 = 4;
const MOST_ROUNDS: u32 = 6;
/// What every GPU gives a block without being asked.
const SHARED_LIMIT: u32 = 48 << 10;
/// Fewer blocks than this leave a large GPU partly idle.
const ENOUGH_BLOCKS: u32 = 256;
/// The tables run this far past the frame's edge, to serve any tile.
const LARGEST_TILE: [u32; 2] = [384, 64];

/// One class of source channels on one grid of the output.
pub struct Pass {
    pub grid: usize,
    pub class: usize,
    /// Across and down.
    pub filters: [Table; 2],
    members: Vec<usize>,
    shift: [u32; 2],
    /// One past the last source line that may be read.
    line_end: u32,
}

impl Pass {
    pub fn new(step: &Step, grid: usize, class: usize, frame: [u32; 2]) -> Pass {
        let (shift, axes) = (step.target.format.shift_of(grid), [0, 1].map(|axis| step.axis(grid, class, axis)));
        let filters =
            [0, 1].map(|a| axes[a].table(((frame[a] + LARGEST_TILE[a]) >> shift[a]).next_multiple_of(32) as usize));
        Pass {
            grid,
            class,
            filters,
            members: step.members(grid, class).collect(),
            shift,
            line_end: axes[1].readable().end,
        }
    }

    /// For each tile along an axis, the first source sample that it takes and their number.
    fn reaches(&self, axis: usize, size: [u32; 2], count: [u32; 2]) -> Vec<[u32; 2]> {
        let table = &self.filters[axis];
        let reach = |first: &[u32]| {
            let (a, b) = (first[0], first[first.len() - 1]);
            [a.min(b), a.abs_diff(b) + table.taps as u32]
        };
        table
            .first
            .chunks_exact((size[axis] >> self.shift[axis]) as usize)
            .take(count[axis] as usize)
            .map(reach)
            .collect()
    }

    /// The offsets of the first and last 16-byte chunks that hold these samples of a row.
    fn chunks(&self, format: &Format, [first, count]: [u32; 2]) -> [u32; 2] {
        let step = format.channels[self.members[0]].step;
        let (start, end) = (first * step, (first + count) * step - 1);
        // Twelve of v210's samples take 16 bytes.
        [start, end].map(|at| if format.triples { at / 12 * 16 } else { at / 128 * 16 })
    }
}

/// A pass's place in a block's memory.
#[derive(Default)]
pub struct Share {
    lines: Vec<[u32; 2]>,
    pitch: u32,
    pub stored_at: u32,
    /// The chunks, then the rows, of each tile's source.
    areas: [Vec<[u32; 2]>; 2],
    pub chunks: u32,
    pub rounds: u32,
    pub staged_at: u32,
    pub staged_bytes: u32,
}

pub struct Tile {
    pub cells_log2: u32,
    pub size: [u32; 2],
    pub count: [u32; 2],
    pub shares: Vec<Share>,
    pub bytes: u32,
    /// A pass cannot have its lines rounded up to whole batches.
    pub ragged: bool,
    pub stages: bool,
}

fn most(ranges: &[[u32; 2]]) -> u32 {
    ranges.iter().map(|range| range[1]).max().unwrap_or(0)
}

impl Tile {
    fn new(
        step: &Step,
        passes: &[Pass],
        frame: [u32; 2],
        cell_width: u32,
        [cells_log2, height]: [u32; 2],
        stages: bool,
    ) -> Tile {
        let (size, transposes) = ([cell_width << cells_log2, height], step.placement.orientation.transposes);
        let count = [0, 1].map(|axis| frame[axis].div_ceil(size[axis]));
        let ragged = transposes
            || passes.iter().any(|pass| most(&pass.reaches(1, size, count)).next_multiple_of(BATCH) > pass.line_end);
        let mut tile = Tile { cells_log2, size, count, shares: Vec::new(), bytes: 0, ragged, stages };
        for pass in passes {
            let mut share = Share { lines: pass.reaches(1, size, count), stored_at: tile.bytes, ..Share::default() };
            for [first, count] in share.lines.iter_mut().filter(|_| !ragged) {
                *count = count.next_multiple_of(BATCH);
                *first = (pass.line_end - *count).min(*first);
            }
            share.pitch = (size[0] >> pass.shift[0]) * pass.members.len() as u32 * 4 + if transposes { 16 } else { 0 };
            tile.bytes += most(&share.lines) * share.pitch;
            if stages {
                let format = &step.source.format;
                let mut areas = [pass.reaches(0, size, count), share.lines.clone()];
                areas.rotate_left(transposes.into());
                areas[0].iter_mut().for_each(|range| *range = pass.chunks(format, *range));
                share.chunks = areas[0].iter().map(|[first, last]| (last - first) / 16 + 1).max().unwrap_or(1);
                share.staged_bytes = (share.chunks * most(&areas[1])).saturating_mul(16).min(SHARED_LIMIT);
                share.rounds = (share.staged_bytes / 16).div_ceil(THREADS);
                (share.staged_at, share.areas) = (tile.bytes, areas);
                let planes =
                    pass.members.chunk_by(|&a, &b| format.channels[a].plane == format.channels[b].plane).count();
                tile.bytes += share.staged_bytes * planes as u32;
            }
            tile.shares.push(share);
        }
        tile
    }

    /// Whether its lines are too many for shared memory.
    pub fn spills(&self) -> bool {
        self.bytes > SHARED_LIMIT
    }

    /// The largest that fits and keeps the GPU busy, since a larger tile filters fewer lines twice.
    /// `chunked` says that the source can be read in aligned 16-byte chunks.
    pub fn choose(step: &Step, passes: &[Pass], frame: [u32; 2], cell_width: u32, chunked: bool) -> Tile {
        let tile = |shape, stages| Tile::new(step, passes, frame, cell_width, shape, stages);
        let fits = |tile: &Tile| !tile.spills() && tile.shares.iter().all(|share| share.rounds <= MOST_ROUNDS);
        let busy = |tile: &Tile| tile.count[0] * tile.count[1] >= ENOUGH_BLOCKS || tile.size[1] <= 16;
        let step_of = |&channel: &usize| step.source.format.channels[channel].step;
        // The planes of a pass are staged alike, which NV24's cannot be.
        let alike =
            passes.iter().all(|pass| pass.members.iter().all(|channel| step_of(channel) == step_of(&pass.members[0])));
        let chunked = chunked && alike;
        let shapes = [[4, 64], [5, 16], [4, 16], [4, 8], [4, 4]];
        let staged = shapes.into_iter().filter(|shape| chunked && shape[1] >= 8).map(|shape| tile(shape, true));
        let mut tiles = staged.chain(shapes.into_iter().map(|shape| tile(shape, false)));
        tiles.find(|tile| fits(tile) && busy(tile)).unwrap_or_else(|| tile([4, 4], false))
    }

    /// A pass's tables, in the order of `Pass` in `resample.cuh`.
    pub fn tables(&self, pass: &Pass, share: &Share) -> [Vec<u32>; 7] {
        let [across, down] = &pass.filters;
        let rows = down.first.chunks_exact((self.size[1] >> pass.shift[1]) as usize).zip(&share.lines);
        let stored = rows.flat_map(|(rows, [lowest, _])| {
            rows.iter().map(move |first| share.stored_at + (first - lowest) * share.pitch)
        });
        [
            share.lines.concat(),
            share.areas[0].concat(),
            share.areas[1].concat(),
            across.first.clone(),
            weights(across, 32, WEIGHT_SCALE),
            stored.collect(),
            weights(down, 1, 1.0),
        ]
    }
}

/// A table's weights, in blocks of `lanes` samples.
fn weights(table: &Table, lanes: usize, scale: f64) -> Vec<u32> {
    let blocks = (0..table.first.len()).step_by(lanes);
    let places = blocks
        .flat_map(|block| (0..table.taps).flat_map(move |tap| (block..block + lanes).map(move |sample| (sample, tap))));
    places.map(|(sample, tap)| ((table.weights(sample)[tap] * scale) as f32).to_bits()).collect()
}
