// SPDX-License-Identifier: MPL-2.0
// Conversion with no change of geometry. A thread reads its cell with wide loads, with a rim of
// neighbours where chroma moves between grids, and keeps everything in registers.
#pragma once
#include "output.cuh"

// The window around a cell: samples to its left, and rows in all, the first being above it.
constexpr int RIM = 2, WINDOW_ROWS = 3, PHASES = 4, CHROMA_TAPS = 5;
// The window's rows are blended into the cell's two rows and into its one row of 4:2:0 chroma.
constexpr int BLENDS = 3, MERGED = 2;

// The taps of one output sample: `first` counts from the window's left edge.
template <int TAPS> struct Taps {
  u32 first;
  float weight[TAPS];
};

struct Filter {
  float down[BLENDS][WINDOW_ROWS];
  Taps<2> to_pixel[PHASES];
  Taps<CHROMA_TAPS> to_chroma[2];
};

struct Spec {
  Conversion conversion;
  Filter filter[CLASSES];
};

struct Params {
  Plane source[CHANNELS];
  Output output;
  int columns, rows; // of cells
};

template <int TAPS> DEVICE float filtered(const Taps<TAPS> &taps, const float *line) {
  line += taps.first;
  float sum = line[0];
  if (as_bits(taps.weight[0]) != as_bits(1)) sum *= taps.weight[0];
  UNROLL for (int t = 1; t < TAPS; t++) if (as_bits(taps.weight[t])) sum = fused(taps.weight[t], line[t], sum);
  return sum;
}

template <int WIDTH, int WORDS> DEVICE void convert_direct(const Params &p) {
  const Spec &spec = specialisation<Spec>();
  const Conversion &conversion = spec.conversion;
  const Packing &source = conversion.source, &target = conversion.target;
  const int column = block_x() * 64 + thread_x(), cell_row = block_y() * 4 + thread_y();
  if (column >= p.columns || cell_row >= p.rows) return;

  // Loads that no output depends on are dropped when the module is specialised.
  Cell<WIDTH> cell = {};
  Row<WORDS> rows[WINDOW_ROWS] = {};
  UNROLL for (int c = 0; c < CHANNELS; c++) {
    const Channel &channel = source.channel[c];
    if (!channel.depth) continue;
    const Plane &plane = p.source[c];
    const Filter &filter = spec.filter[is_chroma(c)];
    const u32 shift_x = is_chroma(c) ? source.shift_x : 0, shift_y = is_chroma(c) ? source.shift_y : 0;
    const int count = WIDTH >> shift_x, x = column * count;

    // The samples left of the cell and the one right of it, clamped to the picture.
    const int rim[] = {greater(x - 2, 0), greater(x - 1, 0), lesser(x + count, plane.width - 1)};
    constexpr int SPAN = RIM + WIDTH + 1;
    float line[BLENDS][SPAN] = {};
    UNROLL for (int r = 0; r < WINDOW_ROWS; r++) {
      const int y = cell_row * (ROWS >> shift_y) + r - 1;
      const u64 row = row_address(plane, r == 0 ? greater(y, 0) : lesser(y, plane.height - 1));
      if (channel.opens) rows[r].read(channel, row + (u32)column * channel.cell_bytes);

      u32 code[SPAN] = {};
      UNROLL for (int i = 0; i < WIDTH; i++) {
        if (i >= count) continue;
        const u32 bit = bit_of(source, c, i);
        code[RIM + i] = extract(channel, rows[r].word[bit / 32], bit % 32);
      }
      if (c != ALPHA) UNROLL for (int i = 0; i <= RIM; i++) {
        const u32 bit = bit_of(source, c, rim[i]);
        const u32 unit = load_unit(channel, row + unit_offset(channel, bit));
        code[i < RIM ? i : SPAN - 1] = sample_in_unit(channel, unit, source.triples ? bit : channel.offset);
      }
      UNROLL for (int b = 0; b < BLENDS; b++) {
        // A row of pixels reaches one row up or down, and alpha never goes to the chroma grid.
        const bool reaches = b == MERGED ? c != ALPHA : r == b + 1 || (is_chroma(c) && r == b);
        if (reaches && as_bits(filter.down[b][r]))
          UNROLL for (int i = 0; i < SPAN; i++) line[b][i] = weigh(code[i], filter.down[b][r], line[b][i]);
      }
    }

    // Samples beyond the picture's right edge repeat the last one.
    const int valid = plane.width - x;
    UNROLL for (int b = 0; b < BLENDS; b++)
      UNROLL for (int i = 1; i < WIDTH; i++) if (i >= count) line[b][RIM + i] = line[b][SPAN - 1];
    if (valid < count && c != ALPHA && (source.shift_x || target.shift_x))
      UNROLL for (int b = 0; b < BLENDS; b++)
        UNROLL for (int i = 1; i < WIDTH; i++) if (i >= valid) line[b][RIM + i] = line[b][RIM + i - 1];

    UNROLL for (int r = 0; r < ROWS; r++) {
      UNROLL for (int i = 0; i < WIDTH; i++)
        cell.value[PIXEL_GRID][r][c][i] =
            shift_x ? filtered(filter.to_pixel[i % PHASES], line[r] + (i / PHASES * PHASES >> shift_x)) : line[r][RIM + i];
      if (c == ALPHA || !target.shift_x) continue;
      const float *blended = r == 0 && target.shift_y ? line[MERGED] : line[r];
      UNROLL for (int i = 0; i < WIDTH / 2; i++) {
        if (i >= WIDTH >> target.shift_x) continue;
        // The taps repeat every four pixels.
        const int period = target.shift_x == 1 ? i / 2 : i;
        const auto &taps = filter.to_chroma[i % 2];
        cell.value[CHROMA_GRID][r][c][i] = filtered(taps, blended + (period * PHASES >> shift_x));
      }
    }
  }
  write_cell<WIDTH, WORDS>(conversion, p.output, cell, column, cell_row * ROWS);
}
