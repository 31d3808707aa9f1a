// SPDX-License-Identifier: MPL-2.0
// Conversion by one texture fetch a sample, for filters whose weights the texture unit has exactly.
#include "output.cuh"

constexpr int WIDTH = 4;

struct Spec {
  Conversion conversion;
  u32 transposes;
};

struct Params {
  u64 texture[CHANNELS];
  Output output;
  u64 across[GRIDS][CLASSES], down[GRIDS][CLASSES]; // a texture coordinate for each output sample
  int columns, rows;                                // of cells
};

KERNEL void sample(Params p) {
  const Spec &spec = specialisation<Spec>();
  const Conversion &conversion = spec.conversion;
  if (conversion.overlaps) admit_next_launch();
  const int column = block_x() * 32 + thread_x(), cell_row = block_y() * 4 + thread_y();
  if (column >= p.columns || cell_row >= p.rows) return;

  Cell<WIDTH> cell = {};
  UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int k = 0; k < CLASSES; k++) {
    const u32 shift_x = g ? conversion.target.shift_x : 0, shift_y = g ? conversion.target.shift_y : 0;
    const u32 members = !conversion.source.shift_x ? (k ? 0 : 15) : k ? 6 : 9;
    if (!(conversion.needs[g] & members)) continue;
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int i = 0; i < WIDTH >> g; i++) {
      if ((r && shift_y) || i >= WIDTH >> shift_x) continue;
      const float u = load<float>(p.across[g][k] + (u64)(u32)column * (WIDTH * 4 >> shift_x) + i * 4);
      const float v = load<float>(p.down[g][k] + (u64)(u32)cell_row * (ROWS * 4 >> shift_y) + r * 4);
      f32x4 texel = {};
      UNROLL for (int c = 0; c < CHANNELS; c++) {
        const Channel &channel = conversion.source.channel[c];
        if (!channel.depth || !(members >> c & 1)) continue;
        if (channel.opens) texel = texture(p.texture[c], spec.transposes ? v : u, spec.transposes ? u : v);
        const u32 lane = channel.offset / 8;
        const float share = lane == 0 ? texel.x : lane == 1 ? texel.y : lane == 2 ? texel.z : texel.w;
        cell.value[g][r][c][i] = share * (255.0f / (1 << 23));
      }
    }
  }
  write_cell<WIDTH, 12>(conversion, p.output, cell, column, cell_row * ROWS);
}
