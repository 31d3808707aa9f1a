// SPDX-License-Identifier: MPL-2.0
// The second stage for large ratios, where a few tiles would have all the work. One launch filters each
// axis into scratch memory, and several threads share a sample's taps.
#include "layer.cuh"

// Lines that a thread filters together, so that they share each weight.
constexpr int LINES = 4;
// The set that reads what the first launch left in scratch memory.
constexpr u32 FLOATS = GRIDS * CLASSES;

// One set of one layer, along one axis.
struct Reduction {
  Axis axis;
  Planes planes;
  u32 set;
  u32 frame, weighted, along;
  u32 first_line, lines, lanes_log2;
  u32 pitch; // of the result, which has an f32x4 for each sample
  u64 result, unused;
};

KERNEL void BLOCK_OF(THREADS) reduce(Params p) {
  const Spec &spec = specialisation<Spec>();
  const Packing &source = spec.conversion.source;
  const Reduction job = listed_descriptor<Reduction>(p, p.prelude + block_z() * sizeof(Reduction));
  const Axis &axis = job.axis;
  const u32 lanes = 1 << job.lanes_log2, lane = thread_x() & (lanes - 1), samples = axis.last - axis.first + 1;
  const u32 teams = samples * ((job.lines + LINES - 1) / LINES), first_team = block_x() * (THREADS >> job.lanes_log2);
  if (first_team >= teams) return;
  const u32 team = first_team + (thread_x() >> job.lanes_log2), sample = team % samples, line = team / samples * LINES;

  const Support support = support_of(axis, axis.first + sample);
  Rows rows[CHANNELS];
  open_planes(source, job.planes, frame_address(spec, p, job.frame), rows);
  // The last is the weights' own sum.
  f32x4 sum[LINES + 1] = {};
  u32 lines[LINES];
  UNROLL for (int i = 0; i < LINES; i++) lines[i] = job.first_line + lesser(line + i, job.lines - 1);

  // A lane takes four neighbouring taps at a time. Across the source they are a chunk, unless an edge is among them.
  NO_UNROLL for (int first = (support.first & -4) + lane * 4; first < support.first + axis.taps; first += lanes * 4) {
    if (!spec.unitwise && job.set != FLOATS && !job.along && axis.taps > 1 && first >= axis.low && first + 3 <= axis.high) {
      float weight[4];
      UNROLL for (int n = 0; n < 4; n++) sum[LINES].x += weight[n] = weight_of(spec.filter, axis, support, (float)(first - support.first) + n);
      EACH_SET if (job.set == (u32)(g * CLASSES + k)) UNROLL for (int i = 0; i < LINES; i++) {
        u32x4 codes[4] = {};
        read_chunk(source, spec.set[g][k], members, rows, first, lines[i], 0, codes);
        UNROLL for (int n = 0; n < 4; n++) accumulate(spec, members, job.weighted, codes[n], weight[n] * 0x1p126f, sum[i]);
      }
      continue;
    }
    NO_UNROLL for (int at = greater(first, support.first); at < lesser(first + 4, support.first + axis.taps); at++) {
      const float weight = weight_of(spec.filter, axis, support, at - support.first);
      const u32 tap = clamped(at, axis.low, axis.high);
      u32 x[LINES], y[LINES];
      UNROLL for (int i = 0; i < LINES; i++) x[i] = job.along ? lines[i] : tap, y[i] = job.along ? tap : lines[i];
      sum[LINES].x += weight;
      if (job.set == FLOATS) UNROLL for (int i = 0; i < LINES; i++)
        sum[i] += weight * load<f32x4>(indexed(p.scratch + job.planes.offset[0] + x[i] * 16, y[i], job.planes.pitch[0]));
      EACH_SET if (job.set == (u32)(g * CLASSES + k)) UNROLL for (int i = 0; i < LINES; i++)
        accumulate(spec, members, job.weighted, read_sample(source, members, spec.misaligned, rows, x[i], y[i]), weight * 0x1p126f, sum[i]);
    }
  }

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
