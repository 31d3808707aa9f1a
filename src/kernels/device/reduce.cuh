// SPDX-License-Identifier: MPL-2.0
// The second stage for large ratios, where a few tiles would have all the work. One launch filters each
// axis into scratch memory, and several threads share a sample's taps.
#pragma once
#include "layer.cuh"

// Lines that a thread filters together, so that they share each weight.
constexpr int LINES = 4;

// One pass of one layer, along one axis.
struct Reduction {
  Axis axis;
  Planes planes;
  u32 pass; // GRIDS * CLASSES for the floats that the first launch left in scratch memory
  u32 frame, weighted, along;
  u32 first_line, lines, lanes_log2;
  u32 pitch; // of the result, which has an f32x4 for each sample
  u64 result, unused;
};

DEVICE void reduce(const Spec &spec, const Params &p) {
  const Reduction job = listed_descriptor<Reduction>(p, p.prelude + block_z() * sizeof(Reduction));
  const Axis &axis = job.axis;
  const u32 lanes = 1 << job.lanes_log2, lane = thread_x() & (lanes - 1), samples = axis.last - axis.first + 1;
  const u32 teams = samples * ((job.lines + LINES - 1) / LINES), first_team = block_x() * (THREADS >> job.lanes_log2);
  if (first_team >= teams) return;
  const u32 team = first_team + (thread_x() >> job.lanes_log2), sample = team % samples, line = team / samples * LINES;

  const Support support = support_of(axis, axis.first + sample);
  Rows rows[CHANNELS];
  open_planes(spec.conversion.source, job.planes, frame_address(spec, p, job.frame), rows);
  // The last is the weights' own sum.
  f32x4 sum[LINES + 1] = {};
#define EACH_TAP(add) \
  NO_UNROLL for (int t = lane; t < axis.taps; t += lanes) { \
    const float weight = weight_of(spec.filter, axis, support, t); \
    const u32 tap = clamped(support.first + t, axis.low, axis.high); \
    sum[LINES].x += weight; \
    UNROLL for (int i = 0; i < LINES; i++) { \
      const u32 own = job.first_line + lesser(line + i, job.lines - 1), x = job.along ? own : tap, y = job.along ? tap : own; \
      add; \
    } \
  }
  if (job.pass == GRIDS * CLASSES)
    EACH_TAP(sum[i] += weight * load<f32x4>(indexed(p.scratch + job.planes.offset[0] + x * 16, y, job.planes.pitch[0])))
  EACH_PASS if (job.pass == (u32)(g * CLASSES + k))
    EACH_TAP(accumulate(spec, members, job.weighted, read_sample(spec.conversion.source, members, spec.misaligned, rows, x, y),
                        weight * 0x1p126f, sum[i]))
#undef EACH_TAP

  const u32 own = shared_origin() + thread_x() * sizeof sum;
  NO_UNROLL for (u32 half = lanes / 2; half; half /= 2) {
    if (lane - half < half) UNROLL for (int i = 0; i <= LINES; i++) store_shared(own + i * 16, __builtin_bit_cast(u32x4, sum[i]));
    barrier();
    if (lane < half) UNROLL for (int i = 0; i <= LINES; i++) sum[i] += load_shared<f32x4>(own + half * sizeof sum + i * 16);
  }
  const float share = fast_divide(1, sum[LINES].x);
  UNROLL for (int i = 0; i < LINES; i++) {
    const u32 x = job.along ? line + i : sample, y = job.along ? sample : line + i;
    if (lane == 0 && line + i < job.lines) store(indexed(p.scratch + job.result + x * 16, y, job.pitch), sum[i] * share);
  }
}
