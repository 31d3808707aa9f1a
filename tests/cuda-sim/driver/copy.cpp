// SPDX-License-Identifier: MPL-2.0
// Copies and fills. Every copy is a case of the 3D one.
#include "memory.h"
#include "queue.h"

#include <cstring>

namespace cusim {
namespace {

constexpr u64 MAX_PITCH = 0x7fffffff;

struct Extent {
  u64 width, height, depth;
  u64 bytes() const { return width * height * depth; }
};

// One end of a transfer, checked against its allocation.
struct Region {
  Address start;
  u64 pitch, slice;
  u64 allocation_id; // 0 for pageable memory

  bool pageable() const { return !allocation_id; }
  bool on_device() const { return is_device_address(start); }

  // For the moment that the work runs, by when the memory may be gone.
  u8 *bytes() const {
    if (pageable()) return reinterpret_cast<u8 *>(start);
    Allocation *allocation = allocation_at(start);
    if (!allocation || allocation->id != allocation_id) refuse(ILLEGAL_ADDRESS, "%#llx was freed before the work ran", start);
    u8 *data = allocation->bytes(start);
    if (!data) refuse(ILLEGAL_ADDRESS, "the work is not ordered after the allocation of %#llx", start);
    return data;
  }
};

enum Mode : u32 { BLOCKING = 0, ASYNC = 1, PEER = 2 };

Region locate(Side3D side, Extent extent) {
  require(side.type >= HOST && side.type <= UNIFIED, "unknown memory type %u", side.type);
  Address base = side.type == HOST ? side.host : side.device;
  if (side.type == ARRAY) {
    auto array = get<Array>(side.array);
    base = array->base;
    side.pitch = array->row_bytes;
    side.rows = array->rows;
  }
  require(base, "null address");
  require(side.type != HOST || !is_device_address(base), "%#llx is given as host memory but is on a device", base);
  require(extent.width <= side.pitch && side.x <= side.pitch - extent.width,
          "%llu bytes from column %llu exceed the pitch of %llu", extent.width, side.x, side.pitch);
  require(extent.height == 1 || side.pitch <= MAX_PITCH, "the pitch of %llu is too large", side.pitch);
  require((extent.height | extent.depth | side.y | side.z | side.rows) >> 31 == 0, "a height or depth is too large");
  if (extent.depth > 1 || side.z)
    require(side.y + extent.height <= side.rows, "%llu rows from row %llu exceed a slice of %llu", extent.height, side.y,
            side.rows);

  using Wide = unsigned __int128;
  Wide slice = Wide(side.pitch) * side.rows;
  Wide offset = side.z * slice + Wide(side.y) * side.pitch + side.x;
  Wide span = (extent.depth - 1) * slice + Wide(extent.height - 1) * side.pitch + extent.width;
  require(offset + span < DEVICE_BASE, "the region is too large");
  Region region{base + u64(offset), side.pitch, u64(slice), 0};
  if (side.type == DEVICE || is_device_address(base) || allocation_at(region.start))
    region.allocation_id = allocation_holding(region.start, u64(span), INVALID_VALUE).id;
  return region;
}

// The driver finds a route to any plain allocation, but not to a mapping that nobody may access.
void check_access(const Region &region, const Stream &stream, bool write, bool must_be_direct) {
  if (!region.on_device()) return;
  const Allocation &allocation = *allocation_at(region.start);
  auto context = get<Context>(stream.context);
  if (allocation.reachable(*context, write)) return;
  require(!must_be_direct, "device %d has no access to %#llx, on device %d", context->device, region.start, allocation.device);
  require(allocation.origin != Origin::Virtual || allocation.access[allocation.device] & (write ? 2 : 1),
          "cuMemSetAccess has not allowed this use of %#llx", region.start);
}

void transfer(const Region &from, const Region &to, Extent extent) {
  const u8 *source = from.bytes();
  u8 *target = to.bytes();
  for (u64 z = 0; z < extent.depth; z++)
    for (u64 y = 0; y < extent.height; y++)
      memmove(target + z * to.slice + y * to.pitch, source + z * from.slice + y * from.pitch, extent.width);
}

void copy(const Copy3D &request, Handle stream_handle, u32 mode) {
  auto stream = get_stream(stream_handle);
  Extent extent{request.width, request.height, request.depth};
  if (!extent.width || !extent.height || !extent.depth) return;
  Region from = locate(request.from, extent), to = locate(request.to, extent);
  bool must_be_direct = from.on_device() && to.on_device() && !(mode & PEER);
  check_access(from, *stream, false, must_be_direct);
  check_access(to, *stream, true, must_be_direct);

  Work work([=] { transfer(from, to, extent); });
  bool blocks = !to.on_device() && (to.pageable() || !from.on_device() || !(mode & ASYNC));
  if (to.on_device() && from.pageable()) {
    // Even the blocking call promises only that the source has been read.
    if (!(mode & ASYNC)) wait(submit(*stream, {}), stream->context);
    std::shared_ptr<u8[]> staging(new u8[extent.bytes()]);
    Region staged{Address(staging.get()), extent.width, extent.width * extent.height, 0};
    transfer(from, staged, extent);
    work.run = [staging, staged, to, extent] { transfer(staged, to, extent); };
    work.staged_bytes = extent.bytes();
  } else if (to.on_device() && !from.on_device()) {
    blocks = !(mode & ASYNC);
  }
  Ticket ticket = submit(*stream, std::move(work));
  if (blocks) wait(ticket, stream->context);
}

Side3D flat(MemoryType type, Address address, u64 pitch) { return {0, 0, 0, 0, type, address, address, 0, 0, pitch, 0}; }
Side3D deepen(const Side2D &s) { return {s.x, s.y, 0, 0, s.type, s.host, s.device, s.array, 0, s.pitch, 0}; }

Result copy_1d(const char *name, MemoryType to_type, Address to, MemoryType from_type, Address from, u64 size,
               Handle stream, u32 mode) {
  return call(name, WORK, [&] { copy({flat(from_type, from, size), flat(to_type, to, size), size, 1, 1}, stream, mode); });
}

Result copy_2d(const char *name, const Copy2D *request, Handle stream, u32 mode) {
  return call(name, WORK, [&] {
    const Copy2D &c = deref(request);
    copy({deepen(c.from), deepen(c.to), c.width, c.height, 1}, stream, mode);
  });
}

void check_peer(const Side3D &side) {
  if (side.type != DEVICE) return;
  int named = get<Context>(side.context, INVALID_CONTEXT)->device;
  const Allocation *allocation = allocation_at(side.device);
  require(!allocation || allocation->on_host() || allocation->device == named || allocation->context == side.context,
          "%#llx is not on device %d, as its context says", side.device, named);
}

Result copy_3d(const char *name, const Copy3D *request, Handle stream, u32 mode) {
  return call(name, WORK, [&] {
    const Copy3D &c = deref(request);
    if (mode & PEER) check_peer(c.from), check_peer(c.to);
    else require(!c.from.context && !c.to.context, "the reserved fields must be null");
    copy(c, stream, mode);
  });
}

Result copy_peer(const char *name, Address to, Handle to_context, Address from, Handle from_context, u64 size,
                 Handle stream, u32 mode) {
  Copy3D request{flat(DEVICE, from, size), flat(DEVICE, to, size), size, 1, 1};
  request.from.context = from_context;
  request.to.context = to_context;
  return copy_3d(name, &request, stream, mode | PEER);
}

template <class T>
Result fill(const char *name, Address base, u64 pitch, T value, u64 count, u64 rows, Handle handle, u32 mode) {
  return call(name, WORK, [&] {
    auto stream = get_stream(handle);
    if (!count || !rows) return;
    require(count < DEVICE_BASE, "the region is too large");
    if (rows == 1) pitch = count * sizeof(T);
    require((base | pitch) % sizeof(T) == 0, "the address or the pitch is not a multiple of %zu", sizeof(T));
    Region region = locate(flat(DEVICE, base, pitch), {count * sizeof(T), rows, 1});
    check_access(region, *stream, true, true);
    Ticket ticket = submit(*stream, Work([=] {
      u8 *data = region.bytes();
      for (u64 y = 0; y < rows; y++) std::fill_n(reinterpret_cast<T *>(data + y * region.pitch), count, value);
    }));
    if (mode == BLOCKING && !region.on_device()) wait(ticket, stream->context);
  });
}

} // namespace

#define LINEAR_COPY(name, to_type, from_type)                                     \
  API Result name(Address to, Address from, u64 size) {                           \
    return copy_1d(__func__, to_type, to, from_type, from, size, 0, BLOCKING);    \
  }                                                                               \
  API Result name##Async(Address to, Address from, u64 size, Handle stream) {     \
    return copy_1d(__func__, to_type, to, from_type, from, size, stream, ASYNC);  \
  }                                                                               \
  ALSO_V2(name);                                                                  \
  ALSO_V2(name##Async)

LINEAR_COPY(cuMemcpy, UNIFIED, UNIFIED);
LINEAR_COPY(cuMemcpyHtoD, DEVICE, HOST);
LINEAR_COPY(cuMemcpyDtoH, HOST, DEVICE);
LINEAR_COPY(cuMemcpyDtoD, DEVICE, DEVICE);

API Result cuMemcpy2D(const Copy2D *request) { return copy_2d(__func__, request, 0, BLOCKING); }
API Result cuMemcpy2DUnaligned(const Copy2D *request) { return copy_2d(__func__, request, 0, BLOCKING); }
API Result cuMemcpy2DAsync(const Copy2D *request, Handle stream) { return copy_2d(__func__, request, stream, ASYNC); }
API Result cuMemcpy3D(const Copy3D *request) { return copy_3d(__func__, request, 0, BLOCKING); }
API Result cuMemcpy3DAsync(const Copy3D *request, Handle stream) { return copy_3d(__func__, request, stream, ASYNC); }
ALSO_V2(cuMemcpy2D);
ALSO_V2(cuMemcpy2DUnaligned);
ALSO_V2(cuMemcpy2DAsync);
ALSO_V2(cuMemcpy3D);
ALSO_V2(cuMemcpy3DAsync);

API Result cuMemcpy3DPeer(const Copy3D *request) { return copy_3d(__func__, request, 0, PEER); }
API Result cuMemcpy3DPeerAsync(const Copy3D *request, Handle stream) {
  return copy_3d(__func__, request, stream, PEER | ASYNC);
}
API Result cuMemcpyPeer(Address to, Handle to_context, Address from, Handle from_context, u64 size) {
  return copy_peer(__func__, to, to_context, from, from_context, size, 0, BLOCKING);
}
API Result cuMemcpyPeerAsync(Address to, Handle to_context, Address from, Handle from_context, u64 size, Handle stream) {
  return copy_peer(__func__, to, to_context, from, from_context, size, stream, ASYNC);
}

#define FILLS(bits)                                                                                               \
  API Result cuMemsetD##bits(Address base, u##bits value, u64 count) {                                            \
    return fill(__func__, base, 0, value, count, 1, 0, BLOCKING);                                                 \
  }                                                                                                               \
  API Result cuMemsetD##bits##Async(Address base, u##bits value, u64 count, Handle stream) {                      \
    return fill(__func__, base, 0, value, count, 1, stream, ASYNC);                                               \
  }                                                                                                               \
  API Result cuMemsetD2D##bits(Address base, u64 pitch, u##bits value, u64 count, u64 rows) {                     \
    return fill(__func__, base, pitch, value, count, rows, 0, BLOCKING);                                          \
  }                                                                                                               \
  API Result cuMemsetD2D##bits##Async(Address base, u64 pitch, u##bits value, u64 count, u64 rows, Handle stream) { \
    return fill(__func__, base, pitch, value, count, rows, stream, ASYNC);                                        \
  }                                                                                                               \
  ALSO_V2(cuMemsetD##bits);                                                                                       \
  ALSO_V2(cuMemsetD2D##bits)

FILLS(8);
FILLS(16);
FILLS(32);

} // namespace cusim
