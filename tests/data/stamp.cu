// SPDX-License-Identifier: MPL-2.0
// Writes what its argument says, as floats, at the start of the output. stamp.ptx was compiled with version 1 of
// the header, and stands for the kernels that users keep: never compile it again.
#include <gstrscuda-kernel.h>

extern "C" __global__ void stamp(GstRsCudaKernelFrame f) {
  if (blockIdx.x || blockIdx.y || threadIdx.x || threadIdx.y) return;
  float *out = (float *)f.output[0].data;
  *out++ = f.version, *out++ = f.width, *out++ = f.height, *out++ = f.n_planes, *out++ = f.pts;
  *out++ = f.input[1].row_bytes, *out++ = f.output[1].rows, *out++ = f.input[0].data == f.output[0].data;
  *out++ = f.n_parameters, *out++ = f.parameters[0], *out++ = f.parameters[1], *out++ = f.parameters[62];
}
