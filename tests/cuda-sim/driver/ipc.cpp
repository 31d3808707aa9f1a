// SPDX-License-Identifier: MPL-2.0
// Legacy IPC. A handle names the exporter's memfd, which the importer opens through /proc.
#include "memory.h"

#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cusim {

API Result cuIpcGetMemHandle(IpcHandle *out, Address address) {
  return call(__func__, WORK, [&] {
    Allocation &allocation = allocation_holding(address, 1, INVALID_VALUE);
    require(allocation.origin == Origin::Device, "only memory from cuMemAlloc or cuMemAllocPitch can be exported");
    int fd = allocation.backing->share(allocation.device);
    struct stat status;
    if (fstat(fd, &status)) throw OPERATING_SYSTEM;
    deref(out) = {getpid(), fd, status.st_ino, {}};
  });
}

// A bad handle is no violation: it came from another process, which may have died since.
API Result cuIpcOpenMemHandle(Address *out, IpcHandle handle, u32) {
  return call(__func__, WORK, [&] {
    deref(out) = 0;
    auto context = current();
    if (handle.pid == getpid()) throw INVALID_CONTEXT;
    for (auto &[base, allocation] : allocations)
      if (allocation.origin == Origin::Ipc && allocation.inode == handle.inode && allocation.context == context->handle) {
        allocation.opens++;
        *out = base;
        return;
      }

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.pid, handle.fd);
    int device = Backing::shared_device(path);
    if (device < 0) throw INVALID_HANDLE;
    if (device != context->device && !can_access_peer(context->device, device)) throw PEER_ACCESS_UNSUPPORTED;
    Backing file;
    file.fd = open(path, O_RDWR | O_CLOEXEC);
    struct stat status;
    if (file.fd < 0 || fstat(file.fd, &status) || status.st_ino != handle.inode) throw INVALID_HANDLE;

    auto backing = Backing::of_file(file.fd, status.st_size);
    Allocation &allocation = add_allocation(Origin::Ipc, backing->size, device, context->handle);
    allocation.kind = "import";
    allocation.backing = backing;
    allocation.inode = handle.inode;
    allocation.opens = 1;
    *out = allocation.base;
  });
}
ALSO_V2(cuIpcOpenMemHandle);

API Result cuIpcCloseMemHandle(Address base) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    Allocation &allocation = allocation_from(base, Origin::Ipc, "an opened IPC handle");
    if (--allocation.opens == 0) drain_and_free(allocation);
  });
}

// libgstcuda will not load without these two.
API Result cuIpcGetEventHandle(IpcHandle *, Handle) {
  return call(__func__, WORK, [] { throw NOT_SUPPORTED; });
}

API Result cuIpcOpenEventHandle(Handle *, IpcHandle) {
  return call(__func__, WORK, [] { throw NOT_SUPPORTED; });
}

} // namespace cusim
