// SPDX-License-Identifier: MPL-2.0
// Streams and events.
#include "queue.h"

#include <algorithm>
#include <chrono>

namespace cusim {

using Clock = std::chrono::steady_clock;

constexpr Handle STREAM_LEGACY = 1, STREAM_PER_THREAD = 2;
constexpr u32 STREAM_NON_BLOCKING = 1, EVENT_DISABLE_TIMING = 2, EVENT_FLAGS = 7;
constexpr int HIGHEST_PRIORITY = -5;

long long waits_until_ignored;

struct Event : Object {
  static constexpr auto NOUN = "event";
  bool timed = false;
  Ticket record = 0;
  std::shared_ptr<Clock::time_point> time;
};

std::shared_ptr<Stream> get_stream(Handle handle) {
  bool is_default = handle == 0 || handle == STREAM_LEGACY || handle == STREAM_PER_THREAD;
  return is_default ? current()->legacy_stream : get<Stream>(handle);
}

// The legacy stream is idle only when every blocking stream is.
static Ticket end_of(Stream &stream) {
  bool must_join = stream.legacy && !get<Context>(stream.context)->blocking_work.empty();
  return must_join ? submit(stream, {}) : stream.last;
}

static void create_stream(Handle *out, u32 flags, int priority) {
  require(out && flags <= STREAM_NON_BLOCKING, "null result or unknown flags %#x", flags);
  auto stream = create<Stream>("stream", current_handle());
  stream->blocking = flags != STREAM_NON_BLOCKING;
  stream->priority = std::clamp(priority, HIGHEST_PRIORITY, 0);
  *out = stream->handle;
}

API Result cuStreamCreate(Handle *out, u32 flags) {
  return call(__func__, WORK, [&] { create_stream(out, flags, 0); });
}

API Result cuStreamCreateWithPriority(Handle *out, u32 flags, int priority) {
  return call(__func__, WORK, [&] { create_stream(out, flags, priority); });
}

API Result cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return call(__func__, IN_CONTEXT, [&] {
    if (least) *least = 0;
    if (greatest) *greatest = HIGHEST_PRIORITY;
  });
}

API Result cuStreamDestroy(Handle handle) {
  return call(__func__, RELEASE, [&] {
    auto stream = get<Stream>(handle);
    if (is_complete(stream->last)) get<Context>(stream->context)->blocking_work.erase(handle);
    objects.erase(handle);
    throw_if_sticky(stream->context);
  });
}
ALSO_V2(cuStreamDestroy);

API Result cuStreamGetPriority(Handle stream, int *priority) {
  return call(__func__, PLAIN, [&] { deref(priority) = get_stream(stream)->priority; });
}

API Result cuStreamGetFlags(Handle handle, u32 *flags) {
  return call(__func__, PLAIN, [&] {
    auto stream = get_stream(handle);
    deref(flags) = stream->blocking || stream->legacy ? 0 : STREAM_NON_BLOCKING;
  });
}

API Result cuStreamGetCtx(Handle stream, Handle *context) {
  return call(__func__, PLAIN, [&] { deref(context) = get_stream(stream)->context; });
}

API Result cuStreamSynchronize(Handle handle) {
  return call(__func__, STICKY, [&] {
    auto stream = get_stream(handle);
    wait(end_of(*stream), stream->context);
  });
}

API Result cuStreamQuery(Handle handle) {
  return call(__func__, STICKY, [&] {
    auto stream = get_stream(handle);
    poll(end_of(*stream), stream->context);
  });
}

API Result cuStreamWaitEvent(Handle stream, Handle event, u32 flags) {
  return call(__func__, STICKY, [&] {
    require(flags == 0, "flags must be 0");
    Work work;
    work.after = {get<Event>(event)->record};
    if (waits_until_ignored < 0 || (waits_until_ignored > 0 && --waits_until_ignored == 0)) work.after.clear();
    submit(*get_stream(stream), std::move(work));
  });
}

API Result cuLaunchHostFunc(Handle stream, void (*function)(void *), void *data) {
  return call(__func__, STICKY, [&] {
    require(function, "null function");
    Work work([=] { function(data); });
    work.on_host = work.watched = true;
    submit(*get_stream(stream), std::move(work));
  });
}

API Result cuEventCreate(Handle *out, u32 flags) {
  return call(__func__, WORK, [&] {
    require(out && flags <= EVENT_FLAGS, "null result or unknown flags %#x", flags);
    auto event = create<Event>("event", current_handle());
    event->timed = !(flags & EVENT_DISABLE_TIMING);
    *out = event->handle;
  });
}

API Result cuEventDestroy(Handle handle) {
  return call(__func__, RELEASE, [&] {
    auto event = get<Event>(handle);
    objects.erase(handle);
    throw_if_sticky(event->context);
  });
}
ALSO_V2(cuEventDestroy);

API Result cuEventRecord(Handle event_handle, Handle stream_handle) {
  return call(__func__, STICKY, [&] {
    auto event = get<Event>(event_handle);
    auto stream = get_stream(stream_handle);
    if (event->context != stream->context) refuse(INVALID_HANDLE, "the event and the stream are of different contexts");
    auto time = std::make_shared<Clock::time_point>();
    event->record = submit(*stream, Work([time] { *time = Clock::now(); }));
    event->time = time;
  });
}

API Result cuEventQuery(Handle handle) {
  return call(__func__, STICKY, [&] {
    auto event = get<Event>(handle);
    poll(event->record, event->context);
  });
}

API Result cuEventSynchronize(Handle handle) {
  return call(__func__, STICKY, [&] {
    auto event = get<Event>(handle);
    wait(event->record, event->context);
  });
}

API Result cuEventElapsedTime(float *milliseconds, Handle start_handle, Handle end_handle) {
  return call(__func__, STICKY, [&] {
    auto start = get<Event>(start_handle), end = get<Event>(end_handle);
    if (start->context != end->context) refuse(INVALID_HANDLE, "the events are of different contexts");
    if (!start->timed || !end->timed) refuse(INVALID_HANDLE, "an event has timing disabled");
    if (!start->time || !end->time) refuse(INVALID_HANDLE, "an event was never recorded");
    poll(end->record, end->context);
    poll(start->record, start->context);
    deref(milliseconds) = std::max(std::chrono::duration<float, std::milli>(*end->time - *start->time).count(), 0.001f);
  });
}
ALSO_V2(cuEventElapsedTime);

} // namespace cusim
