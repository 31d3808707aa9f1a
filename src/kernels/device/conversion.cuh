// SPDX-License-Identifier: MPL-2.0
// The constants of the stages that every kernel has, whatever it samples with.
#pragma once
#include "operate.cuh"
#include "read.cuh"
#include "write.cuh"

struct Conversion {
  Operations operations;
  Packing source, target;
  Rounding rounding;
  u32 overlaps; // the launch may start while the one before it ends, so it waits for that before it stores
};

// For a kernel that may store nothing: it must not end before the launch that it overlaps.
DEVICE void outlast_previous_launch(const Conversion &spec) {
  if (spec.overlaps && !(block_x() | block_y())) await_previous_launch();
}

// Takes a cell from the sampler to the output, for a kernel that neither blends nor has borders.
template <int WORDS, int WIDTH, int ROWS>
DEVICE void finish_cell(const Conversion &spec, const Plane (&target)[CHANNELS], Cell<WIDTH, ROWS> &cell, int column, int top,
                        int relay_lanes = 0, const Grade *grade = nullptr, bool shared_cube = false) {
  Codes<WIDTH, ROWS> codes;
  operate(spec.operations, spec.target, cell, grade, shared_cube);
  round_cell(spec.target, spec.rounding, cell, column * WIDTH, top, codes);
  if (spec.overlaps) await_previous_launch();
  store_cell<WORDS>(spec.target, target, codes, column, top, relay_lanes);
}
