/* SPDX-License-Identifier: MPL-2.0 */
/* The argument of a kernel that cudakernel runs. This header needs no other.
 *
 *   extern "C" __global__ void name(GstRsCudaKernelFrame frame)
 *
 * There is a thread for each pixel, in blocks of 32x8, so those at the right and at the bottom may have none.
 * Later versions only add fields at the end, and keep running the kernels of earlier ones. */
#ifndef GST_RS_CUDA_KERNEL_H
#define GST_RS_CUDA_KERNEL_H

#define GST_RS_CUDA_KERNEL_VERSION 1

typedef struct {
  unsigned char *data;       /* the top row */
  unsigned long long stride; /* bytes from one row to the next */
  unsigned row_bytes, rows;
} GstRsCudaKernelPlane;

typedef struct {
  unsigned version; /* the plugin's GST_RS_CUDA_KERNEL_VERSION */
  unsigned width, height;
  unsigned n_planes;
  unsigned long long pts; /* in nanoseconds; all ones if the buffer has none */
  /* The same memory if in-place is true. Otherwise, read the first and write all of the second. */
  GstRsCudaKernelPlane input[4], output[4];
  unsigned n_parameters;
  float parameters[63]; /* zero from n_parameters on */
} GstRsCudaKernelFrame;

#endif
