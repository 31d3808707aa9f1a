// SPDX-License-Identifier: MPL-2.0
// Contexts, each thread's stack of them, and peer access.
#include "memory.h"
#include "queue.h"

namespace cusim {

// No destructor, so that it still works while the thread's other locals are being destroyed.
static thread_local struct {
  Handle entries[64];
  u32 depth;
} stack;

// A primary context keeps its handle when it is destroyed and retained again.
static Handle primary_handles[MAX_DEVICES];

Handle current_handle() { return stack.depth ? stack.entries[stack.depth - 1] : 0; }

std::shared_ptr<Context> current() {
  if (!stack.depth) refuse(INVALID_CONTEXT, "no context is current");
  return get<Context>(current_handle(), CONTEXT_IS_DESTROYED);
}

static void push(Handle handle) {
  get<Context>(handle, INVALID_CONTEXT);
  require(stack.depth < std::size(stack.entries), "%u contexts pushed and not popped", stack.depth);
  stack.entries[stack.depth++] = handle;
}

static std::shared_ptr<Context> create_context(int device, Handle handle) {
  auto context = create<Context>("context", handle, handle);
  context->device = device;
  context->legacy_stream = create<Stream>(nullptr, handle);
  context->legacy_stream->legacy = true;
  return context;
}

static void destroy_context(Handle handle) {
  drop_work(handle);
  for (auto entry = allocations.begin(); entry != allocations.end();)
    entry = entry->second.context == handle ? allocations.erase(entry) : std::next(entry);
  for (auto entry = objects.begin(); entry != objects.end();) {
    if (auto *other = dynamic_cast<Context *>(entry->second.get())) other->peers.erase(handle);
    entry = entry->second->context == handle ? objects.erase(entry) : std::next(entry);
  }
}

API Result cuDevicePrimaryCtxRetain(Handle *out, int device) {
  return call(__func__, STICKY, [&] {
    Handle &handle = primary_handles[checked_device(device)];
    if (!handle) handle = new_handle();
    deref(out) = handle;
    auto context = find<Context>(handle);
    (context ? context : create_context(device, handle))->primary_refs++;
  });
}

API Result cuDevicePrimaryCtxRelease(int device) {
  return call(__func__, RELEASE, [&] {
    auto context = get<Context>(primary_handles[checked_device(device)], INVALID_CONTEXT);
    if (context->primary_refs == 1) drain(context->handle);
    if (--context->primary_refs == 0) destroy_context(context->handle);
  });
}
ALSO_V2(cuDevicePrimaryCtxRelease);

API Result cuDevicePrimaryCtxGetState(int device, u32 *flags, int *active) {
  return call(__func__, PLAIN, [&] {
    deref(flags) = 0;
    deref(active) = objects.count(primary_handles[checked_device(device)]);
  });
}

API Result cuCtxCreate(Handle *out, u32, int device) {
  return call(__func__, STICKY, [&] {
    deref(out) = 0;
    push(*out = create_context(checked_device(device), new_handle())->handle);
  });
}
ALSO_V2(cuCtxCreate);
API Result cuCtxCreate_v3(Handle *out, void *, int, u32 flags, int device) { return cuCtxCreate(out, flags, device); }
API Result cuCtxCreate_v4(Handle *out, void *, u32 flags, int device) { return cuCtxCreate(out, flags, device); }

API Result cuCtxDestroy(Handle handle) {
  return call(__func__, RELEASE, [&] {
    if (get<Context>(handle, INVALID_CONTEXT)->primary_refs) refuse(INVALID_CONTEXT, "it is a primary context");
    drain(handle);
    destroy_context(handle);
    if (current_handle() == handle) stack.depth--;
  });
}
ALSO_V2(cuCtxDestroy);

API Result cuCtxPushCurrent(Handle handle) {
  return call(__func__, PLAIN, [&] { push(handle); });
}
ALSO_V2(cuCtxPushCurrent);

API Result cuCtxPopCurrent(Handle *out) {
  return call(__func__, UNSTOPPABLE, [&] {
    if (!stack.depth) refuse(INVALID_CONTEXT, "no context is current");
    if (out) *out = current_handle();
    stack.depth--;
  });
}
ALSO_V2(cuCtxPopCurrent);

API Result cuCtxSetCurrent(Handle handle) {
  return call(__func__, PLAIN, [&] {
    if (handle) get<Context>(handle, INVALID_CONTEXT);
    if (stack.depth) stack.depth--;
    if (handle) push(handle);
  });
}

API Result cuCtxGetCurrent(Handle *out) {
  return call(__func__, PLAIN, [&] { deref(out) = current_handle(); });
}

API Result cuCtxGetDevice(int *device) {
  return call(__func__, IN_CONTEXT, [&] { deref(device) = current()->device; });
}

API Result cuCtxGetId(Handle handle, u64 *id) {
  return call(__func__, PLAIN, [&] {
    // Unlike the context's own handle, this changes when a primary context is made again.
    deref(id) = (handle ? get<Context>(handle, INVALID_CONTEXT) : current())->legacy_stream->handle;
  });
}

API Result cuCtxSynchronize() {
  return call(__func__, WORK, [&] {
    drain(current_handle());
    wait(0, current_handle());
  });
}

static u64 &limit_of_current(u32 limit) {
  auto &limits = current()->limits;
  if (limit >= std::size(limits)) throw UNSUPPORTED_LIMIT;
  return limits[limit];
}

API Result cuCtxGetLimit(u64 *value, u32 limit) {
  return call(__func__, IN_CONTEXT, [&] { deref(value) = limit_of_current(limit); });
}

API Result cuCtxSetLimit(u32 limit, u64 value) {
  return call(__func__, WORK, [&] { limit_of_current(limit) = value; });
}

API Result cuCtxEnablePeerAccess(Handle peer, u32 flags) {
  return call(__func__, WORK, [&] {
    require(flags == 0, "flags must be 0");
    if (!can_access_peer(current()->device, get<Context>(peer, INVALID_CONTEXT)->device)) throw PEER_ACCESS_UNSUPPORTED;
    if (!current()->peers.insert(peer).second) throw PEER_ACCESS_ALREADY_ENABLED;
  });
}

API Result cuCtxDisablePeerAccess(Handle peer) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    if (!current()->peers.erase(peer)) throw PEER_ACCESS_NOT_ENABLED;
  });
}

} // namespace cusim
