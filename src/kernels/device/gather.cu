// SPDX-License-Identifier: MPL-2.0
// Layers that blend with nothing, through textures.
#include "gather.cuh"
#include "slots.cuh"

KERNEL void BLOCK_OF(THREADS) gather(Params p) { draw_slots<GatherSampler>(specialisation<Spec>(), p); }
