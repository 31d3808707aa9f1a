// SPDX-License-Identifier: MPL-2.0
// Lets a kernel for cudakernel, in plain CUDA, run on the CPU. Its planes are checked whole, and it gets host pointers.
#pragma once
#include <gstrscuda-kernel.h>

struct Index {
  unsigned x, y;
};

#define __global__ __attribute__((visibility("hidden")))
#define threadIdx (Index{unsigned(thread_x()), unsigned(thread_y())})
#define blockIdx (Index{unsigned(block_x()), unsigned(block_y())})
#define blockDim (Index{32, 8})

template <bool WRITTEN> static bool reach(GstRsCudaKernelPlane &plane) {
  const u64 first = u64(plane.data), length = (plane.rows - 1) * plane.stride + plane.row_bytes;
  plane.data = cusim::global<1, WRITTEN>(first);
  return cusim::global<1, WRITTEN>(first + length - 1) == plane.data + length - 1;
}

static void run_on_host(void (*kernel)(GstRsCudaKernelFrame), GstRsCudaKernelFrame frame) {
  for (unsigned p = 0; p < frame.n_planes; p++)
    if (!reach<false>(frame.input[p]) || !reach<true>(frame.output[p])) return;
  kernel(frame);
}
