// SPDX-License-Identifier: MPL-2.0
// What a kernel compiled for the CPU shares with the driver. It includes no system header, so that
// kernels have the same names free as they do on the GPU.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;
typedef u32 u32x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
typedef float f32x4 __attribute__((ext_vector_type(4)));

#pragma GCC visibility push(hidden)
namespace cusim {

struct Kernel {
  const char *name;
  u32 params_size;
  const u32 *spec_words;
  void (*thread)(const void *params);
};
bool register_kernel(const Kernel &kernel);

// An allocation that the running launch has been seen to have a right to.
struct Window {
  u64 base, size;
  u8 *data;
};

// Each allocation starts in a slot of its own, so the slot number makes a good cache index.
constexpr int SLOT_BITS = 26;
constexpr u32 WINDOWS = 128;
constexpr u32 SHARED_LIMIT = 48 << 10, HOPPER_SHARED_LIMIT = 227 << 10;

// The one GPU thread that is running. The driver's lock is held for the whole launch.
struct Machine {
  int thread_x, thread_y, block_x, block_y, block_z;
  bool early; // the launch overlaps the one before it, and this thread has not waited for that yet
  const u32 *spec;
  u32 shared_size;
  Window windows[2][2][WINDOWS];
  alignas(16) u8 shared[HOPPER_SHARED_LIMIT];
};
extern Machine machine;

// After a fault these return scratch bytes, and the launch stops at the end of the block.
__attribute__((cold)) u8 *global_miss(u64 address, u32 size, bool write);
__attribute__((cold)) u8 *shared_fault(u32 offset, u32 size);
void wait_for_block();

// `tex.2d.v4`: the bits of each channel at (x, y), where a texel's centre is at a half.
void texture_fetch(u64 texture, float x, float y, u32 out[4]);
// `tld4.2d.v4`: one channel of the four texels that a linear filter would blend there. With (i, j) the
// first of them in memory, the order is (i, j + 1), (i + 1, j + 1), (i + 1, j), (i, j).
void texture_gather(u64 texture, int component, float x, float y, u32 out[4]);

template <u32 Size, bool Write> inline u8 *global(u64 address) {
  const Window &window = machine.windows[machine.early][Write][(address >> SLOT_BITS) % WINDOWS];
  u64 offset = address - window.base;
  bool valid = offset < window.size && offset + Size <= window.size && address % Size == 0;
  return __builtin_expect(valid, 1) ? window.data + offset : global_miss(address, Size, Write);
}

template <u32 Size> inline u8 *shared(u32 offset) {
  bool valid = u64(offset) + Size <= machine.shared_size && offset % Size == 0;
  return __builtin_expect(valid, 1) ? machine.shared + offset : shared_fault(offset, Size);
}

} // namespace cusim
#pragma GCC visibility pop
