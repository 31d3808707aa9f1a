// SPDX-License-Identifier: MPL-2.0
// Another API's memory and semaphores. A test plays that API with memfds.
#include "memory.h"
#include "queue.h"

#include <sys/stat.h>
#include <unistd.h>

namespace cusim {

struct ExternalMemory : Object {
  static constexpr auto NOUN = "external memory";
  std::shared_ptr<Backing> backing;
};

// One u64: the value of a timeline, or 1 while a binary semaphore is signalled.
struct Semaphore : Object {
  static constexpr auto NOUN = "external semaphore";
  std::shared_ptr<Backing> backing;
  bool timeline = false;
  u64 read() const { return __atomic_load_n(reinterpret_cast<u64 *>(backing->data), __ATOMIC_ACQUIRE); }
  void write(u64 value) { __atomic_store_n(reinterpret_cast<u64 *>(backing->data), value, __ATOMIC_RELEASE); }
};

// The descriptor becomes the driver's only on success.
static std::shared_ptr<Backing> adopt(int fd, u64 size) {
  struct stat status;
  if (!size || fstat(fd, &status) || u64(status.st_size) < size) throw INVALID_VALUE;
  auto backing = Backing::of_file(fd, size);
  close(fd);
  return backing;
}

static Allocation &map_part(Origin origin, Handle handle, u64 offset, u64 size) {
  auto memory = get<ExternalMemory>(handle);
  u64 whole = memory->backing->size;
  require(size && size <= whole && offset <= whole - size, "%llu bytes at offset %llu of %llu", size, offset, whole);
  require(offset % 16 == 0, "the offset %llu is misaligned", offset);
  Allocation &allocation = add_allocation(origin, size, get<Context>(memory->context)->device, memory->context,
                                          new_addresses(size) + ALIGNMENT + offset % ALIGNMENT);
  allocation.backing = memory->backing;
  allocation.offset = offset;
  return allocation;
}

API Result cuImportExternalMemory(Handle *out, const ExternalMemoryDesc *desc) {
  return call(__func__, WORK, [&] {
    require(out && deref(desc).handle.type == EXTERNAL_OPAQUE_FD, "null result or a type other than an opaque descriptor");
    auto backing = adopt(desc->handle.fd, desc->size);
    auto memory = create<ExternalMemory>("import", current_handle());
    memory->backing = backing;
    *out = memory->handle;
  });
}

API Result cuDestroyExternalMemory(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] { destroy<ExternalMemory>(handle); });
}

API Result cuExternalMemoryGetMappedBuffer(Address *out, Handle handle, const ExternalBufferDesc *desc) {
  return call(__func__, WORK, [&] {
    require(out && desc, "null pointer argument");
    Allocation &allocation = map_part(Origin::External, handle, desc->offset, desc->size);
    allocation.kind = "import";
    *out = allocation.base;
  });
}

static u64 sample_size(Format format) {
  switch (format) {
  case UINT8: case INT8: return 1;
  case UINT16: case INT16: case HALF: return 2;
  case UINT32: case INT32: case FLOAT: return 4;
  }
  refuse(NOT_SUPPORTED, "array format %#x is not simulated", format);
}

API Result cuExternalMemoryGetMappedMipmappedArray(Handle *out, Handle handle, const ExternalArrayDesc *desc) {
  return call(__func__, WORK, [&] {
    const ExternalArrayDesc &d = deref(desc);
    if (d.levels != 1 || d.depth) refuse(NOT_SUPPORTED, "only 2D arrays of one level are simulated");
    require(out && (d.channels == 1 || d.channels == 2 || d.channels == 4), "null result or %u channels", d.channels);
    require(d.width <= 131072 && d.height <= 65536, "a size of %llux%llu", d.width, d.height);
    u64 row_bytes = d.width * d.channels * sample_size(d.format);
    const Allocation &allocation = map_part(Origin::Array, handle, d.offset, row_bytes * d.height);
    auto array = create<Array>("import", allocation.context);
    array->base = allocation.base;
    array->row_bytes = row_bytes;
    array->rows = d.height;
    *out = array->handle;
  });
}

API Result cuMipmappedArrayGetLevel(Handle *out, Handle handle, u32 level) {
  return call(__func__, IN_CONTEXT, [&] {
    require(level == 0, "there is no level %u", level);
    deref(out) = get<Array>(handle)->handle;
  });
}

API Result cuMipmappedArrayDestroy(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    auto array = get<Array>(handle);
    objects.erase(handle);
    drain_and_free(allocations.at(array->base));
  });
}

API Result cuImportExternalSemaphore(Handle *out, const ExternalHandle *desc) {
  return call(__func__, WORK, [&] {
    require(out && (deref(desc).type == EXTERNAL_OPAQUE_FD || desc->type == EXTERNAL_TIMELINE_FD),
            "null result or a type other than a descriptor");
    auto backing = adopt(desc->fd, sizeof(u64));
    auto semaphore = create<Semaphore>("import", current_handle());
    semaphore->backing = backing;
    semaphore->timeline = desc->type == EXTERNAL_TIMELINE_FD;
    *out = semaphore->handle;
  });
}

API Result cuDestroyExternalSemaphore(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] { destroy<Semaphore>(handle); });
}

static Work signal_work(Handle handle, u64 value) {
  Work work([=] {
    auto semaphore = get<Semaphore>(handle, LAUNCH_FAILED);
    if (semaphore->timeline && value <= semaphore->read())
      violation("a timeline at %llu is signalled with %llu", semaphore->read(), value);
    else semaphore->write(semaphore->timeline ? value : 1);
  });
  work.watched = true;
  return work;
}

static Work wait_work(Handle handle, u64 value) {
  Work work([=] {
    if (auto semaphore = get<Semaphore>(handle, LAUNCH_FAILED); !semaphore->timeline) semaphore->write(0);
  });
  work.ready = [=] {
    auto semaphore = find<Semaphore>(handle);
    return !semaphore || semaphore->read() >= (semaphore->timeline ? value : 1);
  };
  return work;
}

static Result submit_each(const char *name, Work (*make)(Handle, u64), const Handle *semaphores,
                          const SemaphoreParams *params, u32 count, Handle stream) {
  return call(name, WORK, [&] {
    require(semaphores && params, "null pointer argument");
    for (u32 i = 0; i < count; i++) submit(*get_stream(stream), make(get<Semaphore>(semaphores[i])->handle, params[i].value));
  });
}

API Result cuSignalExternalSemaphoresAsync(const Handle *semaphores, const SemaphoreParams *params, u32 count, Handle stream) {
  return submit_each(__func__, signal_work, semaphores, params, count, stream);
}

API Result cuWaitExternalSemaphoresAsync(const Handle *semaphores, const SemaphoreParams *params, u32 count, Handle stream) {
  return submit_each(__func__, wait_work, semaphores, params, count, stream);
}

} // namespace cusim
