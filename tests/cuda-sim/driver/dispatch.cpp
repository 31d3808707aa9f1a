// SPDX-License-Identifier: MPL-2.0
// What happens round every call, and the control functions that tests use to watch and upset it.
#include "memory.h"
#include "queue.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <sys/prctl.h>

namespace cusim {

IMMORTAL std::mutex driver_lock;
IMMORTAL std::map<Handle, std::shared_ptr<Object>> objects;
thread_local const char *current_call;
thread_local bool in_host_function;

IMMORTAL static std::map<std::string_view, u64> calls;
IMMORTAL static std::set<std::string> failed_threads;
static u64 violations;
static struct {
  long long countdown;
  Result error, stuck;
  bool sticky;
  const char *failed_call;
} injection;

Handle new_handle() {
  static Handle last = 0x10000;
  return last += 16;
}

void violation(const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "cuda-sim: violation: %s: %s\n", current_call, text);
  violations++;
}

static Result noting_thread(Result injected) {
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  failed_threads.insert(name);
  return injected;
}

void throw_if_sticky(Handle handle) {
  if (injection.stuck) throw noting_thread(injection.stuck);
  if (auto context = find<Context>(handle); context && context->error) throw context->error;
}

static Result injected_error(const char *name) {
  if (injection.countdown <= 0 || --injection.countdown > 0) return SUCCESS;
  injection.failed_call = name;
  if (injection.sticky) {
    injection.stuck = injection.error;
    drop_work(0);
  }
  return noting_thread(injection.error);
}

Result dispatch(const char *name, u32 traits, void (*run)(void *), void *body) {
  std::lock_guard guard(driver_lock);
  current_call = name;
  calls[name]++;
  Result injected = injected_error(name);
  if (injected && !(traits & UNSTOPPABLE)) return injected;
  try {
    if (in_host_function) refuse(NOT_PERMITTED, "called from a host function");
    if (!device_count && !(traits & BEFORE_INIT)) refuse(NOT_INITIALIZED, "cuInit has not succeeded");
    if (is_withheld(name)) throw NOT_SUPPORTED;
    Handle context = traits & IN_CONTEXT ? current()->handle : 0;
    if ((traits & RELEASE) == STICKY) throw_if_sticky(context);
    run(body);
    if ((traits & RELEASE) == RELEASE) throw_if_sticky(context);
  } catch (Result error) {
    return injected ? injected : error;
  } catch (const std::bad_alloc &) {
    return OUT_OF_MEMORY;
  }
  return injected;
}

API u64 cusim_calls(const char *name) {
  std::lock_guard guard(driver_lock);
  u64 total = 0;
  for (auto [called, count] : calls)
    if (!name || called == name) total += count;
  return total;
}

API long long cusim_live(const char *kind) {
  std::lock_guard guard(driver_lock);
  auto named = [&](const char *name) { return kind && !strcmp(kind, name); };
  auto counted = [&](const char *name) { return name && (!kind || named(name)); };
  long long total = 0;
  for (auto &[handle, object] : objects) total += counted(object->kind);
  for (auto &[base, allocation] : allocations) {
    total += counted(allocation.kind);
    if (named("host-bytes") && allocation.on_host()) total += allocation.size;
  }
  for (const Usage &device : usage) {
    if (counted("device-memory")) total += device.live;
    if (named("device-bytes")) total += device.bytes;
  }
  return total;
}

API long long cusim_device_bytes(int device) {
  std::lock_guard guard(driver_lock);
  return device >= 0 && device < MAX_DEVICES ? usage[device].bytes : 0;
}

API u64 cusim_allocations(int device) {
  std::lock_guard guard(driver_lock);
  return device >= 0 && device < MAX_DEVICES ? usage[device].ever : 0;
}

API u64 cusim_violations() {
  std::lock_guard guard(driver_lock);
  return violations;
}

API void cusim_fail(long long nth, int error, int sticky) {
  std::lock_guard guard(driver_lock);
  // Disarming keeps the name, so that a test can read it afterwards.
  injection = {nth, Result(error), SUCCESS, sticky != 0, nth > 0 ? nullptr : injection.failed_call};
  if (nth > 0) failed_threads.clear();
}

API int cusim_failed_on(const char *thread) {
  std::lock_guard guard(driver_lock);
  return failed_threads.count(thread);
}

API const char *cusim_failed_call() {
  std::lock_guard guard(driver_lock);
  return injection.failed_call;
}

API void cusim_ignore_wait(long long nth) {
  std::lock_guard guard(driver_lock);
  waits_until_ignored = nth;
}

API void cusim_set_peer_access(int possible) {
  std::lock_guard guard(driver_lock);
  peer_access_possible = possible;
}

API void cusim_set_memory_limit(u64 bytes) {
  std::lock_guard guard(driver_lock);
  memory_limit = bytes;
}

API void cusim_hold(int held) {
  std::lock_guard guard(driver_lock);
  queue_held = held;
}

} // namespace cusim
