// SPDX-License-Identifier: MPL-2.0
// Inverts every byte of a frame, for cudakernel and for invert.c.
//
//   nvcc -ptx -I bindings/c examples/invert.cu
//   gst-launch-1.0 videotestsrc ! video/x-raw,format=NV12 ! cudaupload ! cudakernel location=invert.ptx ! cudadownload ! videoconvert ! autovideosink
#include <gstrscuda-kernel.h>

extern "C" __global__ void invert(GstRsCudaKernelFrame frame) {
  const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  // With a constant count the loop is unrolled, and the argument is not copied to local memory.
#pragma unroll
  for (unsigned p = 0; p < 4; p++) {
    const GstRsCudaKernelPlane from = frame.input[p], to = frame.output[p];
    if (p >= frame.n_planes || x >= frame.width || y >= from.rows) continue;
    for (unsigned i = x; i < from.row_bytes; i += frame.width) to.data[y * to.stride + i] = 255 - from.data[y * from.stride + i];
  }
}
