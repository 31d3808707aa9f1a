// SPDX-License-Identifier: MPL-2.0
// The third stage: from sums of the source's codes to shares of the output's largest codes.
#pragma once
#include "light.cuh"

struct Operations {
  // To those shares or, ahead of `light`, to R'G'B'.
  float matrix[3][4];
  Light light;
  float after_light[3][4];
  float alpha_scale; // 0 if the source's alpha is absent or unused
  float black[3];
};

// Every kernel's constants start with its Operations.
DEVICE_NOINLINE f32x4 relit(f32x4 signal) { return relight(specialisation<Operations>().light, signal); }

DEVICE f32x4 affine(const float (&matrix)[3][4], f32x4 v) {
  f32x4 out = {};
  UNROLL for (int c = 0; c < 3; c++) {
    out[c] = matrix[c][3];
    UNROLL for (int k = 0; k < 3; k++) if (as_bits(matrix[c][k])) out[c] = fused(matrix[c][k], v[k], out[c]);
  }
  return out;
}

#define EACH_VALUE \
  UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int i = 0; i < WIDTH >> g; i++)

// For a cell whose colours were weighted by alpha.
template <int WIDTH, int ROWS> DEVICE void unpremultiply(const Operations &spec, Cell<WIDTH, ROWS> &cell) {
  EACH_VALUE {
    auto &v = cell.value[g][r];
    const float alpha = v[ALPHA][i] * spec.alpha_scale, gain = fast_divide(1, maximum(alpha, 1.0f / 1024));
    UNROLL for (int c = 0; c < 3; c++) v[c][i] = fused(fused(-alpha, spec.black[c], v[c][i]), gain, spec.black[c]);
  }
}

template <int WIDTH, int ROWS> DEVICE void operate(const Operations &spec, const Packing &target, Cell<WIDTH, ROWS> &cell) {
  EACH_VALUE {
    auto &v = cell.value[g][r];
    f32x4 colour = affine(spec.matrix, f32x4{v[0][i], v[1][i], v[2][i], 0});
    if (spec.light.enabled && has_sample<WIDTH, ROWS>(target, g, i, r))
      colour = affine(spec.after_light, relit(f32x4{saturate(colour.x), saturate(colour.y), saturate(colour.z), 0}));
    UNROLL for (int c = 0; c < 3; c++) v[c][i] = colour[c];
    v[ALPHA][i] = as_bits(spec.alpha_scale) ? v[ALPHA][i] * spec.alpha_scale : 1;
  }
}

#undef EACH_VALUE
