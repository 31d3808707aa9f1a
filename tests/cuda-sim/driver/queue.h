// SPDX-License-Identifier: MPL-2.0
// Queued work: a graph of dependencies that is evaluated only on demand.
#pragma once

#include "driver.h"

#include <functional>
#include <vector>

namespace cusim {

// Names a piece of work. It is complete once it has left the queue; 0 always is.
using Ticket = u64;

struct Stream : Object {
  static constexpr auto NOUN = "stream";
  bool blocking = false, legacy = false;
  int priority = 0;
  Ticket last = 0, last_launch = 0;
  std::shared_ptr<std::set<u64>> written; // by that launch
};
std::shared_ptr<Stream> get_stream(Handle handle);

struct Work {
  Work(std::function<void()> run = {}) : run(std::move(run)) {}
  std::function<void()> run;   // what it throws becomes the context's sticky error
  std::function<bool()> ready; // a condition outside the driver
  std::vector<Ticket> after;
  u64 staged_bytes = 0;
  bool on_host = false;  // runs without the lock
  bool watched = false;  // can be awaited without a driver call, so it cannot be put off for ever
  bool clean_up = false; // runs even when the work is dropped
};

Ticket submit(Stream &stream, Work work);
bool is_complete(Ticket ticket);

// These release the lock while they are blocked. `wait` and `poll` throw the context's sticky error.
void wait(Ticket ticket, Handle context);
void poll(Ticket ticket, Handle context);
void drain(Handle context);

// With 0, drops the work of every context.
void drop_work(Handle context);

extern bool queue_held;
extern long long waits_until_ignored;

} // namespace cusim
