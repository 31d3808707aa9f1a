// SPDX-License-Identifier: MPL-2.0
// Initialisation, error names and what the devices say about themselves.
#include "launch.h"
#include "memory.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cusim {

int device_count;
bool peer_access_possible = true;

int checked_device(int device) {
  // Not a violation: asking is one way to learn whether a device exists.
  if (device < 0 || device >= device_count) throw INVALID_DEVICE;
  return device;
}

bool can_access_peer(int device, int peer) { return peer_access_possible && device != peer; }

int setting(const char *name, int fallback) {
  const char *value = getenv(name);
  return value && *value ? atoi(value) : fallback;
}

int compute_capability() { return setting("CUDA_SIM_COMPUTE_CAPABILITY", 75); }
__attribute__((weak)) int own_version() { return 13000; }
int driver_version() { return setting("CUDA_SIM_DRIVER_VERSION", own_version()); }

API Result cuInit(u32 flags) {
  return call(__func__, BEFORE_INIT, [&] {
    require(flags == 0, "flags must be 0");
    if (!device_count) device_count = std::clamp(setting("CUDA_SIM_DEVICES", 2), 0, MAX_DEVICES);
    if (!device_count) throw NO_DEVICE;
  });
}

API Result cuDriverGetVersion(int *version) {
  return call(__func__, BEFORE_INIT, [&] { deref(version) = driver_version(); });
}

static Result describe_error(int error, const char **out, bool as_name) {
  if (!out) return INVALID_VALUE;
  switch (error) {
  case SUCCESS: *out = as_name ? "CUDA_SUCCESS" : "no error"; return SUCCESS;
#define X(name, code, text) case code: *out = as_name ? "CUDA_ERROR_" #name : text; return SUCCESS;
    CUSIM_ERRORS(X)
#undef X
  default: *out = nullptr; return INVALID_VALUE;
  }
}

API Result cuGetErrorName(int error, const char **name) { return describe_error(error, name, true); }
API Result cuGetErrorString(int error, const char **text) { return describe_error(error, text, false); }

API Result cuDeviceGetCount(int *count) {
  return call(__func__, PLAIN, [&] { deref(count) = device_count; });
}

API Result cuDeviceGet(int *device, int ordinal) {
  return call(__func__, PLAIN, [&] { deref(device) = checked_device(ordinal); });
}

API Result cuDeviceGetName(char *name, int size, int device) {
  return call(__func__, PLAIN, [&] {
    require(name && size > 0, "no room for the name");
    snprintf(name, size, "Simulated GPU %d", checked_device(device));
  });
}

API Result cuDeviceGetUuid(char *uuid, int device) {
  return call(__func__, PLAIN, [&] {
    memcpy(&deref(uuid), "cuda-sim-device", 15);
    uuid[15] = checked_device(device);
  });
}
ALSO_V2(cuDeviceGetUuid);

API Result cuDeviceTotalMem(u64 *bytes, int device) {
  return call(__func__, PLAIN, [&] {
    checked_device(device);
    deref(bytes) = memory_limit;
  });
}
ALSO_V2(cuDeviceTotalMem);

API Result cuDeviceCanAccessPeer(int *possible, int device, int peer) {
  return call(__func__, PLAIN, [&] { deref(possible) = can_access_peer(checked_device(device), checked_device(peer)); });
}

u32 most_shared_bytes() { return compute_capability() >= 90 ? HOPPER_SHARED_LIMIT : compute_capability() >= 70 ? 64 << 10 : SHARED_LIMIT; }

static int attribute_value(int attribute, int device) {
  require(attribute <= 115 || driver_version() > 11020, "device attribute %d is newer than CUDA 11.2", attribute);
  if (is_withheld(attribute)) return 0;
  switch (attribute) {
  case 1: case 2: case 3: return MAX_THREADS; // threads in a block: in all, across, down
  case 4: case 7: return 1;                   // depth of a block, of a grid
  case 5: case 11: return 0x7fffffff;         // grid width, pitch
  case 6: return 65535;                       // grid height
  case 8: return SHARED_LIMIT;                // shared memory of a block
  case 97: return most_shared_bytes();        // and if it asks
  case 9: case 12: case 82: return 65536;     // constant memory, registers
  case 10: return 32;                         // warp size
  case 13: case 36: return 1000000;           // clocks, in kHz
  case 14: return ALIGNMENT;                  // texture alignment
  case 16: return 8;                          // multiprocessors
  case 22: case 70: return TEXTURE_WIDTH;
  case 23: case 71: return TEXTURE_HEIGHT;
  case 33: return device + 1;                 // PCI bus
  case 37: return 256;                        // memory bus width
  case 38: return 4 << 20;                    // L2 size
  case 39: return 2048;                       // threads of a multiprocessor
  case 40: return 2;                          // copy engines
  case 51: return TEXTURE_PITCH_ALIGNMENT;
  case 72: return TEXTURE_PITCH;
  case 75: return compute_capability() / 10;  // compute capability, major
  case 76: return compute_capability() % 10;  // and minor
  case 81: return most_shared_bytes();        // shared memory of a multiprocessor
  case 15: case 19: case 31: case 41: case 78: // overlap, host mapping, concurrency, UVA, priorities
  case 91: case 99: case 113:                  // host registration
  case 102: case 103: case 114: case 115:      // virtual memory, descriptors, timelines, pools
    return 1;
  default: return 0;
  }
}

API Result cuDeviceGetAttribute(int *value, int attribute, int device) {
  return call(__func__, PLAIN, [&] { deref(value) = attribute_value(attribute, checked_device(device)); });
}

} // namespace cusim
