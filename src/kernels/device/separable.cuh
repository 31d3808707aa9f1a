// SPDX-License-Identifier: MPL-2.0
// The second stage, for any geometry: a separable filter.
//
// A block computes its tile's weights, filters the source down into shared memory, and filters that
// across into its cells. "Down" and "across" are the source's axes, so the loads are wide and dense
// whatever the orientation. A tile whose lines would not fit is taken in strips.
//
// A row of cells has one row of shared memory for each four of its floats, with 16 bytes for each
// source column and 16 spare after every eighth. Its pitch is an odd number of those. So neither the
// stores down nor the loads across meet in a bank, at any ratio.
#pragma once
#include "layer.cuh"

constexpr int CACHE_LINE = 128;

// An axis' weights for the present strip. Row 0 has each sample's first tap.
struct WeightTable {
  Axis axis;
  bool global;
  u64 address; // if it is
  u32 at, pitch, per_cell, samples;
  int taps;

  template <class T> DEVICE_METHOD T get(u32 offset) const { return global ? load<T>(address + offset) : load_shared<T>(at + offset); }
  // The first and the last source sample that it takes.
  DEVICE_METHOD void span(int &low, int &high) const {
    const int a = as_bits(get<float>(0)), b = as_bits(get<float>(samples * 4 - 4));
    low = lesser(a, b), high = greater(a, b) + taps - 1;
  }
  DEVICE_METHOD f32x4 row(int index, int cell) const {
    const u32 offset = cell * per_cell * 4 + index * pitch;
    if (per_cell == 4) return get<f32x4>(offset);
    if (per_cell == 1) return f32x4{get<float>(offset), 0, 0, 0};
    const u32x2 pair = get<u32x2>(offset);
    return f32x4{as_float(pair.x), as_float(pair.y), 0, 0};
  }
};

struct SeparableSampler : LayerSampler {
  DEVICE_METHOD bool is_reduced() const { return !spec.precomputed && entry.is(REDUCED); }
  DEVICE_METHOD u32 cells_log2(int along) const { return along ? p.cells_log2[1] : layer.strip_log2; }

  DEVICE_METHOD WeightTable table(const ChannelSet &set, int along) const {
    const Axis own = axis(set.index * 2 + along);
    const u32 per_cell = set.per_cell[along], samples = per_cell << cells_log2(along);
    return {own,
            spec.precomputed != 0,
            p.weights + (own.table_at + place.travel[along] * per_cell),
            shared_origin() + own.table_at,
            spec.precomputed ? p.weights_pitch : samples * 4,
            per_cell,
            samples,
            set.taps[along] ? (int)set.taps[along] : folded_taps(own)};
  }

  // A warp for each table.
  DEVICE_METHOD void compute_weights(int strip) const {
    NO_UNROLL for (u32 index = thread_x() / 32; index < spec.sets * 2; index += THREADS / 32) {
      const int along = index & 1;
      if (along && strip) continue;
      const Axis own = axis(index);
      const int count = CELL << cells_log2(along) >> own.shift;
      const int first = ((along ? place.corner[1] : place.corner[0]) >> own.shift) + strip * count;
      NO_UNROLL for (int i = thread_x() % 32; i < count; i += 32)
        tabulate(spec.filter, own, first + i, along, 0, shared_origin() + own.table_at + i * 4, count * 4);
    }
  }

  // The taps' own loads would wait for memory one after the other.
  DEVICE_METHOD void request_source(const ChannelSet &set, u32 members, const Rows (&rows)[CHANNELS], int thread) const {
    int left, right, top, bottom;
    table(set, 0).span(left, right);
    table(set, 1).span(top, bottom);
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!((members & set.opens) >> c & 1)) continue;
      const u32 bytes = spec.conversion.source.channel[c].cell_bytes;
      NO_UNROLL for (int y = top + thread; y <= bottom; y += THREADS)
        NO_UNROLL for (u32 x = left / 4 * bytes & -CACHE_LINE; x < (right / 4 + 1) * bytes; x += CACHE_LINE)
          prefetch(rows[c].at(x, y));
    }
  }

  // A thread takes one chunk for one row of cells at a time.
  DEVICE_METHOD void filter_down(const ChannelSet &set, u32 members, const Rows (&rows)[CHANNELS], int thread) const {
    const WeightTable across = table(set, 0), down = table(set, 1);
    const Packing &source = spec.conversion.source;
    const u32 chunks = across.axis.layout[0], pitch = down.axis.layout[1];
    int left, right;
    across.span(left, right);
    NO_UNROLL for (u32 task = thread; task < chunks << p.cells_log2[1]; task += THREADS) {
      const u32 group = task * across.axis.layout[1] >> 20, chunk = task - group * chunks, x = (left & -4) + chunk * 4;
      if ((int)x > right) continue;
      const f32x4 first = down.row(0, group);
      f32x4 sum[CELL][4];
      UNROLL for (int n = 0; n < CELL * 4; n++) sum[n / 4][n % 4] = f32x4{};
      // Two taps at a time keep twice the loads in flight, where the driver cannot unroll the loop.
      int t = 0;
      ROLLED do {
        UNROLL for (int n = 0; n < 2; n++) {
          const bool spare = n && t + n == down.taps;
          if (spare && set.taps[1]) continue;
          const int tap = spare ? t : t + n;
          const f32x4 weights = down.row(tap + 1, group);
          UNROLL for (int line = 0; line < CELL; line++) {
            if (line >= (int)down.per_cell) continue;
            u32x4 codes[4] = {};
            const u32 y = as_bits(set.windows[1] ? first[0] : first[line]);
            if (!spec.unitwise) read_chunk(source, set, members, rows, x, y, tap, codes);
            else UNROLL for (int i = 0; i < 4; i++) codes[i] = read_sample(source, members, spec.misaligned, rows, lesser(x + i, right), y + tap);
            UNROLL for (int i = 0; i < 4; i++) accumulate(spec, members, entry.is(WEIGHTED), codes[i], spare ? 0 : weights[line], sum[line][i]);
          }
        }
      } while ((t += 2) < down.taps);

      const u32 at = shared_origin() + down.axis.layout[0] + group * pitch + (chunk * 4 + chunk / 2) * 16;
      UNROLL for (int i = 0; i < 4; i++) {
        u32 floats[CHANNELS * CELL];
        // Channels come in the order of their places, so a later one overwrites the lines that an earlier one lacks.
        UNROLL for (int c = 0; c < CHANNELS; c++) if (members >> c & 1)
          UNROLL for (int line = 0; line < CELL; line++) floats[set.place[c] + line] = as_bits(sum[line][i][c]);
        UNROLL for (int n = 0; n < CHANNELS * CELL; n += 4) if (n < (int)set.floats)
          store_shared(at + i * 16 + n / 4 * (pitch << p.cells_log2[1]), u32x4{floats[n], floats[n + 1], floats[n + 2], floats[n + 3]});
      }
    }
  }

  // The whole block calls this, once nothing reads the previous strip.
  DEVICE_METHOD void prepare(int strip) const {
    if (is_reduced()) return;
    if (!spec.precomputed) compute_weights(strip);
    Rows rows[CHANNELS];
    open_planes(spec.conversion.source, layer.planes, frame_address(spec, p, layer.frame), rows);
    if (!spec.precomputed) barrier();
    // Every other set starts from the last warp, which spreads the rounds that are not full.
    if (!spec.unitwise && entry.is(DENSE))
      EACH_SET request_source(spec.set[g][k], members, rows, thread_x() ^ (k ? THREADS - 32 : 0));
    EACH_SET filter_down(spec.set[g][k], members, rows, thread_x() ^ (k ? THREADS - 32 : 0));
    barrier();
  }

  DEVICE_METHOD void filter_across(const ChannelSet &set, u32 members, f32x4 (&samples)[CELL][CELL]) const {
    const WeightTable across = table(set, 0), down = table(set, 1);
    const u32 pitch = down.axis.layout[1], column = place.index[0] & ((1 << layer.strip_log2) - 1);
    const u32 lines = shared_origin() + down.axis.layout[0] + place.index[1] * pitch;
    int left, right;
    across.span(left, right);
    const f32x4 first = across.row(0, column);
    float sum[CELL][CHANNELS * CELL];
    UNROLL for (int i = 0; i < CELL; i++) UNROLL for (int n = 0; n < CHANNELS * CELL; n++) sum[i][n] = 0;
    int t = 0;
    ROLLED do {
      const f32x4 weights = across.row(t + 1, column);
      UNROLL for (int i = 0; i < CELL; i++) {
        // Nine eighths of 16 bytes, rounded down, skip the spare ones.
        const u32 at = (lines + (as_bits(set.windows[0] ? first[0] : first[i]) - (left & -4)) * 18 + t * 18) & -16;
        UNROLL for (int n = 0; n < CHANNELS * CELL; n += 4) {
          if (i >= (int)across.per_cell || n >= (int)set.floats) continue;
          const f32x4 v = load_shared<f32x4>(at + n / 4 * (pitch << p.cells_log2[1]));
          UNROLL for (int m = 0; m < 4; m++) sum[i][n + m] = fused(weights[i], v[m], sum[i][n + m]);
        }
      }
    } while (++t < across.taps);
    UNROLL for (int c = 0; c < CHANNELS; c++) if (members >> c & 1)
      UNROLL for (int n = 0; n < CELL * CELL; n++) samples[n / CELL][n % CELL][c] = sum[n / CELL][set.place[c] + n % CELL];
  }

  DEVICE_METHOD void load_reduced(const ChannelSet &set, int index, f32x4 (&samples)[CELL][CELL]) const {
    int at[2][CELL];
    UNROLL for (int along = 0; along < 2; along++) {
      const Axis own = axis(set.index * 2 + along);
      const int first = (place.corner[along] + place.index[along] * CELL) >> own.shift;
      UNROLL for (int i = 0; i < CELL; i++) at[along][i] = clamped(first + i, own.first, own.last) - own.first;
    }
    const Rows rows = {p.scratch + layer.planes.offset[index], layer.planes.pitch[index]};
    UNROLL for (int n = 0; n < CELL * CELL; n++) samples[n / CELL][n % CELL] = load<f32x4>(rows.at(at[0][n / CELL] * 16, at[1][n % CELL]));
  }

  // A thread's cell, once its strip is prepared.
  DEVICE_METHOD void sample(Square &cell) const {
    EACH_SET {
      f32x4 samples[CELL][CELL];
      if (is_reduced()) load_reduced(spec.set[g][k], g * CLASSES + k, samples);
      else filter_across(spec.set[g][k], members, samples);
      fill(cell, g, members, samples);
    }
  }
};
