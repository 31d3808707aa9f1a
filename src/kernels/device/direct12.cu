// SPDX-License-Identifier: MPL-2.0
#include "direct.cuh"

KERNEL void direct12(Params p) { convert_direct<12, 24>(p); }
