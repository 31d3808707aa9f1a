// SPDX-License-Identifier: MPL-2.0
// Conversion with any geometry, by a separable filter. A block makes one tile of the output: it
// filters the source lines that the tile needs across, into shared memory, then filters those down.
// "Across" and "down" are the output's axes, so for a quarter turn a line is a source column.
#pragma once
#include "output.cuh"

constexpr int THREADS = 256;
// Lines that a thread filters together, so that they share each weight and their loads overlap.
constexpr int BATCH = 4;

struct Spec {
  Conversion conversion;
  u32 across[GRIDS][CLASSES], down[GRIDS][CLASSES]; // taps
  u32 cells_log2;                                   // cells across a tile
  u32 transposes;
  u32 misaligned; // the source's units are not at their natural alignment
  u32 spills;     // the lines are in global memory, being too many for shared memory
};

// For each output sample, its first tap; the windows lie inside the picture.
struct Axis {
  u64 first;
  u64 weights; // across: [sample / 32][tap][sample % 32]. Down: [sample][tap]
};

struct Params {
  Plane source[CHANNELS];
  Output output;
  Axis across[GRIDS][CLASSES], down[GRIDS][CLASSES];
  u32 lines_at[GRIDS][CHANNELS]; // byte offsets in a block's store of lines
  u64 scratch;
  u32 scratch_bytes; // of one block
  int tiles_across, first_tile_row, tile_height;
  int columns, rows; // of cells
};

template <int WIDTH> struct Tile {
  const Spec &spec;
  const Params &p;
  int top;
  u64 scratch;

  DEVICE_METHOD u32 shift_x(int g) const { return g ? spec.conversion.target.shift_x : 0; }
  DEVICE_METHOD u32 shift_y(int g) const { return g ? spec.conversion.target.shift_y : 0; }
  DEVICE_METHOD int width(int g) const { return WIDTH << spec.cells_log2 >> shift_x(g); }
  // With lanes running down the lines, the padding spreads their stores over the banks.
  DEVICE_METHOD u32 pitch(int g) const { return (width(g) + (spec.transposes ? 4 : 0)) * 4; }
  DEVICE_METHOD bool takes(int g, int k, int c) const {
    return (k == 0 || is_chroma(c)) && needs(spec.conversion, g, c) && class_of(spec.conversion, c) == k;
  }
  DEVICE_METHOD int first_line(int g, int k, int y) const { return load<u32>(p.down[g][k].first + (u64)(u32)y * 4); }

  template <class T> DEVICE_METHOD T get(u32 at) const { return spec.spills ? reload<T>(scratch + at) : load_shared<T>(at); }
  DEVICE_METHOD void put(u32 at, float value) const {
    if (spec.spills) store(scratch + at, value);
    else store_shared(at, value);
  }

  DEVICE_METHOD u32 read_unit(const Channel &channel, u64 at) const {
    if (!spec.misaligned) return load_unit(channel, at);
    u32 unit = load<u8>(at);
    UNROLL for (int b = 1; b < 4; b++) if (b < (int)channel.unit) unit |= (u32)load<u8>(at + b) << b * 8;
    return unit;
  }

  // Adds tap `t` of one line to the sums of the class's channels.
  DEVICE_METHOD void add_tap(int g, int k, int first, int t, int line, float weight, float (&sum)[CHANNELS]) const {
    const Packing &source = spec.conversion.source;
    u32 code[CHANNELS] = {};
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!takes(g, k, c)) continue;
      const Channel &channel = source.channel[c];
      const u32 x = spec.transposes ? line : first + t, bit = bit_of(source, c, x);
      const u64 row = row_address(p.source[c], spec.transposes ? first + t : line);
      // Spelt so that the tap is a constant offset from an address that the other taps share.
      const u64 along = (u64)(u32)(spec.transposes ? line : first) * (channel.step / 8) +
                        (spec.transposes ? 0 : (u64)(u32)t * (channel.step / 8)) + unit_offset(channel, channel.offset);
      const u32 unit = read_unit(channel, row + (source.triples ? unit_offset(channel, bit) : along));
      code[c] = sample_in_unit(channel, unit, source.triples ? bit : channel.offset);
    }
    const float opacity = (float)code[ALPHA] * (spec.conversion.alpha_scale / (1 << 23));
    UNROLL for (int c = 0; c < CHANNELS; c++)
      if (takes(g, k, c)) sum[c] = weigh(code[c], spec.conversion.premultiplies && c != ALPHA ? weight * opacity : weight, sum[c]);
  }

  DEVICE_METHOD void filter_across(int g, int k, int lowest, int count) const {
    // Neighbouring lanes take neighbouring source samples: columns or, when transposing, lines.
    const u32 tid = thread_x(), span_log2 = spec.transposes ? 4 : spec.cells_log2 + 2 - shift_x(g);
    const int span = 1 << span_log2, lanes = THREADS >> span_log2;
    const int lane = spec.transposes ? tid % 16 : tid >> span_log2, own = spec.transposes ? tid / 16 : tid & (span - 1);
    const int spacing = spec.transposes ? lanes : 1, taps = spec.across[g][k];

    int column = own;
    do {
      const u32 j = block_x() * width(g) + column;
      const int first = load<u32>(p.across[g][k].first + (u64)j * 4);
      const u64 weights = p.across[g][k].weights + (u64)(j / 32 * taps * 32 + j % 32) * 4;
      NO_UNROLL for (int line = spec.transposes ? lane : lane * BATCH; line < count; line += lanes * BATCH) {
        float sum[BATCH][CHANNELS] = {};
        ROLLED for (int t = 0; t < taps; t++) {
          const float weight = load<float>(weights + (u64)t * 128);
          UNROLL for (int b = 0; b < BATCH; b++)
            add_tap(g, k, first, t, lowest + (b ? lesser(line + b * spacing, count - 1) : line), weight, sum[b]);
        }
        UNROLL for (int b = 0; b < BATCH; b++)
          UNROLL for (int c = 0; c < CHANNELS; c++)
            if (takes(g, k, c) && (!spec.transposes || line + b * spacing < count))
              put(p.lines_at[g][c] + (line + b * spacing) * pitch(g) + column * 4, sum[b][c]);
      }
      column += span;
    } while (span < width(g) && column < width(g));
  }

  DEVICE_METHOD void filter_down(int g, int k, int lowest, int column, int y, float (&value)[CHANNELS][WIDTH]) const {
    const int taps = spec.down[g][k];
    const u64 weights = p.down[g][k].weights + (u64)(u32)y * (taps * 4);
    const u32 start = (first_line(g, k, y) - lowest) * pitch(g) + column * (WIDTH >> shift_x(g)) * 4;
    ROLLED for (int t = 0; t < taps; t++) {
      const float weight = load<float>(weights + (u64)t * 4);
      UNROLL for (int c = 0; c < CHANNELS; c++) {
        if (!takes(g, k, c)) continue;
        const u32 at = p.lines_at[g][c] + start + t * pitch(g);
        UNROLL for (int i = 0; i < WIDTH / 4; i++) {
          float *sum = value[c] + i * (4 >> g);
          if (g == PIXEL_GRID) {
            const f32x4 v = get<f32x4>(at + i * 16);
            UNROLL for (int n = 0; n < 4; n++) sum[n] = fused(weight, v[n], sum[n]);
          } else if (shift_x(g) == 1) {
            const u32x2 v = get<u32x2>(at + i * 8);
            UNROLL for (int n = 0; n < 2; n++) sum[n] = fused(weight, as_float(v[n]), sum[n]);
          } else {
            value[c][i] = fused(weight, get<float>(at + i * 4), value[c][i]);
          }
        }
      }
    }
  }

  // Starts the tile's source on its way to the cache, so that the passes wait for memory only once.
  DEVICE_METHOD void fetch_ahead(int g, int k, int lowest, int count) const {
    if (spec.transposes || spec.spills) return;
    const u64 first = p.across[g][k].first + (u64)(u32)(block_x() * width(g)) * 4;
    const int a = load<u32>(first), b = load<u32>(first + (width(g) - 1) * 4);
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!takes(g, k, c) || !spec.conversion.source.channel[c].opens) continue;
      const u32 from = bit_of(spec.conversion.source, c, lesser(a, b)) / 8 & -64;
      const u32 to = bit_of(spec.conversion.source, c, greater(a, b) + spec.across[g][k]) / 8;
      NO_UNROLL for (int line = (u32)thread_x() / 4; line < count; line += THREADS / 4)
        NO_UNROLL for (u32 at = from + (u32)thread_x() % 4 * 64; at < to; at += 256)
          prefetch(row_address(p.source[c], lowest + line) + at);
    }
  }
};

template <int WIDTH, int WORDS> DEVICE void convert_resampled(const Params &p) {
  const Spec &spec = specialisation<Spec>();
  const Conversion &conversion = spec.conversion;
  const Tile<WIDTH> tile = {spec, p, (p.first_tile_row + block_y()) * p.tile_height,
                            p.scratch + (u64)(u32)(block_y() * p.tiles_across + block_x()) * p.scratch_bytes};
  const int left = block_x() * tile.width(PIXEL_GRID);
  const bool blank = conversion.bordered && (left >= p.output.right || left + tile.width(PIXEL_GRID) <= p.output.left ||
                                             tile.top >= p.output.bottom || tile.top + p.tile_height <= p.output.top);

  int lowest[GRIDS][CLASSES] = {}, count[GRIDS][CLASSES] = {};
  if (!blank) {
    UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int k = 0; k < CLASSES; k++) if (spec.down[g][k]) {
      const int a = tile.first_line(g, k, tile.top >> tile.shift_y(g));
      const int b = tile.first_line(g, k, (tile.top + p.tile_height - 1) >> tile.shift_y(g));
      lowest[g][k] = lesser(a, b);
      count[g][k] = greater(a, b) - lowest[g][k] + spec.down[g][k];
    }
    UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int k = 0; k < CLASSES; k++)
      if (spec.down[g][k] && (g == PIXEL_GRID || !spec.down[PIXEL_GRID][k])) tile.fetch_ahead(g, k, lowest[g][k], count[g][k]);
    UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int k = 0; k < CLASSES; k++)
      if (spec.down[g][k]) tile.filter_across(g, k, lowest[g][k], count[g][k]);
  }
  barrier();

  const int own = thread_x() & ((1 << spec.cells_log2) - 1), column = (block_x() << spec.cells_log2) + own;
  if (column >= p.columns) return;
  const int bottom = lesser(tile.top + p.tile_height, p.rows * ROWS);
  NO_UNROLL for (int y = tile.top + (thread_x() >> spec.cells_log2) * ROWS; y < bottom; y += (THREADS >> spec.cells_log2) * ROWS) {
    Cell<WIDTH> cell = {};
    if (!blank) UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int k = 0; k < CLASSES; k++)
      if (spec.down[g][k] && !(r && tile.shift_y(g)))
        tile.filter_down(g, k, lowest[g][k], own, (y + r) >> tile.shift_y(g), cell.value[g][r]);
    write_cell<WIDTH, WORDS>(conversion, p.output, cell, column, y);
  }
}
