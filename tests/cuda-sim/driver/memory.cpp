// SPDX-License-Identifier: MPL-2.0
// The address map, plain device memory and pinned host memory.
#include "memory.h"
#include "queue.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace cusim {

constexpr int POISON = 0xcd;

IMMORTAL std::map<Address, Allocation> allocations;
Usage usage[MAX_DEVICES];
u64 memory_limit = 8ull << 30;

static u64 free_bytes(int device) { return memory_limit - std::min(memory_limit, usage[device].bytes); }

Charge::Charge(int device, u64 bytes) : device(device), bytes(bytes) {
  if (bytes > free_bytes(device)) throw OUT_OF_MEMORY;
  usage[device].bytes += bytes;
  usage[device].live++;
  usage[device].ever++;
}

Charge::~Charge() {
  usage[device].bytes -= bytes;
  usage[device].live--;
}

Backing::~Backing() {
  if (mapped) munmap(data, size);
  else free(data);
  if (fd >= 0) close(fd);
}

std::shared_ptr<Backing> Backing::poisoned(u64 size) {
  auto backing = std::make_shared<Backing>();
  if (posix_memalign(reinterpret_cast<void **>(&backing->data), ALIGNMENT, size)) throw OUT_OF_MEMORY;
  backing->size = size;
  memset(backing->data, POISON, size);
  return backing;
}

std::shared_ptr<Backing> Backing::charged(int device, u64 size) {
  auto charge = std::make_unique<Charge>(device, size);
  auto backing = poisoned(size);
  backing->charge = std::move(charge);
  return backing;
}

std::shared_ptr<Backing> Backing::of_file(int fd, u64 size) {
  auto backing = std::make_shared<Backing>();
  void *data = mmap(nullptr, size, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) throw errno == ENOMEM ? OUT_OF_MEMORY : OPERATING_SYSTEM;
  backing->data = static_cast<u8 *>(data);
  backing->size = size;
  backing->mapped = true;
  return backing;
}

int Backing::share(int device) {
  if (fd >= 0) return fd;
  char name[32];
  snprintf(name, sizeof name, "cuda-sim-%d", device);
  Backing file;
  file.fd = memfd_create(name, MFD_CLOEXEC);
  if (file.fd < 0 || ftruncate(file.fd, size)) throw OPERATING_SYSTEM;
  auto view = of_file(file.fd, size);
  memcpy(view->data, data, size);
  std::swap(data, view->data);
  std::swap(mapped, view->mapped);
  std::swap(fd, file.fd);
  return fd;
}

int Backing::shared_device(const char *proc_path) {
  char target[64] = {};
  int device = -1;
  if (readlink(proc_path, target, sizeof target - 1) > 0) sscanf(target, "/memfd:cuda-sim-%d", &device);
  return device < device_count ? device : -1;
}

Address new_addresses(u64 size) {
  static Address next = DEVICE_BASE;
  if (size > 1ull << 40) throw OUT_OF_MEMORY;
  Address base = next;
  // The gap keeps an overrun from landing in the next allocation.
  next += round_up(size + GRANULARITY, 1ull << SLOT_BITS);
  return base;
}

bool Allocation::reachable(const Context &from, bool write) const {
  if (origin == Origin::Virtual) return access[from.device] & (write ? 2 : 1);
  return on_host() || device == from.device || from.peers.count(context) || context == from.handle;
}

// A registration locks this page. The lock goes with the mapping, and msync tells whether it is there.
static void *marked_page(Address base, u64 size) { return reinterpret_cast<void *>((base + size / 2) & -Address(getpagesize())); }

void Allocation::check_registration() const {
  if (origin == Origin::HostRegister && !(msync(marked_page(base, size), 1, MS_INVALIDATE) && errno == EBUSY))
    refuse(ILLEGAL_ADDRESS, "the memory at %#llx was freed while it was registered", base);
}

u8 *Allocation::bytes(Address address) const {
  check_registration();
  if (on_host()) return reinterpret_cast<u8 *>(address);
  return backing ? backing->data + offset + (address - base) : nullptr;
}

Allocation &add_allocation(Origin origin, u64 size, int device, Handle context, Address base) {
  // No more aligned than the driver promises.
  if (!base) base = new_addresses(size) + ALIGNMENT;
  Allocation &allocation = allocations[base];
  allocation.origin = origin;
  allocation.base = base;
  allocation.size = size;
  allocation.device = device;
  allocation.context = context;
  allocation.id = new_handle();
  return allocation;
}

Allocation *allocation_at(Address address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation &allocation = std::prev(after)->second;
  return allocation.holds(address, 1) ? &allocation : nullptr;
}

Allocation &allocation_holding(Address address, u64 bytes, Result error) {
  Allocation *allocation = allocation_at(address);
  if (!allocation) refuse(error, "%#llx is in no live allocation", address);
  if (!allocation->holds(address, bytes))
    refuse(error, "%llu bytes at offset %llu overrun an allocation of %llu", bytes, address - allocation->base,
           allocation->size);
  return *allocation;
}

Allocation &allocation_from(Address base, Origin origin, const char *what) {
  Allocation *allocation = allocation_at(base);
  require(allocation && allocation->base == base && allocation->origin == origin, "%#llx is not the start of %s", base, what);
  return *allocation;
}

void drain_and_free(const Allocation &allocation) {
  Address base = allocation.base;
  drain(allocation.context);
  drain(current_handle());
  allocations.erase(base);
}

static Address allocate(u64 size) {
  require(size, "the size is 0");
  auto context = current();
  auto backing = Backing::charged(context->device, size);
  Allocation &allocation = add_allocation(Origin::Device, size, context->device, context->handle);
  allocation.backing = backing;
  return allocation.base;
}

API Result cuMemAlloc(Address *out, u64 size) {
  return call(__func__, WORK, [&] {
    deref(out) = 0;
    *out = allocate(size);
  });
}
ALSO_V2(cuMemAlloc);

API Result cuMemAllocPitch(Address *out, u64 *pitch, u64 width, u64 height, u32 element) {
  return call(__func__, WORK, [&] {
    require(out && pitch, "null pointer argument");
    require(element == 4 || element == 8 || element == 16, "the element size is %u, not 4, 8 or 16", element);
    if (width >> 31 || height >> 31) throw OUT_OF_MEMORY;
    *pitch = round_up(width, ALIGNMENT);
    *out = allocate(*pitch * height);
  });
}
ALSO_V2(cuMemAllocPitch);

API Result cuMemFree(Address base) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    if (!base) return;
    Allocation *found = allocation_at(base);
    bool also_freed_here = found && (found->origin == Origin::Pool || found->origin == Origin::External);
    Allocation &allocation = allocation_from(base, also_freed_here ? found->origin : Origin::Device, "a device allocation");
    if (allocation.origin == Origin::Pool) return_to_pool(allocation);
    drain_and_free(allocation);
  });
}
ALSO_V2(cuMemFree);

API Result cuMemGetInfo(u64 *available, u64 *total) {
  return call(__func__, WORK, [&] {
    if (available) *available = free_bytes(current()->device);
    if (total) *total = memory_limit;
  });
}
ALSO_V2(cuMemGetInfo);

static Allocation &pin(Origin origin, const void *pointer, u64 size) {
  Allocation &allocation = add_allocation(origin, size, current()->device, current_handle(), Address(pointer));
  allocation.kind = "host-memory";
  return allocation;
}

static void allocate_host(void **out, u64 size) {
  require(out && size, "null result or a size of 0");
  // Pages of its own, so that the CPU faults if it uses them after the free.
  auto backing = Backing::of_file(-1, size);
  *out = memset(backing->data, POISON, size);
  pin(Origin::HostAlloc, backing->data, size).backing = backing;
}

API Result cuMemAllocHost(void **out, u64 size) {
  return call(__func__, WORK, [&] { allocate_host(out, size); });
}
ALSO_V2(cuMemAllocHost);

API Result cuMemHostAlloc(void **out, u64 size, u32) {
  return call(__func__, WORK, [&] { allocate_host(out, size); });
}

API Result cuMemFreeHost(Address base) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    if (base) drain_and_free(allocation_from(base, Origin::HostAlloc, "a pinned allocation"));
  });
}

API Result cuMemHostRegister(void *pointer, u64 size, u32) {
  return call(__func__, WORK, [&] {
    Address base = Address(pointer);
    require(base && size && !is_device_address(base), "%llu bytes at %p are not host memory", size, pointer);
    auto next = allocations.lower_bound(base);
    if (allocation_at(base) || (next != allocations.end() && next->first - base < size))
      throw HOST_MEMORY_ALREADY_REGISTERED;
    if (mlock(marked_page(base, size), 1)) throw OPERATING_SYSTEM;
    pin(Origin::HostRegister, pointer, size);
  });
}
ALSO_V2(cuMemHostRegister);

API Result cuMemHostUnregister(Address base) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    if (!allocation_at(base)) refuse(HOST_MEMORY_NOT_REGISTERED, "%#llx is not registered", base);
    const Allocation &allocation = allocation_from(base, Origin::HostRegister, "a registered range");
    Allocation ended{Origin::HostRegister, base, allocation.size, 0, 0, 0, nullptr, {}, 0, {}, {}};
    drain_and_free(allocation);
    ended.check_registration();
    munlock(marked_page(base, ended.size), 1);
  });
}

} // namespace cusim
