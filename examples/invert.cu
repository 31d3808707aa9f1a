// SPDX-License-Identifier: MPL-2.0
// The kernel of invert.c. device.cuh stands in for the CUDA toolkit's headers.
#include <device.cuh>

struct Rows {
  u64 address, stride;
  u32 row_bytes;
};

// Blocks of 256 threads, and a row of blocks for each row of the plane.
KERNEL void invert(Rows rows) {
  const u32 x = block_x() * 256 + thread_x();
  const u64 address = rows.address + block_y() * rows.stride + x;
  if (x < rows.row_bytes) store<u8>(address, 255 - reload<u8>(address));
}
