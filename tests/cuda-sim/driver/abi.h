// SPDX-License-Identifier: MPL-2.0
// The part of the driver's binary interface that the simulator reads. Handles, which are opaque
// pointers to the caller, are plain numbers here. Reserved fields at the end of a struct are left out.
#pragma once

#include <machine.h>

namespace cusim {

static_assert(sizeof(void *) == 8, "handles and sizes are declared as 64-bit integers");
using Handle = u64;
using Address = u64;

#define CUSIM_ERRORS(X)                                                                 \
  X(INVALID_VALUE, 1, "invalid argument")                                               \
  X(OUT_OF_MEMORY, 2, "out of memory")                                                  \
  X(NOT_INITIALIZED, 3, "the driver is not initialised")                                \
  X(DEINITIALIZED, 4, "the driver is shutting down")                                    \
  X(STUB_LIBRARY, 34, "the driver is a stub")                                           \
  X(DEVICE_UNAVAILABLE, 46, "the device is busy or unavailable")                        \
  X(NO_DEVICE, 100, "there is no CUDA device")                                          \
  X(INVALID_DEVICE, 101, "no such device")                                              \
  X(INVALID_IMAGE, 200, "invalid kernel image")                                         \
  X(INVALID_CONTEXT, 201, "invalid context")                                            \
  X(MAP_FAILED, 205, "mapping failed")                                                  \
  X(NO_BINARY_FOR_GPU, 209, "no kernel image suits the device")                         \
  X(ECC_UNCORRECTABLE, 214, "uncorrectable memory error")                               \
  X(UNSUPPORTED_LIMIT, 215, "no such limit")                                            \
  X(PEER_ACCESS_UNSUPPORTED, 217, "these devices have no peer access")                  \
  X(INVALID_PTX, 218, "the PTX did not compile")                                        \
  X(INVALID_GRAPHICS_CONTEXT, 219, "invalid graphics context")                          \
  X(JIT_COMPILER_NOT_FOUND, 221, "the PTX compiler is missing")                         \
  X(UNSUPPORTED_PTX_VERSION, 222, "the PTX is too new for the driver")                  \
  X(OPERATING_SYSTEM, 304, "a system call failed")                                      \
  X(INVALID_HANDLE, 400, "invalid handle")                                              \
  X(NOT_FOUND, 500, "no such symbol")                                                   \
  X(NOT_READY, 600, "the work has not finished")                                        \
  X(ILLEGAL_ADDRESS, 700, "illegal memory access")                                      \
  X(LAUNCH_OUT_OF_RESOURCES, 701, "the launch needs too many resources")                \
  X(LAUNCH_TIMEOUT, 702, "the launch timed out")                                        \
  X(PEER_ACCESS_ALREADY_ENABLED, 704, "peer access is already enabled")                 \
  X(PEER_ACCESS_NOT_ENABLED, 705, "peer access is not enabled")                         \
  X(CONTEXT_IS_DESTROYED, 709, "the context has been destroyed")                        \
  X(HOST_MEMORY_ALREADY_REGISTERED, 712, "the host memory is already registered")       \
  X(HOST_MEMORY_NOT_REGISTERED, 713, "the host memory is not registered")               \
  X(ILLEGAL_INSTRUCTION, 715, "illegal instruction")                                    \
  X(MISALIGNED_ADDRESS, 716, "misaligned address")                                      \
  X(LAUNCH_FAILED, 719, "the launch failed")                                            \
  X(NOT_PERMITTED, 800, "operation not permitted")                                      \
  X(NOT_SUPPORTED, 801, "operation not supported")                                      \
  X(SYSTEM_DRIVER_MISMATCH, 803, "the library does not match the kernel driver")        \
  X(UNKNOWN, 999, "unknown error")

enum Result : int {
  SUCCESS = 0,
#define X(name, code, text) name = code,
  CUSIM_ERRORS(X)
#undef X
};

enum MemoryType : u32 { HOST = 1, DEVICE = 2, ARRAY = 3, UNIFIED = 4 };
enum Format : u32 { UINT8 = 1, UINT16 = 2, UINT32 = 3, INT8 = 8, INT16 = 9, INT32 = 10, HALF = 16, FLOAT = 32 };

struct Side2D {
  u64 x, y;
  MemoryType type;
  Address host, device;
  Handle array;
  u64 pitch;
};
struct Copy2D {
  Side2D from, to;
  u64 width, height;
};

// CUDA_MEMCPY3D has a reserved field where CUDA_MEMCPY3D_PEER has the context.
struct Side3D {
  u64 x, y, z, level;
  MemoryType type;
  Address host, device;
  Handle array, context;
  u64 pitch, rows;
};
struct Copy3D {
  Side3D from, to;
  u64 width, height, depth;
};
static_assert(sizeof(Copy2D) == 128 && sizeof(Copy3D) == 200);

// The fields of pitched memory, the one kind of resource that the simulator has.
struct ResourceDesc {
  u32 type;
  Address base;
  Format format;
  u32 channels;
  u64 width, height, pitch, unused[11];
  u32 flags;
};
static_assert(sizeof(ResourceDesc) == 144);
struct TextureDesc {
  u32 address_modes[3], filter, flags;
};

constexpr u32 ALLOCATION_PINNED = 1, LOCATION_DEVICE = 1, HANDLE_POSIX_FD = 1;
struct Location {
  u32 type;
  int device;
};
// CUmemPoolProps starts in the same way.
struct AllocationProps {
  u32 type, handle_types;
  Location location;
  u64 win32, flags;
};
struct AccessDesc {
  Location location;
  u32 flags;
};

// Opaque to the caller, so the fields are the simulator's own.
struct IpcHandle {
  int pid, fd;
  u64 inode, unused[6];
};
static_assert(sizeof(IpcHandle) == 64);

constexpr u32 EXTERNAL_OPAQUE_FD = 1, EXTERNAL_TIMELINE_FD = 9;
struct ExternalHandle {
  u32 type;
  alignas(8) int fd;
  u64 win32_name;
};
struct ExternalMemoryDesc {
  ExternalHandle handle;
  u64 size;
};
struct ExternalBufferDesc {
  u64 offset, size;
};
struct ExternalArrayDesc {
  u64 offset, width, height, depth;
  Format format;
  u32 channels, flags;
  alignas(8) u32 levels;
};
struct SemaphoreParams {
  u64 value, unused[17];
};

} // namespace cusim
