// SPDX-License-Identifier: MPL-2.0
// Looks a colour up in a table: a 1D shaper, a cube, or one after the other. See plan/grade.rs for the layout.
#pragma once
#include "frame.cuh"

struct Lut {
  u64 table;        // the shaper's rows, then the cube's
  u32 shaper, cube; // points along an axis, or 0
  u32 packed;       // a point of the cube is one word, and not four floats
  u32 unused;
};

// Results are scaled by this, as the weights are, since packed codes are read as denormals.
constexpr float LUT_SCALE = 0x1p64f, LUT_WHOLE = 0x1p23f * LUT_SCALE;
constexpr u32 LATTICE = 1448;

// Where a value in [0, 1] lies among a table's points. 1 is at the end of the last cell.
struct Position {
  u32 cell; // plus the bits of LUT_WHOLE
  float fraction;
};

DEVICE Position position(float x, u32 points) {
  const float span = (float)(points - 1) * LUT_SCALE, whole = fused_down(x, as_float(as_bits(span) - 1), LUT_WHOLE);
  return {as_bits(whole), fused(x, span, LUT_WHOLE - whole)};
}

DEVICE f32x4 unpacked(u32 word) { return f32x4{as_float(word >> 9), as_float(word * LATTICE >> 9), as_float(word & 0x7ff), 0}; }

// The way from the cell's darkest corner to its brightest takes the axes in the order of their fractions.
// `point` reads the cube, which starts at `start`.
template <class Point> DEVICE f32x4 tetrahedral(f32x4 colour, u32 points, u32 start, u32 point_bytes, Point point) {
  const Position r = position(colour.x, points), g = position(colour.y, points), b = position(colour.z, points);
  const u32 red = point_bytes, green = red * points, blue = green * points;
  const u32 diagonal = red + green + blue, origin = start - as_bits(LUT_WHOLE) * diagonal;
  const u32 first = stepped(stepped(stepped(origin, r.cell, red), g.cell, green), b.cell, blue), last = first + diagonal;
  const bool redder = r.fraction > g.fraction;
  const float upper = maximum(r.fraction, g.fraction), lower = minimum(r.fraction, g.fraction);
  const float high = maximum(upper, b.fraction), low = minimum(lower, b.fraction), middle = maximum(lower, minimum(upper, b.fraction));
  const u32 second = first + (b.fraction > upper ? blue : redder ? red : green);
  const u32 third = last - (b.fraction < lower ? blue : redder ? green : red);

  const f32x4 corner[4] = {point(first), point(second), point(third), point(last)};
  const float weight[4] = {LUT_SCALE - high, high - middle, middle - low, low};
  f32x4 sum = corner[0] * weight[0];
  UNROLL for (int n = 1; n < 4; n++) UNROLL for (int c = 0; c < 3; c++) sum[c] = fused(corner[n][c], weight[n], sum[c]);
  return sum;
}

struct PackedPoint {
  u64 table;
  DEVICE_METHOD f32x4 operator()(u32 at) const { return unpacked(load<u32>(table + at)); }
};

struct FloatPoint {
  u64 table;
  DEVICE_METHOD f32x4 operator()(u32 at) const { return load<f32x4>(table + at); }
};

struct SharedPoint {
  DEVICE_METHOD f32x4 operator()(u32 at) const { return unpacked(as_bits(load_shared<float>(at))); }
};

DEVICE_NOINLINE f32x4 looked_up(u64 table, u32 shaper, u32 cube, u32 packed, f32x4 colour) {
  if (shaper) {
    UNROLL for (int c = 0; c < 3; c++) {
      const Position at = position(colour[c], shaper);
      const u64 row = indexed(table + c * 4, at.cell - as_bits(LUT_WHOLE), 16);
      const float below = load<float>(row), value = fused(at.fraction, load<float>(row + 16) - below, below * LUT_SCALE);
      colour[c] = cube ? saturate(value * (1 / LUT_SCALE)) : value;
    }
    if (!cube) return colour;
  }
  if (packed) return tetrahedral(colour, cube, shaper * 16, 4, PackedPoint{table});
  return tetrahedral(colour, cube, shaper * 16, 16, FloatPoint{table});
}
