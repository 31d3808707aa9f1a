// SPDX-License-Identifier: MPL-2.0
// The optional capabilities, which CUDA_SIM_WITHOUT withholds.
#include "driver.h"

#include <cstdlib>
#include <cstring>

namespace cusim {

static const struct Capability {
  const char *name;
  int attributes[3];
  const char *calls[6]; // the starts of their names
} CAPABILITIES[] = {
    {"pools", {115}, {"cuMemPool", "cuMemAllocAsync", "cuMemAllocFromPool", "cuMemFreeAsync", "cuDeviceGetDefaultMem"}},
    {"virtual-memory", {102, 103}, {"cuMemCreate", "cuMemGetAllocation", "cuMemAddress", "cuMemImport"}},
    {"ipc", {125}, {"cuIpc"}},
    {"host-registration", {91, 99, 113}, {"cuMemHostRegister"}},
};

bool is_without(const char *capability) {
  static const char *without = getenv("CUDA_SIM_WITHOUT");
  return without && strstr(without, capability);
}

template <class Matches> static bool any_withheld(Matches matches) {
  for (const Capability &capability : CAPABILITIES)
    if (is_without(capability.name) && matches(capability)) return true;
  return false;
}

bool is_withheld(int attribute) {
  return any_withheld([&](const Capability &capability) {
    for (int own : capability.attributes)
      if (own == attribute) return true;
    return false;
  });
}

bool is_withheld(const char *call) {
  return any_withheld([&](const Capability &capability) {
    for (const char *start : capability.calls)
      if (start && !strncmp(call, start, strlen(start))) return true;
    return false;
  });
}

} // namespace cusim
