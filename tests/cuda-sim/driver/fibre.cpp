// SPDX-License-Identifier: MPL-2.0
// A stack for each thread of a block. On x86-64 the switch is done by hand, because swapcontext
// makes a system call each time.
#include "launch.h"

#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_STACK_REGISTER(start, end) 0
#endif

#if defined(__x86_64__) && !defined(CUSIM_PORTABLE_FIBRES)
#define SWITCH_BY_HAND
#else
#include <ucontext.h>
#endif

namespace cusim {
namespace {

constexpr u64 STACK_SIZE = 128 << 10;

[[noreturn]] void fibre_main();

#ifdef SWITCH_BY_HAND
using Registers = void *;

__attribute__((naked, noinline)) void switch_to(Registers *, Registers *) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

void prepare(Registers &registers, u8 *stack, u64 size) {
  // Six registers, the address to return to, and a null caller that aligns the stack as a call does.
  void **frame = reinterpret_cast<void **>(stack + size) - 8;
  frame[6] = reinterpret_cast<void *>(fibre_main);
  registers = frame;
}
#else
using Registers = ucontext_t;

void switch_to(Registers *from, Registers *to) { swapcontext(from, to); }

void prepare(Registers &registers, u8 *stack, u64 size) {
  getcontext(&registers);
  registers.uc_stack.ss_sp = stack;
  registers.uc_stack.ss_size = size;
  makecontext(&registers, fibre_main, 0);
}
#endif

struct Fibre {
  Registers registers;
  bool has_stack;
  void (*body)(); // null once it has returned
};

Fibre fibres[MAX_THREADS], *active;
Registers scheduler;

// A fibre is never torn down: between bodies it rests here.
void fibre_main() {
  for (;;) {
    active->body();
    active->body = nullptr;
    yield_fibre();
  }
}

} // namespace

void start_fibre(u32 index, void (*body)()) {
  Fibre &fibre = fibres[index];
  fibre.body = body;
  if (fibre.has_stack) return;
  u64 guard = getpagesize();
  void *pages = mmap(nullptr, guard + STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw LAUNCH_OUT_OF_RESOURCES;
  mprotect(pages, guard, PROT_NONE);
  u8 *stack = static_cast<u8 *>(pages) + guard;
  (void)VALGRIND_STACK_REGISTER(stack, stack + STACK_SIZE);
  // Staggered, or the tops of all the stacks would compete for the same cache sets.
  prepare(fibre.registers, stack, STACK_SIZE - index % 64 * 64);
  fibre.has_stack = true;
}

bool resume_fibre(u32 index) {
  active = &fibres[index];
  switch_to(&scheduler, &active->registers);
  return !active->body;
}

void yield_fibre() { switch_to(&active->registers, &scheduler); }

} // namespace cusim
