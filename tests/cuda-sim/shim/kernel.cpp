// SPDX-License-Identifier: MPL-2.0
// Compiled once for each .cu file, with KERNEL_SOURCE and KERNEL_NAME defined.
#include <device.cuh>

// Kernels may give different types the same name.
namespace {
#include KERNEL_SOURCE
}

#define QUOTE(x) #x
#define NAME_OF(x) QUOTE(x)

namespace cusim {

template <class Params> static Kernel describe(void (*)(Params)) {
  static_assert(sizeof(Params) <= 4096, "a launch carries at most 4 KiB of parameters");
  auto thread = [](const void *params) { ::KERNEL_NAME(*static_cast<const Params *>(params)); };
  return {NAME_OF(KERNEL_NAME), sizeof(Params), &spec_words, thread};
}

static const bool registered = register_kernel(describe(::KERNEL_NAME));

} // namespace cusim
