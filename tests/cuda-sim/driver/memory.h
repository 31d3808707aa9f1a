// SPDX-License-Identifier: MPL-2.0
// Device and pinned memory.
#pragma once

#include "driver.h"

namespace cusim {

// Device addresses lie above anything that a process maps, so the CPU faults on them. That costs no
// address space, which leaves enough never to use one twice.
constexpr Address DEVICE_BASE = 1ull << 54;
inline bool is_device_address(Address address) { return address >= DEVICE_BASE; }
Address new_addresses(u64 size);

constexpr u64 ALIGNMENT = 512, GRANULARITY = 2 << 20;
constexpr u64 TEXTURE_WIDTH = 131072, TEXTURE_HEIGHT = 65000, TEXTURE_PITCH = 2097120, TEXTURE_PITCH_ALIGNMENT = 32;
inline u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

struct Usage {
  u64 bytes, live, ever;
};
extern Usage usage[MAX_DEVICES];
extern u64 memory_limit;

// A share of a device's capacity.
class Charge {
public:
  Charge(int device, u64 bytes);
  Charge(const Charge &) = delete;
  ~Charge();

private:
  int device;
  u64 bytes;
};

// The bytes behind an address. They live on the heap until another process needs them.
struct Backing {
  Backing() = default;
  Backing(const Backing &) = delete;
  ~Backing();
  static std::shared_ptr<Backing> poisoned(u64 size);
  static std::shared_ptr<Backing> charged(int device, u64 size);
  static std::shared_ptr<Backing> of_file(int fd, u64 size);
  // Moves the bytes to a memfd, whose name records the device. The backing keeps the descriptor.
  int share(int device);
  // The device of a descriptor that `share` made in any process, or -1.
  static int shared_device(const char *proc_path);

  u8 *data = nullptr;
  u64 size = 0;
  bool mapped = false;
  int fd = -1;
  std::unique_ptr<Charge> charge;
};

enum class Origin { Device, Pool, Virtual, Ipc, External, Array, HostAlloc, HostRegister };

struct Allocation {
  Origin origin;
  Address base;
  u64 size;
  int device;
  Handle context;
  u64 id;
  const char *kind = nullptr;
  std::shared_ptr<Backing> backing; // null for registered memory, and for pool memory before its time
  u64 offset = 0;
  std::shared_ptr<Object> owner;  // the pool, or the physical memory of a mapping
  std::unique_ptr<Charge> charge; // of pool memory, until it is freed
  u32 access[MAX_DEVICES] = {};   // of a mapping: CUmemAccess_flags
  u64 inode = 0, opens = 0;       // of an IPC import

  bool on_host() const { return !is_device_address(base); }
  bool holds(Address address, u64 bytes) const { return bytes <= size && address - base <= size - bytes; }
  bool reachable(const Context &from, bool write) const;
  u8 *bytes(Address address) const;
  // Of registered memory: refuses if its pages have been unmapped since, whatever is at their address now.
  void check_registration() const;
};
extern std::map<Address, Allocation> allocations;

// With a base of 0 it chooses a device address.
Allocation &add_allocation(Origin origin, u64 size, int device, Handle context, Address base = 0);
Allocation *allocation_at(Address address);
Allocation &allocation_holding(Address address, u64 bytes, Result error);
Allocation &allocation_from(Address base, Origin origin, const char *what);
// Waits as the real driver does before it takes memory away.
void drain_and_free(const Allocation &allocation);

void return_to_pool(Allocation &allocation);
void trim_pools();

// Dense and row-major. A mipmapped array has one level, which goes by the same handle.
struct Array : Object {
  static constexpr auto NOUN = "array";
  Address base = 0;
  u64 row_bytes = 0, rows = 0;
};

} // namespace cusim
