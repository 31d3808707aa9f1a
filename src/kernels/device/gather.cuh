// SPDX-License-Identifier: MPL-2.0
// The second stage for a bilinear enlargement: texture gathers, with weights of our own.
//
// A cell's sixteen samples share their taps, and four gathers serve them all. That needs no table, no shared memory and
// no barrier, so moving geometry costs what static geometry does.
#pragma once
#include "layer.cuh"

// In the place of an Axis.
struct GatherAxis {
  i64 origin, step; // where output sample 0 lies in the source, and each one after it
  int first, last;  // the output's samples. Those beyond repeat the nearest
  int whole[2];     // the lowest position that is read and the highest, which keep the taps inside the crop
  float part[2];
  float short_step; // the step again
  u32 window;       // across only: the side of a square of samples that holds all of a cell's taps
  u32 unused[4];
};

// An output sample's first tap, and how far past that it lies.
struct Tap {
  int whole;
  float part;

  DEVICE_METHOD Tap(const GatherAxis &axis, u32 sample) {
    const u64 position = axis.origin + (u64)axis.step * sample;
    whole = (i64)position >> FRACTION_BITS;
    part = as_float(as_bits(1) | ((u32)(position >> (FRACTION_BITS - 23)) & 0x7fffff)) - 1;
  }
};

// A cell's four samples along an axis, among the N source samples that hold all their taps.
template <int N> struct Window {
  float centre;            // of the first two of those, for a gather
  float past[CELL][N - 1]; // how far a sample is on its way from each source sample to the next, from 0 to 1

  u32 reached;             // a bit for each of those that can be more than 0, four to a sample

  DEVICE_METHOD Window(const GatherAxis &axis, int first, u32 reached) : reached(reached) {
    const Tap tap(axis, first);
    const float low = (axis.whole[0] - tap.whole) + axis.part[0], high = (axis.whole[1] - tap.whole) + axis.part[1];
    float at[CELL];
    UNROLL for (int i = 0; i < CELL; i++) at[i] = minimum(maximum(i ? fused(i, axis.short_step, tap.part) : tap.part, low), high);
    const float start = floor_of(minimum(at[0], at[CELL - 1])) - WHOLE;
    centre = start + (float)(tap.whole + 1);
    UNROLL for (int i = 0; i < CELL; i++) UNROLL for (int k = 0; k < N - 1; k++) past[i][k] = saturate(at[i] - (k ? start + k : start));
  }

  DEVICE_METHOD float interpolate(int i, const float (&line)[N]) const {
    float sum = line[0];
    UNROLL for (int k = 0; k < N - 1; k++) if (reached >> (i * 4 + k) & 1) sum = fused(past[i][k], line[k + 1] - line[k], sum);
    return sum;
  }
};

struct GatherSampler : LayerSampler {
  using Textures = u64[CHANNELS];
  using Samples = f32x4[CELL][CELL];

  DEVICE_METHOD void prepare(int) const {}
  DEVICE_METHOD GatherAxis axis(u32 index) const { return __builtin_bit_cast(GatherAxis, LayerSampler::axis(index)); }
  DEVICE_METHOD int first_sample(const ChannelSet &set, int along) const {
    return (place.corner[along] / (u32)CELL + place.index[along]) * set.per_cell[along];
  }

  template <int N> DEVICE_METHOD void by_window(const ChannelSet &set, u32 members, const Textures &textures, Samples &samples) const {
    const auto window = [&](int along) {
      return Window<N>(axis(set.index * 2 + along), first_sample(set, along), spec.precomputed ? set.windows[along] : ~0u);
    };
    const Window<N> across = window(0), down = window(1);
    f32x4 texels[4][4];
    UNROLL for (int y = 0; y < 4; y += 2) UNROLL for (int x = 0; x < 4; x += 2) {
      const Quad quad = gather_quad(spec.conversion.source, members, textures, x ? across.centre + x : across.centre,
                                    y ? down.centre + y : down.centre);
      UNROLL for (int n = 0; n < 4; n++) {
        f32x4 &texel = texels[y + n / 2][x + n % 2] = f32x4{};
        accumulate(spec, members, entry.is(WEIGHTED), quad.at[n / 2][n % 2], 0x1p126f, texel);
      }
    }
    UNROLL for (int c = 0; c < CHANNELS; c++) if (members >> c & 1) UNROLL for (int r = 0; r < CELL; r++) {
      float row[N];
      UNROLL for (int x = 0; x < N; x++) {
        float column[N];
        UNROLL for (int y = 0; y < N; y++) column[y] = texels[y][x][c];
        row[x] = down.interpolate(r, column);
      }
      UNROLL for (int i = 0; i < CELL; i++) samples[i][r][c] = across.interpolate(i, row);
    }
  }

  // For the chroma grid, which has few samples in a cell: a gather for each.
  DEVICE_METHOD void one_by_one(const ChannelSet &set, u32 members, const Textures &textures, Samples &samples) const {
    float centre[2][CELL], weight[2][CELL][2];
    UNROLL for (int along = 0; along < 2; along++) {
      const GatherAxis own = axis(set.index * 2 + along);
      UNROLL for (int i = 0; i < CELL; i++) {
        const Tap tap(own, clamped(first_sample(set, along) + i, own.first, own.last));
        const float part = tap.whole < own.whole[0] ? 0 : minimum(tap.part, tap.whole < own.whole[1] ? 1 : own.part[1]);
        const float unit = along ? 0x1p126f : 1;
        centre[along][i] = clamped(tap.whole, own.whole[0], own.whole[1]) + 1;
        weight[along][i][0] = fused(part, -unit, unit), weight[along][i][1] = part * unit;
      }
    }
    UNROLL for (int r = 0; r < CELL; r++) UNROLL for (int i = 0; i < CELL; i++) {
      samples[i][r] = f32x4{};
      if (i >= CELL / 2 && r >= CELL / 2) continue;
      const Quad quad = gather_quad(spec.conversion.source, members, textures, centre[0][i], centre[1][r]);
      f32x4 columns[2] = {};
      UNROLL for (int n = 0; n < 4; n++)
        accumulate(spec, members, entry.is(WEIGHTED), quad.at[n / 2][n % 2], weight[1][r][n / 2], columns[n % 2]);
      UNROLL for (int c = 0; c < CHANNELS; c++) samples[i][r][c] = fused(weight[0][i][1], columns[1][c], weight[0][i][0] * columns[0][c]);
    }
  }

  DEVICE_METHOD void sample(Square &cell) const {
    Textures textures;
    UNROLL for (int c = 0; c < CHANNELS; c++)
      textures[c] = spec.listed ? frame_address(spec, p, layer.planes.offset[c]) : layer.planes.offset[c];
    EACH_SET {
      const ChannelSet &set = spec.set[g][k];
      const u32 window = spec.precomputed ? set.taps[0] : axis(set.index * 2).window;
      Samples samples;
      if (g == CHROMA_GRID) one_by_one(set, members, textures, samples);
      else if (k && window == 3) by_window<3>(set, members, textures, samples);
      else by_window<4>(set, members, textures, samples);
      fill(cell, g, members, samples);
    }
  }
};
