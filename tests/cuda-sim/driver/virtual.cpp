// SPDX-License-Identifier: MPL-2.0
// Virtual memory management. The shareable handle is a memfd.
#include "memory.h"
#include "queue.h"

#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>

namespace cusim {

// Lives while it has a handle or a mapping.
struct Physical : Object {
  static constexpr auto NOUN = "allocation handle";
  AllocationProps props{};
  std::shared_ptr<Backing> backing;
  int refs = 1;
};

struct Reservation : Object {
  static constexpr auto NOUN = "address reservation";
  u64 size = 0;
};

static void require_granular(u64 value, const char *what) {
  require(value % GRANULARITY == 0, "the %s %#llx is not a multiple of the granularity", what, value);
}

static int device_at(const Location &location) {
  require(location.type == LOCATION_DEVICE, "the location is not a device");
  return checked_device(location.device);
}

static bool any_mapping_in(Address base, u64 size) {
  auto next = allocations.lower_bound(base);
  return allocation_at(base) || (next != allocations.end() && next->first - base < size);
}

// The range must be made of whole mappings.
static std::vector<Address> mappings_in(Address base, u64 size) {
  std::vector<Address> bases;
  u64 covered = 0;
  for (; covered < size; covered += allocation_from(base + covered, Origin::Virtual, "a mapping").size)
    bases.push_back(base + covered);
  require(size && covered == size, "%llu bytes at %#llx do not end with a mapping", size, base);
  return bases;
}

API Result cuMemGetAllocationGranularity(u64 *out, const AllocationProps *props, u32) {
  return call(__func__, PLAIN, [&] {
    device_at(deref(props).location);
    deref(out) = GRANULARITY;
  });
}

API Result cuMemCreate(Handle *out, u64 size, const AllocationProps *props, u64 flags) {
  return call(__func__, STICKY, [&] {
    require(out && size && !flags, "null result, a size of 0 or flags other than 0");
    require(deref(props).type == ALLOCATION_PINNED, "the allocation type is not pinned");
    if (props->handle_types & ~HANDLE_POSIX_FD) throw NOT_SUPPORTED;
    require_granular(size, "size");
    auto backing = Backing::charged(device_at(props->location), size);
    auto physical = create<Physical>(nullptr, 0);
    physical->props = *props;
    physical->backing = backing;
    *out = physical->handle;
  });
}

API Result cuMemRelease(Handle handle) {
  return call(__func__, RELEASE, [&] {
    if (--get<Physical>(handle, INVALID_VALUE)->refs == 0) objects.erase(handle);
  });
}

API Result cuMemRetainAllocationHandle(Handle *out, Address address) {
  return call(__func__, PLAIN, [&] {
    const Allocation *mapping = allocation_at(address);
    if (!mapping || mapping->origin != Origin::Virtual) throw INVALID_VALUE;
    deref(out) = mapping->owner->handle;
    objects[*out] = mapping->owner;
    get<Physical>(*out)->refs++;
  });
}

API Result cuMemGetAllocationPropertiesFromHandle(AllocationProps *props, Handle handle) {
  return call(__func__, PLAIN, [&] { deref(props) = get<Physical>(handle, INVALID_VALUE)->props; });
}

// A reservation's handle is its address.
API Result cuMemAddressReserve(Address *out, u64 size, u64 alignment, Address, u64 flags) {
  return call(__func__, STICKY, [&] {
    require(out && size && !flags, "null result, a size of 0 or flags other than 0");
    require(!(alignment & (alignment - 1)) && alignment <= 1 << SLOT_BITS, "an alignment of %llu", alignment);
    require_granular(size, "size");
    *out = new_addresses(size);
    create<Reservation>("address-range", 0, *out)->size = size;
  });
}

API Result cuMemAddressFree(Address base, u64 size) {
  return call(__func__, RELEASE, [&] {
    require(get<Reservation>(base, INVALID_VALUE)->size == size, "%llu is not the size that was reserved", size);
    require(!any_mapping_in(base, size), "the range is still mapped");
    objects.erase(base);
  });
}

API Result cuMemMap(Address base, u64 size, u64 offset, Handle handle, u64 flags) {
  return call(__func__, STICKY, [&] {
    auto physical = get<Physical>(handle, INVALID_VALUE);
    require(size && !offset && !flags, "a size of 0, or an offset or flags other than 0");
    // No violation: only by trying can an importer learn that the size it was told is wrong.
    if (size != physical->backing->size) throw INVALID_VALUE;
    require_granular(base, "address");
    auto *range = dynamic_cast<Reservation *>(base < DEVICE_BASE ? nullptr : std::prev(objects.upper_bound(base))->second.get());
    require(range && base - range->handle + size <= range->size, "%llu bytes at %#llx are not reserved", size, base);
    require(!any_mapping_in(base, size), "the range is already mapped");
    Allocation &mapping = add_allocation(Origin::Virtual, size, physical->props.location.device, 0, base);
    mapping.kind = physical->kind;
    mapping.backing = physical->backing;
    mapping.owner = physical;
  });
}

API Result cuMemUnmap(Address base, u64 size) {
  return call(__func__, RELEASE, [&] {
    auto bases = mappings_in(base, size);
    drain(current_handle());
    for (Address mapping : bases) allocations.erase(mapping);
  });
}

API Result cuMemSetAccess(Address base, u64 size, const AccessDesc *grants, u64 count) {
  return call(__func__, STICKY, [&] {
    require(grants && count, "no access is described");
    for (Address start : mappings_in(base, size))
      for (u64 i = 0; i < count; i++) {
        Allocation &mapping = allocations.at(start);
        int device = device_at(grants[i].location);
        if (device != mapping.device && !can_access_peer(device, mapping.device)) throw INVALID_DEVICE;
        mapping.access[device] = grants[i].flags;
      }
  });
}

API Result cuMemGetAccess(u64 *flags, const Location *location, Address address) {
  return call(__func__, PLAIN, [&] {
    deref(flags) = allocation_holding(address, 1, INVALID_VALUE).access[device_at(deref(location))];
  });
}

API Result cuMemExportToShareableHandle(int *out, Handle handle, u32 type, u64 flags) {
  return call(__func__, STICKY, [&] {
    auto physical = get<Physical>(handle, INVALID_VALUE);
    require(out && !flags, "null result or flags other than 0");
    require(type == HANDLE_POSIX_FD && physical->props.handle_types == type, "it was not created for this handle type");
    *out = fcntl(physical->backing->share(physical->props.location.device), F_DUPFD_CLOEXEC, 0);
    if (*out < 0) throw OPERATING_SYSTEM;
  });
}

// The caller keeps the descriptor.
API Result cuMemImportFromShareableHandle(Handle *out, u64 descriptor, u32 type) {
  return call(__func__, STICKY, [&] {
    require(out && type == HANDLE_POSIX_FD, "null result or a handle type other than a descriptor");
    int fd = int(descriptor);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int device = Backing::shared_device(path);
    struct stat status;
    if (device < 0 || fstat(fd, &status)) throw INVALID_VALUE;
    auto backing = Backing::of_file(fd, status.st_size);
    if ((backing->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0) throw OPERATING_SYSTEM;
    auto physical = create<Physical>("import", 0);
    physical->props = {ALLOCATION_PINNED, HANDLE_POSIX_FD, {LOCATION_DEVICE, device}, 0, 0};
    physical->backing = backing;
    *out = physical->handle;
  });
}

} // namespace cusim
