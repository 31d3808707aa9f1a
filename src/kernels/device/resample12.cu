// SPDX-License-Identifier: MPL-2.0
#include "resample.cuh"

KERNEL void resample12(Params p) { convert_resampled<12, 8>(p); }
