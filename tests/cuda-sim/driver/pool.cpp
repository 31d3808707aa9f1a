// SPDX-License-Identifier: MPL-2.0
// Stream-ordered allocation. The books are kept at the time of the call, but the memory is usable
// only between its allocation and its free as the queue runs them.
#include "memory.h"
#include "queue.h"

#include <algorithm>

namespace cusim {

struct Pool;
IMMORTAL static std::set<Pool *> pools;

struct Pool : Object {
  static constexpr auto NOUN = "memory pool";
  Pool() { pools.insert(this); }
  ~Pool() override { pools.erase(this); }
  void trim(u64 keep) { reserved = std::min(reserved, round_up(std::max(used, std::min(keep, reserved)), GRANULARITY)); }

  int device = 0;
  int reuse_policies[3] = {1, 1, 1};
  u64 threshold = 0, reserved = 0, reserved_high = 0, used = 0, used_high = 0;
};

enum Attribute : u32 { LAST_POLICY = 3, THRESHOLD, RESERVED, RESERVED_HIGH, USED, USED_HIGH };

void trim_pools() {
  for (Pool *pool : pools) pool->trim(pool->threshold);
}

void return_to_pool(Allocation &allocation) {
  require(allocation.charge, "%#llx has already been freed", allocation.base);
  allocation.charge.reset();
  static_cast<Pool &>(*allocation.owner).used -= allocation.size;
}

static Handle create_pool(const char *kind, int device) {
  auto pool = create<Pool>(kind, 0);
  pool->device = device;
  return pool->handle;
}

static Handle default_pool(int device) {
  static Handle handles[MAX_DEVICES];
  return handles[device] ? handles[device] : handles[device] = create_pool(nullptr, device);
}

static void allocate(Address *out, u64 size, Handle pool_handle, Stream &stream) {
  require(out && size, "null result or a size of 0");
  throw_if_sticky(stream.context);
  auto pool = get<Pool>(pool_handle);
  auto charge = std::make_unique<Charge>(pool->device, size);
  Allocation &allocation = add_allocation(Origin::Pool, size, pool->device, 0);
  allocation.charge = std::move(charge);
  allocation.owner = pool;
  pool->used += size;
  pool->reserved = std::max(pool->reserved, round_up(pool->used, GRANULARITY));
  pool->used_high = std::max(pool->used_high, pool->used);
  pool->reserved_high = std::max(pool->reserved_high, pool->reserved);
  Address base = *out = allocation.base;
  submit(stream, Work([base] {
    if (Allocation *due = allocation_at(base)) due->backing = Backing::poisoned(due->size);
  }));
}

API Result cuMemAllocFromPoolAsync(Address *out, u64 size, Handle pool, Handle stream) {
  return call(__func__, WORK, [&] { allocate(out, size, pool, *get_stream(stream)); });
}

API Result cuMemAllocAsync(Address *out, u64 size, Handle handle) {
  return call(__func__, WORK, [&] {
    auto stream = get_stream(handle);
    allocate(out, size, default_pool(get<Context>(stream->context)->device), *stream);
  });
}

API Result cuMemFreeAsync(Address base, Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    auto stream = get_stream(handle);
    return_to_pool(allocation_from(base, Origin::Pool, "a stream-ordered allocation"));
    Work work([base] { allocations.erase(base); });
    work.clean_up = true;
    try {
      submit(*stream, work);
    } catch (Result) {
      work.run();
      throw;
    }
  });
}

API Result cuMemPoolCreate(Handle *out, const AllocationProps *props) {
  return call(__func__, STICKY, [&] {
    require(out && deref(props).type == ALLOCATION_PINNED && props->location.type == LOCATION_DEVICE,
            "a pool must be pinned, on a device");
    *out = create_pool("pool", checked_device(props->location.device));
  });
}

API Result cuMemPoolDestroy(Handle handle) {
  return call(__func__, RELEASE, [&] {
    require(get<Pool>(handle)->kind, "it is a device's default pool");
    objects.erase(handle);
  });
}

API Result cuDeviceGetDefaultMemPool(Handle *out, int device) {
  return call(__func__, PLAIN, [&] { deref(out) = default_pool(checked_device(device)); });
}

API Result cuMemPoolTrimTo(Handle handle, u64 keep) {
  return call(__func__, RELEASE, [&] { get<Pool>(handle)->trim(keep); });
}

API Result cuMemPoolSetAttribute(Handle handle, u32 attribute, void *value) {
  return call(__func__, PLAIN, [&] {
    auto pool = get<Pool>(handle);
    require(value, "null value");
    if (attribute >= 1 && attribute <= LAST_POLICY) pool->reuse_policies[attribute - 1] = *static_cast<int *>(value);
    else if (attribute == THRESHOLD) pool->threshold = *static_cast<u64 *>(value);
    else if (attribute == RESERVED_HIGH) pool->reserved_high = pool->reserved;
    else if (attribute == USED_HIGH) pool->used_high = pool->used;
    else refuse(INVALID_VALUE, "pool attribute %u cannot be set", attribute);
  });
}

API Result cuMemPoolGetAttribute(Handle handle, u32 attribute, void *value) {
  return call(__func__, PLAIN, [&] {
    auto pool = get<Pool>(handle);
    require(value && attribute >= 1 && attribute <= USED_HIGH, "null value or unknown attribute %u", attribute);
    require(attribute <= THRESHOLD || driver_version() > 11020, "pool attribute %u is newer than CUDA 11.2", attribute);
    u64 sizes[] = {pool->threshold, pool->reserved, pool->reserved_high, pool->used, pool->used_high};
    if (attribute <= LAST_POLICY) *static_cast<int *>(value) = pool->reuse_policies[attribute - 1];
    else *static_cast<u64 *>(value) = sizes[attribute - THRESHOLD];
  });
}

} // namespace cusim
