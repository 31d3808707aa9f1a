// SPDX-License-Identifier: MPL-2.0
// Layers that blend with nothing, through any filter.
#include "separable.cuh"
#include "slots.cuh"

struct Tabulation {
  Axis axis;
  u32 down, window, unused[2];
};

// Fills the weight tables of static geometry, by the very code that a block would use.
DEVICE void tabulate_all(const Spec &spec, const Params &p) {
  const Tabulation job = listed_descriptor<Tabulation>(p, p.prelude + block_x() * sizeof(Tabulation));
  const u32 sample = block_y() * THREADS + thread_x();
  tabulate(spec.filter, job.axis, sample, job.down, job.window, p.weights + job.axis.table_at + sample * 4, p.weights_pitch);
}

KERNEL void BLOCK_OF(THREADS) separable(Params p) {
  const Spec &spec = specialisation<Spec>();
  if (spec.precomputed && p.prelude) return tabulate_all(spec, p);
  draw_slots<SeparableSampler>(spec, p);
}
