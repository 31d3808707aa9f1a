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
struct Registers {
  void *rsp, *rip, *rbp;
};

// Inline, and a jump: returning on another stack would defeat the CPU's prediction of returns.
__attribute__((always_inline)) inline void switch_to(Registers *from, Registers *to) {
  asm volatile("lea 1f(%%rip), %%rax\n"
               "mov %%rsp, (%0); mov %%rax, 8(%0); mov %%rbp, 16(%0)\n"
               "mov (%1), %%rsp; mov 16(%1), %%rbp; jmp *8(%1)\n"
               "1:"
               : "+D"(from), "+S"(to)
               :
               : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
                 "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
                 "xmm15", "cc", "memory");
}

void prepare(Registers &registers, u8 *stack, u64 size) {
  // The word left over is a null return address, which aligns the stack as a call does.
  registers = {stack + size - 8, reinterpret_cast<void *>(fibre_main), nullptr};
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
    switch_to(&active->registers, &scheduler);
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
