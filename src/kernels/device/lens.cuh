// SPDX-License-Identifier: MPL-2.0
// Where an output position lies in the source. A float could not say that to within a step at 4K, and many GPUs are
// slow at doubles. So a block works out a few nodes exactly, and fits polynomials to them where the map is smooth.
#pragma once
#include "frame.cuh"

enum Model : u32 { PLANE, PINHOLE, FISHEYE };

// `Map` in video/job/lens.rs explains it.
struct Lens {
  double to_ray[3][3], k[12], projection[3][3], fold;
  u32 model, tilted;
};

// Each is whole + part. A position that is further out than FAR, or is none at all, is taken to be there.
struct Point {
  int whole[2];
  float part[2];
  bool folded; // it lies past where the model folds back, so the camera does not see it
};
constexpr double FAR = 1 << 20;

DEVICE double row_times(const double (&row)[3], double x, double y) { return fused(row[0], x, fused(row[1], y, row[2])); }

// atan(r) / r, from r squared. Halving the angle twice leaves a short series.
DEVICE double angle_over_radius(double squared) {
  double gain = 1;
  UNROLL for (int n = 0; n < 2; n++) {
    const double half = 1 / (1 + __builtin_sqrt(1 + squared));
    squared *= half * half, gain *= 2 * half;
  }
  double series = 0;
  UNROLL for (int n = 27; n > 0; n -= 2) series = fused(series, -squared, 1.0 / n);
  return gain * series;
}

DEVICE Point locate(const Lens &lens, double u, double v) {
  const double depth = row_times(lens.to_ray[2], u, v), nearness = 1 / depth;
  double x = row_times(lens.to_ray[0], u, v) * nearness, y = row_times(lens.to_ray[1], u, v) * nearness;
  const auto &k = lens.k;
  const double r2 = fused(x, x, y * y);
  if (lens.model == PINHOLE) {
    const double radial = fused(fused(fused(k[4], r2, k[1]), r2, k[0]), r2, 1.0) / fused(fused(fused(k[7], r2, k[6]), r2, k[5]), r2, 1.0);
    const double gain = fused(2.0, fused(k[2], y, k[3] * x), radial);
    x = fused(x, gain, r2 * fused(k[9], r2, k[3] + k[8])), y = fused(y, gain, r2 * fused(k[11], r2, k[2] + k[10]));
  } else if (lens.model == FISHEYE) {
    const double ratio = angle_over_radius(r2), a2 = ratio * ratio * r2;
    const double gain = ratio * fused(fused(fused(fused(k[3], a2, k[2]), a2, k[1]), a2, k[0]), a2, 1.0);
    x = depth > 0 ? x * gain : __builtin_nan(""), y *= gain;
  }
  const double scale = lens.tilted ? 1 / row_times(lens.projection[2], x, y) : 1;
  Point position;
  position.folded = lens.model != PLANE && !(r2 < lens.fold);
  UNROLL for (int a = 0; a < 2; a++) {
    const double exact = row_times(lens.projection[a], x, y) * scale, near = magnitude(exact) < FAR ? exact : FAR;
    position.whole[a] = (int)near, position.part[a] = near - position.whole[a];
  }
  return position;
}

// A tile is two patches side by side. Each has NODES x NODES Chebyshev nodes, from its first pixel to its last.
constexpr int PATCHES = 2, PATCH_WIDTH = 64, PATCH_HEIGHT = 32, NODES = 5;
constexpr float HALF_WIDTH = (PATCH_WIDTH - 1) / 2.0f, HALF_HEIGHT = (PATCH_HEIGHT - 1) / 2.0f;
// In shared memory. For each patch and axis: its nodes, its coefficients and its bounds. Then a cubic for each row of each grid.
constexpr u32 NODES_AT = 0, NODES_BYTES = 208, SERIES_AT = NODES_AT + PATCHES * 2 * NODES_BYTES;
constexpr u32 BOUNDS_AT = SERIES_AT + PATCHES * 2 * NODES * 16, CUBICS_AT = BOUNDS_AT + PATCHES * 2 * 32;
constexpr u32 FIT_BYTES = CUBICS_AT + GRIDS * PATCH_HEIGHT * PATCHES * 2 * 16;

DEVICE void store_floats(u32 at, f32x4 v) { store_shared(shared_origin() + at, __builtin_bit_cast(u32x4, v)); }
DEVICE f32x4 load_floats(u32 at) { return load_shared<f32x4>(shared_origin() + at); }

DEVICE void place_node(const Lens &lens, int left, int top, int patch, int node) {
  const auto along = [](int i) { return (i - 2) * (i & 1 ? 0.70710678118654752 : 0.5) + 1; };
  const Point at = locate(lens, fused(along(node % NODES), (double)HALF_WIDTH, (double)(left + patch * PATCH_WIDTH)),
                             fused(along(node / NODES), (double)HALF_HEIGHT, (double)top));
  UNROLL for (int a = 0; a < 2; a++) {
    const u32 own = shared_origin() + NODES_AT + (patch * 2 + a) * NODES_BYTES + node * 8;
    store_shared(own, (float)at.whole[a]), store_shared(own + 4, at.folded ? __builtin_nanf("") : at.part[a]);
  }
}

// From the values at the nodes to the coefficients of Chebyshev's polynomials.
DEVICE void transform(float &a, float &b, float &c, float &d, float &e) {
  const float ends = (a + e) * 0.125f, middle = fused(0.25f, c, ends), inner = b + d, rise = (e - a) * 0.25f, step = d - b;
  a = fused(0.25f, inner, middle), e = fused(-0.25f, inner, middle), c = fused(-0.5f, c, 2 * ends);
  b = fused(0.35355339f, step, rise), d = fused(-0.35355339f, step, rise);
}

// `series` is a patch's axis. Positions count from the tile's origin, which is near its centre and on every chroma grid.
DEVICE void fit_series(int series) {
  const float centre = load_shared<float>(shared_origin() + NODES_AT + series % 2 * NODES_BYTES + (3 * NODES - 1) * 8);
  const float origin = 4 * (floor_of(centre / 4) - WHOLE);
  float c[NODES][NODES];
  UNROLL for (int n = 0; n < NODES * NODES; n++) {
    const f32x4 two = load_floats(NODES_AT + series * NODES_BYTES + n / 2 * 16);
    c[n / NODES][n % NODES] = two[n % 2 * 2] - origin + two[n % 2 * 2 + 1];
  }
  UNROLL for (int j = 0; j < NODES; j++) transform(c[j][0], c[j][1], c[j][2], c[j][3], c[j][4]);
  UNROLL for (int i = 0; i < NODES; i++) transform(c[0][i], c[1][i], c[2][i], c[3][i], c[4][i]);
  // Leaving out the last term of a row costs what it is worth. Those down the patch stand for the terms after them.
  float extent = 1.0f / 64, error = 0, across = 0, down = 0;
  UNROLL for (int j = 0; j < NODES; j++) {
    UNROLL for (int i = !j; i < NODES; i++) (i == NODES - 1 || j == NODES - 1 ? error : extent) += magnitude(c[j][i]);
    // The slope of the nth polynomial is at most n squared.
    UNROLL for (int i = 0; i < NODES; i++) {
      if (i) across = fused(magnitude(c[j][i]), i * i / HALF_WIDTH, across);
      if (j) down = fused(magnitude(c[j][i]), j * j / HALF_HEIGHT, down);
    }
    store_floats(SERIES_AT + (series * NODES + j) * 16, f32x4{c[j][0] - c[j][2], fused(-3, c[j][3], c[j][1]), 2 * c[j][2], 4 * c[j][3]});
  }
  error = fused(extent + magnitude(c[0][0]), 0x1p-23f, error);
  store_floats(BOUNDS_AT + series * 32, f32x4{c[0][0] - extent, c[0][0] + extent, error, origin});
  store_shared(shared_origin() + BOUNDS_AT + series * 32 + 16, fused(across, across, down * down));
}

DEVICE u32 cubic_at(int grid, int row, int patch) { return CUBICS_AT + ((grid * PATCH_HEIGHT + row) * PATCHES + patch) * 32; }

// An axis' cubic for the row that is `y` pixels down a patch.
DEVICE f32x4 cubic_of(int patch, int axis, float y) {
  const float v = fused(y, 1 / HALF_HEIGHT, -1);
  float basis[NODES] = {1, v};
  UNROLL for (int j = 2; j < NODES; j++) basis[j] = fused(2 * v, basis[j - 1], -basis[j - 2]);
  f32x4 cubic = {};
  UNROLL for (int j = NODES - 1; j >= 0; j--) {
    const f32x4 term = load_floats(SERIES_AT + ((patch * 2 + axis) * NODES + j) * 16);
    UNROLL for (int i = 0; i < 4; i++) cubic[i] = fused(basis[j], term[i], cubic[i]);
  }
  return cubic;
}

// Its value `x` pixels across the patch.
DEVICE float evaluate(f32x4 cubic, float x) {
  const float u = (x - HALF_WIDTH) * (1 / HALF_WIDTH);
  return fused(fused(fused(cubic.w, u, cubic.z), u, cubic.y), u, cubic.x);
}

// What a tile's fit came to.
struct Fit {
  float error;    // in pixels. It is not a number if a node is folded, and the rest means nothing unless it is small
  float steepest; // no less than the square of any pixel's footprint, along either axis of the source
  int origin[2], low[2], high[2]; // the last two are the pixels that its positions lie between
};

// The whole block calls this, with at least 64 threads.
DEVICE Fit fit_tile(const Lens &lens, int left, int top) {
  if (thread_x() < 32 * PATCHES && thread_x() % 32 < NODES * NODES) place_node(lens, left, top, thread_x() / 32, thread_x() % 32);
  barrier();
  if (thread_x() < PATCHES * 2) fit_series(thread_x());
  barrier();
  Fit fit = {};
  UNROLL for (int a = 0; a < 2; a++) {
    const f32x4 first = load_floats(BOUNDS_AT + a * 32), second = load_floats(BOUNDS_AT + (2 + a) * 32);
    fit.error += fused(0, first.z + second.z, maximum(first.z, second.z));
    UNROLL for (int patch = 0; patch < PATCHES; patch++)
      fit.steepest = maximum(fit.steepest, load_shared<float>(shared_origin() + BOUNDS_AT + (patch * 2 + a) * 32 + 16));
    fit.origin[a] = as_int(first.w + WHOLE);
    fit.low[a] = fit.origin[a] + as_int(floor_of(minimum(first.x, second.x)));
    fit.high[a] = fit.origin[a] + as_int(floor_of(maximum(first.y, second.y))) + 1;
  }
  return fit;
}
