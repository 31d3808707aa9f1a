// SPDX-License-Identifier: MPL-2.0
// Conversion with any geometry, by a separable filter. A block makes one tile of the output: it
// filters the source lines that the tile needs across, into shared memory, then filters those down.
// "Across" and "down" are the output's axes, so for a quarter turn a line is a source column.
#pragma once
#include "output.cuh"

constexpr int THREADS = 256;
// Lines that a thread filters together, so that they share each weight and their loads overlap.
constexpr int BATCH = 4;
constexpr int MOST_ROUNDS = 6;

struct Spec {
  Conversion conversion;
  u32 across[GRIDS][CLASSES], down[GRIDS][CLASSES]; // taps
  u32 cells_log2;                                   // cells across a tile
  u32 transposes;
  u32 ragged;     // a tile's lines are not whole batches
  u32 misaligned; // the source's units are not at their natural alignment
  u32 spills;     // the lines are in global memory, being too many for shared memory
  u32 stages;     // the source is copied to shared memory first
  // For that: 16-byte chunks in a row of the copy, and chunks that a thread copies.
  u32 chunks[GRIDS][CLASSES], rounds[GRIDS][CLASSES];
};

// The tables for one class of source channels on one grid. All windows lie inside the picture.
struct Pass {
  u64 lines;          // for each row of tiles, its first source line and their number
  u64 area_x, area_y; // for each row or column of tiles, what is staged: see Area
  u64 across;         // for each column, its first tap
  u64 across_weights; // [column / 32][tap][column % 32]
  u64 down;           // for each row, where its first line is stored
  u64 down_weights;   // [row][tap]
  u32 stored_at;      // where the pass's lines are stored, each with its channels side by side
  u16 staged_at;      // where its planes are staged, one after the other
  u16 staged_bytes;   // of one plane
};

// The part of a plane that a tile reads.
struct Area {
  u32x2 x; // the byte offsets of its first and last chunks
  u32x2 y; // its first row, and their number
};

struct Params {
  Plane source[CHANNELS];
  Output output;
  Pass pass[GRIDS][CLASSES];
  u64 scratch;
  u32 scratch_bytes; // of one block
  int tiles_across, first_tile_row, tile_height;
  int columns, rows; // of cells
};

template <int WIDTH> struct Resampler {
  const Spec &spec;
  const Params &p;
  int g, k;

  DEVICE_METHOD const Pass &pass() const { return p.pass[g][k]; }
  DEVICE_METHOD bool runs() const { return spec.down[g][k]; }
  DEVICE_METHOD u32 shift_x() const { return g ? spec.conversion.target.shift_x : 0; }
  DEVICE_METHOD int width() const { return WIDTH << spec.cells_log2 >> shift_x(); }
  DEVICE_METHOD bool takes(int c) const {
    return (k == 0 || is_chroma(c)) && needs(spec.conversion, g, c) && class_of(spec.conversion, c) == k;
  }
  // Bytes from the start of a stored line to channel `c`.
  DEVICE_METHOD u32 stored(int c) const {
    u32 before = 0;
    UNROLL for (int other = 0; other < CHANNELS; other++) before += other < c && takes(other);
    return before * width() * 4;
  }
  // Whether `c` is the first channel that the pass takes from its plane.
  DEVICE_METHOD bool starts_plane(int c) const {
    bool first = true;
    UNROLL for (int other = 0; other < CHANNELS; other++)
      if (other < c) first = spec.conversion.source.channel[other + 1].opens || (first && !takes(other));
    return first && takes(c);
  }
  DEVICE_METHOD u32 staged(int c) const {
    u32 planes = 0;
    UNROLL for (int other = 0; other < CHANNELS; other++) planes += other <= c && starts_plane(other);
    return shared_origin() + pass().staged_at + (planes - 1) * pass().staged_bytes;
  }
  // With lanes running down the lines, the padding spreads their stores over the banks.
  DEVICE_METHOD u32 pitch() const { return stored(CHANNELS) + (spec.transposes ? 16 : 0); }

  DEVICE_METHOD u32 origin() const { return spec.spills ? 0 : shared_origin(); }
  DEVICE_METHOD u64 scratch() const {
    return indexed(p.scratch, block_y() * p.tiles_across + block_x(), p.scratch_bytes);
  }
  template <class T> DEVICE_METHOD T get(u32 at) const {
    return spec.spills ? reload<T>(scratch() + at) : load_shared<T>(at);
  }
  DEVICE_METHOD void put(u32 at, float value) const {
    if (spec.spills) store(scratch() + at, value);
    else store_shared(at, value);
  }

  DEVICE_METHOD u32 read_unit(const Channel &channel, u64 at) const {
    if (!spec.misaligned) return load_unit(channel, at);
    u32 unit = load<u8>(at);
    UNROLL for (int b = 1; b < 4; b++) if (b < (int)channel.unit) unit |= (u32)load<u8>(at + b) << b * 8;
    return unit;
  }

  // Adds tap `t` of one line to the sums of the class's channels.
  DEVICE_METHOD void add_tap(const Area &area, int first, int t, int line, float weight, float (&sum)[CHANNELS]) const {
    const Packing &source = spec.conversion.source;
    const u32 x = spec.transposes ? line : first + t, y = spec.transposes ? first + t : line;
    u32 code[CHANNELS] = {}, unit = 0;
    bool loaded = false;
    Rows rows;
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      const Channel &channel = source.channel[c];
      rows.open(source, p.source, c);
      loaded = loaded && shares_unit(source, c);
      if (!takes(c)) continue;
      // Except in v210, a tap is a constant offset from an address that the line's other taps share.
      const u32 x0 = spec.transposes ? line : first, y0 = spec.transposes ? first : line, along = channel.step / 8;
      if (!loaded && spec.stages) {
        const u32 pitch = spec.chunks[g][k] * 16, corner = staged(c) - area.y.x * pitch - area.x.x;
        const u32 at = corner + (y0 * pitch + unit_offset(source, c, x0)) + t * (spec.transposes ? pitch : along);
        unit = load_shared_unit(source.triples ? corner + y * pitch + unit_offset(source, c, x) : at, channel.unit);
      } else if (!loaded) {
        const u64 at = rows.at(first * along, y) + unit_offset(source, c, 0) + (u64)t * along;
        unit = read_unit(channel, spec.transposes || source.triples ? rows.at(unit_offset(source, c, x), y) : at);
      }
      loaded = true;
      code[c] = sample_in_unit(source, c, unit, x);
    }
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!takes(c)) continue;
      if (spec.conversion.premultiplies && c != ALPHA)
        sum[c] = weigh(code[c], weight * ((float)code[ALPHA] * (spec.conversion.alpha_scale / (1 << 23))), sum[c]);
      else
        sum[c] = weigh(code[c], weight, sum[c]);
    }
  }

  DEVICE_METHOD void filter_across(const Area &area, int lowest, int count) const {
    // Neighbouring lanes take neighbouring source samples: columns or, when transposing, lines.
    const u32 tid = thread_x(), span_log2 = spec.transposes ? 4 : spec.cells_log2 + 2 - shift_x();
    const int span = 1 << span_log2, lanes = THREADS >> span_log2;
    const int spacing = spec.transposes ? lanes : 1, taps = spec.across[g][k];
    const int start = spec.transposes ? tid % 16 : (tid >> span_log2) * BATCH;

    int column = spec.transposes ? tid / 16 : tid & (span - 1);
    do {
      const u32 j = block_x() * width() + column;
      const int first = load<u32>(indexed(pass().across, j, 4));
      const u64 weights = indexed(pass().across_weights, j / 32 * taps * 32 + j % 32, 4);
      NO_UNROLL for (int line = start; line < count; line += lanes * BATCH) {
        float sum[BATCH][CHANNELS] = {};
        ROLLED for (int t = 0; t < taps; t++) {
          const float weight = load<float>(weights + (u64)t * 128);
          UNROLL for (int b = 0; b < BATCH; b++) {
            const int own = line + b * spacing;
            add_tap(area, first, t, lowest + (b && spec.ragged ? lesser(own, count - 1) : own), weight, sum[b]);
          }
        }
        const u32 at = origin() + pass().stored_at + line * pitch() + column * 4;
        UNROLL for (int b = 0; b < BATCH; b++) UNROLL for (int c = 0; c < CHANNELS; c++)
          if (takes(c) && (!spec.ragged || line + b * spacing < count))
            put(at + (b * spacing * pitch() + stored(c)), sum[b][c]);
      }
      column += span;
    } while (span < width() && column < width());
  }

  DEVICE_METHOD void filter_down(int column, int y, float (&value)[CHANNELS][WIDTH]) const {
    const int taps = spec.down[g][k];
    const u64 weights = indexed(pass().down_weights, y, taps * 4);
    const u32 start = origin() + load<u32>(indexed(pass().down, y, 4)) + column * (WIDTH >> shift_x()) * 4;
    ROLLED for (int t = 0; t < taps; t++) {
      const float weight = load<float>(weights + (u64)t * 4);
      UNROLL for (int c = 0; c < CHANNELS; c++) {
        if (!takes(c)) continue;
        const u32 at = start + (t * pitch() + stored(c));
        UNROLL for (int i = 0; i < WIDTH / 4; i++) {
          float *sum = value[c] + i * (4 >> g);
          if (g == PIXEL_GRID) {
            const f32x4 v = get<f32x4>(at + i * 16);
            UNROLL for (int n = 0; n < 4; n++) sum[n] = fused(weight, v[n], sum[n]);
          } else if (shift_x() == 1) {
            const u32x2 v = get<u32x2>(at + i * 8);
            UNROLL for (int n = 0; n < 2; n++) sum[n] = fused(weight, as_float(v[n]), sum[n]);
          } else {
            value[c][i] = fused(weight, get<float>(at + i * 4), value[c][i]);
          }
        }
      }
    }
  }

  // Copies the tile's source into shared memory. Wide loads keep far more bytes on their way from
  // memory than the taps' own loads could.
  DEVICE_METHOD void stage(const Area &area) const {
    const u32 chunks = spec.chunks[g][k];
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!starts_plane(c)) continue;
      u32x4 chunk[MOST_ROUNDS] = {};
      UNROLL for (int n = 0; n < MOST_ROUNDS; n++) if (n < (int)spec.rounds[g][k]) {
        const u32 i = thread_x() + n * THREADS, x = lesser(area.x.x + i % chunks * 16, area.x.y);
        const u32 y = area.y.x + lesser(i / chunks, area.y.y - 1);
        chunk[n] = load<u32x4>(indexed(p.source[c].address + x, y, p.source[c].pitch));
      }
      UNROLL for (int n = 0; n < MOST_ROUNDS; n++) if (n < (int)spec.rounds[g][k]) {
        const u32 i = thread_x() + n * THREADS;
        if (i < area.y.y * chunks) store_shared(staged(c) + i * 16, chunk[n]);
      }
    }
  }
};

#define EACH_PASS \
  UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int k = 0; k < CLASSES; k++) \
    if (const Resampler<WIDTH> pass = {spec, p, g, k}; pass.runs())

template <int WIDTH, int WORDS> DEVICE void convert_resampled(const Params &p) {
  const Spec &spec = specialisation<Spec>();
  const Conversion &conversion = spec.conversion;
  if (conversion.overlaps) admit_next_launch();
  const int width = WIDTH << spec.cells_log2, tile_row = p.first_tile_row + block_y();
  const int left = block_x() * width, top = tile_row * p.tile_height;
  const bool blank = conversion.bordered && (left >= p.output.right || left + width <= p.output.left ||
                                             top >= p.output.bottom || top + p.tile_height <= p.output.top);
  if (!blank) {
    u32x2 lines[GRIDS][CLASSES] = {};
    Area area[GRIDS][CLASSES] = {};
    EACH_PASS lines[g][k] = load<u32x2>(indexed(pass.pass().lines, tile_row, 8));
    if (spec.stages) {
      EACH_PASS area[g][k] = {load<u32x2>(indexed(pass.pass().area_x, spec.transposes ? tile_row : block_x(), 8)),
                              spec.transposes ? load<u32x2>(indexed(pass.pass().area_y, block_x(), 8)) : lines[g][k]};
      EACH_PASS pass.stage(area[g][k]);
      barrier();
    }
    EACH_PASS pass.filter_across(area[g][k], lines[g][k].x, lines[g][k].y);
  }
  barrier();

  const int own = thread_x() & ((1 << spec.cells_log2) - 1), column = (block_x() << spec.cells_log2) + own;
  if (column >= p.columns) return;
  const int bottom = lesser(top + p.tile_height, p.rows * ROWS);
  const int stride = (THREADS >> spec.cells_log2) * ROWS;
  NO_UNROLL for (int y = top + (thread_x() >> spec.cells_log2) * ROWS; y < bottom; y += stride) {
    Cell<WIDTH> cell = {};
    if (!blank) EACH_PASS {
      const u32 shift_y = g ? conversion.target.shift_y : 0;
      UNROLL for (int r = 0; r < ROWS; r++)
        if (!(r && shift_y)) pass.filter_down(own, (y + r) >> shift_y, cell.value[g][r]);
    }
    write_cell<WIDTH, WORDS>(conversion, p.output, cell, column, y);
  }
}
