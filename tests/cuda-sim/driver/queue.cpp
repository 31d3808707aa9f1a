// SPDX-License-Identifier: MPL-2.0
#include "queue.h"
#include "memory.h"

#include <chrono>
#include <thread>
#include <utility>

namespace cusim {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int POLLS_TO_COMPLETE = 3;
constexpr auto WATCHED_DELAY = 20ms;
// A real queue is finite too, and a program that never waits must not exhaust the host's memory.
constexpr u64 MAX_QUEUED = 16384, MAX_STAGED_BYTES = 512 << 20;

struct Queued {
  Work work;
  Handle context;
  const char *call;
  int polls = 0;
  bool running = false;
};

bool queue_held;
IMMORTAL static std::map<Ticket, Queued> queue;
IMMORTAL static std::map<Ticket, Clock::time_point> deadlines;
static u64 staged_bytes;
static bool watcher_running;

bool is_complete(Ticket ticket) { return !queue.count(ticket); }

static void retire(Ticket ticket) {
  auto entry = queue.find(ticket);
  if (entry == queue.end()) return;
  staged_bytes -= entry->second.work.staged_bytes;
  queue.erase(entry);
  deadlines.erase(ticket);
}

static std::vector<Ticket> newest_first(Handle context) {
  std::vector<Ticket> tickets;
  for (auto entry = queue.rbegin(); entry != queue.rend(); ++entry)
    if (!context || entry->second.context == context) tickets.push_back(entry->first);
  return tickets;
}

void drop_work(Handle context) {
  for (Ticket ticket : newest_first(context)) {
    if (Work &work = queue.at(ticket).work; work.clean_up) work.run();
    retire(ticket);
  }
}

static void run(Ticket ticket, Queued &queued) {
  // The entry can be dropped while a host function runs.
  auto body = std::exchange(queued.work.run, [] {});
  Handle context = queued.context;
  const char *caller = std::exchange(current_call, queued.call);
  queued.running = true;
  try {
    if (queued.work.on_host) {
      driver_lock.unlock();
      in_host_function = true;
      body();
      in_host_function = false;
      driver_lock.lock();
    } else if (body) {
      body();
    }
  } catch (Result error) {
    find<Context>(context)->error = error;
    drop_work(context);
  }
  current_call = caller;
  retire(ticket);
}

// Runs the work and what it depends on, and nothing else. False if something stands in the way.
static bool advance(Ticket target) {
  for (std::vector<Ticket> path{target}; !path.empty();) {
    auto entry = queue.find(path.back());
    if (entry == queue.end()) {
      path.pop_back();
      continue;
    }
    if (queue_held || entry->second.running) return false;
    Work &work = entry->second.work;
    while (!work.after.empty() && is_complete(work.after.back())) work.after.pop_back();
    if (!work.after.empty()) path.push_back(work.after.back());
    else if (work.ready && !work.ready()) return false;
    else run(entry->first, entry->second);
  }
  return true;
}

static void pause() {
  driver_lock.unlock();
  std::this_thread::sleep_for(1ms);
  driver_lock.lock();
}

static void finish(Ticket ticket) {
  while (!advance(ticket)) pause();
}

static void watch() {
  std::lock_guard guard(driver_lock);
  while (!deadlines.empty()) {
    pause();
    for (auto [ticket, deadline] : std::map(deadlines))
      if (deadline <= Clock::now()) advance(ticket);
  }
  watcher_running = false;
}

Ticket submit(Stream &stream, Work work) {
  static Ticket last_ticket;
  auto context = get<Context>(stream.context, CONTEXT_IS_DESTROYED);
  throw_if_sticky(stream.context);
  Ticket ticket = ++last_ticket;
  work.after.push_back(std::exchange(stream.last, ticket));
  if (stream.legacy) {
    for (auto [other, last] : std::exchange(context->blocking_work, {})) work.after.push_back(last);
  } else if (stream.blocking) {
    work.after.push_back(context->legacy_stream->last);
    context->blocking_work[stream.handle] = ticket;
  }
  if (work.watched) {
    deadlines[ticket] = Clock::now() + WATCHED_DELAY;
    if (!std::exchange(watcher_running, true)) std::thread(watch).detach();
  }
  staged_bytes += work.staged_bytes;
  queue.emplace(ticket, Queued{std::move(work), stream.context, current_call});
  while (queue.size() > MAX_QUEUED || staged_bytes > MAX_STAGED_BYTES) finish(queue.begin()->first);
  return ticket;
}

void wait(Ticket ticket, Handle context) {
  finish(ticket);
  trim_pools();
  throw_if_sticky(context);
}

void poll(Ticket ticket, Handle context) {
  auto entry = queue.find(ticket);
  if (entry != queue.end() && !queue_held && ++entry->second.polls >= POLLS_TO_COMPLETE) advance(ticket);
  throw_if_sticky(context);
  if (!is_complete(ticket)) throw NOT_READY;
}

void drain(Handle context) {
  if (!context) return;
  // A consumer that forgot to wait then runs before its producer.
  for (Ticket ticket : newest_first(context)) finish(ticket);
}

} // namespace cusim
