// SPDX-License-Identifier: MPL-2.0
#include <cudakernel.h>

#define invert plain_invert
#include "../../../examples/invert.cu"
#undef invert

KERNEL void invert(GstRsCudaKernelFrame frame) { run_on_host(plain_invert, frame); }
