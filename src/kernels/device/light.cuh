// SPDX-License-Identifier: MPL-2.0
// The part of a colour conversion that is not linear: transfer functions, gamut and tone.
// Linear light is relative to reference white, which is 203 nits for the HDR transfers.
#pragma once
#include "frame.cuh"

enum Curve : u32 { POWER, LOGARITHM, PQ, HLG };
enum Tone : u32 { CLIP, BT2390, HABLE };

struct Transfer {
  u32 curve;
  // POWER: signal = slope * light below the knee, else (1 + lift) * light^(1 / exponent) - lift.
  // LOGARITHM: signal = 1 + log2(light) / exponent.
  float exponent, lift, slope, knee;
  float luminance[3];
};

struct Light {
  u32 enabled;
  Transfer from, to;
  u32 remaps_gamut;
  float gamut[3][3];
  u32 tone;
  float peak;      // of the output
  float source_pq; // BT2390: the source's peak as a PQ signal
  float target;    // BT2390: the output's peak as a share of that. HABLE: the curve's gain
};

constexpr float PQ_WHITE = 203.0f / 10000, HLG_WHITE = 203.0f / 1000, HLG_GAMMA = 1.2f;
constexpr float PQ_M1 = 2610.0f / 16384, PQ_M2 = 2523.0f / 32;
constexpr float PQ_C3 = 2392.0f / 128, PQ_SPAN = 21.0f / 128; // 1 - c1, and c2 - c3
constexpr float HLG_A = 0.17883277f, HLG_B = 0.28466892f, HLG_C = 0.55991073f, LN2 = 0.69314718f;
constexpr float TINY = 1e-20f;

DEVICE float power(float x, float exponent) { return fast_exp2(fast_log2(x) * exponent); }

// In both directions the standard's formula takes a number close to 1 to the power of 79, and
// subtracts such numbers. These work with the distance from 1 instead, by series.
DEVICE float from_pq(float signal) {
  const float z = minimum(fast_log2(signal) * (-LN2 / PQ_M2), 0.2f);
  const float tail = fused(z, fused(z, -1.0f / 720, 1.0f / 120), -1.0f / 24);
  const float q = z * fused(z, fused(z, fused(z, tail, 1.0f / 6), -0.5f), 1);
  return power(fast_divide(maximum(PQ_SPAN - q, 0), fused(PQ_C3, q, PQ_SPAN)), 1 / PQ_M1) * (1 / PQ_WHITE);
}

DEVICE float to_pq(float light) {
  const float p = power(light * PQ_WHITE, PQ_M1), d = fast_divide(PQ_SPAN * (1 - p), fused(PQ_C3, p, 1));
  const float u = fast_divide(d, 2 - d), u2 = u * u;
  return fast_exp2(u * fused(u2, fused(u2, fused(u2, 1.0f / 7, 1.0f / 5), 1.0f / 3), 1) * (-2 * PQ_M2 / LN2));
}

DEVICE float decode(const Transfer &t, float signal) {
  if (t.curve == PQ) return from_pq(signal);
  if (t.curve == HLG)
    return signal <= 0.5f ? signal * signal * (1.0f / 3)
                          : (fast_exp2((signal - HLG_C) * (1 / (HLG_A * LN2))) + HLG_B) * (1.0f / 12);
  if (t.curve == LOGARITHM) return signal > 0 ? fast_exp2((signal - 1) * t.exponent) : 0;
  return signal < t.knee * t.slope ? fast_divide(signal, t.slope)
                                   : power(fast_divide(signal + t.lift, 1 + t.lift), t.exponent);
}

DEVICE float encode(const Transfer &t, float light) {
  if (t.curve == PQ) return to_pq(light);
  if (t.curve == HLG)
    return light <= 1.0f / 12 ? power(3 * light, 0.5f) : fused(HLG_A * LN2, fast_log2(fused(12, light, -HLG_B)), HLG_C);
  if (t.curve == LOGARITHM) return 1 + fast_divide(fast_log2(maximum(light, TINY)), t.exponent);
  return light < t.knee ? light * t.slope : fused(1 + t.lift, power(light, fast_divide(1, t.exponent)), -t.lift);
}

DEVICE float dot(const float (&k)[3], f32x4 v) { return fused(k[0], v.x, fused(k[1], v.y, k[2] * v.z)); }

// The brightest channel's new level.
DEVICE float compress(const Light &light, float level) {
  if (light.tone == HABLE) {
    // Hable's curve with its constant term divided out, which keeps its precision near black.
    level = fast_divide(level, light.peak);
    float numerator = level * fused(0.14f, level, 0.05f - 0.5f / 15);
    return light.target * fast_divide(numerator, fused(level, fused(0.15f, level, 0.5f), 0.06f));
  }
  float signal = minimum(fast_divide(to_pq(level), light.source_pq), 1);
  float knee = maximum(fused(1.5f, light.target, -0.5f), 0);
  if (signal <= knee) return level;
  float t = fast_divide(signal - knee, 1 - knee), t2 = t * t, t3 = t2 * t;
  float spline = (2 * t3 - 3 * t2 + 1) * knee + (t3 - 2 * t2 + t) * (1 - knee) + (3 * t2 - 2 * t3) * light.target;
  return from_pq(spline * light.source_pq);
}

// From one R'G'B' signal to another, both in [0, 1].
DEVICE f32x4 relight(const Light &light, f32x4 v) {
  UNROLL for (int c = 0; c < 3; c++) v[c] = decode(light.from, v[c]);
  if (light.from.curve == HLG) v *= power(maximum(dot(light.from.luminance, v), TINY), HLG_GAMMA - 1) * (1 / HLG_WHITE);

  if (light.remaps_gamut) {
    v = f32x4{dot(light.gamut[0], v), dot(light.gamut[1], v), dot(light.gamut[2], v), 0};
    // A colour outside the gamut moves towards the grey of its luminance until it fits.
    float grey = maximum(dot(light.to.luminance, v), TINY);
    float lowest = minimum(minimum(v.x, v.y), minimum(v.z, 0));
    v = (v - lowest) * fast_divide(grey, grey - lowest);
  }
  if (light.tone != CLIP) {
    float level = maximum(maximum(v.x, v.y), maximum(v.z, TINY));
    v *= fast_divide(minimum(compress(light, level), light.peak), level);
  }
  UNROLL for (int c = 0; c < 3; c++) v[c] = minimum(v[c], light.peak);

  if (light.to.curve == HLG) {
    v *= HLG_WHITE;
    v *= power(maximum(dot(light.to.luminance, v), TINY), 1 / HLG_GAMMA - 1);
  }
  UNROLL for (int c = 0; c < 3; c++) v[c] = saturate(encode(light.to, v[c]));
  return v;
}
