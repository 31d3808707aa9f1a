// SPDX-License-Identifier: MPL-2.0
// Running a kernel on the CPU.
#pragma once

#include "driver.h"

namespace cusim {

// The allocations that a launch wrote, with those of the launches that it overlapped.
using Written = std::set<u64>;

namespace ptx {
struct Program;
}

struct Launch {
  const Kernel *kernel;                        // with no `thread` if the simulator has no source for it
  std::shared_ptr<const ptx::Program> program; // null unless the PTX is to be run
  u32 grid_x, grid_y, grid_z, block_x, block_y, shared_size;
  bool has_barriers;
  std::shared_ptr<Written> written;
  std::shared_ptr<Written> overlapped; // null unless it may start before the launch ahead of it ends
};

// Runs the source, or the PTX, or both, which must then write the same bytes. Throws the launch's first fault.
void execute(const Launch &launch, const Context &context, const void *params, const u32 *spec);

// For code under `execute`, which must not throw: it may be on a fibre.
__attribute__((format(printf, 2, 3))) void fault(Result error, const char *format, ...);
bool has_faulted();
const Context &running_context();
// Makes the next launch check its textures afresh.
void unbind_textures();

constexpr u32 MAX_THREADS = 1024;

// Fibres, by number. A fibre runs from `resume` until it yields or returns; true means it returned.
void start_fibre(u32 index, void (*body)());
bool resume_fibre(u32 index);
void yield_fibre();

} // namespace cusim
