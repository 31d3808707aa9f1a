// SPDX-License-Identifier: MPL-2.0
// The frame of every entry point: the lock, errors, handles and contexts.
#pragma once

#include "abi.h"

#include <map>
#include <memory>
#include <mutex>
#include <set>

#define API extern "C" __attribute__((visibility("default")))
#define ALSO_V2(name) API decltype(name) name##_v2 __attribute__((alias(#name)))

namespace cusim {

constexpr int MAX_DEVICES = 16;

// Global state is never destroyed, because other threads may call in while the process exits.
#define IMMORTAL [[clang::no_destroy]]

// Guards all state. Only a wait or a host function lets go of it in the middle of a call.
extern std::mutex driver_lock;
extern thread_local const char *current_call;
extern thread_local bool in_host_function;

// Inside the driver, an error is a thrown Result. `refuse` is for the caller's mistakes, which are
// logged and counted; a plain throw is for what can happen to a correct program.
__attribute__((format(printf, 1, 2))) void violation(const char *format, ...);
#define refuse(error, ...) (violation(__VA_ARGS__), throw error)
#define require(condition, ...) ((condition) ? void() : refuse(INVALID_VALUE, __VA_ARGS__))

template <class To, class From> To bit_cast(From from) { return __builtin_bit_cast(To, from); }

template <class T> T &deref(T *pointer) {
  require(pointer, "null pointer argument");
  return *pointer;
}

enum Traits : u32 {
  PLAIN = 0,
  BEFORE_INIT = 1,
  IN_CONTEXT = 2,  // needs a current context
  STICKY = 4,      // reports a sticky error
  UNSTOPPABLE = 8, // takes effect even when it reports an error
  WORK = IN_CONTEXT | STICKY,
  RELEASE = STICKY | UNSTOPPABLE,
};

Result dispatch(const char *name, u32 traits, void (*run)(void *), void *body);
template <class Body> Result call(const char *name, u32 traits, Body body) {
  return dispatch(name, traits, [](void *erased) { (*static_cast<Body *>(erased))(); }, &body);
}

// Handles are never reused, so a stale one is always caught.
struct Object {
  virtual ~Object() = default;
  Handle handle = 0;
  Handle context = 0;         // the object dies with it; 0 for none
  const char *kind = nullptr; // for cusim_live; null if it is not counted
};
extern std::map<Handle, std::shared_ptr<Object>> objects;
Handle new_handle();

template <class T> std::shared_ptr<T> create(const char *kind, Handle context, Handle handle = new_handle()) {
  auto object = std::make_shared<T>();
  object->handle = handle;
  object->context = context;
  object->kind = kind;
  objects[handle] = object;
  return object;
}

template <class T> std::shared_ptr<T> find(Handle handle) {
  auto entry = objects.find(handle);
  return entry == objects.end() ? nullptr : std::dynamic_pointer_cast<T>(entry->second);
}

template <class T> std::shared_ptr<T> get(Handle handle, Result error = INVALID_HANDLE) {
  auto object = find<T>(handle);
  if (!object) refuse(error, "%#llx is not a live %s", handle, T::NOUN);
  return object;
}

template <class T> void destroy(Handle handle) { objects.erase(get<T>(handle)->handle); }

struct Stream;
struct Context : Object {
  static constexpr auto NOUN = "context";
  int device = 0;
  int primary_refs = 0; // 0 for a context from cuCtxCreate
  Result error = SUCCESS;
  std::set<Handle> peers;
  u64 limits[7] = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};
  std::shared_ptr<Stream> legacy_stream;
  // For each blocking stream, the last work that the legacy stream has yet to wait for.
  std::map<Handle, u64> blocking_work;
};

Handle current_handle();
std::shared_ptr<Context> current();
void throw_if_sticky(Handle context);

int setting(const char *name, int fallback);
int compute_capability(); // such as 75
int driver_version();     // such as 11020
u32 most_shared_bytes();
extern int device_count;
extern bool peer_access_possible;
int checked_device(int device);
bool can_access_peer(int device, int peer);
bool is_without(const char *capability);
bool is_withheld(int attribute);
bool is_withheld(const char *call);

} // namespace cusim
