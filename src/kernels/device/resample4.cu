// SPDX-License-Identifier: MPL-2.0
#include "resample.cuh"

KERNEL void resample4(Params p) { convert_resampled<4, 12>(p); }
