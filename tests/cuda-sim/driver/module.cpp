// SPDX-License-Identifier: MPL-2.0
// Modules and launches. The PTX only names a kernel that was compiled for the CPU, and its constants.
#include "launch.h"
#include "queue.h"

#include <cstdlib>
#include <cstring>
#include <string>

namespace cusim {

struct Module : Object {
  static constexpr auto NOUN = "module";
  const Kernel *kernel = nullptr;
  std::vector<u32> spec;
  bool has_barriers = false;
};

// A module has one kernel, whose handle is the module's plus this.
constexpr Handle FUNCTION_OFFSET = 8;

static std::vector<Kernel> &kernels() {
  static const u32 no_words = 0;
  // Tests keep a real GPU busy with `spin`. Here the work is late already.
  IMMORTAL static std::vector<Kernel> all{{"spin", sizeof(u64), &no_words, [](const void *) {}}};
  return all;
}

bool register_kernel(const Kernel &kernel) {
  kernels().push_back(kernel);
  return true;
}

static const Kernel &kernel_in(const char *ptx) {
  for (const Kernel &kernel : kernels())
    if (strstr(ptx, (".entry " + std::string(kernel.name) + "(").c_str())) return kernel;
  refuse(INVALID_PTX, "the module has no entry that the simulator was built with");
}

static std::vector<u32> specialisation_of(const char *ptx) {
  constexpr std::string_view PREFIX = "// specialisation:";
  std::vector<u32> words;
  if (strncmp(ptx, PREFIX.data(), PREFIX.size())) return words;
  std::string line(ptx, strcspn(ptx, "\r\n"));
  for (char *at = &line[PREFIX.size()], *end; *(at += strspn(at, " ")); at = end) {
    u64 word = strtoull(at, &end, 10);
    if (end == at || word >> 32) refuse(INVALID_PTX, "constant %zu is not a decimal u32", words.size());
    words.push_back(word);
  }
  return words;
}

static void load_module(Handle *out, const char *ptx) {
  require(out && ptx, "null pointer argument");
  const Kernel &kernel = kernel_in(ptx);
  if (const char *left = strstr(ptx, "SPEC_"))
    refuse(INVALID_PTX, "%s still has the placeholder %.*s", kernel.name, int(strcspn(left, ";\n")), left);
  auto spec = specialisation_of(ptx);
  if (spec.size() < *kernel.spec_words)
    refuse(INVALID_PTX, "%s needs %u constants and has %zu", kernel.name, *kernel.spec_words, spec.size());
  auto module = create<Module>("module", current_handle());
  module->kernel = &kernel;
  module->spec = std::move(spec);
  module->has_barriers = strstr(ptx, "bar.sync") || strstr(ptx, "barrier.sync");
  *out = module->handle;
}

static std::shared_ptr<Module> module_of_current(Handle handle) {
  auto module = get<Module>(handle);
  if (module->context != current_handle()) refuse(INVALID_HANDLE, "the module is not of the current context");
  return module;
}

API Result cuModuleLoadData(Handle *out, const char *ptx) {
  return call(__func__, WORK, [&] { load_module(out, ptx); });
}

API Result cuModuleLoadDataEx(Handle *out, const char *ptx, u32, void *, void **) {
  return call(__func__, WORK, [&] { load_module(out, ptx); });
}

API Result cuModuleUnload(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    drain(module_of_current(handle)->context);
    objects.erase(handle);
  });
}

API Result cuModuleGetFunction(Handle *out, Handle module, const char *name) {
  return call(__func__, WORK, [&] {
    if (strcmp(module_of_current(module)->kernel->name, &deref(name))) throw NOT_FOUND;
    deref(out) = module + FUNCTION_OFFSET;
  });
}

API Result cuLaunchKernel(Handle function, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y, u32 block_z,
                          u32 shared_size, Handle stream_handle, void **arguments, void **extra) {
  return call(__func__, WORK, [&] {
    Handle handle = function - FUNCTION_OFFSET;
    auto module = module_of_current(handle);
    auto stream = get_stream(stream_handle);
    if (stream->context != module->context) refuse(INVALID_HANDLE, "the stream is not of the current context");
    require(grid_x && grid_x >> 31 == 0 && grid_y && grid_y <= 65535 && grid_z == 1, "a grid of %ux%ux%u", grid_x, grid_y, grid_z);
    require(block_x && block_y && u64(block_x) * block_y <= MAX_THREADS && block_z == 1, "a block of %ux%ux%u", block_x,
            block_y, block_z);
    require(shared_size <= SHARED_LIMIT, "%u bytes of shared memory, over the limit of %u", shared_size, SHARED_LIMIT);
    require(arguments && arguments[0] && !extra, "the one parameter must be passed in kernelParams");

    Launch launch{module->kernel, grid_x, grid_y, block_x, block_y, shared_size, module->has_barriers};
    auto *first = static_cast<const u8 *>(arguments[0]);
    submit(*stream, Work([launch, handle, params = std::vector<u8>(first, first + launch.kernel->params_size)] {
      auto loaded = get<Module>(handle, ILLEGAL_INSTRUCTION);
      execute(launch, *get<Context>(loaded->context), params.data(), loaded->spec.data());
    }));
  });
}

} // namespace cusim
