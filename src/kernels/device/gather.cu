// SPDX-License-Identifier: MPL-2.0
// Layers that blend with nothing, through textures.
#include "gather.cuh"
#include "slots.cuh"

KERNEL void BLOCKS_OF(THREADS, SPECIALISED_BLOCKS) gather(Params p) { draw_slots<GatherSampler>(specialisation<Spec>(), p); }
