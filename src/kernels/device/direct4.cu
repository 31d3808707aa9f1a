// SPDX-License-Identifier: MPL-2.0
#include "direct.cuh"

KERNEL void direct4(Params p) { convert_direct<4, 8>(p); }
