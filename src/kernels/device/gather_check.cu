// SPDX-License-Identifier: MPL-2.0
// Gathers once, so that the host can see whether this device does that from pitched memory.
#include "read.cuh"

struct Params {
  u64 texture, result;
};

KERNEL void gather_check(Params p) { store(p.result, texture_gather<1>(p.texture, 2, 1)); }
