// SPDX-License-Identifier: MPL-2.0
// Runs a grid one block at a time, and judges the accesses that the inline checks do not pass.
#include "../ptx/program.h"
#include "memory.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace cusim {

Machine machine;

// Copies of the allocations that a launch writes, by their bytes' address, each made before the first store.
using Snapshots = std::map<u8 *, std::vector<u8>>;

IMMORTAL static std::map<std::string, u64> interpreted_launches;

static struct {
  const Launch *launch;
  const Context *context;
  const void *params;
  bool interpreting;
  Snapshots *snapshots;
  Result error;
} running;

void fault(Result error, const char *format, ...) {
  if (running.error) return;
  running.error = error;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  violation("%s %s, block (%d, %d), thread (%d, %d): %s", running.interpreting ? "the PTX of" : "kernel",
            running.launch->kernel->name, machine.block_x, machine.block_y, machine.thread_x, machine.thread_y, text);
}

bool has_faulted() { return running.error; }
const Context &running_context() { return *running.context; }

static u8 *scratch() {
  alignas(64) static u8 bytes[64];
  return static_cast<u8 *>(memset(bytes, 0, sizeof bytes));
}

u8 *global_miss(Address address, u32 size, bool write) {
  const char *verb = write ? "store" : "load";
  const Allocation *allocation = allocation_at(address);
  if (address % size) {
    fault(MISALIGNED_ADDRESS, "%s of %u bytes at %#llx is misaligned", verb, size, address);
  } else if (!allocation || !allocation->holds(address, size)) {
    // An overrun is still in the slot of the allocation that was meant.
    auto near = allocations.upper_bound(address + ALIGNMENT);
    if (near != allocations.begin() && address + ALIGNMENT - (--near)->first < near->second.size + GRANULARITY)
      fault(ILLEGAL_ADDRESS, "%s of %u bytes at offset %lld of an allocation of %llu", verb, size,
            static_cast<long long>(address - near->first), near->second.size);
    else fault(ILLEGAL_ADDRESS, "%s at %#llx, which is in no live allocation", verb, address);
  } else if (!allocation->reachable(*running.context, write)) {
    fault(ILLEGAL_ADDRESS, "%s at %#llx, on device %d, with no access to it", verb, address, allocation->device);
  } else if (machine.early && (write || running.launch->overlapped->count(allocation->id))) {
    fault(ILLEGAL_ADDRESS, "%s at %#llx races with the launch that this one overlaps", verb, address);
  } else if (u8 *data = allocation->bytes(allocation->base)) {
    if (write) running.launch->written->insert(allocation->id);
    if (write && running.snapshots) running.snapshots->try_emplace(data, data, data + allocation->size);
    machine.windows[machine.early][write][(address >> SLOT_BITS) % WINDOWS] = {allocation->base, allocation->size, data};
    return data + (address - allocation->base);
  } else {
    fault(ILLEGAL_ADDRESS, "%s at %#llx is not ordered after its allocation", verb, address);
  }
  return scratch();
}

u8 *shared_fault(u32 offset, u32 size) {
  fault(offset % size ? MISALIGNED_ADDRESS : ILLEGAL_ADDRESS, "%u bytes at offset %u of %u bytes of shared memory", size,
        offset, machine.shared_size);
  return scratch();
}

void wait_for_block() {
  bool early = machine.early;
  if (running.launch->has_barriers) yield_fibre();
  else fault(ILLEGAL_INSTRUCTION, "a barrier, though the PTX has none");
  machine.early = early;
}

static void run_thread() {
  machine.early = bool(running.launch->overlapped);
  if (running.interpreting) ptx::run_thread(*running.launch->program, *running.launch, running.params);
  else running.launch->kernel->thread(running.params);
}

static void run_block_in_turn(const Launch &launch) {
  for (u32 y = 0; y < launch.block_y; y++)
    for (u32 x = 0; x < launch.block_x; x++) {
      machine.thread_x = x;
      machine.thread_y = y;
      run_thread();
    }
}

// Each thread runs alone from one barrier to the next. Every other block takes its threads in
// reverse, so a missing barrier shows whichever way the data flows.
static void run_block_on_fibres(const Launch &launch) {
  static struct { u16 fibre, x, y; } waiting[MAX_THREADS];
  u32 count = launch.block_x * launch.block_y;
  bool reversed = (machine.block_x ^ machine.block_y) & 1;
  u16 fibre = 0;
  for (u16 y = 0; y < launch.block_y; y++)
    for (u16 x = 0; x < launch.block_x; x++, fibre++) {
      start_fibre(fibre, run_thread);
      waiting[reversed ? count - 1 - fibre : fibre] = {fibre, x, y};
    }
  while (count) {
    u32 left = 0;
    for (u32 i = 0; i < count; i++) {
      machine.thread_x = waiting[i].x;
      machine.thread_y = waiting[i].y;
      if (!resume_fibre(waiting[i].fibre)) waiting[left++] = waiting[i];
    }
    count = left;
  }
}

static void run_grid(const Launch &launch) {
  memset(machine.windows, 0, sizeof machine.windows);
  unbind_textures();
  for (u64 row = 0; row < u64(launch.grid_y) * launch.grid_z; row++)
    for (u32 x = 0; x < launch.grid_x; x++) {
      machine.block_x = x;
      machine.block_y = row % launch.grid_y;
      machine.block_z = row / launch.grid_y;
      // As floats these are NaNs, which even a weight of zero does not hide.
      memset(machine.shared, 0xff, launch.shared_size);
      if (launch.has_barriers) run_block_on_fibres(launch);
      else run_block_in_turn(launch);
      if (running.error) throw running.error;
    }
}

static void require_same(const Snapshots &expected, const char *kernel) {
  for (auto &[data, bytes] : expected)
    if (auto [source, ptx] = std::mismatch(bytes.begin(), bytes.end(), data); source != bytes.end())
      refuse(LAUNCH_FAILED, "the PTX of %s differs from its source: byte %td of an allocation of %zu is %#04x, not %#04x", kernel,
             ptx - data, bytes.size(), *ptx, *source);
}

void execute(const Launch &launch, const Context &context, const void *params, const u32 *spec) {
  Snapshots snapshots;
  running = {&launch, &context, params, false, launch.program && launch.kernel->thread ? &snapshots : nullptr, SUCCESS};
  machine.spec = spec;
  machine.shared_size = launch.shared_size;
  if (launch.overlapped) *launch.written = *launch.overlapped;
  if (launch.kernel->thread) run_grid(launch);
  if (!launch.program) return;
  // Memory goes back to what the source found, and the snapshots take what it left.
  for (auto &[data, bytes] : snapshots) std::swap_ranges(bytes.begin(), bytes.end(), data);
  running.interpreting = true;
  run_grid(launch);
  require_same(snapshots, launch.kernel->name);
  interpreted_launches[launch.kernel->name]++;
}

API u64 cusim_interpreted(const char *kernel) {
  std::lock_guard guard(driver_lock);
  return interpreted_launches[kernel];
}

} // namespace cusim
