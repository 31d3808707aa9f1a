// SPDX-License-Identifier: MPL-2.0
#include "direct.cuh"

KERNEL void direct8(Params p) { convert_direct<8, 4>(p); }
