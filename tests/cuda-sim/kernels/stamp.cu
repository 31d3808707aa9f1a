// SPDX-License-Identifier: MPL-2.0
#include <cudakernel.h>

#define stamp plain_stamp
#include "../../data/stamp.cu"
#undef stamp

KERNEL void stamp(GstRsCudaKernelFrame frame) { run_on_host(plain_stamp, frame); }
