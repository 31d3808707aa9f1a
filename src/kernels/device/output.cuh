// SPDX-License-Identifier: MPL-2.0
// The end of every kernel: convert a cell's colours, round them and pack them.
#pragma once
#include "light.cuh"

// A thread makes a cell of WIDTH x 2 pixels. The source is first resampled to where the output has
// samples: the pixel grid and, if the output is subsampled, the chroma grid.
constexpr int ROWS = 2, GRIDS = 2, PIXEL_GRID = 0, CHROMA_GRID = 1;
// Source channels come in two classes: those with a sample for each pixel, and subsampled chroma.
constexpr int CLASSES = 2;

// What every kernel is specialised with.
struct Conversion {
  Packing source, target;
  u32 needs[GRIDS]; // a bit for each source channel that the grid takes
  // To the output's codes as shares of the largest or, ahead of `light`, to R'G'B'.
  float matrix[3][4];
  Light light;
  float after_light[3][4];
  float alpha_scale;
  u32 premultiplies;
  float black[3];
  u32 floats; // the output holds IEEE values: share * gain + bias
  float gain[3], bias[3];
  float dither[3]; // a 64th of a step, or 0
  u32 bordered;
  u32 overlaps; // the launch starts while the previous frame's ends, which may have had the same output
};

struct Output {
  Plane plane[CHANNELS];
  int left, top, right, bottom; // the picture inside the borders
  u32 border[CHANNELS];
};

template <int WIDTH> struct Cell {
  float value[GRIDS][ROWS][CHANNELS][WIDTH];
};

DEVICE bool needs(const Conversion &spec, int grid, int channel) { return spec.needs[grid] >> channel & 1; }
DEVICE int class_of(const Conversion &spec, int channel) { return is_chroma(channel) && spec.source.shift_x; }

DEVICE_NOINLINE f32x4 relit(f32x4 signal) { return relight(specialisation<Conversion>().light, signal); }

DEVICE f32x4 affine(const float (&matrix)[3][4], f32x4 v) {
  f32x4 out = {};
  UNROLL for (int c = 0; c < 3; c++) {
    out[c] = matrix[c][3];
    UNROLL for (int k = 0; k < 3; k++) if (as_bits(matrix[c][k])) out[c] = fused(matrix[c][k], v[k], out[c]);
  }
  return out;
}

// 0 to 63: the 8x8 Bayer matrix, which interleaves the bits of x ^ y and y in reverse.
DEVICE u32 bayer(u32 x, u32 y) {
  return (0x1505110114041000ull >> ((x ^ y) & 7) * 8 & 63) * 2 + (0x1505110114041000ull >> (y & 7) * 8 & 63);
}

// The output's codes for source values `v`, at (x, y) of their grid.
DEVICE u32x4 codes_of(const Conversion &spec, f32x4 v, int x, int y) {
  const float alpha = spec.source.channel[ALPHA].depth ? v[ALPHA] * spec.alpha_scale : 1;
  if (spec.premultiplies) {
    const float gain = fast_divide(1, maximum(alpha, 1.0f / 1024));
    UNROLL for (int c = 0; c < 3; c++) v[c] = fused(fused(-alpha, spec.black[c], v[c]), gain, spec.black[c]);
  }
  v = affine(spec.matrix, v);
  if (spec.light.enabled) v = affine(spec.after_light, relit(f32x4{saturate(v.x), saturate(v.y), saturate(v.z), 0}));
  if (as_bits(spec.dither[0])) {
    const float threshold = (float)bayer(x, y) - 31.5f;
    UNROLL for (int c = 0; c < 3; c++) v[c] = fused(threshold, spec.dither[c], v[c]);
  }
  v[ALPHA] = alpha;

  u32x4 codes;
  // The product is a denormal whose bits are the nearest code.
  UNROLL for (int c = 0; c < CHANNELS; c++)
    codes[c] = as_bits(saturate(v[c]) * as_float((1u << (spec.target.channel[c].depth & 31)) - 1));
  if (spec.floats) UNROLL for (int c = 0; c < 3; c++) {
    const float value = fused(saturate(v[c]), spec.gain[c], spec.bias[c]);
    codes[c] = spec.target.channel[c].depth == 16 ? half_bits(value) : as_bits(value);
  }
  return codes;
}

DEVICE bool in_picture(const Output &out, int x, int y) {
  return x >= out.left && x < out.right && y >= out.top && y < out.bottom;
}

// Finishes the cell in column `column` of cells, whose top row is `top`. `relay_lanes` is the
// block's width if its rows are to be written together, and otherwise 0.
template <int WIDTH, int WORDS>
DEVICE void write_cell(const Conversion &spec, const Output &out, const Cell<WIDTH> &cell, int column, int top,
                       int relay_lanes = 0) {
  const Packing &target = spec.target;
  UNROLL for (int r = 0; r < ROWS; r++) {
    const bool has_chroma = r == 0 || !target.shift_y;
    u32 code[CHANNELS][WIDTH];
    UNROLL for (int g = 0; g < GRIDS; g++) {
      if (g == CHROMA_GRID && !(target.shift_x && has_chroma)) continue;
      const u32 shift_x = g ? target.shift_x : 0, shift_y = g ? target.shift_y : 0;
      UNROLL for (int i = 0; i < WIDTH >> g; i++) {
        const auto &v = cell.value[g][r];
        const int x = column * (WIDTH >> shift_x) + i;
        u32x4 codes = codes_of(spec, f32x4{v[0][i], v[1][i], v[2][i], v[3][i]}, x, (top + r) >> shift_y);
        if (spec.bordered && !in_picture(out, x << shift_x, top + r))
          codes = u32x4{out.border[0], out.border[1], out.border[2], out.border[3]};
        UNROLL for (int c = 0; c < CHANNELS; c++) if (g == PIXEL_GRID || is_chroma(c)) code[c][i] = codes[c];
      }
    }

    if (spec.overlaps && r == 0) await_previous_launch();
    Row<WORDS> row = {};
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      const Channel &channel = target.channel[c];
      if (!channel.depth || (is_chroma(c) && !has_chroma)) continue;
      if (c && channel.opens) row = {};
      UNROLL for (int i = 0; i < WIDTH; i++) {
        if (is_chroma(c) && i >= WIDTH >> target.shift_x) continue;
        const u32 bit = bit_of(target, c, i);
        row.word[bit / 32] += code[c][i] << bit % 32;
      }
      const Plane &plane = out.plane[c];
      const int y = is_chroma(c) ? (top + r) >> target.shift_y : top + r, at = column * channel.cell_bytes;
      if (!channel.closes) continue;
      const int run = relay_lanes * channel.cell_bytes;
      if (relay_lanes && (block_x() + 1) * run <= plane.row_bytes)
        row.write_together(channel, relay_lanes, shared_origin() + (thread_y() * ROWS + r) * run,
                           indexed(plane.address + (u32)(block_x() * run), y, plane.pitch), y < plane.height);
      else if (y < plane.height)
        row.write(channel, indexed(plane.address + (u32)at, y, plane.pitch), plane.row_bytes - at);
    }
  }
}
